"""How a saved file refers to a user's code, which it never holds."""

from __future__ import annotations

import hashlib
import io
import pickle
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from .checks import InputError


class Stated(NamedTuple):
    """A kernel or an offset that is the user's own, and what a file says of it."""

    code: object
    name: str
    digest: str | None

    @classmethod
    def of(cls, code: object) -> Stated:
        return cls(code, getattr(code, "__name__", type(code).__name__), _digest(code))


def _digest(code: object) -> str | None:
    """Return what tells one lambda, or one instance of a class, from another, if anything does."""
    describer = _Describer(stream := io.BytesIO(), protocol=4)
    describer.fast = True  # so that the bytes do not depend on which parts are one object
    try:
        describer.dump(code)
    except Exception:  # The user's objects may refuse in any way.
        return None
    return hashlib.sha256(stream.getvalue()).hexdigest()


def matched(nodes: list[dict[str, Any]], stated: list[Stated]) -> dict[str, object]:
    """Return the problem's code for each node: by its name, then its digest, and last its order."""
    found = {}
    for node in nodes:
        name = node["name"].rstrip("'")
        namesakes = [each for each in stated if each.name == name]
        alike = [each for each in namesakes if each.digest and each.digest == node.get("digest")]
        saved = [each for each in nodes if each["name"].rstrip("'") == name]
        if len(alike) == 1:
            found[node["name"]] = alike[0].code
        elif len(saved) == len(namesakes):
            found[node["name"]] = namesakes[saved.index(node)].code
        elif len(saved) < len(namesakes):
            raise InputError(
                f"the file refers to code named {name}, and the problem has {len(namesakes)} of "
                "that name, which cannot be told apart. Pass a problem that has only the right one"
            )
        else:
            raise InputError(
                f"the file refers to code, {node['name']}, which is never saved. Pass the problem "
                "that has it as a kernel or offset: lqk.load(path, problem)"
            )
    return found


class _Describer(pickle.Pickler):
    """Writes functions by what they do, and not by where they are. Its output is never loaded."""

    def reducer_override(self, value: Any) -> Any:
        match value:
            case FunctionType():
                return list, (
                    value.__code__,
                    value.__defaults__,
                    value.__kwdefaults__,
                    value.__closure__,
                )
            case CodeType():
                return list, (value.co_code, value.co_consts, value.co_names)
            case CellType():
                return list, (value.cell_contents,)
            case ModuleType() | type() if value is not list:
                return list, (value.__name__,)
        return NotImplemented

"""Make one call with each form of an argument, and list what goes wrong."""

import pickle
import re
from dataclasses import dataclass

import numpy as np

import lqk
from tests.inputs import forms
from tests.inputs.forms import REFUSED, SAME, SAME_OR_REFUSED, SOUND, SOUND_OR_REFUSED

# After these forms it may be another argument that no longer fits, and that is named.
RELATIVE = {*forms.FIRST_ROWS, "longer", "flat", "no-columns", "first-axis", "last-axis", "matrix"}
RELATIVE |= {"zero", "negative", "none", "bool"}


class Unsuccessful(Exception):
    """A result that says of itself that it failed."""


@dataclass
class Call:
    """`read(make(**arguments))` gives numbers. The caller's arrays are overwritten in between."""

    name: str
    make: object
    read: object
    arguments: dict
    slow: bool

    def answer(self, **changed):
        values = {name: plain(argument.value) for name, argument in self.arguments.items()}
        values |= changed
        before = snapshot(changed)
        try:
            made = self.make(**values)
        finally:
            assert snapshot(changed) == before, "altered the caller's value"
        for value in changed.values():
            overwrite(value)
        return np.concatenate([np.ravel(part) for part in arrays(self.read(made))])

    def faults(self, name):
        """Yield (form, what went wrong) for the argument `name`."""
        argument, results = self.arguments[name], []
        value = plain(argument.value)
        if callable(value):
            clean = self.answer(**{name: returning(value, lambda v: results.append(v) or v)})
            table = forms.forms(results[0], returned=True)
            cases = {form: (returning(value, f), rule) for form, (f, rule) in table.items()}
            cases["reused-buffer"] = returning(value, reusing_a_buffer()), SAME
            cases["overwriting"] = overwriting(value), SAME
        else:
            clean = self.answer()
            cases = {
                f: (to(plain(argument.value)), rule) for f, (to, rule) in forms.forms(value).items()
            }
        assert clean.size and np.isfinite(clean).all()
        for form, (changed, rule) in cases.items():
            expected = clean
            if form in argument.skips:
                continue
            if form in argument.refuses:
                rule = REFUSED
            elif argument.pointwise and form in forms.FIRST_ROWS:
                rows = 1 if form == "no-axis" else len(changed)
                rule = SAME_OR_REFUSED if form == "empty" else SAME
                expected = clean.reshape(len(value), -1)[:rows].ravel()
            elif form in argument.accepts:
                rule = SOUND_OR_REFUSED if form in RELATIVE else SOUND
            if fault := self.fault(name, form, changed, rule, expected):
                yield form, fault

    def fault(self, name, form, changed, rule, expected):
        try:
            answer = self.answer(**{name: changed})
        except Unsuccessful as failure:
            return f"failed: {failure}" if rule in (SAME, SAME_OR_REFUSED) else None
        except (lqk.InputError, TypeError) as error:
            if rule in (SAME, SOUND):
                return f"refused a valid form: {error!r}"
            blamed = self.arguments if form in RELATIVE else [name]
            words = [w for n in blamed for w in [n, *self.arguments[n].called.split()]]
            named = re.search(rf"\b({'|'.join(words)})\b", str(error))
            # Python's own TypeErrors can hold a short name, such as "a", by chance.
            own = isinstance(error, lqk.InputError) or str(error).startswith(tuple(words))
            return None if named and own else f"not named in {error!r}"
        except Exception as error:
            protected = form == "overwriting" and "read-only" in str(error)
            return None if protected else f"raised {error!r}"
        if rule == REFUSED:
            return "accepted"
        if rule in (SOUND, SOUND_OR_REFUSED):
            return "gave NaN" if np.isnan(answer).any() else None
        close = answer.shape == expected.shape and np.allclose(answer, expected, 1e-10, 1e-12)
        return (
            None
            if close
            else f"gave {answer[:4]}… of {answer.size} for {expected[:4]}… of {expected.size}"
        )


def plain(value):
    return np.array(value, float) if isinstance(value, list | np.ndarray) else value


def snapshot(values):
    data = [value for value in values.values() if not callable(value)]
    return pickle.dumps([v.tolist() if np.ma.isMaskedArray(v) else v for v in data])


def overwrite(value):
    if isinstance(value, list):
        value.clear()
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        value[...] = 77
    elif hasattr(value, "iloc"):
        value.iloc[:] = 77


def returning(function, change):
    def changed(*args, **keywords):
        result = np.array(function(*args, **keywords), float)
        return change(result if result.ndim else float(result))

    return changed


def reusing_a_buffer():
    buffers = {}

    def into_buffer(values):
        buffer = buffers.setdefault(np.shape(values), np.empty(np.shape(values)))
        buffer[...] = values
        return buffer

    return into_buffer


def overwriting(function):
    """A callable that uses its arguments as scratch space."""

    def changed(*args):
        result = np.array(function(*args))
        for value in args:
            if isinstance(value, np.ndarray):
                value[...] = 77
        return result

    return changed


def arrays(answer):
    if isinstance(answer, tuple | list):
        return [array for part in answer for array in arrays(part)]
    return [np.asarray(answer, float)]


def call(name, make, read=lambda made: made, /, *, slow=False, **arguments):
    """A valid call of the public `name`. Any words after the name tell its calls apart."""
    return Call(name, make, read, {k: forms.given(v) for k, v in arguments.items()}, slow)

"""Reading a controller from a table that another program wrote."""

from __future__ import annotations

import csv
import io
import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lqk.checks import Array, InputError

from .scoring import MOST_BREAKPOINTS
from .table import BrokenLine

if TYPE_CHECKING:
    import pandas as pd

MOST_BYTES = 200_000_000
BY_POSITION = {2: ["x", "mu1"], 3: ["x", "mu1", "mu2"], 4: ["x", "mu1", "y", "mu2"]}
_HINT = "name the columns x and mu1 (the state after control), and optionally y and mu2"
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]|#{3,}[,;\t]")  # not a comment
_STARTS_WITH_NUMBER = re.compile(r'[\s,;|"]*[-+]?[.,]?\d[-+\d.eE]*"?(\s*[,;\t|]|\s+[-+.\d])')


def read_table(path: str | PathLike[str]) -> tuple[BrokenLine, BrokenLine | None]:
    """Read a controller from a CSV file, ready for `score`.

    The columns are x and mu1, and optionally mu2, which is tabulated on a column y or else on x.
    Rows are joined by straight lines, a repeated point is a jump, and each function keeps its
    end values beyond the table.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    mu1 : callable
    mu2 : callable or None
    """
    if Path(path).stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB")
    try:
        cells = _cells(Path(path).read_text(encoding="utf-8-sig", errors="replace"))
        mu1 = _function(cells, "x", "mu1")
        return mu1, _function(
            cells, "y" if "y" in cells else "x", "mu2"
        ) if "mu2" in cells else None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _name(cell: str) -> str:
    """Spell a heading plainly: "Mu_1(x)" and "μ₁" are mu1."""
    plain = re.sub(r"\(.*\)|[\s_\"']", "", cell).casefold()
    return plain.replace("μ", "mu").replace("₁", "1").replace("₂", "2")


def _cells(text: str) -> pd.DataFrame:
    """The table as text under plain column names, indexed by line number."""
    import pandas as pd

    if "\0" in text:
        raise InputError("this is not UTF-8 text; save it as CSV")
    lines = text.replace("−", "-").split("\n")
    words = (re.findall(r"[^\s,;|#%]+", line) for line in lines[:100])
    header = next((n for n, row in enumerate(words) if _is_header(row)), None)
    if header is None:
        first = next(
            (n for n, line in enumerate(lines) if _STARTS_WITH_NUMBER.match(line)), len(lines)
        )
    else:
        first = header + 1
    body = {n + 1: line for n, line in enumerate(lines[first:], first) if _has_content(line)}
    if not 2 <= len(body) <= MOST_BREAKPOINTS:
        raise InputError(
            f"expected 2 to {MOST_BREAKPOINTS:,} rows of x and mu1; found {len(body):,}"
        )
    sample = next(iter(body.values()))
    separator = next((mark for mark in ";\t|," if mark in sample), r"\s+")

    def parse(rows: list[str]) -> pd.DataFrame:
        source = io.StringIO("\n".join(rows))
        options = {"header": None, "dtype": str, "na_filter": False, "skipinitialspace": True}
        return pd.read_csv(source, sep=separator, **options).fillna("")

    try:
        cells = parse(list(body.values())).set_axis(list(body))
    except (ValueError, csv.Error) as error:
        raise InputError(f"the rows do not form one table ({str(error).strip()})") from None
    cells = cells.apply(lambda column: column.str.strip())
    if separator != "," and not cells.apply(lambda c: c.str.contains(r"^-?\d*\.\d")).any(axis=None):
        cells = cells.apply(lambda column: column.str.replace(",", "."))
    width, cells = cells.shape[1], cells.loc[:, (cells != "").any()]
    if header is None:
        return cells.set_axis(_names_by_position(cells, lines[:first]), axis=1)

    # NumPy writes a header as a comment, with whichever separator its author typed.
    commented = lines[header].lstrip().startswith(("#", "%"))
    headings = (
        re.findall(r"[^\s,;|#%]+", lines[header]) if commented else parse([lines[header]]).iloc[0]
    )
    names = [_name(heading) for heading in headings]
    if len(names) <= cells.columns.max() or (width < len(names) and "mu1" in names[width:]):
        raise InputError(
            f"line {header + 1} has {len(names)} headings, "
            f"but line {cells.index[0]} has {width} cells"
        )
    cells = cells.set_axis([names[column] for column in cells.columns], axis=1)
    for name in BY_POSITION[4]:
        if list(cells.columns).count(name) > 1:
            raise InputError(f"two columns are named {name}")
    if "y" in cells and "mu2" not in cells:
        raise InputError(f"there is a column y but no values of mu2; {_HINT}")
    return cells


def _is_header(words: list[str]) -> bool:
    return {"x", "mu1"} <= set(map(_name, words))


def _has_content(line: str) -> bool:
    text = line.strip(' \t,;|"')
    return text[:1] not in ("", "#", "%") or bool(_SPREADSHEET_ERROR.match(text))


def _names_by_position(cells: pd.DataFrame, above: list[str]) -> list[str]:
    """Name the columns of a table with no header, unless that would be a guess."""
    width = cells.shape[1]
    last = next((line for line in reversed(above) if _has_content(line)), "")
    words = [
        word.strip('" ')
        for word in re.split(r"[,;\t|]" if re.search(r"[,;\t|]", last) else " ", last)
    ]
    words = [word for word in words if word]
    generated = all(re.fullmatch(r"(Var|V|Column ?)\d", word) for word in words)
    if len(words) == width and not generated and (" " not in last or "x" in map(_name, words)):
        raise InputError(f"the headings {', '.join(words)} are not known; {_HINT}")
    if width not in BY_POSITION:
        raise InputError(f"a table with no header must have 2 to 4 columns, not {width}; {_HINT}")
    counted = [list(map(str, range(start, start + len(cells)))) for start in (0, 1)]
    if width > 2 and cells.iloc[:, 0].tolist() in counted:
        raise InputError(f"the first column may be x or a row number; {_HINT}")
    return BY_POSITION[width]


def _function(cells: pd.DataFrame, argument: str, name: str) -> BrokenLine:
    if argument not in cells or name not in cells:
        raise InputError(f"there are no values of {argument} and {name}; {_HINT}")
    # One function's rows may end before the other's.
    rows = cells.loc[(cells[[argument, name]] != "").any(axis=1)]
    points, values, lines = _numbers(rows[argument]), _numbers(rows[name]), rows.index
    if points[0] == points[-1]:
        raise InputError(f"{argument} must run between two different values")
    descending = points[0] > points[-1]
    backwards = np.flatnonzero(np.diff(points) * (-1 if descending else 1) < 0)
    if len(backwards):
        raise InputError(
            f"line {lines[backwards[0] + 1]}: {argument} is out of order; it must ascend or descend"
        )
    if not descending:
        return BrokenLine(points, values)
    # Reversing a table swaps the two rows of a jump, and sorting it does not.
    jumps = np.flatnonzero(np.diff(points)[1:-1] == 0) + 1
    zigzag = (values[jumps + 1] - values[jumps]) * (values[jumps + 2] - values[jumps - 1]) < 0
    if zigzag.any():
        raise InputError(
            f"line {lines[jumps[zigzag][0]]}: it is unclear which row is which side of this jump; "
            f"list the rows by ascending {argument}, the left side first"
        )
    return BrokenLine(points[::-1].copy(), values[::-1].copy())


def _numbers(column: pd.Series) -> Array:
    import pandas as pd

    bad = ~np.isfinite(pd.to_numeric(column, errors="coerce").to_numpy(float))
    if bad.any():
        line = column.index[bad][0]
        raise InputError(f"line {line}: {column.name} is {column[line]!r}, not a finite number")
    return column.to_numpy(object).astype(float)  # to the last bit, which `to_numeric` is not

"""Tables as CSV, as text for the page and as LaTeX. Text stays text in each."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
from pandas.api import types

# A spreadsheet runs a cell that opens with one of these; an apostrophe in front makes it text.
_FORMULA = re.compile(r"\s*[=+\-@]|['\t\r]")
_DTYPES = {"integer": "Int64", "boolean": "boolean"}


def kind_of(column: pd.Series) -> str:
    """Return "boolean", "integer", "number", "date" or "text"."""
    return {
        "boolean": "boolean",
        "integer": "integer",
        "floating": "number",
        "mixed-integer-float": "number",
        "datetime64": "date",
    }.get(types.infer_dtype(column), "text")


def _guard(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def write_table(table: pd.DataFrame, path: Path) -> dict[str, str]:
    """Write CSV, and return the kind of each column, which `read_table` needs."""
    kinds, guarded = {}, {}
    for name, column in table.reset_index(drop=True).items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        kind = kind_of(column)
        if kind == "integer" and not column.dropna().between(-(2**63), 2**63 - 1).all():
            kind = "text"  # which keeps the digits that Int64 has no room for
        if kind == "text":
            column = column.astype(object).where(column.notna(), "").map(str).map(_guard)
        kinds[str(name)], guarded[_guard(str(name))] = kind, column
    pd.DataFrame(guarded).to_csv(path, index=False, lineterminator="\r\n")
    return kinds


def read_table(path: Path, kinds: Mapping[str, str]) -> pd.DataFrame:
    """Read what `write_table` wrote, to the last digit. Missing text reads as ""."""
    if not kinds:
        return pd.DataFrame()
    stored = {_guard(name) or f"Unnamed: {i}": kind for i, (name, kind) in enumerate(kinds.items())}
    table = pd.read_csv(
        path,
        dtype={name: _DTYPES.get(kind, str) for name, kind in stored.items()},
        keep_default_na=False,
        na_values={name: [""] for name, kind in stored.items() if kind != "text"},
        skip_blank_lines=False,
    )[list(stored)].set_axis(list(kinds), axis=1)
    for name, kind in kinds.items():
        if kind == "text":
            table[name] = table[name].str.removeprefix("'")
        elif kind == "number":  # the parser of pandas 2 loses the last digit
            table[name] = table[name].astype(object).astype(float)
        elif kind == "date":
            zoned = table[name].str.contains(r"[+-]\d\d:\d\d$", na=False).any()
            table[name] = pd.to_datetime(table[name], format="ISO8601", utc=bool(zoned))
    return table


def numbers(values: Iterable[float], digits: int = 6) -> list[str]:
    """Format numbers with at least `digits` digits, and up to 12 where that tells them apart."""
    values = [float(value) for value in values]

    def needed(group: list[float], least: int) -> int:
        distinct = [len({f"{v:.{d}g}" for v in group}) for d in range(least, 13)]
        return least + next(i for i, count in enumerate(distinct) if count >= distinct[-1])

    # Tiny values are mostly errors and residuals, whose size alone matters.
    few = needed([v for v in values if abs(v) < 1e-5], 3)
    many = needed([v for v in values if abs(v) >= 1e-5], digits)
    return [f"{v:.{few if abs(v) < 1e-5 else many}g}" if v == v else "" for v in values]


def cells(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """Return the rows of a table as a reader should see them."""
    columns = []
    for name, column in table.items():
        if kind_of(column) == "boolean":
            column = column.map({True: "yes", False: "no"})
        if kind_of(column) != "number":
            columns.append(["" if pd.isna(value) else str(value) for value in column])
        elif str(name).endswith("seconds"):
            columns.append(["" if pd.isna(value) else f"{value:.3g}" for value in column])
        else:
            columns.append(numbers(column.astype(float)))
    return list(zip(*columns, strict=True))


def is_numeric(column: pd.Series) -> bool:
    """Whether the column holds numbers."""
    return kind_of(column) in ("integer", "number")


_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*-`"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "\n": " ", "\r": " ", "−": "$-$", "′": "$'$"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "∞": r"$\infty$", "‖": r"$\|$"},
    **{"√": r"$\surd$", "∫": r"$\int$", "⟨": r"$\langle$", "⟩": r"$\rangle$"},
    **{mark: f"$_{digit}$" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{mark: f"$^{plain}$" for mark, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True)},
    **{
        letter: f"$\\{name.title() if letter.isupper() else name.lower()}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
    },
}


def latex(table: pd.DataFrame) -> str:
    """Return a `tabular` for the booktabs package."""
    escapes = str.maketrans(_LATEX)
    head, *body = (
        " & ".join(str(cell).translate(escapes) for cell in row) + r" \\"
        for row in [tuple(table.columns), *cells(table)]
    )
    alignment = "".join("r" if is_numeric(column) else "l" for _, column in table.items())
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

"""`lqk score FILE`."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

_FORMAT = """\
The table has the columns x and mu1, where mu1 is the state after control. A column mu2 gives the
second stage, on a column y or else on x; without it the conditional mean is used. Rows are joined
by straight lines, a repeated x marks a jump, and the end values hold beyond the table.
"""


def main(args: Sequence[str]) -> int:
    """Print the true cost of a tabulated controller."""
    parser = argparse.ArgumentParser(
        prog="lqk score",
        usage="lqk score FILE [k=0.2] [sigma=5]",
        description="The true Witsenhausen cost of a controller in a CSV file.",
        epilog=_FORMAT,
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="the table")
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE", help="k and sigma")
    given = parser.parse_args(args)
    from lqk.checks import InputError
    from lqk.problems import witsenhausen

    settings = {"k": 0.2, "sigma": 5.0}
    for setting in given.settings:
        name, _, value = setting.partition("=")
        if name not in settings:
            raise InputError(f"unknown setting {name!r}; the settings are k=... and sigma=...")
        try:
            settings[name] = float(value)
        except ValueError:
            raise InputError(f"{name} must be a number; received {value!r}") from None
    k, sigma = settings.values()
    mu1, mu2 = witsenhausen.read_table(given.file.expanduser())
    score = witsenhausen.score(mu1, mu2, k, sigma)
    print(f"total   {score.total:.12f}")
    print(f"stage1  {score.stage1:.12f}")
    print(f"stage2  {score.stage2:.12f}")
    print(f"error   {score.error:.1e}")
    second = "the conditional mean" if mu2 is None else "from the table"
    print(f"k={k:g} sigma={sigma:g}; the second stage is {second}.")
    low, high = mu1.breakpoints[[0, -1]] / (sigma * math.sqrt(2))
    outside = (math.erfc(-low) + math.erfc(high)) / 2
    if outside > 1e-6:
        print(f"x falls outside the table with probability {outside:.1e}; there mu1 is constant.")
    return 0

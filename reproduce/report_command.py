"""`lqk report DIR`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path


def main(args: Sequence[str]) -> int:
    """Redraw a run folder. The status is 1 if a figure cannot be drawn."""
    parser = argparse.ArgumentParser(
        prog="lqk report", description="Redraw a run's figures and page from its tables."
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the output_dir of an earlier run")
    folder = parser.parse_args(args).folder.expanduser()
    from lqk.reports.render import redraw

    errors = redraw(folder)
    print(folder / "index.html")
    return int(bool(errors))

"""Time lqk against its peers at equal accuracy, and print a table of ratios."""

import argparse
import csv
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields
from importlib.metadata import packages_distributions, version
from math import isnan
from pathlib import Path

from tabulate import tabulate

from benchmarks import discovery
from benchmarks.machine import ONE_THREAD, ROOT, hardware
from benchmarks.peers import Comparison
from benchmarks.peers._race import Row, race

CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
COLUMNS = {
    "comparison": "{}",
    "peer": "{}",
    "our_seconds": "{:.3g}",
    "peer_seconds": "{:.3g}",
    "our_error": "{:.1e}",
    "peer_error": "{:.1e}",
    "tolerance": "{:.0e}",
    "ratio": "{:.2f}",
    "target": "{:g}",
    "verdict": "{}",
}


def crash(name: str, error: Exception) -> Row:
    traceback.print_exception(error)
    return Row(name, f"FAILED: {type(error).__name__}")


def run(patterns: Sequence[str], clock: Callable[[], float]) -> Iterator[Row]:
    """Run the selected comparisons. A crash is a failed row, and the rest still run."""
    for area in discovery.areas("benchmarks.peers", patterns):
        try:
            comparisons = discovery.load("benchmarks.peers", area, Comparison, patterns)
        except Exception as error:
            yield crash(area, error)
            continue
        for comparison in comparisons:
            start = time.perf_counter()
            try:
                yield from race(comparison, clock)
            except Exception as error:
                yield crash(comparison.name, error)
            print(f"{comparison.name}: {time.perf_counter() - start:.1f} s", file=sys.stderr)


def markdown(rows: Sequence[Row]) -> str:
    def cell(value: str | float, style: str) -> str:
        return "" if isinstance(value, float) and isnan(value) else style.format(value)

    cells = [[cell(getattr(row, key), style) for key, style in COLUMNS.items()] for row in rows]
    headers = [key.replace("_", " ") for key in COLUMNS]
    return tabulate(cells, headers, tablefmt="github", disable_numparse=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="nox -s peers --", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the names that start with these patterns")
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine")
    parser.add_argument("--output-dir", type=Path, default=ROOT / "outputs" / "peers")
    args = parser.parse_args()
    os.environ.update(ONE_THREAD)

    rows = list(run(args.only, CLOCKS[args.clock]))
    missing = discovery.unmatched(args.only, [row.comparison for row in rows])
    if not rows:
        parser.error(f"no comparison matches {missing}")
    rows += [Row(pattern, "FAILED: no comparison matches") for pattern in missing]
    machine = hardware()
    summary = (
        f"{markdown(rows)}\n\nRatio: the peer's time over ours, by the {args.clock} clock. "
        f"Of {len(rows)} rows, {sum(row.failed for row in rows)} failed or missed their target, "
        f"and in {sum(row.ratio < 1 for row in rows)} the peer is faster.\n\nHardware: {machine}.\n"
    )
    print(summary)

    jobs = {row.comparison: row.job for row in rows if row.job}
    legend = "".join(f"- `{name}`: {job}\n" for name, job in jobs.items())
    installed = packages_distributions()
    used = sorted({name for module in list(sys.modules) for name in installed.get(module, ())})
    versions = ", ".join(f"{name} {version(name)}" for name in used)
    args.output_dir.mkdir(parents=True, exist_ok=True)
    page = f"{summary}\n{legend}\nVersions: {versions}.\n"
    (args.output_dir / "peers.md").write_text(page, encoding="utf-8")
    with (args.output_dir / "peers.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [*(field.name for field in fields(Row)), "hardware"])
        writer.writeheader()
        writer.writerows({**asdict(row), "hardware": machine} for row in rows)
    return int(any(row.failed for row in rows))


if __name__ == "__main__":
    sys.exit(main())

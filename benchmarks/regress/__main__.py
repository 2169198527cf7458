"""Fail if this tree is less accurate, does more work, takes more memory or is slower than a base.

Exit status: 0 passed, 1 regression, 2 bad usage, 3 failed build or unknown base, 4 crash.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from tabulate import tabulate

from benchmarks import discovery
from benchmarks.machine import ROOT
from benchmarks.regress import builds, record, survey
from benchmarks.regress.probe import Crash, Reading
from benchmarks.regress.verdicts import CRASHED, REGRESSIONS, Row, judge

PASSED, REGRESSION, FAILED_BUILD, CRASH = 0, 1, 3, 4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="nox -s regress --", description=__doc__)
    add = parser.add_argument
    add("base", nargs="?", help="a commit to measure (default: the recorded baseline)")
    add("--only", action="append", default=[], metavar="NAME", help="names that start so")
    add("--counts-only", action="store_true", help="skip times, which depend on the load")
    add("--output-dir", type=Path, default=ROOT / "outputs" / "regress")
    update = parser.add_mutually_exclusive_group().add_argument
    update("--record", action="store_true", help="if it passes, record new and better figures")
    update("--accept", metavar="REASON", help="record the regressions found as deliberate")
    args = parser.parse_args()
    if args.accept is not None and not args.accept.strip():
        parser.error("--accept needs a reason")
    if not discovery.areas("benchmarks.workloads", args.only):
        parser.error(f"no workload matches {args.only}")
    return args


def compare(args: argparse.Namespace) -> tuple[str, list[Reading], list[Row]]:
    """Return a description of the base, this tree's readings, and the table's rows."""
    current = earlier = record.load()
    survey.require_import(ROOT, "this tree")
    against = "the recorded baseline"
    measured: dict[str, dict[str, float]] = {}
    if args.base or not args.counts_only:
        commit = builds.resolve(args.base) if args.base else builds.last_change(record.PATH)
        against = commit[:8] if args.base else f"{against}, with times from {commit[:8]}"
        site = builds.build(commit)
        survey.require_import(site, f"the base {commit[:8]}")
        earlier = record.parse(builds.file_at(commit, record.PATH))
        measured = {r.key: r.figures for r in survey.read(site, args.only) if not r.crash}
    # Where today's workload cannot run on the base, what was recorded there still holds.
    base = {key: dict(entry.figures) for key, entry in (earlier if args.base else current).items()}
    if args.base:
        base |= measured

    readings = survey.read(ROOT, args.only)
    seconds = {}
    if not args.counts_only:
        seconds = survey.times(site, [r for r in readings if r.key in measured and not r.crash])

    rows: list[Row] = []
    for reading in readings:
        before = base.pop(reading.key, {})
        if reading.key in seconds:
            before["seconds"], now = seconds[reading.key]
            reading = replace(reading, figures={**reading.figures, "seconds": now})
        entry = current.get(reading.key, record.Entry())
        newly_accepted = entry.accepted and entry.accepted != (
            earlier.get(reading.key, record.Entry()).accepted
        )
        rows += judge(reading, before, entry.figures if newly_accepted else None)
    crashed = {reading.name for reading in readings if reading.crash}
    rows += [
        Row(key, "", None, None, "removed")
        for key in base
        if discovery.selected(key, args.only) and key.partition(".")[0] not in crashed
    ]
    return against, readings, rows


def table(rows: Sequence[Row]) -> str:
    cells = [
        (*astuple(row)[:4], row.head / row.base if row.base and row.head else None, row.verdict)
        for row in rows
    ]
    headers = ("case", "figure", "base", "this tree", "ratio", "verdict")
    return tabulate(cells, headers, tablefmt="github", floatfmt=("", "", ".8g", ".8g", ".2f"))


def conclude(
    args: argparse.Namespace, readings: Sequence[Reading], rows: Sequence[Row]
) -> tuple[int, str]:
    """Update the record if asked to, and return the exit status with its explanation."""
    worse = [row for row in rows if row.verdict in REGRESSIONS]
    if crashed := [row for row in rows if row.verdict == CRASHED]:
        return CRASH, f"CRASH: some workloads fail in this tree.\n\n{table(crashed + worse)}"
    if worse and not args.accept:
        remedy = 'If this is deliberate, run again with --accept "the reason" and commit.'
        return REGRESSION, f"REGRESSION\n\n{table(worse)}\n\n{remedy}"
    if args.record or args.accept:
        updated = record.tighten(record.load(), readings, args.only)
        cases = {row.case for row in worse}
        record.save(record.accept(updated, [r for r in readings if r.key in cases], args.accept))
        return PASSED, f"PASSED. Commit {record.PATH.relative_to(ROOT)} ({len(cases)} accepted)."
    if not args.base and any(row.verdict != "ok" for row in rows):
        return PASSED, "PASSED. Run with --record and commit, to hold later changes to this."
    return PASSED, "PASSED"


def main() -> int:
    args = parse_arguments()
    try:
        against, readings, rows = compare(args)
    except builds.BuildError as error:
        status, text = FAILED_BUILD, f"FAILED BUILD, so nothing was compared: {error}"
    except Crash as crash:
        status, text = CRASH, f"CRASH while timing:\n{crash}"
    else:
        if not rows:
            print(f"no workload of the gate matches {args.only}", file=sys.stderr)
            return 2
        for reading in readings:
            if reading.crash:
                print(f"{reading.key}:\n{reading.crash}", file=sys.stderr)
        status, conclusion = conclude(args, readings, rows)
        tally = ", ".join(f"{n} {name}" for name, n in Counter(r.verdict for r in rows).items())
        text = f"{table(rows)}\n\nAgainst {against}: {tally}.\n\n{conclusion}"
    print(text)
    args.output_dir.mkdir(parents=True, exist_ok=True)
    (args.output_dir / "regress.md").write_text(f"{text}\n", encoding="utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main())

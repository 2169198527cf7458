"""Run the asv suites and the hot routines, build asv's history site, and report the scaling."""

import argparse
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks import discovery
from benchmarks.bench import report, running
from benchmarks.machine import ROOT
from benchmarks.probe import Crash
from benchmarks.regress.builds import BuildError
from benchmarks.workloads import Workload, find_workloads
from lqk.checks import InputError
from lqk.reports.publish import publishing


def shortened(workload: Workload) -> Workload:
    """Keep the sizes up to the gate's, and at least two."""
    largest = max([*workload.sizes[:2], *workload.gate])
    return replace(workload, sizes=tuple(size for size in workload.sizes if size <= largest))


def main() -> int:
    parser = argparse.ArgumentParser(prog="nox -s bench --", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the names that start with these patterns")
    parser.add_argument("--quick", action="store_true", help="leave out the large sizes")
    parser.add_argument("--history", metavar="RANGE", help="also run these commits, as A..B")
    parser.add_argument("--output-dir", type=Path, default=ROOT / "outputs" / "bench")
    args = parser.parse_args()
    workloads = find_workloads(args.only)
    if missing := discovery.unmatched(args.only, [workload.name for workload in workloads]):
        parser.error(f"no workload matches {missing}")
    if args.quick:
        workloads = [shortened(workload) for workload in workloads]
    command = shlex.join(["nox", "-s", "bench", "--", *args.only, *["--quick"] * args.quick])

    try:
        with publishing(args.output_dir) as stage:
            results = running.run_suites(workloads, args.history)
            running.retime_misses(workloads, results)
            hot, hot_ran = running.run_hot(workloads)
            site = running.publish_history()
            failures = report.write(stage, workloads, results, hot, command.removesuffix(" --"))
    except InputError as error:
        parser.error(str(error))
    except (BuildError, Crash) as error:
        print(f"FAILED, so there is no report: {error}", file=sys.stderr)
        return 1
    for failure in failures + ["a hot routine"] * (not hot_ran):
        print(f"FAILED {failure}", file=sys.stderr)
    print(f"Report: {args.output_dir / 'index.html'}")
    print(f"History: {site} (serve it with `asv preview`)")
    return int(bool(failures) or not hot_ran)


if __name__ == "__main__":
    sys.exit(main())

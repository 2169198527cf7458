"""Gather the gate's measurements from one or two builds."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks import discovery, probe
from benchmarks.machine import ROOT
from benchmarks.probe import Crash, Probe, Reading
from benchmarks.regress.builds import BuildError

FIRST_ROUNDS = 3
CONFIRMING_ROUNDS = 12
# Under the limit, so that noise in the short first measurement does not hide a slowdown.
SUSPECT_RATIO = 1.3

Times = dict[str, tuple[float, float]]


def require_import(site: Path, label: str) -> None:
    with Probe(site) as process:
        try:
            process.call(probe.import_lqk)
        except Crash as crash:
            raise BuildError(f"lqk does not import in {label}\n{crash}") from None


def read(site: Path, label: str, patterns: Sequence[str]) -> list[Reading]:
    """Take every figure that does not depend on load, with the areas side by side."""

    def read_case(process: Probe, name: str, size: int) -> Reading:
        try:
            return process.call(probe.read, name, size)
        except Crash as crash:
            return Reading(name, size, crash=str(crash))

    def read_area(area: str) -> list[Reading]:
        print(f"Measuring {area} in {label}", file=sys.stderr, flush=True)
        with Probe(site) as process:
            try:
                cases = process.call(probe.gate_cases, area, patterns)
            except Crash as crash:
                return [Reading(area, 0, crash=str(crash))]
            return [read_case(process, *case) for case in cases]

    areas = discovery.areas("benchmarks.workloads", patterns)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        return [reading for area in pool.map(read_area, areas) for reading in area]


def times(site: Path, readings: Sequence[Reading]) -> Times:
    """Time each case on the base and in this tree, leaving out those that fail on the base.

    New processes measure the suspects again.
    """
    print("Timing both sides", file=sys.stderr, flush=True)
    first = _medians(site, readings, FIRST_ROUNDS)
    slow = {key for key, (base, head) in first.items() if head > SUSPECT_RATIO * base}
    for key in sorted(slow):
        print(f"{key} may be slower: measuring it again", file=sys.stderr, flush=True)
    return first | _medians(site, [r for r in readings if r.key in slow], CONFIRMING_ROUNDS)


def _medians(site: Path, readings: Sequence[Reading], rounds: int) -> Times:
    medians = {}
    with Probe(site) as base, Probe(ROOT) as head:
        for reading in readings:
            case = reading.name, reading.size
            try:
                base.call(probe.sample, *case)
            except Crash as crash:
                reason = str(crash).strip().rpartition("\n")[2]
                print(f"{reading.key} fails on the base: {reason}", file=sys.stderr)
                continue
            try:
                before, now = probe.interleave([(base, *case), (head, *case)], rounds)
            except Crash as crash:
                raise Crash(f"{reading.key}:\n{crash}") from None
            medians[reading.key] = median(before), median(now)
    return medians

"""Gather the gate's measurements from one or two builds."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks import discovery
from benchmarks.machine import ROOT
from benchmarks.regress.builds import BuildError
from benchmarks.regress.probe import Crash, Probe, Reading, import_lqk, read_area, sample

FIRST_ROUNDS = 3
CONFIRMING_ROUNDS = 12
# Under the limit, so that noise in the short first measurement does not hide a slowdown.
SUSPECT_RATIO = 1.3


def require_import(site: Path, label: str) -> None:
    with Probe(site) as probe:
        try:
            probe.call(import_lqk)
        except Crash as crash:
            raise BuildError(f"lqk does not import in {label}\n{crash}") from None


def read(site: Path, patterns: Sequence[str]) -> list[Reading]:
    """Take every figure that does not depend on load, with the areas side by side."""

    def read_in_new_process(area: str) -> list[Reading]:
        with Probe(site) as probe:
            try:
                return probe.call(read_area, area, patterns)
            except Crash as crash:
                return [Reading(area, 0, {}, {}, crash=str(crash))]

    areas = discovery.areas("benchmarks.workloads", patterns)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        return [reading for area in pool.map(read_in_new_process, areas) for reading in area]


def times(site: Path, readings: Sequence[Reading]) -> dict[str, tuple[float, float]]:
    """Time each case on the base and on this tree. New processes measure the suspects again."""
    first = _interleave(site, readings, FIRST_ROUNDS)
    suspects = [r for r in readings if first[r.key][1] > SUSPECT_RATIO * first[r.key][0]]
    for suspect in suspects:
        print(f"{suspect.key} may be slower: measuring it again", file=sys.stderr)
    return first | _interleave(site, suspects, CONFIRMING_ROUNDS)


def _interleave(
    site: Path, readings: Sequence[Reading], rounds: int
) -> dict[str, tuple[float, float]]:
    medians = {}
    with Probe(site) as base, Probe(ROOT) as head:
        for reading in readings:
            samples: dict[Probe, list[float]] = {base: [], head: []}
            for turn in range(rounds):
                for probe in (head, base) if turn % 2 else (base, head):
                    samples[probe].append(probe.call(sample, reading.name, reading.size))
            medians[reading.key] = median(samples[base]), median(samples[head])
    return medians

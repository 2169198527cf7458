"""Measure this tree's workloads on any build of lqk, in a process of its own.

asv starts a process for every figure, which numba's start-up makes too slow for a gate, and it
cannot take samples of two calls in turn.
"""

import faulthandler
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from math import isfinite
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Self, TypeVar

from benchmarks import discovery, measure
from benchmarks.machine import KEEP_MEMORY, ONE_THREAD
from benchmarks.workloads import Workload, find_workloads

TIMEOUT_SECONDS = 600
Result = TypeVar("Result")


class Crash(Exception):
    """The measured code raised, died or hung. The message holds its traceback."""


@dataclass(frozen=True)
class Reading:
    """One workload at one size: its figures with the noise of each error, or how it crashed."""

    name: str
    size: int
    figures: dict[str, float] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)
    crash: str = ""

    @property
    def key(self) -> str:
        return f"{self.name}[{self.size}]"


class Probe:
    """A new process that imports lqk from the folder `site`. If it dies, another takes over."""

    def __init__(self, site: Path) -> None:
        os.environ.update(ONE_THREAD | KEEP_MEMORY)  # for the new process to inherit
        self.site = site
        self._start()

    def _start(self) -> None:
        self._pool = ProcessPoolExecutor(1, get_context("spawn"), _enter, (str(self.site),))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        try:
            return self._pool.submit(_guarded, function, *args).result()
        except BrokenExecutor:
            self._start()
            raise Crash(f"the process died, or ran for over {TIMEOUT_SECONDS} s") from None


def _enter(site: str) -> None:
    sys.path.insert(0, site)
    # A workload that starts Python must find the same lqk, and not the current folder's.
    os.environ.update(PYTHONPATH=site, PYTHONSAFEPATH="1")
    faulthandler.enable()


def _guarded(function: Callable[..., Any], *args: Any) -> Any:
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
    try:
        return function(*args)
    except (Exception, SystemExit):
        # As text, since an exception of this build may not unpickle in the parent.
        raise Crash(traceback.format_exc()) from None
    finally:
        faulthandler.cancel_dump_traceback_later()


def import_lqk() -> None:
    importlib.import_module("lqk")


def gate_cases(area: str, patterns: Sequence[str]) -> list[tuple[str, int]]:
    """List the name and size of each of an area's cases in the gate."""
    workloads = discovery.load("benchmarks.workloads", area, Workload, patterns)
    return [(workload.name, size) for workload in workloads for size in workload.gate]


def read(name: str, size: int) -> Reading:
    """Take the figures that do not depend on load."""
    workload = _workload(name)
    case = workload.setup(size)
    case.call()
    figures = measure.figures(workload, case)
    if not all(map(isfinite, figures.values())):
        raise ValueError(f"a figure is not finite: {figures}")
    return Reading(name, size, figures, dict(workload.errors))


def interleave(cases: Sequence[tuple[Probe, str, int]], rounds: int) -> list[list[float]]:
    """Sample each case's warm time in turn, so that a drift in the machine reaches all alike."""
    samples: list[list[float]] = [[] for _ in cases]
    turns = list(zip(cases, samples, strict=True))
    for _ in range(rounds):
        for (probe, name, size), seconds in turns:
            seconds.append(probe.call(sample, name, size))
        turns.reverse()
    return samples


def sample(name: str, size: int) -> float:
    """Take one sample of a workload's warm time, in seconds."""
    return _sampler(name, size)()


@lru_cache(8)
def _sampler(name: str, size: int) -> Callable[[], float]:
    return measure.sampler(_workload(name).setup(size).call)


def _workload(name: str) -> Workload:
    return next(found for found in find_workloads([name]) if found.name == name)

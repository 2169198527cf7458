"""Measure this tree's workloads on any build of lqk, in a process of its own.

asv starts a process for every figure, which numba's start-up makes too slow for a gate. Here one
process takes all the figures of an area.
"""

import faulthandler
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from math import isfinite
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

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
    figures: dict[str, float]
    noise: dict[str, float]
    crash: str = ""

    @property
    def key(self) -> str:
        return f"{self.name}[{self.size}]"


class Probe(ProcessPoolExecutor):
    """A new process that imports lqk from the folder `site`."""

    def __init__(self, site: Path) -> None:
        os.environ.update(ONE_THREAD | KEEP_MEMORY)  # for the new process to inherit
        super().__init__(1, get_context("spawn"), initializer=_enter, initargs=(str(site),))

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        try:
            return self.submit(_guarded, function, *args).result()
        except BrokenExecutor:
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


def read_area(area: str, patterns: Sequence[str]) -> list[Reading]:
    """Take the figures of an area's workloads at their gate sizes."""
    workloads = discovery.load("benchmarks.workloads", area, Workload, patterns)
    return [_read(workload, size) for workload in workloads for size in workload.gate]


def _read(workload: Workload, size: int) -> Reading:
    try:
        figures = measure.figures(workload, size)
        if not all(map(isfinite, figures.values())):
            raise ValueError(f"a figure is not finite: {figures}")
    except Exception:
        return Reading(workload.name, size, {}, {}, crash=traceback.format_exc())
    return Reading(workload.name, size, figures, dict(workload.errors))


def sample(name: str, size: int) -> float:
    """Take one sample of a workload's warm time, in seconds."""
    return _sampler(name, size)()


@cache
def _sampler(name: str, size: int) -> Callable[[], float]:
    (workload,) = (found for found in find_workloads([name]) if found.name == name)
    return measure.sampler(workload.setup(size).call)

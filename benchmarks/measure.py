"""Measure one call, in this process."""

import gc
import tracemalloc
from collections.abc import Callable
from math import ceil
from pathlib import Path
from time import perf_counter
from timeit import Timer
from typing import Any

from benchmarks.workloads import Case, Workload

# Python's own small objects move the allocation peak by a few kilobytes from run to run.
MEMORY_NOISE = 16_000
SAMPLE_SECONDS = 0.02
SCHEDULER = Path("/proc/thread-self/schedstat")


def allocated(call: Callable[[], Any]) -> tuple[Any, int]:
    """Return a warm call's result, and the most bytes that it held at once.

    NumPy and numba both report to tracemalloc. Unlike the process's peak size, this leaves out
    the interpreter and the compiler, whose 150 MB would hide any growth in a small workload.
    """
    gc.collect()
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def figures(workload: Workload, case: Case) -> dict[str, float]:
    """Return what does not depend on load, for a warm case: errors, counts and ``bytes``."""
    result, peak = allocated(case.call)
    return {**workload.figures(case, result), "bytes": peak}


def _queued_seconds() -> float:
    return int(SCHEDULER.read_bytes().split()[1]) / 1e9 if SCHEDULER.exists() else 0.0


def clock() -> float:
    """Return wall time, less (on Linux) the time that this thread has queued for a core.

    Other programs' load then hardly counts, while a sleep does, which CPU time would miss.
    """
    while True:
        queued, now = _queued_seconds(), perf_counter()
        if queued == _queued_seconds():
            return now - queued


def sampler(call: Callable[[], Any]) -> Callable[[], float]:
    """Warm a call up, and return a function that takes one sample of its time in seconds."""
    call()
    start = clock()
    call()
    calls = ceil(SAMPLE_SECONDS / max(clock() - start, 1e-6))
    return lambda: Timer(call, timer=clock).timeit(calls) / calls

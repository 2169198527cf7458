"""One asv suite for each workload."""

import inspect
from collections.abc import Callable
from typing import Any

import numba

import lqk
from benchmarks import measure
from benchmarks.workloads import Case, Workload, find_workloads

# asv forks each benchmark from a process that has imported this file, so pay for start-up here.
numba.njit(lambda: 0)()
for name in getattr(lqk, "__all__", ()):
    getattr(lqk, name, None)


def _suite(workload: Workload) -> type:
    cases: dict[int, Case] = {}

    def setup(self: Any, size: int) -> None:
        if size not in cases:  # asv calls this before every sample
            workload.setup(workload.sizes[0]).call()  # compile, without raising the peak size
            cases[size] = workload.setup(size)

    def time_call(self: Any, size: int) -> None:
        cases[size].call()

    def peakmem_process(self: Any, size: int) -> None:
        cases[size].call()

    def track_bytes(self: Any, size: int) -> int:
        cases[size].call()
        return measure.allocated(cases[size].call)[1]

    def tracker(figure: str) -> Callable[[Any, int], float]:
        return lambda self, size: workload.figures(cases[size], cases[size].call())[figure]

    methods: dict[str, Any] = {
        "time_call": time_call,
        "peakmem_process": peakmem_process,
        "track_bytes": track_bytes,
    }
    track_bytes.__dict__["unit"] = "bytes"
    for unit, figures in (("error", workload.errors), ("count", workload.counts)):
        for figure in figures:
            methods[f"track_{figure}"] = tracker(figure)
            methods[f"track_{figure}"].unit = unit
    # asv shows this source, and starts a new history when it changes.
    source = inspect.getsource(getattr(workload.setup, "func", workload.setup))
    for name, method in methods.items():
        method.pretty_name = f"{workload.name}: {name}"
        method.pretty_source = source
    setup.__dict__["pretty_source"] = ""
    settings = {
        "params": list(workload.sizes),
        "param_names": [workload.unit],
        "rounds": 1,
        "repeat": (3, 30, 1.0),  # fewest samples, most samples, seconds
        "warmup_time": 0.02,
    }
    return type(workload.suite, (), {**methods, **settings, "setup": setup})


globals().update({workload.suite: _suite(workload) for workload in find_workloads()})

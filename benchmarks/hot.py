"""pytest-benchmark cases for the hot inner routines: ``pytest benchmarks/hot.py``."""

from collections.abc import Iterator
from typing import Any

import pytest
from threadpoolctl import threadpool_limits

from benchmarks.workloads import Workload, find_workloads

CASES = [
    pytest.param(workload, size, id=f"{workload.name}-{size}")
    for workload in find_workloads()
    if workload.hot
    for size in workload.gate or workload.sizes[:1]
]


@pytest.fixture(autouse=True)
def one_thread() -> Iterator[None]:
    with threadpool_limits(1):
        yield


@pytest.mark.benchmark(max_time=0.3)
@pytest.mark.parametrize(("workload", "size"), CASES)
def test_hot(benchmark: Any, workload: Workload, size: int) -> None:
    case = workload.setup(size)
    case.call()
    benchmark.extra_info.update(workload.figures(case, benchmark(case.call)))

"""Nothing public escapes the benchmarks, and no workload escapes the gate."""

import inspect

import lqk
from benchmarks.regress import record
from benchmarks.workloads import find_workloads

# These hold a result or an argument, and do no work of their own.
PLAIN_DATA = {
    *("Agent", "PathConstraint", "Waypoint"),
    *("Controller", "Plan", "Posterior", "Result", "Score", "Solution"),
}


def entry_points():
    modules = {"": lqk, "witsenhausen.": lqk.problems.witsenhausen}
    for prefix, module in modules.items():
        for name in set(module.__all__) - PLAIN_DATA:
            value = getattr(module, name)
            if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
                yield prefix + name


def test_every_public_entry_point_has_a_workload():
    covered = {name for workload in find_workloads() for name in workload.covers}
    covered = {name.removeprefix("linear.") for name in covered}
    assert sorted(set(entry_points()) - covered) == []


def test_the_recorded_baseline_holds_every_case_of_the_gate():
    cases = {f"{workload.name}[{size}]" for workload in find_workloads() for size in workload.gate}
    assert cases == set(record.load()), "run `nox -s regress -- --counts-only --record`"

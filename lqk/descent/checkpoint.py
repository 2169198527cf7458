"""What a result keeps, as plain data, so that a resumed run repeats an unbroken one exactly."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import InputError
from ..rkhs import Basis, Function
from .differences import Stencil
from .forecast import Forecast
from .objective import Iterate, Objective, Pass
from .result import Result
from .separable import Memory


def checkpoint(iterate: Iterate, solver: object, state: dict[int, Any]) -> dict[str, Any]:
    """The last pass, the solver's state, and what each block has learnt."""
    memories = {
        index: (dict(vars(memory.stencil)), dict(vars(memory.forecast)), memory.needs_newton)
        for index, memory in iterate.run.memory.items()
        if isinstance(memory, Memory)
    }
    return {
        "evaluation": tuple(iterate.evaluation),
        "solver": type(solver).__name__,
        "state": dict(state) if _is_plain(state) else None,
        "memories": memories,
    }


def restore(problem: Objective, solver: object, result: Result) -> tuple[Iterate, dict[int, Any]]:
    """The iterate and the solver's state with which `result` ended."""
    if not isinstance(result, Result):
        raise InputError(f"resume must be the result of lqk.minimize; received {result!r}")
    saved, fresh = result.checkpoint, problem.start(result.functions)
    evaluation = Pass(*saved["evaluation"])
    if not _agrees(fresh, evaluation, result):
        raise InputError(
            f"resume is a result of another problem: its cost was {result.fun:.10g}, and here is "
            f"{fresh.cost:.10g}. To begin a new run from its functions, use start="
        )
    same_solver = saved["solver"] == type(solver).__name__
    if same_solver and saved["state"] is None:
        raise InputError(
            f"resume needs the state of {saved['solver']} to be numbers, arrays, functions, "
            "tuples and dicts. To begin a new run from the result's functions, use start="
        )
    run = fresh.run
    run.nfev = result.nfev
    for index, (stencil, forecast, needs_newton) in saved["memories"].items():
        run.memory[index] = Memory(Stencil(**stencil), Forecast(**forecast), needs_newton)
    iterate = replace(fresh, functions=result.functions, evaluation=evaluation, cost=result.fun)
    return iterate, dict(saved["state"]) if same_solver else {}


def _agrees(fresh: Iterate, saved: Pass, result: Result) -> bool:
    """Whether the problem gives the result's cost, but for rounding in the functions' values."""
    now, weights = fresh.evaluation, fresh.run.objective.weights
    if saved.values[-1].shape != now.values[-1].shape:
        return False
    costs, values = [fresh.cost], saved.values[-1]
    if abs(now.values[-1] - values).max() <= 1e-3 * np.ptp(values) + 1e-9 * abs(values).max():
        losses = fresh.reevaluate(len(now.values) - 1, values).losses
        costs.append(fresh.cost + float(weights @ (losses - now.losses)))
    # A cost that has fallen a long way still feels the rounding of values of the first size.
    terms, first = float(weights @ abs(now.losses)), abs(result.costs[0])
    allowed = 1e-7 * (terms + abs(result.fun) + math.sqrt(terms * first)) + 1e-13 * first
    return any(abs(cost - result.fun) <= allowed for cost in costs)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, tuple | list):
        return all(_is_plain(item) for item in value)
    return isinstance(value, int | float | str | np.generic | np.ndarray | Function | Basis | None)

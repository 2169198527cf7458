"""One run: a solver on a problem within a budget, timed and then scored."""

from __future__ import annotations

import inspect
import math
import random
import sys
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numba.core import event

import lqk
from lqk.checks import Array, InputError
from lqk.descent import Iterate, Objective, Solver
from lqk.rkhs import Function

from ..running import bind
from .cache import Record
from .sources import foreign_packages

Recipe = Mapping[str, Any]

_CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
_ROUNDING = 1e-12  # of the cost: a smaller rise is not counted
_SETTLED = 1e-6  # of the run's whole decrease
_PLOTTED_POINTS = 300


def make_problem(recipe: Recipe) -> Objective:
    """Call the problem's `_target_`."""
    _seed_globals(recipe["seed"])
    problem = bind(recipe["problem"], nested=True)()
    if not isinstance(problem, Objective):
        raise InputError(f"_target_ must return an lqk.Problem or lqk.Team; received {problem!r}")
    return problem


def make_solver(recipe: Recipe) -> Solver:
    """Call the solver's `_target_`, with the swept rate if it takes one."""
    make = bind(recipe["solver"], nested=True)
    return make(rate=recipe["rate"]) if _takes_rate(recipe) else make()


def _takes_rate(recipe: Recipe) -> bool:
    taken = inspect.signature(bind(recipe["solver"], nested=True)).parameters
    named = "rate" in taken or any(p.kind is p.VAR_KEYWORD for p in taken.values())
    return named and recipe["rate"] is not None


class Bench:
    """One problem at one seed, with the start that every solver and rate shares."""

    def __init__(self, recipe: Recipe) -> None:
        self.problem = make_problem(recipe)
        # Each solver's job builds the problem for itself, so it must come out the same each time.
        if foreign_packages(recipe["problem"]) and not math.isclose(
            _fingerprint(self.problem), _fingerprint(make_problem(recipe)), rel_tol=1e-9
        ):
            raise InputError(
                "the problem differs each time that it is built, so solvers cannot be compared on "
                "it: give it `seed: ${seed}`, and draw its random numbers from that"
            )
        self.start = self._random_start(recipe) if recipe["start_norm"] else None
        self.warm = False

    def measure(self, recipe: Recipe) -> Record:
        """Run the solver, and return what the tables need."""
        if not self.warm:
            self._descend({**recipe, "iterations": min(2, recipe["iterations"])})
            self.warm = True
        modules = len(sys.modules)
        with event.install_recorder("numba:compiler_lock") as compiling:
            watch, result = self._descend(recipe)
        if compiling.buffer or len(sys.modules) > modules:  # a path that the warm-up did not take
            watch, result = self._descend(recipe)

        costs, passes, seconds = np.array(watch.rows).T
        status, message = "finished", ""
        if not result.success:
            status, message = result.status, result.message
        if status != "diverged" and costs[-1] > costs[0] + _ROUNDING * abs(costs[0]):
            status, message = "diverged", message or "the cost ended above its start"
        overflowed = result.status == "diverged"
        rises = np.diff(costs) > _ROUNDING * np.abs(costs[:-1])
        unsettled = np.flatnonzero(np.abs(costs - costs[-1]) > _SETTLED * abs(costs[0] - costs[-1]))
        record = {
            "status": status,
            "cost": math.inf if overflowed else costs[-1],
            "true_cost": math.nan
            if status == "diverged"
            else self._true_cost(watch.last.functions),
            "nit": len(costs) - 1,
            "nfev": int(passes[-1]),
            "seconds": seconds[-1],
            "increases": int(rises.sum()) + overflowed,
            "message": message,
            "takes_rate": _takes_rate(recipe),
            "start_cost": costs[0],
            "passes_to_settle": int(passes[unsettled[-1] + 1 if len(unsettled) else 0]),
        }
        if recipe["checkpoints"]:
            true_costs = np.full(len(costs), math.nan)
            for iteration, functions in watch.kept.items():
                true_costs[iteration] = self._true_cost(functions)
            if status != "diverged":
                true_costs[-1] = record["true_cost"]
                record["functions"] = _sections(self.problem, watch.last)
            columns = {"cost": costs, "true_cost": true_costs, "passes": passes, "seconds": seconds}
            record["history"] = {name: column.tolist() for name, column in columns.items()}
        return record

    def _descend(self, recipe: Recipe) -> tuple[_Watch, lqk.Result]:
        _seed_globals(recipe["seed"])
        solver = make_solver(recipe)
        watch = _Watch(recipe)
        return watch, lqk.minimize(
            self.problem, solver, recipe["iterations"], start=self.start, callback=watch
        )

    def _true_cost(self, functions: tuple[Function, ...]) -> float:
        if not self._has_true_cost:
            return math.nan
        try:
            with np.errstate(all="ignore"):
                cost = float(self.problem.true_cost(functions))  # type: ignore[attr-defined]
        except InputError:  # the functions are too wild to score
            return math.inf
        return math.inf if math.isnan(cost) else cost

    @cached_property
    def _has_true_cost(self) -> bool:
        score = getattr(self.problem, "true_cost", None)
        try:
            return score is not None and score(self.problem.starts) is not None
        except InputError:  # such as a team on given draws, which cannot draw others
            return False

    def _random_start(self, recipe: Recipe) -> list[Function] | None:
        """Add a random function, halved until it changes the cost by at most a tenth."""
        rng, first = np.random.default_rng(recipe["seed"]), self.problem.start()
        moves = [Function(f.basis, rng.standard_normal(f.basis.size)) for f in first.functions]
        for norm in recipe["start_norm"] * 0.5 ** np.arange(40):
            start = [f + norm / m.norm() * m for f, m in zip(first.functions, moves, strict=True)]
            if abs(self.problem.cost(start) - first.cost) <= 0.1 * (abs(first.cost) or 1):
                return start
        return None


class _Watch:
    """The callback of a run. It keeps the clock, which stands still while it works."""

    last: Iterate

    def __init__(self, recipe: Recipe) -> None:
        self.budget, self.blow_up = recipe["passes"], recipe["blow_up"]
        self.rows: list[tuple[float, int, float]] = []
        self.kept: dict[int, tuple[Function, ...]] = {}
        self.due = recipe["checkpoints"]
        self.seconds, self.lowest, self.clock = 0.0, math.inf, _CLOCKS[recipe["clock"]]
        self.resumed = self.clock()

    def __call__(self, iteration: int, iterate: Iterate) -> None:
        self.seconds += self.clock() - self.resumed
        passes = iterate.run.nfev
        if iteration and passes > self.budget:
            raise StopIteration
        self.rows.append((iterate.cost, passes, self.seconds))
        self.last, self.lowest = iterate, min(self.lowest, iterate.cost)
        if self.due and (iteration == 0 or passes >= self.due[0]):
            self.kept[iteration] = iterate.functions
            self.due = [due for due in self.due if due > passes]
        first = self.rows[0][0]
        if iterate.cost - first > self.blow_up * (max(abs(first), first - self.lowest) or 1):
            raise StopIteration
        self.resumed = self.clock()


def _fingerprint(problem: Objective) -> float:
    """A number that other draws would change, in the losses or in the points."""
    first = problem.start()
    parts = [abs(first.cost), *(np.abs(points).mean() for points in first.evaluation.points)]
    return math.prod(part for part in parts if 0 < part < math.inf)


def _seed_globals(seed: int) -> None:
    """A user's code may draw from the global generators, and must still repeat."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def _sections(problem: Objective, iterate: Iterate) -> list[dict[str, Any]]:
    """Each function along its first argument, where its points lie, the others at their medians."""
    names = getattr(problem, "names", None) or ["h"] * len(iterate.functions)
    sections = []
    for name, function, points in zip(
        names, iterate.functions, iterate.evaluation.points, strict=True
    ):
        rows: Array = points.reshape(len(points), -1)
        grid = np.tile(np.median(rows, axis=0), (_PLOTTED_POINTS, 1))
        low, high = np.quantile(rows[:, 0], [0.002, 0.998])
        grid[:, 0] = np.linspace(low, high, _PLOTTED_POINTS)
        values = function(grid if points.ndim > 1 else grid[:, 0]).reshape(_PLOTTED_POINTS, -1)
        arguments = "(x, medians)" if rows.shape[1] > 1 else "(x)"
        for component, column in enumerate(values.T, 1):
            title = name + (f"[{component}]" if values.shape[1] > 1 else "") + arguments
            sections.append({"function": title, "x": grid[:, 0].tolist(), "value": column.tolist()})
    return sections

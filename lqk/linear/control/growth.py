"""What floating point can follow of an optimum that grows without limit.

Rounding error acts as a tiny weight on every state, and that is enough to stabilise a mode that
nothing else holds, at a price. The costate gives it away: at the optimum, it is zero along any
direction that no later cost or constraint can see.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lqk.checks import Array, InputError

from .problem import Problem
from .program import Solution

UNSEEN = 1e-13  # the share of a row that is taken for rounding error
MOST_DOUBT = 1e-6  # of the cost, beyond which a plan is refused unless `tol` is looser


def allow_for_growth(problem: Problem, solution: Solution, tol: float) -> Solution:
    """Lower the bound by what a free unstable mode does to the cost's digits.

    Refuse the plan if too few are left, or if it pays to hold the mode back though nothing asks.
    """
    knots, points = solution.program.knots, problem.points
    units = problem.state_scales  # In these, a costate's square is a cost.
    slopes = solution.optimum.costate * units
    cost = max(abs(solution.cost), solution.least_cost)
    allowed = math.sqrt(tol * cost) + 1e-9 * abs(slopes).max()
    times = [problem.start + knots, problem.probes, *(part.breaks for part in problem.varying)]
    edges = np.unique(np.concatenate(times).clip(problem.start, problem.end))
    at = (edges[1:] + edges[:-1]) / 2
    A = problem.A(at).reshape(-1, problem.n, problem.n) * units / units[:, None]
    sides = problem.sides(at)[..., :-1].reshape(-1, problem.n) * units
    Q = problem.Q(at) if problem.Q else 0 * units
    weights = [problem.Sigma_T, problem.terminal_linear, Q]
    seen = np.vstack([each.reshape(-1, problem.n) for each in weights if each is not None]) * units
    doubt = _rounding(problem, solution, edges)
    for start, end in zip(problem.events[-2::-1], problem.events[:0:-1], strict=True):
        seen = np.vstack([seen, points.rows[points.times == end, :-1] * units])
        if end in problem.loss_times or not len(free := _unseen(seen, A)):
            break
        between = slopes[(knots > start) & (knots <= end)]
        pulls = [(between @ direction).max() for direction in _escapes(free, sides, A)]
        if pulls and end == problem.duration:
            solution = solution._replace(bound=solution.bound - doubt)
        if pulls and (max(pulls) > allowed or doubt > max(tol, MOST_DOUBT) * cost):
            raise InputError(
                "nothing weighs or bounds an unstable mode of A after "
                f"t = {problem.start + start:g}, so the optimum grows beyond double precision: "
                "give the mode a weight in Q or Sigma_T, bound it, or shorten the horizon"
            )
    return solution


def _rounding(problem: Problem, solution: Solution, edges: Array) -> float:
    """Return what the last digits of the weights are worth, on errors of the plan's size."""
    knots, weight = solution.program.knots, np.zeros((problem.n, problem.n))
    at = np.minimum(problem.start + knots, problem.end)
    target = problem.reference(at) if problem.reference else 0.0
    sizes = abs(solution.optimum.w[:, -1 - problem.n : -1] - target)
    if problem.Q:
        weight = abs(problem.Q(edges)).reshape(-1, *weight.shape).max(axis=0)
    total = np.trapezoid(np.vecdot(sizes @ weight, sizes), knots)
    if problem.Sigma_T is not None:
        total += sizes[-1] @ abs(problem.Sigma_T) @ sizes[-1]
    return float(np.finfo(float).eps * total)


def _escapes(free: Array, sides: Array, A: Array) -> Iterator[Array]:
    """Yield directions within the span of `free` in which the state can drift and meet no bound."""
    inner = free @ A @ free.T
    pushes = sides @ free.T
    pushes[abs(pushes) <= UNSEEN * abs(sides).sum(axis=1, keepdims=True)] = 0
    for direction in _unseen(pushes, inner) @ free:
        yield from (direction, -direction)
    if len(A) == 1:  # A real mode can also leave by the open side of one-sided bounds.
        rates, modes = np.linalg.eig(inner[0])
        for mode in modes.T[(rates.imag == 0) & (rates.real > 0)].real:
            yield from (way @ free for way in (mode, -mode) if (pushes @ way <= 0).all())


def _unseen(rows: Array, A: Array) -> Array:
    """Return orthonormal rows that span the states that `rows` never see, under any of `A`."""
    basis = _null(rows / (abs(rows).max(axis=1, keepdims=True) + 1e-300))
    while len(basis):
        moved = basis @ A.mT
        leaving = (moved - moved @ basis.T @ basis).mT.reshape(-1, len(basis))
        if len(staying := _null(leaving / (abs(A).max() + 1e-300))) == len(basis):
            break
        basis = staying @ basis
    return basis


def _null(rows: Array) -> Array:
    square = np.zeros((rows.shape[1],) * 2)
    _, sizes, directions = np.linalg.svd(np.vstack([rows, square]), full_matrices=False)
    return directions[sizes <= UNSEEN * math.sqrt(len(rows))]

"""Refusing a plan whose optimum grows beyond what floating point can follow.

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


def refuse_runaway(problem: Problem, solution: Solution, tol: float) -> None:
    """Refuse a plan that pays to hold back an unstable mode, though nothing asks it to."""
    knots, points = solution.program.knots, problem.points
    units = problem.scales(np.eye(problem.n))  # In these, a costate's square is a cost.
    slopes = solution.optimum.costate * units
    cost = max(abs(solution.cost), solution.optimum.least_cost)
    allowed = math.sqrt(tol * cost) + 1e-9 * abs(slopes).max()
    times = [problem.start + knots, problem.probes, *(part.breaks for part in problem.varying)]
    edges = np.unique(np.concatenate(times).clip(problem.start, problem.end))
    at = (edges[1:] + edges[:-1]) / 2
    A = problem.A(at).reshape(-1, problem.n, problem.n) * units / units[:, None]
    sides = problem.sides(at)[..., :-1].reshape(-1, problem.n) * units
    weights = [problem.Sigma_T, problem.terminal_linear, *([problem.Q(at)] if problem.Q else [])]
    seen = np.vstack([weight.reshape(-1, problem.n) for weight in weights]) * units
    for start, end in zip(problem.events[-2::-1], problem.events[:0:-1], strict=True):
        seen = np.vstack([seen, points.rows[points.times == end, :-1] * units])
        if end in problem.loss_times or not len(free := _unseen(seen, A)):
            return
        between = slopes[(knots > start) & (knots <= end)]
        if any((between @ direction).max() > allowed for direction in _escapes(free, sides, A)):
            raise InputError(
                "nothing weighs or bounds an unstable mode of A after "
                f"t = {problem.start + start:g}, so the optimum grows beyond double precision: "
                "give the mode a weight in Q or Sigma_T, bound it, or shorten the horizon"
            )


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

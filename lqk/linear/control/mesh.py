"""Where the knots between cells go."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from lqk.checks import Array

from . import passes
from . import polynomials as poly
from .cells import Cells
from .passes import Mask
from .problem import Problem
from .program import check_size
from .trials import Trial

_THIRDS: tuple[float, ...] = (1 / 3, 2 / 3)
LEAST_CELLS = 8
REACH = 1.5  # the longest cell, times the plant's fastest rate


def initial(problem: Problem) -> Array:
    """Return knots at every event and break in the data, and close enough for the plant's rate."""
    fixed, rate = problem.events, problem.poles[1] / REACH
    if problem.varying:
        times = np.unique(np.r_[problem.start + fixed[:-1], problem.end])
        for schedule in problem.varying:
            edges = schedule.edges(times) - problem.start
            fixed = _merge(fixed, edges, problem.resolution)
    # A long chain of integrators has no rate, but one cell cannot steer all of it.
    rate = max(rate, max(LEAST_CELLS, problem.n / problem.m) / problem.duration)
    check_size(rate * problem.duration + len(fixed), problem.n**2, "to follow the fastest mode")
    knots = []
    for start, end in pairwise(fixed.tolist()):
        parts = max(1, math.ceil((end - start) * rate - 1e-9))
        knots += [start + (end - start) / parts * k for k in range(parts)]
    return np.array([*knots, end])


def refine(
    cells: Cells,
    trial: Trial,
    leaks: Array,
    unexplained: Array,
    rough: Mask,
    goal: float,
    slow: bool,
) -> Array:
    """Add knots so that the cells' shares of the gap come to less than `goal`.

    A cell that leaks most likely holds the end of a contact, so knots gather there. One that is
    `rough`, or whose input is unresolved, is cut in three, and so is any if progress is `slow`.
    """
    problem, knots, shares = cells.problem, cells.knots.tolist(), leaks.sum(axis=1) + unexplained
    order = shares.argsort()
    largest = order[shares.take(order).cumsum().searchsorted(0.15 * goal, "right") :]
    coarse = set(rough.nonzero()[0].tolist())
    shortest = max(1e-11 * problem.duration, 100 * problem.resolution * bool(problem.varying))
    added = []
    for k in coarse.union(largest.tolist()):
        points, start, width, row = _THIRDS, knots[k], knots[k + 1] - knots[k], leaks[k].tolist()
        if row and k not in coarse and (most := max(row)) > unexplained[k]:
            side = row.index(most)
            contact = trial.excess[k, side], trial.multipliers[k, side], problem.direct[side]
            points = passes.window(*contact, poly.ON_GRID) + slow * _THIRDS
        if width > shortest:
            added += [start + width * point for point in points if 0.01 < point < 0.99]
    return np.array(sorted({*knots, *added}))


def _merge(knots: Array, extra: Array, distance: float) -> Array:
    """Add those of `extra` that are further than `distance` from every knot."""
    after = knots.searchsorted(extra).clip(1, len(knots) - 1)
    apart = np.minimum(extra - knots[after - 1], knots[after] - extra) > distance
    return np.union1d(knots, extra[apart])

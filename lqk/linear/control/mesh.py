"""Where the knots between cells go."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lqk.checks import Array

from . import polynomials as poly
from .cells import Cells
from .problem import Problem
from .program import check_size
from .trials import Mask, Trial

_THIRDS = np.array([1, 2]) / 3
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
    widths = fixed[1:] - fixed[:-1]
    return _divide(fixed, np.ceil(widths * rate - 1e-9).astype(int))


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

    A cell that leaks most likely holds the end of a contact, so knots gather there. One
    that is `rough`, or whose input is unresolved, is cut in three, and so is
    any if progress is `slow`.
    """
    problem, knots, widths = cells.problem, cells.knots, cells.widths
    shares = leaks.sum(axis=1) + unexplained
    order = shares.argsort()
    split = rough.copy()
    split[order[shares[order].cumsum().searchsorted(0.3 * goal, "right") :]] = True
    split &= widths > max(
        1e-11 * problem.duration, 100 * problem.resolution * bool(problem.varying)
    )
    cell = split.nonzero()[0]
    if not leaks.size or not len(cell):
        return _divide(knots, 1 + 2 * split)
    side = leaks[cell].argmax(axis=1)
    points = _windows(trial.excess[cell, side], trial.multipliers[cell, side], problem.direct[side])
    points[(unexplained[cell] > leaks[cell, side]) | rough[cell]] = _THIRDS
    if slow:
        points = np.hstack([points, 0 * points + _THIRDS])
    added = (knots[cell, None] + widths[cell, None] * points)[abs(points - 0.5) < 0.49]
    return np.unique(np.concatenate([knots, added]))


def _windows(excess: Array, multipliers: Array, direct: Mask) -> Array:
    """Return two points of each cell that likely enclose the time when a contact starts or ends.

    There the multiplier has a point mass, or a step if the inputs act `direct`ly. Its centroid
    places either better than the peak of the excess does, unless the cell holds several.
    """
    peak = poly.GRID[poly.averages(excess, poly.ON_GRID).argmax(axis=1)]
    count = multipliers.shape[1]
    centroid = multipliers @ np.arange(count) / ((count - 1) * multipliers.sum(axis=1) + 1e-300)
    guess = np.where(direct, 2 * centroid - (centroid > 0.5), centroid)
    agreed = abs(guess - peak) < 0.15
    centre = peak + agreed * (1 - 0.5 * direct) * (guess - peak)
    return centre[:, None] + (0.1 - agreed * (0.06 - 0.04 * direct))[:, None] * np.array([-1, 1])


def _divide(knots: Array, parts: NDArray[np.int64]) -> Array:
    """Cut each cell into equal parts."""
    ends = np.concatenate([[0], np.maximum(parts, 1).cumsum()])
    return np.interp(np.arange(ends[-1] + 1), ends, knots)


def _merge(knots: Array, extra: Array, distance: float) -> Array:
    """Add those of `extra` that are further than `distance` from every knot."""
    after = knots.searchsorted(extra).clip(1, len(knots) - 1)
    apart = np.minimum(extra - knots[after - 1], knots[after] - extra) > distance
    return np.union1d(knots, extra[apart])

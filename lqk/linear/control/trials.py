"""One solve on one mesh under one test, started from what the last solve found.

Unless said otherwise, arrays have the leading axes (cell, side of a bound).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lqk.checks import Array

from . import polynomials as poly
from .cells import Cells
from .interior import Index
from .program import Optimum, Rows
from .schedule import NO_BOUND

Mask = NDArray[np.bool_]


class Hint(NamedTuple):
    """What is known before a trial."""

    near: Mask  # whether the bound might be touched, and so needs rows
    mass: Array  # roughly the multipliers' sum
    excess: Array  # at the nodes between `knots`, which may be those of a coarser mesh
    knots: Array
    gap: float  # how far the cost may move
    room: float  # a shift of the bounds that would change the cost by about itself

    def inherited(self, knots: Array) -> Hint:
        """Return the hint for a mesh with more knots."""
        parent = self.knots[1:].searchsorted(knots[:-1], "right")
        return Hint(self.near.take(parent, 0), self.mass.take(parent, 0), *self[2:])

    def slack(self, side: Index, times: Array) -> Array:
        """Return roughly the distance from these sides at these times."""
        starts, lap = self.knots[:-1, None], 2 * self.knots[-1]
        nodes = starts + (self.knots[1:, None] - starts) * poly.NODES
        laps = lap * np.arange(self.excess.shape[1])  # One interpolation serves all sides in a row.
        known = (nodes.ravel() + laps[:, None]).ravel(), self.excess.swapaxes(0, 1).ravel()
        return abs(np.interp(times + laps[side, None], *known)) if len(side) else times


class Trial(NamedTuple):
    """The optimum under one test. `x`, `u` and `excess` are values at the nodes."""

    optimum: Optimum
    multipliers: Array
    x: Array
    u: Array
    excess: Array
    variance: Array  # the square of how far a unit of cost on the cell itself moves the excess

    def mass(self) -> Array:
        """Sum the multipliers. A point mass at a knot may belong to either cell."""
        own = self.multipliers.sum(axis=2)
        total, shared = own.copy(), 0.25 * own
        total[1:] += shared[:-1]
        total[:-1] += shared[1:]
        return total


def attempt(
    cells: Cells,
    test: poly.Test,
    hint: Hint,
    margin: Array,
    gap: float,
    leeway: float = math.inf,
    softness: float = 0.0,
) -> Trial:
    """Solve under a test on the pairs that are near, with each bound tightened by `margin`."""
    pairs, each = hint.near.nonzero(), len(test.positions)
    rows = cells.rows(test, *pairs)
    rows[..., -1] += margin[pairs][:, None]
    # Start on the central path. A multiplier falls in one step but rises slowly, so aim high.
    centre = 10 * max(hint.gap, 1e-200) / max(len(rows) * each, 1)
    most = np.maximum(hint.mass[pairs] * (3 / each), math.sqrt(centre))[:, None]
    times = cells.knots[pairs[0], None] + cells.widths[pairs[0], None] * test.positions
    slack = np.maximum(hint.slack(pairs[1], times), centre / most).ravel()
    flat = rows.reshape(len(slack), rows.shape[2])
    extra = Rows(flat, pairs[0].repeat(each), slack, centre / slack, softness)
    optimum = cells.program.solve(gap, floor=1e-9 * gap * hint.gap, leeway=leeway, extra=extra)

    multipliers, variance = np.zeros((*hint.near.shape, each)), np.zeros(hint.near.shape)
    multipliers[pairs] = optimum.multipliers.reshape(-1, each)
    prices = cells.program.H.diagonal(axis1=1, axis2=2)[pairs[0], : cells.free]
    middle = rows[:, each // 2, : cells.free]
    variance[pairs] = np.vecdot(middle, middle / prices)
    x, u = cells.trajectory(optimum)
    return Trial(optimum, multipliers, x, u, cells.excess(x), variance)


def cold_hint(cells: Cells, scale: float) -> Hint:
    """Return a hint that knows only the scale of the cost."""
    offsets = cells.sides[:, -1] if cells.sides.ndim == 2 else cells.sides[..., -1].max(axis=1)
    zeros = np.zeros((len(cells.widths), offsets.shape[-1]))
    near = zeros + offsets * cells.problem.side_scales > -NO_BOUND / 2
    excess = (zeros + offsets)[..., None] + np.zeros(len(poly.NODES))
    return Hint(near, zeros, excess, cells.knots, scale, 0.01 * math.sqrt(scale))


def first_hint(cells: Cells) -> tuple[Hint, bool]:
    """Size up the problem without its bounds. Also say whether they alone hold the plant."""
    problem, program = cells.problem, cells.program
    optimum = program.solve(1e-3, leeway=math.inf)
    excess = cells.excess(cells.trajectory(optimum)[0])
    highest = excess.max(axis=2)
    worst, cost = float(highest.max(initial=0.0)), abs(optimum.cost)
    if optimum.solved and worst <= 0:
        return Hint(highest > 0, 0 * highest, excess, cells.knots, cost, 0.0), False
    if problem.unstable and problem.side_labels:
        start = (abs(cells.sides[..., :-1]) @ abs(problem.x0)).max()
        if not (optimum.solved and worst < 100 * (start + math.sqrt(cost))):
            return cold_hint(cells, _tethered_cost(cells)), True
    if not optimum.solved:
        return cold_hint(cells, 1.0), False
    scale = max(worst**2, 1e-3 * cost)
    mass = np.maximum(highest, 0)
    return Hint(nearby(excess, highest, 1.0), mass, excess, cells.knots, scale, 0.01 * worst), False


def nearby(excess: Array, highest: Array, relative_gap: float) -> Mask:
    """Return the pairs that the next solution may well touch."""
    swing = (highest - excess.min(axis=2)).max(axis=0)
    return highest > -swing * min(0.1, math.sqrt(relative_gap) + 2e-4)


def _tethered_cost(cells: Cells) -> float:
    """Return the cost when each bounded quantity is tied loosely to where it starts."""
    cell, side = cold_hint(cells, 0.0).near.nonzero()
    rows, zeros = cells.rows(poly.NECESSARY, cell, side)[:, -1], np.zeros(len(cell))
    rows[:, -1] = np.maximum(rows[:, -1], -rows[:, cells.free : -1] @ cells.problem.x0)
    tether = Rows(rows, cell, zeros, zeros, softness=1.0, equal=True)
    optimum = cells.program.solve(1e-3, leeway=math.inf, extra=tether)
    return abs(optimum.cost) if optimum.solved else 1.0

"""One solve on one mesh under one test, started from what the last solve found.

Unless said otherwise, arrays have the leading axes (cell, side of a bound).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lqk.checks import Array

from . import passes
from . import polynomials as poly
from .cells import Cells
from .passes import Mask
from .program import Optimum, Rows
from .schedule import NO_BOUND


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


class Trial(NamedTuple):
    """A trajectory, by its values at the nodes, and how it stands to the bounds."""

    optimum: Optimum
    z: Array  # the states, then the inputs
    slopes: Array  # half the gradient of the running cost
    running: float  # that cost
    excess: Array
    highest: Array  # the excess's largest Bernstein coefficient
    swing: Array  # for each side, the most that the excess changes in one cell
    largest: Array  # the size of each component of z
    multipliers: Array
    mass: Array
    variance: Array  # the square of how far a unit of cost on the cell itself moves the excess


def attempt(
    cells: Cells,
    test: poly.Test,
    hint: Hint,
    margin: Array,
    gap: float,
    leeway: float = math.inf,
    softness: tuple[float, float] = (0.0, 0.0),
) -> Trial:
    """Solve under a test on the pairs that are near, with each bound tightened by `margin`.

    `softness` is that of the bounds' rows, then that of the waypoints.
    """
    each, near = len(test.positions), hint.near
    rows, cell = cells.rows(test, near, margin)
    centre = 10 * max(hint.gap, 1e-200) / max(len(rows), 1)
    known = hint.mass, hint.knots, hint.excess, poly.NODES
    slack = passes.central_start(cells.knots, near, *known, each, centre)
    floor = 1e-9 * gap * hint.gap * (softness[1] or 1.0)  # A soft trial starts from a huge gap.
    extra = Rows(rows, cell, slack, centre / slack, *softness)
    optimum = cells.program.solve(gap, floor=floor, leeway=leeway, extra=extra)
    z, slopes, running = cells.trajectory(optimum)
    prices = passes.spread_out(optimum.multipliers, rows, near, each, cells.program.H, cells.free)
    return Trial(optimum, z, slopes, running, *cells.excesses(z), *prices)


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
    excess, highest, swing, _ = cells.excesses(cells.trajectory(optimum)[0])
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
    mass, near = np.maximum(highest, 0), passes.nearby(highest, swing, 1.0, highest > 0, 0.0)
    return Hint(near, mass, excess, cells.knots, scale, 0.01 * worst), False


def _tethered_cost(cells: Cells) -> float:
    """Return the cost when each bounded quantity is tied loosely to where it starts."""
    hint, ends = cold_hint(cells, 0.0), poly.Test(poly.END[None].copy(), np.ones(1))
    rows, cell = cells.rows(ends, hint.near, hint.mass)
    zeros = np.zeros(len(cell))
    rows[:, -1] = np.maximum(rows[:, -1], -rows[:, cells.free : -1] @ cells.problem.x0)
    tether = Rows(rows, cell, zeros, zeros, softness=1.0, equal=True)
    optimum = cells.program.solve(1e-3, leeway=math.inf, extra=tether)
    return abs(optimum.cost) if optimum.solved else 1.0

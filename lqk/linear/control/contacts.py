"""Where a plan presses on its bounds."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lqk.checks import Array

from . import polynomials as poly
from .features import Features


class Contact(NamedTuple):
    """A stretch of time on a bound. At a touch point, `start` and `end` all but coincide.

    `constraint` is a position in `constraints`, `row` is a row of its C, and `side` is "lower" or
    "upper".
    """

    constraint: int
    row: int
    side: str
    start: float
    end: float


def contacts(
    features: Features, knots: Array, multipliers: Array, excess: Array, cost: float, tol: float
) -> tuple[Contact, ...]:
    """Find the runs of the necessary test's rows that have no slack, and carry a multiplier."""
    problem = features.problem
    # Each density stands for a share of its cell.
    shares = np.linspace(0, 1, poly.DENSITY_DEGREE + 2)
    spans = np.array([np.r_[0, shares], np.r_[shares, 1]])[:, None]
    times = problem.start + knots[:-1, None] + np.diff(knots)[:, None] * spans
    starts, ends = times.reshape(2, -1)
    slacks = -poly.averages(excess, poly.NECESSARY.matrix)
    multipliers = multipliers.copy()
    for hold in features.holds:  # The conditions at its ends may bear all of its force.
        cells, force = hold.cells(knots), max(multipliers[:, hold.side].sum(), math.sqrt(abs(cost)))
        widths = np.diff(knots)[cells, None]
        slacks[cells, hold.side], multipliers[cells, hold.side] = 0, force * widths / widths.sum()
    owners = [limit.constraint for limit in problem.limits for _ in limit.rows]
    found: list[Contact] = []
    for side, (owner, label) in enumerate(zip(owners, problem.side_labels, strict=True)):
        slack, mass = slacks[:, side].ravel(), multipliers[:, side].ravel()
        # Slacks are in units of the root of a cost, and so are multipliers.
        scale = math.sqrt(abs(cost))
        swing = min(np.ptp(slack), scale)
        # A row with no multiplier at all repeats the one before, at a knot.
        pressed = np.where(mass > 0, mass, np.r_[0, mass[:-1]]) > 100 * slack
        touching = (slack <= math.sqrt(tol) * swing) | pressed
        # If the plan never leaves the bound, the range of the slack is no measure of it.
        close = math.sqrt(tol) * np.ptp(slack) + 10 * tol * scale * touching.all()
        edges = np.flatnonzero(np.diff(touching, prepend=False, append=False))
        # Between two contacts a plan may sag by what `tol` cannot see, and they are then one.
        sag, previous = min(0.01 * swing, 0.1 * math.sqrt(tol) * scale), 0
        for first, last in edges.reshape(-1, 2):
            total = mass[first:last].cumsum()
            if total[-1] > math.sqrt(tol) * scale and slack[first:last].min() <= close:
                i, j = first + total.searchsorted(total[-1] * np.array([1e-3, 1 - 1e-3]))
                joined = previous and slack[previous:first].max() <= sag
                start, previous = found.pop().start if joined else float(starts[i]), last
                found.append(Contact(owner, label.row, label.side, start, float(ends[j])))
    return tuple(sorted(found, key=lambda contact: contact.start))

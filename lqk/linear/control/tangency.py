"""What follows when a waypoint or the start sits on a path bound, or a plan is held on one.

If the inputs do not act directly on the bounded quantity, it is differentiable, so it cannot have
a corner there: it must arrive and leave along the bound. No measure on the bound is the multiplier
of that condition, so it is stated outright. The same goes for being on the bound at the ends of a
hold.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from operator import mul

import numpy as np

from lqk.checks import Array

from .holds import Hold, find_holds
from .problem import Condition, Points, Problem

Pins = dict[float, list[list[float]]]  # the rows that are known to vanish, by time


def implied(problem: Problem, knots: Array) -> tuple[Points, list[Hold]]:
    """Return the waypoints with what the bounds imply, and the holds.

    `knots` include every break in the data.
    """
    if not problem.side_labels:
        return problem.points, []
    n, pins = problem.n, defaultdict(list)
    for time, row in zip(problem.points.times.tolist(), problem.points.rows.tolist(), strict=True):
        pins[time].append(row)
    if not problem.start_root.size:
        zeros = [0.0] * n
        pins[0.0] = [
            [*zeros[:i], 1.0, *zeros[i + 1 :], -x] for i, x in enumerate(problem.x0.tolist())
        ]
    conditions = problem.points.conditions.copy()
    holds = find_holds(problem, knots, conditions)
    conditions += [condition for hold in holds for condition in _ends(problem, hold, pins)]
    conditions += _touches(problem, pins)
    changed = holds or len(conditions) > len(problem.points.conditions)
    return Points(problem, conditions) if changed else problem.points, holds


def _touches(problem: Problem, pins: Pins) -> Iterator[Condition]:
    """Yield conditions on the derivatives of each bounded quantity that is pinned to its bound."""
    for time, given in pins.items():
        sides = problem.sides(problem.start + time)
        if not _may_vanish(sides.tolist(), given):
            continue
        pinned, units = np.array(given), _units(problem)
        around = time + 1e-6 * problem.duration * np.array([0, -1, 1])
        around = problem.start + around.clip(0, problem.duration)
        for side in np.flatnonzero(_vanishes(sides, pinned, units)).tolist():
            rows = np.atleast_2d(problem.sides(around)[..., side, :])
            if (rows == rows[0]).all():  # The slope of a moving bound is not known exactly.
                yield from _tangency(problem, time, around, rows[0], side, pinned)


def _ends(problem: Problem, hold: Hold, pins: Pins) -> Iterator[Condition]:
    """Yield that the excess and its derivatives are zero at the ends of a hold, and pin them."""
    if hold.row is None:
        return
    for time, other in ((hold.start, hold.end), (hold.end, hold.start)):
        within = problem.start + time + np.array([1e-9, 1e-4]) * (other - time)
        rates = _derivatives(problem, within, hold.row) if time != other else ()
        for row in (hold.row, *rates):
            if not (pins[time] and _is_met(problem, row, np.array(pins[time]), time)):
                pins[time].append(row.tolist())
                yield Condition(time, row, True, problem.side_labels[hold.side])


def _may_vanish(rows: list[list[float]], pinned: list[list[float]]) -> bool:
    """A quick test that spares the exact one, if each pinned row fixes one state."""
    state = [math.nan] * (len(pinned[0]) - 1) + [1.0]
    for *row, offset in pinned:
        if row.count(0) != len(row) - 1:
            return True
        entry = sum(row)
        state[row.index(entry)] = -offset / entry
    for row in rows:
        terms = list(compress(map(mul, row, state), row))
        if abs(sum(terms)) <= 1e-9 * sum(map(abs, terms)):
            return True
    return False


def _derivatives(problem: Problem, around: Array, row: Array) -> Iterator[Array]:
    """Yield the rows of an excess's derivatives, as long as no input enters them."""
    A, B = problem.A(around[:1]).reshape(problem.n, problem.n), problem.B(around)
    changes = problem.A(around) - A
    for _ in range(1, problem.n):
        if (abs(row[:-1] @ B) > 1e-14 * abs(row[:-1]) @ abs(B)).any():
            return
        varies = (row[:-1] @ changes).any()
        yield (row := np.append(row[:-1] @ A, 0))
        if varies:  # The next would hold this row's own slope.
            return


def _tangency(
    problem: Problem, time: float, around: Array, row: Array, side: int, pinned: Array
) -> Iterator[Condition]:
    for order, rate in enumerate(_derivatives(problem, around, row), 1):
        if _is_met(problem, rate, pinned, time):
            continue
        # The first derivative that is not zero decides which way the quantity leaves the bound.
        equal = order % 2 == 1 and 0 < time < problem.duration
        yield Condition(time, rate * (-1) ** (order * (time > 0)), equal, problem.side_labels[side])
        if not equal:
            return
        pinned = np.vstack([pinned, rate])


def _is_met(problem: Problem, row: Array, pinned: Array, time: float) -> bool:
    # A start taken from an earlier plan has a trace of speed, which the bound's leeway absorbs.
    return bool(_vanishes(row[None], pinned, _units(problem), 1e-12 if time else 1e-8)[0])


def _units(problem: Problem) -> Array:
    return np.append(problem.state_scales, 0)


def _vanishes(rows: Array, pinned: Array, units: Array, tolerance: float = 1e-12) -> Array:
    """Say which rows are zero at every state at which the `pinned` rows are."""
    lengths = abs(pinned) @ units + 1e-300
    shares = np.linalg.lstsq((pinned * units).T / lengths, (rows * units).T)[0].T / lengths
    left, terms = abs(rows - shares @ pinned), abs(rows) + abs(shares) @ abs(pinned)
    offsets = tolerance * (terms[:, -1] + (terms @ units) * (abs(pinned[:, -1]) / lengths).max())
    return (left @ units <= 1e-12 * (terms @ units)) & (left[:, -1] <= offsets)

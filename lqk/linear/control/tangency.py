"""What follows when a waypoint or the start sits on a path bound.

If the inputs do not act directly on the bounded quantity, it is differentiable, so it cannot have
a corner there: it must arrive and leave along the bound. No measure on the bound is the multiplier
of that condition, so it is stated outright.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from lqk.checks import Array, InputError

from .problem import Condition, Problem


def implied_conditions(problem: Problem) -> Iterator[Condition]:
    """Yield conditions on the derivatives of each bounded quantity that is pinned to its bound."""
    if not problem.side_labels:
        return
    n, pins = problem.n, defaultdict(list)
    for time, row in zip(problem.points.times.tolist(), problem.points.rows.tolist(), strict=True):
        pins[time].append(row)
    if not problem.start_root.size:
        pins[0.0] = [
            [float(i == j) for j in range(n)] + [-x] for i, x in enumerate(problem.x0.tolist())
        ]
    for time, given in pins.items():
        sides = problem.sides(np.array(problem.start + time))
        if not _may_vanish(sides.tolist(), given):
            continue
        pinned = np.array(given)
        units = np.append(problem.state_scales, 0)
        around = time + 1e-6 * problem.duration * np.array([0, -1, 1])
        around = problem.start + around.clip(0, problem.duration)
        for side in np.flatnonzero(_vanishes(sides, pinned, units)).tolist():
            rows = np.atleast_2d(problem.sides(around)[..., side, :])
            if (rows == rows[0]).all():  # The slope of a moving bound is not known exactly.
                yield from _derivatives(problem, time, around, rows[0], side, pinned, units)


def refuse_prescribed_paths(problem: Problem) -> None:
    """Refuse equal moving bounds on such a quantity. Its cost hangs on their last digits."""
    for lower, upper in pairwise(problem.limits if problem.varying else ()):
        if lower.constraint == upper.constraint and lower.bound.varies and upper.bound.varies:
            at, rows = problem.probes, len(lower.C.first)
            equal = (lower.bound(at) == upper.bound(at)).all(axis=0)
            pushes = (lower.C(at) @ problem.B(at)).reshape(-1, rows, problem.m)
            for row in np.flatnonzero(equal & ~pushes.any(axis=(0, 2))):
                raise InputError(
                    f"constraints[{lower.constraint}] (row {row}) has equal bounds that vary, on a "
                    "quantity that the inputs do not act on directly: prescribe its derivative"
                )


def _may_vanish(rows: list[list[float]], pinned: list[list[float]]) -> bool:
    """A quick test that spares the exact one, if each pinned row fixes one state."""
    state = [math.nan] * (len(pinned[0]) - 1) + [1.0]
    for *row, offset in pinned:
        if len(used := [i for i, entry in enumerate(row) if entry]) != 1:
            return True
        state[used[0]] = -offset / row[used[0]]
    excesses = ([entry * x for entry, x in zip(row, state, strict=True) if entry] for row in rows)
    return any(abs(sum(terms)) <= 1e-9 * sum(map(abs, terms)) for terms in excesses)


def _derivatives(
    problem: Problem, time: float, around: Array, row: Array, side: int, pinned: Array, units: Array
) -> Iterator[Condition]:
    A, B = problem.A(around[:1]).reshape(problem.n, problem.n), problem.B(around)
    for order in range(1, 2 if problem.A.varies else problem.n):
        if (abs(row[:-1] @ B) > 1e-14 * abs(row[:-1]) @ abs(B)).any():
            return
        row = np.append(row[:-1] @ A, 0)
        # A start taken from an earlier plan has a trace of speed, which the bound's leeway absorbs.
        if _vanishes(row[None], pinned, units, 1e-12 if time else 1e-8)[0]:
            continue
        # The first derivative that is not zero decides which way the quantity leaves the bound.
        equal = order % 2 == 1 and 0 < time < problem.duration
        yield Condition(time, row * (-1) ** (order * (time > 0)), equal, problem.side_labels[side])
        if not equal:
            return
        pinned = np.vstack([pinned, row])


def _vanishes(rows: Array, pinned: Array, units: Array, tolerance: float = 1e-12) -> Array:
    """Say which rows are zero at every state at which the `pinned` rows are."""
    lengths = abs(pinned) @ units + 1e-300
    shares = np.linalg.lstsq((pinned * units).T / lengths, (rows * units).T)[0].T / lengths
    left, terms = abs(rows - shares @ pinned), abs(rows) + abs(shares) @ abs(pinned)
    offsets = tolerance * (terms[:, -1] + (terms @ units) * (abs(pinned[:, -1]) / lengths).max())
    return (left @ units <= 1e-12 * (terms @ units)) & (left[:, -1] <= offsets)

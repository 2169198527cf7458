"""Compiled passes over the cells, before and after each solve.

A mesh has few cells, so as array expressions these would cost more than the solve itself.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from lqk.checks import Array

from .interior import compiled
from .lanes import short_loops

Mask = NDArray[np.bool_]


@compiled
def central_start(
    knots: Array,
    near: Mask,
    mass: Array,
    old: Array,
    excess: Array,
    nodes: Array,
    each: int,
    centre: float,
) -> Array:
    """Guess slacks whose product with each multiplier is `centre`, from the excess on `old` knots.

    A multiplier falls in one step but rises slowly, so the guess of it errs high.
    """
    short_loops()
    slack, at, parent = np.empty(near.size * each), 0, 0
    for k in range(len(near)):
        while old[parent + 1] <= knots[k] and parent + 2 < len(old):
            parent += 1
        for s in range(near.shape[1]):
            least, a = centre / max(3 * mass[k, s] / each, math.sqrt(centre)), 0
            for j in range(each * near[k, s]):
                time = knots[k] + (knots[k + 1] - knots[k]) * j / (each - 1)
                position = (time - old[parent]) / (old[parent + 1] - old[parent])
                while a + 2 < len(nodes) and nodes[a + 1] < position:
                    a += 1
                share = (position - nodes[a]) / (nodes[a + 1] - nodes[a])
                value = (1 - share) * excess[parent, s, a] + share * excess[parent, s, a + 1]
                slack[at], at = max(abs(value), least), at + 1
    return slack[:at]


@compiled
def spread_out(
    y: Array, rows: Array, near: Mask, each: int, H: Array, free: int
) -> tuple[Array, Array, Array]:
    """Return by pair: the multipliers, their mass, and the variance of the excess in one cell.

    A point mass at a knot may belong to either cell, so neighbours share some of their mass.
    """
    short_loops()
    cells, count = near.shape
    multipliers, at = np.empty((cells, count, each)), 0
    mass, variance = np.empty((cells, count)), np.empty((cells, count))
    for k in range(cells):
        for s in range(count):
            mass[k, s] = variance[k, s] = 0.0
            for j in range(each):
                multipliers[k, s, j] = y[at + j] if near[k, s] else 0.0
            for c in range(free * near[k, s]):
                variance[k, s] += rows[at + each // 2, c] ** 2 / H[k, c, c]
            at += each * near[k, s]
    for k in range(cells):
        for s in range(count):
            for other in range(max(k - 1, 0), min(k + 2, cells) if near[k, s] else 0):
                for j in range(each):
                    mass[other, s] += multipliers[k, s, j] * (1.0 if other == k else 0.25)
    return multipliers, mass, variance


@compiled
def leaks(highest: Array, mass: Array, variance: Array, near: Mask) -> tuple[Array, float]:
    """Return what the leak of each near pair would cost to stop, and the total over all pairs.

    A leak costs its multiplier to push back, or less if the cell's own inputs can mend it.
    """
    short_loops()
    costs, total = np.empty(near.shape), 0.0
    for k in range(len(near)):
        for s in range(near.shape[1]):
            over = max(highest[k, s], 0.0)
            cost = over * (over + min(mass[k, s], 25 * over / (variance[k, s] + 1e-300)))
            costs[k, s], total = cost * near[k, s], total + cost  # The others lack rows, not knots.
    return costs, total


@compiled
def nearby(highest: Array, swing: Array, relative_gap: float, was: Mask, above: float) -> Mask:
    """Return the pairs that the next solution may well touch.

    One that `was` near stays so while its excess is `above` a level.
    """
    short_loops()
    near, share = np.empty(was.shape, np.bool_), min(0.1, math.sqrt(relative_gap) + 2e-4)
    for k in range(len(highest)):
        for s in range(len(swing)):
            near[k, s] = highest[k, s] > -share * swing[s] or (was[k, s] and highest[k, s] > above)
    return near


@compiled
def window(excess: Array, multipliers: Array, direct: bool, on_grid: Array) -> tuple[float, float]:
    """Return two points of a cell that likely enclose the time when a contact starts or ends.

    There the multiplier has a point mass, or a step if the inputs act `direct`ly. Its centroid
    places either better than the peak of the excess does, unless the cell holds several.
    """
    short_loops()
    peak, top, mass, moment = 0.0, -math.inf, 1e-300, 0.0
    for j in range(on_grid.shape[1]):
        value = 0.0
        for a in range(1, len(excess)):
            value += (excess[a] - excess[0]) * on_grid[a, j]
        if value > top:
            peak, top = j / (on_grid.shape[1] - 1), value
    for j in range(len(multipliers)):
        mass, moment = mass + multipliers[j], moment + multipliers[j] * j / (len(multipliers) - 1)
    guess = 2 * moment / mass - (moment > 0.5 * mass) if direct else moment / mass
    if abs(guess - peak) > 0.15:
        return peak - 0.1, peak + 0.1
    centre, radius = (0.5 * (guess + peak), 0.08) if direct else (guess, 0.04)
    return centre - radius, centre + radius

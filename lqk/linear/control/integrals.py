"""Compiled sums over the nodes of each cell: its cost, its tests, and what other inputs save.

Every array of polynomials is flattened to rows of values at the nodes. With ``z = (x, u)``,
`features` has `each` rows a slot, by variable and component of z, and cell k's are in ``slots[k]``.
Those of the last variable, the constant, are minus the reference. A matrix has a row for each
entry, and for each cell if it varies; the quadrature's weights are folded into it. `sides`
has the axes (cell, node, side, state and constant); the first two have length 1 if it is constant.
"""

from __future__ import annotations

import math

import numpy as np

from lqk.checks import Array

from . import polynomials as poly
from .interior import ONE, ZERO, Index, compiled, inlined
from .lanes import LANES, fma, lane_sum, load, short_loops, spread, store
from .passes import Mask

Matrix = tuple[Array, bool]  # the entries, and whether it is diagonal
NODES = len(poly.NODES)
_END = poly.END[None].copy()
_DENSITIES = poly.DENSITIES * poly.WEIGHTS


@inlined
def _inner(a: Array, i: int, b: Array, j: int, count: int) -> float:
    """Return the sum of the products of `count` rows, from a[i] and b[j] on."""
    a0 = a1 = a2 = spread(0.0)  # The 12 nodes fill three registers.
    for row in range(count):
        a0 = fma(load(a, i + row, 0), load(b, j + row, 0), a0)
        a1 = fma(load(a, i + row, 4), load(b, j + row, 4), a1)
        a2 = fma(load(a, i + row, 8), load(b, j + row, 8), a2)
    return lane_sum(fma(spread(1.0), a0, fma(spread(1.0), a1, a2)))


@inlined
def _weigh(matrix: Matrix, k: int, values: Array, first: int, size: int, out: Array) -> None:
    """Set `out` to cell k's `matrix` times the vector that starts at values[first]."""
    entries, diagonal = matrix
    entry = min(k * size * size, len(entries) - size * size)
    for i in range(size):
        a0 = a1 = a2 = spread(0.0)
        for j in range(i if diagonal else 0, i + 1 if diagonal else size):
            a0 = fma(load(entries, entry + j, 0), load(values, first + j, 0), a0)
            a1 = fma(load(entries, entry + j, 4), load(values, first + j, 4), a1)
            a2 = fma(load(entries, entry + j, 8), load(values, first + j, 8), a2)
        store(out, i, 0, a0)
        store(out, i, 4, a1)
        store(out, i, 8, a2)
        entry += size


@compiled
def fill_stages(
    features: Array, widths: Array, weight: Matrix, end: Array, work: Array, H: Array, F: Array
) -> None:
    """Set the cost and the last state of consecutive cells, as functions of their variables."""
    (cells, n, width), size = F.shape, len(work)
    for k in range(cells):
        first = (k + 1) * (len(features) // cells) - width * size
        for c in range(width):
            _weigh(weight, k, features, first + c * size, size, work)
            for other in range(c + 1):
                entry = widths[k] * _inner(work, ZERO, features, first + other * size, size)
                H[k, c, other] = H[k, other, c] = entry
            for i in range(n):
                F[k, i, c] = _inner(features, first + c * size + i, end, ZERO, ONE) * (
                    c < width - 1
                )


@compiled
def fill_trajectory(
    features: Array,
    each: int,
    slots: Index,
    widths: Array,
    weight: Matrix,
    w: Array,
    z: Array,
    slopes: Array,
) -> float:
    """Set `z`, and half the gradient of its cost. Return that cost, free of cancellation."""
    size, width, cost = len(z) // len(slots), w.shape[1], 0.0
    error = np.empty((size, NODES))
    for k in range(len(slots)):
        last = (slots[k] + 1) * each - size
        for c in range(width - 1):
            factor, first = spread(w[k, c]), last - (width - 1 - c) * size
            for i in range(size):
                for column in range(0, NODES, LANES):
                    total = load(z, k * size + i, column) if c else spread(0.0)
                    total = fma(factor, load(features, first + i, column), total)
                    store(z, k * size + i, column, total)
        for i in range(size):
            for a in range(NODES):
                error[i, a] = z[np.uint64(k * size + i), a] + features[np.uint64(last + i), a]
        _weigh(weight, k, error, ZERO, size, slopes[k * size :])
        cost += widths[k] * _inner(error, ZERO, slopes, k * size, size)
    return cost


@compiled
def savings(
    features: Array,
    each: int,
    slots: Index,
    widths: Array,
    slopes: Array,
    costate: Array,
    sides: Array,
    multipliers: Array,
    duals: Array,
    inverse: Matrix,
) -> Array:
    """Return the cost on each cell of the input ``u + R⁻¹B'λ``, where `inverse` is R⁻¹.

    The multipliers of the necessary test make a measure that drives the costate λ. The solver has
    balanced the lower Legendre moments of ``R u + B'λ``; `duals` turns the spare ones into values.
    """
    short_loops()
    (cells, count, tests), size, n = multipliers.shape, len(slopes) // len(widths), costate.shape[1]
    pull, result = np.empty((size, NODES)), np.empty(cells)
    unmet = np.empty((size - n, NODES))
    for k in range(cells):
        for i in range(size):
            for a in range(NODES):
                last = costate[k + 1, i] if i < n else 0.0
                pull[i, a] = widths[k] * slopes[k * size + i, a] + last * _END[0, a]
        for s in range(count):
            for a in range(NODES if multipliers[k, s, tests - 1] else 0):
                cell, node, density = min(k, len(sides) - 1), min(a, sides.shape[1] - 1), 0.0
                for j in range(len(_DENSITIES)):
                    density += multipliers[k, s, j + 1] * _DENSITIES[j, a]
                for i in range(n):
                    last = 0.0 if sides.shape[1] > 1 else sides[cell, 0, s, i]
                    for b in range(NODES if sides.shape[1] > 1 else 0):
                        last += sides[cell, b, s, i] * _END[0, b]
                    last *= multipliers[k, s, tests - 1] * _END[0, a]
                    pull[i, a] += density * sides[cell, node, s, i] + last
        for i in range(size - n):
            for mode in range(len(duals)):
                first = slots[k] * each + (mode * (size - n) + i) * size
                moment = _inner(pull, ZERO, features, first, size)
                for a in range(NODES):
                    unmet[i, a] = (unmet[i, a] if mode else 0.0) + moment * duals[mode, a]
        _weigh(inverse, k, unmet, ZERO, size - n, pull)
        result[k] = _inner(unmet, ZERO, pull, ZERO, size - n) / widths[k]
    return result


@inlined
def _side_of(
    sides: Array, k: int, s: int, values: Array, first: int, count: int, offset: bool, out: Array
) -> None:
    """Set out[1] to a side's terms in `count` states from values[first] on, and in its `offset`.

    out[0] gets that less its first value, so that constants pass a test with no rounding error.
    """
    cell, n, varies = np.uint64(min(k, len(sides) - 1)), sides.shape[3] - 1, sides.shape[1] > 1
    for a in range(NODES):
        out[1, a] = offset * sides[cell, np.uint64(a * varies), np.uint64(s), np.uint64(n)]
    for i in range(np.uint64(count)):
        if varies or sides[0, 0, np.uint64(s), i]:
            for a in range(NODES):
                factor = sides[cell, np.uint64(a * varies), np.uint64(s), i]
                out[1, a] += factor * values[np.uint64(first) + i, a]
    for a in range(NODES):
        out[0, a] = out[1, a] - out[1, 0]


@compiled
def tested_rows(
    features: Array,
    each: int,
    slots: Index,
    size: int,
    sides: Array,
    near: Mask,
    margin: Array,
    test: Array,
    rows: Array,
) -> Index:
    """Set `rows` to each row of `test` applied to each near pair's excess. Return their cells."""
    cells, values = np.empty(len(rows), np.int64), np.empty((2, NODES))
    width, n, at = rows.shape[1], sides.shape[3] - 1, 0
    for k in range(len(near)):
        for s in range(near.shape[1]):
            for c in range(width * near[k, s]):
                first, last = (slots[k] + 1) * each - (width - c) * size, c == width - 1
                # The constant's features are the reference, and no part of the state.
                _side_of(sides, k, s, features, first, 0 if last else n, last, values)
                for j in range(len(test)):
                    total = _inner(values, ZERO, test, j, ONE) + (
                        values[1, 0] + last * margin[k, s]
                    )
                    rows[np.uint64(at + j), np.uint64(c)], cells[np.uint64(at + j)] = total, k
            at += len(test) * near[k, s]
    return cells


@compiled
def excesses(z: Array, size: int, sides: Array, test: Array) -> tuple[Array, Array, Array, Array]:
    """Return the excess at the nodes, and the largest of its coefficients under `test`.

    Also return each side's swing, and the largest size of each of the `size` components of `z`.
    """
    cells, count = len(z) // size, sides.shape[2]
    excess, highest = np.empty((cells, count, NODES)), np.empty((cells, count))
    swing, largest, values = np.empty(count), np.empty(size), np.empty((2, NODES))
    for i in range(size):
        most = 0.0
        for k in range(cells):
            for a in range(NODES):
                most = max(most, abs(z[np.uint64(k * size + i), a]))
        largest[i] = most
    for s in range(count):
        swing[s] = 0.0
        for k in range(cells):
            _side_of(sides, k, s, z, k * size, sides.shape[3] - 1, np.bool_(True), values)
            low, high = math.inf, -math.inf
            for a in range(NODES):
                excess[k, s, a], low = values[1, a], min(low, values[1, a])
                high = max(high, _inner(values, ZERO, test, a, ONE))
            highest[k, s] = values[1, 0] + high
            swing[s] = max(swing[s], highest[k, s] - low)
    return excess, highest, swing, largest

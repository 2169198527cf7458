"""Compiled integrals over the cells: of the cost, and of what richer inputs could save.

Every array of polynomials is flattened to rows of values at the nodes. With ``z = (x, u)``,
`features` has `each` rows a slot, by variable and component of z, and cell k's are in ``slots[k]``.
Those of the last variable, the constant, are minus the reference. A matrix has a row for each
entry, and for each cell if it varies; the quadrature's weights are folded into it.
"""

from __future__ import annotations

import numpy as np

from lqk.checks import Array

from . import polynomials as poly
from .interior import Index, compiled, inlined
from .lanes import LANES, fma, lane_sum, load, spread, store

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
def _weigh(matrix: Array, k: int, values: Array, first: int, size: int, out: Array) -> None:
    """Set `out` to cell k's `matrix` times the vector that starts at values[first]."""
    entry = min(k * size * size, len(matrix) - size * size)
    for i in range(size):
        a0 = a1 = a2 = spread(0.0)
        for j in range(size):
            a0 = fma(load(matrix, entry + j, 0), load(values, first + j, 0), a0)
            a1 = fma(load(matrix, entry + j, 4), load(values, first + j, 4), a1)
            a2 = fma(load(matrix, entry + j, 8), load(values, first + j, 8), a2)
        store(out, i, 0, a0)
        store(out, i, 4, a1)
        store(out, i, 8, a2)
        entry += size


@compiled
def fill_stages(
    features: Array, widths: Array, weight: Array, end: Array, work: Array, H: Array, F: Array
) -> None:
    """Set the cost and the last state of consecutive cells, as functions of their variables."""
    (cells, n, width), size = F.shape, len(work)
    for k in range(cells):
        first = (k + 1) * (len(features) // cells) - width * size
        for c in range(width):
            _weigh(weight, k, features, first + c * size, size, work)
            for other in range(c + 1):
                entry = widths[k] * _inner(work, 0, features, first + other * size, size)
                H[k, c, other] = H[k, other, c] = entry
            for i in range(n):
                F[k, i, c] = _inner(features, first + c * size + i, end, 0, 1) * (c < width - 1)


@compiled
def fill_trajectory(
    features: Array,
    each: int,
    slots: Index,
    widths: Array,
    weight: Array,
    w: Array,
    z: Array,
    slopes: Array,
) -> float:
    """Set `z`, and half the gradient of its cost. Return that cost, summed so that none cancels."""
    size, width, cost = len(z) // len(slots), w.shape[1], 0.0
    error = np.empty((size, NODES))
    for k in range(len(slots)):
        last = (slots[k] + 1) * each - size
        for i in range(size):
            for column in range(0, NODES, LANES):
                total = spread(0.0)
                for c in range(width - 1):
                    feature = load(features, last - (width - 1 - c) * size + i, column)
                    total = fma(spread(w[k, c]), feature, total)
                store(z, k * size + i, column, total)
                store(error, i, column, fma(spread(1.0), load(features, last + i, column), total))
        _weigh(weight, k, error, 0, size, slopes[k * size :])
        cost += widths[k] * _inner(error, 0, slopes, k * size, size)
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
    inverse: Array,
) -> Array:
    """Return the cost on each cell of the input ``u + R⁻¹B'λ``, where `inverse` is R⁻¹.

    The multipliers of the necessary test make a measure that drives the costate λ. The solver has
    balanced the lower Legendre moments of ``R u + B'λ``; `duals` turns the spare ones into values.
    """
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
                moment = _inner(pull, 0, features, first, size)
                for a in range(NODES):
                    unmet[i, a] = (unmet[i, a] if mode else 0.0) + moment * duals[mode, a]
        _weigh(inverse, k, unmet, 0, size - n, pull)
        result[k] = _inner(unmet, 0, pull, 0, size - n) / widths[k]
    return result

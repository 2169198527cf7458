"""Compiled arithmetic on the rows of matrices whose width is a whole number of lanes.

Numba's cache does not watch this file: touch those that use it after a change.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from lqk.checks import Array

from .lanes import LANES, fma, lane_sum, load, short_loops, spread, store

_jit: Any = numba.njit
_OPTIONS: Any = {"cache": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_OPTIONS["no_cfunc_wrapper"] = True
compiled = _jit(**_OPTIONS)
internal = _jit(**_OPTIONS, no_cpython_wrapper=True)
inlined = _jit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)
# A sum that waits on its newest term is slower when reordered into vectors.
in_order = _jit(**_OPTIONS | {"fastmath": {"contract"}}, no_cpython_wrapper=True, forceinline=True)

Index = NDArray[np.int64]
Mask = NDArray[np.bool_]
# NumPy's integers, since Numba compiles a function again for each plain one that it is passed.
ZERO, ONE, TWO, THREE = np.arange(4)


@inlined
def dot(a: Array, i: int, b: Array, j: int) -> float:
    short_loops()
    total, column = spread(0.0), 0
    while column < a.shape[1]:
        total = fma(load(a, i, column), load(b, j, column), total)
        column += LANES
    return lane_sum(total)


@inlined
def combine(
    a: Array,
    base: Array | None,
    i: int,
    factors: Array,
    k: int,
    shift: int,
    b: Array,
    first: int,
    count: int,
) -> None:
    """Set a[i] to ``factors[k, shift:][:count] @ b[first:][:count]``, plus any base[i]."""
    short_loops()
    column = 0
    while column + 2 * LANES < a.shape[1]:  # three registers at a time, then one
        second, third = column + LANES, column + 2 * LANES
        p = q = r = spread(0.0)
        if base is not None:
            p, q, r = load(base, i, column), load(base, i, second), load(base, i, third)
        for j in range(count):
            factor = spread(factors[np.uint64(k), np.uint64(shift + j)])
            p = fma(factor, load(b, first + j, column), p)
            q = fma(factor, load(b, first + j, second), q)
            r = fma(factor, load(b, first + j, third), r)
        store(a, i, column, p)
        store(a, i, second, q)
        store(a, i, third, r)
        column += 3 * LANES
    while column < a.shape[1]:
        total = spread(0.0) if base is None else load(base, i, column)
        for j in range(count):
            factor = spread(factors[np.uint64(k), np.uint64(shift + j)])
            total = fma(factor, load(b, first + j, column), total)
        store(a, i, column, total)
        column += LANES


@inlined
def clear(a: Array, i: int) -> None:
    short_loops()
    column = 0
    while column < a.shape[1]:
        store(a, i, column, spread(0.0))
        column += LANES


@compiled
def padded(matrix: Array, rows: int) -> Array:
    """Return `rows` rows that start as `matrix`, with zeros up to a whole number of lanes."""
    short_loops()
    result = np.empty((rows, -(-matrix.shape[1] // LANES) * LANES))
    for i in range(rows):
        clear(result, i)
        for j in range(np.uint64(matrix.shape[1] if i < len(matrix) else 0)):
            result[np.uint64(i), j] = matrix[np.uint64(i), j]
    return result

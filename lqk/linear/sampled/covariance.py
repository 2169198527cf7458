"""The fast route: a covariance filter and an adjoint smoother for a block-diagonal transition.

A filter step costs O(n² b) for blocks of size b. Both recursions subtract covariances, so both
watch how many digits that cancels, and give up at the first row where it is too many.

The filter carries ``D = P + shift``, in which the process noise is block diagonal too. Only the
blocks on and below the diagonal of a symmetric matrix are kept. `rows` and `side` are tuples whose
lengths are n and b: that makes the sizes constants of the compiled code, one version for each.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import carray, float64, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from lqk.checks import Array

Size = tuple[int, ...]
# How far a variance may lie below the terms that it was computed from. Each factor of ten costs
# one of sixteen digits.
FILTER_LOSS = 1e6
SMOOTHER_LOSS = 2e5
_BLAS_FROM = 9  # the size from which a library call beats inlined loops
_jit = njit(cache=True, error_model="numpy", fastmath={"contract"})
_inline = njit(inline="always")


@_jit
def run_filter(
    rows: Size,
    side: Size,
    A: Array,
    Q: Array,
    drift: Array,
    H: Array,
    y: Array,
    noise: Array,
    shift: Array,
    state: Array,
    states: Array,
    gains: Array,
) -> tuple[int, float]:
    """Filter the rows of y. Return how many were done accurately, and their log-likelihood.

    `state` is updated in place: its rows are D, the mean, and the largest variances so far. Unless
    empty, `states` receives D and the mean after each row, and `gains` receives for each
    measurement the gain, the innovation over its variance, and one over that variance.
    """
    n, b = len(rows), len(side)
    D, work = carray(_stack(rows, rows), (n, n)), carray(_stack(side, side), (b, b))
    a = carray(_stack(rows, side), (n, b))
    mean, peak = carray(_stack(rows, (0,)), n), carray(_stack(rows, (0,)), n)
    u, h = carray(_stack(rows, (0,)), n), carray(_stack(rows, (0,)), n)
    offsets = np.zeros(H.shape)
    for t in range(len(H)):
        for sensor in range(H.shape[1]):
            for j in range(n):
                for i in range(n):
                    offsets[t, sensor, i] -= H[t, sensor, j] * shift[j, i]
    for i in range(n):
        mean[i], peak[i] = state[n, i], state[n + 1, i]
        for j in range(n):
            D[i, j] = state[i, j]
    total, product = 0.0, 1.0
    for t in range(len(y)):
        for i in range(n):
            for c in range(b):
                a[i, c] = A[i // b, i % b, c, t]
        _transform(n, b, a, D, mean, work, u)
        for i in range(n):
            for c in range(b):
                D[i, i - i % b + c] += Q[i // b, i % b, c, t]
            peak[i] = max(peak[i], abs(D[i, i]) + abs(shift[i, i]))
        if len(drift):
            for i in range(n):
                mean[i] += drift[t, i]
        for sensor in range(y.shape[1]):
            innovation = y[t, sensor]
            if math.isnan(innovation):
                continue
            variance, signal = noise[min(t, len(noise) - 1), sensor], 0.0
            for i in range(n):
                h[i] = H[min(t, len(H) - 1), sensor, i]
                u[i] = offsets[min(t, len(H) - 1), sensor, i]
                signal += h[i] * h[i] * peak[i]
                innovation -= h[i] * mean[i]
            if not signal < FILTER_LOSS * variance:
                return t, 0.0
            _add_product(n, b, D, h, u)
            for i in range(n):
                variance += h[i] * u[i]
            precision = 1 / variance
            for i in range(n):
                h[i] = u[i] * precision
                mean[i] += h[i] * innovation
            for I in range(n // b):
                for K in range(I + 1):
                    for i in range(b):
                        for j in range(b):
                            D[I * b + i, K * b + j] -= h[I * b + i] * u[K * b + j]
            # One logarithm serves many rows.
            total += innovation * innovation * precision
            if not 1e-100 < product < 1e100 or not 1e-100 < variance < 1e100:
                total, product = total + math.log(product), 1.0
            product *= 2 * math.pi * variance
            if len(gains):
                for i in range(n):
                    gains[t, sensor, i] = h[i]
                gains[t, sensor, n], gains[t, sensor, n + 1] = innovation * precision, precision
        if len(states):
            for i in range(n):
                states[t, n, i] = mean[i]
                for j in range(i + 1):
                    states[t, i, j] = states[t, j, i] = D[i, j] - shift[i, j]
    for i in range(n):
        state[n, i], state[n + 1, i] = mean[i], peak[i]
        for j in range(n):
            state[i, j] = D[i, j]
    return len(y), -0.5 * (total + math.log(product))


@_jit
def run_smoother(
    rows: Size,
    side: Size,
    A: Array,
    H: Array,
    y: Array,
    states: Array,
    gains: Array,
    basis: Array,
    adjoint: Array,
    means: Array,
    covs: Array,
) -> int:
    """Smooth filtered rows, last to first. Return -1, or the row where too many digits cancel.

    The smoothed mean is ``m + P v`` and the covariance ``P - P M P``, both mapped by `basis` unless
    that is empty. `adjoint` is updated in place: its rows are M, v and M's largest diagonal so far.
    """
    n, b = len(rows), len(side)
    M, work = carray(_stack(rows, rows), (n, n)), carray(_stack(side, side), (b, b))
    a, T = carray(_stack(rows, side), (n, b)), carray(_stack(rows, rows), (n, n))
    P, U = carray(_stack(rows, rows), (n, n)), carray(_stack(rows, rows), (n, n))
    Z, C = carray(_stack(rows, rows), (n, n)), carray(_stack(rows, rows), (n, n))
    v, peak = carray(_stack(rows, (0,)), n), carray(_stack(rows, (0,)), n)
    u, h = carray(_stack(rows, (0,)), n), carray(_stack(rows, (0,)), n)
    for i in range(n):
        v[i], peak[i] = adjoint[n, i], adjoint[n + 1, i]
        for j in range(n):
            M[i, j], T[i, j] = adjoint[i, j], basis[i, j] if len(basis) else i == j
    for t in range(len(y) - 1, -1, -1):
        for i in range(n):
            peak[i] = max(peak[i], M[i, i])
            for j in range(n):
                P[i, j] = U[i, j] = states[t, i, j]
            for j in range(i):
                M[j, i] = M[i, j]
        if len(basis):
            _times_transpose(n, T, P, U)
        _times_transpose(n, U, M, Z)
        for i in range(n):
            for j in range(n):
                Z[i, j] = T[i, j] - Z[i, j]
        _times_transpose(n, Z, U, C)
        for i in range(means.shape[1]):
            mean = terms = 0.0
            for j in range(n):
                mean += T[i, j] * states[t, n, j] + U[i, j] * v[j]
                terms += T[i, j] * T[i, j] * P[j, j] + U[i, j] * U[i, j] * peak[j]
            if not terms <= SMOOTHER_LOSS * C[i, i]:
                return t
            means[t, i] = mean
            for j in range(i + 1):
                covs[t, i, j] = covs[t, j, i] = C[i, j]
        for sensor in range(y.shape[1] - 1, -1, -1):
            if math.isnan(y[t, sensor]):
                continue
            for i in range(n):
                h[i], u[i] = gains[t, sensor, i], 0.0
            _add_product(n, b, M, h, u)
            push, weight = gains[t, sensor, n], gains[t, sensor, n + 1]
            for i in range(n):
                push -= h[i] * v[i]
                weight += h[i] * u[i]
            for i in range(n):
                h[i] = H[min(t, len(H) - 1), sensor, i]
                v[i] += push * h[i]
                u[i] -= 0.5 * weight * h[i]
            for i in range(n):
                for j in range(n):
                    M[i, j] -= h[i] * u[j] + u[i] * h[j]
        for i in range(n):
            for c in range(b):
                a[i, c] = A[i // b, c, i % b, t]
        _transform(n, b, a, M, v, work, u)
    for i in range(n):
        adjoint[n, i], adjoint[n + 1, i] = v[i], peak[i]
        for j in range(i + 1):
            adjoint[i, j] = adjoint[j, i] = M[i, j]
    return -1


@_inline
def _transform(n: int, b: int, a: Array, S: Array, x: Array, work: Array, spare: Array) -> None:
    """Replace S by A S A' and x by A x, where `a` stacks the diagonal blocks of A."""
    for I in range(n // b):
        for K in range(I + 1):
            for i in range(b):
                for j in range(b):
                    total = a[I * b + i, 0] * S[I * b, K * b + j]
                    for c in range(1, b):
                        total += a[I * b + i, c] * S[I * b + c, K * b + j]
                    work[i, j] = total
            for i in range(b):
                for j in range(b):
                    total = work[i, 0] * a[K * b + j, 0]
                    for c in range(1, b):
                        total += work[i, c] * a[K * b + j, c]
                    S[I * b + i, K * b + j] = total
        for i in range(b):
            total = 0.0
            for c in range(b):
                total += a[I * b + i, c] * x[I * b + c]
            spare[i] = total
        for i in range(b):
            x[I * b + i] = spare[i]
            for j in range(i):
                S[I * b + j, I * b + i] = S[I * b + i, I * b + j]


@_inline
def _add_product(n: int, b: int, S: Array, x: Array, out: Array) -> None:
    """Add S x to `out`."""
    for I in range(n // b):
        for i in range(b):
            for j in range(b):
                out[I * b + i] += S[I * b + i, I * b + j] * x[I * b + j]
        for K in range(I):
            for i in range(b):
                for j in range(b):
                    entry = S[I * b + i, K * b + j]
                    out[I * b + i] += entry * x[K * b + j]
                    out[K * b + j] += entry * x[I * b + i]


@_inline
def _times_transpose(n: int, X: Array, Y: Array, out: Array) -> None:
    if n >= _BLAS_FROM:
        np.dot(X, Y.T, out)
    else:
        for i in range(n):
            for j in range(n):
                total = 0.0
                for c in range(n):
                    total += X[i, c] * Y[j, c]
                out[i, j] = total


@intrinsic
def _stack(_: Any, first: Any, second: Any) -> Any:
    """Reserve len(first) * len(second) floats on the stack, where they can live in registers."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        size = len(first) * len(second)
        return cgutils.alloca_once(builder, context.get_data_type(float64), size=size)

    return types.CPointer(float64)(first, second), generate

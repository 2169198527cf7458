"""The fast route: a covariance filter and an adjoint smoother for a block-diagonal transition.

A filter step costs O(n² b) for blocks of size b. Both recursions subtract covariances, so both
watch how many digits that cancels, and give up at the first row where it is too many.

`size` and `side` are tuples whose lengths are n and b, which makes them constants of the compiled
code: there is one version for each pair. The arithmetic is on whole rows in vector registers,
through the few intrinsics at the end, because numba leaves loops this short scalar.
"""

from __future__ import annotations

import math
import operator
from typing import Any

from llvmlite import ir
from numba import carray, float64, njit, types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from lqk.checks import Array

Size = tuple[int, ...]
# How far a variance may lie below the terms that it was computed from. Each factor of ten costs
# one of sixteen digits.
FILTER_LOSS = 1e6
SMOOTHER_LOSS = 2e5
_CHUNK = (0,) * 8  # the entries of a step that a table keeps together
_INT = ir.IntType(32)
_jit: Any = njit(cache=True, error_model="numpy", fastmath={"contract"})
_inline: Any = register_jitable(forceinline=True, error_model="numpy")
_intrinsic: Any = intrinsic  # callers omit the first argument, which its own types do not know


@_jit
def run_filter(
    size: Size,
    side: Size,
    table: Array,
    places: Array,
    shift: Array,
    drift: Array,
    H: Array,
    y: Array,
    noise: Array,
    state: Array,
    means: Array,
    covs: Array,
    gains: Array,
) -> tuple[int, float]:
    """Filter the rows of y. Return how many were done accurately, and their log-likelihood.

    `table` and `places` hold the steps, as `discretise.tabulate` gives them. A step adds the noise
    ``Q + A shift A' - shift``. `state` is updated in place: its rows are the covariance, the mean,
    and the largest variances so far. Unless empty, `means` and `covs` receive each row's moments,
    and `gains` each measurement's gain, innovation and precision, which is zero if it is missing.
    """
    n, b, p = len(size), len(side), y.shape[1]
    P, bands = _scratch(size, size), _scratch(side + side + _CHUNK, size)
    work, peak, row = _scratch(side, size), _scratch((0,), size), _scratch((0,), size)
    _copy(size, state, 0, P, 0, n)
    _copy(size, state, n + 1, peak, 0, 1)
    mean, total, product = _get(size, state, n), 0.0, 1.0
    for t in range(len(y)):
        _look_up(table, places[t], 2 * b * n, bands)
        for i in range(len(shift)):
            _set(P, i, _get(size, P, i) + _get(size, shift, i))
        _congruence(size, side, bands, P, work)
        for i in range(len(shift)):
            _set(P, i, _get(size, P, i) - _get(size, shift, i))
        for i in range(n):
            for j in range(i % b + 1):
                P[i, i - j] += bands[b + (b - j) % b, i]
            peak[0, i] = max(peak[0, i], P[i, i])
        _mirror(size, P)
        mean = _times(size, side, bands, mean)
        if len(drift):
            mean = mean + _get(size, drift, t)
        for sensor in range(p):
            if math.isnan(y[t, sensor]):
                if len(gains):
                    gains[t, sensor, n + 1] = 0.0
                continue
            which, own = min(t, len(H) - 1), noise[min(t, len(noise) - 1), sensor]
            h = _get(size, H, which * p + sensor)
            _set(row, 0, h)
            u = _combination(size, row, P)
            innovation, variance = y[t, sensor] - _sum(h * mean), own + _sum(h * u)
            # The likelihood needs only the predicted variance, not the smaller one that is left.
            needed = own if len(gains) else variance
            if not _sum(h * h * _get(size, peak, 0)) < FILTER_LOSS * needed:
                return t, 0.0
            precision = 1 / variance
            _set(row, 0, u)
            gain = precision * u
            mean = mean + innovation * gain
            for i in range(n):
                _set(P, i, _get(size, P, i) - row[0, i] * gain)
            # One logarithm serves many rows.
            total += innovation * innovation * precision
            if not 1e-100 < product < 1e100 or not 1e-100 < variance < 1e100:
                total, product = total + math.log(product), 1.0
            product *= 2 * math.pi * variance
            if len(gains):
                for i in range(n):
                    gains[t, sensor, i] = row[0, i] * precision
                gains[t, sensor, n], gains[t, sensor, n + 1] = innovation, precision
        if len(gains):
            _copy(size, P, 0, covs, t * n, n)
            _set(means, t, mean)
    _copy(size, P, 0, state, 0, n)
    _set(state, n, mean)
    _copy(size, peak, 0, state, n + 1, 1)
    return len(y), -0.5 * (total + math.log(product))


@_jit
def run_smoother(
    size: Size,
    side: Size,
    table: Array,
    places: Array,
    H: Array,
    filtered_means: Array,
    filtered_covs: Array,
    gains: Array,
    to_user: Array,
    floor: Array,
    adjoint: Array,
    means: Array,
    covs: Array,
) -> int:
    """Smooth filtered rows, last to first. Return -1, or the row where too many digits cancel.

    The smoothed mean is ``m + P v`` and the covariance ``P - P M P``. A row vector times `to_user`
    is in the user's coordinates, and P is known to rounding of its diagonal plus `floor`. `adjoint`
    is updated in place: its rows are M, v and M's largest diagonal so far. `means` and `covs` may
    be the filtered ones, which are then overwritten.
    """
    n, b, p = len(size), len(side), gains.shape[1]
    M, U, Z = _scratch(size, size), _scratch(size, size), _scratch(size, size)
    C, bands, work = _scratch(size, size), _scratch(side, size), _scratch(side, size)
    T, forward = _scratch(size, size), _scratch(side + _CHUNK, size)
    v, peak, rows = _scratch((0,), size), _scratch((0,), size), _scratch((0, 0), size)
    _copy(size, adjoint, 0, M, 0, n)
    _copy(size, adjoint, n, v, 0, 1)
    _copy(size, adjoint, n + 1, peak, 0, 1)
    _copy(size, to_user, 0, T, 0, n)
    mapped = False
    for i in range(n):
        for j in range(n):
            mapped |= T[i, j] != (i == j)
    for t in range(len(places) - 1, -1, -1):
        _look_up(table, places[t], b * n, forward)
        if mapped:
            _copy(size, filtered_covs, t * n, Z, 0, n)
            _product(size, Z, T, U)
        else:
            _copy(size, filtered_covs, t * n, U, 0, n)
        _product(size, M, U, Z)
        mean = terms = 0.0 * _get(size, T, 0)
        for i in range(n):
            peak[0, i] = max(peak[0, i], M[i, i])
            T_i, U_i = _get(size, T, i), _get(size, U, i)
            _set(Z, i, T_i - _get(size, Z, i))
            mean = mean + (filtered_means[t, i] * T_i + v[0, i] * U_i)
            variance = filtered_covs[t, i, i] + floor[i]
            terms = terms + (variance * T_i * T_i + peak[0, i] * U_i * U_i)
        _product(size, U.T, Z, C)
        _mirror(size, C)
        _set(rows, 0, mean)
        _set(rows, 1, terms)
        for i in range(means.shape[1]):
            if not rows[1, i] <= SMOOTHER_LOSS * C[i, i]:
                return t
            means[t, i] = rows[0, i]
        if means.shape[1] == n:
            _copy(size, C, 0, covs, t * n, n)
        else:  # leave out the idle states that pad the blocks
            for i in range(means.shape[1]):
                for j in range(means.shape[1]):
                    covs[t, i, j] = C[i, j]
        for sensor in range(p - 1, -1, -1):
            innovation, precision = gains[t, sensor, n], gains[t, sensor, n + 1]
            if precision == 0:
                continue
            for i in range(n):
                rows[0, i] = gains[t, sensor, i]
            gain, u = _get(size, rows, 0), _combination(size, rows, M)
            h, before = _get(size, H, min(t, len(H) - 1) * p + sensor), _get(size, v, 0)
            _set(v, 0, before + (innovation * precision - _sum(gain * before)) * h)
            u = u - 0.5 * (precision + _sum(gain * u)) * h
            _set(rows, 0, h)
            _set(rows, 1, u)
            for i in range(n):
                _set(M, i, _get(size, M, i) - rows[0, i] * u - rows[1, i] * h)
        for i in range(n):
            for d in range(b):
                bands[d, i] = forward[(b - d) % b, i - i % b + (i + d) % b]
        _congruence(size, side, bands, M, work)
        _mirror(size, M)
        _set(v, 0, _times(size, side, bands, _get(size, v, 0)))
    _copy(size, M, 0, adjoint, 0, n)
    _copy(size, v, 0, adjoint, n, 1)
    _copy(size, peak, 0, adjoint, n + 1, 1)
    return -1


@_inline
def _look_up(table: Array, place: float, count: int, bands: Array) -> None:
    """Write the first `count` entries of a step, and perhaps a few more."""
    node, (_, chunks, terms, _) = int(place), table.shape
    x = place - node
    for chunk in range((count + len(_CHUNK) - 1) // len(_CHUNK)):
        last = (node * chunks + chunk + 1) * terms - 1
        total = _get(_CHUNK, table, last)
        if terms > 1:  # then even, and two chains of sums are half as long to wait for
            even = _get(_CHUNK, table, last - 1)
            for k in range(1, terms // 2):
                total = x * x * total + _get(_CHUNK, table, last - 2 * k)
                even = x * x * even + _get(_CHUNK, table, last - 2 * k - 1)
            total = x * total + even
        _set(bands, chunk, total)


@_inline
def _times(size: Size, side: Size, bands: Array, x: Any) -> Any:
    """Return A x. Band d holds each entry that lies d places past the diagonal, round its block."""
    total = _get(size, bands, 0) * x
    for d in range(1, len(side)):
        x = _rotate(side, x)
        total = total + _get(size, bands, d) * x
    return total


@_inline
def _congruence(size: Size, side: Size, bands: Array, S: Array, work: Array) -> None:
    """Replace S by A S A'."""
    b = len(side)
    for first in range(0, len(size), b):
        for i in range(b):
            _set(work, i, _times(size, side, bands, _get(size, S, first + i)))
        for i in range(b):
            total = bands[0, first + i] * _get(size, work, i)
            for d in range(1, b):
                total = total + bands[d, first + i] * _get(size, work, (i + d) % b)
            _set(S, first + i, total)


@_inline
def _combination(size: Size, weights: Array, S: Array) -> Any:
    """Return ``weights[0] @ S``."""
    total = weights[0, 0] * _get(size, S, 0)
    for k in range(1, len(size)):
        total = total + weights[0, k] * _get(size, S, k)
    return total


@_inline
def _product(size: Size, X: Array, Y: Array, out: Array) -> None:
    """Write ``X @ Y``, two rows at a time so that they share what they load."""
    for i in range(0, len(size), 2):
        j = min(i + 1, len(size) - 1)
        upper, lower = X[i, 0] * _get(size, Y, 0), X[j, 0] * _get(size, Y, 0)
        for k in range(1, len(size)):
            row = _get(size, Y, k)
            upper, lower = upper + X[i, k] * row, lower + X[j, k] * row
        _set(out, i, upper)
        _set(out, j, lower)


@_inline
def _mirror(size: Size, S: Array) -> None:
    for i in range(len(size)):
        for j in range(i):
            S[j, i] = S[i, j]


@_inline
def _copy(size: Size, source: Array, first: int, target: Array, to: int, count: int) -> None:
    for i in range(count):
        _set(target, to + i, _get(size, source, first + i))


@njit(inline="always")
def _scratch(rows: Size, columns: Size) -> Array:
    """Return a matrix on the stack, where a small one can live in registers."""
    return carray(_reserve(rows, columns), (len(rows), len(columns)))


class _Row(types.Type):
    """n floats as one value, with ``+``, ``-`` and ``*``, in pieces that each fill a register."""

    def __init__(self, n: int) -> None:
        super().__init__(f"Row{n}")
        self.n, self.lanes = n, 4 if n > 2 else 1
        widths = [min(self.lanes, n - first) for first in range(0, n, self.lanes)]
        self.pieces = [ir.VectorType(ir.DoubleType(), width) for width in widths]

    def split(self, builder: Any, row: Any) -> list:
        return cgutils.unpack_tuple(builder, row, len(self.pieces))

    def entries(self, builder: Any, row: Any) -> list:
        pieces = self.split(builder, row)
        return [builder.extract_element(p, _INT(i)) for p in pieces for i in range(len(p.type))]

    def of_entries(self, builder: Any, entries: list) -> Any:
        pieces = [kind(None) for kind in self.pieces]
        for i, entry in enumerate(entries):
            k, lane = divmod(i, self.lanes)
            pieces[k] = builder.insert_element(pieces[k], entry, _INT(lane))
        return cgutils.pack_struct(builder, pieces)

    def addresses(self, context: Any, builder: Any, kind: Any, array: Any, i: Any) -> list:
        assert kind.layout == "C" and kind.dtype == float64
        fields = context.make_array(kind)(context, builder, array)
        first = builder.mul(i, i.type(self.n))
        if context.enable_boundscheck:
            last = builder.add(first, i.type(self.n - 1))
            cgutils.do_boundscheck(context, builder, last, fields.nitems)
        start = builder.gep(fields.data, [first])
        return [
            builder.bitcast(builder.gep(start, [_INT(k * self.lanes)]), piece.as_pointer())
            for k, piece in enumerate(self.pieces)
        ]


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, ir.LiteralStructType(row.pieces))


@_intrinsic
def _reserve(_: Any, rows: Any, columns: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        pointer = cgutils.alloca_once(builder, ir.DoubleType(), size=len(rows) * len(columns))
        pointer.align = 64
        return pointer

    return types.CPointer(float64)(rows, columns), generate


@_intrinsic
def _get(_: Any, size: Any, array: Any, i: Any) -> Any:
    """Return ``array.reshape(-1, len(size))[i]``."""
    row = _Row(len(size))

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        addresses = row.addresses(context, builder, array, *args[1:])
        return cgutils.pack_struct(builder, [builder.load(at, align=8) for at in addresses])

    return row(size, array, types.intp), generate


@_intrinsic
def _set(_: Any, array: Any, i: Any, row: Any) -> Any:
    """Assign to ``array.reshape(-1, len(row))[i]``."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        addresses = row.addresses(context, builder, array, *args[:2])
        for piece, address in zip(row.split(builder, args[2]), addresses, strict=True):
            builder.store(piece, address, align=8)

    return types.void(array, types.intp, row), generate


@_intrinsic
def _rotate(_: Any, side: Any, row: Any) -> Any:
    """Move each entry one place to the left, round its block of len(side)."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        b, entries = len(side), row.entries(builder, args[1])
        return row.of_entries(builder, [entries[i - i % b + (i + 1) % b] for i in range(row.n)])

    return row(side, row), generate


@_intrinsic
def _sum(_: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        terms = row.entries(builder, args[0])
        while len(terms) > 1:  # as a tree, which is shorter to wait for than a chain
            terms = [*terms[2:], builder.fadd(*terms[:2], flags=("contract",))]
        return terms[0]

    return float64(row), generate


def _define(operation: Any, instruction: str) -> None:
    """Define an operator between two rows, or a float and a row."""

    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda a, b: b if isinstance(b, _Row) and a in (b, float64) else None

    @lower_builtin(operation, _Row, _Row)
    @lower_builtin(operation, float64, _Row)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (left, row), (a, b), apply = signature.args, args, getattr(builder, instruction)
        a = a if left == row else row.of_entries(builder, [a] * row.n)
        pairs = zip(row.split(builder, a), row.split(builder, b), strict=True)
        return cgutils.pack_struct(builder, [apply(*pair, flags=("contract",)) for pair in pairs])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

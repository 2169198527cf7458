"""A compiled interior-point method for quadratic programs in stages.

Stage k has the variables ``w = (v, x, 1)``: free coordinates, a state and a constant. The program::

    minimise Σ w' H_k w    subject to    x_{k+1} = F_k w,    d w <= 0 or = 0 for each row d of k,

with the first state given. A Newton step is a kernel regression in which each row is a measurement
of variance slack / multiplier. It is solved in square-root form, in time linear in the stages, so
that neither an unstable plant nor nearly dependent rows cost digits.

Stacks of matrices arrive here flattened to rows. Multipliers are those of half the cost.
"""

from __future__ import annotations

import math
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

Index = NDArray[np.int64]
# NumPy's integers, since Numba compiles a function again for each plain one that it is passed.
ZERO, ONE, TWO, THREE = np.arange(4)
MULTIPLIER = THREE  # the row of `state` that holds the multipliers
ITERATIONS = 150
RESTARTS = 6
LEAST_VARIANCE = 1e-26
_HEAD, _SCALE, _LATER = LANES, LANES + 1, np.triu(np.ones((LANES, LANES)), 1)


@inlined
def _dot(a: Array, i: int, b: Array, j: int) -> float:
    short_loops()
    total, column = spread(0.0), 0
    while column < a.shape[1]:
        total = fma(load(a, i, column), load(b, j, column), total)
        column += LANES
    return lane_sum(total)


@inlined
def _add_rows(
    a: Array, i: int, factors: Array, k: int, shift: int, b: Array, first: int, count: int
) -> None:
    """Add ``factors[k, shift:][:count] @ b[first:][:count]`` to a[i]."""
    short_loops()
    column = 0
    while column + 2 * LANES < a.shape[1]:  # three registers at a time, then one
        second, third = column + LANES, column + 2 * LANES
        p, q, r = load(a, i, column), load(a, i, second), load(a, i, third)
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
        total = load(a, i, column)
        for j in range(count):
            factor = spread(factors[np.uint64(k), np.uint64(shift + j)])
            total = fma(factor, load(b, first + j, column), total)
        store(a, i, column, total)
        column += LANES


@inlined
def _clear(a: Array, i: int) -> None:
    short_loops()
    column = 0
    while column < a.shape[1]:
        store(a, i, column, spread(0.0))
        column += LANES


@inlined
def _copy(a: Array, b: Array, i: int) -> None:
    short_loops()
    column = 0
    while column < a.shape[1]:
        store(a, i, column, load(b, i, column))
        column += LANES


@compiled
def padded(matrix: Array, rows: int) -> Array:
    """Return `rows` rows that start as `matrix`, with zeros up to a whole number of lanes."""
    short_loops()
    result = np.empty((rows, -(-matrix.shape[1] // LANES) * LANES))
    for i in range(rows):
        _clear(result, i)
        for j in range(np.uint64(matrix.shape[1] if i < len(matrix) else 0)):
            result[np.uint64(i), j] = matrix[np.uint64(i), j]
    return result


@internal
def _sort(given: Array, stage: Index, state: Array, first: Index, rows: Array, own: Array) -> None:
    """Copy the rows and their state in order of stage, and leave their new places in `stage`."""
    short_loops()
    for i in range(len(stage)):
        first[stage[i]] += 1
    for k in range(1, len(first)):
        first[k] += first[k - 1]
    for i in range(len(stage) - 1, -1, -1):
        first[stage[i]] -= 1
        stage[i] = first[stage[i]]
        at, old = np.uint64(stage[i]), np.uint64(i)
        for j in range(np.uint64(given.shape[1])):
            rows[at, j] = given[old, j]
        for j in range(np.uint64(len(state))):
            own[j, at] = state[j, old]


@internal
def _fill_roots(H: Array, ridge: Array, roots: Array, work: Array) -> None:
    """Set each stage's Cholesky factor of H without its constant, shifted so that it has one.

    The shift is Newton's alone: the residuals use H itself. The first stages also add `ridge`.
    """
    short_loops()
    stages = len(H) - len(roots)
    size = len(roots) // stages
    for k in range(stages):
        j, shift = ZERO, 1e-14 * (size + 1)
        while j < size:
            at, own = k * size + j, k * (size + 1) + j
            for i in range(j):
                work[0, i] = -roots[at - j + i, j]
            for column in range(0, H.shape[1], LANES):
                store(roots, at, column, load(H, own, column))
            roots[at, j] += shift * H[own, j] + 1e-280 + (ridge[k, j] if k < len(ridge) else 0.0)
            _add_rows(roots, at, work, ZERO, ZERO, roots, at - j, j)
            if roots[at, j] <= 0 and shift < 1e-9:  # Weights may be indefinite to rounding error.
                j, shift = ZERO, 1e-9 * (size + 1)
                continue
            scale = 1.0 / math.sqrt(roots[at, j])
            for c in range(H.shape[1]):
                roots[at, c] = scale * roots[at, c] if j <= c < size else 0.0
            j += 1


@inlined
def _reflect(
    roots: Array, factor: Array, row: int, j: int, column: int, notes: Array, products: Any
) -> Any:
    """Set four entries of the triangle. Return how much of vector j their columns gain."""
    head, top = spread(notes[_HEAD, np.uint64(j)]), load(roots, row + j, column)
    change = fma(spread(notes[_SCALE, np.uint64(j)]), fma(head, top, products), spread(0.0))
    store(factor, row + j, column, fma(spread(-1.0), fma(head, change, top), spread(0.0)))
    return change


@inlined
def _fold(
    roots: Array,
    factor: Array,
    row: int,
    start: int,
    size: int,
    work: Array,
    used: int,
    notes: Array,
) -> None:
    """Fold four columns of the work rows into the triangle, by Householder reflections.

    Their vectors stay in those columns, and `notes` takes their inner products, heads and scales,
    so that all four can meet the later columns in one pass.
    """
    short_loops()
    zero, rows, count = spread(0.0), np.uint64(used), min(LANES, size - start)
    a, b, c, d = np.uint64(start), np.uint64(start + 1), np.uint64(start + 2), np.uint64(start + 3)
    total = zero
    for i in range(rows):
        total = fma(spread(work[i, a]), load(work, i, start), total)
    for j in range(count):
        at, lane, own = np.uint64(row + j), np.uint64(j), np.uint64(start + j)
        store(notes, j, 0, total)
        pivot = roots[at, own]
        norm = math.sqrt(pivot * pivot + notes[lane, lane])
        notes[_HEAD, lane], notes[_SCALE, lane] = pivot + norm, -1.0 / (norm * (pivot + norm))
        change = _reflect(roots, factor, row, j, start, notes, total)
        change, total = fma(load(_LATER, j, 0), change, zero), zero
        store(factor, at, start, fma(load(_LATER, j, 0), load(factor, at, start), zero))
        factor[at, own] = norm
        for i in range(np.uint64(used if j + 1 < count else 0)):
            lanes = fma(spread(work[i, own]), change, load(work, i, start))
            store(work, i, start, lanes)
            total = fma(spread(work[i, own + np.uint64(1)]), lanes, total)

    for later in range(start + LANES, size, LANES):
        p = q = r = s = zero
        for i in range(rows):
            lanes = load(work, i, later)
            p, q = fma(spread(work[i, a]), lanes, p), fma(spread(work[i, b]), lanes, q)
            r, s = fma(spread(work[i, c]), lanes, r), fma(spread(work[i, d]), lanes, s)
        p = _reflect(roots, factor, row, ZERO, later, notes, p)
        q = _reflect(roots, factor, row, ONE, later, notes, fma(spread(notes[1, 0]), p, q))
        r = fma(spread(notes[2, 1]), q, fma(spread(notes[2, 0]), p, r))
        r = _reflect(roots, factor, row, TWO, later, notes, r)
        s = fma(spread(notes[3, 1]), q, fma(spread(notes[3, 0]), p, s))
        s = _reflect(roots, factor, row, THREE, later, notes, fma(spread(notes[3, 2]), r, s))
        for i in range(rows):
            lanes = fma(spread(work[i, b]), q, fma(spread(work[i, a]), p, load(work, i, later)))
            store(work, i, later, fma(spread(work[i, d]), s, fma(spread(work[i, c]), r, lanes)))


@internal
def _factorise(
    roots: Array,
    F: Array,
    rows: Array,
    first: Index,
    weights: Array,
    factor: Array,
    work: Array,
    notes: Array,
) -> None:
    """Fill `factor` with each stage's triangular root of its cost, its rows and the cost to go."""
    short_loops()
    stages = len(first) - 1
    size, n = len(roots) // stages, len(F) // stages
    free, end, zero = size - n, (size - 1) // LANES * LANES, spread(0.0)
    for k in range(stages - 1, -1, -1):
        used = ZERO
        for i in range(n if k < stages - 1 else 0):
            _clear(work, used)
            _add_rows(work, used, factor, (k + 1) * size + free + i, free + i, F, k * n + i, n - i)
            used += 1
        for i in range(first[k], first[k + 1]):
            weight = spread(math.sqrt(weights[np.uint64(i)]))
            for column in range(0, end + 1, LANES):
                store(work, used, column, fma(weight, load(rows, i, column), zero))
            used += 1
        for start in range(0, size, LANES):
            _fold(roots, factor, k * size + start, start, size, work, used, notes)


@inlined
def _add_cost_to_go(
    out: Array, factor: Array, k: int, states: Array, n: int, scratch: Array
) -> None:
    """Add stage k's Hessian of the cost to go, times the state in states[k], to out[k]."""
    short_loops()
    first = (k + 1) * (len(factor) // len(out)) - n
    for j in range(n):
        scratch[0, np.uint64(j)] = _dot(factor, first + j, states, k)
    _add_rows(out, k, scratch, ZERO, ZERO, factor, first, n)


@compiled
def sweep(factor: Array, F: Array, gradient: Array, defects: Array, step: Array) -> None:
    """Solve a Newton system for `step`, in which stage k's state also moves by defects[k].

    The state part of `gradient` is left holding the slope of the cost to go.
    """
    short_loops()
    stages = len(gradient)
    size, n = len(factor) // stages, len(F) // stages
    free = size - n
    for k in range(stages - 1, -1, -1):
        if k < stages - 1:
            _add_rows(gradient, k, gradient, k + 1, free, F, k * n, n)
        stage = np.uint64(k)
        for j in range(free):
            own = np.uint64(j)
            step[stage, own] = -gradient[stage, own] / factor[np.uint64(k * size + j), own]
            _add_rows(gradient, k, step, k, j, factor, k * size + j, ONE)
    for k in range(stages):
        stage = np.uint64(k)
        for j in range(free):
            gradient[stage, np.uint64(j)] = step[stage, np.uint64(j)]
        _copy(step, defects, k)
        for i in range(n if k else 0):
            step[stage, np.uint64(free + i)] += _dot(F, (k - 1) * n + i, step, k - 1)
        for j in range(free):
            gradient[stage, np.uint64(j)] -= _dot(factor, k * size + j, step, k)
        for j in range(free - 1, -1, -1):
            at, rest = np.uint64(k * size + j), gradient[stage, np.uint64(j)]
            for c in range(np.uint64(j + 1), np.uint64(free)):
                rest -= factor[at, c] * step[stage, c]
            step[stage, np.uint64(j)] = rest * (1.0 / factor[at, np.uint64(j)])


@internal
def _residuals(
    program: tuple[Array, Array, Array, Index],
    w: Array,
    costate: Array,
    state: Array,
    values: Array,
    imbalance: Array,
    defects: Array,
) -> tuple[float, float, float]:
    """Fill in the rows' values and what is unmet of stationarity and of the dynamics.

    Return the cost, the Lagrangian, and a bound on the Lagrangian's distance from its minimum.
    """
    short_loops()
    H, F, rows, first = program
    stages = len(w)
    width, n = len(H) // stages, len(F) // stages
    free, cost, priced, doubt = width - 1 - n, 0.0, 0.0, 0.0
    for k in range(stages):
        stage = np.uint64(k)
        _clear(imbalance, k)
        _add_rows(imbalance, k, w, k, ZERO, H, k * width, width)
        cost += _dot(imbalance, k, w, k)
        _add_rows(
            imbalance, k, state, MULTIPLIER, first[k], rows, first[k], first[k + 1] - first[k]
        )
        for i in range(np.uint64(first[k]), np.uint64(first[k + 1])):
            values[i] = _dot(rows, np.int64(i), w, k)
            priced += state[MULTIPLIER, i] * values[i]
        if k < stages - 1:
            _add_rows(imbalance, k, costate, k + 1, free, F, k * n, n)
        for c in range(np.uint64(free)):
            doubt += abs(imbalance[stage, c] * w[stage, c])
        for i in range(n if k else 0):
            j = np.uint64(free + i)
            defects[stage, j] = _dot(F, (k - 1) * n + i, w, k - 1) - w[stage, j]
            imbalance[stage, j] -= costate[stage, j]
            priced += costate[stage, j] * defects[stage, j]
            doubt += abs(imbalance[stage, j] * (w[stage, j] - w[0, j]))
    return cost, cost + 2 * priced, 2 * doubt


@internal
def _violation(
    program: tuple[Array, Array, Array, Index],
    w: Array,
    equal: Array,
    values: Array,
    defects: Array,
    sizes: Array,
) -> float:
    """Return the largest violation of a row or of the dynamics, relative to its terms."""
    short_loops()
    H, F, rows, first = program
    width, n = len(H) // len(w), len(F) // len(w)
    worst = 0.0
    for j in range(width):
        sizes[j] = 0.0
        for k in range(len(w) if j >= width - 1 - n else 0):
            sizes[j] = max(sizes[j], abs(w[k, j]))
    for k in range(len(w)):
        for i in range(first[k], first[k + 1]):
            if equal[i] or values[i] > 0:
                terms = 1e-300
                for j in range(width):
                    terms += abs(rows[i, j]) * max(sizes[j], abs(w[k, j]))
                worst = max(worst, abs(values[i]) / terms)
        for i in range(n if k else 0):
            terms = 1e-300
            for j in range(width):
                terms += abs(F[(k - 1) * n + i, j]) * max(sizes[j], abs(w[k - 1, j]))
            worst = max(worst, abs(defects[k, width - 1 - n + i]) / terms)
    return worst


@internal
def _back_off(state: Array, d_slack: Array, d_y: Array) -> None:
    """Move away from the boundary, by the sizes that a blocked step asked for."""
    short_loops()
    equal, slack, y = state[0], state[2], state[MULTIPLIER]
    mean = 0.0
    for i in range(len(y)):
        if not equal[i]:
            slack[i], y[i] = (
                max(slack[i], abs(slack[i] + d_slack[i])),
                max(y[i], abs(y[i] + d_y[i])),
            )
            mean += slack[i] * y[i] / len(y)
    for i in range(len(y)):
        if not equal[i] and slack[i] * y[i] < mean:
            growth = math.sqrt(mean / (slack[i] * y[i]))
            slack[i], y[i] = slack[i] * growth, y[i] * growth


@compiled
def minimise(
    H: Array,
    ridge: Array,
    F: Array,
    given: Array,
    stage: Index,
    first: Index,
    guess: Array,
    start: Array,
    gap: float,
    floor: float,
    leeway: float,
) -> tuple[bool, bool, int, float, float, float, Array, Array, Array, Array]:
    """Solve the program by Mehrotra's predictor-corrector method.

    Each of the `given` rows has a `stage`, and `first` is room for the start of each stage's rows,
    as zeros. `ridge` is added to the first stages' diagonals in Newton's matrix. `start` is the
    first stage's w, as a row. `guess` has a column for each row: whether it is an equality, how far
    it may give way for each unit of its multiplier, its slack and its multiplier.

    The search ends when the duality gap is under ``gap * |cost| + floor`` and the relative
    violation under `leeway`. Returns whether both hold, whether the latter does, the number of
    iterations, the cost, a lower bound, the sum of the cost's diagonal terms, the multipliers, and
    the padded variables, costates and factor.
    """
    short_loops()
    stages, size, count = len(first) - 1, start.shape[1] - 1, len(given)
    n, none, state = len(F) // stages, start[:0], np.empty((4, count))
    equal, softness, slack, y = state[0], state[1], state[2], state[MULTIPLIER]
    F, rows, w = padded(F, len(F)), padded(none, count), padded(start, stages)
    _sort(given, stage, guess, first, rows, state)
    program, roots = (padded(H, len(H)), F, rows, first), padded(none, stages * size)
    most, inequalities = 0, 0
    for k in range(stages):
        most, w[k, size] = max(most, first[k + 1] - first[k]), 1.0
    for i in range(count):
        inequalities += not equal[i]
    work, factor = padded(none, n + most), padded(none, len(roots))
    notes = np.empty((LANES + 2, LANES))
    _fill_roots(program[0], ridge, roots, work)
    costate, imbalance, gradient = padded(none, stages), padded(none, stages), padded(none, stages)
    step, defects, pulls = padded(none, stages), padded(none, stages), np.empty((1, count))
    values, weights, target = np.empty(count), np.empty(count), np.empty(count)
    d_slack, d_y, inverse = np.empty(count), np.empty(count), np.empty(count)
    # An equality is a measurement whose variance shrinks as it comes to be met.
    variance, length, last_doubt = 1e-10, 0.0, math.inf
    iteration, short_steps, extra_steps, blocked, restarts = 0, 0, 0, 0, 0

    while True:
        cost, bound, doubt = _residuals(program, w, costate, state, values, imbalance, defects)
        products, unpriced = 0.0, 0.0
        for i in range(count):
            cost += softness[i] * y[i] * y[i]
            bound -= softness[i] * y[i] * y[i]
            values[i] -= softness[i] * y[i]
            products += slack[i] * y[i]
            unpriced += abs(y[i] * (values[i] + slack[i]))
        allowed = gap * abs(cost) + floor
        # What several more steps cannot remove from the linear equations is rounding error.
        extra_steps = extra_steps + 1 if 2 * products <= allowed and length > 0.5 else 0
        settled = extra_steps > 4 and 2 * unpriced + doubt > 0.5 * last_doubt
        last_doubt = 2 * unpriced + doubt
        closed = iteration > 0 and (settled or 2 * products + last_doubt <= allowed)
        finite = math.isfinite(bound - doubt)
        stuck = short_steps == 6 or iteration == ITERATIONS or not finite
        if stuck or closed:
            met = finite and _violation(program, w, equal, values, defects, work[0]) <= leeway
            if met or stuck:
                break

        for i in range(count):
            inverse[i], target[i] = 0.0 if equal[i] else 1.0 / y[i], 0.0
            weights[i] = 1.0 / (slack[i] * inverse[i] + softness[i] + equal[i] * variance)
        _factorise(roots, F, rows, first, weights, factor, work, notes)
        for k in range(stages):
            _add_cost_to_go(imbalance, factor, k, defects, n, work)
        for last in range(inequalities == 0, 2):  # the predictor, then the corrector
            for i in range(count):
                pulls[0, i] = weights[i] * (values[i] + target[i])
            for k in range(stages):
                _copy(gradient, imbalance, k)
                _add_rows(
                    gradient, k, pulls, ZERO, first[k], rows, first[k], first[k + 1] - first[k]
                )
            sweep(factor, F, gradient, defects, step)
            for k in range(stages):
                for i in range(np.uint64(first[k]), np.uint64(first[k + 1])):
                    d_y[i] = weights[i] * (_dot(rows, np.int64(i), step, k) + values[i] + target[i])
            steepest = 1e-300
            for i in range(count):
                d_slack[i] = target[i] - slack[i] * (1.0 + d_y[i] * inverse[i])
                steepest = max(steepest, -d_y[i] * inverse[i], -d_slack[i] / (slack[i] + equal[i]))
            if not last:
                length, reached = min(1.0, 1.0 / steepest), 0.0
                for i in range(count):
                    reached += (slack[i] + length * d_slack[i]) * (y[i] + length * d_y[i])
                centre = max(products * (reached / products) ** 3, 0.05 * allowed) / inequalities
                for i in range(count):
                    target[i] = (centre - length * d_slack[i] * d_y[i]) * inverse[i]
        length = min(1.0, 0.995 / steepest)
        short_steps = short_steps + 1 if length < 1e-3 else 0
        blocked = blocked + 1 if length < 0.15 else 0
        if blocked == 2 and restarts < RESTARTS:
            _back_off(state, d_slack, d_y)
            blocked, restarts, iteration = 0, restarts + 1, iteration + 1
            continue

        left, price, largest = 0.0, 0.0, 0.0
        for i in range(count):
            slack[i] += length * d_slack[i]
            y[i] += length * d_y[i]
            if equal[i]:
                largest, left = max(largest, abs(values[i])), max(left, variance * abs(d_y[i]))
                price += abs(y[i] * variance * d_y[i])
        if left > 1e-3 * largest and (closed or price > 0.01 * max(products, allowed)):
            variance = max(0.01 * variance, LEAST_VARIANCE)
        moved = length if iteration else 1.0  # so only the slacks and multipliers need a guess
        for k in range(np.uint64(stages)):
            for j in range(np.uint64(size)):
                w[k, j] += moved * step[k, j]
                step[k, j] -= defects[k, j]
            _add_cost_to_go(gradient, factor, np.int64(k), step, n, work)
            for j in range(np.uint64(size - n), np.uint64(size)):
                costate[k, j] += moved * gradient[k, j]
        iteration += 1

    terms = 0.0
    for k in range(stages):
        for j in range(size + 1):
            terms += H[k * (size + 1) + j, j] * w[k, j] * w[k, j]
    for i in range(count):
        values[i] = y[stage[i]]
    return met and closed, met, iteration, cost, bound - doubt, terms, values, w, costate, factor

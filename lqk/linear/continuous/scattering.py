"""The compiled arithmetic behind `steps`: short steps, and their composition.

A step is a (4, n, n) array: the transition A, the noise Gramian W, the information Gramian M, and,
in the first row of the last block, the diagonal of A - I. Keeping that diagonal apart preserves
the digits of slow modes while a step short enough for the fast ones is doubled.
"""

from __future__ import annotations

import math

import numba
import numpy as np

from lqk.checks import Array, InputError

compiled = numba.njit(cache=True, error_model="numpy")
# A function that only compiled code calls needs no wrapper, and so compiles sooner.
internal = numba.jit(cache=True, error_model="numpy", no_cpython_wrapper=True)  # type: ignore[call-overload]

# The largest step, times the system's rate, that Gauss collocation with 1, 2, ... stages takes to
# rounding error.
REACH = (0.0, 0.0, 0.03, 0.15, 0.4, 0.8, 1.3, 2.0)
STAGES = len(REACH)


@internal
def _product(left: Array, right: Array) -> Array:
    return np.dot(left, right)


@internal
def _transpose(matrix: Array) -> Array:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@internal
def _solve(system: Array, weights: Array) -> None:
    """Turn [B, C] into [., B⁻¹C] in place. Weighting the pivots makes them indifferent to units."""
    size, width = system.shape
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            if abs(system[i, k]) * weights[i] > abs(system[best, k]) * weights[best]:
                best = i
        weights[best] = weights[k]
        inverse = 1.0 / system[best, k]
        # Unsigned indices need no test for wrapping round, which lets the loops vectorise.
        columns = range(np.uint64(k + 1), np.uint64(width))
        system[best, k] = system[k, k]
        for j in columns:
            entry = system[best, j]
            system[best, j] = system[k, j]
            system[k, j] = entry * inverse
        for i in range(k + 1, size):
            factor = system[i, k]
            if factor != 0.0:
                for j in columns:
                    system[i, j] -= factor * system[k, j]
    # Rows are short, so taking two at a time saves much of the loops' own cost.
    columns = range(np.uint64(size), np.uint64(width))
    for k in range(size - 1, 0, -2):
        factor = system[k - 1, k]
        for j in columns:
            system[k - 1, j] -= factor * system[k, j]
        for i in range(k - 1):
            factor, other = system[i, k], system[i, k - 1]
            for j in columns:
                system[i, j] -= factor * system[k, j] + other * system[k - 1, j]


@internal
def _compose(first: Array, second: Array) -> Array:
    n = first.shape[1]
    coupling = _product(first[1], second[2])
    system, weights = np.empty((n, 3 * n)), np.empty(n)
    for i in range(n):
        for j in range(n):
            system[i, j] = coupling[i, j] + (i == j)
            system[i, n + j] = first[0, i, j]
            system[i, 2 * n + j] = first[1, i, j]
        weights[i] = 1.0 / math.sqrt(abs(first[1, i, i]) + 1e-300)
    _solve(system, weights)
    middle, spread = np.empty((n, n)), np.empty((n, n))
    for i in range(n):
        for j in range(n):
            middle[i, j] = system[i, n + j]
            spread[i, j] = system[i, 2 * n + j]
    transition = _product(second[0], middle)
    noise = _product(_product(second[0], spread), _transpose(second[0]))
    seen = _product(second[2], middle)
    information = _product(_transpose(first[0]), seen)

    step = np.empty((4, n, n))
    for i in range(n):
        early, late, cross = first[3, 0, i], second[3, 0, i], 0.0
        for j in range(n):
            step[0, i, j] = transition[i, j]
            step[1, i, j] = second[1, i, j] + 0.5 * (noise[i, j] + noise[j, i])
            step[2, i, j] = first[2, i, j] + 0.5 * (information[i, j] + information[j, i])
            early -= first[1, i, j] * seen[j, i]
            if j != i:
                cross += second[0, i, j] * middle[j, i]
        if abs(first[3, 0, i]) + abs(early) + abs(late) + abs(cross) < 0.5:
            step[3, 0, i] = early + late + early * late + cross
            step[0, i, i] = 1.0 + step[3, 0, i]
        else:
            step[3, 0, i] = transition[i, i] - 1.0
    return step


@internal
def _from_increments(change: Array) -> Array:
    """Read a step off [[A - I, W], [M, .]]."""
    n = len(change) // 2
    step = np.empty((4, n, n))
    for i in range(n):
        step[3, 0, i] = change[i, i]
        for j in range(n):
            step[0, i, j] = change[i, j] + (i == j)
            step[1, i, j] = 0.5 * (change[i, n + j] + change[j, n + i])
            step[2, i, j] = 0.5 * (change[n + i, j] + change[n + j, i])
    return step


@internal
def _store(step: Array, steps: Array, index: int) -> None:
    for part in range(3):
        for i in range(step.shape[1]):
            for j in range(step.shape[1]):
                steps[part, index, i, j] = step[part, i, j]


@compiled
def compose_steps(first: Array, second: Array) -> Array:
    """Compose two stacks of shape (K, 4, n, n) into one of shape (3, K, n, n)."""
    steps = np.empty((3, len(first), first.shape[2], first.shape[2]))
    for k in range(len(first)):
        _store(_compose(first[k], second[k]), steps, k)
    return steps


@compiled
def riccati_sweep(
    transition: Array, noise: Array, information: Array, start: Array
) -> tuple[Array, float]:
    """Return Π at K + 1 nodes, and the largest factor by which an earlier rounding error grew.

    Errors grow relative to Π when a variance falls from its peak, and when the closed loop
    stretches a direction more than it stretches Π, which one probing vector measures.
    """
    n = len(start)
    values = np.empty((len(transition) + 1, n, n))
    system, weights, updated = np.empty((n, 2 * n + 1)), np.empty(n), np.empty((n, n))
    peaks, probe, fall, stretch = np.empty(n), np.empty(n), 1.0, 0.0
    for i in range(n):
        peaks[i] = start[i, i]
        for j in range(n):
            values[0, i, j] = start[i, j]
    for k in range(len(transition)):
        coupling = _product(values[k], information[k])
        for i in range(n if k else 0):
            # A state that was certain had no rounding to carry, so the probe starts afresh.
            if values[k - 1, i, i] == 0.0 < values[k, i, i]:
                stretch = 0.0
        for i in range(n):
            for j in range(n):
                system[i, j] = coupling[i, j] + (i == j)
                system[i, n + j] = values[k, i, j]
            deviation = math.sqrt(abs(values[k, i, i]))
            weights[i] = 1.0 / (deviation + 1e-150)
            if stretch < 1e-20:
                system[i, 2 * n] = deviation * math.cos(1.0 + 2.4 * i)
            else:
                system[i, 2 * n] = probe[i] / math.sqrt(min(stretch, 1.0))
        _solve(system, weights)
        for i in range(n):
            for j in range(n):
                updated[i, j] = system[i, n + j]
        moved = _product(_product(transition[k], updated), _transpose(transition[k]))
        stretch = 0.0
        for i in range(n):
            probe[i] = 0.0
            for j in range(n):
                probe[i] += transition[k, i, j] * system[j, 2 * n]
                values[k + 1, i, j] = noise[k, i, j] + 0.5 * (moved[i, j] + moved[j, i])
            variance = values[k + 1, i, i]
            if not 0.0 <= variance < np.inf:
                return values, np.inf
            if variance < peaks[i]:
                fall = max(fall, peaks[i] / variance)
            peaks[i] = max(peaks[i], variance)
            stretch = max(stretch, probe[i] ** 2 / (variance + 1e-300))
        fall = max(fall, stretch)
    return values, fall


@compiled
def balance(matrix: Array, floor: float) -> tuple[Array, float]:
    """Return weights w that balance a Hamiltonian matrix, and the norm of diag(w) H / diag(w).

    Couplings are shrunk no further than `floor`, the slowest rate that matters.
    """
    n = len(matrix) // 2
    weights = np.empty(2 * n)
    for i in range(2 * n):
        weights[i] = 1.0
    rate = floor
    for _ in range(200):
        settled, rate = True, floor
        for i in range(n):
            row, column = floor, floor
            for j in range(2 * n):
                row += abs(matrix[i, j]) * weights[i] / weights[j]
                column += abs(matrix[j, i]) * weights[j] / weights[i]
            rate = max(rate, row, column)
            if row > 1.5 * column or column > 1.5 * row:
                weights[i] *= (column / row) ** (1 / 3)
                weights[n + i] = 1.0 / weights[i]
                settled = False
        if settled:
            break
    return weights, rate


@internal
def _spectral_bound(matrix: Array, weights: Array) -> float:
    """Bound the balanced matrix's 2-norm, which for a dense matrix is well below its row sums."""
    balanced, largest = _transpose(matrix), 1e-300
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            balanced[j, i] *= weights[i] / weights[j]
            largest = max(largest, abs(balanced[j, i]))
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            balanced[i, j] /= largest
    square = _product(balanced, _transpose(balanced))
    total = 0.0
    for entry in _product(square, square).flat:
        total += entry * entry
    return largest * total**0.125


@internal
def _taylor_flows(terms: Array, lengths: Array, unit: float) -> Array:
    """Sum exp(r H) - I from the terms (unit H)^k / k!, for each length's remainder r."""
    powers = np.empty((len(lengths), len(terms)))
    for i in range(len(lengths)):
        fraction, power = np.fmod(lengths[i], unit) / unit, 1.0
        for k in range(len(terms)):
            power *= fraction
            powers[i, k] = power if power > 1e-200 else 0.0
    return _product(powers, terms.reshape(len(terms), -1))


@internal
def _from_flow(flow: Array, weights: Array) -> Array:
    """Rearrange a short step's fundamental matrix, less I and flattened, into a step."""
    size, n = len(weights), len(weights) // 2
    # With E the flow's lower right block, A = E⁻ᵀ and W = E⁻ᵀ (upper right)ᵀ.
    system, pivots = np.empty((n, 3 * n)), np.empty(n)
    lower = np.empty((n, n))
    for i in range(n):
        pivots[i] = weights[i]
        for j in range(n):
            entry = flow[(n + j) * size + n + i]
            system[i, j] = entry + (i == j)
            system[i, n + j] = -entry
            system[i, 2 * n + j] = flow[j * size + n + i]
            lower[i, j] = flow[(n + i) * size + j]
    _solve(system, pivots)
    change, inverse = np.empty((size, size)), np.empty((n, n))
    for i in range(n):
        for j in range(size):
            change[i, j] = system[i, n + j]
        for j in range(n):
            inverse[j, i] = change[i, j] + (i == j)
    information = _product(inverse, lower)
    for i in range(n):
        for j in range(n):
            change[n + i, j] = information[i, j]
    return _from_increments(change)


@compiled
def constant_steps(matrix: Array, lengths: Array, longest: float) -> Array:
    """Return the (3, K, n, n) steps of a constant Hamiltonian matrix.

    Each is a short remainder composed with entries of one table of doublings.
    """
    size = len(matrix)
    n = size // 2
    weights, rate = balance(matrix, 0.25 / longest)
    rate = min(rate, _spectral_bound(matrix, weights) + 0.25 / longest)
    # Terms past the 20th keep the tiny entries of a chain of integrators right. With all 28, as
    # large systems have, the step can be twice as long.
    unit = (1.5 if n < 8 else 3.0) / rate
    terms = np.empty((20 + min(n, 8), size, size))
    term = matrix
    for k in range(len(terms)):
        for i in range(size):
            for j in range(size):
                terms[k, i, j] = term[i, j] * (unit / (k + 1))
        term = _product(terms[k], matrix)
    flows = _product(np.full((1, len(terms)), 1.0), terms.reshape(len(terms), -1))
    table, top = [_from_flow(flows[0], weights)], unit
    while 2.0 * top <= longest:
        table.append(_compose(table[-1], table[-1]))
        top *= 2.0

    steps = np.empty((3, len(lengths), n, n))
    # An even grid has a few lengths that differ in their last bits: remember the latest.
    known, results, slot, batch = np.empty(16), [table[0]] * 16, 0, -1
    for index in range(len(lengths)):
        length, found = lengths[index], -1
        for k in range(min(slot, 16)):
            if known[k] == length:
                found = k
        if found < 0:
            if index - batch >= len(flows):  # One product for many lengths is twice as fast.
                flows, batch = _taylor_flows(terms, lengths[index : index + 32], unit), index
            step = _from_flow(flows[index - batch], weights)
            rest, piece = length, top
            for level in range(len(table) - 1, -1, -1):
                if rest >= piece:
                    step = _compose(step, table[level])
                    rest -= piece
                piece *= 0.5
            found = slot % 16
            known[found], results[found] = length, step
            slot += 1
        _store(results[found], steps, index)
    return steps


@internal
def _iterate(values: Array, weights: Array, rule: Array, reach: float) -> Array:
    """Take a short Gauss step by Picard iteration, which gains an order with each pass."""
    stages, size = len(rule), len(weights)
    mixing, quadrature = np.empty((stages, stages)), np.empty((1, stages))
    for i in range(stages):
        quadrature[0, i] = rule[i, 1]
        for j in range(stages):
            mixing[i, j] = rule[i, 2 + j]
    slopes, matrices = values.copy(), values.reshape(stages, size, size)
    order, neglected = 2, reach * reach / 6
    while order < 2 * stages or neglected > 1e-15:
        states = _product(mixing, slopes).reshape(stages, size, size)
        for i in range(stages):
            for a in range(size):
                states[i, a, a] += 1.0
            np.dot(matrices[i], states[i], slopes[i].reshape(size, size))
        order += 1
        neglected *= reach / (order + 1)
    return _from_flow(_product(quadrature, slopes)[0], weights)


@internal
def _collocate(
    series: Array, weights: Array, rate: float, start: float, length: float, rule: Array
) -> Array:
    """Take one Gauss step on a panel mapped to [-1, 1], with x given at its start and p at its end.

    `series` holds the Chebyshev coefficients of the Hamiltonian matrix, and each row of `rule` a
    node, its weight and its row of the Runge-Kutta matrix.
    """
    stages, size = len(rule), series.shape[1]
    n, unknowns = size // 2, len(rule) * size
    basis = np.empty((stages, len(series)))
    for i in range(stages):
        point = start + length * rule[i, 0]
        previous, current = point, 1.0
        for k in range(len(series)):
            basis[i, k] = length * current
            previous, current = current, 2.0 * point * current - previous
    values = _product(basis, series.reshape(len(series), size * size))
    if unknowns > 24 and length * rate < 1.5 * REACH[-1]:
        return _iterate(values, weights, rule, length * rate)
    system, pivots = np.empty((unknowns, unknowns + size)), np.empty(unknowns)
    for i in range(stages):
        for a in range(size):
            row = i * size + a
            pivots[row] = weights[a]
            for b in range(size):
                value = values[i, a * size + b]
                system[row, unknowns + b] = value
                for j in range(stages):
                    system[row, j * size + b] = value * (rule[j, 1] * (b >= n) - rule[i, 2 + j])
            system[row, row] += 1.0
    _solve(system, pivots)
    change = np.empty((size, size))
    for a in range(size):
        for b in range(size):
            total = 0.0
            for i in range(stages):
                total += rule[i, 1] * system[i * size + a, unknowns + b]
            change[a, b] = total
    return _from_increments(change)


@internal
def _difference(first: Array, second: Array, weights: Array) -> float:
    """Return the largest relative difference between two steps."""
    worst = 0.0
    for part in range(3):
        for i in range(first.shape[1]):
            for j in range(first.shape[1]):
                size = math.sqrt(abs(first[part, i, i] * first[part, j, j]))
                size = (size if part else weights[j] / weights[i]) + abs(first[part, i, j])
                worst = max(worst, abs(first[part, i, j] - second[part, i, j]) / (size + 1e-300))
    return worst


@internal
def _panel_step(
    series: Array, weights: Array, rate: float, start: float, length: float, rules: Array
) -> Array:
    """Cross part of one panel.

    A stiff system's solutions are smooth but for a layer at each end, so its mesh widens away from
    the ends, and is refined until two meshes agree or every step is short.
    """
    shortest = REACH[-1] / rate
    if length <= shortest or len(series) == 1:
        doublings, stages = 0, min(series.shape[1] // 2 + 1, 4)
        while length > shortest:
            length, doublings = 0.5 * length, doublings + 1
        while stages < STAGES and length * rate > REACH[stages - 1]:
            stages += 1
        step = _collocate(series, weights, rate, start, length, rules[stages - 1, :stages])
        for _ in range(doublings):
            step = _compose(step, step)
        return step
    rule = rules[STAGES - 1, :STAGES]
    grading, previous, change = 0.5, np.empty((0, 0, 0)), np.inf
    while True:
        if length * grading < 100.0 * shortest:
            grading = 0.0
        done = min(shortest, 0.5 * length)
        left = _collocate(series, weights, rate, start, done, rule)
        right = _collocate(series, weights, rate, start + length - done, done, rule)
        while done < 0.5 * length:
            reached = min(done + max(shortest, grading * done), 0.5 * length)
            width = reached - done
            left = _compose(left, _collocate(series, weights, rate, start + done, width, rule))
            right = _compose(
                _collocate(series, weights, rate, start + length - reached, width, rule), right
            )
            done = reached
        step = _compose(left, right)
        if grading == 0.0:
            return step
        if len(previous) > 0:
            before, change = change, _difference(step, previous, weights)
            # Each halving gains a factor of 256 or more, until rounding error is all that is left.
            if change < 1e-9 or (0.1 * before < change < 1e-6 + 1e-15 * rate * length):
                return step
        if grading < 2e-3 and length > 1e7 * shortest:
            raise InputError(
                "a time-varying F may oscillate at most about 1e6 times in the horizon"
            )
        grading, previous = 0.5 * grading, step


@compiled
def varying_steps(
    edges: Array, series: Array, offsets: Array, starts: Array, ends: Array, rules: Array
) -> Array:
    """Return the (3, K, n, n) steps of a piecewise polynomial Hamiltonian matrix.

    Panel k runs from edges[k] to edges[k + 1]. Its Chebyshev coefficients, already multiplied by
    its half-width, are series[offsets[k]:offsets[k + 1]].
    """
    size = series.shape[1]
    steps = np.empty((3, len(starts), size // 2, size // 2))
    panel, balanced, weights, rate = 0, -1, np.empty(size), 0.0
    for index in range(len(starts)):
        start, end = starts[index], ends[index]
        while panel > 0 and edges[panel] > start:
            panel -= 1
        step = np.empty((0, 0, 0))
        while len(step) == 0 or start < end:
            while panel < len(edges) - 2 and edges[panel + 1] <= start:
                panel += 1
            local = series[offsets[panel] : offsets[panel + 1]]
            if balanced != panel:
                bound = np.empty((size, size))
                for i in range(size):
                    for j in range(size):
                        bound[i, j] = 0.0
                        for k in range(len(local)):
                            bound[i, j] += abs(local[k, i, j])
                weights, rate = balance(bound, 0.5)
                spectral = 0.5
                for k in range(len(local)):
                    spectral += _spectral_bound(local[k], weights)
                # The coefficients' own variation is a rate too.
                rate = min(rate, spectral) + 4.0 * (len(local) > 1)
                balanced = panel
            stop = end if panel == len(edges) - 2 else min(end, edges[panel + 1])
            half = 0.5 * (edges[panel + 1] - edges[panel])
            position = (start - edges[panel]) / half - 1.0
            piece = _panel_step(local, weights, rate, position, (stop - start) / half, rules)
            step = piece if len(step) == 0 else _compose(step, piece)
            start = stop
        _store(step, steps, index)
    return steps

"""Piecewise polynomial copies of callables of time, so that compiled code can integrate them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from lqk.checks import Array, InputError

DEGREE = 16
TOLERANCE = 1e-13
LEAST_PROBES = 256
SPARE_PANELS = 50_000

_NODES = -np.cos(np.pi * np.arange(DEGREE + 1) / DEGREE)
_TO_SERIES = np.linalg.inv(chebvander(_NODES, DEGREE))

Sampler = Callable[[Array], Array]


def fit_panels(
    sample: Sampler, times: Array, name: str, floor: float = 0.0
) -> tuple[Array, list[Array]]:
    """Approximate a function by a Chebyshev series on each of as many panels as it needs.

    Parameters
    ----------
    sample : callable
        Takes K times and returns (K, entries) values. Each entry is resolved at its own scale.
    times : (N,) array
        Increasing, at least two. The function is probed between each pair of them, and on an even
        grid; a pulse that falls between all probes goes unseen. Panels split at these times by
        preference, so a jump at one of them need not be searched for.
    name : str
        What to call the function in an error.
    floor : float, optional
        An error to allow everywhere, relative to each entry's largest value.

    Returns
    -------
    edges : (P + 1,) array
    series : list of P arrays of shape (degree + 1, entries)
    """
    probes, gap = times[:-1] + 0.5 * np.diff(times), (times[-1] - times[0]) / LEAST_PROBES
    if np.diff(times).max() > gap:
        probes = np.union1d(probes, times[0] + gap * (np.arange(LEAST_PROBES) + 0.5))
    probed = sample(probes)
    least = floor * np.abs(probed).max(axis=0) + 1e-300
    edges, fitted = [times[0]], []
    pending = [(times[0], times[-1], False)]
    while pending:
        start, end, was_noise = pending.pop()
        width = end - start
        spacing = np.spacing(max(abs(start), abs(end), 1e-6 * (times[-1] - times[0])))
        if width <= 256 * spacing:
            edges.append(end)
            fitted.append(sample(np.array([start + 0.5 * width])))
            continue
        nodes, values, series = _interpolate(sample, start, end, spacing)

        first, last = np.searchsorted(probes, start, "right"), np.searchsorted(probes, end)
        near = slice(max(first - 1, 0), last + 1)
        scale = np.maximum(np.abs(values).max(axis=0), np.abs(probed[near]).max(axis=0))
        # A kink is resolved once its panel is too narrow to matter.
        allowed = TOLERANCE * scale * max(1.0, np.ptp(probes[near]) / width) + least
        noise = allowed + _rounding(nodes, values, spacing)
        error = np.abs(series[-3:]).max(axis=0)
        if last > first and (error <= noise).all():
            basis = chebvander((probes[first:last] - start) * (2 / width) - 1, DEGREE)
            error = np.maximum(error, 0.1 * np.abs(basis @ series - probed[first:last]).max(axis=0))
        is_noise = bool((error <= noise).all())
        if (error <= allowed).all() or (is_noise and was_noise):
            edges.append(end)
            fitted.append(values[:1] if (values == values[0]).all() else series)
            continue

        if len(fitted) > SPARE_PANELS + 50 * len(times):
            raise InputError(
                f"{name} must be piecewise smooth in t; {len(fitted):,} polynomial pieces "
                f"reached only t = {start:.6g}"
            )
        inside = times[np.searchsorted(times, start, "right") : np.searchsorted(times, end)]
        if (corner := _corner(nodes, values, error / noise)) is not None:
            middle = corner
        elif len(inside) and not is_noise:
            middle = inside[len(inside) // 2]
        else:
            middle = _split(sample, nodes, values, 1 / (scale + 1e-300), spacing)
        pending += [(middle, end, is_noise), (start, middle, is_noise)]
    return np.array(edges), fitted


def _interpolate(
    sample: Sampler, start: float, end: float, spacing: float
) -> tuple[Array, Array, Array]:
    """Return nodes, values and series. The end nodes sit just inside, clear of a jump there."""
    width = end - start
    nodes = start + 0.5 * width * (1 + _NODES)
    nodes[0], nodes[-1] = start + spacing, end - spacing
    values = sample(nodes)
    if spacing < 1e-15 * width:
        series = _TO_SERIES @ (values - values[0])
    else:  # Far from the origin, rounding has moved the nodes.
        basis = chebvander((nodes - start) * (2 / width) - 1, DEGREE)
        series = np.linalg.solve(basis, values - values[0])
    series[0] += values[0]
    return nodes, values, series


def _rounding(nodes: Array, values: Array, spacing: float) -> Array:
    """Bound the callable's own rounding error, which no splitting removes."""
    slopes = np.abs(np.diff(values, axis=0)) / np.diff(nodes)[:, None]
    size = np.abs(values).max(axis=0)
    # Single precision shows as trailing zero bits. Round numbers have them too, but many more.
    bits = np.bitwise_or.reduce(values.view(np.int64), axis=0)
    single = (bits % 2**29 == 0) & (bits % 2**33 != 0)
    steady = np.sort(slopes, axis=0)[DEGREE // 2]
    return 8 * spacing * steady + 2e-15 * size.max() + 3e-7 * size * single


def _corner(nodes: Array, values: Array, misfit: Array) -> float | None:
    """Return where two straight stretches of the worst entry meet, as in an interpolated table."""
    entry = values[:, np.argmax(misfit)]
    slopes = np.diff(entry) / np.diff(nodes)
    bends, turns = np.abs(np.diff(slopes)), slopes[3:-1] - slopes[1:-3]
    for k in np.flatnonzero(bends[:-3] + bends[3:] < 1e-6 * np.abs(turns)) + 2:
        share = (slopes[k + 1] - slopes[k]) / turns[k - 2]
        if 0 <= share <= 1:
            return float(nodes[k] + share * (nodes[k + 1] - nodes[k]))
    return None


def _split(sample: Sampler, nodes: Array, values: Array, weights: Array, spacing: float) -> float:
    """Return the time of a jump if bisection finds one, and the middle of the panel otherwise."""
    changes = (np.abs(np.diff(values, axis=0)) * weights).max(axis=1)
    k = int(np.argmax(changes / np.diff(nodes)))
    low, high, below, above = nodes[k], nodes[k + 1], values[k], values[k + 1]
    change = changes[k]
    while high - low > spacing:
        middle = low + 0.5 * (high - low)
        value = sample(np.array([middle]))[0]
        left, right = (
            (np.abs(value - below) * weights).max(),
            (np.abs(above - value) * weights).max(),
        )
        if not max(left, right) > 0.75 * change:
            return float(nodes[DEGREE // 2])
        if left > right:
            high, above, change = middle, value, left
        else:
            low, below, change = middle, value, right
    # The two are neighbouring floats. Whether the test was t > c or t >= c, c is the rounder.
    return min(float(high), float(low), key=lambda t: len(repr(t)))

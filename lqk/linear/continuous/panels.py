"""Piecewise polynomial copies of callables of time, so that compiled code can integrate them."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from lqk.checks import Array, InputError

from .misfit import examine, place_nodes

LEAST_PROBES = 256
SPARE_PANELS = 50_000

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
    origin, finish, gaps = float(times[0]), float(times[-1]), times[1:] - times[:-1]
    probes, span = times[:-1] + 0.5 * gaps, finish - origin
    if gaps.max() > span / LEAST_PROBES:
        probes = np.union1d(probes, origin + span / LEAST_PROBES * (np.arange(LEAST_PROBES) + 0.5))
    probed = np.ascontiguousarray(sample(probes))
    least = 1e-300 + (floor * np.abs(probed).max(axis=0) if floor else np.zeros(probed.shape[1]))
    limit = SPARE_PANELS + 50 * len(times)

    def attempt(start: float, end: float, spacing: float) -> tuple[Array, Array, tuple]:
        first, last = int(probes.searchsorted(start, "right")), int(probes.searchsorted(end))
        nodes, values, unknown = place_nodes(start, end, spacing, probes, probed, first, last)
        values[unknown] = sample(nodes[unknown])
        found = examine(start, end, spacing, nodes, values, probes, probed, first, last, least)
        return nodes, values, found

    def rough_throughout() -> bool:
        """Return whether spot checks already show that the limit would be passed."""
        spacing = math.ulp(max(abs(origin), abs(finish)))
        width, starts = max(0.5 * span / limit, 256 * spacing), origin + span * np.arange(8) / 8.3
        verdicts = (attempt(t, min(t + width, finish), spacing)[2] for t in starts.tolist())
        return not any(is_noise for _, _, is_noise, _, _ in verdicts)

    edges, fitted, patience = [origin], [], min(1_000, limit)
    pending = [(origin, finish, False)]
    while pending:
        start, end, was_noise = pending.pop()
        width, spacing = end - start, math.ulp(max(abs(start), abs(end), 1e-6 * span))
        if width <= 256 * spacing:
            edges.append(end)
            fitted.append(sample(np.array([start + 0.5 * width])))
            continue
        nodes, values, (series, resolved, is_noise, corner, scales) = attempt(start, end, spacing)
        if resolved or (is_noise and was_noise):
            edges.append(end)
            fitted.append(series)
            continue

        if len(fitted) > patience:
            if patience == limit or rough_throughout():
                raise InputError(
                    f"{name} must be piecewise smooth in t, in at most {limit:,} pieces; "
                    f"{len(fitted):,} reached only t = {start:.6g}"
                )
            patience = limit
        inside = times[times.searchsorted(start, "right") : times.searchsorted(end)]
        if not math.isnan(corner):
            middle = corner
        elif len(inside) and not is_noise:
            middle = float(inside[len(inside) // 2])
        else:
            middle = _split(sample, nodes, values, 1 / (scales + 1e-300), spacing)
        pending += [(middle, end, is_noise), (start, middle, is_noise)]
    return np.array(edges), fitted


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
            return float(nodes[0] + 0.5 * (nodes[-1] - nodes[0]))
        if left > right:
            high, above, change = middle, value, left
        else:
            low, below, change = middle, value, right
    # The two are neighbouring floats. Whether the test was t > c or t >= c, c is the rounder.
    return min(float(high), float(low), key=lambda t: len(repr(t)))

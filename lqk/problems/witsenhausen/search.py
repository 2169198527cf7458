"""The search for a first stage: Newton's method from a few starts, with treads added as needed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lqk.checks import Array

from .classics import best_affine
from .newton import descend
from .treads import NORMS, TreadCost, Treads

DEVIATIONS = 7  # the treads cover this many standard deviations on each side
TOLERANCE = 1e-12
# A ripple on the identity grows fastest at this period, and treads only widen from there.
SHORTEST_PERIOD = np.pi * np.sqrt(2)


def search(k: float, sigma: float) -> TreadCost:
    """Refine staircases with a tread through 0, with a jump at 0, and with neither."""
    period, end, affine = best_period(k), DEVIATIONS * sigma, best_affine(k, sigma)
    results = [refine(_staircase(k, end, period, phase), k, sigma) for phase in (0.5, 0.0, 0.25)]
    # Where those gain little, a narrow state may do better with treads in its tails alone.
    if sigma < 5 and min(result.value for result in results) > 0.99 * affine.cost:
        cuts = sigma * np.arange(1.5, 5)
        starts = [_affine_between_stairs(k, end, period, affine.gain, cut) for cut in cuts]
        tails = min((refine(start, k, sigma) for start in starts), key=lambda cost: cost.value)
        # A tread that has formed in one tail alone can pay far more with its mirror image.
        results += [*(refine(_mirrored(tails.treads, sign), k, sigma) for sign in (-1, 1)), tails]
    lowest = min(result.value for result in results)
    return next(result for result in results if result.value <= lowest + 20 * TOLERANCE)


def best_period(k: float) -> float:
    """The width of the treads of the best even staircase, for a state that spans many of them."""
    costs = {
        period: TreadCost(_staircase(k, 4 * period, period, 0.25), k, period).value
        for period in SHORTEST_PERIOD * 1.1 ** np.arange(1, 13)
    }
    return min(costs, key=costs.__getitem__)


def refine(treads: Treads, k: float, sigma: float) -> TreadCost:
    """Descend, then split rough treads and add outer ones for as long as that pays."""
    best = descend(TreadCost(treads, k, sigma), TOLERANCE)
    for _ in range(6):
        richer = _with_outer_treads(_with_rough_treads_split(best))
        if richer is best:
            break
        before, best = best.value, min(best, descend(richer, TOLERANCE), key=lambda c: c.value)
        if before - best.value < 100 * TOLERANCE:
            break
    return best


def read_treads(function: Callable[[Array], Array], sigma: float) -> Treads:
    """Fit treads to any first stage, with an edge wherever it is steepest."""
    end, step = DEVIATIONS * sigma, 0.01
    x = np.linspace(-end, end, int(2 * end / step) + 2)
    rise = np.abs(np.diff(function(x)))
    reach = int(SHORTEST_PERIOD / 2 / step)
    nearby = sliding_window_view(np.pad(rise, reach), 2 * reach + 1)
    steepest = (nearby.argmax(axis=1) == reach) & (rise > 1.5 * nearby.mean(axis=1))
    edges = np.r_[-end, (x[:-1] + x[1:])[steepest] / 2, end]
    return Treads.fit(function, edges)


def tread_slope(k: float) -> float:
    """The best slope for a tread that the second stage takes to be flat."""
    return k**2 / (1 + k**2)


def _staircase(k: float, end: float, period: float, phase: float) -> Treads:
    """Even treads on [-end, end], with a jump at `phase` periods from 0."""

    def state(x: Array) -> Array:
        centre = (np.floor(x / period - phase) + phase + 0.5) * period
        return centre + tread_slope(k) * (x - centre)

    jumps = (np.arange(-(end // period) - 1, end // period + 1) + phase) * period
    return Treads.fit(state, np.r_[-end, jumps[np.abs(jumps) < 0.95 * end], end])


def _affine_between_stairs(k: float, end: float, period: float, gain: float, cut: float) -> Treads:
    """`gain * x` on [-cut, cut], and even treads beyond."""
    stairs = _staircase(k, end + period, period, cut / period % 1)

    def state(x: Array) -> Array:
        return np.where(np.abs(x) < cut, gain * x, np.sign(x) * stairs(np.abs(x)))

    edges = np.arange(cut % period, 0.95 * end, period)
    edges = edges[edges > min(1, cut / 2)]
    return Treads.fit(state, np.r_[-end, -edges[::-1], edges, end])


def _mirrored(treads: Treads, sign: int) -> Treads:
    """The odd function that agrees with the treads on the side of this sign."""
    edges = np.sort(sign * treads.breakpoints)
    edges = edges[edges > edges[-1] / 20]
    return Treads.fit(
        lambda x: sign * np.sign(x) * treads(sign * np.abs(x)), np.r_[-edges[::-1], edges]
    )


def _with_rough_treads_split(cost: TreadCost) -> TreadCost:
    treads, edges = cost.treads, cost.treads.breakpoints
    rough = cost.masses * (treads.coefficients**2 * NORMS)[:, -2:].sum(axis=1) > 1e4 * TOLERANCE
    rough &= np.diff(edges) > 1
    return TreadCost(treads.split(rough), cost.k, cost.sigma) if rough.any() else cost


def _with_outer_treads(cost: TreadCost) -> TreadCost:
    """On each side, cut the outermost tread short and add another, where that gains the most.

    Descent alone cannot do this: the second stage ignores a state that is never used.
    """
    k, sigma = cost.k, cost.sigma
    for sign in (-1, 1):
        treads = cost.treads
        edges = treads.breakpoints
        jumps = edges[np.abs(treads(edges + 0.25) - treads(edges - 0.25)) > 1]
        nearest = np.max(sign * jumps + 2, initial=sigma)
        cuts = np.arange(nearest, 0.95 * edges[-1], max(1.0, sigma / 3))
        trials = [
            TreadCost(_with_tread(treads, sign * cut, sign * (cut + lift), k), k, sigma)
            for cut in cuts
            for lift in (0.5, 2.5)
        ]
        cheapest = min(trials, key=lambda trial: trial.value, default=cost)
        if cheapest.value < cost.value - TOLERANCE:
            cost = cheapest
    return cost


def _with_tread(treads: Treads, cut: float, level: float, k: float) -> Treads:
    """The treads, with a new one at `level` from `cut` outwards."""

    def state(x: Array) -> Array:
        return np.where(x / cut > 1, level + tread_slope(k) * (x - level), treads(x))

    ends, inner = treads.breakpoints[[0, -1]], treads.breakpoints[1:-1]
    return Treads.fit(state, np.sort(np.r_[ends, inner[inner / cut < 0.99], cut]))

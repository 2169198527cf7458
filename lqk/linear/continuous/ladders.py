"""Doubling for a varying system that is far faster than its coefficients change.

The step of a fixed length is a smooth function of where it starts, even if the system is stiff. So
it is kept as a Chebyshev series, and composed with its own shift to give the step twice as long.
A ladder is the series for one short length and its doublings, its rungs, on part of a panel.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from lqk.checks import Array

from .scattering import compose_pairs

NODES = chebpts1(40)
TOLERANCE = 1e-13

_TO_SERIES = np.linalg.inv(chebvander(NODES, len(NODES) - 1))


def rungs_above(shortest: Array, levels: int, weights: Array) -> Array:
    """Return the rungs that their series resolve, and at least one, as (rungs, terms, 4 n²).

    The first is 1 / 2**levels of the ladder's width. A rung's series is over the starts at which
    it fits within that width, and `shortest` holds the first one's steps at the NODES of those.
    """
    terms, n = len(NODES), shortest.shape[-1]
    rungs = np.empty((levels, terms, 4 * n * n))
    with np.errstate(all="ignore"):
        rungs[0] = _TO_SERIES @ shortest.reshape(terms, -1)
        for level in range(levels - 1):
            halves = (_halves(levels - level) @ rungs[level]).reshape(2, terms, 4, n, n)
            rungs[level + 1] = _TO_SERIES @ compose_pairs(halves).reshape(terms, -1)
        resolved = _resolved(rungs.reshape(levels, terms, 4, n, n), weights[:n])
    return rungs[: max(np.logical_and.accumulate(resolved).sum(), 1)]


@cache
def _halves(halvings: int) -> Array:
    """Evaluate a rung's series where each half of the next rung starts, for each of the NODES."""
    share = 0.5**halvings
    starts = (1 - 2 * share) * (1 + NODES)
    return chebvander(np.r_[starts, starts + 2 * share] / (1 - share) - 1, len(NODES) - 1)


def _resolved(rungs: Array, weights: Array) -> Array:
    """Flag the rungs whose series end below the TOLERANCE, or level off at their rounding error."""
    doublings = np.exp2(np.arange(len(rungs)))
    shares = (0.5 ** len(rungs) * doublings)[:, None, None]
    scales = np.abs(rungs[:, :4]).max(axis=1)
    roots = np.sqrt(scales.diagonal(0, 2, 3))
    roots[:, 0] = np.sqrt(np.minimum(scales[:, 3, 0], 1))
    natural = roots[..., None] * roots[..., None, :]
    natural[:, 0] = (natural[:, 0] + shares) * weights / weights[:, None]
    natural[:, 3] = shares
    errors = (np.abs(rungs[:, -12:]) / (scales + natural + 1e-300)[:, None]).max(axis=(2, 3, 4))
    before, last = errors[:, :4].max(axis=1), errors[:, -4:].max(axis=1)
    return (last <= TOLERANCE) | ((last <= 1e-15 * doublings) & (last > 0.1 * before))

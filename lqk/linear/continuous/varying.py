"""Steps of a Hamiltonian system whose matrix is a piecewise polynomial of time."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from lqk.checks import Array

from . import scattering, taylor
from .compiling import Indices

GAUSS_STAGES = 8
_BATCH_ENTRIES = 32_768  # of the fundamental matrices held at a time, so that they stay in cache


class Panels(NamedTuple):
    """A Hamiltonian matrix that is a sum of constant matrices times scalar curves on each panel.

    Time on a panel is mapped to [-1, 1], and the matrices are scaled to match.

    Attributes
    ----------
    edges : (P + 1,) array
    matrices, curves, norms : arrays
        A row for each term: its flat matrix, its curve's Chebyshev series, and the matrix's norm.
        The first curve of each panel is 1.
    firsts : (P + 1,) array
        The row of each panel's first term.
    weights : (P, 2n) array
        The units in which the norms are taken.
    reach : (P,) array
        The longest Taylor step on each panel.
    """

    edges: Array
    matrices: Array
    curves: Array
    norms: Array
    firsts: Indices
    weights: Array
    reach: Array

    def steps(self, starts: Array, ends: Array) -> Array:
        """Return the (3, K, n, n) steps: by Taylor series, or by collocation where that is less."""
        n = self.weights.shape[1] // 2
        steps, running = np.empty((3, len(starts), n, n)), np.empty((4, n, n))
        # Collocation on a graded mesh costs about as much as this many Taylor steps.
        worth = 200 * min(n, 16)
        capacity = max(_BATCH_ENTRIES // (2 * n) ** 2, 64)
        intervals = self.edges, self.firsts, self.reach, starts, ends
        terms = self.matrices, self.curves, self.norms, self.firsts, self.weights, self.reach
        cursor = np.array([0, 0, -1, 0])
        while cursor[0] < len(starts):
            labels, spans = taylor.cut(*intervals, cursor, worth, capacity)
            if short := len(labels) - int(labels[-1, 3] < 0):
                flows = taylor.short_flows(*terms, labels[:short], spans[:short])
                scattering.append_flows(steps, running, flows, labels, self.weights)
            if short < len(labels):
                index, panel, opens, _ = labels[-1].tolist()
                rows = slice(*self.firsts[panel : panel + 2])
                own = self.matrices[rows], self.curves[rows], self.weights[panel], _gauss_rule()
                step = scattering.stiff_step(*own, self.reach[panel], *spans[-1], worth)
                if len(step):
                    scattering.append_step(steps, running, step, index, opens)
                else:
                    cursor[:] = index, panel, 0, 1
        return steps


@cache
def _gauss_rule() -> Array:
    """Return rows of node, weight and Runge-Kutta matrix, on [0, 1]."""
    nodes, weights = legendre.leggauss(GAUSS_STAGES)
    cardinal = np.linalg.inv(legendre.legvander(nodes, GAUSS_STAGES - 1))
    integrals = legendre.legval(nodes, legendre.legint(cardinal, lbnd=-1)).T
    return np.ascontiguousarray(np.c_[nodes + 1, weights, integrals] / 2)

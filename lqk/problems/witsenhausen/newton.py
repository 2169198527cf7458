"""The polish: Newton's method on polynomial treads whose edges are free."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dposv

from lqk.checks import Array

from .treads import NORMS, TERMS, TreadCost, Treads

LONGEST_MOVE = 1.5  # in units of the sensor noise, beyond which the quadratic model means nothing
NARROWEST = 0.05


def descend(cost: TreadCost, tolerance: float, iterations: int = 150) -> TreadCost:
    """Take damped Newton steps until they gain less than `tolerance`."""
    damping, quiet = 0.1 * cost.k**2, 0
    for _ in range(iterations):
        gradient, hessian = cost.derivatives()
        scale = _scales(cost)
        gradient, hessian = gradient[1:-1] * scale, hessian[1:-1, 1:-1] * scale * scale[:, None]
        while True:
            step, indefinite = dposv(hessian + damping * np.eye(len(scale)), -gradient)[1:]
            if not indefinite and np.abs(step * scale).max() <= LONGEST_MOVE:
                trial = TreadCost(_moved(cost.treads, step * scale), cost.k, cost.sigma)
                if trial.value <= cost.value + 0.01 * tolerance:
                    break
            damping *= 4
            if damping > 1e6:
                return cost
        quiet = quiet + 1 if cost.value - trial.value < tolerance else 0
        cost, damping = trial, max(damping / 5, 1e-7 * cost.k**2)
        if quiet == 3:
            break
    return cost


def _scales(cost: TreadCost) -> Array:
    """Weigh each parameter by its tread's probability, so that the tails move like the centre."""
    mass = cost.masses
    edge = np.minimum(mass, np.roll(mass, -1))
    return np.c_[mass[:, None] * NORMS, edge].ravel()[:-1] ** -0.5


def _moved(treads: Treads, step: Array) -> Treads:
    """Apply a step, dropping any tread that it squeezes shut or pushes off the end."""
    moves = np.r_[step, 0].reshape(-1, TERMS + 1)
    first, last = treads.breakpoints[[0, -1]]
    edges = treads.breakpoints + np.r_[0, moves[:, -1]]
    edges = np.maximum.accumulate(np.clip(edges, first, last))
    kept = np.diff(edges) > NARROWEST * min(1, last / 7)
    edges = np.r_[first, edges[1:][kept][:-1], last]
    return Treads(edges, (treads.coefficients + moves[:, :-1])[kept])

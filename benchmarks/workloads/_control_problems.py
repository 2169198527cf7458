"""Control problems for the workloads and the peers, as keyword arguments of `solve_lq`."""

from typing import Any

import numpy as np

import lqk


def bryson_denham(limit: float) -> dict[str, Any]:
    return {
        "A": np.array([[0.0, 1], [0, 0]]),
        "B": np.array([[0.0], [1]]),
        "horizon": (0, 1),
        "x0": [0, 1],
        "waypoints": [lqk.Waypoint(1, np.eye(2), [0, -1])],
        "constraints": [lqk.PathConstraint([[1, 0]], upper=limit)],
    }


def pendulum() -> dict[str, Any]:
    """The example of Aubin-Frankowski, arXiv 2011.02196."""
    return {
        "A": np.array([[0.0, 1, 0], [-10, 0, 1], [0, 0, 0]]),
        "B": np.array([[0.0], [0], [1]]),
        "R": np.array([[1e-6]]),
        "horizon": (0, 1),
        "x0": [0.5, 0, 0],
        "terminal_linear": [0, -1, 0],
        "waypoints": [lqk.Waypoint(1 / 3, [[1, 0, 0]], [0.5]), lqk.Waypoint(1, [[1, 0, 0]], [0])],
        "constraints": [lqk.PathConstraint([[0, 1, 0], [0, 0, 1]], [-3, -10], [np.inf, 10])],
    }


def chain(seed: int, masses: int = 6, duration: float = 10) -> dict[str, Any]:
    """Masses on random springs, pushed at both ends, whose travel and speed are bounded there."""
    rng = np.random.default_rng(seed)
    springs = rng.uniform(0.7, 1.3, masses + 1)
    stiffness = np.diag(springs[:-1] + springs[1:])
    stiffness -= np.diag(springs[1:-1], 1) + np.diag(springs[1:-1], -1)
    one, states = np.eye(masses), np.eye(2 * masses)
    start = rng.uniform(0.5, 1, masses) * rng.choice([-1, 1], masses)
    start[[0, -1]] *= 0.2
    limits = np.array([0.3, 0.3, 0.25, 0.25])
    ends = states[[0, masses - 1, masses, -1]]
    return {
        "A": np.block([[0 * one, one], [-stiffness, -0.02 * one]]),
        "B": states[:, [masses, -1]],
        "Q": states,
        "horizon": (0, duration),
        "x0": np.r_[start, np.zeros(masses)],
        "constraints": [lqk.PathConstraint(ends, -limits, limits)],
    }

"""Long chains of states, whose far variances over a short step are too small to have digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import lqk
from tests.continuous.systems import masses, rod


def riccati(F, noise, information, Pi, duration):
    steps, n = int(8 * duration) + 1, len(F)
    flow = expm(np.block([[F, noise], [information, -F.T]]) * duration / steps)
    for _ in range(steps):
        X, P = np.split(flow @ np.r_[Pi, np.eye(n)], 2)
        Pi = np.linalg.solve(P.T, X.T)
    return Pi


@pytest.mark.parametrize("plant", [rod(31), masses(15), masses(24)], ids=["rod", "15", "24"])
@pytest.mark.parametrize("sensed", [0, -1])
@pytest.mark.parametrize("varies", [False, True])
def test_the_flow_and_the_kernel_match_short_exact_steps(plant, sensed, varies):
    (F, G), one = plant, np.eye(len(plant[0]))
    H, times = one[[sensed]], [0.1, 3, 20]
    system = lqk.LinearSystem((lambda t: F) if varies else F, G, H, R=0.1, Pi0=one)
    flows, kernel = (
        lqk.linear.RiccatiFlows(system, (0, 100)),
        lqk.TrajectoryKernel(system, (0, 100)),
    )
    for t, found in zip(times, flows.Pi(times), strict=True):
        Pi = riccati(F, G @ G.T, 10 * H.T @ H, one, t)
        Sigma = riccati(F.T, 10 * H.T @ H, G @ G.T, 0 * F, 100 - t)
        assert_allclose(found, Pi, atol=1e-11)
        assert_allclose(kernel(t, t), np.linalg.solve(one + Pi @ Sigma, Pi), atol=1e-11)

"""The paper's runs, against cost histories computed apart from this library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lqk
from benchmarks.workloads._paper import samples
from lqk.problems import example5, witsenhausen

EXAMPLE5 = [
    294.970293371319,
    290.556704516926,
    266.718698536972,
    256.615637314805,
    251.947584734452,
]
WITSENHAUSEN = {
    "identity": [1.0159978463, 1.0081081151, 0.9802634829, 0.7511525575, 0.4938864884],
    "zero": [1.0140000352, 1.0072612074, 0.9863869929, 0.9754449983, 0.9734784571],
}


@pytest.mark.parametrize("centers", [None, 10, 1000])
def test_example5(centers):
    result = lqk.minimize(example5.problem(centers), lqk.DiscreteGradient(0.005), iterations=50)
    assert_allclose(result.costs[[0, 1, 10, 25, 50]], EXAMPLE5, rtol=0, atol=1e-9)
    assert (result.nit, result.success, result.converged) == (50, True, False)


@pytest.mark.parametrize(("rate", "cost"), [(0.005, 251.8981), (0.1, 284.56), (10, 1.81e130)])
def test_example5_by_gradient_descent(rate, cost):
    result = lqk.minimize(example5.problem(), lqk.GradientDescent(rate), iterations=50)
    assert result.fun == pytest.approx(cost, rel=1e-3 if rate == 10 else 2e-6)


def test_example5_converges_to_the_lowest_known_minimum():
    result = lqk.minimize(example5.problem(), lqk.DiscreteGradient(0.2), 1000, tol=1e-15)
    assert result.converged
    assert result.nit < 100
    assert result.fun == pytest.approx(249.668749241845, abs=1e-10)


@pytest.mark.parametrize("start", WITSENHAUSEN)
def test_witsenhausen(start):
    problem = witsenhausen.problem(samples=samples(), start=start)
    result = lqk.minimize(problem, lqk.DiscreteGradient(1.0), iterations=500)
    assert_allclose(result.costs[[0, 1, 10, 100, 500]], WITSENHAUSEN[start], rtol=0, atol=1e-9)
    assert problem.cost(result.functions) == pytest.approx(result.fun, abs=1e-13)


@pytest.mark.parametrize(
    ("kernel", "error"),
    [(lqk.Gaussian(), 1e-10), (lqk.Matern(), 1e-6), (lambda a, b: 1 / (1 + (a - b) ** 2), 1e-9)],
)
def test_equation_11_tends_to_the_exact_route(kernel, error):
    def cost(centers):
        problem = witsenhausen.problem(sigma=2, n_mc=80, kernel=kernel, centers=centers)
        return lqk.minimize(problem, lqk.DiscreteGradient(1.0), iterations=5).fun

    gaps = np.abs(np.array([cost(10), cost(40), cost(400)]) - cost(None))
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < error

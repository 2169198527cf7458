"""Losses and kernels whose digits cancel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lqk

RNG = np.random.default_rng(0)
X = np.sort(RNG.uniform(0, 10, 60))
Y = np.sin(X) + 0.1 * RNG.normal(size=60)
GRAM, PENALTY = np.exp(-((X[:, None] - X) ** 2)), 0.1
OPTIMUM = PENALTY * Y @ np.linalg.solve(GRAM + PENALTY * np.eye(60), Y)


def on_baseline(baseline, loss):
    y = baseline + Y
    return lqk.Problem(lqk.Gaussian(), X, lambda h: loss(h, y), PENALTY, offset=lambda x: baseline)


@pytest.mark.parametrize("solver", [lqk.LBFGS(), lqk.Armijo(1.0)])
@pytest.mark.parametrize("baseline", [30, 1000])
def test_terms_that_cancel_in_the_loss_do_not_spoil_its_derivative(solver, baseline):
    problem = on_baseline(baseline, lambda h, y: h * h - 2 * h * y + y * y)
    assert lqk.minimize(problem, solver, 1000).fun == pytest.approx(OPTIMUM, rel=1e-6)


@pytest.mark.parametrize("tol", [None, 1e-9])
@pytest.mark.parametrize("baseline", [0, 1e2, 1e5, 1e9])
def test_a_run_that_rounding_holds_up_is_not_called_converged(baseline, tol):
    problem = on_baseline(baseline, lambda h, y: (h - y) ** 2)
    result = lqk.minimize(problem, lqk.DiscreteGradient(0.5), 400, tol=tol)
    assert result.converged == (result.fun < OPTIMUM * (1 + 1e-6)) == (baseline < 1e3)
    assert result.converged or "baseline" in result.message


@pytest.mark.parametrize("loss", [np.square, lambda r: np.log(np.cosh(r))])
def test_a_cost_that_falls_to_zero_converges_and_restarts(loss):
    problem = lqk.Problem(lqk.Gaussian(), X[::10], lambda h: loss(h - Y[::10]))
    solver = lqk.DiscreteGradient(1.0)
    first = lqk.minimize(problem, solver, 500)
    again = lqk.minimize(problem, solver, 5, start=first.functions)
    assert first.converged and again.success and again.fun <= 1e-9
    assert lqk.minimize(problem, solver, 5, resume=again).success


def test_a_small_term_of_a_sum_is_not_lost_beside_a_large_one(tmp_path):
    seconds, kernel = 1.7e9 + 86400 * X, lqk.Linear() + lqk.Gaussian(86400)
    rest = GRAM + 1 + PENALTY * np.eye(60)  # The term x x' goes by Sherman and Morrison's formula.
    a, b = np.linalg.solve(rest, [*zip(Y, seconds, strict=True)]).T
    optimum = PENALTY * (Y @ a - (seconds @ a) ** 2 / (1 + seconds @ b))
    problem = lqk.Problem(kernel, seconds, lambda h: (Y - h) ** 2, PENALTY)
    solver = lqk.DiscreteGradient(lqk.cycle(*10.0 ** np.arange(-22, 1)))
    result = lqk.minimize(problem, solver, 23 * 20)
    assert result.fun == pytest.approx(optimum, rel=1e-4)
    lqk.save(tmp_path / "sum", result.functions)
    assert problem.cost(lqk.load(tmp_path / "sum")) == pytest.approx(result.fun, rel=1e-8)


def test_functions_of_such_a_sum_keep_their_inner_products():
    kernel = 1e7 * lqk.Linear() + lqk.Gaussian() + lqk.Matern()
    f, g = kernel.function(X[:30], Y[:30]), kernel.function(X[20:], Y[20:])
    confined = kernel.zero(X, centers=3) + kernel.section(5.0)
    assert_allclose(f(X), kernel(X, X[:30]) @ Y[:30], rtol=1e-12)
    assert f.inner(g) == pytest.approx(Y[:30] @ kernel(X[:30], X[20:]) @ Y[20:], rel=1e-12)
    assert f.inner(confined) == pytest.approx(f(5.0), rel=1e-12)


def test_a_cost_that_has_fallen_far_still_tells_problems_apart():
    def problem(penalty):
        kernel = lqk.Gaussian() + lqk.Linear(1e3, 1e6)
        return lqk.Problem(kernel, X, lambda h: (1013 + Y - h) ** 2, penalty)

    result = lqk.minimize(problem(0.1), lqk.LBFGS(), 200)
    assert lqk.minimize(problem(0.1), lqk.LBFGS(), 1, resume=result).fun <= result.fun
    with pytest.raises(lqk.InputError, match="another problem"):
        lqk.minimize(problem(1.0), lqk.LBFGS(), 1, resume=result)

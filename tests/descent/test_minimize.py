import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lqk
from lqk.problems import example5, witsenhausen

SOLVER, X = lqk.DiscreteGradient(0.1), np.arange(3.0)


def test_each_function_has_its_own_schedule():
    solver = lqk.DiscreteGradient((lqk.cycle(1, 1, 100), lambda n: 1 / (n + 1)))
    result = lqk.minimize(witsenhausen.problem(n_mc=100), solver, 4)
    assert_array_equal(result.rates, [[1, 1], [1, 1 / 2], [100, 1 / 3], [1, 1 / 4]])
    assert_allclose(-np.diff(result.costs), (result.step_norms**2 / result.rates).sum(axis=1), 1e-6)


@pytest.mark.parametrize("solver", [SOLVER, lqk.GradientDescent(0.01)])
def test_nfev_counts_every_pass(solver):
    calls = []
    problem = lqk.Problem(lqk.Gaussian(), X, lambda h: calls.append(1) or np.cos(h - X))
    calls.clear()
    assert lqk.minimize(problem, solver, 7).nfev == len(calls)


def test_the_stopping_test_spans_a_whole_cycle():
    result = lqk.minimize(example5.problem(), lqk.DiscreteGradient(lqk.cycle(1e-12, 0.1)), tol=1e-9)
    assert result.converged
    assert result.fun == pytest.approx(249.668749, abs=1e-5)


def test_a_stationary_start_has_converged():
    result = lqk.minimize(lqk.Problem(lqk.Gaussian(), X, np.square, 1.0), SOLVER, 3)
    assert result.converged
    assert_array_equal(result.costs, 0)


def test_the_callback_can_stop_the_run():
    def stop(n, iterate):
        if n == 2:
            raise StopIteration

    result = lqk.minimize(example5.problem(), SOLVER, callback=stop)
    assert (result.nit, result.status) == (2, "stopped")


@pytest.mark.parametrize("problem", [example5.problem(), witsenhausen.problem(n_mc=300)])
def test_divergence_is_a_result(problem):
    result = lqk.minimize(problem, lqk.GradientDescent(1e4), 500)
    assert (result.success, result.status) == (False, "diverged")
    assert np.isfinite(result.costs).all()


def test_a_start_stays_within_the_centres():
    problem, start = example5.problem([1.5, 4.5]), lqk.Gaussian().function([1.5, 4.5], [3, 3])
    assert lqk.minimize(problem, SOLVER, 2, start=start).functions[0].basis.size == 2
    with pytest.raises(lqk.InputError, match="span"):
        lqk.minimize(problem, SOLVER, start=lqk.Gaussian().section(3.0))


def test_a_loss_may_write_to_its_argument_or_reuse_its_result():
    buffer = np.empty(3)

    def loss(h):
        h -= X
        return np.square(h, out=buffer)

    careless, careful = (
        lqk.minimize(lqk.Problem(lqk.Gaussian(), X, f), SOLVER, 5)
        for f in (loss, lambda h: (h - X) ** 2)
    )
    assert_array_equal(careless.costs, careful.costs)


def test_an_offset_or_a_warp_may_write_to_its_argument():
    careless, careful = (
        lqk.minimize(lqk.Problem(lqk.Gaussian().on(f), X, np.cos, offset=f), SOLVER, 5)
        for f in (lambda x: np.sin(x, out=x), np.sin)
    )
    assert_array_equal(careless.costs, careful.costs)


def problem(**changes):
    return lqk.Problem(**{"kernel": lqk.Gaussian(), "points": X, "loss": np.cos, **changes})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: problem(loss=np.sum), "loss must return one value for each point"),
        (lambda: problem(loss=lambda h: h[:, None]), r"shape \(3, 1\)"),
        (lambda: problem(loss=lambda h: h * 1j), "real"),
        (lambda: problem(points=[]), "points"),
        (lambda: problem(points=[0, np.nan]), "points holds nan at index 1"),
        (lambda: problem(penalty=-1), "penalty"),
        (lambda: problem(weights=[1, 2]), "weights"),
        (lambda: problem(centers=0), "centers"),
        (lambda: problem(centers=10**9), "limited"),
        (lambda: problem(kernel=lqk.Gaussian), "kernel"),
        (lambda: problem(offset=lambda x: x[:2]), "offset"),
        (lambda: lqk.minimize(problem(loss=np.log), SOLVER), "finite at the start"),
        (lambda: lqk.minimize(problem(loss=lambda h: (h - h.mean() - X) ** 2), SOLVER), "alone"),
        (lambda: lqk.minimize(problem(), SOLVER, -1), "iterations"),
        (lambda: lqk.minimize(problem(), lqk.DiscreteGradient), "solver"),
        (lambda: lqk.minimize(problem(), lqk.DiscreteGradient((1, 2))), "one entry"),
        (lambda: lqk.minimize(problem(), lqk.DiscreteGradient(lambda n: -1)), "rate"),
        (lambda: lqk.minimize(problem(), SOLVER, start=np.sin), "Function"),
        (lambda: lqk.DiscreteGradient(np.nan), "rate"),
        (lambda: lqk.cycle(), "rate"),
        (lambda: lqk.Problem.from_functional(lambda h: h(X), lqk.Gaussian(), X), "one number"),
        (lambda: witsenhausen.problem(sigma=-5), "sigma"),
        (lambda: witsenhausen.problem(n_mc=0), "n_mc"),
        (lambda: witsenhausen.problem(n_mc=10**12), "n_mc is limited"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lqk.InputError, match=message):
        call()


def test_a_subclass_keeps_its_own_formula():
    class Taller(lqk.Gaussian):
        def gram(self, a, b):
            return 4 * super().gram(a, b)

    kernels = Taller(), 4 * lqk.Gaussian()
    mine, stock = (lqk.minimize(example5.problem(kernel=k), SOLVER, 5).fun for k in kernels)
    assert mine == pytest.approx(stock, rel=1e-10)


def test_a_careless_solver_is_told_and_does_no_harm():
    class Careless(lqk.descent.Cascade):
        def step(self, block, rate, state):
            block.function.coordinates[:] += 1
            return block.iterate

    problem = example5.problem()
    with pytest.raises(lqk.InputError, match=r"Careless\.step must return"):
        lqk.minimize(problem, Careless())
    assert problem.starts[0].norm() == 0

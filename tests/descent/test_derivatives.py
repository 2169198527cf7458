"""Definition 6, for the chain rule and for Gonzalez's derivative."""

import numpy as np
import pytest

import lqk
from lqk.problems import example5, witsenhausen
from lqk.rkhs import Independent

KERNEL, X = lqk.Gaussian(), np.linspace(0, 3, 7)
PROBLEMS = {
    "chain rule": example5.problem,
    "first of a cascade": lambda: witsenhausen.problem(n_mc=50),
    "vector": lambda: lqk.Problem(
        Independent(KERNEL, (1.0, 2.0)), X, lambda u: np.sin(u[:, 0] * u[:, 1] + X), 0.3
    ),
    "functional": lambda: lqk.Problem.from_functional(
        lambda h: np.cos(h.norm() ** 2) + h(1.2) * np.exp(h(h(2.0))), KERNEL, X
    ),
}


def shake(function, rng, size):
    noise = lqk.Function(function.basis, rng.standard_normal(function.basis.size))
    return function + size / noise.norm() * noise


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("seed", range(4))
def test_6a_and_6b(name, seed):
    problem, rng = PROBLEMS[name](), np.random.default_rng(seed)
    v, *others = (shake(start, rng, 1.0) for start in problem.starts)
    here, gradient = (v, *others), problem.gradient((v, *others))
    for size in (3.0, 1e-2, 1e-5, 1e-9, 0.0):
        s = shake(v, rng, size)
        derivative = problem.discrete_derivative(here, s)
        change = problem.cost((s, *others)) - problem.cost(here)
        assert derivative.inner(s - v) == pytest.approx(change, abs=1e-12, rel=1e-11)
        assert (derivative - gradient).norm() <= (30 * size + 1e-8) * (1 + gradient.norm())


def test_the_gradient_against_its_formula():
    x, y, h = example5.POINTS, example5.TARGETS, KERNEL.function([1.1, 7.0], [0.8, 1.0])
    exact = 2 * h + KERNEL.function(x, -2 * (y - np.sin(h(x))) * np.cos(h(x)))
    assert (example5.problem().gradient(h) - exact).norm() < 1e-9 * exact.norm()


def test_gonzalez_against_its_formula():
    v, s, k = KERNEL.function(X, np.sin(X)), KERNEL.function(X, np.cos(X)), KERNEL.section(X[2])
    problem = lqk.Problem.from_functional(lambda h: h(X[2]) ** 3, KERNEL, X)
    middle = 3 * ((v + s)(X[2]) / 2) ** 2 * k
    missing = s(X[2]) ** 3 - v(X[2]) ** 3 - middle.inner(s - v)
    exact = middle + missing / (s - v).norm() ** 2 * (s - v)
    assert (problem.discrete_derivative(v, s) - exact).norm() < 1e-8


def test_examples_3_and_4():
    v, s = KERNEL.function([0, 1], [1, -2]), KERNEL.function([0.5, 9], [3, 1])
    evaluation = lqk.Problem(KERNEL, [0.7], lambda h: h)
    squared_norm = lqk.Problem(KERNEL, [0.7], np.zeros_like, penalty=1)
    assert (evaluation.discrete_derivative(v, s) - KERNEL.section(0.7)).norm() < 1e-14
    assert (squared_norm.discrete_derivative(v, s) - (v + s)).norm() < 1e-14

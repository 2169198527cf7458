"""The fast route on long series: it agrees with the careful one, and knows when it cannot."""

import tracemalloc

import numpy as np
import pytest

import lqk
from lqk.linear import damped_oscillator, integrated_random_walk, matern, random_walk
from lqk.linear.sampled.passes import Passes
from tests.sampled.dense import distance

RNG = np.random.default_rng(0)
TIMES = RNG.exponential(0.25, 3000).cumsum()
DENSE = RNG.normal(size=(6, 6)) / 3 - np.eye(6)
CYCLES = damped_oscillator(3, 0.1) + damped_oscillator(7, 2.0)
SYSTEMS = {
    "oscillators": CYCLES + damped_oscillator(1, 1.0),
    "dense": lqk.LinearSystem(DENSE, RNG.normal(size=6), RNG.normal(size=(3, 6)), Pi0="stationary"),
    "unstable": lqk.LinearSystem(DENSE + np.eye(6), H=RNG.normal(size=(3, 6)), Pi0=1),
    "diffuse": integrated_random_walk(0.01) + CYCLES,
    "wide": integrated_random_walk(0.01, Pi0=1e14) + CYCLES,
    "padded": random_walk(0.1) + CYCLES,
    "defective": matern(2.5, 2.0),
}


def smoothed(system, times=TIMES, noise=0.1):
    rng, p = np.random.default_rng(1), len(system.H)
    y = rng.normal(size=(len(times), p))
    y[rng.random(y.shape) < 0.1] = np.nan
    posterior = lqk.smooth(system, times, y, noise * (1 + np.eye(p)))
    careful = Passes(posterior._samples, smoothing=True, careful=True)
    assert distance(careful.smoothed(), posterior) < 1e-9
    assert posterior.log_likelihood == pytest.approx(careful.log_likelihood, rel=1e-11)
    np.testing.assert_allclose(posterior.filtered.cov[50:], careful.filtered().cov[50:], atol=1e-8)
    return posterior


@pytest.mark.parametrize("name", SYSTEMS)
def test_ordinary_models_take_the_fast_route(name):
    passes = smoothed(SYSTEMS[name])._passes
    assert passes.careful_rows < 200
    assert passes.dynamics.blocks.F.shape[1] == (3 if name == "defective" else 2)


def test_the_fast_route_gives_up_at_a_long_gap_in_a_trend():
    times = TIMES + 1e6 * (np.arange(3000) >= 500)
    assert 500 < smoothed(SYSTEMS["diffuse"], times)._passes.careful_rows < 1500


def test_the_fast_route_gives_up_on_nearly_exact_samples():
    assert smoothed(SYSTEMS["defective"], noise=1e-12)._passes.careful_rows == 3000


@pytest.mark.parametrize("scale", [1e-7, 1e3])
def test_units_and_time_origin_change_nothing_else(scale):
    times, y = np.round(TIMES * 1024) / 1024, np.sin(TIMES)
    plain = lqk.smooth(random_walk(0.1) + matern(1.5, 2.0), times, y, 0.1)
    system = random_walk(0.1 * scale**2) + matern(1.5, 2.0, scale**2)
    other = lqk.smooth(system, times + 2.0**31, y * scale, 0.1 * scale**2)
    np.testing.assert_allclose(other.mean / scale, plain.mean, atol=1e-11)
    np.testing.assert_allclose(other.cov / scale**2, plain.cov, atol=1e-11)
    assert other.log_likelihood + 2999 * np.log(scale) == pytest.approx(plain.log_likelihood)


def peak_memory(function, size, noise):
    arguments = SYSTEMS["oscillators"], np.arange(size) / 4, np.ones(size), np.full(size, noise)
    function(*arguments)
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_the_likelihood_needs_no_memory_that_grows():
    small, large = (peak_memory(lqk.log_likelihood, size, 0.1) for size in (40_000, 400_000))
    assert large < small + 10_000


@pytest.mark.parametrize("noise", [0.1, 0.0])
def test_smoothing_needs_little_more_memory_than_its_result(noise):
    assert peak_memory(lqk.smooth, 20_000, noise) < 2 * 20_000 * (6 + 36) * 8


@pytest.mark.parametrize("start", [[1.0, 0.0], [3.0, 1.0]])
@pytest.mark.parametrize("growth", [0.0, 0.2, 0.5])
def test_a_singular_prior_stays_singular_where_nothing_damps_it(growth, start):
    """The path is one unknown number times a known spiral, so the likelihood has a closed form."""
    times, y = np.arange(450) / 4, np.random.default_rng(1).normal(size=450)
    F, prior = [[growth, 2], [-2, growth]], np.outer(start, start)
    system = lqk.LinearSystem(F, H=[1, 0], Q=0, Pi0=prior)
    path = np.exp(growth * times) * (start[0] * np.cos(2 * times) + start[1] * np.sin(2 * times))
    precision = 1 + path @ path
    expected = -(450 * np.log(2 * np.pi) + np.log(precision) + y @ y - (path @ y) ** 2 / precision)
    assert lqk.log_likelihood(system, times, y, 1.0) == pytest.approx(expected / 2, rel=1e-11)


def test_a_known_start_does_not_hold_up_the_fast_route():
    assert smoothed(integrated_random_walk(0.01, Pi0=0) + CYCLES)._passes.careful_rows < 500

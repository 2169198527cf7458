"""Smoothing and likelihood at irregular times. Every side's time includes its discretisation."""

from functools import cache

import numpy as np
from scipy.linalg import expm

import lqk
from benchmarks.peers import Contest, Entrant, comparison
from benchmarks.workloads import _sampled_models as models


def _sizes(powers):
    return {f"n{n}_1e{power}": (n, 10**power) for n in powers for power in powers[n]}


# The peers that keep several (N, n, n) arrays set the largest N at each n.
SIZES = _sizes({2: (3, 6), 6: (3, 5), 20: (3, 4)})
GENERAL = _sizes({2: (3, 5), 6: (3, 5), 20: (3, 4)})
CELERITE = _sizes({2: (3, 5, 6), 6: (3, 6), 20: (3, 6)})
OTHER_MODELS = {
    "sensors_missing": lambda: models.samples(models.general(6, 3), 20_000, missing=0.2),
    "diffuse_trend": lambda: models.samples(models.trend(), 20_000, missing=0.05),
    "exact": lambda: models.samples(models.general(6), 20_000, noise=0.0),
}


# tinygp returns one variance a sample, not the state's covariance. "By inverse" is not its API.
@comparison(target={"statsmodels": 3.0, "dynamax": 3.0, "tinygp": 3.0}, variants=SIZES)
def oscillators(variant):
    """Mean and covariance for a sum of oscillators, with closed-form steps for the peers."""
    n, size = variant
    job = models.samples(models.oscillators(n), size)
    peers = {
        "statsmodels": lambda: _statsmodels(job, *_closed_form(job, np), smooth=True),
        "dynamax": _dynamax(job),
        **_tinygp(job),
    }
    return _smoothing_contest(job, peers)


@comparison(target=10.0, variants=GENERAL)
def general(variant):
    """Mean and covariance for a dense F."""
    job = models.samples(models.general(variant[0]), variant[1])
    return _smoothing_contest(job, {"expm + statsmodels": lambda: _by_expm(job, smooth=True)})


@comparison(target=None, variants=OTHER_MODELS)
def other(variant):
    """Mean and covariance with correlated sensors, gaps, a diffuse prior, or no noise."""
    job = variant()
    return _smoothing_contest(job, {"expm + statsmodels": lambda: _by_expm(job, smooth=True)})


@comparison(target=None)
def time_varying():
    """Mean and covariance for a time-varying F."""
    from scipy.integrate import solve_ivp

    job = models.samples(models.varying(), 5_000)
    starts, dt, W = job.times[:-1], np.diff(job.times), job.system.evaluate("GQG", [0.0])

    def slopes(s, flat):
        """All the steps at once, each on a clock that runs from 0 to 1, with a vectorised F."""
        A, Q = flat.reshape(2, -1, 2, 2)
        F = np.tile([[0.0, 1.0], [0.0, -0.3]], (len(dt), 1, 1))
        F[:, 1, 0] = -2.0 - np.sin(0.05 * (starts + s * dt))
        FQ = F @ Q
        return (dt[:, None, None] * np.array([F @ A, FQ + FQ.mT + W])).ravel()

    def peer():
        first = np.array([np.eye(2), np.zeros((2, 2))]).repeat(len(dt), axis=0).ravel()
        flow = solve_ivp(slopes, (0, 1), first, "DOP853", t_eval=[1], rtol=1e-10, atol=1e-12)
        return _statsmodels(job, *flow.y.reshape(2, -1, 2, 2), smooth=True)

    return _smoothing_contest(job, {"solve_ivp + statsmodels": peer}, reference=peer())


@comparison(target=10.0, variants=GENERAL)
def likelihood_general(variant):
    """Log-likelihood for a dense F."""
    job = models.samples(models.general(variant[0]), variant[1])
    expected = _by_expm(job, smooth=False)
    return Contest(
        ours=lambda: lqk.log_likelihood(**vars(job)),
        peers=_entrants(job, {"expm + statsmodels": lambda: _by_expm(job, smooth=False)}),
        error=lambda value: abs(value / expected - 1),
        tolerance=1e-9,
    )


@comparison(target=1.0, variants=CELERITE)
def likelihood_oscillators(variant):
    """Log-likelihood for a sum of oscillators, which are celerite2's own models."""
    import celerite2

    n, size = variant
    job = models.samples(models.oscillators(n), size)
    quality, y = 1 / (2 * models.DAMPING), job.y.ravel()
    terms = [celerite2.terms.SHOTerm(sigma=1.0, rho=rho, Q=quality) for rho in models.periods(n)]
    process = celerite2.GaussianProcess(celerite2.terms.TermSum(*terms))

    def peer():
        process.compute(job.times, diag=models.NOISE, check_sorted=False)
        return process.log_likelihood(y)

    expected = peer()
    return Contest(
        ours=lambda: lqk.log_likelihood(job.system, job.times, y, models.NOISE),
        peers={"celerite2": peer},
        error=lambda value: abs(value / expected - 1),
        tolerance=1e-9,
    )


@comparison(target=None, variants={"1e3": 1_000, "1e5": 100_000})
def likelihood_in_a_fit(variant):
    """Log-likelihood for three oscillators, with the model built anew as a fit must."""
    from celerite2 import GaussianProcess, terms

    job, periods = models.samples(models.oscillators(6), variant), models.periods(6)

    def ours():
        system = sum(lqk.linear.damped_oscillator(period, models.DAMPING) for period in periods)
        return lqk.log_likelihood(system, job.times, job.y, models.NOISE)

    def peer():
        parts = [terms.SHOTerm(sigma=1.0, rho=rho, Q=0.5 / models.DAMPING) for rho in periods]
        process = GaussianProcess(terms.TermSum(*parts))
        process.compute(job.times, diag=models.NOISE, check_sorted=False)
        return process.log_likelihood(job.y.ravel())

    expected = peer()
    return Contest(ours, {"celerite2": peer}, lambda value: abs(value / expected - 1), 1e-9)


def _entrants(job, peers):
    """Time a run that takes around a second only once. The set-up has imported and compiled all."""
    once = job.times.size * len(job.system.H[0]) >= 100_000
    return {name: Entrant(call, once=once) for name, call in peers.items()}


def _smoothing_contest(job, peers, reference=None):
    """Judge the output's mean and variance, which is all that tinygp gives, against statsmodels."""
    h = job.system.H[0]

    def output(result):
        mean, cov = map(np.asarray, result)
        return np.array([mean, cov] if mean.ndim == 1 else [mean @ h, cov @ h @ h])

    expected = output(reference or peers.get("statsmodels", lambda: _by_expm(job, smooth=True))())
    return Contest(
        ours=Entrant(lambda: lqk.smooth(**vars(job)), read=lambda p: (p.mean, p.cov)),
        peers=_entrants(job, peers),
        error=lambda result: abs(output(result) - expected).max(),
        tolerance=1e-6,  # dynamax adds 1e-9 to each matrix that it solves with
    )


def _by_expm(job, *, smooth):
    """Discretise by `expm`, on F alone where a stationary prior gives the noise for free."""
    F, dt, prior = job.system.F, np.diff(job.times)[:, None, None], job.system.prior()
    if not prior.diffuse.any():
        A = expm(F * dt)
        return _statsmodels(job, A, prior.cov - A @ prior.cov @ A.mT, smooth=smooth)
    n, W = len(F), job.system.evaluate("GQG", [0.0])[0]
    both = expm(np.block([[F, W], [0 * F, -F.T]]) * dt)
    return _statsmodels(job, both[:, :n, :n], both[:, :n, n:] @ both[:, :n, :n].mT, smooth=smooth)


def _closed_form(job, xp, times=None):
    """Return the oscillators' transitions and noises, with NumPy or JAX as `xp`."""
    n = len(job.system.F)
    omega, dt = 2 * np.pi / models.periods(n), xp.diff(job.times if times is None else times)
    decay, frequency = models.DAMPING * omega, omega * np.sqrt(1 - models.DAMPING**2)
    envelope, phase = xp.exp(-decay * dt[:, None]), frequency * dt[:, None]
    cos, sin = envelope * xp.cos(phase), envelope * xp.sin(phase) / frequency
    a, b, c, d, k = cos + decay * sin, sin, -(omega**2) * sin, cos - decay * sin, omega**2
    cross = -a * c - k * b * d
    entries = (a, b, c, d), (1 - a * a - k * b * b, cross, cross, k - c * c - k * d * d)
    first = np.arange(0, n, 2)
    places = (
        slice(None),
        np.r_[first, first, first + 1, first + 1],
        np.tile(np.r_[first, first + 1], 2),
    )
    matrices = [xp.zeros((len(dt), n, n)) for _ in entries]
    if xp is not np:
        return [m.at[places].set(xp.hstack(e)) for m, e in zip(matrices, entries, strict=True)]
    for matrix, values in zip(matrices, entries, strict=True):
        matrix[places] = np.hstack(values)
    return matrices


def _statsmodels(job, A, Q, *, smooth):
    """Run the compiled passes alone, for only what is asked, without building a results object."""
    from statsmodels.tsa.statespace import initialization, kalman_smoother

    (p, n), prior = job.system.H.shape, job.system.prior()
    model = kalman_smoother.KalmanSmoother(p, n, tolerance=0)
    model.bind(job.y)
    model["design"], model["obs_cov"], model["selection"] = job.system.H, job.noise, np.eye(n)
    model["transition"] = np.concatenate([A, A[-1:]]).transpose(1, 2, 0)
    model["state_cov"] = np.concatenate([Q, Q[-1:]]).transpose(1, 2, 0)
    start, d = initialization.Initialization(n), int(prior.diffuse.sum())
    start.set((d, n), "known", stationary_cov=prior.cov[d:, d:])
    if d:
        start.set((0, d), "diffuse")
    model.initialize(start)
    if not smooth:
        return model.loglike()
    model._filter()
    result = model._smooth(kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV)
    return np.asarray(result.smoothed_state).T, np.asarray(result.smoothed_state_cov).T


@cache
def _jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def _compiled(function, job):
    jax = _jax()
    times, y = jax.numpy.array(job.times), jax.numpy.array(job.y)
    compiled = jax.jit(function).lower(times, y).compile()
    return lambda: jax.block_until_ready(compiled(times, y))


def _dynamax(job):
    jnp = _jax().numpy
    from dynamax.linear_gaussian_ssm.inference import lgssm_smoother, make_lgssm_params

    def run(times, y):
        A, Q = _closed_form(job, jnp, jnp.concatenate([times[:1], times]))
        prior, H = jnp.array(job.system.prior().cov), jnp.array(job.system.H)
        params = make_lgssm_params(jnp.zeros(len(prior)), prior, A, Q, H, jnp.array(job.noise))
        result = lgssm_smoother(params, y)
        return result.smoothed_means, result.smoothed_covariances

    return _compiled(run, job)


def _tinygp(job):
    """Return tinygp's own conditioning, and a shortcut of ours built from its matrix types."""
    jax = _jax()
    from jax.scipy.linalg import block_diag
    from tinygp import GaussianProcess
    from tinygp.kernels.quasisep import SHO, Quasisep
    from tinygp.noise import Diagonal

    n = len(job.system.F)
    terms = [SHO(2 * np.pi / period, 0.5 / models.DAMPING) for period in models.periods(n)]

    class Oscillators(Quasisep):
        """The sum of the terms, because tinygp 0.3.1 cannot condition on its own `Sum`."""

        def design_matrix(self):
            return block_diag(*(term.design_matrix() for term in terms))

        def stationary_covariance(self):
            return block_diag(*(term.stationary_covariance() for term in terms))

        def observation_model(self, X):
            return jax.numpy.array(job.system.H[0])

        def transition_matrix(self, X1, X2):
            return block_diag(*(term.transition_matrix(X1, X2) for term in terms))

    def condition(times, y):
        process = GaussianProcess(Oscillators(), times, diag=models.NOISE, assume_sorted=True)
        posterior = process.condition(y[:, 0], diag=0.0).gp
        return posterior.mean, posterior.variance

    def by_inverse(times, y):
        """The output's two moments follow from the inverse of the data's covariance."""
        noise = Diagonal(jax.numpy.full(len(times), models.NOISE))
        inverse = (Oscillators().to_symm_qsm(times) + noise.to_qsm()).inv()
        mean = y[:, 0] - models.NOISE * (inverse @ y[:, 0])
        return mean, models.NOISE - models.NOISE**2 * inverse.diag.d

    return {
        "tinygp": _compiled(condition, job),
        "tinygp, by inverse": _compiled(by_inverse, job),
    }

"""The talk's detour through estimators: four routes from samples to the same estimate."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

import lqk
from lqk import checks
from lqk.checks import Array

from ..experiment import Band, Claim, Figure, Line, Outcome, Panel, Points
from .talk_tools import Matrices, gap, root

GRID = 121


def run(
    system: Callable[..., lqk.LinearSystem],
    horizon: list,
    sample_count: int,
    sample_variance: float,
    seed: int,
) -> Outcome:
    count = checks.count("sample_count", sample_count, least=2, most=GRID)
    variance = checks.positive("sample_variance", sample_variance)
    model, rng = system(), np.random.default_rng(checks.count("seed", seed, least=0))
    m, times = Matrices.of(model), np.linspace(*checks.horizon(horizon), GRID)
    n, chosen = len(m.F), np.sort(rng.choice(GRID, count, replace=False))
    observe, prior = np.kron(np.eye(GRID)[chosen], m.H).astype(float), m.prior_covariance(times)
    truth = root(prior) @ rng.standard_normal(len(prior))
    y = observe @ truth + np.sqrt(variance) * rng.standard_normal(len(observe))
    noise = variance * np.eye(len(y))

    gain = np.linalg.solve(observe @ prior @ observe.T + noise, observe @ prior).T
    covariances = np.einsum("kikj->kij", (prior - gain @ observe @ prior).reshape(GRID, n, GRID, n))

    # With nothing observed, the trajectory kernel is the state's prior covariance.
    kernel = lqk.TrajectoryKernel(system(H=0 * m.H), horizon)
    outputs = np.kron(np.eye(count), m.H)
    weights = np.linalg.solve(outputs @ kernel.gram(times[chosen]) @ outputs.T + noise, y)

    samples = np.full((GRID, len(m.H)), np.nan)
    samples[chosen] = y.reshape(count, -1)
    posterior = lqk.smooth(model, times, samples, noise=variance)
    estimates = {
        "MMSE": (gain @ y).reshape(GRID, n),
        "Gaussian-process regression": kernel.apply(
            times[chosen], (weights @ outputs).reshape(count, n), at=times
        ),
        "Least squares": _least_squares(m, float(times[1] - times[0]), observe, y, variance),
    }

    spread = 2 * np.sqrt(posterior.cov[:, 0, 0].clip(0))
    mean = posterior.mean[:, 0]
    curve = {
        "t": times,
        "truth": truth[::n],
        "mean": mean,
        "low": mean - spread,
        "high": mean + spread,
    }
    marks = pd.concat(
        pd.DataFrame({"estimator": name, "t": times, "estimate": estimate[:, 0]}).iloc[4 * k :: 12]
        for k, (name, estimate) in enumerate(estimates.items())
    )
    return Outcome(
        notes=[
            "The talk passes through four ways to estimate a Gaussian state. On one set of noisy "
            "samples: the minimum mean square estimator conditions a dense covariance; "
            "Gaussian-process regression sums sections of the trajectory kernel; least squares "
            "fits the process noise; and lqk.smooth runs the recursive smoother."
        ],
        tables={
            "smoother": pd.DataFrame(curve),
            "others": marks,
            "samples": pd.DataFrame({"t": times[chosen], "y": samples[chosen, 0]}),
        },
        claims=[
            *(
                Claim.at_most(
                    f"{name} equals the recursive smoother: relative gap",
                    gap(estimate, posterior.mean),
                    1e-10,
                    despite=["seed"],
                )
                for name, estimate in estimates.items()
            ),
            Claim.at_most(
                "The smoother's covariance is the MMSE's: relative gap",
                gap(posterior.cov, covariances),
                1e-10,
                despite=["seed"],
            ),
        ],
        figures=[
            Figure(
                "estimates",
                "Four estimators",
                [
                    Panel(
                        [
                            Band("smoother", "t", "low", "high", label="Recursive smoother"),
                            Line("smoother", "t", "mean", label="Recursive smoother"),
                            Line(
                                "smoother",
                                "t",
                                "truth",
                                label="True state",
                                color="black",
                                style="dashed",
                            ),
                            Points("samples", "t", "y", label="Samples", color="grey"),
                            Points("others", "t", "estimate", hue="estimator"),
                        ],
                        ylabel="first state",
                    )
                ],
                caption="The band is two standard deviations either side of the smoother's mean.",
                shared_legend=True,
            )
        ],
    )


def _least_squares(m: Matrices, step: float, observe: Array, y: Array, variance: float) -> Array:
    """Minimise the misfit plus the squares of the whitened start and process noises."""
    (A, W), n = m.discretise(step), len(m.F)
    maps = np.zeros((GRID, n, GRID * n))
    maps[0, :, :n], shake = root(m.Pi0), root(W)
    for k in range(1, GRID):
        maps[k] = A @ maps[k - 1]
        maps[k, :, k * n : (k + 1) * n] = shake
    design = np.vstack([observe @ maps.reshape(GRID * n, -1), np.sqrt(variance) * np.eye(GRID * n)])
    return maps @ np.linalg.lstsq(design, np.r_[y, np.zeros(GRID * n)])[0]

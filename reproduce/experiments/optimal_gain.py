"""Equations (6) to (9): the gain K H* R⁻¹ minimises the variance of the error."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.polynomial import legendre
from scipy.integrate import solve_ivp
from scipy.linalg import solve

import lqk
from lqk import checks
from lqk.checks import Array, InputError

from ..experiment import Claim, Figure, Line, Outcome, Panel, Points, Rule
from .talk_tools import Matrices, gap, gauss

NODES = 40
CELLS = 200


def run(
    system: Callable[..., lqk.LinearSystem], horizon: list, estimate_at: float, direction: list
) -> Outcome:
    (t0, T), s, model = checks.horizon(horizon), checks.number("estimate_at", estimate_at), system()
    K, m, aim = (
        lqk.TrajectoryKernel(model, horizon),
        Matrices.of(model),
        checks.array("direction", direction),
    )
    if not t0 < s < T or aim.shape != (K.n,):
        raise InputError(
            f"estimate_at must lie inside the horizon, and direction have {K.n} entries"
        )
    least = float(aim @ K(s, s) @ aim)

    def optimal(t: Array) -> Array:
        return aim @ K.gain(s, t)

    height = np.abs(optimal(np.array([s]))).max()
    changes: dict[str, Callable[[Array], Array]] = {
        "scaled": optimal,
        "tilted": lambda t: optimal(t) * (t - s)[:, None],
        "rippled": lambda t: 0.3 * height * np.sin(3 * t)[:, None] * np.ones(len(m.H)),
    }

    def gains(t: Array) -> Array:
        return np.stack([optimal(t), *(change(t) for change in changes.values())], axis=2)

    # Both forms act on (1, then the weight of each gain), so any mixture's variance follows.
    by_adjoint = _adjoint_form(m, gains, aim, t0, s, T)
    by_definition, times, best = _covariance_form(m, gains, aim, t0, s, T)
    rows = [
        {
            "change": name,
            "size": size,
            "adjoint": mix @ by_adjoint @ mix,
            "definition": mix @ by_definition @ mix,
        }
        for k, name in enumerate(changes)
        for size in np.linspace(-1, 1, 21)
        for mix in [np.r_[1, 1, size * np.eye(len(changes))[k]]]
    ]
    table, signs = pd.DataFrame(rows), np.array([[1, 1], [1, -1]])
    right, printed = (mix @ by_adjoint[:2, :2] @ mix for mix in signs)
    slopes = by_adjoint[:2, 2:].sum(axis=0)
    shapes = pd.DataFrame({"t": times, "kernel": optimal(times)[:, 0], "regression": best[:, 0]})

    return Outcome(
        notes=[
            f"The estimate of λ̄·x({s:g}), with λ̄ = {tuple(aim.tolist())}, is ∫ λ̄·S dy for some "
            "gain S. Its error variance is computed in two ways: by the adjoint equation (8) and "
            "the cost (9), and from the definition (6) with the prior covariance on a grid. Both "
            "are least at Ŝ = K H* R⁻¹, and a plain regression on the grid finds that same gain.",
            "The slide that follows (9) drops a sign. With its adjoint equation "
            "−λ′ = F* λ + H* v the best control is v = −Ŝ* λ̄, which costs "
            f"{right:.4g}; v = +Ŝ* λ̄, as printed, costs {printed:.4g}.",
        ],
        tables={"variances": table, "gains": shapes, "sparse": shapes.iloc[::8]},
        claims=[
            Claim.near("At Ŝ the variance (9) is λ̄·K(s, s) λ̄", right, least, rtol=1e-9),
            Claim.at_most(
                "At Ŝ the variance is stationary: largest relative slope",
                np.abs(slopes).max() / least,
                1e-9,
            ),
            Claim.at_least(
                "Every other gain tried is worse: least ratio of variances",
                table.adjoint[table["size"].abs() > 1e-9].min() / least,
                1.0001,
            ),
            Claim.at_most(
                "(9) is the variance that (6) defines: relative gap on the grid",
                gap(table.definition, table.adjoint),
                1e-3,
            ),
            Claim.at_most(
                "Regression on the grid finds Ŝ: relative gap", gap(best, optimal(times)), 1e-3
            ),
            Claim.at_least(
                "The printed sign of v is not optimal: ratio of costs", printed / least, 2
            ),
        ],
        figures=[
            Figure(
                "gain",
                "The best gain",
                [
                    Panel(
                        [
                            Line("gains", "t", "kernel", label="K H* R⁻¹", color="black"),
                            Points("sparse", "t", "regression", label="regression"),
                        ],
                        title="The gain, two ways",
                        ylabel="λ̄·S(t)",
                    ),
                    Panel(
                        [
                            Line("variances", "size", "adjoint", hue="change"),
                            Points("variances", "size", "definition", hue="change"),
                            Rule(y=least, label="λ̄·K(s, s) λ̄"),
                        ],
                        title="Any change costs variance",
                        xlabel="size of the change to Ŝ",
                        ylabel="error variance",
                    ),
                ],
                caption="Right: lines come from (8) and (9), and markers from the definition (6).",
            )
        ],
    )


def _adjoint_form(m: Matrices, gains: Callable, aim: Array, t0: float, s: float, T: float) -> Array:
    """Return (9) as a quadratic form, with one adjoint for the jump at s and one for each gain."""
    count = gains(np.array([s])).shape[2] + 1
    adjoints, form = np.zeros((len(aim), count)), np.zeros((count, count))
    for start, end in (s, T), (t0, s):
        times, weights = gauss(start, end, NODES)
        controls = np.pad(gains(times), [(0, 0), (0, 0), (1, 0)])
        nodes = legendre.leggauss(NODES)[0]
        series = legendre.legfit(nodes, (m.H.T @ controls).reshape(NODES, -1), NODES - 1)

        def slope(t: float, flat: Array, start: float, end: float, series: Array) -> Array:
            push = legendre.legval(2 * (t - start) / (end - start) - 1, series)
            return push - (m.F.T @ flat.reshape(-1, count)).ravel()

        at = np.r_[times[::-1], start]
        options = {"args": (start, end, series), "rtol": 1e-12, "atol": 1e-13}
        solved = solve_ivp(slope, (end, start), adjoints.ravel(), "DOP853", at, **options).y.T
        path, adjoints = solved[-2::-1].reshape(NODES, -1, count), solved[-1].reshape(-1, count)
        form += np.tensordot(weights, path.mT @ m.N @ path + controls.mT @ m.R @ controls, 1)
        adjoints[:, 0] += aim * (start == s)
    return form + adjoints.T @ m.Pi0 @ adjoints


def _covariance_form(
    m: Matrices, gains: Callable, aim: Array, t0: float, s: float, T: float
) -> tuple[Array, Array, Array]:
    """Return (6) as a quadratic form by the trapezoid rule, with its grid and its best gain."""
    times = np.r_[np.linspace(t0, s, CELLS + 1), np.linspace(s, T, CELLS + 1)[1:]]
    weights = np.convolve(np.diff(times), [0.5, 0.5])
    cov, target = m.prior_covariance(times), np.kron(times == s, aim)
    increments = np.kron(np.diag(weights), m.H)
    noise = np.kron(np.diag(weights), m.R)
    tried = np.pad(gains(times).reshape(len(noise), -1), [(0, 0), (1, 0)])
    errors = -increments.T @ tried
    errors[:, 0] = target
    best = solve(increments @ cov @ increments.T + noise, increments @ (cov @ target))
    return errors.T @ cov @ errors + tried.T @ noise @ tried, times, best.reshape(len(times), -1)

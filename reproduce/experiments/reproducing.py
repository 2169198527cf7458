"""The reproducing property of both kernels, and the talk's formulas for them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev
from scipy.integrate import solve_ivp

import lqk
from lqk import checks
from lqk.checks import Array

from ..experiment import Claim, Figure, Heatmap, Line, Outcome, Panel, Points
from .talk_tools import Matrices, gap, root


def run(system: Callable[..., lqk.LinearSystem], horizon: list, Sigma_T: list) -> Outcome:
    (t0, T), model = checks.horizon(horizon), system()
    K, Lambda = (
        kind(model, horizon, Sigma_T) for kind in (lqk.TrajectoryKernel, lqk.InformationKernel)
    )
    m, terminal = Matrices.of(model), np.array(Sigma_T, dtype=float)
    # The adjoint space is the trajectory space of the dual system, with time reversed.
    dual = Matrices(m.F.T, root(m.S), m.H, m.R, terminal, m.S, m.N)
    times, marks, grid = (np.linspace(t0, T, count) for count in (201, 7, 41))
    x, reversed_adjoint = _trajectory(m, t0, T), _trajectory(dual, -T, -t0)
    spaces = {
        "K": (K, x, _formula(m, terminal, marks[2], marks[3], t0, T)),
        "Λ": (
            Lambda,
            lambda t: reversed_adjoint(-t),
            _formula(dual, m.Pi0, -marks[2], -marks[3], -T, -t0),
        ),
    }
    curves: list[dict] = []
    products: list[dict] = []
    entries, claims = [], []
    for name, (kernel, path, formula) in spaces.items():
        found = np.array(
            [
                [
                    kernel.inner(path, kernel.expansion([t], [e]), breakpoints=[t])
                    for e in np.eye(K.n)
                ]
                for t in marks
            ]
        )
        for rows, at, values in (curves, times, path(times)), (products, marks, found):
            rows += [
                {"kernel": name, "component": f"component {i + 1}", "t": at[k], "value": value}
                for (k, i), value in np.ndenumerate(values)
            ]
        entries += [
            {"kernel": name, "s": grid[i], "t": grid[j], "value": value}
            for (i, j), value in np.ndenumerate(kernel(grid, grid)[:, :, 0, 0])
        ]
        claims += [
            Claim.at_most(
                f"The inner product with {name}(·, t) evaluates a trajectory at t: relative error",
                gap(found, path(marks)),
                1e-9,
            ),
            Claim.at_most(
                f"The talk's formula for {name} is the Green's function: relative error",
                gap(formula, kernel(marks[2], marks[3])),
                1e-9,
            ),
        ]

    return Outcome(
        notes=[
            "The talk gives the trajectories of a linear system a norm, the cost of the control "
            "that produces them, and says that K is the reproducing kernel of that space. Λ does "
            "the same for the adjoint trajectories. Here an ODE solver makes one trajectory of "
            "each space, and its inner product with the kernel's sections is integrated from the "
            "definition of the norm.",
            "The talk's formulas for K and Λ are right: integrated as printed, they match the "
            "Green's function of the boundary problem, which is how lqk computes them. Read "
            "(Π₀⁻¹ + Σ)⁻¹ as Π₀ (I + Σ Π₀)⁻¹, and likewise for Σ_T, since both matrices are often "
            "singular. On the slides of the boundary problem, v̂ and ν̂ are one variable.",
        ],
        tables={
            "trajectories": pd.DataFrame(curves),
            "products": pd.DataFrame(products),
            "kernels": pd.DataFrame(entries),
        },
        claims=claims,
        figures=[
            Figure(
                "property",
                "The reproducing property",
                [
                    Panel(
                        [
                            Line(
                                "trajectories",
                                "t",
                                "value",
                                hue="component",
                                where={"kernel": name},
                            ),
                            Points(
                                "products", "t", "value", hue="component", where={"kernel": name}
                            ),
                        ],
                        title=f"The space of {name}",
                        ylabel=label,
                    )
                    for name, label in (("K", "x(t)"), ("Λ", "λ(t)"))
                ],
                caption="Lines: a trajectory. Markers: its inner products with kernel sections.",
            ),
            Figure(
                "kernels",
                "The first entry of each kernel",
                [
                    Panel(
                        [
                            Heatmap(
                                "kernels",
                                "s",
                                "t",
                                "value",
                                where={"kernel": name},
                                label=f"{name}₁₁(s, t)",
                            )
                        ]
                    )
                    for name in spaces
                ],
            ),
        ],
    )


def _integrate(slope: Callable, span: tuple[float, float], start: Array) -> Callable:
    solution = solve_ivp(
        lambda t, y: np.ravel(slope(t, y.reshape(start.shape))),
        span,
        start.ravel(),
        "DOP853",
        dense_output=True,
        rtol=1e-13,
        atol=1e-14,
    ).sol
    return lambda t: solution(t).T.reshape(*np.shape(t), *start.shape)


def _trajectory(m: Matrices, t0: float, T: float) -> Callable:
    """Return the response to the control cos 3t, as a Chebyshev series that is quick to call."""
    push = m.B.sum(axis=1)
    path = _integrate(lambda t, x: m.F @ x + push * np.cos(3 * t), (t0, T), m.Pi0.sum(axis=1))
    nodes, orders = chebyshev.chebpts1(400), np.arange(60)
    series = chebyshev.chebfit(nodes, path(t0 + (T - t0) * (1 + nodes) / 2), orders[-1])

    def evaluate(t: Array) -> Array:
        angles = np.arccos(2 * (t - t0) / (T - t0) - 1)
        return np.cos(np.multiply.outer(angles, orders)) @ series

    return evaluate


def _formula(m: Matrices, terminal: Array, s: float, t: float, t0: float, T: float) -> Array:
    """Return K(s, t) by equation (1)."""
    if s < t:
        return _formula(m, terminal, t, s, t0, T).T
    identity = np.eye(len(m.F))
    Sigma = _integrate(lambda _, X: X @ m.N @ X - X @ m.F - m.F.T @ X - m.S, (T, t0), terminal)

    def closed_loop(time: float) -> Array:
        return m.F - m.N @ Sigma(time)

    def backwards(time: float, pair: Array) -> list[Array]:
        return [-pair[0] @ closed_loop(time), -pair[0] @ m.N @ pair[0].T]

    Phi, integral = _integrate(backwards, (t, t0), np.array([identity, 0 * identity]))(t0)
    start = m.Pi0 @ np.linalg.inv(identity + Sigma(t0) @ m.Pi0)
    onwards = _integrate(lambda time, X: closed_loop(time) @ X, (t, s), identity)(s)
    return onwards @ (Phi @ start @ Phi.T + integral)

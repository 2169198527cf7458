"""Optimal control by the representer theorem, against the Riccati feedback law."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.linalg import solve_continuous_are

import lqk
from lqk import checks
from lqk.checks import Array

from ..experiment import Claim, Figure, Line, Outcome, Panel, Points
from .talk_tools import Matrices, gap

_TIGHT = {"method": "DOP853", "rtol": 1e-13, "atol": 1e-14, "dense_output": True}


def run(
    system: Callable[..., lqk.LinearSystem], horizon: list, end_weight: float, durations: list
) -> Outcome:
    m, (t0, T) = Matrices.of(system()), checks.horizon(horizon)
    weight, n = checks.positive("end_weight", end_weight), len(m.F)
    target, times = np.eye(n)[0], np.linspace(t0, T, 201)

    plan = lqk.solve_lq(
        *(m.F, m.B, m.S),
        horizon=(t0, T),
        x0=np.zeros(n),
        loss=lambda x: weight * ((x - target) ** 2).sum(),
        loss_gradient=lambda x: 2 * weight * (x - target),
        convex=True,
    )
    K = lqk.TrajectoryKernel(system(Pi0=0), (t0, T))
    coefficient = np.linalg.solve(K(T, T) + np.eye(n) / weight, target)
    section = K(times, T) @ coefficient
    x, u, cost = _feedback(m, times, weight, target)

    limit = m.B.T @ solve_continuous_are(m.F, m.B, m.S, np.eye(m.B.shape[1]))
    lengths = sorted(checks.positive("durations", length) for length in durations)
    plans = [lqk.solve_lq(m.F, m.B, m.S, horizon=(0, length), x0=target) for length in lengths]
    gains = pd.DataFrame({"horizon": lengths, "error": [gap(p.gain(0), limit) for p in plans]})

    def tidy(at: slice, states: Array, inputs: Array) -> pd.DataFrame:
        columns = {f"x{i + 1}": states[at, i] for i in range(n)} | {"u": inputs[at, 0]}
        return pd.DataFrame({"t": times[at], **columns}).melt("t", var_name="signal")

    both = [
        Line("riccati", "t", "value", hue="signal"),
        Points("plan", "t", "value", hue="signal"),
    ]
    return Outcome(
        notes=[
            "The quadratic cost of a trajectory is its squared norm in the space of K. A loss of "
            "x(T) alone therefore makes the optimum one kernel section, K(·, T) α: a problem in n "
            "numbers. The classical route integrates a Riccati equation back and a feedback law "
            "forward, here with solve_ivp."
        ],
        tables={
            "riccati": tidy(slice(None), x, u),
            "plan": tidy(slice(None, None, 10), plan.x(times), plan.u(times)),
            "gains": gains,
        },
        figures=[
            Figure(
                "feedback",
                "The representer theorem gives the Riccati solution",
                [
                    Panel(both, title="Riccati (lines) and solve_lq (dots)", ylabel=""),
                    Panel(
                        [Line("gains", "horizon", "error", markers=True)],
                        title="Distance of the first gain from the LQR's",
                        yscale="log",
                    ),
                ],
            )
        ],
        claims=[
            Claim.at_most("One kernel section is the Riccati trajectory", gap(section, x), 1e-9),
            Claim.at_most("solve_lq returns that trajectory", gap(plan.x(times), x), 1e-9),
            Claim.at_most("Its input is the Riccati feedback", gap(plan.u(times), u), 1e-9),
            Claim.near("Its cost is the Riccati value", plan.cost, cost, rtol=1e-9),
            Claim.at_most("A long horizon gives the LQR gain", gains.error.iloc[-1], 1e-9),
        ],
    )


def _feedback(
    m: Matrices, times: Array, weight: float, target: Array
) -> tuple[Array, Array, float]:
    """Solve the Riccati equation of the state (x, 1), and run its feedback law from x = 0."""
    n = len(m.F)
    F, S, B = np.pad(m.F, (0, 1)), np.pad(m.S, (0, 1)), np.pad(m.B, ((0, 1), (0, 0)))
    miss = np.c_[np.eye(n), -target]

    def riccati(_: float, flat: Array) -> Array:
        P = flat.reshape(F.shape)
        return -(F.T @ P + P @ F - P @ B @ B.T @ P + S).ravel()

    value = solve_ivp(riccati, times[[-1, 0]], weight * (miss.T @ miss).ravel(), **_TIGHT).sol

    def law(t: float, z: Array) -> Array:
        return -B.T @ value(t).reshape(F.shape) @ z

    flow = solve_ivp(lambda t, z: F @ z + B @ law(t, z), times[[0, -1]], np.eye(n + 1)[n], **_TIGHT)
    z = flow.sol(times).T
    return z[:, :n], np.array([law(*at) for at in zip(times, z, strict=True)]), value(times[0])[-1]

"""Theorem 3, as far as it holds: the costs converge and the squared steps are summable."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..experiment import Claim, Figure, Line, Outcome, Panel, Rule
from .descent_tools import descend, guarantee, history
from .example5 import MINIMUM


def run(problem: partial[Any], solver: partial[Any], iterations: int) -> Outcome:
    objective = problem()
    result, _ = descend(objective, solver(), iterations)
    with np.errstate(over="ignore"):
        gains = (result.step_norms**2 / result.rates).sum(axis=1)
    table = history(result).assign(
        excess=result.costs - MINIMUM, gain=np.r_[np.nan, gains], total=np.r_[0, gains.cumsum()]
    )
    room = result.costs[0] - MINIMUM
    # On a log axis, what lies within the rounding error of J would be noise.
    visible = table[(table.excess > 1e-11) | (table.iteration == 0)]
    decay = [
        Line("visible", "iteration", "excess", label="J − lowest known J"),
        Line("visible", "iteration", "gain", label="‖step‖² / δ", style="dashed"),
    ]
    total: list[Line | Rule] = [
        Line("steps", "iteration", "total", label="Σ ‖step‖² / δ"),
        Rule(y=room, label="J(h₀) − lowest known J"),
    ]
    panels = [
        Panel(decay, title="The costs converge", ylabel="", yscale="log"),
        Panel(total, title="The squared steps are summable", ylabel=""),
    ]
    return Outcome(
        notes=[
            "Theorem 3 says that the iterates converge, but its proof needs compact sublevel "
            "sets, which it does not have: see the misprints. What follows from (9), for any cost "
            "bounded below, is that the costs converge and that Σ ‖step‖²/δ is finite. On "
            "Example 5, at the default settings, the run also reaches a stationary point."
        ],
        tables={"steps": table, "visible": visible},
        figures=[Figure("convergence", "Convergence on Example 5", panels)],
        claims=[
            *guarantee([result], solver)[:2],
            Claim.near("The costs converge to the lowest known", result.fun, MINIMUM, atol=1e-9),
            Claim.near("Σ ‖step‖² / δ equals the whole fall in cost", gains.sum(), room, rtol=1e-6),
            Claim.at_most(
                "The norm of the gradient at the end",
                objective.gradient(result.functions).norm(),
                1e-4,
            ),
        ],
    )

"""Lemma 1: the cost never rises, whatever the rate."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lqk
from lqk import checks
from lqk.problems import example5

from ..experiment import Claim, Figure, Line, Outcome, Panel, progress
from .descent_tools import descend, guarantee, history, true_cost


def run(problem: partial[Any], rates: list[float], iterations: int) -> Outcome:
    rates = sorted({checks.positive("rates", rate) for rate in rates})
    problems = {"Example 5": example5.problem(), "Witsenhausen": problem()}
    results, histories, rows = [], [], []
    for rate in progress(rates, "Lemma 1, rates"):
        for name, objective in problems.items():
            results.append(descend(objective, lqk.DiscreteGradient(rate), iterations)[0])
            histories.append(history(results[-1], problem=name, rate=rate))
        plain = lqk.minimize(problems["Example 5"], lqk.GradientDescent(rate), iterations)
        fit, team = results[-2:]
        rows.append(
            {
                "rate": rate,
                "Example 5": fit.fun,
                "rises": int((np.diff(fit.costs) > 0).sum()),
                "by gradient descent": plain.fun if plain.success else np.inf,
                "its rises": int((np.diff(plain.costs) > 0).sum()),
                "Witsenhausen, sample": team.fun,
                "Witsenhausen, true": true_cost(
                    team.functions, problem.keywords["k"], problem.keywords["sigma"]
                ),
            }
        )
    final = pd.DataFrame(rows)
    stalls = sum(
        int(((np.diff(run.costs) == 0) & run.step_norms.any(axis=1)).sum()) for run in results
    )
    panels = [
        Panel(
            [Line("costs", "iteration", "cost", where={"problem": name}, ramp="rate", label="δ")],
            title=name,
            ylabel="J",
        )
        for name in problems
    ]
    return Outcome(
        notes=[
            "Lemma 1 says that method (7) lowers the cost at any rate δ, by exactly ‖step‖²/δ. It "
            "does not say that every rate is a good one: at the largest, Example 5 hardly "
            "descends, and Witsenhausen's true cost parts from the sample cost that is being "
            "lowered. Plain gradient descent has no such guarantee, as the table shows."
        ],
        tables={"costs": pd.concat(histories), "final": final},
        show={"final": "Final costs, and the number of iterations in which the cost rose"},
        figures=[Figure("rates", "The cost at each rate", panels)],
        claims=[
            *guarantee(results, lqk.DiscreteGradient),
            Claim.at_most("Steps that move and leave J unchanged, against (8a)", stalls, 0),
            Claim.at_least(
                "Rates at which gradient descent raises Example 5's cost",
                (final["its rises"] > 0).sum(),
                1,
                despite=["problem"],
            ),
        ],
    )

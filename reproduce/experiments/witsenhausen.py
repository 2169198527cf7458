"""Figures 4 to 6: the cascade on Witsenhausen's counterexample, from both natural starts."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lqk.problems import witsenhausen

from ..experiment import Claim, Figure, Line, Outcome, Panel, Rule
from .descent_tools import curves, descend, guarantee, history, iterates_panel, true_cost


def run(problem: partial[Any], solver: partial[Any], iterations: int, snapshots: int) -> Outcome:
    k, sigma = problem.keywords["k"], problem.keywords["sigma"]
    x = np.linspace(-3 * sigma, 3 * sigma, 301)
    results, functions, histories = {}, [], []
    for start in dict.fromkeys([problem.keywords["start"], "identity", "zero"]):
        results[start], kept = descend(problem(start=start), solver(), iterations, snapshots)
        functions.append(curves(kept, x, ["mu1", "mu2"], start=start))
        table = history(results[start], start=start).rename(columns={"cost": "sample_cost"})
        scored = {n: true_cost(pair, k, sigma) for n, pair in kept.items()}
        histories.append(table.assign(true_cost=table.iteration.map(scored)))
    costs = pd.concat(histories)
    final = costs.groupby("start").tail(1)
    sample, true = (dict(zip(final.start, final[c], strict=True)) for c in costs.columns[2:])
    affine = witsenhausen.best_affine(k, sigma).cost

    def iterates(column: str, **labels: str) -> list[Panel]:
        return [
            iterates_panel(column, result.nit, {"start": start}, title=f"From {start}", **labels)
            for start, result in results.items()
        ]

    cost_panels = [
        Panel(
            [
                Line("costs", "iteration", "sample_cost", where={"start": s}, label="sample cost"),
                Line("scored", "iteration", "true_cost", where={"start": s}, label="true cost"),
                Rule(y=affine, label="best affine, true cost"),
            ],
            title=f"From {s}",
            ylabel="J",
        )
        for s in results
    ]
    caption = (
        "The paper draws the sample cost alone, which is the one that cannot rise. The true cost "
        "is the expectation, by quadrature, for the same functions."
    )
    return Outcome(
        notes=[
            "The paper's starting functions and seed are unpublished, so Figures 4 to 6 match it "
            "in kind and not point by point. Both natural starts are shown. At the paper's "
            "settings a staircase forms from the identity, which fits its words “nonlinear "
            "function”; from zero the cascade ends near the best affine controller.",
            "The cascade (12) minimises the mean of k² (x − μ₁(x))² + (μ₁(x) − μ₂(μ₁(x) + η))² "
            "over n_mc draws of x ~ N(0, σ²) and η ~ N(0, 1). It fits those draws, so its sample "
            "cost tends to flatter it.",
        ],
        tables={
            "functions": pd.concat(functions),
            "costs": costs.drop(columns="true_cost"),
            "scored": costs.dropna(),
            "final": final,
        },
        show={"final": "The sample cost beside the true cost"},
        figures=[
            Figure("figure4", "Figure 4. The first stage, μ₁", iterates("mu1", ylabel="μ₁(x)")),
            Figure("figure5", "Figure 5. The cost", cost_panels, caption=caption),
            Figure(
                "figure6",
                "Figure 6. The second stage, μ₂",
                iterates("mu2", xlabel="y", ylabel="μ₂(y)"),
            ),
        ],
        claims=[
            *guarantee(results.values(), solver),
            Claim.at_most(
                "From the identity, the true cost beats the best affine controller's",
                true["identity"],
                affine,
                despite=["seed"],
            ),
            Claim.near(
                "From zero, the true cost ends near the best affine controller's",
                true["zero"],
                affine,
                atol=0.01,
                despite=["seed"],
            ),
            Claim.at_most(
                "From the identity, the sample cost is below the true cost",
                sample["identity"],
                true["identity"],
            ),
        ],
    )

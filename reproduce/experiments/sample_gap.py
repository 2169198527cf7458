"""How far the cost on the training samples flatters the paper's run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from lqk.checks import InputError, count

from ..experiment import Claim, Figure, Line, Outcome, Panel, Points, Rule, progress
from .descent_tools import descend, true_cost


def run(
    problem: partial[Any],
    solver: partial[Any],
    iterations: int,
    sample_sizes: Sequence[int],
    repeats: int,
) -> Outcome:
    k, sigma, first = (problem.keywords[name] for name in ("k", "sigma", "seed"))
    if not isinstance(sample_sizes, Sequence) or not sample_sizes:
        raise InputError(f"sample_sizes must be a list of numbers; received {sample_sizes!r}")
    seeds = range(first, first + count("repeats", repeats))
    rows = []
    for n_mc, seed in progress(list(product(sample_sizes, seeds)), "Sample gap, runs"):
        result, _ = descend(problem(n_mc=n_mc, seed=seed), solver(), iterations)
        true = true_cost(result.functions, k, sigma)
        rows.append((n_mc, seed, result.fun, true, true - result.fun))
    runs = pd.DataFrame(rows, columns=["n_mc", "seed", "sample_cost", "true_cost", "gap"])
    means = runs.drop(columns="seed").groupby("n_mc", as_index=False).mean()

    def series(column: str, label: str) -> list[Any]:
        return [
            Line("means", "n_mc", column, label=label),
            Points("runs", "n_mc", column, label=label),
        ]

    panels = [
        Panel(
            [*series("true_cost", "true"), *series("sample_cost", "sample")],
            xscale="log",
            ylabel="cost",
        ),
        Panel([*series("gap", "true − sample"), Rule(y=0)], xscale="log", ylabel="gap"),
    ]
    return Outcome(
        notes=[
            "The paper's run, on more and on fewer samples. Each point is a seed, "
            "and each line their mean."
        ],
        tables={"runs": runs, "means": means},
        show={"means": "Means over the seeds"},
        figures=[Figure("gap", "Sample cost and true cost", panels)],
        claims=[
            Claim.at_least(
                "At every sample size, the sample cost is optimistic on average", means.gap.min(), 0
            ),
            Claim.at_most(
                "The gap on the most samples is under a fifth of that on the fewest",
                means.gap.iloc[-1] / means.gap.iloc[0],
                0.2,
                despite=["seed"],
            ),
        ],
    )

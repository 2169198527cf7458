"""The paper's Witsenhausen run on fixed draws, against costs computed apart from lqk."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lqk
from lqk.problems import witsenhausen

from ..experiment import Claim, Outcome
from .descent_tools import cost_at, descend, history, true_cost

K, SIGMA = 0.2, 5.0  # what the draws and the costs below were made for
SAMPLE_COSTS = {
    "identity": {
        0: 1.0159978463,
        1: 1.0081081151,
        10: 0.9802634829,
        100: 0.7511525575,
        500: 0.4938864884,
    },
    "zero": {
        0: 1.0140000352,
        1: 1.0072612074,
        10: 0.9863869929,
        100: 0.9754449983,
        500: 0.9734784571,
    },
}
# Given to six decimals, of which the last is uncertain.
TRUE_COSTS = {"identity": 0.571681, "zero": 0.960740}


def problem(start: str) -> lqk.Team:
    """Return Witsenhausen's problem on the stored draws."""
    path = Path(__file__).with_name("witsenhausen_samples.csv")
    x, eta = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    return witsenhausen.problem(k=K, sigma=SIGMA, samples=(x, eta), start=start)


def run(solver: partial[Any], iterations: int) -> Outcome:
    claims, histories = [], []
    for start, expected in SAMPLE_COSTS.items():
        result, _ = descend(problem(start), solver(), iterations)
        histories.append(history(result, start=start))
        for n, value in expected.items():
            text = f"From {start}: the sample cost at iteration {n}"
            claims.append(Claim.near(text, cost_at(result, n), value, atol=1e-6))
        true = true_cost(result.functions, K, SIGMA)
        text = f"From {start}: the true cost at the end"
        claims.append(Claim.near(text, true, TRUE_COSTS[start], atol=2e-6))
    return Outcome(
        notes=[
            "The same run, on 3,101 stored draws for k = 0.2 and σ = 5, for which the costs were "
            "also computed apart from lqk. This checks the cascade point by point, as the paper "
            "cannot. No seed affects it."
        ],
        tables={"costs": pd.concat(histories)},
        claims=claims,
    )

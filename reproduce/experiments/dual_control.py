"""Control over five stages: LQG against its Riccati value, and a sensor that rewards probing."""

from collections.abc import Sequence

import pandas as pd

from lqk import checks
from lqk.problems import lqg, probing

from ..experiment import Claim, Figure, Outcome, Panel, Points, progress

LEARNED, BASELINE = "learned", "LQ gain on the conditional mean"


def run(
    horizon: int, initial_means: Sequence[float], effort: float, baseline_draws: int, seed: int
) -> Outcome:
    means = checks.array("initial_means", initial_means).ravel()
    checks.count("the number of initial_means", len(means))
    checks.count("baseline_draws", baseline_draws, least=64, most=2**20)
    linear = lqg.problem(horizon)
    linear_cost = linear.true_cost(linear.solve(seed, effort=effort).functions)

    rows, claims = [], []
    for mean in progress(list(means), "Probing, cases"):
        team, start = probing.problem(horizon, mean), f"x₀ ~ N({mean:g}, 1)"
        solution = team.solve(seed, effort=effort)
        baseline = team.estimate(team.certainty_equivalent(), seed, baseline_draws)
        rows += [(start, LEARNED, solution.fun, *solution.interval), (start, BASELINE, *baseline)]
        text = f"From {start}, the learned policy's whole interval lies below the baseline's"
        claims.append(Claim.at_most(text, solution.interval[1], baseline.low, despite=["seed"]))
    costs = pd.DataFrame(rows, columns=["start", "policy", "cost", "low", "high"])
    marks = Points("costs", "cost", "start", low="low", high="high", hue="policy")
    text = "With y = x + v the cost is within 1% of the Riccati value"
    return Outcome(
        notes=[
            "The state moves by x⁺ = x + u + w, and the cost is the sum of u² plus the final x². "
            "With y = x + v, the LQ gain applied to the conditional mean is optimal.",
            "With y = x² + v the sensor cannot see the state's sign. The baseline computes the "
            "conditional mean on a fine grid, but never acts in order to learn. From a start "
            "that is symmetric about zero that mean stays zero, and the baseline does nothing.",
            f"The searches run at effort={effort:g}, where the default of solve is 1.",
        ],
        tables={"costs": costs},
        show={"costs": "Costs with y = x² + v, and their 95% intervals"},
        figures=[Figure("probing", "Probing pays", [Panel([marks], xlabel="expected cost")])],
        claims=[Claim.near(text, linear_cost, linear.best_known, rtol=0.01, general=True), *claims],
    )

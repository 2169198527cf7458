"""The paper's misprints and gaps, each with a computation that shows it.

All of them concern the paper as printed, so this experiment has no settings to change.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

import lqk
from lqk.problems import example5, witsenhausen

from ..experiment import Claim, Outcome
from . import reference_costs
from .derivatives import KERNEL, evaluation
from .descent_tools import identity_error, true_cost
from .example5 import MINIMUM


@dataclass(frozen=True)
class _Misprint:
    where: str
    printed: str
    right: str
    evidence: str
    claims: list[Claim]


def _example3() -> _Misprint:
    derivative = evaluation(2.0).discrete_derivative(KERNEL.section(1.0), KERNEL.section(3.5))
    gap = (derivative - KERNEL.section(2.0)).norm()
    return _Misprint(
        "Example 3",
        "The derivative of evaluation at q is K(v, ·).",
        "It is K(q, ·): v is a function, not a point.",
        f"The distance from the computed derivative to K(q, ·) is {gap:.2g}.",
        [Claim.at_most("Example 3: the distance from the derivative to K(q, ·)", gap, 1e-10)],
    )


def _weight() -> _Misprint:
    # The printed weight is the exact divided difference of this other loss.
    halved = lqk.Problem(
        KERNEL, example5.POINTS, lambda h: (example5.TARGETS / 2 - np.sin(h)) ** 2, penalty=1.0
    )
    problem, solver = example5.problem(), lqk.DiscreteGradient(0.1)
    (end,) = lqk.minimize(halved, solver, 300).functions
    cost, slope = problem.cost(end), problem.gradient(end).norm()
    zero = problem.starts[0]
    predicted, change = end.inner(halved.discrete_derivative(zero, end)), cost - problem.cost(zero)
    return _Misprint(
        "Example 5, wₙ",
        "The weight has − yᵢ.",
        "It must have − 2yᵢ.",
        f"As printed, (6a) gives {predicted:.2f} for a change of {change:.2f}, and the iteration "
        f"settles at J = {cost:.6f}, where the gradient has norm {slope:.2f}. The lowest known J "
        f"is {MINIMUM:.6f}.",
        [
            Claim.near("wₙ as printed: J where the iteration settles", cost, 253.605273, atol=1e-6),
            Claim.at_least("wₙ as printed: the norm of the gradient there", slope, 1),
        ],
    )


def _shapes() -> _Misprint:
    centers = np.linspace(0, 5, 1001)
    selection, sections = np.eye(len(centers))[:, ::100], KERNEL(centers, example5.POINTS)
    gap = np.abs(KERNEL(centers, centers) @ selection - sections).max()
    return _Misprint(
        "Example 5, sizes",
        "Kₛ is (m + 1) × 1, and S is m × 11.",
        "Both are (m + 1) × 11.",
        f"For m = 1000, Kₛ is {sections.shape[0]} × {sections.shape[1]}, and an S of that size "
        f"gives Kₛ = KS with an error of {gap:.2g}.",
        [Claim.at_most("The error in Kₛ = KS, with S of size (m + 1) × 11", gap, 1e-14)],
    )


def _representer() -> _Misprint:
    solver = lqk.DiscreteGradient(0.005)
    costs = [lqk.minimize(example5.problem(m), solver, 50).costs for m in (10, 1000, None)]
    gap = np.ptp(costs, axis=0).max()
    return _Misprint(
        "Example 5, representer theorem",
        "No representer theorem holds.",
        "The loss sees h at 11 points and the penalty grows with the norm, so every minimiser "
        "lies in the span of 11 kernel sections. From zero, so does every iterate.",
        f"With m = 10, m = 1000 and the whole space, the costs agree to {gap:.1e}.",
        [Claim.at_most("The spread of J among m = 10, m = 1000 and the whole space", gap, 1e-9)],
    )


def _cascade() -> _Misprint:
    team, solver, iterations = reference_costs.problem("identity"), lqk.DiscreteGradient(1.0), 20
    iterate, worst = team.start(), 0.0
    for _ in range(iterations):  # as printed: both steps start from the old pair
        steps = [solver.step(iterate.block(index), 1.0, None) for index in range(2)]
        after = team.start([step.iterate.functions[index] for index, step in enumerate(steps)])
        change = after.cost - iterate.cost
        worst = max(worst, abs((change + sum(step.norm**2 for step in steps)) / change))
        iterate = after
    corrected = 1e-6 * identity_error(lqk.minimize(team, solver, iterations))
    return _Misprint(
        "Cascade (12)",
        "Each function's step uses the old values of the functions before it.",
        "It must use their updated values.",
        f"Over {iterations} iterations on Witsenhausen's problem, the descent identity is off by "
        f"up to {worst:.1%} of ΔJ as printed, and by {corrected:.1e} of it when corrected.",
        [
            Claim.at_least("(12) as printed: the relative error in its identity", worst, 1e-3),
            Claim.at_most("(12) corrected: the relative error in its identity", corrected, 1e-6),
        ],
    )


def _deviation() -> _Misprint:
    k, sigma = reference_costs.K, reference_costs.SIGMA
    usual, other = (witsenhausen.best_affine(k, spread).cost for spread in (sigma, sigma**0.5))
    return _Misprint(
        "Section III-D",
        "x ~ N(0, σ²), and later x ~ N(0, σ).",
        "σ = 5 is the standard deviation.",
        f"That gives the benchmark's best affine cost, {usual:.4f}. A variance of 5 would give "
        f"{other:.4f}.",
        [Claim.near("The best affine cost at standard deviation 5", usual, 0.96, atol=1e-12)],
    )


def _compactness() -> _Misprint:
    team = reference_costs.problem("zero")
    mu1, mu2 = team.starts
    far = mu1 + 1e6 * KERNEL.section(60.0)
    change = abs(team.cost([far, mu2]) - team.cost([mu1, mu2]))
    return _Misprint(
        "Theorem 3",
        "Sublevel sets are compact, as preimages of compact sets.",
        "That does not follow. The costs converge and the squared steps are summable; the "
        "iterates need not converge.",
        f"Adding to μ₁ a bump of norm {far.norm():,.0f}, far from the draws, changes J by "
        f"{change:.1g}. Any multiple would do, so the sublevel set is not even bounded.",
        [Claim.at_most("The change in J on adding a far bump of norm 10⁶", change, 1e-12)],
    )


def _figures() -> Iterator[_Misprint]:
    sample, true = {}, {}
    for start in ("identity", "zero"):
        result = lqk.minimize(reference_costs.problem(start), lqk.DiscreteGradient(1.0), 500)
        sample[start] = result.fun
        true[start] = true_cost(result.functions, reference_costs.K, reference_costs.SIGMA)
    spread, gap = true["zero"] - true["identity"], true["identity"] - sample["identity"]
    yield _Misprint(
        "Figures 4 to 6",
        "No starting functions, seed or final cost.",
        "The start decides the result. lqk starts from the identity, plus an element of the "
        "space, and shows zero too.",
        f"On the stored draws the true cost ends at {true['identity']:.3f} from the identity, and "
        f"at {true['zero']:.3f} from zero.",
        [Claim.at_least("The difference in true cost between the two starts", spread, 0.3)],
    )
    yield _Misprint(
        "Figure 5",
        "Only the cost on the training samples.",
        "That is optimistic, so lqk gives the true cost beside it.",
        f"On the stored draws: {sample['identity']:.3f}, against a true {true['identity']:.3f}.",
        [Claim.at_least("The true cost minus the sample cost, from the identity", gap, 0.05)],
    )


def run() -> Outcome:
    checks = _example3, _weight, _shapes, _representer, _cascade, _deviation, _compactness
    found = [*(check() for check in checks), *_figures()]
    return Outcome(
        notes=["lqk implements the corrected version of each. The evidence is from this run."],
        tables={"list": pd.DataFrame([vars(each) for each in found]).drop(columns="claims")},
        show={"list": "What is printed, and what is right"},
        claims=[claim for each in found for claim in each.claims],
    )

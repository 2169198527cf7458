"""The paper's run, against the dense method of its equation (11)."""

from functools import partial

import numpy as np

import lqk
from benchmarks.peers import Contest, Entrant, comparison
from benchmarks.peers._dense import dense_costs
from benchmarks.workloads import _paper

ITERATIONS = 500


@comparison(target={"dense": 100.0})
def paper_run() -> Contest:
    """Witsenhausen, 3,101 samples, 500 iterations; a peer's error includes its gap to our history.

    The target is set against plain fixed-point iteration. lqk also starts each step from a
    forecast, so the second peer shows the dense method with the same advantage.
    """
    x, eta = _paper.samples()

    def ours() -> np.ndarray:
        problem = lqk.problems.witsenhausen.problem(samples=(x, eta))
        return lqk.minimize(problem, lqk.DiscreteGradient(rate=1.0), ITERATIONS).costs

    history = ours()
    dense = partial(dense_costs, x, eta, ITERATIONS)
    return Contest(
        ours=ours,
        peers={
            "dense": Entrant(dense, once=True),
            "dense, extrapolated starts": Entrant(partial(dense, extrapolate=True), once=True),
        },
        error=lambda costs: np.max([_paper.history_error(costs), np.abs(costs - history).max()]),
        tolerance=1e-6,
    )

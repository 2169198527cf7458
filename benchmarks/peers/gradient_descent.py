"""The discrete gradient against gradient descent and its relatives, each at its best rate."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import lqk
from benchmarks.peers import Contest, comparison
from benchmarks.workloads import _paper
from lqk.problems import witsenhausen

ITERATIONS = 500  # the paper's
# Seven rates each, around the best that a coarser search finds. Gradient descent's lie close
# together because it does best just below the rate at which it turns unstable.
RATES = {
    "GradientDescent": (6, 6.5, 7, 7.25, 7.5, 7.75, 8),
    "DiscreteGradient": (1000, 500, 2000, 200, 5000, 100, 50),
    "Armijo": (100, 50, 200, 20, 500, 1000, 2000),
    "Nesterov": (2, 1, 1.5, 2.5, 3, 0.5, 4),
    "Adam": (0.1, 0.07, 0.14, 0.05, 0.2, 0.03, 0.3),
    "LBFGS": (100, 10, 1000, 1, 1e4, 0.1, 1e5),
}


def _solver(name: str, rate: float) -> Any:
    return getattr(lqk, name)(rate, **({"joint": True} if name == "LBFGS" else {}))


def _true_cost(functions: Any) -> float:
    return witsenhausen.score(*functions).total


def _checkpoints(problem: Any, solver: Any, passes: float) -> Iterator[tuple[float, int, int]]:
    """Yield the true cost, passes and iteration at every 8% more work, while `passes` last."""
    kept: list[tuple[Any, int, int]] = []

    def keep(iteration: int, iterate: Any) -> None:
        spent = iterate.run.nfev
        if spent > passes or iterate.cost > 2:
            raise StopIteration
        if iterate.cost < 0.6 and (
            not kept or spent > 1.08 * kept[-1][1] or iteration == ITERATIONS
        ):
            kept.append((iterate.functions, spent, iteration))

    lqk.minimize(problem, solver, ITERATIONS, callback=keep)
    return ((_true_cost(functions), spent, iteration) for functions, spent, iteration in kept)


def _quickest(problem: Any, name: str, target: float) -> Callable[[], Any]:
    """Return the run that meets the target in the fewest passes, or a full one if none does."""
    passes, solver, iterations = 10 * ITERATIONS, _solver(name, RATES[name][0]), ITERATIONS
    for candidate in map(partial(_solver, name), RATES[name]):
        for cost, spent, iteration in _checkpoints(problem, candidate, passes):
            if cost <= target:
                passes, solver, iterations = spent, candidate, iteration
                break
    return partial(lqk.minimize, problem, solver, iterations)


@comparison(target={"GradientDescent": 2.0})
def witsenhausen_true_cost() -> Contest:
    """The best true cost of tuned gradient descent in 500 iterations, on the paper's samples."""
    problem = witsenhausen.problem(samples=_paper.samples())
    target, iterations, rate = min(
        (cost, iteration, rate)
        for rate in RATES["GradientDescent"]
        for cost, _, iteration in _checkpoints(problem, lqk.GradientDescent(rate), 10 * ITERATIONS)
    )
    peers = {
        "GradientDescent": partial(lqk.minimize, problem, lqk.GradientDescent(rate), iterations)
    }
    others = {name: _quickest(problem, name, target) for name in RATES if name not in peers}
    return Contest(
        ours=others.pop("DiscreteGradient"),
        peers={**peers, **others},
        error=lambda result: _true_cost(result.functions),
        tolerance=target,
    )

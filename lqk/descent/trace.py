"""The record of a run as it goes, and the decision to stop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from .objective import Iterate
from .result import Result
from .solver import Step

Callback = Callable[[int, Iterate], object]
ROUNDING_TOL = 1e-14


class Trace:
    """What a solver reports each iteration to."""

    def __init__(
        self, iterate: Iterate, iterations: int, tol: float | None, callback: Callback | None
    ) -> None:
        self.iterate, self.iterations, self.tol, self.callback = iterate, iterations, tol, callback
        self.period = 1
        """How many iterations in a row must pass the stopping test: a whole cycle of rates."""
        self.costs = [iterate.cost]
        self._rows: list[list[tuple[float, ...]]] = []
        self._calm = 0
        self._ending: tuple[str, str] | None = None

    @property
    def iteration(self) -> int:
        """The number of iterations completed."""
        return len(self._rows)

    def record(
        self, iterate: Iterate, steps: Sequence[Step] = (), rates: Sequence[float] = ()
    ) -> None:
        """Note one more iteration. Raises StopIteration when the run is over."""
        if not math.isfinite(iterate.cost):
            self.fail(f"the cost became {iterate.cost}", diverged=True)
            raise StopIteration
        tol = ROUNDING_TOL if self.tol is None else self.tol
        calm = abs(iterate.cost - self.iterate.cost) <= tol * abs(iterate.cost)
        self._calm = self._calm + 1 if calm and iterate.cost <= self.costs[0] else 0
        self.iterate = iterate
        self.costs.append(iterate.cost)
        row = [(rate, *step[1:4]) for rate, step in zip(rates, steps, strict=True)]
        self._rows.append(row or [(math.nan,) * 4] * len(iterate.functions))
        self.check()

    def check(self) -> None:
        """Show the iterate to the callback. Raises StopIteration when the run is over."""
        if self.callback is not None:
            try:
                self.callback(self.iteration, self.iterate)
            except StopIteration:
                self.end("stopped", "the callback stopped the run")
                raise
        if self.iteration == self.iterations or (self.tol is not None and self._is_calm):
            raise StopIteration

    def end(self, status: str, message: str) -> None:
        """Say why the run ended, where that is not the stopping test or the iteration limit."""
        self._ending = self._ending or (status, message)

    def fail(self, reason: str, *, diverged: bool = False) -> None:
        """End the run because the iteration under way cannot be completed."""
        status = "diverged" if diverged else "failed"
        self.end(status, f"{status} in iteration {self.iteration + 1}: {reason}")

    def result(self) -> Result:
        if self._is_calm:
            change = "rounding error" if self.tol is None else f"{self.tol:g} of its value"
            self.end("converged", f"the cost changes by no more than {change}")
        self.end("finished", f"completed {self.iteration} iterations")
        assert self._ending is not None
        functions = self.iterate.functions
        rates, norms, equation, identity = np.moveaxis(
            np.array(self._rows).reshape(-1, len(functions), 4), 2, 0
        )
        nfev, costs = self.iterate.run.nfev, np.array(self.costs)
        return Result(functions, costs, rates, norms, equation, identity, nfev, *self._ending)

    @property
    def _is_calm(self) -> bool:
        return self._calm >= self.period

"""The chain rule's discrete derivative: one divided difference of the loss at each point."""

from __future__ import annotations

import numpy as np

from ..checks import Array
from .block import Root
from .differences import divided_differences, quotient_slopes
from .implicit import solve_step
from .newton import newton
from .objective import Pass
from .separable import SeparableBlock, Trial


class ChainRuleBlock(SeparableBlock):
    """A function with one value at each point."""

    def differences(self, moved: Array, evaluation: Pass) -> tuple[Array, float, float]:
        quotients, ends = np.empty(len(moved)), (self.values, moved, self.losses, evaluation.losses)
        return quotients, *divided_differences(*ends, self.weights, *self.limit, quotients)

    def curvature(self, trial: Trial) -> Array:
        limit = self.take_limit()
        if trial.moved is self.values:
            return self.weights * limit.bend
        # Going on in the move's own direction never crosses into the limit's range.
        ahead = trial.moved + np.copysign(limit.width, trial.moved - self.values)
        slopes = self.differences(ahead, self.evaluate(ahead))[0]
        measured = self.values, trial.moved, ahead, trial.quotients
        quotient_slopes(*measured, self.weights, limit.bend, limit.width, slopes)
        return slopes

    def turned_over(self, curvature: Array) -> Array:
        return np.abs(curvature)

    def solve(self, rate: float, tolerance: float) -> Root:
        return solve_step(self, rate, tolerance, newton)

"""The chain rule's discrete derivative: one divided difference of the loss at each point."""

from __future__ import annotations

import numpy as np

from ..checks import Array
from ..rkhs.basis import ArrayMap
from .block import Root
from .differences import divided_differences
from .implicit import solve_step
from .newton import newton
from .objective import Pass
from .separable import SeparableBlock, Trial


class ChainRuleBlock(SeparableBlock):
    """A function with one value at each point."""

    def differences(self, moved: Array, evaluation: Pass) -> tuple[Array, float, float]:
        return divided_differences(
            self.values, moved, self.losses, evaluation.losses, self.weights, *self.limit
        )

    def curvature(self, trial: Trial) -> Array:
        limit = self.take_limit()
        slopes = self.weights * limit.bend
        if trial.moved is not self.values:
            moves = trial.moved - self.values
            # Going on in the move's own direction never crosses into the limit's range.
            ahead = trial.moved + np.copysign(limit.width, moves)
            quotients = self.differences(ahead, self.evaluate(ahead))[0]
            measured = (quotients - trial.quotients) / (ahead - trial.moved)
            slopes = np.where((abs(moves) >= limit.width) & np.isfinite(measured), measured, slopes)
        return slopes

    def turned_over(self, curvature: Array) -> Array:
        return np.abs(curvature)

    def solver(self, curvature: Array, ridge: float) -> ArrayMap | None:
        return self.design.solver(curvature, ridge)

    def solve(self, rate: float, tolerance: float) -> Root:
        return solve_step(self, rate, tolerance, newton)

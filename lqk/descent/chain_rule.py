"""The chain rule's discrete derivative: `Σ_i w_i K(x_i, ·) + penalty · (h + h_new)`.

K(x_i, ·) is the derivative of evaluation (Example 3), `h + h_new` that of the squared norm
(Example 4), and w_i the divided difference of weighted loss i over the move at x_i.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..checks import Array, InputError
from ..rkhs import Basis, Design, Function
from .block import Block, Root
from .differences import EPS, NO_LIMIT, Limit, Stencil, divided_differences
from .forecast import Forecast
from .implicit import solve_step
from .objective import Iterate, Pass


class Trial(NamedTuple):
    """A candidate step, and what one pass of the loss says about it."""

    step: Array
    evaluation: Pass
    moved: Array
    quotients: Array
    derivative: Array
    noise: float
    """The norm of the rounding error to expect in `derivative`."""
    size: float


@dataclass
class Memory:
    """What one function's block keeps from one iteration to the next."""

    stencil: Stencil = field(default_factory=Stencil)
    forecast: Forecast = field(default_factory=Forecast)
    needs_newton: bool = False
    points: Array | None = None
    basis: Basis | None = None
    design: Design | None = None


class ChainRuleBlock(Block):
    """A function with one value at each point, where each loss sees only its own point."""

    def __init__(self, iterate: Iterate, index: int) -> None:
        run, evaluation = iterate.run, iterate.evaluation
        self.iterate, self.index = iterate, index
        self.weights, self.penalty = run.objective.weights, run.objective.penalties[index]
        self.values, self.losses = evaluation.values[index], evaluation.losses
        self.limit: Limit = NO_LIMIT
        if index not in run.memory:
            self._check_separable()
            run.memory[index] = Memory()
        self.memory: Memory = run.memory[index]

        function, points, memory = iterate.functions[index], evaluation.points[index], self.memory
        if points is not memory.points or function.basis is not memory.basis:
            memory.basis = function.basis.cover(points)
            memory.points, memory.design = points, memory.basis.at(points)
        assert memory.basis is not None
        assert memory.design is not None
        self.function, self.design = function.in_basis(memory.basis), memory.design

    def gradient(self) -> Array:
        slopes = self.weights * self.take_limit().slope
        return self._with_penalty(self.design.adjoint(slopes), 0.0)

    def move(self, step: Array) -> Iterate:
        if np.shape(step) != (self.basis.size,):
            raise InputError(
                f"step must have shape ({self.basis.size},); received {np.shape(step)}"
            )
        step = np.ascontiguousarray(step, np.float64)
        return self.arrive(step, self._evaluate(self.values + self.design.values(step)))

    def discrete_derivative(self, step: Array) -> Array:
        self.take_limit()
        return self.trial(step).derivative

    def solve(self, rate: float, tolerance: float) -> Root:
        return solve_step(self, rate, tolerance)

    def take_limit(self) -> Limit:
        """The losses' own derivatives, which short moves need. Computed once."""
        if self.limit is NO_LIMIT:
            self.limit = self.memory.stencil.limit(
                lambda values: self._evaluate(values).losses, self.values, self.losses, self.weights
            )
        return self.limit

    def rest(self) -> Trial:
        """The trial of no step at all, whose derivative is the gradient."""
        self.take_limit()
        return self.differentiate(np.zeros(self.basis.size), self.values, self.iterate.evaluation)

    def trial(self, step: Array) -> Trial:
        moved = self.values + self.design.values(step)
        return self.differentiate(step, moved, self._evaluate(moved))

    def differentiate(self, step: Array, moved: Array, evaluation: Pass) -> Trial:
        quotients, noise, size = self._differences(moved, evaluation)
        derivative = self._with_penalty(self.design.adjoint(quotients), step)
        noise *= self.design.section_norm
        if self.penalty:
            norm = self.function.norm()
            noise, size = noise + 2 * EPS * self.penalty * norm, size + self.penalty * norm**2
        return Trial(step, evaluation, moved, quotients, derivative, noise, size)

    def curvature(self, trial: Trial) -> Array:
        """The derivative of each divided difference with respect to its move. One pass."""
        limit = self.take_limit()
        if trial.moved is self.values:
            return self.weights * limit.bend
        moves = trial.moved - self.values
        # Going on in the move's own direction never crosses into the limit's range.
        ahead = trial.moved + np.copysign(limit.width, moves)
        quotients = self._differences(ahead, self._evaluate(ahead))[0]
        slopes = (quotients - trial.quotients) / (ahead - trial.moved)
        usable = (np.abs(moves) >= limit.width) & np.isfinite(slopes)
        return np.where(usable, slopes, self.weights * limit.bend)

    def arrive(self, step: Array, evaluation: Pass) -> Iterate:
        """The iterate after `step`, whose pass has been made."""
        function = Function(self.basis, self.function.coordinates + step, self.function.offset)
        return self.iterate.replace(self.index, function, evaluation)

    def _evaluate(self, values: Array) -> Pass:
        return self.iterate.reevaluate(self.index, values)

    def _differences(self, moved: Array, evaluation: Pass) -> tuple[Array, float, float]:
        return divided_differences(
            self.values, moved, self.losses, evaluation.losses, self.weights, *self.limit
        )

    def _with_penalty(self, derivative: Array, step: Array | float) -> Array:
        if self.penalty:
            derivative += self.penalty * (2 * self.function.coordinates + step)
        return derivative

    def _check_separable(self) -> None:
        """A loss that mixes points would descend to a point that is not stationary."""
        rng = np.random.default_rng(0)
        count = len(self.values)
        nudged = rng.permutation(count) < count // 2
        nudges = 1e-2 * (float(np.abs(self.values).max()) or 1.0) * rng.uniform(0.5, 1, count)
        for chosen in (nudged, ~nudged):
            losses = self._evaluate(self.values + chosen * nudges).losses
            changes = np.abs(losses - self.losses)
            leak = changes[~chosen].max(initial=0)
            if math.isfinite(leak) and leak > 1e-9 * (np.abs(self.losses).max() + changes.max()):
                raise InputError(
                    "the loss at each point must depend on the values at that point alone, and be "
                    "the same every time it is called. For any other cost use Problem.from_functional"
                )

"""Solving the implicit equation (7) at any rate.

With w_i(s) the divided difference of loss i over a move s, equation (7) for the step D says that

    |D|² / (2 rate) + Σ_i ∫ w_i(s) ds, from 0 to D(x_i)

is stationary (a penalty adds a quadratic). That potential is bounded below when the loss is, so a
root exists and descent on the potential finds it. Fixed-point iteration is tried while it contracts
quickly. Otherwise Newton's method takes over, with a line search on the potential's slope.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..checks import Array
from ..rkhs.basis import ArrayMap
from .block import Root
from .differences import NO_LIMIT

if TYPE_CHECKING:
    from .chain_rule import ChainRuleBlock, Trial

NOISE_ALLOWANCE = 32  # times the expected rounding error, before a residual counts against a step
MAX_NEWTON_STEPS = 1000
MAX_LINE_SEARCH = 60


class _Point(NamedTuple):
    trial: Trial
    residual: Array
    """step / rate + derivative: the gradient of the potential."""
    norm: float
    error: float
    """rate · |residual|, in the units of the step."""


def solve_step(block: ChainRuleBlock, rate: float, tolerance: float) -> Root:
    """Solve `step = -rate * block.discrete_derivative(step)`."""
    equation, memory = _Equation(block, rate, tolerance), block.memory
    guess = memory.forecast.guess(block.basis, rate)
    point = equation.at_rest() if guess is None else equation.at(guess)
    if not math.isfinite(point.error):
        point = equation.at_rest()
    if not memory.needs_newton:
        point = equation.fixed_point(point)
    if equation.is_solved(point):
        # The next fixed-point iterate is free, and nearer the root.
        nearest = point.trial.step - (0 if memory.needs_newton else rate) * point.residual
    else:
        point = equation.newton(point)
        nearest = point.trial.step
    memory.forecast.record(nearest)
    trial = point.trial
    residual = equation.relative_residual(point)
    return Root(block.arrive(trial.step, trial.evaluation), point.norm, residual, trial.size)


class _Equation:
    def __init__(self, block: ChainRuleBlock, rate: float, tolerance: float) -> None:
        self.block, self.rate, self.tolerance = block, rate, tolerance
        self.ridge = 1 / rate + block.penalty
        # Aim well inside the tolerance, and further still where passes are cheap.
        self.aim = tolerance * min(1e-2, 3e-6 * len(block.values))

    def at(self, step: Array) -> _Point:
        block = self.block
        trial = block.trial(step)
        point = self._point(trial)
        if block.limit is NO_LIMIT and not self.rate * trial.noise <= self.aim * point.norm:
            block.take_limit()
            point = self._point(block.differentiate(step, trial.moved, trial.evaluation))
        return point

    def at_rest(self) -> _Point:
        return self._point(self.block.rest())

    def _point(self, trial: Trial) -> _Point:
        residual = trial.step / self.rate + trial.derivative
        norm, error = math.sqrt(trial.step @ trial.step), math.sqrt(residual @ residual)
        return _Point(trial, residual, norm, self.rate * error)

    def relative_residual(self, point: _Point) -> float:
        noise = NOISE_ALLOWANCE * self.rate * point.trial.noise
        return point.error and point.error / (point.norm + noise / 1e-6 or math.nan)

    def is_solved(self, point: _Point) -> bool:
        if point.error <= self.aim * point.norm:
            return True
        # Within rounding error of a root, go on only while (9) is still in doubt.
        return point.error <= self.rate * point.trial.noise and (
            abs(point.residual @ point.trial.step)
            <= 1e-7 * point.norm**2 / self.rate + 1e-15 * abs(self.block.cost)
        )

    def fixed_point(self, point: _Point) -> _Point:
        """Iterate for as long as that gains a digit or so a pass."""
        first = point
        while not self.is_solved(point):
            following = self.at(point.trial.step - point.residual / self.ridge)
            if not following.error < 0.2 * point.error and not self.is_solved(following):
                return following if following.error < 0.5 * first.error else first
            point = following
        return point

    def newton(self, point: _Point) -> _Point:
        block = self.block
        if block.limit is NO_LIMIT:
            block.take_limit()
            trial = point.trial
            point = self._point(block.differentiate(trial.step, trial.moved, trial.evaluation))
        best, idle, shift = point, 0, 0.0
        solve: ArrayMap | None = None
        for count in range(MAX_NEWTON_STEPS):
            if self.is_solved(point) or not math.isfinite(point.error):
                return point
            if solve is None:
                solve, shift = self._factorise(point, shift / 8)
            direction = -solve(point.residual)
            if count == 0:
                gap = direction + point.residual / self.ridge
                block.memory.needs_newton = gap @ gap > 0.1**2 * (direction @ direction)
            following = self._line_search(point, direction)
            if shift or not following.error < 0.02 * point.error:
                solve = None
            improved = self.relative_residual(following) < 0.5 * self.relative_residual(best)
            if improved or not self.relative_residual(best) <= self.relative_residual(following):
                best = following
            idle = 0 if improved or self.relative_residual(best) > self.tolerance else idle + 1
            if following is point or idle == 3:
                break
            point = following
        return best

    def _factorise(self, point: _Point, shift: float) -> tuple[ArrayMap, float]:
        """Newton's matrix, with roughly the least shift that makes it positive definite."""
        factor = self.block.design.hessian(self.block.curvature(point.trial))
        shift = shift if shift > self.ridge / 8 else 0.0
        while (solve := factor(self.ridge + shift)) is None and shift < 1e300:
            shift = max(4 * shift, self.ridge)
        return solve or np.zeros_like, shift

    def _line_search(self, start: _Point, direction: Array) -> _Point:
        """Step to near a minimum of the potential along `direction`, knowing only its slope."""
        initial = start.residual @ direction
        low, low_slope, low_point = 0.0, initial, start
        high, high_slope = math.inf, math.nan
        # A move of many times the loss's own scale would leap past the nearest roots.
        reach = np.abs(self.block.design.values(direction)).max()
        length = min(1.0, self._scale(start) / reach) if reach > 0 else 1.0
        for _ in range(MAX_LINE_SEARCH):
            point = self.at(start.trial.step + length * direction)
            slope = point.residual @ direction
            if point.error < 0.1 * start.error or 0.7 * initial <= slope <= -0.3 * initial:
                return point
            if start.error <= NOISE_ALLOWANCE * self.rate * start.trial.noise:
                return point if math.isfinite(point.error) else start
            if slope < 0:
                low, low_slope, low_point = length, slope, point
            else:
                high, high_slope = length, slope
            if high == math.inf:
                length = min(4 * length, 1.0) if length < 1 else 3 * length
            else:
                share = low_slope / (low_slope - high_slope) if math.isfinite(high_slope) else 0.0
                length = low + min(max(share, 0.2), 0.8) * (high - low)
        return low_point

    def _scale(self, point: _Point) -> float:
        moves = np.abs(point.trial.moved - self.block.values).max()
        return max(float(moves), 4 * self.block.memory.stencil.distance)

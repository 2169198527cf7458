"""Itoh and Abe's discrete derivative: divided differences along one coordinate after another.

With it equation (7) is one scalar equation for each coordinate, and each can be bracketed. So it
serves where Newton's method cannot find Gonzalez's step.
"""

from __future__ import annotations

import math

import numpy as np

from ..checks import Array
from .differences import EPS, nudge
from .implicit import Candidate, Equation


def solve_by_coordinates(equation: Equation) -> Candidate:
    """Solve (7) for a block with a single point, whose value is the function's coordinates."""
    block = equation.block
    values, derivative = block.values, np.empty(block.basis.size)
    for index in range(len(derivative)):
        move, derivative[index] = _solve_one(equation, values, index)
        values = nudge(values, index, move)
    rest = block.rest()
    step, evaluation = (values - block.values)[0], block.evaluate(values)
    trial = rest._replace(step=step, evaluation=evaluation, moved=values, derivative=derivative)
    return equation.judge(trial)


def _solve_one(equation: Equation, values: Array, index: int) -> tuple[float, float]:
    """The move of one coordinate, and the divided difference over it."""
    from scipy.optimize import brentq

    block, rate, width = equation.block, equation.rate, equation.block.take_limit().width
    before = block.loss(values)[0]

    def divided(move: float) -> float:
        return (block.loss(nudge(values, index, move))[0] - before) / move

    rising, falling = divided(width), divided(-width)
    slope, bend = (rising + falling) / 2, (rising - falling) / (2 * width)

    def quotient(move: float) -> float:
        return slope + bend * move if abs(move) < width else divided(move)

    def excess(move: float) -> float:
        value = move / rate + quotient(move)
        return value if math.isfinite(value) else math.copysign(1e300, move)

    if not 0 < abs(slope) < math.inf:
        return 0.0, slope
    near, far = 0.0, -math.copysign(width, slope)
    while excess(far) * slope > 0:
        near, far = far, 4 * far
    move = brentq(excess, near, far, xtol=EPS * width, disp=False)
    return move, quotient(move)

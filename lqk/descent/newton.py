"""Solving (7) at any rate, by Newton's method on a potential.

With w_i(s) the divided difference of loss i over a move s, equation (7) for the step D says that

    |D|² / (2 rate) + Σ_i ∫ w_i(s) ds, from 0 to D(x_i)

is stationary (a penalty adds a quadratic). That potential is bounded below when the loss is, so a
root exists and descent on the potential finds it. Its gradient is the residual of (7). Its value is
never needed: the line search goes by the slope.
"""

from __future__ import annotations

import math

import numpy as np

from ..checks import Array
from ..rkhs.basis import ArrayMap
from .differences import largest
from .implicit import Candidate, Equation

MAX_STEPS = 500
MAX_LINE_SEARCH = 60
MAX_JUMPS = 5  # line searches that find the slope jumping past zero, as no smooth loss makes it


def newton(equation: Equation, current: Candidate, steps: int = MAX_STEPS) -> Candidate:
    """The best candidate reached from `current`, giving up after `steps` unless a root is near."""
    best, least = current, equation.relative_residual(current)
    idle = jumps = 0
    solve: ArrayMap | None = None
    for count in range(2 * steps):
        if equation.is_solved(current):
            return current
        if not math.isfinite(current.error) or (
            count >= steps and least > 1e3 * equation.tolerance
        ):
            break
        if solve is None:
            solve, direction = _factorise(equation, current)
        else:
            direction = -solve(current.residual)
        if count == 0:
            gap = direction + current.residual / equation.ridge
            equation.block.memory.needs_newton = bool(gap @ gap > 0.1**2 * (direction @ direction))
        following, smooth = _line_search(equation, current, direction)
        jumps += not smooth
        if not following.error < equation.block.refresh * current.error:
            solve = None
        residual = equation.relative_residual(following)
        idle = 0 if residual < 0.5 * least or least > equation.tolerance else idle + 1
        if not least <= residual:
            best, least = following, residual
        if following is current or idle == 3 or jumps == MAX_JUMPS:
            break
        current = following
    return best


def _factorise(equation: Equation, at: Candidate) -> tuple[ArrayMap | None, Array]:
    """A direction of descent, and Newton's solver if that gave it."""
    block, ridge = equation.block, equation.ridge
    curvature = block.curvature(at.trial)
    solve = block.solver(curvature, ridge)
    if solve is not None and (direction := -solve(at.residual)) @ at.residual < 0:
        return solve, direction
    # Turning negative curvature over, point by point, keeps long steps where the potential is
    # flat. A shift of the whole matrix would shorten them all.
    curvature = block.turned_over(curvature)
    while (solve := block.solver(curvature, ridge)) is None and ridge < 1e300:
        ridge *= 100  # it was lost in the matrix's rounding error
    return None, np.zeros_like(at.residual) if solve is None else -solve(at.residual)


def _line_search(equation: Equation, start: Candidate, direction: Array) -> tuple[Candidate, bool]:
    """Step to near a minimum of the potential along `direction`, and say if one was found."""
    initial = float(start.residual @ direction)
    low, low_slope, lowest = 0.0, initial, start
    high, high_slope = math.inf, math.nan
    shift = equation.block.design.values(direction)
    length = _first_length(equation, start, shift)
    for _ in range(MAX_LINE_SEARCH if initial < 0 else 0):
        candidate = equation.at(
            start.trial.step + length * direction, start.trial.moved + length * shift
        )
        slope = float(candidate.residual @ direction)
        if candidate.error < 0.1 * start.error or 0.7 * initial <= slope <= -0.3 * initial:
            return candidate, True
        if start.error <= equation.allowance(start):  # the slope is only rounding error
            return (candidate if math.isfinite(candidate.error) else start), True
        if slope < 0:
            low, low_slope, lowest = length, slope, candidate
        else:
            high, high_slope = length, slope
        if high == math.inf:
            length = min(4 * length, 1.0) if length < 1 else 3 * length
        else:
            share = low_slope / (low_slope - high_slope) if math.isfinite(high_slope) else 0.0
            length = low + min(max(share, 0.2), 0.8) * (high - low)
    return lowest, False


def _first_length(equation: Equation, start: Candidate, shift: Array) -> float:
    """A move of many times the loss's own scale would leap past the nearest roots."""
    block = equation.block
    reach, safe = largest(shift, block.design.units), 4 * block.memory.stencil.distance
    if not reach > safe:
        return 1.0
    so_far = largest(start.trial.moved - block.values, block.design.units)
    return min(1.0, max(so_far, safe) / reach)

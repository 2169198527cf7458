"""A smooth loss of the state at finitely many times, reduced by the representer theorem.

Only the (J, n) states z at those times matter to the loss, and the cheapest trajectory through
``z + G^½ e`` costs a quadratic in e, with G the kernel's Gram matrix. So the search runs over e.
Its result is a price on z under which the plain problem has the same optimum. Path bounds make
the quadratic only local, and the step is then repeated.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import norm
from numpy.typing import ArrayLike

from lqk import checks
from lqk.checks import Array, InputError

from .problem import Problem, square_roots
from .program import Prices, Solution

MAX_VALUES = 1_000
STEPS = 100


@dataclass(frozen=True)
class Loss:
    """A user's loss and its gradient, which is found by central differences if not given."""

    function: Callable[[Array], float]
    given_gradient: Callable[[Array], ArrayLike] | None
    convex: bool

    def __call__(self, states: Array) -> float:
        value = checks.array(
            "loss(x)", self.function(states.copy()), allow_nan=True, allow_inf=True
        )
        if value.size != 1:
            raise InputError(f"loss must return one number; received shape {value.shape}")
        return math.inf if np.isnan(value) else value.item()

    def gradient(self, states: Array, sizes: Array) -> Array:
        if self.given_gradient is not None:
            given = checks.array("loss_gradient(x)", self.given_gradient(states.copy()))
            if given.size != states.size or (given.ndim > 1 and given.shape != states.shape):
                raise InputError(
                    f"loss_gradient must return shape {states.shape}; received {given.shape}"
                )
            return given.reshape(states.shape)
        gradient = np.empty_like(states)
        for index in np.ndindex(states.shape):
            above, below = states.copy(), states.copy()
            step = 3e-6 * max(abs(states[index]), sizes[index[1]])
            above[index] += step
            below[index] -= step
            gradient[index] = (self(above) - self(below)) / (above[index] - below[index])
        return gradient


def minimise_loss(
    problem: Problem, loss: Loss, solve: Callable[[Prices, float], Solution], tol: float
) -> Solution:
    """Return a minimum with its whole cost. Its bound is -inf unless the loss is convex."""
    shape = (len(problem.loss_times), problem.n)
    checks.count("the number of loss_times times states", math.prod(shape), most=MAX_VALUES)
    reach = problem.state_scales
    # The loss may be all that holds an unstable plant. A quadratic price, taken off again, keeps
    # the Gram matrix in range.
    prices = Prices(np.zeros(shape), problem.unstable * 1e-2 / reach**2)

    def attempt(prices: Prices) -> tuple[Solution, Array]:
        solution = solve(prices, 0.1 * tol)
        states = solution.program.loss_states(solution.optimum)
        cost = solution.cost - prices.of(states) + loss(states)
        return solution._replace(cost=cost), states

    best, states = attempt(prices)
    if not math.isfinite(best.cost):
        raise InputError(f"loss must be finite; it is not at x = {states.tolist()}")
    for step in range(STEPS):
        nudge = step == 0 and not loss.convex
        linear, saving, tangent = _reduced_step(loss, best, states, prices, reach, nudge)
        before, small = best.cost, 0.3 * tol * abs(best.cost)
        for halving in range(30):
            trial = prices._replace(linear=prices.linear + (linear - prices.linear) / 2**halving)
            solution, reached = attempt(trial)
            if solution.cost <= before + small:
                best, states, prices = solution, reached, trial
                break
        if before - best.cost <= small and (saving <= small or halving > 0):
            break
    else:
        raise InputError(f"no minimum of the loss was found in {STEPS} steps; it must be smooth")

    bound = -math.inf
    if loss.convex:  # It lies above its tangent.
        point, slope = tangent
        bound = (
            solve(Prices(slope, 0 * reach), 0.1 * tol).bound + loss(point) - np.vdot(slope, point)
        )
        if bound > best.cost + 1e-6 * (abs(best.cost) + abs(np.vdot(slope, point))):
            raise InputError("convex=True, but the loss falls below one of its tangents")
    return best._replace(bound=min(float(bound), best.cost))


def _reduced_step(
    loss: Loss, solution: Solution, states: Array, prices: Prices, reach: Array, nudge: bool
) -> tuple[Array, float, tuple[Array, Array]]:
    """Return the next linear price, the saving expected of it, and the loss's tangent there."""
    from scipy.optimize import minimize

    root = square_roots(solution.program.gram(solution.optimum)[None])[0]
    here = loss(states) - prices.of(states)
    scale = abs(solution.cost - loss(states)) + abs(loss(states)) or 1.0
    sizes = abs(solution.optimum.w[:, -1 - len(reach) : -1]).max(axis=0)
    sizes = np.where(sizes > 1e-8 * reach * scale**0.5, sizes, reach * scale**0.5)
    root *= scale**0.5

    def moved(e: Array) -> Array:
        return states + (root @ e).reshape(states.shape)

    def value(e: Array) -> float:
        return float(e @ e) + (loss(moved(e)) - prices.of(moved(e)) - here) / scale

    def linear_price(e: Array) -> Array:
        return loss.gradient(moved(e), sizes) - 2 * prices.quadratic * moved(e)

    def slope(e: Array) -> Array:
        return 2 * e + root.T @ (linear_price(e) - prices.linear).ravel() / scale

    # A symmetric problem can start on a saddle, where every slope is zero.
    start = nudge * 1e-4 * np.cos(np.arange(root.shape[1]))
    start *= math.isfinite(value(start))
    found = minimize(value, start, jac=slope, method="BFGS", options={"gtol": 1e-7})
    if not (np.isfinite(found.x).all() and scale * found.fun > -1e100):
        raise InputError("the cost has no minimum: the loss falls faster than the rest of it rises")
    e, residual = _polish(found, value, slope)
    # A stiff loss magnifies what is left of the slope, so aim the price at the point itself.
    units = np.resize(reach, states.size)
    left = np.linalg.lstsq((root / units[:, None]).T, scale * residual, rcond=1e-7)[0]
    linear = linear_price(e)
    tangent = moved(e), linear + 2 * prices.quadratic * moved(e)
    return linear - (left / units).reshape(states.shape), -scale * found.fun, tangent


def _polish(
    found: Any, value: Callable[[Array], float], slope: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return a better minimum than BFGS `found`, and the slope there, by Broyden's method.

    Values tell points apart only to the root of rounding error. Slopes go further.
    """
    e, residual, inverse, misses = found.x, found.jac, found.hess_inv, 0
    for _ in range(30):
        step = -inverse @ residual
        if misses == 3 or not value(e + step) <= found.fun + 1e-13:
            break
        change = (rest := slope(e + step)) - residual
        inverse = inverse + np.outer(step - inverse @ change, change) / (change @ change or 1.0)
        misses += not norm(rest) < 0.9 * norm(residual)
        if norm(rest) < norm(residual):
            e, residual = e + step, rest
    return e, residual

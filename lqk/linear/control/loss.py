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
from functools import partial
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

    def gradient(self, states: Array, reach: Array, scale: float) -> Array:
        """Return the gradient. `reach` is each state's move for a unit of root cost."""
        if self.given_gradient is not None:
            given = checks.array("loss_gradient(x)", self.given_gradient(states.copy()))
            if given.size != states.size or (given.ndim > 1 and given.shape != states.shape):
                raise InputError(
                    f"loss_gradient must return shape {states.shape}; received {given.shape}"
                )
            return given.reshape(states.shape)
        gradient, here = np.empty_like(states), self(states)
        size = scale + abs(here)
        for index in np.ndindex(states.shape):
            # The step goes by the cost, which no origin or unit changes. It shrinks until the loss
            # is nearly straight across it, or the state runs out of digits.
            step, finest = 3e-6 * reach[index[1]] * scale**0.5, 256 * math.ulp(states[index])
            for _ in range(20):
                above, below = states.copy(), states.copy()
                above[index] += max(step, finest)
                below[index] -= max(step, finest)
                up, down = self(above) - here, self(below) - here
                excess = max(1e4 * abs(up - down) / size, 1e4 * math.sqrt(abs(up + down) / size))
                if excess <= 1 or step <= finest or here == math.inf:
                    break
                step /= 10 * min(1e3, excess)
            gradient[index] = (up - down) / (above[index] - below[index])
        return gradient


def minimise_loss(
    problem: Problem, loss: Loss, solve: Callable[[Prices, float], Solution], tol: float
) -> Solution:
    """Return a minimum with its whole cost. Its bound is -inf unless the loss is convex."""
    shape = (len(problem.loss_times), problem.n)
    checks.count("the number of loss_times times states", math.prod(shape), most=MAX_VALUES)
    reach = problem.state_scales

    def holding(weight: float) -> Prices:
        return Prices(np.zeros(shape) - 2 * weight * problem.x0 / reach**2, weight / reach**2)

    def sharpened(prices: Prices) -> float:
        """Return a tolerance for the priced cost, which a far origin makes large."""
        share = 10 * _scale(best, loss(states)) / (abs(prices.of(states)) or 1e-300)
        return max(0.1 * tol * min(share, 1.0), 1e-15)

    def attempt(prices: Prices, tol: float) -> tuple[Solution, Array]:
        solution = solve(prices, tol)
        states = solution.program.loss_states(solution.optimum)
        cost = solution.cost - prices.of(states) + loss(states)
        return solution._replace(cost=cost), states

    def proximal(small: float) -> tuple[Solution, Array, Prices] | None:
        """Return a better plan, if the loss's tangent and a price on moving lead to one.

        The Gram matrix knows only the bounds that are active, and not when to leave or meet one.
        """
        scale = _scale(best, here := loss(states))
        slope = loss.gradient(states, reach, scale)
        for stiffness in 4.0 ** np.arange(-2, 20) * ((slope * reach) ** 2).sum() / scale:
            weights = stiffness / reach**2
            trial = Prices(slope - 2 * weights * states, weights)
            solution, reached = attempt(trial, sharpened(trial))
            felt = small + 1e-13 * abs(trial.of(states))
            if solution.cost < best.cost - felt:
                return solution, reached, trial
            tangent = here + np.vdot(slope, reached - states)
            if solution.cost - loss(reached) + tangent > best.cost - felt:
                break
        return None

    # The loss may be all that holds an unstable plant or a free start. A quadratic price, taken
    # off again, keeps the Gram matrix in range.
    weight = 1e-2 * (problem.unstable or not problem.start_weight)
    best, states = attempt(prices := holding(weight), 0.1 * tol)
    if not math.isfinite(best.cost):
        raise InputError(f"loss must be finite; it is not at x = {states.tolist()}")
    if (swamps := abs(prices.of(states)) / (1e6 * _scale(best, loss(states)))) > 1:
        # Far from the origin, the price's rounding would hide the cost.
        best, states = attempt(prices := holding(weight / swamps), 0.1 * tol)
    first = _scale(best, loss(states))
    for step in range(STEPS):
        nudge = step == 0 and not loss.convex
        linear, saving, tangent = _reduced_step(loss, best, states, prices, reach, nudge)
        before, small = best.cost, 0.3 * tol * abs(best.cost)
        for halving in range(30):
            trial = prices._replace(linear=prices.linear + (linear - prices.linear) / 2**halving)
            solution, reached = attempt(trial, sharpened(trial))
            if solution.cost <= before + small:
                best, states, prices = solution, reached, trial
                break
        if before - best.cost <= small and (saving <= small or halving > 0):
            if not (halving and problem.side_labels and (found := proximal(small))):
                break
            best, states, prices = found
    else:
        raise InputError(f"no minimum of the loss was found in {STEPS} steps; it must be smooth")

    bound = -math.inf
    if loss.convex:  # It lies above its tangent.
        point, slope = tangent
        # Along a free start, the slope's rounding error alone would fall without end.
        tether, there = (not problem.start_weight) * 0.01 * tol / reach**2, loss(point)
        prices = Prices(slope - 2 * tether * point, tether)
        bound = solve(prices, sharpened(prices)).bound + there - prices.of(point)
        if abs(best.cost) < 1e-16 * first and abs(bound) < 1e-10 * first:  # an exact fit
            bound = best.cost
        if bound > best.cost + 1e-6 * _scale(best, there) + 1e-11 * abs(slope * point).sum():
            raise InputError("convex=True, but the loss falls below one of its tangents")
    return best._replace(bound=min(float(bound), best.cost))


def _scale(solution: Solution, loss: float) -> float:
    """Return the size of a cost whose two parts may cancel."""
    return abs(solution.cost - loss) + abs(loss) or 1.0


def _reduced_step(
    loss: Loss, solution: Solution, states: Array, prices: Prices, reach: Array, nudge: bool
) -> tuple[Array, float, tuple[Array, Array]]:
    """Return the next linear price, the saving expected of it, and the loss's tangent there."""
    from scipy.optimize import minimize

    root = square_roots(solution.program.gram(solution.optimum)[None])[0]
    scale = _scale(solution, here := loss(states))
    about_here = prices._replace(linear=prices.linear + 2 * prices.quadratic * states)
    root *= scale**0.5

    def moved(e: Array) -> Array:
        return states + (root @ e).reshape(states.shape)

    def value(e: Array) -> float:
        return float(e @ e) + (loss(moved(e)) - here - about_here.of(moved(e) - states)) / scale

    def linear_price(e: Array) -> Array:
        return loss.gradient(moved(e), reach, scale) - 2 * prices.quadratic * moved(e)

    def slope(e: Array) -> Array:
        return 2 * e + root.T @ (linear_price(e) - prices.linear).ravel() / scale

    # A symmetric problem can start on a saddle, where every slope is zero.
    start = nudge * 1e-4 * np.cos(np.arange(root.shape[1]))
    start *= math.isfinite(value(start))
    search = partial(minimize, value, jac=slope, method="BFGS", options={"gtol": 1e-7})
    if not norm((found := search(start)).jac) < 1e-4:
        # A steep wall defeats a search that wants a flat slope. This one only backs away from it.
        wary = minimize(
            value, start, jac=slope, method="SLSQP", tol=1e-14, options={"maxiter": 500}
        )
        found = search(wary.x) if wary.fun < found.fun or found.fun == math.inf else found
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

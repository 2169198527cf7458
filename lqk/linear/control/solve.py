"""Linear-quadratic optimal control as regression in the trajectory kernel."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lqk import checks
from lqk.checks import Array, InputError

from . import mesh
from .bracket import Bracket
from .cells import Features
from .growth import allow_for_growth
from .loss import Loss, minimise_loss
from .plan import Plan
from .problem import PathConstraint, Problem, Waypoint, listed
from .program import Prices, Solution
from .schedule import Given
from .sections import Flow, hamiltonian, solve_by_sections

LEAST_TOL = 1e-12


def solve_lq(
    A: Given | Any,
    B: Given | None = None,
    Q: Given | None = None,
    R: Given | None = None,
    *,
    horizon: ArrayLike,
    x0: ArrayLike | None = None,
    Pi0: ArrayLike | Literal["diffuse"] | None = None,
    x_final: ArrayLike | None = None,
    reference: Given | None = None,
    Sigma_T: ArrayLike | None = None,
    terminal_linear: ArrayLike | None = None,
    waypoints: Iterable[Waypoint] = (),
    constraints: Iterable[PathConstraint] = (),
    loss: Callable[[Array], float] | None = None,
    loss_times: ArrayLike | None = None,
    loss_gradient: Callable[[Array], ArrayLike] | None = None,
    convex: bool = False,
    tol: float = 1e-8,
) -> Plan:
    """Find the cheapest trajectory of ``x' = A x + B u`` that meets the constraints at all times.

    With ``e = x - reference``, the cost is::

        ∫ e'Q e + u'R u dt  +  e(T)' Sigma_T e(T)  +  terminal_linear' x(T)
                            +  (x(t0) - x0)' Pi0⁻¹ (x(t0) - x0)  +  loss(x(loss_times))

    `A`, `B`, `Q`, `R` and `reference` are each an array-like or a callable of t. A number given
    for a weight is that multiple of the identity.

    Parameters
    ----------
    A : (n, n), or a state-space model
        A continuous-time model with attributes A and B, such as python-control's, stands for both.
    B : (n, m) or (n,)
    Q : (n, n), optional
        Positive semidefinite; zero by default.
    R : (m, m), optional
        Positive definite; the identity by default.
    horizon : (t0, T)
    x0 : (n,), optional
        The start. With `Pi0` it is the start that costs nothing, and zero by default.
    Pi0 : (n, n) or "diffuse", optional
        Frees the start. It may be singular: the start then moves only within its range.
        "diffuse" frees it at no cost.
    x_final : (n,), optional
        Short for a waypoint on the whole state at T.
    reference : (n,), optional
        The state to track.
    Sigma_T : (n, n), optional
        A quadratic terminal cost, positive semidefinite.
    terminal_linear : (n,), optional
        A linear terminal cost.
    waypoints : iterable of Waypoint
    constraints : iterable of PathConstraint
    loss : callable, optional
        Takes the (J, n) states at `loss_times` and returns a number. It must be smooth.
    loss_times : (J,), optional
        By default, T alone.
    loss_gradient : callable, optional
        Returns the loss's (J, n) gradient. Central differences by default.
    convex : bool
        Declares the loss convex. Otherwise the plan is `local`, and has no lower bound.
    tol : float
        The largest gap between the cost and the lower bound, relative to the cost. At least 1e-12.

    Returns
    -------
    Plan
        It meets each waypoint and bound to 1e-12 of ``|C| max|x| + |bound|``.

    Raises
    ------
    InfeasibleError
        If the constraints cannot be met. It names one, and the time.
    InputError
        For any other bad argument.

    Warns
    -----
    RuntimeWarning
        If rounding error keeps the gap above `tol`. The plan and its lower bound still hold.

    Examples
    --------
    The Bryson-Denham problem, whose optimum is 8:

    >>> wall = PathConstraint(C=[1, 0], upper=1 / 9)
    >>> plan = solve_lq([[0, 1], [0, 0]], [0, 1], horizon=(0, 1), x0=[0, 1], x_final=[0, -1],
    ...                 constraints=[wall])
    >>> round(plan.cost, 6), plan.certified
    (8.0, True)
    """
    if not LEAST_TOL <= (tol := checks.number("tol", tol)) < 1:
        raise InputError(f"tol must be at least {LEAST_TOL} and under 1; received {tol}")
    A, B = _plant(A, B)
    for name, function in (("loss", loss), ("loss_gradient", loss_gradient)):
        if function is not None and not callable(function):
            raise InputError(f"{name} must be a callable of the states; received {function!r}")
    if loss is None and (loss_times is not None or loss_gradient is not None):
        raise InputError("loss_times and loss_gradient need a loss")
    problem = Problem(
        {"A": A, "B": B, "Q": Q, "R": R, "reference": reference}
        | {"x0": x0, "Pi0": Pi0, "x_final": x_final, "loss": loss, "loss_times": loss_times}
        | {"Sigma_T": Sigma_T, "terminal_linear": terminal_linear, "horizon": horizon},
        listed("waypoints", waypoints, Waypoint),
        listed("constraints", constraints, PathConstraint),
    )
    solve = _Routes(problem).solve
    with np.errstate(all="ignore"):  # Overflow is found in the results, and reported.
        if loss is None:
            solution = solve(None, tol)
        else:
            solution = minimise_loss(problem, Loss(loss, loss_gradient, bool(convex)), solve, tol)
        if problem.unstable:
            solution = allow_for_growth(problem, solution, tol)
    plan = Plan(problem, solution)
    if plan.gap is not None and plan.gap > tol:
        if plan.gap > 0.1 and not problem.start_weight:
            raise InputError("the cost has no minimum: with Pi0='diffuse' it falls without end")
        remedy = ". If the bounds leave no room, widen them" if problem.side_labels else ""
        warnings.warn(
            f"rounding error keeps the gap at {plan.gap:.1e}, above tol; the plan is feasible, "
            f"and its lower bound holds{remedy}",
            RuntimeWarning,
            stacklevel=2,
        )
    return plan


@dataclass
class _Routes:
    """The two ways to solve a problem. Each is set up once, however often a loss calls for it."""

    problem: Problem

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.problem, hamiltonian(self.problem))

    @cached_property
    def features(self) -> Features:
        return Features(self.problem, mesh.initial(self.problem))

    def solve(self, prices: Prices | None, tol: float) -> Solution:
        exact = None if self.problem.side_labels else solve_by_sections(self.flow, prices, tol)
        # Cells also serve waypoints that are hard to reach, as they hold roots of the Gramians.
        return exact or Bracket(self.features, prices, tol).close()


def _plant(A: Any, B: Any) -> tuple[Any, Any]:
    if not (hasattr(A, "A") and hasattr(A, "B")):
        if B is None:
            raise InputError("B is needed, unless A is a state-space model")
        return A, B
    if B is not None:
        raise InputError("B must be left out when A is a state-space model; pass Q and R by name")
    if getattr(A, "dt", None):
        raise InputError(f"A must be a continuous-time model; received one with dt = {A.dt}")
    return A.A, A.B

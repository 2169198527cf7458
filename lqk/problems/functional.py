"""The paper's problem (5) in general: any functional at all, over finitely many centres."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..checks import Array, InputError, array
from ..descent.block import Block
from ..descent.gonzalez import GonzalezBlock
from ..descent.implicit import Candidate, Equation
from ..descent.itoh_abe import solve_by_coordinates
from ..descent.objective import Iterate, Objective, Pass
from ..rkhs import Basis, Design, Function
from ..rkhs.basis import ArrayMap

MAX_COORDINATES = 500  # a Newton step takes about their square in calls of J


class Functional(Objective):
    """J as the loss of a single point, whose value is the function's coordinates."""

    def __init__(self, J: Callable[[Function], float], start: Function) -> None:
        if not callable(J):
            raise InputError(f"J must be a function that takes a function; received {J!r}")
        if start.basis.size > MAX_COORDINATES:
            raise InputError(
                f"centers span {start.basis.size} dimensions, and a general functional is limited "
                f"to {MAX_COORDINATES}"
            )
        self.J, self.starts, self.weights, self.penalties = J, (start,), np.ones(1), (0.0,)
        self.start()

    def evaluate(self, functions: tuple[Function, ...]) -> Pass:
        cost = array("the result of J", self.J(functions[0]), allow_nan=True, allow_inf=True)
        if cost.size != 1:
            raise InputError(f"J must return one number; received shape {cost.shape}")
        return Pass((self.weights,), (functions[0].coordinates[None],), cost.reshape(1))

    def reevaluate(
        self, functions: tuple[Function, ...], before: Pass, index: int, values: Array
    ) -> Pass:
        return self.evaluate((Function(functions[0].basis, values[0], functions[0].offset),))

    def block(self, iterate: Iterate, index: int) -> Block:
        return _CoordinateBlock(iterate, index)

    def __repr__(self) -> str:
        start = self.starts[0]
        return f"Problem.from_functional({start.kernel!r}, {start.basis.size} coordinates)"


class _CoordinateBlock(GonzalezBlock):
    def _design(self, basis: Basis, points: Array) -> tuple[Basis, Design]:
        return basis, _Coordinates()

    def fall_back(self, equation: Equation, best: Candidate) -> Candidate:
        # A Gauss rule would multiply the calls of J, and each Hessian already takes thousands.
        return solve_by_coordinates(equation)


class _Coordinates(Design):
    def values(self, coordinates: Array) -> Array:
        return coordinates[None]

    def adjoint(self, weights: Array) -> Array:
        return weights[0].copy()

    def solver(self, curvature: Array, ridge: float) -> ArrayMap | None:
        return lambda right: right / (curvature[0] + ridge)

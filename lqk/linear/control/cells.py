"""The horizon cut into cells so short that a trajectory is a polynomial on each, to rounding error.

A cell's variables are ``w = (the input's Legendre coefficients, the first state, 1)``. The states
that these bring about are the leading features of the trajectory kernel. Arrays of values have the
axes (cell, component, node), and those of features (cell, variable, component, node).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from lqk.checks import Array

from . import passes
from . import polynomials as poly
from .interior import Index
from .passes import Mask
from .problem import Points, Problem
from .program import Optimum, Prices, Program, check_size
from .tangency import implied_conditions, refuse_prescribed_paths

MODES = poly.INPUT_DEGREE + 1
ALL_MODES = poly.DEGREE
SPARE = ALL_MODES - MODES
TERMS = 20

# The input's modes, highest first. The spare ones only measure what leaving them out costs.
_SHAPES = poly.LEGENDRE[ALL_MODES - 1 :: -1]
_DUAL_SHAPES = _SHAPES[:SPARE] / (_SHAPES[:SPARE] ** 2 @ poly.WEIGHTS)[:, None]


@dataclass(frozen=True)
class Pieces:
    """A piecewise polynomial trajectory, by its values at each cell's nodes."""

    knots: Array
    x: Array
    u: Array

    def states(self, times: Array) -> Array:
        return self._at(self.x, times)

    def inputs(self, times: Array) -> Array:
        return self._at(self.u, times)

    def _at(self, values: Array, times: Array) -> Array:
        if len(times) > max(1, 100_000 // values.shape[1]):
            return np.vstack([self._at(values, half) for half in np.array_split(times, 2)])
        k = self.knots[1:-1].searchsorted(times, "right")
        basis = poly.interpolation((times - self.knots[k]) / (self.knots[k + 1] - self.knots[k]))
        local = values[k]
        return local[..., 0] + np.vecdot(local - local[..., :1], basis.T[:, None])


class Features:
    """A problem's first mesh, and what all its refinements share."""

    def __init__(self, problem: Problem, knots: Array) -> None:
        self.problem, self.knots, self.points = problem, knots, problem.points
        _check_size(problem, max(len(knots), TERMS))
        self.longest = longest = float((knots[1:] - knots[:-1]).max())
        if implied := list(implied_conditions(problem)):
            self.points = Points(problem, problem.points.conditions + implied)
        refuse_prescribed_paths(problem)
        self.start, self.inputs = _basis(problem.n, problem.m)
        self.series = None
        if not (problem.A.varies or problem.B.varies):
            self.series = _power_series(longest * problem.A.first, longest * problem.B.first)

    def on(self, widths: Array, A: Array, B: Array) -> Array:
        """Return the features of cells with these widths, and this plant at their nodes."""
        if self.series is not None:
            powers = (widths[:, None] / self.longest) ** np.arange(len(self.series))
            return powers.dot(self.series).reshape(len(widths), *self.start.shape[1:])
        total = self.start
        slope = times(A, total) + times(B, self.inputs)
        for _ in range(TERMS):  # the Peano-Baker series
            term = widths[:, None, None, None] * poly.product(slope, poly.FORWARD)
            total, slope = total + term, times(A, term)
        return total


class Cells:
    """A mesh, with the features on each cell and the program that they make.

    Attributes
    ----------
    sides : (sides, n + 1) or (cell, node, sides, n + 1) array
        The path bounds, as rows scaled to unit reach.
    """

    def __init__(self, features: Features, knots: Array, prices: Prices | None) -> None:
        self.problem = problem = features.problem
        self.knots, self.widths, self.prices = knots, knots[1:] - knots[:-1], prices
        spare = SPARE * problem.m
        self.free, self.U = MODES * problem.m, features.inputs[:, spare:]
        _check_size(problem, len(knots))
        at = self._times(poly.NODES)
        self.R = problem.R(at)
        self.Q = problem.Q(at) if problem.Q else None
        self.reference: Array | float = 0.0
        if problem.reference:
            self.reference = np.atleast_2d(problem.reference(at)).mT
        responses = np.ascontiguousarray(features.on(self.widths, problem.A(at), problem.B(at)))
        self._responses = responses
        self.spare, self.X = responses[:, :spare], responses[:, spare:]
        self.spans = self.widths[:, None, None]

        self.program = program = Program(problem, features.points, knots, self.free)
        program.F[:] = poly.product(responses, poly.END)[:, spare:].mT
        program.H[:] = self._integral(self.R, self.U)
        if self.Q is not None:
            self.X[:, -1] = -self.reference  # For a moment, the features are those of the error.
            program.H += self._integral(self.Q, self.X)
            self.X[:, -1] = 0
        program.finish(prices)

        self.sides = problem.sides(at)
        if self.sides.ndim > 2:
            self.sides = np.moveaxis(poly.denoised(np.moveaxis(self.sides, 1, -1)), -1, 1)
        self._sides = np.array(self.sides, order="C", ndmin=4)

    def rows(self, test: poly.Test, near: Mask, margin: Array) -> tuple[Array, Index]:
        """Return a test's rows for the `near` pairs of cell and side, and the cell of each row."""
        width = self.X.shape[1]
        return passes.tested_rows(self._responses, width, self._sides, near, margin, test.matrix)

    def trajectory(self, optimum: Optimum) -> tuple[Array, Array]:
        """Return the states and the inputs at the nodes."""
        w, (count, width, n, nodes) = optimum.w[:-1], self.X.shape
        x = w[:, None] @ self.X.reshape(count, width, -1)
        return x.reshape(count, n, nodes), (w @ self.U.reshape(width, -1)).reshape(count, -1, nodes)

    def excesses(self, x: Array) -> tuple[Array, Array, Array]:
        """Return by how much `x` exceeds each side of the bounds. See `passes.excesses`."""
        return passes.excesses(x, self._sides, poly.SUFFICIENT.matrix)

    def cost(self, optimum: Optimum, x: Array, u: Array) -> float:
        rates = self._means(self.R, u)
        if self.Q is not None:
            rates += self._means(self.Q, x - self.reference)
        return float(rates @ self.widths) + self.program.point_cost(optimum, self.prices)

    def unexplained(self, optimum: Optimum, x: Array, u: Array, multipliers: Array) -> Array:
        """Return what inputs of any shape could save on each cell, at most, at these multipliers.

        `multipliers` are those of the necessary test, for each cell and side. They make a measure
        that drives the costate λ, and the saving is the cost of the input ``u + R⁻¹B'λ``.
        """
        C = self.sides[..., :-1].mT
        drive = times(C, poly.product(multipliers[..., 1:-1], poly.DENSITIES))
        if self.Q is not None:
            drive += self.spans * times(self.Q, x - self.reference)
        at_end = C if C.ndim == 2 else np.tensordot(poly.END, C, (0, 1))
        last = optimum.costate[1:, :, None] + at_end @ multipliers[..., -1:]
        pull = (drive * poly.WEIGHTS + last * poly.END).reshape(len(x), -1, 1)
        # These are the Legendre moments of B'λ. The solver has balanced the lower ones.
        moments = (self.spare.reshape(*self.spare.shape[:2], -1) @ pull).reshape(
            len(x), -1, u.shape[1]
        )
        slope = poly.product(moments.mT, _DUAL_SHAPES) / self.spans
        if self.problem.R.varies:
            slope += poly.product(
                times(self.R, u), (_SHAPES[:SPARE] * poly.WEIGHTS).T @ _DUAL_SHAPES
            )
        inverse: Any = np.linalg.inv(self.R)
        return self.widths * self._means(inverse, slope)

    def drift(self, x: Array, u: Array) -> Array:
        """Bound how far each cell's `x` is from solving the dynamics, relative to its terms."""
        check = self._checkpoints()
        at = self._times(check.points)
        A, B = self.problem.A(at), self.problem.B(at)
        change = poly.product(x - x[..., :1], check.interpolation)
        slope = times(A, x[..., :1] + change) + times(B, poly.product(u, check.interpolation))
        error = abs(change - self.spans * poly.product(slope, check.integration))
        size, push = (abs(values).max(axis=(0, 2))[None, :, None] for values in (x, u))
        terms = size + self.spans * (times(abs(A), size) + times(abs(B), push))
        return check.lebesgue * (error / (terms + 1e-300)).max(axis=(1, 2))

    def remainder(self, x: Array, excess: Array) -> Array:
        """Bound what the excess of a varying bound has beyond the polynomial through its nodes."""
        if self.sides.ndim == 2:
            return np.zeros((len(x), len(self.sides)))
        check = self._checkpoints()
        sides = self.problem.sides(self._times(check.points))
        true = times(sides[..., :-1], poly.averages(x, check.interpolation)) + sides[..., -1].mT
        error = true - poly.averages(excess, check.interpolation)
        return check.lebesgue * abs(error).max(axis=2)

    def _checkpoints(self) -> poly.Checkpoints:
        degrees = [poly.DEGREE if s.degree is None else s.degree for s in self.problem.varying]
        return poly.checkpoints(poly.DEGREE + 1 + max(degrees, default=0))

    def _times(self, points: Array) -> Array:
        """Return the times of points in every cell, kept clear of a jump at either end."""
        problem, widths = self.problem, self.widths[:, None]
        if not problem.varying:
            return points
        margin = np.minimum(problem.resolution, widths / 2)
        return problem.start + (
            self.knots[:-1, None] + (widths * points).clip(margin, widths - margin)
        )

    def _means(self, weight: Array, values: Array) -> Array:
        """Return the mean over each cell of ``values' weight values``."""
        return (values * times(weight, values)).sum(axis=1) @ poly.WEIGHTS

    def _integral(self, weight: Array, features: Array) -> Array:
        """Return the integral over each cell of ``features' weight features``."""
        weighted = times(weight, features)
        weighted *= poly.WEIGHTS
        left, right = (part.reshape(*part.shape[:2], -1) for part in (features, weighted))
        return self.spans * (left @ right.mT)


def times(matrix: Array, values: Array) -> Array:
    """Multiply values or features by a constant matrix, or by one with the axes (cell, node)."""
    if matrix.ndim == 2:
        return matrix @ values
    if values.ndim == 3:
        return np.vecdot(matrix, values.mT[:, :, None]).mT
    return (matrix @ values.transpose(0, 3, 2, 1)).transpose(0, 3, 2, 1)


def _check_size(problem: Problem, cells: int) -> None:
    width, rows = ALL_MODES * problem.m + problem.n + 1, max(problem.n, len(problem.side_labels))
    check_size(
        cells, width * max(rows * len(poly.NODES), width), "to follow the plant and its bounds"
    )


def _power_series(A: Array, B: Array) -> Array:
    """Return the Peano-Baker series of a constant plant's features, a flat row a term."""
    (n, m), powers = B.shape, np.eye(len(A))[None]
    while len(powers) < TERMS and np.count_nonzero(step := A.T @ powers[-1]):
        powers = np.concatenate([powers, powers[: TERMS - len(powers)] @ step])
    count, integrals = len(powers), _integrals()[: len(powers) + 1]
    series = np.zeros((count + 1, *_basis(n, m)[0].shape[1:]))
    pushes = series[1:, : ALL_MODES * m].reshape(count, ALL_MODES, m, n, -1)
    pushes[:] = (B.T @ powers)[:, None, :, :, None] * integrals[1:, :, None, None]
    series[:-1, -n - 1 : -1] = powers[..., None] * integrals[:-1, -1, None, None]
    return series.reshape(count + 1, -1)


@cache
def _integrals() -> Array:
    """Return each mode integrated 0, 1, 2, ... times."""
    return np.array([_SHAPES @ np.linalg.matrix_power(poly.FORWARD, k) for k in range(TERMS + 1)])


@lru_cache(16)
def _basis(n: int, m: int) -> tuple[Array, Array]:
    """Return the features of the first state, and those of the inputs."""
    modes, nodes = ALL_MODES * m, len(poly.NODES)
    start, inputs = np.zeros((1, modes + n + 1, n, nodes)), np.zeros((1, modes + n + 1, m, nodes))
    start[0, modes:-1] = np.eye(n)[..., None]
    inputs[0, :modes] = np.kron(_SHAPES, np.eye(m)).reshape(modes, nodes, m).mT
    return start, inputs

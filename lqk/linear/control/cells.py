"""The horizon cut into cells so short that a trajectory is a polynomial on each, to rounding error.

A cell's variables are ``w = (the input's Legendre coefficients, the first state, 1)``. The states
that these bring about are the leading features of the trajectory kernel. Arrays of values have the
axes (cell, component, node), and those of features (cell, variable, component, node). A feature's
components are the states, then the inputs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lqk.checks import Array

from . import integrals
from . import polynomials as poly
from .interior import Index
from .passes import Mask
from .problem import Points, Problem
from .program import MAX_ENTRIES, Optimum, Prices, Program, check_size
from .tangency import implied_conditions, refuse_prescribed_paths

MODES = poly.INPUT_DEGREE + 1
ALL_MODES = poly.DEGREE
SPARE = ALL_MODES - MODES
TERMS = 20
NODES = len(poly.NODES)

# The input's modes, highest first. The spare ones only measure what leaving them out costs.
_SHAPES = poly.LEGENDRE[ALL_MODES - 1 :: -1]
_ORDERS, _END = np.arange(TERMS + 1.0), poly.END[None].copy()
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


class Data(NamedTuple):
    """A problem's coefficients at the nodes, in the shapes that compiled code takes."""

    weight: integrals.Matrix  # of (x, u)
    inverse: integrals.Matrix  # of R
    sides: Array
    four_axes: Array  # `sides` again


class Features:
    """A problem's first mesh, and what all its refinements share."""

    def __init__(self, problem: Problem, knots: Array) -> None:
        self.problem, self.knots, self.points = problem, knots, problem.points
        _check_size(problem, max(len(knots), TERMS))
        self.longest = longest = float((knots[1:] - knots[:-1]).max())
        if implied := list(implied_conditions(problem)):
            self.points = Points(problem, problem.points.conditions + implied)
        refuse_prescribed_paths(problem)
        self.shape = (ALL_MODES * problem.m + problem.n + 1, problem.n + problem.m, NODES)
        self.series = None
        if not (problem.A.varies or problem.B.varies):
            self.series = _power_series(longest * problem.A.first, longest * problem.B.first)
        self._allocate(len(knots) - 1)
        self._constants: Data | None = None

    def _allocate(self, cells: int) -> None:
        """Empty the store, and make room for these cells and for their refinements."""
        n, width = self.problem.n, self.shape[0] - SPARE * self.problem.m
        room = max(cells, min(16 * cells, MAX_ENTRIES // math.prod(self.shape)))
        shapes = self.shape, (width, width), (n, width)
        self._store = [np.empty((room, *shape)) for shape in shapes]
        self._slots: dict[tuple[float, float], int] = {}

    def on(self, knots: Array, at: Array, weight: integrals.Matrix) -> tuple[list[Array], Index]:
        """Return a store of features, H and F, and the slot of each cell, whose nodes are `at`.

        Most cells are the same from one mesh to the next, so they stay until the store is full.
        """
        known, old, (features, H, F) = self._slots, len(self._slots), self._store
        slots = np.array([known.setdefault(cell, len(known)) for cell in pairwise(knots.tolist())])
        if len(known) > len(features):
            self._allocate(len(slots))
            return self.on(knots, at, weight)
        if len(known) > old:
            new, part = slots >= old, slice(old, len(known))
            widths, size = (knots[1:] - knots[:-1])[new], self.shape[1]
            self._fill(features[part], widths, at[new] if at.ndim > 1 else at)
            if len(weight[0]) > size**2:
                weight = weight[0][new.repeat(size**2)], weight[1]
            rows, work = features[part].reshape(-1, NODES), np.empty((size, NODES))
            integrals.fill_stages(rows, widths, weight, _END, work, H[part], F[part])
        return self._store, slots

    def _fill(self, out: Array, widths: Array, at: Array) -> None:
        problem, n = self.problem, self.problem.n
        if self.series is not None:
            powers = (widths[:, None] / self.longest) ** _ORDERS[: len(self.series)]
            powers.dot(self.series, out.reshape(len(out), -1))
        else:  # the Peano-Baker series
            still = _power_series(np.zeros((n, n)), np.zeros((n, problem.m)))
            out[:] = start = still.reshape(1, *self.shape)
            A = problem.A(at)
            slope = times(A, start[:, :, :n]) + times(problem.B(at), start[:, :, n:])
            for _ in range(TERMS):
                term = widths[:, None, None, None] * poly.product(slope, poly.FORWARD)
                out[:, :, :n] += term
                slope = times(A, term)
        if problem.reference:
            out[:, -1, :n] = -np.atleast_2d(problem.reference(at)).mT

    def data(self, at: Array) -> Data:
        """Return the weights and bounds on the cells whose nodes are `at`."""
        if self._constants:
            return self._constants
        problem, n, size = self.problem, self.problem.n, self.shape[1]
        Q, R = problem.Q(at) if problem.Q else np.zeros((n, n)), problem.R(at)
        weight = np.zeros((*(Q.shape[:-2] or R.shape[:-2]), size, size))
        weight[..., :n, :n], weight[..., n:, n:] = Q, R
        sides = problem.sides(at)
        if sides.ndim > 2:
            sides = np.moveaxis(poly.denoised(np.moveaxis(sides, 1, -1)), -1, 1)
        inverse: Any = 1 / R if problem.m == 1 else np.linalg.inv(R)
        data = Data(
            _by_entry(weight), _by_entry(inverse), sides, np.array(sides, order="C", ndmin=4)
        )
        if weight.ndim == sides.ndim == 2:
            self._constants = data
        return data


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
        self.free = MODES * problem.m
        _check_size(problem, len(knots))
        at = self._times(poly.NODES)
        self._weight, self._inverse, self.sides, self._sides = features.data(at)
        (store, H, F), self._slots = features.on(knots, at, self._weight)
        variables, self._size, _ = features.shape
        rows = store.reshape(-1, NODES)
        self._features = rows, variables * self._size, self._slots, self.widths
        self.program = program = Program(problem, features.points, knots, self.free)
        H.take(self._slots, 0, program.H, "clip")  # That mode needs no buffer.
        F.take(self._slots, 0, program.F, "clip")
        program.finish(prices)

    def rows(self, test: poly.Test, near: Mask, margin: Array) -> tuple[Array, Index]:
        """Return a test's rows for the `near` pairs of cell and side, and the cell of each row."""
        rows = np.empty((np.count_nonzero(near) * len(test.rows), self.program.H.shape[1]))
        pairs = self._sides, near, margin, test.rows
        return rows, integrals.tested_rows(*self._features[:3], self._size, *pairs, rows)

    def trajectory(self, optimum: Optimum) -> tuple[Array, Array, float]:
        """Return (x, u) at the nodes, half the gradient of the running cost, and that cost."""
        shape = len(self.widths) * self._size, NODES
        z, slopes = np.empty(shape), np.empty(shape)
        cost = integrals.fill_trajectory(*self._features, self._weight, optimum.w, z, slopes)
        return z.reshape(-1, self._size, NODES), slopes, cost

    def excesses(self, z: Array) -> tuple[Array, Array, Array, Array]:
        """Return by how much the states exceed each side of the bounds. See `integrals`."""
        return integrals.excesses(
            z.reshape(-1, NODES), self._size, self._sides, poly.SUFFICIENT.rows
        )

    def unexplained(self, optimum: Optimum, slopes: Array, multipliers: Array) -> Array:
        """Return what inputs of any shape could save on each cell, at most, at these multipliers.

        `multipliers` are those of the necessary test, for each cell and side.
        """
        prices = slopes, optimum.costate, self._sides, multipliers
        return integrals.savings(*self._features, *prices, _DUAL_SHAPES, self._inverse)

    def drift(self, z: Array, largest: Array) -> Array:
        """Bound how far each cell's states are from solving the dynamics, relative to its terms."""
        check, spans, n = self._checkpoints(), self.widths[:, None, None], self.problem.n
        at = self._times(check.points)
        A, B = self.problem.A(at), self.problem.B(at)
        change = poly.product(z - z[..., :1], check.interpolation)
        values, size = z[..., :1] + change, largest[None, :, None]
        slope = times(A, values[:, :n]) + times(B, values[:, n:])
        error = abs(change[:, :n] - spans * poly.product(slope, check.integration))
        terms = size[:, :n] + spans * (times(abs(A), size[:, :n]) + times(abs(B), size[:, n:]))
        return check.lebesgue * (error / (terms + 1e-300)).max(axis=(1, 2))

    def sizes(self, largest: Array) -> Array:
        """Return the size of the terms of each side's excess, on each cell if that varies."""
        sides = abs(self.sides)
        sizes = sides[..., :-1].dot(largest[: self.problem.n]) + sides[..., -1]
        return sizes if sizes.ndim == 1 else sizes.min(axis=1)

    def remainder(self, z: Array, excess: Array) -> Array:
        """Bound what the excess of a varying bound has beyond the polynomial through its nodes."""
        if self.sides.ndim == 2:
            return np.zeros((len(self.widths), len(self.sides)))
        check, x = self._checkpoints(), z[:, : self.problem.n]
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


def times(matrix: Array, values: Array) -> Array:
    """Multiply values or features by a constant matrix, or by one with the axes (cell, node)."""
    if matrix.ndim == 2:
        return matrix @ values
    if values.ndim == 3:
        return np.vecdot(matrix, values.mT[:, :, None]).mT
    return (matrix @ values.transpose(0, 3, 2, 1)).transpose(0, 3, 2, 1)


def _by_entry(matrix: Array) -> integrals.Matrix:
    """Return a matrix as `integrals` takes it."""
    values = matrix[..., None] if matrix.ndim == 2 else np.moveaxis(matrix, 1, -1)
    diagonal = bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal(0, -2, -1)))
    return np.multiply(values, poly.WEIGHTS, order="C").reshape(-1, NODES), diagonal


def _check_size(problem: Problem, cells: int) -> None:
    width, rows = (
        ALL_MODES * problem.m + problem.n + 1,
        max(problem.n + problem.m, len(problem.side_labels)),
    )
    check_size(cells, width * max(rows * NODES, width), "to follow the plant and its bounds")


def _power_series(A: Array, B: Array) -> Array:
    """Return the Peano-Baker series of a constant plant's features, a flat row a term."""
    n, m = B.shape
    powers = np.zeros((TERMS + 1, n + m, n + m))  # of the transposed plant of (x, u), u held still
    powers[0].flat[:: n + m + 1], powers[1, :n, :n], powers[1, n:, :n] = 1, A.T, B.T
    known = 1
    while known < TERMS and np.count_nonzero(powers[known]):
        more = min(known, TERMS - known)
        np.matmul(powers[1 : more + 1], powers[known], powers[known + 1 : known + more + 1])
        known += more
    count = known + bool(np.count_nonzero(powers[known]))
    components, shapes = _variables(n, m)
    return (powers[:count].take(components, 1)[..., None] * shapes[:count]).reshape(count, -1)


@lru_cache(16)
def _variables(n: int, m: int) -> tuple[Index, Array]:
    """Return the component that each variable sets, and its shape integrated 0, 1, 2, ... times."""
    shapes = [np.vstack([_SHAPES.repeat(m, axis=0), np.ones((n, NODES)), np.zeros(NODES)])]
    for _ in range(TERMS):
        shapes.append(shapes[-1] @ poly.FORWARD)
    return np.r_[np.tile(n + np.arange(m), ALL_MODES), :n, 0], np.array(shapes)[:, :, None]

"""Vector-valued functions, held in the coordinates of a scalar basis."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array, InputError, positive
from .basis import ArrayMap, Basis, Design
from .function import Function
from .kernel import Centers, Kernel, as_centers, even_centers
from .points import as_points


class VectorKernel(Kernel):
    """A matrix-valued kernel. Its Gram matrix has one block for each pair of points."""

    @abstractmethod
    def zero(self, points: Array, centers: Centers = None, size: int = 1) -> Function: ...

    def __call__(self, a: ArrayLike, b: ArrayLike) -> Array:
        return self.gram(as_points("a", a), as_points("b", b))

    def exact_basis(self, points: Array) -> Basis:
        return self.zero(points).basis


@dataclass(frozen=True, eq=False)
class Independent(VectorKernel):
    """`kernel · diag(scales²)`: component a is `scales[a]` times a scalar function."""

    kernel: Kernel
    scales: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "scales", tuple(positive("scales", s) for s in self.scales))

    def gram(self, a: Array, b: Array) -> Array:
        return np.kron(self.kernel.gram(a, b), np.diag(np.square(self.scales)))

    def zero(self, points: Array, centers: Centers = None, size: int = 1) -> Function:
        basis = StackedBasis(self, self.kernel.zero(points, centers).basis)
        return Function(basis, np.zeros(basis.size))


@dataclass(frozen=True, eq=False)
class Blockwise(VectorKernel):
    """A kernel of time with (n, n) values, such as `lqk.TrajectoryKernel`."""

    source: Any

    def gram(self, a: Array, b: Array) -> Array:
        return self.source.gram(a, b)

    def zero(self, points: Array, centers: Centers = None, size: int = 1) -> Function:
        if points.ndim > 1:
            raise InputError(f"points must be times, of shape (N,); received {points.shape}")
        centers = as_centers(centers)
        if isinstance(centers, int):
            centers = even_centers(centers, points.min(), points.max())
        if centers is not None:
            centers = _pairs(centers, self.source.n)
        # Each component is measured by its own size, so that none is dropped for its units.
        times = even_centers(32, *self.source.horizon)
        squares = self.source.diagonal(times).diagonal(axis1=1, axis2=2).max(axis=0)
        entries = Entries(self.source, np.sqrt(np.where(squares > 0, squares, 1.0)))
        scalar = entries.zero(_pairs(points, self.source.n), centers)
        return Function(PairedBasis(self, scalar.basis), scalar.coordinates)


@dataclass(frozen=True, eq=False)
class Entries(Kernel):
    """A matrix-valued kernel of time, as a scalar kernel of (time, component) in `units`."""

    source: Any
    units: Array

    def gram(self, a: Array, b: Array) -> Array:
        if not len(a) * len(b):
            return np.empty((len(a), len(b)))
        (s, rows, row_units), (t, columns, column_units) = self._split(a), self._split(b)
        return self.source.gram(s, t)[np.ix_(rows, columns)] / np.outer(row_units, column_units)

    def _split(self, pairs: Array) -> tuple[Array, Array, Array]:
        times, places = np.unique(pairs[:, 0], return_inverse=True)
        components = pairs[:, 1].astype(int)
        return times, places * self.source.n + components, self.units[components]


class _VectorBasis(Basis):
    kernel: Any

    def __init__(self, kernel: Any, scalar: Basis) -> None:
        self.kernel, self.scalar, self.fixed = kernel, scalar, scalar.fixed

    def join(self, other: Basis) -> Basis:
        assert isinstance(other, _VectorBasis)
        return self._around(self.scalar.join(other.scalar))

    def _around(self, scalar: Basis) -> Basis:
        return self if scalar is self.scalar else type(self)(self.kernel, scalar)


class StackedBasis(_VectorBasis):
    """One copy of a scalar basis for each component."""

    def __init__(self, kernel: Independent, scalar: Basis) -> None:
        super().__init__(kernel, scalar)
        self.units = np.array(kernel.scales)
        self.shape, self.dimension = self.units.shape, scalar.dimension
        self.size = len(self.units) * scalar.size

    def cover(self, points: Array) -> Basis:
        return self._around(self.scalar.cover(points))

    def at(self, points: Array) -> Design:
        return _StackedDesign(self.scalar.at(points), self.units)

    def evaluator(self, coordinates: Array) -> ArrayMap:
        parts = [self.scalar.evaluator(part) for part in coordinates.reshape(*self.shape, -1)]
        return lambda points: np.column_stack([part(points) for part in parts]) * self.units

    def embed(self, other: Basis, coordinates: Array) -> Array:
        assert isinstance(other, StackedBasis)
        parts = coordinates.reshape(*self.shape, -1)
        return np.concatenate([self.scalar.embed(other.scalar, part) for part in parts])


class PairedBasis(_VectorBasis):
    """A scalar basis of (time, component), grouped by time."""

    def __init__(self, kernel: Blockwise, scalar: Basis) -> None:
        super().__init__(kernel, scalar)
        assert isinstance(scalar.kernel, Entries)
        self.units, self.size = scalar.kernel.units, scalar.size
        self.shape = self.units.shape

    def cover(self, points: Array) -> Basis:
        return self._around(self.scalar.cover(_pairs(points, *self.shape)))

    def at(self, points: Array) -> Design:
        return _PairedDesign(self.scalar.at(_pairs(points, *self.shape)), self.units)

    def evaluator(self, coordinates: Array) -> ArrayMap:
        flat = self.scalar.evaluator(coordinates)
        return lambda times: flat(_pairs(times, *self.shape)).reshape(-1, *self.shape) * self.units

    def embed(self, other: Basis, coordinates: Array) -> Array:
        assert isinstance(other, PairedBasis)
        return self.scalar.embed(other.scalar, coordinates)


class _StackedDesign(Design):
    units: Array

    def __init__(self, scalar: Design, units: Array) -> None:
        self.scalar, self.units, self.section_norm = scalar, units, scalar.section_norm

    def values(self, coordinates: Array) -> Array:
        parts = coordinates.reshape(len(self.units), -1)
        return np.column_stack([self.scalar.values(part) for part in parts]) * self.units

    def adjoint(self, weights: Array) -> Array:
        columns = np.ascontiguousarray((weights * self.units).T)
        return np.concatenate([self.scalar.adjoint(column) for column in columns])

    def solver(self, curvature: Array, ridge: float) -> ArrayMap | None:
        columns = np.ascontiguousarray((curvature * self.units**2).T)
        solvers = [solve for each in columns if (solve := self.scalar.solver(each, ridge))]

        def solve_each(right: Array) -> Array:
            pairs = zip(solvers, right.reshape(len(solvers), -1), strict=True)
            return np.concatenate([solve(part) for solve, part in pairs])

        return solve_each if len(solvers) == len(columns) else None


class _PairedDesign(_StackedDesign):
    def values(self, coordinates: Array) -> Array:
        return self.scalar.values(coordinates).reshape(-1, len(self.units)) * self.units

    def adjoint(self, weights: Array) -> Array:
        return self.scalar.adjoint((weights * self.units).ravel())

    def solver(self, curvature: Array, ridge: float) -> ArrayMap | None:
        return self.scalar.solver((curvature * self.units**2).ravel(), ridge)


def _pairs(times: Array, components: int) -> Array:
    return np.column_stack([times.repeat(components), np.tile(np.arange(components), len(times))])

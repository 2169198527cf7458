"""Reproducing kernels. A kernel's structure picks the basis that its functions are held in."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array, InputError, array, count, number, positive
from .basis import Basis
from .function import Function
from .pivoted import PivotedBasis
from .points import as_points, dimension

MAX_CENTERS = 1_000_000
Centers = int | ArrayLike | None


class Kernel(ABC):
    """A symmetric, positive semidefinite function of two points. Subclasses write `gram`."""

    @abstractmethod
    def gram(self, a: Array, b: Array) -> Array:
        """A new (N, M) matrix of K(a_i, b_j), for float arrays of shape (N,) or (N, d)."""

    def diagonal(self, points: Array) -> Array:
        """K(x, x) at each point."""
        chunks = np.array_split(points, len(points) // 64 + 1)
        return np.concatenate([self.gram(chunk, chunk).diagonal() for chunk in chunks])

    def exact_basis(self, points: Array) -> Basis:
        """A basis that holds the sections at `points`, and grows to hold any others."""
        return PivotedBasis.spanning(self, points)

    def __call__(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The Gram matrix of two sets of points. A number in place of a set drops that axis."""
        left, right = as_points("a", a, allow_empty=True), as_points("b", b, allow_empty=True)
        if dimension(left) != dimension(right):
            raise InputError(
                f"a and b must be points of one dimension; received {left.shape} and {right.shape}"
            )
        return self.gram(left, right).reshape(np.shape(a)[:1] + np.shape(b)[:1])[()]

    def function(self, centers: ArrayLike, weights: ArrayLike) -> Function:
        """The function `Σ weights_i K(centers_i, ·)`."""
        points, scales = as_points("centers", centers), np.atleast_1d(array("weights", weights))
        if scales.shape != (len(points),):
            raise InputError(f"weights must have shape ({len(points)},); received {scales.shape}")
        basis = self.exact_basis(points)
        return Function(basis, basis.at(points).adjoint(scales))

    def section(self, point: ArrayLike) -> Function:
        """The function K(point, ·), whose inner product with any h is h(point)."""
        return self.function([array("point", point)], [1.0])

    def zero(self, points: Array, centers: Centers = None) -> Function:
        """The zero function, in the space in which a descent on `points` is to run.

        With `centers=None` that is the kernel's whole space. An array gives the span of the
        sections at those centres, as in equation (11). A number m stands for m + 1 centres: evenly
        spaced across points on the line, and otherwise the points whose sections span the most.
        """
        if centers is None:
            basis = self.exact_basis(points)
        elif np.ndim(centers) > 0:
            chosen = as_points("centers", centers)
            if dimension(chosen) != dimension(points):
                raise InputError(
                    f"centers must have the dimension of the points, {dimension(points)}; "
                    f"received shape {chosen.shape}"
                )
            basis = PivotedBasis.spanning(self, chosen, fixed=True)
        elif points.ndim == 1:
            return self.zero(points, even_centers(centers, points.min(), points.max()))
        else:
            rank = count("centers", centers, most=MAX_CENTERS) + 1
            basis = PivotedBasis.spanning(self, points, fixed=True, rank=rank)
        return Function(basis, np.zeros(basis.size))


def even_centers(intervals: object, low: float, high: float) -> Array:
    """The m + 1 centres of equation (11) that split [low, high] into m `intervals`."""
    return np.linspace(low, high, count("centers", intervals, most=MAX_CENTERS) + 1)


@dataclass(frozen=True)
class _Radial(Kernel):
    length_scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "length_scale", positive("length_scale", self.length_scale))

    def diagonal(self, points: Array) -> Array:
        return np.ones(len(points))

    def _squared_distances(self, a: Array, b: Array) -> Array:
        if a.ndim == 1:
            squares = np.subtract.outer(a, b)
            squares *= squares
        else:
            from scipy.spatial.distance import cdist

            squares = cdist(a, b, "sqeuclidean")
        squares /= self.length_scale**2
        return squares


@dataclass(frozen=True)
class Gaussian(_Radial):
    """The paper's kernel, `exp(-|a - b|² / length_scale²)`. There is no factor 1/2.

    Parameters
    ----------
    length_scale : float
        The distance at which the kernel has fallen to 1/e.
    """

    def gram(self, a: Array, b: Array) -> Array:
        exponents = self._squared_distances(a, b)
        # Products of entries below 1e-130 would be subnormal, which processors handle slowly.
        far = exponents > 300
        np.minimum(exponents, 300, out=exponents)
        np.exp(np.negative(exponents, out=exponents), out=exponents)[far] = 0
        return exponents

    def exact_basis(self, points: Array) -> Basis:
        if points.ndim > 1:
            return super().exact_basis(points)
        from .lattice import Lattice

        return Lattice.empty(self).cover(points)


@dataclass(frozen=True)
class Matern(_Radial):
    """The Matérn kernel: `exp(-r)` times 1, `1 + r` or `1 + r + r²/3`.

    Here `r = sqrt(2 nu) |a - b| / length_scale`.

    Parameters
    ----------
    length_scale : float
    nu : {0.5, 1.5, 2.5}
        The smoothness. Functions of the space have `nu + 1/2` square-integrable derivatives.
    """

    nu: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if number("nu", self.nu) not in (0.5, 1.5, 2.5):
            raise InputError(f"nu must be 0.5, 1.5 or 2.5; received {self.nu!r}")

    def gram(self, a: Array, b: Array) -> Array:
        r = math.sqrt(2 * self.nu) * np.sqrt(np.minimum(self._squared_distances(a, b), 1e6))
        return np.exp(-r) * np.polyval([1 / 3, 1, 1][round(2.5 - self.nu) :], r)

    def exact_basis(self, points: Array) -> Basis:
        if points.ndim > 1:
            return super().exact_basis(points)
        from .markov import MarkovBasis

        return MarkovBasis(self, np.unique(points))


@dataclass(frozen=True)
class _UserKernel(Kernel):
    formula: Callable[[Array, Array], ArrayLike]

    def gram(self, a: Array, b: Array) -> Array:
        matrix = array(
            "the kernel's result",
            self.formula(a[:, None].copy(), b[None].copy()),
            allow_nan=bool(np.isnan(a).any()),
        )
        if matrix.shape != (len(a), len(b)):
            raise InputError(
                f"kernel(a, b) must broadcast over its points: given shapes {a[:, None].shape} and "
                f"{b[None].shape} it must return {(len(a), len(b))}; received {matrix.shape}"
            )
        return matrix


def as_kernel(kernel: object) -> Kernel:
    """Accept a `Kernel`, or a formula such as `lambda a, b: 1 / (1 + (a - b) ** 2)`.

    A formula receives arrays of shape (N, 1) and (1, M), with a last axis of length d added for
    points in d > 1 dimensions, and returns the (N, M) Gram matrix.
    """
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            f"kernel must be a kernel such as lqk.Gaussian(1.0), or a function of two points; "
            f"received {kernel!r}"
        )
    return _UserKernel(kernel)

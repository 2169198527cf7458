"""The kernel of natural cubic splines, whose cost for each point barely grows with the knots."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from ...checks import Array, InputError, array
from ...rkhs import FeatureKernel
from ...rkhs.basis import ArrayMap

_compiled = njit(cache=True, fastmath={"contract"}, error_model="numpy")
_HANKEL = np.add.outer(np.arange(4), np.arange(4))


@dataclass(frozen=True, eq=False)
class Spline(FeatureKernel):
    """The kernel whose space is the cubic splines on `knots` that go on straight past the ends.

    Its features are the B-splines, one for each knot. Four knots close together allow a jump.

    Parameters
    ----------
    knots : array_like
        At least two increasing numbers.
    """

    knots: Array

    def __post_init__(self) -> None:
        knots = array("knots", self.knots)
        if knots.ndim != 1 or len(knots) < 2 or not (np.diff(knots) > 0).all():
            raise InputError(f"knots must be two or more increasing numbers; received {knots!r}")
        object.__setattr__(self, "knots", knots)

    @cached_property
    def pieces(self) -> Array:
        """Shape (cells, 4, knots): each feature as a cubic in the place within a cell."""
        from scipy.interpolate import BSpline

        knots, count, gaps = self.knots, len(self.knots), np.diff(self.knots)
        splines = BSpline(np.pad(knots, 3, "edge"), np.eye(count + 2), 3)
        taylor = [splines(knots[:-1], k) * (gaps**k / math.factorial(k))[:, None] for k in range(4)]
        inner = np.stack(taylor, axis=1)
        # No curvature at the two ends: that fixes the weights of the outermost B-splines.
        for end, bend in zip((0, -1), splines(knots[[0, -1]], 2), strict=True):
            inner = inner - inner[:, :, [end]] * (bend / bend[end])
        pieces = np.zeros((count + 1, 4, count))
        pieces[1:-1] = inner[:, :, 1:-1]
        pieces[0, :2] = pieces[1, :2]
        pieces[-1, :2] = pieces[-2].sum(axis=0), np.arange(4) @ pieces[-2]
        return pieces

    def features(self, points: Array) -> Array:
        cells, places = self.locate(points)
        return np.einsum("ikm,ik->im", self.pieces[cells], np.vander(places, 4, increasing=True))

    def combination(self, coordinates: Array) -> ArrayMap:
        cubics = self.cubics(coordinates)
        return lambda points: _horner(cubics, *self.locate(points))

    def cubics(self, coordinates: Array) -> Array:
        """The coefficients of one spline in each cell."""
        return (self.pieces.reshape(-1, len(self.knots)) @ coordinates).reshape(-1, 4)

    def locate(self, points: Array) -> tuple[np.ndarray, Array]:
        """Each point's cell, and its place there."""
        if points.ndim > 1:
            raise InputError(f"points of a spline must have shape (N,); received {points.shape}")
        return _locate(self.knots, np.ascontiguousarray(points))

    def __repr__(self) -> str:
        return f"Spline({len(self.knots)} knots on [{self.knots[0]:.4g}, {self.knots[-1]:.4g}])"


class SplineMatrix:
    """A spline kernel's features at some points, as a matrix that is never formed."""

    def __init__(self, kernel: Spline, points: Array) -> None:
        self.kernel, self.cells = kernel, kernel.locate(points)
        self.flat = kernel.pieces.reshape(-1, len(kernel.knots))

    def values(self, coefficients: Array) -> Array:
        return _horner(self.kernel.cubics(coefficients), *self.cells)

    def adjoint(self, weights: Array) -> Array:
        return _moments(*self.cells, weights, len(self.kernel.pieces), 4).ravel() @ self.flat

    def normal(self, weights: Array) -> Array:
        moments = _moments(*self.cells, weights, len(self.kernel.pieces), 7)[:, _HANKEL]
        return self.flat.T @ (moments @ self.kernel.pieces).reshape(self.flat.shape)


@_compiled
def _locate(knots: Array, points: Array) -> tuple[np.ndarray, Array]:
    # Bisect for all the points in step: no branch to mispredict, and no load to wait for.
    lows, span = np.zeros(len(points), np.uint32), len(knots)
    while span > 1:
        half = np.uint32(span // 2)
        for i in range(len(points)):
            lows[i] += half * np.uint32(knots[lows[i] + half] <= points[i])
        span -= span // 2
    places, scales = np.empty(len(points)), np.empty(len(knots))
    for k in range(len(knots)):
        gap = min(k, len(knots) - 2)
        scales[k] = 1 / (knots[gap + 1] - knots[gap])
    for i in range(len(points)):
        places[i] = (points[i] - knots[lows[i]]) * scales[lows[i]]
        lows[i] += points[i] >= knots[0]
    return lows, places


@_compiled
def _horner(cubics: Array, cells: np.ndarray, places: Array) -> Array:
    values = np.empty(len(cells))
    for i in range(len(cells)):
        k, t = cells[i], places[i]
        values[i] = cubics[k, 0] + t * (cubics[k, 1] + t * (cubics[k, 2] + t * cubics[k, 3]))
    return values


@_compiled
def _moments(cells: np.ndarray, places: Array, weights: Array, count: int, orders: int) -> Array:
    moments = np.zeros((count, orders))
    for i in range(len(cells)):
        term = weights[i]
        for order in range(orders):
            moments[cells[i], order] += term
            term *= places[i]
    return moments

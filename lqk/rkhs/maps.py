"""Fixed maps of the points, for offsets and warps. Unlike a lambda, these can be saved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array, InputError, array
from .basis import ArrayMap
from .points import as_points, dimension, same_fields


def identity(points: Array) -> Array:
    """The map x ↦ x."""
    return points


def apply(name: str, function: ArrayMap, points: Array, *, finite: bool) -> Array:
    """The checked result of an offset or a warp, which may write to the points that it is given."""
    if function is identity:
        return points
    result = function._image(points) if isinstance(function, Affine) else function(points.copy())
    loose = not finite
    return array(f"the result of {name}", result, allow_nan=loose, allow_inf=loose, copy=False)


@dataclass(frozen=True, eq=False, init=False)
class Affine:
    """The map `x ↦ (x - origin) @ matrix + shift`.

    Parameters
    ----------
    matrix : array_like, shape (d,) or (d, m)
        Shape (d,) gives one value a point. A number will do for points on the line.
    shift : float or array_like of shape (m,)
    origin : float or array_like of shape (d,)
    """

    matrix: Array
    shift: Array
    origin: Array

    def __init__(self, matrix: ArrayLike, shift: ArrayLike = 0.0, origin: ArrayLike = 0.0) -> None:
        object.__setattr__(self, "matrix", np.atleast_1d(array("matrix", matrix)))
        for name, value, shape in (
            ("shift", shift, self.matrix.shape[1:]),
            ("origin", origin, self.matrix.shape[:1]),
        ):
            given = array(name, value)
            if given.shape not in ((), shape):
                raise InputError(f"{name} must be a number or of shape {shape}; received {value!r}")
            object.__setattr__(self, name, given)

    def __call__(self, points: ArrayLike) -> Array:
        """The image of points of shape (N,) or (N, d), or of one number."""
        image = self._image(as_points("points", points, allow_empty=True))
        return image if np.ndim(points) else image[0]

    def _image(self, points: Array) -> Array:
        """The image of a float array of shape (N,) or (N, d), whose values are not checked."""
        if dimension(points) != len(self.matrix):
            raise InputError(
                f"points must have {len(self.matrix)} coordinates, one for each row of matrix; "
                f"received shape {points.shape}"
            )
        return (points.reshape(-1, len(self.matrix)) - self.origin) @ self.matrix + self.shift

    __eq__ = same_fields

    def __hash__(self) -> int:
        return hash(self.matrix.shape)

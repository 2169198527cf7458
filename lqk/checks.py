"""Argument checks shared by every public function."""

from __future__ import annotations

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class InputError(ValueError):
    """A bad argument or setting. The command line prints its message with no traceback."""


def number(name: str, value: object) -> float:
    """Return `value` as a finite float."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number; received {value!r}")
    return float(value)


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    """Return `value` as a finite float above zero."""
    result = number(name, value)
    if result < 0 or (result == 0 and not or_zero):
        expected = "zero or positive" if or_zero else "positive"
        raise InputError(f"{name} must be {expected}; received {value!r}")
    return result


def count(name: str, value: object, *, least: int = 1, most: int | None = None) -> int:
    """Return `value` as an int within limits. A whole float such as 1e6 is a count too."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole:
        raise InputError(f"{name} must be a whole number; received {value!r}")
    result = int(value)  # type: ignore[call-overload]
    if result < least:
        raise InputError(f"{name} must be at least {least}; received {value!r}")
    if most is not None and result > most:
        raise InputError(f"{name} is limited to {most:,}; received {result:,}")
    return result


def array(
    name: str, value: object, *, allow_nan: bool = False, allow_inf: bool = False, copy: bool = True
) -> Array:
    """Return `value` as a C-ordered float64 array. Masked entries read as NaN.

    With `copy=False` the result may be the caller's own array: neither keep it nor write to it.
    """
    try:
        given = np.asanyarray(value)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"received values of type {given.dtype}")
        if type(given) is not np.ndarray:
            given = np.ma.filled(given.astype(np.float64), np.nan)
        result = np.array(given, np.float64, order="C", copy=copy or None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if not (allow_nan and allow_inf) and np.count_nonzero(np.isfinite(result)) < result.size:
        bad = (np.isnan(result) & (not allow_nan)) | (np.isinf(result) & (not allow_inf))
        if bad.any():
            index = tuple(int(i) for i in np.argwhere(bad)[0])
            where = f" at index {', '.join(map(str, index))}" if index else ""
            raise InputError(f"{name} holds {result[index]}{where}")
    return result

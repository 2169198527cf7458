"""Times as the user gives them, numbers or dates, and the numbers that the system sees."""

from __future__ import annotations

import datetime
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lqk import checks
from lqk.checks import Array, InputError


@dataclass(frozen=True)
class Clock:
    """Reads a time as ``(time - origin) / unit``. Plain numbers have no unit."""

    origin: Any = 0
    unit: Any = None

    @classmethod
    def of(cls, times: Any, time_unit: Any, *, absolute: bool) -> Clock:
        """Return the clock of some samples. With `absolute`, numbers keep their own origin."""
        if time_unit is None and not _are_dates(times):
            # Nanosecond counts have more digits than a float, until their origin is taken off.
            whole = None if absolute else _integers(times)
            return (
                cls() if whole is None or abs(int(whole.flat[0])) < 2**52 else cls(int(whole.min()))
            )
        if _are_numbers(times):
            raise InputError("time_unit applies to dates and durations, but times holds numbers")
        import pandas as pd

        if time_unit is None:
            raise InputError("times holds dates: give the system's time_unit, such as '1D' or '1h'")
        try:
            if not isinstance(time_unit, str | datetime.timedelta | np.timedelta64):
                raise ValueError("it has no unit")
            if isinstance(time_unit, str) and not any(map(str.isalpha, time_unit)):
                raise ValueError("it has no unit")
            if isinstance(time_unit, str) and time_unit.lstrip("0123456789. ") == "MS":
                raise ValueError("months differ in length")  # pandas would read milliseconds
            if getattr(time_unit, "dtype", None) == np.dtype("m8"):
                raise ValueError("it has no unit")
            bare = isinstance(time_unit, str) and time_unit[0].isalpha()
            unit = pd.Timedelta("1" + time_unit if bare else time_unit)  # type: ignore[operator]
            if not unit > pd.Timedelta(0):
                raise ValueError("it is not positive")
        except ValueError as error:
            raise InputError(
                f"time_unit must be a fixed duration such as '1D' or '365.25D'; "
                f"received {time_unit!r}: {error}"
            ) from None
        return cls(_instants("times", times).min(), unit)

    def read(self, name: str, times: Any) -> Array:
        """Return one time or several as finite numbers. The result may be the caller's array."""
        if self.unit is None and _are_dates(times):
            raise InputError(f"{name} must be numbers, as the samples' times are")
        if self.unit is not None and _are_numbers(times):
            raise InputError(f"{name} must be dates, as the samples' times are")
        if self.unit is not None and hasattr(times, "__len__") and not np.size(times):
            return np.empty(0)
        if self.unit is not None:
            instants = _instants(name, times, self.origin)
            try:
                times = _in_units(instants - self.origin, self.unit)
            except (TypeError, OverflowError, ValueError) as error:
                raise InputError(f"{name} does not compare with the samples': {error}") from None
        elif self.origin:
            whole = _integers(times)
            times = (checks.array(name, times) if whole is None else whole) - self.origin
        values = np.atleast_1d(finite(name, times))
        if values.ndim != 1:
            raise InputError(f"{name} must have shape (N,); received {values.shape}")
        return values

    def labels(self, times: Any) -> Any:
        """Return a copy of `times` that is safe to keep, to label results with."""
        if self.unit is None:
            return times.copy() if hasattr(times, "is_unique") else np.array(times, ndmin=1)
        return _index("times", times, self.origin).copy()


def finite(name: str, value: Any, *, allow_nan: bool = False) -> Array:
    """Do what `checks.array` does with ``copy=False``, without its scratch arrays of equal size."""
    values = value
    if not (type(value) is np.ndarray and value.dtype == np.float64):
        values = checks.array(name, value, allow_nan=True, allow_inf=True, copy=False)
    # A sum of squares is the quickest look, but NaN or large values leave the question open.
    if values.flags.forc and math.isfinite(np.vdot(flat := values.ravel("K"), flat)):
        return values
    low, high = (np.fmin, np.fmax) if allow_nan else (np.minimum, np.maximum)
    if not np.isfinite([f.reduce(values, axis=None, initial=0.0) for f in (low, high)]).all():
        checks.array(name, values, allow_nan=allow_nan, copy=False)
    return values


def _in_units(durations: Any, unit: Any) -> Array:
    """Divide the counts themselves: in a common resolution, centuries overflow with no error."""
    if durations.dtype.kind != "m":
        raise TypeError("one holds dates and the other durations")
    tick, count = np.timedelta64(1, durations.unit), unit.asm8.astype(np.int64)
    return np.asarray(durations.asi8 / (count * (np.timedelta64(1, unit.unit) / tick)))


def _kind(times: Any) -> str:
    try:
        return values.dtype.kind if (values := np.asarray(times)).size else "O"
    except ValueError:  # ragged, which the checks report
        return "O"


def _integers(times: Any) -> np.ndarray | None:
    """Return whole numbers with all their digits, or None if `times` holds anything else."""
    if (kind := _kind(times)) not in "iuO" or np.ma.is_masked(times):
        return None
    if kind == "i" or (kind == "u" and np.max(times) < 2**63):
        return np.asarray(times, dtype=np.int64)
    values = np.array(times, dtype=object, ndmin=1)
    return values if values.size and all(type(v) is int for v in values.flat) else None


def _are_numbers(times: Any) -> bool:
    return not _are_dates(times) and _kind(times) in "biuf"


def _are_dates(times: Any) -> bool:
    kind = getattr(getattr(times, "dtype", None), "kind", "O")
    if kind != "O":
        return kind in "mM"
    first = times if isinstance(times, str) or not np.iterable(times) else next(iter(times), None)
    dates = datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64
    return isinstance(first, dates) or hasattr(first, "to_timestamp")


def _index(name: str, times: Any, like: Any = None) -> Any:
    """Return a pandas index. Text is read in the time zone of `like`."""
    import pandas as pd

    try:
        index = pd.Index(times if np.ndim(times) else [times])
        if index.dtype.kind in "mM" or isinstance(index, pd.PeriodIndex):
            return index
        zoned = len(index) and getattr(index[0], "tzinfo", None) is not None
        if isinstance(like, pd.Timedelta):
            return pd.to_timedelta(index)
        dates = pd.to_datetime(index, utc=bool(zoned))
        zone = getattr(like, "tz", None)
        if index.inferred_type == "string" and dates.tz is None and zone is not None:
            return dates.tz_localize(zone)
        return dates
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a sequence of dates: {error}") from None


def _instants(name: str, times: Any, like: Any = None) -> Any:
    index = _index(name, times, like)
    if index.hasnans:
        raise InputError(f"{name} holds NaT at index {index.isna().argmax()}")
    return index.to_timestamp() if hasattr(index, "to_timestamp") else index

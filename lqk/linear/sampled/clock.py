"""Times as the user gives them, numbers or dates, and the numbers that the system sees."""

from __future__ import annotations

import datetime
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
        if not _are_dates(times):
            if time_unit is not None:
                raise InputError(
                    "time_unit applies to dates and durations, but times holds numbers"
                )
            # Nanosecond counts have more digits than a float, until their origin is taken off.
            whole = _integers(times)
            large = whole is not None and not absolute and abs(int(whole.flat[0])) > 2**52
            return cls(int(np.min(times)) if large else 0)
        import pandas as pd

        if time_unit is None:
            raise InputError("times holds dates: give the system's time_unit, such as '1D' or '1h'")
        try:
            if not isinstance(time_unit, str | datetime.timedelta | np.timedelta64):
                raise ValueError("it has no unit")
            if isinstance(time_unit, str) and not any(map(str.isalpha, time_unit)):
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
        if _are_dates(times) != (self.unit is not None) and np.size(times):
            if self.unit is None or np.asarray(times).dtype.kind in "biuf":
                kind = "numbers" if self.unit is None else "dates"
                raise InputError(f"{name} must be {kind}, as the samples' times are")
        if self.unit is not None and np.size(times):
            instants = _instants(name, times, self.origin)
            try:
                times = (instants - self.origin) / self.unit
            except (TypeError, OverflowError, ValueError) as error:
                raise InputError(f"{name} does not compare with the samples': {error}") from None
        elif self.origin and self.unit is None:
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
    values = checks.array(name, value, allow_nan=True, allow_inf=True, copy=False)
    low, high = (np.fmin, np.fmax) if allow_nan else (np.minimum, np.maximum)
    if (
        not -np.inf
        < low.reduce(values, None, initial=0)
        <= high.reduce(values, None, initial=0)
        < np.inf
    ):
        checks.array(name, values, allow_nan=allow_nan, copy=False)
    return values


def _integers(times: Any) -> np.ndarray | None:
    dtype = getattr(times, "dtype", None)
    if not (isinstance(dtype, np.dtype) and dtype.kind in "iu" and np.size(times)):
        return None
    return np.asarray(times, dtype=np.int64)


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

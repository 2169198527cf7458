"""Learning rates: a number, a callable of the iteration, or one of those for each function."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..checks import InputError, positive

Schedule = float | Callable[[int], float]
Rate = Schedule | tuple[Schedule, ...]


@dataclass(frozen=True)
class Cycle:
    """A schedule that repeats `rates`."""

    rates: tuple[float, ...]

    def __call__(self, iteration: int) -> float:
        return self.rates[iteration % len(self.rates)]

    def __repr__(self) -> str:
        return f"cycle({', '.join(f'{rate:g}' for rate in self.rates)})"


def cycle(*rates: float) -> Cycle:
    """A schedule that repeats `rates`: `cycle(1, 1, 100)` takes a long step every third time."""
    if not rates:
        raise InputError("cycle needs at least one rate")
    return Cycle(tuple(positive("rate", rate) for rate in rates))


def as_rate(rate: object) -> Rate:
    """Check a `rate` argument."""
    if isinstance(rate, Iterable) and not isinstance(rate, str) and getattr(rate, "ndim", 1) != 0:
        return tuple(_as_schedule(each) for each in rate)
    return _as_schedule(rate)


def schedules(rate: Rate, count: int) -> tuple[Callable[[int], float], ...]:
    """One callable of the iteration for each of `count` functions."""
    given = rate if isinstance(rate, tuple) else (rate,) * count
    if len(given) != count:
        raise InputError(
            f"rate must have one entry for each of the {count} functions; received {len(given)}. "
            "For rates that take turns, use lqk.cycle"
        )
    return tuple(each if callable(each) else Cycle((each,)) for each in given)


def _as_schedule(rate: object) -> Schedule:
    return rate if callable(rate) else positive("rate", rate)

"""Diffuse states that no sample sees, although rounding lets the filter pin them down."""

from __future__ import annotations

import numpy as np

from lqk.checks import Array, InputError

from .dynamics import Dynamics

_ROUNDING = 1e-13  # what a change of coordinates leaves of a zero, beside the other entries
_CANCELLED = 1e-11  # what elimination leaves of a zero, beside its terms
_FIRST_ROWS = 64


def unpinned(directions: int, states: np.ndarray) -> InputError:
    """Return the error for diffuse directions that lie among the flagged states."""
    return InputError(
        f"Pi0 is diffuse, but y and H never pin down {directions} direction(s) among the states "
        f"{np.flatnonzero(states).tolist()}: add samples, or give those states a finite prior"
    )


def check_observable(dynamics: Dynamics, *, suspect: bool) -> None:
    """Refuse diffuse states that only rounding reveals, in the filter or in F and H themselves.

    The filter's own rounding needs steps to grow in, so a case is `suspect` only if some sample saw
    nothing of what was still diffuse.
    """
    samples, system = dynamics.samples, dynamics.system
    diffuse, span = samples.prior.diffuse, samples.last - samples.first
    if np.count_nonzero(diffuse) < 2:
        return

    def own(stack: Array) -> Array:
        return stack.compress(diffuse, axis=1).compress(diffuse, axis=2)

    F, H = (system.evaluate(name, [samples.first]) for name in "FH")
    if not (suspect or _has_small_entries(own(F) * span, H[:, :, diffuse])):
        return
    noise = own(system.evaluate("GQG", [samples.first]))[0].diagonal()
    lengths = [_FIRST_ROWS, len(samples)] if system.varies("F", "H") else [len(samples)]
    for stop in lengths:
        if system.varies("H"):
            rows = samples.given(0, stop)
            sensors = system.evaluate("H", samples.times[rows])[~np.isnan(samples.y[rows])]
        else:
            sensors = H[0, ~np.isnan(np.fmax.reduce(samples.y))]
        if system.varies("F"):
            maps = own(dynamics.steps(samples.between(0, stop))[0])
            change = abs(maps - np.eye(maps.shape[1])).sum(axis=0)
        else:
            maps = own(F)
            change = abs(maps[0]) * span
        with np.errstate(all="ignore"):
            hidden = _unobservable(*_cleaned(maps, sensors[:, diffuse], change, noise))
        if not hidden:
            return
    raise unpinned(hidden, diffuse)


def _has_small_entries(change: Array, H: Array) -> bool:
    """Return whether `_cleaned` could find anything. Either of its tests implies this one."""
    for values, least in (abs(change), 1.0), (abs(H), 0.0):
        if values[values > 0].min(initial=np.inf) < _ROUNDING**0.5 * values.max(initial=least):
            return True
    return False


def _cleaned(maps: Array, H: Array, change: Array, noise: Array) -> tuple[Array, Array]:
    """Return the maps and sensors without the entries that are the rounding of a zero.

    A small entry alone may be a choice of units. But the gain round a loop is the same in any
    units, so a loop whose gain is rounding holds such an entry. It is the one that is rounding in
    the user's units, or in those of the process `noise` if it is also the loop's weaker part. With
    no loop, both units must agree. `change` is |F| times the span of the samples.
    """
    rates = np.maximum(np.sqrt(change * change.T).max(axis=1), 1)
    gains = change / np.maximum(rates, rates[:, None])
    paths, spread = np.maximum(gains, np.eye(len(gains))), np.sqrt(noise)
    for via in range(len(paths)):  # the strongest path from each column to each row
        paths = np.fmax(paths, np.outer(paths[:, via], paths[via]))

    def is_rounding(gain: Array, into: np.ndarray) -> np.ndarray:
        back, units = paths.T[into], spread / spread[into, None]
        by_user, by_noise = gain < _ROUNDING, (gain * units < _ROUNDING) & (units > 0)
        small = by_user & (by_noise | (back > 0)) | by_noise & (gain < back)
        return np.asarray(small & (gain * back < _ROUNDING))

    # A sensor's other entries act as paths into the state that it reads the most.
    weights = abs(H) / abs(H).max(axis=1, keepdims=True)
    dropped = is_rounding(gains, np.arange(len(gains))) & ~np.eye(len(gains), dtype=bool)
    return np.where(dropped, 0, maps), np.where(is_rounding(weights, abs(H).argmax(axis=1)), 0, H)


def _unobservable(maps: Array, H: Array) -> int:
    """Return how many directions H misses, also after any product of `maps`, whatever the units."""
    n, pivots = H.shape[1], []
    rows, terms = H, abs(H)
    while len(pivots) < n:
        rows = np.where(abs(rows) > _CANCELLED * terms, rows, 0)
        if not (left := rows.any(axis=1)).any():
            break
        rows, terms = rows[left], terms[left]
        column = int(abs(rows[0]).argmax())
        pivots.append((column, pivot := rows[0] / rows[0, column]))
        new, new_terms = pivot @ maps, abs(pivot) @ abs(maps)
        for earlier in pivots[:-1]:
            new, new_terms = _eliminated(new, new_terms, *earlier)
        rows, terms = np.vstack([rows[1:], new]), np.vstack([terms[1:], new_terms])
        rows, terms = _eliminated(rows, terms, column, pivot)
    return n - len(pivots)


def _eliminated(rows: Array, terms: Array, column: int, pivot: Array) -> tuple[Array, Array]:
    return rows - rows[:, [column]] * pivot, terms + terms[:, [column]] * abs(pivot)

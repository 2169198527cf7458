"""The careful route's way through the rows, there and back, a stretch at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lqk.checks import Array, InputError

from . import square_root
from .dynamics import Dynamics
from .samples import SCRATCH, Estimate, Rows, Samples

_MAX_PIECES, _PIECES_SCRATCH = 128, 2**25
_NO_TABLES = np.empty((0, 0, 0))


class Head:
    """The first rows, as far as `extend` has filtered them.

    If `returning`, the state at the start of each stretch is kept. The way back filters each but
    the last stretch again, so the working memory does not grow with the number of samples.
    """

    def __init__(self, dynamics: Dynamics, *, returning: bool) -> None:
        self._samples, self._dynamics, self._returning = dynamics.samples, dynamics, returning
        self.last = _Root.of_prior(self._samples)
        self._starts: list[_Root] = []
        self._latest: _Record | None = None

    def extend(self, stop: int) -> None:
        """Filter the rows up to `stop`."""
        N = len(self._samples)
        length = max(min(SCRATCH // self.last.table.size // 2, N // 10 if N >= 400 else N), 32)
        while (before := self.last).position < stop:
            end = min(before.position + length, stop)
            record = self._returning and end == stop
            self.last, tables = self._filter(before, end, record=record)
            if self._returning:
                self._starts.append(before)
                self._latest = tables if record else None

    def moments(self) -> Estimate:
        """Return the mean and covariance after the last row, each as a stack of one."""
        return _moments(self.last.table[None], np.array([self.last.diffuse]))

    def smooth(self, latents: Array, root: Array, out: Estimate) -> None:
        """Fill `out`, given the mean and root covariance of the last row's latents."""
        n = self._samples.n
        for part, (tables, _, real) in self._backwards():
            means, covs = np.empty((len(tables), 1, n)), np.empty((len(tables), n, n))
            square_root.run_smoother(tables, latents, root, _NO_TABLES, means, covs)
            out.mean[part], out.cov[part] = means[real, 0], covs[real]
            del tables  # before the next are made
        if not np.isfinite(out.cov[: self.last.position].max()):
            raise InputError("F makes the smoothed covariance overflow: give Pi0 as a matrix")

    def filtered(self, out: Estimate) -> None:
        """Fill `out` with the state at each row given the rows so far."""
        for part, (tables, diffuse, real) in self._backwards():
            out.mean[part], out.cov[part] = _moments(tables[real], diffuse[real])

    def draws(self, size: int, rng: np.random.Generator) -> Array:
        """Return (N, size, n) joint draws. The head must hold all the rows."""
        n = self._samples.n
        result = np.empty((len(self._samples), size, n))
        latents = self.last.table[:n, -1] + rng.standard_normal((size, n))
        for part, (tables, _, real) in self._backwards():
            shocks = rng.standard_normal((len(tables), size, n))
            paths = np.empty_like(shocks)
            square_root.run_smoother(tables, latents, np.eye(n), shocks, paths, _NO_TABLES)
            result[part] = paths[real]
        return result

    def _backwards(self) -> Iterator[tuple[slice, _Record]]:
        stop = self.last.position
        for before in reversed(self._starts):
            part = slice(before.position, stop)
            yield part, self._latest or self._filter(before, stop, record=True)[1]
            self._latest, stop = None, before.position

    def _filter(self, before: _Root, stop: int, *, record: bool) -> tuple[_Root, _Record]:
        """Return the state at `stop`, and the stretch's record, with its tables if asked for."""
        samples, dynamics = self._samples, self._dynamics
        rows = samples.rows(before.position, samples.between(before.position, stop))
        A, Q = dynamics.steps(rows.times)
        pieces = self._pieces(rows, A, before)
        if pieces.max() > 1:
            rows = _subdivided(rows, pieces)
            A, Q = dynamics.steps(rows.times)
        real, table = pieces.cumsum() - 1, before.table.copy()
        tables, counts = np.empty((len(A) * record, *table.shape)), np.empty(len(A))
        drift, errors = dynamics.drift(rows), np.zeros(len(A))
        status, step, total, diffuse, largest = square_root.run_filter(
            *(A, Q, drift, rows.H, rows.y, rows.noise),
            *(table, before.diffuse, before.largest, tables, counts, errors),
        )
        observed = before.observed + int(rows.observed().sum())
        worst = max(before.worst, (errors.max(), before.position + int(errors[real].argmax())))
        if status == square_root.DONE:
            waited = before.waited
            if before.diffuse:
                idle = np.diff(counts, prepend=before.diffuse) == 0
                waited |= bool((idle & (counts > 0) & rows.observed()).any())
            total += before.log_likelihood
            after = _Root(stop, table, diffuse, largest, total, observed, worst, waited)
            return after, _Record(tables, counts, real)
        row = samples.row(before.position + int(real.searchsorted(step)))
        if status == square_root.CONTRADICTION:
            raise InputError(
                f"row {row} of y has no noise, and contradicts the prior or other exact "
                f"measurements; received {samples.y[row].tolist()}"
            )
        if status == square_root.OVERFLOW:
            raise InputError(f"F makes the state or its variance overflow on the way to row {row}")
        raise InputError(
            f"Pi0 is diffuse, but F damps a diffuse state away by row {row}, before the data pin "
            f"it down: give Pi0 as a matrix or as 'stationary'"
        )

    def _pieces(self, rows: Rows, A: Array, before: _Root) -> np.ndarray:
        """Return how many pieces each step needs, for no mode to outgrow another by much in one."""
        with np.errstate(all="ignore"):
            growth = np.log(abs(A * A.mT).max(axis=(1, 2))) / 2  # the same in any units
        # While a wide prior is not yet pinned down, a mode that decays fast matters as much.
        if before.observed < 2 * self._samples.n or before.diffuse:
            early = rows.observed().cumsum() <= 2 * self._samples.n
            F = self._samples.system.evaluate("F", rows.times[1:][early])
            rate = np.minimum(abs(F.trace(axis1=1, axis2=2)), abs(F * F.mT).sum(axis=(1, 2)) ** 0.5)
            growth[early] = np.fmax(growth[early], 0) + rate * np.diff(rows.times)[early]
        most = min(_MAX_PIECES, _PIECES_SCRATCH // (len(A) * before.table.size))
        return np.ceil(np.fmax(np.fmin(growth / 3, most), 1)).astype(np.int64)


class _Record(NamedTuple):
    """Each step's table and number of diffuse latents, and the steps that end at a sample."""

    tables: Array
    diffuse: Array
    real: np.ndarray


class _Root(NamedTuple):
    """The careful route's state before the row at `position`."""

    position: int
    table: Array
    diffuse: int
    largest: float = 0.0
    log_likelihood: float = 0.0
    observed: int = 0  # rows so far that were not missing
    worst: tuple[float, int] = (0.0, 0)  # the largest estimated error of the mean, and its position
    waited: bool = False  # whether a sample has failed to see what was still diffuse

    @classmethod
    def of_prior(cls, samples: Samples) -> _Root:
        n, (cov, diffuse) = samples.n, samples.prior
        root, table, d = np.empty_like(cov), np.zeros((2 * n + 1, 2 * n + 1)), int(diffuse.sum())
        k = len(cov)
        square_root.factor(cov.copy(), root, np.empty(k, np.int64), np.empty((k, k)))
        table[:d, :k], table[d:k, :k] = np.eye(k)[diffuse], root[: k - d]
        table[-1, :k] = samples.prior_mean
        if k < n:
            table[:, k:n] = table[:, :k] @ samples.outputs.T
        return cls(0, table, d)


def _moments(tables: Array, diffuse: Array) -> Estimate:
    """Return the filtered moments. A state that is still diffuse has mean NaN and variance inf."""
    n = tables.shape[1] // 2
    L, is_diffuse = tables[:, :n, :n], (np.arange(n) < diffuse[:, None])[:, :, None]
    mean, cov = tables[:, -1, :n] + (tables[:, :n, -1:] * L).sum(axis=1), L.mT @ L
    if diffuse.any():
        unknown = (is_diffuse & (L != 0)).any(axis=1)
        mean[unknown] = cov[unknown] = cov.mT[unknown] = np.nan
        step, state = np.nonzero(unknown)
        cov[step, state, state] = np.inf
    return Estimate(mean, cov)


def _subdivided(rows: Rows, pieces: np.ndarray) -> Rows:
    """Return the rows with each step cut into equal pieces by missing samples."""
    source = np.repeat(np.arange(len(pieces)), pieces)
    left = pieces.cumsum()[source] - 1 - np.arange(len(source))
    ends = rows.times[1:][source] - left * (np.diff(rows.times) / pieces)[source]
    return Rows(
        times=np.r_[rows.times[0], ends],
        H=rows.H[source] if len(rows.H) > 1 else rows.H,
        y=np.where(left[:, None] > 0, np.nan, rows.y[source]),
        noise=rows.noise[source] if len(rows.noise) > 1 else rows.noise,
        held=None if rows.held is None else rows.held[source],
    )

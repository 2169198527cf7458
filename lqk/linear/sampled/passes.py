"""The passes over the samples, and the choice between the two routes.

The careful route takes the first rows, the *head*, and the fast route the rest. The head starts
as short as the prior allows, and grows past any row at which the fast route gives up. Rows go
through in stretches, and only the state at the start of each is kept: the way back filters each
stretch again, so the working memory does not grow with the number of samples.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lqk.checks import Array, InputError

from . import covariance, square_root
from .dynamics import Dynamics
from .samples import Rows, Samples

# Fewer rows are not worth compiling the fast route for a new size, and more states are too many
# for the stack that it works on.
FAST_FROM_ROWS = 400
FAST_UP_TO_STATES = 64
_SCRATCH = 2**18  # floats in the largest array of a stretch
_MAX_PIECES, _PIECES_SCRATCH = 128, 2**25
_NO_TABLES = np.empty((0, 0, 0))
# Precise samples that disagree magnify the rounding of H x. At these errors of the mean, in
# standard deviations, the outputs are made states, or if that cannot be done y is refused.
_NOTICEABLE, _UNACCEPTABLE = 1e-10, 1e-5


class Estimate(NamedTuple):
    """Means, (N, n), and covariances, (N, n, n)."""

    mean: Array
    cov: Array


class Passes:
    """The filter, run on construction, and the passes that can follow it."""

    def __init__(self, samples: Samples, *, careful: bool = False, returning: bool = True) -> None:
        self._n, self._returning = samples.n, returning
        self._start(samples, careful)
        if self._head and self._head[-1].waited:
            self.dynamics.check_observable()
        error, row = self._head[-1].worst if self._head else (0.0, 0)
        if error > _NOTICEABLE and (lifted := samples.with_outputs_as_states()) is not None:
            self._start(lifted, careful=True)
        elif error > _UNACCEPTABLE:
            raise InputError(
                f"row {samples.row(row)} of y disagrees with the samples just before it by too "
                f"many standard deviations for float64: give them a larger noise"
            )

    def _start(self, samples: Samples, careful: bool) -> None:
        self.samples, self.dynamics = samples, Dynamics(samples)
        self._head: list[_Root] = []
        self._tail: list[tuple[int, int, Array]] = []
        self._latest: tuple[Array, ...] = ()
        self._margin = 16 + 2 * samples.n
        slow = careful or len(samples) < FAST_FROM_ROWS or samples.n > FAST_UP_TO_STATES
        diffuse = np.count_nonzero(samples.prior.diffuse)
        self._filter(len(samples) if slow else self._margin if diffuse else 0)

    @property
    def careful_rows(self) -> int:
        """How many rows took the careful route."""
        return self._head[-1].position if self._head else 0

    def smoothed(self) -> Estimate:
        """Return the posterior at each sample, in sorted order."""
        N, n = len(self.samples), self.samples.n
        result = Estimate(np.empty((N, n)), np.empty((N, n, n)))
        while isinstance(latents := self._smooth_tail(result), int):
            self._filter(self._past(latents))
        for start, stop, tables, real in self._head_backwards():
            means, covs = np.empty((len(tables), 1, n)), np.empty((len(tables), n, n))
            square_root.run_smoother(tables, *latents, _NO_TABLES, means, covs)
            result.mean[start:stop], result.cov[start:stop] = means[real, 0], covs[real]
        if self._head and not np.isfinite(result.cov[: self.careful_rows].max()):
            raise InputError("F makes the smoothed covariance overflow: give Pi0 as a matrix")
        return self._users_states(*result)

    def filtered(self) -> Estimate:
        """Return the state at each sample given the rows so far, in sorted order."""
        N, n = len(self.samples), self.samples.n
        mean, cov = np.empty((N, n)), np.empty((N, n, n))
        for before, after in zip(self._head, self._head[1:], strict=False):
            _, tables, diffuse, real = self._careful(before, after.position, record=True)
            part = slice(before.position, after.position)
            mean[part], cov[part] = _moments(tables[real], diffuse[real])
        for start, stop, state in self._tail:
            states, basis = self._fast(start, stop, state.copy(), record=True)[2][3], self._basis
            mean[start:stop], full = states[:, -1] @ basis.T, basis @ states[:, :-1] @ basis.T
            cov[start:stop] = (full + full.mT) / 2
        return self._users_states(mean, cov)

    def _users_states(self, mean: Array, cov: Array) -> Estimate:
        n = self._n
        return Estimate(np.ascontiguousarray(mean[:, :n]), np.ascontiguousarray(cov[:, :n, :n]))

    def draws(self, size: int, rng: np.random.Generator) -> Array:
        """Return (N, size, n) joint draws in sorted order. All rows must be careful."""
        n = self.samples.n
        result = np.empty((len(self.samples), size, n))
        latents = self._head[-1].table[:n, -1] + rng.standard_normal((size, n))
        for start, stop, tables, real in self._head_backwards():
            shocks = rng.standard_normal((len(tables), size, n))
            paths = np.empty_like(shocks)
            square_root.run_smoother(tables, latents, np.eye(n), shocks, paths, _NO_TABLES)
            result[start:stop] = paths[real]
        return result[:, :, : self._n]

    def _filter(self, head: int) -> None:
        """Set `log_likelihood`, taking at least `head` rows carefully."""
        N = len(self.samples)
        while True:
            if head and not self._head:
                self._head.append(_Root.of_prior(self.samples))
            while self._head and (last := self._head[-1]).position < min(head, N):
                length = max(min(_SCRATCH // last.table.size // 2, max(N // 32, 400)), 32)
                stop = min(last.position + length, head, N)
                self._head.append(self._careful(last, stop, record=False)[0])
                if not self._returning:
                    del self._head[0]
            if self._head and self._head[-1].diffuse:
                if head >= N:
                    raise self._head[-1].unpinned()
                head = self._past(head)
            elif (failed := self._filter_tail()) is None:
                return
            else:
                head = self._past(failed)

    def _past(self, row: int) -> int:
        """Return a longer head. Its margin grows, so that few attempts are wasted."""
        self._margin *= 4
        head, N = max(row, self.careful_rows) * 3 // 2 + self._margin, len(self.samples)
        return head if head < N - FAST_FROM_ROWS // 2 else N

    def _careful(
        self, before: _Root, stop: int, *, record: bool
    ) -> tuple[_Root, Array, Array, np.ndarray]:
        """Return the state at `stop`, each step's table and diffuse count, and the real steps."""
        samples, dynamics = self.samples, self.dynamics
        rows = samples.rows(before.position, stop)
        A, Q = dynamics.steps(rows.starts, rows.ends)
        pieces = self._pieces(rows, A, before)
        if pieces.max() > 1:
            rows = _subdivided(rows, pieces)
            A, Q = dynamics.steps(rows.starts, rows.ends)
        real, table = pieces.cumsum() - 1, before.table.copy()
        tables, counts = np.empty((len(A) * record, *table.shape)), np.empty(len(A))
        drift, errors = dynamics.drift(rows.starts, rows.ends, rows.held), np.zeros(len(A))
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
            return after, tables, counts, real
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
        if before.observed < 2 * self.samples.n or before.diffuse:
            early = rows.observed().cumsum() <= 2 * self.samples.n
            F = self.samples.system.evaluate("F", rows.ends[early])
            rate = np.minimum(abs(F.trace(axis1=1, axis2=2)), abs(F * F.mT).sum(axis=(1, 2)) ** 0.5)
            growth[early] = np.fmax(growth[early], 0) + rate * (rows.ends - rows.starts)[early]
        most = min(_MAX_PIECES, _PIECES_SCRATCH // (len(A) * before.table.size))
        return np.ceil(np.fmax(np.fmin(growth / 3, most), 1)).astype(np.int64)

    def _head_backwards(self) -> Iterator[tuple[int, int, Array, np.ndarray]]:
        for k in range(len(self._head) - 1, 0, -1):
            before, stop = self._head[k - 1], self._head[k].position
            _, tables, _, real = self._careful(before, stop, record=True)
            yield before.position, stop, tables, real

    @property
    def _basis(self) -> Array:
        return self.dynamics.blocks.basis

    def _filter_tail(self) -> int | None:
        """Filter the rows after the head. Return the row at which that failed, if any."""
        N, head = len(self.samples), self.careful_rows
        self._tail, total = [], self._head[-1].log_likelihood if self._head else 0.0
        if head < N:
            mean, cov = self.samples.prior_mean, self.samples.prior.cov
            if self._head:
                (mean,), (cov,) = _moments(self._head[-1].table[None], np.zeros(1))
            if self.dynamics.magnifies_rounding(cov, settled=head > 0):
                return head
            blocks = self.dynamics.blocks
            cov = blocks.inverse.dot(cov).dot(blocks.inverse.T)
            state = np.empty((len(cov) + 2, len(cov)))
            state[:-2], state[-2] = cov, blocks.inverse.dot(mean)
            state[-1] = cov.diagonal() + blocks.floor()
            floats = len(cov) * (len(cov) if self._returning else blocks.F.shape[1])
            length = min(max(_SCRATCH // (floats + len(cov) * self.samples.p), 16), 16384)
            if self._returning:  # keep the scratch well below the result
                length = min(length, max(N // (4 + 12 // len(cov)), 2**12 // floats, 16))
            for start in range(head, N, length):
                stop = min(start + length, N)
                if self._returning:
                    self._tail.append((start, stop, state.copy()))
                last = self._returning and stop == N  # where the way back starts
                done, part, self._latest = self._fast(start, stop, state, record=last)
                total += part
                if done < stop - start or not math.isfinite(total):
                    return start + done
        self.log_likelihood = float(total)
        return None

    def _fast(
        self, start: int, stop: int, state: Array, *, record: bool
    ) -> tuple[int, float, tuple[Array, ...]]:
        """Filter a stretch. Return the rows done, their likelihood, and the smoother's input."""
        rows, blocks, n = self.samples.rows(start, stop), self.dynamics.blocks, state.shape[1]
        A, Q = self.dynamics.block_steps(rows.starts, rows.ends)
        drift = self.dynamics.drift(rows.starts, rows.ends, rows.held).dot(blocks.inverse.T)
        H = rows.H.reshape(-1, self.samples.n).dot(blocks.basis).reshape(len(rows.H), -1, n)
        kept = (stop - start) * record
        states, gains = np.empty((kept, n + 1, n)), np.empty((kept, self.samples.p, n + 2))
        done, total = covariance.run_filter(
            *self._sizes(), A, Q, blocks.shift, drift, H, rows.y, rows.noise, state, states, gains
        )
        return done, total, (A, H, rows.y, states, gains) if record else ()

    def _sizes(self) -> tuple[covariance.Size, covariance.Size]:
        count, b, _ = self.dynamics.blocks.F.shape
        return (0,) * (count * b), (0,) * b

    def _smooth_tail(self, out: Estimate) -> int | tuple[Array, Array]:
        """Return the mean and root covariance of the head's last latents, or a row that failed."""
        n = self.samples.n
        if not self._tail:
            return self._head[-1].table[None, :n, -1].copy(), np.eye(n)
        size = self._basis.shape[1]
        basis, adjoint = np.zeros((size, size)), np.zeros((size + 2, size))
        basis[:, :n] = self._basis.T
        fixed = basis, self.dynamics.blocks.floor(), adjoint
        for start, stop, state in reversed(self._tail):
            filtered = self._latest or self._fast(start, stop, state.copy(), record=True)[2]
            means, covs = out.mean[start:stop], out.cov[start:stop]
            row = covariance.run_smoother(*self._sizes(), *filtered, *fixed, means, covs)
            self._latest = filtered = ()  # one stretch in memory at a time
            if row >= 0:
                return start + row
        if not self._head:
            return np.empty((1, n)), np.eye(n)
        table = self._head[-1].table
        L = table[:n, :n] @ self.dynamics.blocks.inverse.T
        values, vectors = np.linalg.eigh(np.eye(n) - L @ adjoint[:size] @ L.T)
        terms = 1 + (L**2 @ np.maximum(adjoint[-1], adjoint.diagonal())).max()
        if not terms < covariance.SMOOTHER_LOSS * values[0]:
            return self.careful_rows
        return (table[:n, -1] + L @ adjoint[size])[None], (vectors * np.sqrt(values)).T.copy()


@dataclass(frozen=True)
class _Root:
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

    def unpinned(self) -> InputError:
        _, (cov,) = _moments(self.table[None], np.array([self.diffuse]))
        states = np.flatnonzero(np.isinf(cov.diagonal())).tolist()
        return InputError(
            f"Pi0 is diffuse, but y and H never pin down {self.diffuse} direction(s) among the "
            f"states {states}: add samples, or give those states a finite prior"
        )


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
    ends = rows.ends[source] - left * ((rows.ends - rows.starts) / pieces)[source]
    return Rows(
        starts=np.r_[rows.starts[0], ends[:-1]],
        ends=ends,
        H=rows.H[source] if len(rows.H) > 1 else rows.H,
        y=np.where(left[:, None] > 0, np.nan, rows.y[source]),
        noise=rows.noise[source] if len(rows.noise) > 1 else rows.noise,
        held=None if rows.held is None else rows.held[source],
    )

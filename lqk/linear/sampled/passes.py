"""The passes over the samples, and the choice between the two routes.

The careful route takes the first rows, the *head*, and the fast route the rest, the *tail*. The
head starts as short as the prior allows, and grows past any row at which the tail gives up.
"""

from __future__ import annotations

import numpy as np

from lqk.checks import Array, InputError

from .careful import Head
from .covariance import SMOOTHER_LOSS
from .dynamics import Dynamics
from .fast import Tail
from .observability import check_observable, unpinned
from .samples import Estimate, Samples

# Fewer rows are not worth compiling the fast route for a new size, and more states are too many
# for the stack that it works on.
FAST_FROM_ROWS = 400
FAST_UP_TO_STATES = 64
# Precise samples that disagree magnify the rounding of H x. At these errors of the mean, in
# standard deviations, the outputs are made states, or if that cannot be done y is refused.
_NOTICEABLE, _UNACCEPTABLE = 1e-10, 1e-5


class Passes:
    """The filter, run on construction, and the passes that can follow it.

    `smoothing` prepares for one call of `smoothed`, and then any of `filtered`. `careful` takes
    all the rows by that route, as `draws` needs.
    """

    _head: Head | None
    _tail: Tail | None
    _out: Estimate | None  # where the filter already writes, until `smoothed` hands it over

    def __init__(self, samples: Samples, *, smoothing: bool = False, careful: bool = False) -> None:
        self._n, self._smoothing = samples.n, smoothing
        self._start(samples, careful)
        if self._head is None:
            return
        progress, row = self._head.last.progress, self._head.last.worst
        check_observable(self.dynamics)
        if (
            progress.error > _NOTICEABLE
            and (lifted := samples.with_outputs_as_states()) is not None
        ):
            self._start(lifted, careful=True)
        elif progress.error > _UNACCEPTABLE:
            raise InputError(
                f"row {samples.row(row)} of y disagrees with the samples just before it by too "
                f"many standard deviations for float64: give them a larger noise"
            )

    @property
    def careful_rows(self) -> int:
        """How many rows took the careful route."""
        return self._head.last.position if self._head else 0

    def smoothed(self) -> Estimate:
        """Return the posterior at each sample, in sorted order."""
        while (failed := self._smooth()) is not None:
            self._filter(self._past(failed))
        result, self._out = self._out, None
        assert result is not None
        return self._users_states(result)

    def filtered(self) -> Estimate:
        """Return the state at each sample given the rows so far, in sorted order."""
        result = self._empty()
        for part in self._head, self._tail:
            if part is not None:
                part.filtered(result)
        return self._users_states(result)

    def draws(self, size: int, rng: np.random.Generator) -> Array:
        """Return (N, size, n) joint draws in sorted order."""
        assert self._head is not None
        return self._head.draws(size, rng)[:, :, : self._n]

    def _start(self, samples: Samples, careful: bool) -> None:
        self.samples, self.dynamics, N = samples, Dynamics(samples), len(samples)
        self._head = None
        self._out = self._empty() if self._smoothing else None
        self._returning, self._margin = self._smoothing or careful, 16 + 2 * samples.n
        if careful or N < FAST_FROM_ROWS or samples.n > FAST_UP_TO_STATES:
            self._filter(N)
        else:
            self._filter(self._margin if np.count_nonzero(samples.prior.diffuse) else 0)

    def _filter(self, head: int) -> None:
        """Set `log_likelihood`, taking at least `head` rows carefully."""
        while (failed := self._attempt(head)) is not None:
            head = self._past(failed)

    def _attempt(self, head: int) -> int | None:
        """Filter with this many rows in the head. Return the row at which that failed, if any."""
        samples = self.samples
        self._tail = None
        self.log_likelihood, mean, cov = 0.0, samples.prior_mean, samples.prior.cov
        if head:
            self._head = self._head or Head(self.dynamics, returning=self._returning)
            self._head.extend(min(head, len(samples)))
            progress = self._head.last.progress
            self.log_likelihood, diffuse = progress.log_likelihood, progress.diffuse
            if head >= len(samples) and not diffuse:
                return None
            (mean,), (cov,) = self._head.moments()
            if head >= len(samples):
                raise unpinned(np.isinf(cov.diagonal()))
            if diffuse:
                return head
        if self.dynamics.magnifies_rounding(cov, settled=head > 0):
            return head
        self._tail = Tail(self.dynamics, head, mean, cov, self._out)
        self.log_likelihood += self._tail.log_likelihood
        return self._tail.failed

    def _past(self, row: int) -> int:
        """Return a longer head. Its margin grows, so that few attempts are wasted."""
        self._margin *= 4
        head, N = max(row, self.careful_rows) * 3 // 2 + self._margin, len(self.samples)
        return head if head < N - FAST_FROM_ROWS // 2 else N

    def _smooth(self) -> int | None:
        """Go back through the tail and then the head. Return the row that failed, if any."""
        assert self._out is not None
        adjoint = self._tail.smooth(self._out) if self._tail else None
        if isinstance(adjoint, int):
            return adjoint
        if self._head:
            n, table = self.samples.n, self._head.last.table
            latents, root = table[None, :n, -1].copy(), np.eye(n)
            if adjoint is not None:  # what the tail tells of the head's last latents
                M, v, peak = adjoint[:-2], adjoint[-2], adjoint[-1]
                L = table[:n, :n] @ self.dynamics.blocks.inverse.T
                values, vectors = np.linalg.eigh(root - L @ M @ L.T)
                terms = 1 + (L**2 @ np.maximum(peak, M.diagonal())).max()
                if not terms < SMOOTHER_LOSS * values[0]:
                    return self.careful_rows
                latents, root = latents + L @ v, (vectors * np.sqrt(values)).T.copy()
            self._head.smooth(latents, root, self._out)
        return None

    def _empty(self) -> Estimate:
        N, n = len(self.samples), self.samples.n
        return Estimate(np.empty((N, n)), np.empty((N, n, n)))

    def _users_states(self, moments: Estimate) -> Estimate:
        n, (mean, cov) = self._n, moments
        return (
            moments if self.samples.n == n else Estimate(mean[:, :n].copy(), cov[:, :n, :n].copy())
        )

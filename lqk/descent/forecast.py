"""A first guess at the next implicit step, from the steps before it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numba import njit

from ..checks import Array
from ..rkhs import Basis

DEPTH = 8


@dataclass
class Forecast:
    """Polynomial extrapolation, of whichever degree would have predicted the last step best."""

    basis: Basis | None = None
    rate: float = 0.0
    differences: Array = field(default_factory=lambda: np.empty((0, 0)))
    next: Array | None = None

    def guess(self, basis: Basis, rate: float) -> Array | None:
        """None, unless the steps at this rate have been changing smoothly."""
        if rate != self.rate or self.basis is None or basis.size > 1.5 * self.basis.size:
            self.differences, self.next = np.empty((0, basis.size)), None
        elif basis is not self.basis:
            rows = [basis.embed(self.basis, row) for row in self.differences]
            self.differences = np.array(rows).reshape(-1, basis.size)
            self.next = None if self.next is None else basis.embed(self.basis, self.next)
        self.basis, self.rate = basis, rate
        return self.next

    def record(self, step: Array) -> None:
        self.differences, prediction, trusted = _extend(self.differences, step)
        self.next = prediction if trusted else None


@njit(cache=True)
def _extend(before: Array, step: Array) -> tuple[Array, Array, bool]:
    """Backward difference k is also the error that extrapolating from k terms would have made."""
    differences = np.empty((min(len(before) + 1, DEPTH), len(step)))
    errors = np.zeros(len(differences))
    for k in range(len(differences)):
        for j in range(len(step)):
            differences[k, j] = differences[k - 1, j] - before[k - 1, j] if k else step[j]
            errors[k] += differences[k, j] ** 2
    best = 0
    for k in range(len(errors)):
        best = k if errors[k] < errors[best] else best
    prediction = np.zeros(len(step))
    for k in range(best):
        for j in range(len(step)):
            prediction[j] += differences[k, j]
    return differences, prediction, errors[best] < 0.01 * errors[0]

"""Divided differences of the losses, with a safe limit for moves too short to divide by."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from ..checks import Array
from ..rkhs.basis import ArrayMap

EPS = float(np.finfo(float).eps)
RELATIVE_WIDTH = 3e-6  # about the cube root of EPS, which balances rounding against truncation
COLLAPSE = 1e-3  # a loss below this share of its peak counts as having fallen to zero


class Limit(NamedTuple):
    """Each loss as a parabola: over a move s within `width`, the quotient is `slope + bend * s`."""

    slope: Array
    bend: Array
    width: float


NO_LIMIT = Limit(np.empty(0), np.empty(0), 0.0)


@dataclass
class Stencil:
    """Central differences whose width follows the loss, so that units do not matter."""

    width: float = 0.0
    peak: float = 0.0

    @property
    def distance(self) -> float:
        """How far the values must move for the loss to change by its own size."""
        return self.width / RELATIVE_WIDTH or math.inf

    def limit(
        self, loss: ArrayMap, values: Array, losses: Array, weights: Array, units: Array | float
    ) -> Limit:
        """Fit the parabolas: two passes a component, and more only when the width must change."""
        largest = float(np.abs(values if values.ndim == 1 else values / units).max())
        finest = max(1024 * EPS * largest, 1e-100)
        self.width = max(self.width or RELATIVE_WIDTH * (largest or 1.0), finest)
        for _ in range(10):
            width = self.width
            slope, bend, size, steepness, curvature = _fit(
                loss, values, losses, weights, width, units
            )
            if not math.isfinite(steepness + curvature):
                self.width = max(width / 1000, finest)
            elif steepness + curvature == 0:
                self.width = width * 1000
            else:
                distance = size and size / max(steepness, math.sqrt(size * curvature))
                if distance * curvature > steepness:
                    # A large constant in the loss adds rounding error but no smoothness.
                    distance *= max(steepness / (distance * curvature), 1e-4) ** (1 / 3)
                if size < COLLAPSE * self.peak and curvature:
                    # What is left of the loss may be rounding error, so narrow no further for it.
                    floor = math.sqrt(COLLAPSE * self.peak / curvature)
                    distance = max(distance, min(floor, self.distance))
                self.width = max(RELATIVE_WIDTH * distance or width, finest)
            if 0.2 < self.width / width < 5:
                self.peak = max(self.peak, size, curvature * width * width)
                break
        else:
            self.width = 0.0
        return Limit(slope, bend, width)


def nudge(values: Array, component: int, by: float) -> Array:
    """A copy of (N, m) `values`, with one component moved."""
    nudged = values.copy()
    nudged[:, component] += by
    return nudged


def _fit(
    loss: ArrayMap, values: Array, losses: Array, weights: Array, width: float, units: Array | float
) -> tuple[Array, Array, float, float, float]:
    """Slopes and bends, and the weighted sums of the sizes of the losses, slopes and bends."""
    if values.ndim == 1:
        above, below = values + width, values - width
        return _parabolas(values, above, below, losses, loss(above), loss(below), weights)
    fits, units = [], np.broadcast_to(units, values.shape[1])
    for a, unit in enumerate(units):
        above, below = nudge(values, a, width * unit), nudge(values, a, -width * unit)
        middle, high, low = (each[:, a].copy() for each in (values, above, below))
        fits.append(_parabolas(middle, high, low, losses, loss(above), loss(below), weights))
    slopes, bends, sizes, steepness, curvature = (
        np.array(part) for part in zip(*fits, strict=True)
    )
    return slopes.T, bends.T, sizes[0], (steepness * units).max(), (curvature * units**2).max()


@njit(cache=True, error_model="numpy", fastmath={"reassoc"})
def _sum_of_magnitudes(weights: Array, terms: Array) -> float:
    total = 0.0
    for i in range(len(terms)):
        total += weights[i] * abs(terms[i])
    return total


@njit(cache=True, error_model="numpy")
def _parabolas(
    values: Array,
    above: Array,
    below: Array,
    losses: Array,
    losses_above: Array,
    losses_below: Array,
    weights: Array,
) -> tuple[Array, Array, float, float, float]:
    slope, bend = np.empty(len(values)), np.empty(len(values))
    for i in range(len(values)):
        # The moves are taken as they were rounded, which keeps a quadratic loss exact.
        up, down = above[i] - values[i], below[i] - values[i]
        rising, falling = (losses_above[i] - losses[i]) / up, (losses_below[i] - losses[i]) / down
        bend[i] = (rising - falling) / (up - down)
        slope[i] = rising - bend[i] * up
    size = _sum_of_magnitudes(weights, losses)
    return slope, bend, size, _sum_of_magnitudes(weights, slope), _sum_of_magnitudes(weights, bend)


@njit(cache=True, error_model="numpy")
def divided_differences(
    values: Array,
    moved: Array,
    losses: Array,
    moved_losses: Array,
    weights: Array,
    slope: Array,
    bend: Array,
    width: float,
) -> tuple[Array, float, float]:
    """Weighted quotients, the norm of their rounding errors, and the size of J's terms."""
    count = len(values)
    quotients, errors, sizes = np.empty(count), np.empty(count), np.empty(count)
    for i in range(count):
        move = moved[i] - values[i]
        inverse = 1 / move
        quotient = (moved_losses[i] - losses[i]) * inverse
        # A value is known to its last digit only, and the loss passes that error on.
        sizes[i] = abs(losses[i]) + abs(moved_losses[i]) + abs(quotient * moved[i])
        quotients[i], errors[i] = weights[i] * quotient, weights[i] * (sizes[i] * inverse) ** 2
    if width > 0:
        for i in range(count):
            move = moved[i] - values[i]
            quotient = slope[i] + bend[i] * move
            if abs(move) < width:
                quotients[i] = weights[i] * quotient
                sizes[i] = 2 * abs(losses[i]) + abs(quotient * moved[i])
            else:
                sizes[i] += (
                    abs((quotients[i] / weights[i] - slope[i]) * moved[i]) if weights[i] else 0
                )
            errors[i] = weights[i] * (sizes[i] / max(abs(move), width)) ** 2
    noise = EPS * math.sqrt(_sum_of_magnitudes(weights, errors))
    return quotients, noise, _sum_of_magnitudes(weights, sizes) / 2

"""A Matérn kernel's space on the line, exactly, in linear time.

With time in units of `length_scale / sqrt(2ν)` and q = ν + 1/2, a function of this space is the
output of q unit lags in series, and its norm is the L² norm of their input u. State a is
`x_a(t) = ∫ g_a(t - s) u(s) ds` with `g_a(r) = r^a exp(-r) / a!`. Between two knots u combines the
q functions g_a, counted back from the later knot. Made orthonormal, they give q coordinates a
knot. The Newton system of a step is then an LQ control problem, solved by a Riccati recursion.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import factorial, gammainc

from ..checks import Array
from .basis import ArrayMap, Basis, Design, SizeLimitError
from .pivoted import PivotedBasis, in_chunks

if TYPE_CHECKING:
    from .radial import Matern

MAX_KNOTS = 5_000_000
FORGOTTEN = 800.0  # exp(-800) is zero: a lag keeps nothing across a longer gap

_compiled = njit(cache=True, fastmath={"contract"}, error_model="numpy")


class MarkovBasis(Basis):
    """The inputs that are, between sorted `knots`, combinations of the lags' responses."""

    kernel: Matern

    def __init__(self, kernel: Matern, knots: Array, coarser: MarkovBasis | None = None) -> None:
        if len(knots) > MAX_KNOTS:
            raise SizeLimitError(
                f"a Matérn function is limited to {MAX_KNOTS:,} distinct points over a whole run. "
                "Set centers= to a number, such as 500"
            )
        self.kernel, self.knots = kernel, knots
        self.order = order = round(kernel.nu + 0.5)
        self.size = order * len(knots)
        self.gain = math.sqrt(2 ** (2 * order - 1) / math.comb(2 * order - 2, order - 1))
        self.gaps = np.maximum(self._lag(np.diff(knots, prepend=-np.inf)), 1e-40)
        self.decays = self._responses(self.gaps)
        self.inputs = np.empty((len(knots), order, order))
        new = np.ones(len(knots), bool)
        if coarser is not None:
            kept = np.searchsorted(knots, coarser.knots)
            self.inputs[kept], new[kept] = coarser.inputs, self.gaps[kept] != coarser.gaps
        self.inputs[new] = np.linalg.cholesky(self._gramians(self.gaps[new]))

    def cover(self, points: Array) -> MarkovBasis:
        knots = np.union1d(self.knots, points)
        return self if len(knots) == len(self.knots) else MarkovBasis(self.kernel, knots, self)

    def at(self, points: Array) -> Design:
        return _MarkovDesign(self, np.searchsorted(self.knots, points))

    def evaluator(self, coordinates: Array) -> ArrayMap:
        blocks = coordinates.reshape(-1, self.order)
        states = _simulate(self.decays, self.inputs, blocks)

        def evaluate(points: Array) -> Array:
            later = np.searchsorted(self.knots, points)
            since = self._lag(points - np.where(later > 0, self.knots[later - 1], -np.inf))
            free = self._responses(since)[:, ::-1] * states[later - 1]
            forced = self._gramians(since)[:, -1] * self._costates(blocks, points, later)
            return self.gain * (free + forced).sum(axis=1)

        return lambda points: in_chunks(evaluate, points, self.order**2)

    def join(self, other: Basis) -> MarkovBasis:
        assert isinstance(other, MarkovBasis | PivotedBasis)
        return self.cover(other.pivots if isinstance(other, PivotedBasis) else other.knots)

    def embed(self, other: Basis, coordinates: Array) -> Array:
        if isinstance(other, PivotedBasis):
            return other.project(coordinates, self)
        assert isinstance(other, MarkovBasis)
        blocks = coordinates.reshape(-1, self.order)
        kept = np.searchsorted(self.knots, other.knots)
        embedded, split = np.empty((len(self.knots), self.order)), np.ones(len(self.knots), bool)
        embedded[kept], split[kept] = blocks, self.gaps[kept] != other.gaps
        knots = self.knots[split]
        costates = other._costates(blocks, knots, np.searchsorted(other.knots, knots))
        embedded[split] = np.einsum("kab,ka->kb", self.inputs[split], costates)
        return embedded.ravel()

    def _costates(self, blocks: Array, points: Array, later: NDArray[np.intp]) -> Array:
        """The weights of the g_a, counted back from each point, that give the input before it."""
        beyond = later == len(self.knots)
        later = np.where(beyond, 0, later)
        inputs, weights = self.inputs[later], blocks[later]
        for a in reversed(range(self.order)):
            weights[:, a] /= inputs[:, a, a]
            weights[:, :a] -= inputs[:, a, :a] * weights[:, a, None]
        decays = self._responses(np.where(beyond, FORGOTTEN, self._lag(self.knots[later] - points)))
        shifted = [(decays[:, : self.order - a] * weights[:, a:]).sum(1) for a in range(self.order)]
        return np.stack(shifted, axis=1)

    def _lag(self, distance: Array) -> Array:
        return np.clip(
            distance * (math.sqrt(2 * self.kernel.nu) / self.kernel.scale_for(1)[0]), 0, FORGOTTEN
        )

    def _responses(self, lags: Array) -> Array:
        responses = np.empty((len(lags), self.order))
        responses[:, 0] = np.exp(-lags)
        for a in range(1, self.order):
            responses[:, a] = responses[:, a - 1] * lags / a
        return responses

    def _gramians(self, lags: Array) -> Array:
        """∫ g_a g_b from 0 to each lag, to full relative accuracy however short the lag."""
        a = np.arange(self.order)
        powers = a[:, None] + a
        heights = factorial(powers) / np.outer(factorial(a), factorial(a)) / 2.0 ** (powers + 1)
        return heights * gammainc(np.arange(1, 2 * self.order), 2 * lags[:, None])[:, powers]


class _MarkovDesign(Design):
    def __init__(self, basis: MarkovBasis, knot_of_point: NDArray[np.intp]) -> None:
        self.basis, self.knot_of_point = basis, knot_of_point

    def values(self, coordinates: Array) -> Array:
        basis = self.basis
        states = _simulate(basis.decays, basis.inputs, coordinates.reshape(-1, basis.order))
        return basis.gain * states[self.knot_of_point, -1]

    def adjoint(self, weights: Array) -> Array:
        basis = self.basis
        return _adjoint(basis.decays, basis.inputs, basis.gain * self._per_knot(weights)).ravel()

    def solver(self, curvature: Array, ridge: float) -> ArrayMap | None:
        basis = self.basis
        bends = basis.gain**2 * self._per_knot(curvature)
        gains, pivots = _riccati(basis.decays, basis.inputs, bends, ridge)
        if not pivots.min() > 0:
            return None
        return lambda right: _track(
            basis.decays, basis.inputs, gains, pivots, right.reshape(-1, basis.order)
        ).ravel()

    def _per_knot(self, weights: Array) -> Array:
        return np.asarray(np.bincount(self.knot_of_point, weights, len(self.basis.knots)), float)


@_compiled
def _advance(decays: Array, k: int, state: Array) -> None:
    """Multiply `state` by the transition into knot k, which is triangular and Toeplitz."""
    for a in range(len(state) - 1, -1, -1):
        total = 0.0
        for b in range(a + 1):
            total += decays[k, a - b] * state[b]
        state[a] = total


@_compiled
def _retreat(decays: Array, k: int, costate: Array) -> None:
    """Multiply `costate` by the transpose of that transition."""
    for b in range(len(costate)):
        total = 0.0
        for a in range(b, len(costate)):
            total += decays[k, a - b] * costate[a]
        costate[b] = total


@_compiled
def _simulate(decays: Array, inputs: Array, blocks: Array) -> Array:
    count, order = blocks.shape
    states, state = np.empty((count, order)), np.zeros(order)
    for k in range(count):
        _advance(decays, k, state)
        for a in range(order):
            for b in range(a + 1):
                state[a] += inputs[k, a, b] * blocks[k, b]
            states[k, a] = state[a]
    return states


@_compiled
def _adjoint(decays: Array, inputs: Array, weights: Array) -> Array:
    count, order = decays.shape
    blocks, costate = np.zeros((count, order)), np.zeros(order)
    for k in range(count - 1, -1, -1):
        costate[order - 1] += weights[k]
        for a in range(order):
            for b in range(a + 1):
                blocks[k, b] += inputs[k, a, b] * costate[a]
        _retreat(decays, k, costate)
    return blocks


@_compiled
def _riccati(decays: Array, inputs: Array, bends: Array, ridge: float) -> tuple[Array, Array]:
    """Eliminate the coordinates one at a time, last first: each one's feedback gain and pivot."""
    count, order = decays.shape
    gains, pivots = np.zeros((count, order, order)), np.zeros((count, order))
    value, row = np.zeros((order, order)), np.empty(order)
    for k in range(count - 1, -1, -1):
        value[order - 1, order - 1] += bends[k]
        for j in range(order - 1, -1, -1):
            pivot = ridge
            for a in range(order):
                row[a] = 0.0
                for b in range(j, order):
                    row[a] += value[a, b] * inputs[k, b, j]
                pivot += inputs[k, a, j] * row[a]
            if not pivot > 0:
                return gains, pivots
            pivots[k, j] = pivot
            for a in range(order):
                gains[k, j, a] = row[a] / pivot
                for b in range(order):
                    value[a, b] -= gains[k, j, a] * row[b]
        for _ in range(2):  # once from each side
            for a in range(order):
                _retreat(decays, k, value[a])
            for a in range(order):
                for b in range(a):
                    value[a, b], value[b, a] = value[b, a], value[a, b]
    return gains, pivots


@_compiled
def _track(decays: Array, inputs: Array, gains: Array, pivots: Array, right: Array) -> Array:
    """Solve the system that `_riccati` factorised: feedforward backwards, feedback forwards."""
    count, order = decays.shape
    blocks, costate, state = np.empty((count, order)), np.zeros(order), np.zeros(order)
    for k in range(count - 1, -1, -1):
        for j in range(order - 1, -1, -1):
            pull = right[k, j]
            for a in range(j, order):
                pull += inputs[k, a, j] * costate[a]
            blocks[k, j] = pull / pivots[k, j]
            for a in range(order):
                costate[a] -= gains[k, j, a] * pull
        _retreat(decays, k, costate)
    for k in range(count):
        _advance(decays, k, state)
        for j in range(order):
            for a in range(order):
                blocks[k, j] -= gains[k, j, a] * state[a]
            for a in range(j, order):
                state[a] += inputs[k, a, j] * blocks[k, j]
    return blocks

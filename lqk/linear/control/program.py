"""A control problem as a quadratic program in stages, whatever the stages are made of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from lqk.checks import Array, InputError

from . import interior
from .interior import Index
from .problem import Points, Problem

MAX_ENTRIES = 30_000_000  # of the largest array: 240 MB


class Prices(NamedTuple):
    """A cost of the (J, n) states at the loss's times, which stands in for the loss."""

    linear: Array
    quadratic: Array

    def of(self, states: Array) -> float:
        return float((states * (self.linear + self.quadratic * states)).sum())


class Rows(NamedTuple):
    """Conditions ``row @ w <= 0`` on the stages that start at `knot`, and where to start from."""

    rows: Array
    knot: Index
    slack: Array
    multipliers: Array
    softness: float = 0.0
    point_softness: float = 0.0  # the same for the waypoints
    equal: bool = False


class Optimum(NamedTuple):
    """What `Program.solve` found. The arrays have a row for each knot, or for each condition."""

    solved: bool
    feasible: bool
    iterations: int
    cost: float
    bound: float
    least_cost: float  # the size under which a cost is zero, as far as rounding error can tell
    variables: Array  # of all stages, the start's included
    w: Array
    costate: Array
    multipliers: Array
    point_multipliers: Array
    factor: Array


class Path(Protocol):
    """A trajectory, at times since the start."""

    def states(self, times: Array) -> Array: ...
    def inputs(self, times: Array) -> Array: ...


class Solution(NamedTuple):
    """A feasible trajectory, with its cost and a lower bound on the optimum."""

    path: Path
    cost: float
    bound: float
    program: Program
    optimum: Optimum
    iterations: int
    contacts: Callable[[], tuple] = tuple


@dataclass
class Program:
    """The stages between `knots`, with the problem's start, terminal cost and waypoints added.

    Set ``H[k]`` and ``F[k]`` for each interval k, then call `finish`. See `interior` for both.
    A free start takes stages of its own, before the first knot.
    """

    problem: Problem
    points: Points
    knots: Array
    free: int

    def __post_init__(self) -> None:
        n, free, root = self.problem.n, self.free, self.problem.start_root
        self.lead = lead = -(-root.shape[1] // free)
        stages, width = lead + len(self.knots), free + n + 1
        self._H, self._F = np.zeros((stages, width, width)), np.zeros((stages, n, width))
        self.H, self.F = self._H[lead:-1], self._F[lead:-1]
        for k in range(lead):
            block = root[:, k * free : (k + 1) * free]
            self._F[k, :, : block.shape[1]], self._F[k, :, free:-1] = block, np.eye(n)
            weights = np.where(np.arange(free) < block.shape[1], self.problem.start_weight, 1)
            self._H[k, :free, :free] = np.diag(weights)

    def finish(self, prices: Prices | None) -> None:
        """Add the terminal cost, and any `prices`."""
        problem, H, free = self.problem, self._H, self.free
        stages, width = H.shape[:2]
        diagonals = H.reshape(stages, -1)[:, :: width + 1]
        diagonals[-1, :free], H[-1, free:, free:] = 1, problem.terminal
        if prices is not None:
            np.add.at(H[:, free:-1, -1], self._loss_stages, 0.5 * prices.linear)
            np.add.at(diagonals[:, free:-1], self._loss_stages, prices.quadratic)
            H[:, -1, free:-1] = H[:, free:-1, -1]
        self._ridge = np.zeros((self.lead, width))
        if not problem.start_weight:
            unseen = 1e-14 / problem.scales(np.eye(problem.n)) ** 2
            self._ridge[:, :free] = np.resize(unseen, (self.lead, free))

        self._start = np.zeros((1, width))
        self._start[0, free:-1] = problem.x0
        self._points = np.zeros((len(self.points.rows), width))
        self._points[:, free:] = self.points.rows
        self._point_knots = self.knots.searchsorted(self.points.times)

    @property
    def _loss_stages(self) -> Index:
        return self.lead + self.knots.searchsorted(self.problem.loss_times)

    def solve(
        self,
        gap: float,
        *,
        floor: float = 0.0,
        leeway: float = 1e-14,
        extra: Rows | None = None,
    ) -> Optimum:
        """Minimise under the waypoints and any `extra` rows."""
        (stages, _, width), points = self._F.shape, len(self._points)
        if extra is None:
            extra = Rows(self._points[:0], self._point_knots[:0], np.empty(0), np.empty(0))
        stage = np.concatenate([self._point_knots, extra.knot]) + self.lead
        state = np.zeros((4, len(stage)))
        state[0, :points], state[0, points:] = self.points.equal, extra.equal
        state[1, :points], state[1, points:] = extra.point_softness, extra.softness
        state[2, points:], state[3, points:] = extra.slack, extra.multipliers
        if not self.points.all_equal:
            price = extra.multipliers.max(initial=0.0) or 1.0
            product = (extra.slack * extra.multipliers).max(initial=0.0) or 1.0
            state[2:, :points] = np.outer([product / price, price], 1 - state[0, :points])
        *status, terms, multipliers, w, costate, factor = interior.minimise(
            *(self._H.reshape(-1, width), self._ridge, self._F.reshape(-1, width)),
            *(np.concatenate([self._points, extra.rows]), stage, np.zeros(stages + 1, np.int64)),
            *(state, self._start, gap, floor, leeway),
        )
        w, costate = w[:, :width].copy(), costate[self.lead :, self.free : width - 1].copy()
        split = multipliers[points:], multipliers[:points]
        return Optimum._make((*status, 1e-14 * terms, w, w[self.lead :], costate, *split, factor))

    def point_cost(self, optimum: Optimum, prices: Prices | None) -> float:
        """Return the part of the cost that is no integral, summed so that nothing cancels."""
        problem, states = self.problem, optimum.variables[:, self.free : -1]
        error = states[-1] - problem.target
        cost = error.dot(problem.Sigma_T).dot(error) + problem.terminal_linear.dot(states[-1])
        if self.lead:
            cost += problem.start_weight * (optimum.variables[: self.lead, : self.free] ** 2).sum()
        if prices is not None:
            cost += prices.of(self.loss_states(optimum))
        return float(cost)

    def loss_states(self, optimum: Optimum) -> Array:
        """Return the states at the loss's times."""
        return optimum.variables[self._loss_stages, self.free : -1]

    def gram(self, optimum: Optimum) -> Array:
        """Return the kernel's Gram matrix at the loss's times, given the rows that are active."""
        stages, n = self._loss_stages, self.problem.n
        F, columns = self._F.reshape(-1, self._F.shape[2]), []
        F, zeros = interior.padded(F, len(F)), interior.padded(F[:0], len(self._F))
        for stage in stages:
            for state in range(self.free, self.free + n):
                gradient, step = zeros.copy(), zeros.copy()
                gradient[stage, state] = -1
                interior.sweep(optimum.factor, F, gradient, zeros, step)
                columns.append(step[stages, self.free : self.free + n].ravel())
        gram = np.array(columns)
        return (gram + gram.T) / 2


def check_size(pieces: float, entries_each: int, cause: str) -> None:
    """Refuse a problem whose arrays would be too large."""
    if pieces > (most := min(MAX_ENTRIES // entries_each, 200_000)):
        raise InputError(
            f"the horizon needs {pieces:,.0f} pieces {cause}, and the limit at this size is "
            f"{most:,}: shorten it, or remove the plant's fastest modes"
        )

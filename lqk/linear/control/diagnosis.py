"""Telling an impossible request from a mesh that is too coarse, and naming what is at fault."""

from __future__ import annotations

import numpy as np

from lqk.checks import Array, InputError

from .cells import Cells
from .polynomials import Test
from .problem import InfeasibleError, Label, Problem

MOST_NAMED = 4


class Diagnosis:
    """Follows a run of solves in which every row may give way, at an ever higher price.

    If the request can be met, the rows give way less as the price rises and the mesh is refined.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.misses: list[float] = []

    @property
    def softness(self) -> float:
        """How far a row may give way in the next solve, for each unit of its multiplier."""
        return 1e-8 * 1e-3 ** len(self.misses)

    def size(self, cells: Cells) -> float:
        """Return how far the rows might have to give way: as far as if the state stood still."""
        start = np.append(self.problem.x0, 1)
        points = cells.program.boundary.points.rows @ start
        moves = abs(cells.sides[..., :-1]) @ abs(self.problem.x0)
        return float(np.r_[abs(points), (cells.sides @ start).ravel(), moves.ravel(), 0].max()) or 1

    def record(
        self, cells: Cells, test: Test, multipliers: Array, of_points: Array, overshoot: float
    ) -> None:
        """Note one solve, and raise InfeasibleError if it is the second not to help.

        `overshoot` is the most by which a path bound gave way, beyond its tolerance.
        """
        problem, points, softness = self.problem, cells.program.boundary.points, self.softness
        prices = np.r_[abs(of_points), multipliers.sum(axis=(0, 2))]
        if not np.isfinite(prices).all() or softness < 1e-24:
            raise self.stuck()
        self.misses.append(max(softness * abs(of_points).max(initial=0), overshoot))
        latest = self.misses[-3:]
        if len(latest) < 3 or not latest[0] or latest[-1] <= 0.3 * max(latest):
            return
        times = cells.knots[:-1, None] + cells.widths[:, None] * test.positions
        worst = (
            multipliers.swapaxes(0, 1).reshape(len(problem.side_labels), times.size).argmax(axis=1)
        )
        when = problem.start + np.r_[points.times, times.ravel()[worst]]
        labels = [condition.label for condition in points.conditions] + problem.side_labels
        first, *others = (
            k for k in (-prices).argsort()[:MOST_NAMED] if prices[k] >= 1e-3 * prices.max()
        )
        message = f"{_words(labels[first], when[first], problem)} cannot be met"
        if others:
            message += " along with " + ", ".join(
                _words(labels[k], when[k], problem) for k in others
            )
        elif not labels[first].side:
            message += ": the inputs cannot reach it from the start"
        else:
            message += " from this start" + " along with the rest" * (len(labels) > 1)
        raise InfeasibleError(message, labels[first].argument, float(when[first]))

    def stuck(self) -> InputError:
        return InputError(
            "the problem is beyond double precision: an unstable mode of A may be out of the "
            "inputs' reach, or the constraints may leave no room to move"
        )


def _words(label: Label, time: float, problem: Problem) -> str:
    digits = 4 + max(0, int(np.log10(abs(time) / problem.duration + 1)))
    side = f"the {label.side} bound of " if label.side else ""
    return f"{side}{label.argument} (row {label.row}) at t = {time:.{digits}g}"

"""Telling an impossible request from a mesh that is too coarse, and naming what is at fault."""

from __future__ import annotations

import numpy as np

from lqk.checks import Array, InputError

from .cells import Cells
from .features import Features
from .passes import LEEWAY
from .polynomials import Test
from .problem import InfeasibleError, Label, Problem
from .trials import Trial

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
        self, cells: Cells, test: Test, trial: Trial, of_points: Array, overshoot: float
    ) -> None:
        """Note one solve, and raise InfeasibleError if it is the second not to help.

        `overshoot` is the most by which a path bound gave way, beyond its tolerance.
        """
        problem, points, softness = self.problem, cells.program.boundary.points, self.softness
        multipliers = trial.multipliers
        prices = np.r_[abs(of_points), multipliers.sum(axis=(0, 2))]
        if not np.isfinite(prices).all() or softness < 1e-24:
            raise self.stuck()
        leeways = LEEWAY * (abs(points.rows) @ np.append(trial.largest[: problem.n], 1))
        self.misses.append((softness * abs(of_points) - leeways).max(initial=overshoot))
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

    def hopeless(self, cells: Cells) -> bool:
        """Say whether solves have kept failing on a mesh that is by now very fine."""
        return len(self.misses) > 2 and len(cells.knots) > 1000 + 30 * len(cells.features.knots)

    def stuck(self) -> InputError:
        causes = ["an unstable mode of A may be out of the inputs' reach"] * self.problem.unstable
        remedy = "widen the bounds by 1e-6 of their scale"
        if not self.problem.side_labels:
            remedy = "drop a waypoint, or put it in a loss"
        causes.append(f"the constraints leave next to no room to move: {remedy}")
        return InputError("the problem is beyond double precision: " + ", or ".join(causes))

    def crowded(self, features: Features) -> InputError:
        return InputError(
            f"refining the {len(features.knots) - 1:,} pieces that the plant and its data need "
            f"passed the limit at this size, {features.most_knots:,}, before a plan met the "
            "bounds: widen them"
        )


def _words(label: Label, time: float, problem: Problem) -> str:
    digits = 4 + max(0, int(np.log10(abs(time) / problem.duration + 1)))
    side = f"the {label.side} bound of " if label.side else ""
    return f"{side}{label.argument} (row {label.row}) at t = {time:.{digits}g}"

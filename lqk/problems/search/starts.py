"""Where descents start: the offsets, richer spaces, and changes that lead to other minima."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...checks import Array
from ...rkhs.basis import ArrayMap
from ..team import Agent, Team
from .layout import fit_sections, fit_splines
from .policy import Policies, Policy
from .rounds import Survey
from .spaces import Sections, Space, Stated, standardise

Change = Callable[[int, Policy, Array], ArrayMap]
"""From an agent's index, its policy and its observations, the function to put in its place."""

TILTS = (1.0, 4.0, 0.25, 16.0)  # in units of an action's reach
TREADS = np.geomspace(3.0, 0.45, 8)  # in units of an observation's spread
KNOTS, SECTIONS, MAX_FEATURES = 24, 24, 256  # at richness 1, and at most
ROWS_PER_FEATURE = 8
REPLIES = 48


class Level(NamedTuple):
    """How many draws to train on, and how rich a space to train in. Richness 0 is affine."""

    draws: int
    richness: float = 0.0


def offsets(team: Team) -> Policies:
    """The policies that add nothing to the agents' offsets."""
    policies = []
    for agent, points in zip(team.agents, team.play(team.blanks).points, strict=True):
        space = Stated(team, agent, points, 2) if _states(team, agent) else Sections.affine(points)
        zeros = np.zeros((agent.size, space.size))
        policies.append(Policy(agent, space, zeros, np.ones(agent.size)))
    return tuple(policies)


def refit(survey: Survey, level: Level, distinct: float, change: Change | None = None) -> Policies:
    """The surveyed policies, changed if asked, in spaces of `level` that fit what they observe."""
    if not all(np.isfinite(points).all() for points in survey.evaluation.points):
        return survey.policies
    policies, most = [], max(min(distinct, survey.team.size) // ROWS_PER_FEATURE, 3)
    for index, policy in enumerate(survey.policies):
        points, weights = survey.points(index), survey.weights(index)
        size = int(
            min(level.richness * (KNOTS if points.ndim == 1 else SECTIONS), most, MAX_FEATURES)
        )
        target = policy.learned if change is None else change(index, policy, points)
        space: Space
        if _states(survey.team, policy.agent):
            least = 32 if policy.agent.penalty else int(min(32, most))
            space = Stated(survey.team, policy.agent, points, max(2 * size, least))
        elif not size:
            space = Sections.affine(points)
        elif points.ndim == 1:
            space = fit_splines(points, weights, target, size)
        else:
            space = fit_sections(points, target, size, min(level.richness, 4.0))
        policies.append(policy.fitted(space, points, weights, target(points)))
        survey.meter.count_normal(len(points), space)
    return tuple(policies)


def tilts(rng: np.random.Generator) -> Iterator[Change]:
    """Random affine terms, in opposite pairs. Silence is stationary wherever agents can signal."""
    for size in TILTS:
        seed = int(rng.integers(2**32))
        for sign in (1, -1):
            yield _added(seed, sign * size, lambda mix, phase: mix + np.cos(phase) / 2)


def shout(survey: Survey, rng: np.random.Generator) -> Change:
    """A linear term in each sender's policy, so large that it drowns any noise."""
    louder = _added(int(rng.integers(2**32)), 100.0, lambda mix, phase: mix)
    return lambda k, policy, seen: (
        louder(k, policy, seen) if k in survey.senders else policy.learned
    )


def waves(rng: np.random.Generator) -> Iterator[Change]:
    """Random smooth terms, for signals that no affine policy can carry."""
    for size in (1.0, 4.0):
        yield _added(int(rng.integers(2**32)), size, lambda mix, phase: np.cos(mix + phase))


def staircases(survey: Survey) -> Iterator[tuple[Level, Change]]:
    """The senders' policies on rounded observations: distinct signals are easier to decode."""

    def staircase(tread: float, phase: float, index: int, policy: Policy, seen: Array) -> ArrayMap:
        if index not in survey.senders:
            return policy.learned
        origin, scale = standardise(seen)
        step = tread * scale
        start = origin + phase * step
        return lambda points: policy.learned(start + step * np.round((points - start) / step))

    for tread in TREADS:
        level = Level(survey.team.size, max(2.0, 2.5 / tread))
        yield from ((level, partial(staircase, tread, phase)) for phase in (0.0, 0.5))


def best_replies(survey: Survey) -> Change:
    """Each sender's best action at each observation, from a grid. This can move a jump."""

    def reply(index: int, policy: Policy, seen: Array) -> ArrayMap:
        if index not in survey.senders:
            return policy.learned
        values = policy.learned(seen)
        margin = np.ptp(values) / 10
        grid, step = np.linspace(
            values.min() - margin, values.max() + margin, REPLIES, retstep=True
        )
        tried = (policy.complete(seen, np.full(len(seen), action)) for action in grid)
        losses = np.array([survey.losses_with(index, 0, action) for action in tried])
        if not np.isfinite(losses).all():
            return policy.learned
        weights = survey.team.weights
        smooth = fit_splines(seen, weights, np.zeros_like, 12)
        expected = policy.fitted(smooth, seen, weights, losses.T).learned

        def target(points: Array) -> Array:
            table = expected(points)
            left, here, right = table[:, :-2], table[:, 1:-1], table[:, 2:]
            slope, bend = (right - left) / 2, left - 2 * here + right
            vertex = np.where(bend > 0, -slope / bend, -np.sign(slope)).clip(-0.5, 0.5)
            # Valleys are compared at their floors. At the grid's points, a jump would be misplaced.
            best = (here + vertex * (slope + bend * vertex / 2)).argmin(axis=1)
            return grid[best + 1] + step * vertex[np.arange(len(best)), best]

        return target

    return reply


def _added(seed: int, size: float, shape: Callable[[Array, Array], Array]) -> Change:
    def change(index: int, policy: Policy, seen: Array) -> ArrayMap:
        rng, (origin, scale) = np.random.default_rng([seed, index]), standardise(seen)
        directions = rng.standard_normal((len(scale), policy.agent.size))
        directions /= np.linalg.norm(directions, axis=0)
        phases = rng.uniform(0, 2 * math.pi, policy.agent.size)

        def target(points: Array) -> Array:
            values = policy.learned(points)
            mix = (points.reshape(len(points), -1) - origin) / scale @ directions
            return values + (size * policy.reach * shape(mix, phases)).reshape(values.shape)

        return target

    return change


def _states(team: Team, agent: Agent) -> bool:
    """Whether the user has said which space the policy lies in."""
    return bool(agent.penalty) or any(
        s is not None for s in (agent.kernel, agent.centers, team.centers)
    )

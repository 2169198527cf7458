"""With few rows, a fit is mostly chance: cross-validation says how much of it to keep."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..team import Team
from .policy import Policies
from .rounds import Survey
from .samples import Sampler
from .starts import Level, refit
from .whitened import Meter

FEW_ROWS = 500  # to train on
FOLDS = 10
FOLD_DRAWS = 2**11
ROUNDS = 2
CAUTION = 4.0
SHARES = np.linspace(0, 1, 21)


def cross_validated(
    sampler: Sampler, choices: Sequence[tuple[Level, Policies]], meter: Meter
) -> Policies:
    """One of the choices, fitted to every row that is not reported on, and shrunk to the offsets.

    The simplest choice comes first. Each must gain clearly on the best so far to replace it.
    """

    def fit(team: Team, level: Level, policies: Policies) -> Policies:
        # New spaces forget the values that the policies took at rows outside this team.
        policies = refit(Survey(team, policies, meter), level, sampler.distinct)
        for _ in range(ROUNDS):
            if math.isfinite((survey := Survey(team, policies, meter)).cost):
                policies = survey.descend()[0]
        return policies

    def cost(team: Team, policies: Policies) -> float:
        meter.count_pass(team, policies)
        return float(team.weights @ team.play(policies).losses) + sum(p.penalty for p in policies)

    costs = np.empty((len(choices), len(SHARES), FOLDS))
    for fold, (training, held_out) in enumerate(sampler.folds(FOLDS, FOLD_DRAWS)):
        for index, choice in enumerate(choices):
            fitted = fit(training, *choice)
            costs[index, :, fold] = [cost(held_out, _shrunk(fitted, share)) for share in SHARES]
    best = kept = 0
    for index, table in enumerate(costs):
        changes = table - costs[best, kept]
        # Only folds that lose count as doubt: gains may have heavy tails, and still be certain.
        bounds = changes.sum(axis=1) + CAUTION * np.hypot.reduce(changes.clip(0), axis=1)
        if (bounds < 0).any():
            best, kept = index, int(np.nanargmin(bounds))
    level, policies = choices[best]
    return _shrunk(fit(sampler.pooled(level.draws), level, policies), SHARES[kept])


def _shrunk(policies: Policies, share: float) -> Policies:
    return tuple(replace(p, coefficients=share * p.coefficients) for p in policies)

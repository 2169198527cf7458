"""Many short descents, raced on held-out draws, in spaces that grow while that pays."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...checks import Array, InputError
from ..solution import Estimate, Solution
from ..team import Team
from .policy import Policies
from .rounds import Survey, spread
from .samples import Sampler
from .shrinkage import FEW_ROWS, FOLD_DRAWS, cross_validated
from .starts import Change, Level, best_replies, offsets, refit, shout, staircases, tilts, waves
from .whitened import Meter

BUDGET = 12.0  # of `Meter.work`
TOLERANCE = 1e-5  # of the loss's spread between draws
UNBOUNDED = 1e100
MAX_ROUNDS = 60
MAX_DRAWS = 2**20
SCOUTING = Level(2**10)
SMOOTH = Level(2**12, 1.0)
MOST = Level(2**16, 10.0)
REHEARSALS = 3
TREMOR = 0.3  # of an action's reach


@dataclass(eq=False)
class Candidate:
    """One descent: where it stands, and the best that it has done on the held-out draws."""

    level: Level
    latest: Policies
    best: Policies
    losses: Array
    score: float
    earlier: Policies | None = None
    round_work: float = 0.0
    idle: int = 0
    settled: bool = False


class Search:
    """The state of one call of `Team.solve`."""

    def __init__(self, team: Team, seed: int, effort: float) -> None:
        self.team, self.rng, self.meter = team, np.random.default_rng(seed), Meter()
        self.sampler, self.budget = Sampler(team, seed), effort * BUDGET
        self.held_out = self.sampler.held_out()
        self.scores: list[float] = []

    def run(self) -> Solution:
        affine = self._affine_candidates()
        best, draws = affine[0], min(max(2**14, self.team.size), MAX_DRAWS)
        # Small passes are mostly overhead, so a round on more draws costs less than in proportion.
        affordable = (
            4 * SCOUTING.draws * (self.budget - self.meter.work) / (best.round_work or 1e-9)
        )
        if affordable >= 2 * SCOUTING.draws:
            level = Level(draws if draws < affordable else 2 ** int(math.log2(affordable)))
            best = self._train(self._promote(best, level), MAX_ROUNDS, until=0.8)
        finalists = [best]
        if self._may_spend(0.8):
            winner = self._race(self._nonlinear_starts(affine), until=self._share(0.4))
            best = self._refine(winner, best)
            finalists.append(winner if best in finalists else best)
        # Cross-validation takes some twenty rounds a finalist, which a vast team cannot pay.
        quick = sum(each.round_work * FOLD_DRAWS / each.level.draws for each in finalists) < 0.5
        if quick and self.sampler.distinct < FEW_ROWS and abs(best.score) < UNBOUNDED:
            choices = [(each.level, each.best) for each in finalists]
            best.best = cross_validated(self.sampler, choices, self.meter)
        return self._report(best)

    def _affine_candidates(self) -> list[Candidate]:
        """The distinct local minima among affine policies, best first."""
        team = self.sampler.training(SCOUTING.draws)
        start = Survey(team, offsets(team), self.meter)
        if not math.isfinite(start.cost):
            raise InputError(
                f"the cost must be finite where the search starts, at the agents' offsets or at "
                f"zero; it is {start.cost}. Give an offset= at which it is"
            )
        if start.heard and start.dimension > 1:
            start = self._rehearse(start)
        pool = [self._train(self._candidate(start, SCOUTING), 4, until=0.5)]
        around = Survey(team, pool[0].latest, self.meter)
        for change in tilts(self.rng):
            if self._may_spend(0.04):
                pool.append(self._train(self._candidate(around, SCOUTING, change), 4, until=0.06))
        first, *others = self._distinct(pool)[:3]
        others = [each for each in others if self._train(each, 8, until=0.06).settled]
        return self._distinct([self._train(first, MAX_ROUNDS, until=0.6), *others])

    def _rehearse(self, survey: Survey) -> Survey:
        """Descend with trembling actions, so that later agents learn to answer a deviation.

        With perfect recall, a sweep from the last agent to the first is then dynamic programming.
        """
        team, policies = survey.team, survey.policies
        for _ in range(REHEARSALS):
            shaken = tuple(policy.shaken(team.size, TREMOR, self.rng) for policy in policies)
            rehearsal = Survey(team, shaken, self.meter)
            if not math.isfinite(rehearsal.cost) or not self._may_spend(0.5):
                break
            policies = tuple(replace(policy, tremor=None) for policy in rehearsal.descend()[0])
        after = Survey(team, policies, self.meter)
        return after if after.cost < survey.cost else survey

    def _nonlinear_starts(self, affine: list[Candidate]) -> Iterable[Candidate]:
        team, surveys = self.sampler.training(SMOOTH.draws), []
        for each in affine:
            surveys.append(Survey(team, each.best, self.meter))
            yield self._candidate(surveys[-1], SMOOTH)
        yield from (self._candidate(surveys[0], SMOOTH, change) for change in waves(self.rng))
        if surveys[0].senders:
            quiet = Survey(self.sampler.training(2 * SMOOTH.draws), affine[0].best, self.meter)
            for survey in (self._noiseless(quiet), quiet):
                for level, change in staircases(survey) if math.isfinite(survey.cost) else ():
                    yield self._candidate(survey, level, change)

    def _noiseless(self, quiet: Survey) -> Survey:
        """What senders would do if heard perfectly: shout, then calm down while that pays."""
        team = quiet.team
        loud = refit(quiet, SCOUTING, self.sampler.distinct, shout(quiet, self.rng))
        survey = Survey(team, loud, self.meter)
        for _ in range(12):
            if not math.isfinite(survey.cost):
                break
            policies, cost = survey.descend(iterations=1)
            if survey.cost - cost < 0.2 * quiet.spread:
                break
            survey = Survey(team, policies, self.meter)
        return survey

    def _race(self, starts: Iterable[Candidate], until: float) -> Candidate:
        """Keep the better half, and train those further, until one is left."""
        pool, entries = [], (2 * self._spent() + until) / 3
        for each in starts:
            pool.append(self._train(each, 2 if each.level == SMOOTH else 1, until))
            if not self._may_spend(entries):
                break
        while len(pool := self._distinct(pool)[: (len(pool) + 2) // 3]) > 1:
            for place, each in enumerate(pool):
                if self._may_spend(until):
                    again = self._train(self._promote(each, each.level), 3, until)
                    pool[place] = again if again.score < each.score else each
        return pool[0]

    def _refine(self, current: Candidate, affine: Candidate) -> Candidate:
        """Enrich the spaces for as long as that pays, then take more draws, and so on."""
        self._train(current, MAX_ROUNDS, until=self._share(0.15))
        enrich, lowest = self._beats(current, affine), current
        while True:
            draws, richness = current.level
            if enrich and richness < MOST.richness:
                level = Level(draws, 1.5 * richness)
            elif draws < MOST.draws and self._has_more_than(draws):
                level, enrich = Level(min(4 * draws, MOST.draws), richness), False
            else:
                break
            # A round costs in proportion to the draws, and to at least the number of features.
            growth = level.draws / draws * (level.richness / richness) ** 1.5
            if not self._may_spend(1 - 2 * growth * current.round_work / self.budget):
                break
            tried = self._train(self._promote(current, level), MAX_ROUNDS, self._share(0.35))
            if not enrich and not self._beats(tried, affine) and not self._beats(current, affine):
                return affine
            enrich = not enrich or self._beats(tried, current)
            if tried.score < current.score or level.draws > draws:
                current = tried
            lowest = min(lowest, tried, key=lambda each: each.score)
        self._train(current, MAX_ROUNDS, until=0.9)
        current = lowest if self._beats(lowest, current) else current
        return current if self._beats(current, affine) else affine

    def _has_more_than(self, draws: int) -> bool:
        return not self.sampler.only_rows or self.sampler.distinct > draws

    def _candidate(self, survey: Survey, level: Level, change: Change | None = None) -> Candidate:
        policies = refit(survey, level, self.sampler.distinct, change)
        return Candidate(level, policies, policies, *self._judge(policies))

    def _promote(self, candidate: Candidate, level: Level) -> Candidate:
        survey = Survey(self.sampler.training(level.draws), candidate.best, self.meter)
        changes = [None, best_replies(survey)] if survey.senders and level.richness else [None]
        return min((self._candidate(survey, level, c) for c in changes), key=lambda c: c.score)

    def _distinct(self, pool: list[Candidate]) -> list[Candidate]:
        """The candidates, best first, without those that are like a better one."""
        kept: list[Candidate] = []
        for each in sorted(pool, key=lambda each: each.score):
            if not any(self._alike(each, other) for other in kept):
                kept.append(each)
        return kept

    def _share(self, part: float) -> float:
        """The share of the budget that will be gone after this part of what is left."""
        return self._spent() + part * (1 - self._spent())

    def _train(self, candidate: Candidate, rounds: int, until: float) -> Candidate:
        """Run rounds until the candidate settles, or a share `until` of the budget is gone."""
        for _ in range(rounds):
            if candidate.settled or (candidate.earlier is not None and not self._may_spend(until)):
                break
            work, team = self.meter.work, self.sampler.training(candidate.level.draws)
            survey = Survey(team, candidate.latest, self.meter)
            if not math.isfinite(survey.cost):
                candidate.settled = True
                break
            policies, cost = survey.descend()
            policies, cost = survey.extrapolate(
                candidate.earlier or candidate.latest, policies, cost
            )
            losses, score = self._judge(policies)
            least = TOLERANCE * survey.spread
            candidate.idle = 0 if score < candidate.score - least else candidate.idle + 1
            if score < candidate.score or candidate.earlier is None:
                candidate.best, candidate.losses, candidate.score = policies, losses, score
            candidate.earlier, candidate.latest = candidate.latest, policies
            candidate.round_work = self.meter.work - work
            candidate.settled = candidate.idle == 2 or survey.cost - cost <= least
        return candidate

    def _judge(self, policies: Policies) -> tuple[Array, float]:
        self.meter.count_pass(self.held_out, policies)
        losses = self.held_out.play(policies).losses
        score = float(self.held_out.weights @ losses) + sum(p.penalty for p in policies)
        self.scores.append(score if math.isfinite(score) else math.inf)
        return losses, self.scores[-1]

    def _beats(self, candidate: Candidate, other: Candidate) -> bool:
        """Whether the gain on the held-out draws is more than chance would give."""
        if not math.isfinite(candidate.score + other.score):
            return candidate.score < other.score
        weights = self.held_out.weights
        gains = [
            part.sum() for part in np.array_split(weights * (other.losses - candidate.losses), 16)
        ]
        chance = 4 * np.std(gains, ddof=1)
        return other.score - candidate.score > max(
            chance, TOLERANCE * spread(weights, other.losses)
        )

    def _alike(self, candidate: Candidate, other: Candidate) -> bool:
        """Whether the two lose nearly the same on each draw, as mirror images do."""
        weights = self.held_out.weights
        gap = weights @ np.abs(candidate.losses - other.losses)
        return not gap > 0.1 * spread(weights, other.losses)

    def _spent(self) -> float:
        return self.meter.work / self.budget

    def _may_spend(self, share: float) -> bool:
        return self._spent() < share

    def _report(self, best: Candidate) -> Solution:
        functions = tuple(policy.function() for policy in best.best)
        mean, low, high = Estimate.over(self.sampler.fresh(), functions)
        meter = self.meter
        solved = 2 * meter.refused <= meter.steps
        if mean < -UNBOUNDED:
            message = f"the cost reaches {mean:.3g}: it must be bounded below"
        elif not math.isfinite(mean):
            message = f"the cost is {mean} on fresh draws"
        elif not solved:
            message = (
                f"{meter.refused} of {meter.steps} steps could not be solved: is the cost smooth?"
            )
        elif best.settled:
            message = "the held-out cost has stopped falling"
        else:
            message = "the held-out cost was still falling: a larger effort may lower it"
        success = solved and -UNBOUNDED <= mean < math.inf
        return Solution(
            functions,
            mean,
            (low, high),
            training_cost=self.sampler.training(best.level.draws).cost(functions),
            costs=np.minimum.accumulate(self.scores),
            nit=meter.iterations,
            nfev=meter.passes,
            success=success,
            converged=success and best.settled,
            message=message,
        )

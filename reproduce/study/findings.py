"""Which solver wins where, as tables and as sentences."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized

import numpy as np
import pandas as pd

from .analysis import ROUNDING, quantile

TIMING_NOISE = 0.1


def percent(share: float) -> str:
    """Return a share as a percentage, with no needless digits."""
    return f"{100 * share:.10g}%"


def counted(items: Sized, noun: str) -> str:
    """Return "1 seed" or "3 seeds"."""
    return f"{len(items)} {noun}{'s' * (len(items) != 1)}"


def listing(names: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def medians(results: pd.DataFrame) -> pd.DataFrame:
    """Return each tuned solver's rate, and its medians over the seeds."""
    rows = []
    for names, runs in results[results.tuned].groupby(["problem", "solver", "rate"], sort=False):
        done = runs[runs.status != "crashed"]
        middle = [
            quantile(done[name].astype(float)) if done[name].count() else np.nan
            for name in ("cost", "true_cost", "nit", "nfev", "seconds")
        ]
        rows.append([*names, *middle, f"{(runs.status == 'finished').sum()} of {len(runs)}"])
    columns = "problem,solver,rate,sample cost,true cost,iterations,passes,seconds,finished"
    return pd.DataFrame(rows, columns=columns.split(","))


def _criteria(
    runs: pd.DataFrame, work: pd.DataFrame, checkpoints: Sequence[float]
) -> Iterator[tuple[str, int, float, pd.Series]]:
    """Yield a problem's criteria.

    Each has its sign (1: less is better), the share within which marks tie, and the solvers' marks.
    """

    def median(table: pd.DataFrame, column: str) -> pd.Series:
        return table.groupby("solver", sort=False)[column].agg(quantile)

    tuned = runs[runs.tuned]
    yield "lowest sample cost", 1, ROUNDING, median(tuned, "cost")
    grain = 0.0
    if runs.true_cost.count():
        yield "lowest true cost", 1, ROUNDING, median(tuned, "score")
        # A true cost is seen just after each checkpoint; by how little is chance.
        grain = (checkpoints[1] / checkpoints[0]) ** 0.5 - 1
    for tolerance, cases in work.groupby("tolerance", sort=False):
        goal = f"the {percent(1 - tolerance)} target"
        yield f"fewest passes to {goal}", 1, grain, median(cases, "passes")
        yield f"fewest seconds to {goal}", 1, TIMING_NOISE, median(cases, "seconds")
    runs = runs[~runs.solver.isin(runs.solver[~runs.swept])]
    if runs.rate.nunique() > 1 and len(work):
        loosest = work[work.tolerance == work.tolerance.max()]
        marks = runs.assign(
            met=runs.score <= runs.seed.map(loosest.groupby("seed").target.first()),
            steady=(runs.status == "finished") & runs.increases.eq(0).fillna(False),
        )
        shares = marks.groupby(["solver", "rate"], sort=False)[["met", "steady"]].mean()
        goal = f"the {percent(1 - loosest.tolerance.iloc[0])} target"
        yield f"most rates that meet {goal}", -1, 0, _count(shares.met > 0.5)
        yield "most rates with no increase", -1, 0, _count(shares.steady == 1)


def _count(holds: pd.Series) -> pd.Series:
    return holds.groupby(level="solver", sort=False).sum().astype(float)


def winners(
    results: pd.DataFrame, work: pd.DataFrame, checkpoints: Sequence[float]
) -> pd.DataFrame:
    """Return the winners by each criterion, and how the first solver fares."""
    rows, first = [], results.solver.iloc[0]
    for problem, runs in results.groupby("problem", sort=False):
        own = work[work.problem == problem]
        for criterion, sign, slack, marks in _criteria(runs, own, checkpoints):
            best = (sign * marks).min()
            if not np.isfinite(best) or (sign < 0 and best == 0):
                rows.append([problem, criterion, "none", np.nan, np.nan, ""])
                continue
            top = list(marks.index[sign * marks <= best + slack * abs(best)])
            outcome = "loses" if first not in top else "wins" if len(top) == 1 else "ties"
            verdict = [marks[first], outcome] if first in marks else [np.nan, ""]
            rows.append([problem, criterion, listing(top), sign * best, *verdict])
    columns = ["problem", "criterion", "winner", "best", f"by {first}", "outcome"]
    return pd.DataFrame(rows, columns=columns)


def sentences(
    results: pd.DataFrame, won: pd.DataFrame, differences: pd.DataFrame, confidence: float
) -> Iterator[str]:
    """Yield a paragraph for each problem on where the first solver wins and loses."""
    first = results.solver.iloc[0]
    for problem, rows in won.groupby("problem", sort=False):
        if (results.status[results.problem == problem] == "crashed").all():
            yield f"On {problem}, every run crashed."
            continue
        parts = [f"On {problem}, by medians over the seeds:"]
        for outcome, verb in (("wins", "wins on"), ("ties", "ties for")):
            if len(criteria := rows.criterion[rows.outcome == outcome]):
                parts.append(f"{first} {verb} {listing(criteria)}.")
        losses = rows[rows.outcome == "loses"].groupby("winner", sort=False).criterion
        if lost := "; ".join(f"to {winner} on {listing(criteria)}" for winner, criteria in losses):
            parts.append(f"{first} loses {lost}.")
        pairs = differences[differences.problem == problem]
        said = {
            "higher": "above it",
            "lower": "below it",
            "equal": "equal to it",
            "not clear": "neither clearly above nor clearly below it",
            "some runs lost": "with no verdict, as runs on one side diverged or crashed",
        }
        clauses = [
            f"{listing(solvers)} end{'s' * (len(solvers) == 1)} {words}"
            for verdict, words in said.items()
            if len(solvers := pairs.solver[pairs.verdict == verdict])
        ]
        if clauses:
            parts.append(
                f"Seed by seed, at {percent(confidence)} confidence, {'; '.join(clauses)}."
            )
        yield " ".join(parts)


def troubles(runs: pd.DataFrame) -> pd.DataFrame:
    """Return how many runs of each problem and solver crashed, and the first one's message."""
    crashed = runs[runs.status == "crashed"].groupby(["problem", "solver"], sort=False)
    return crashed.message.agg(crashed="size", message="first").reset_index()

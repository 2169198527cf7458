"""From the runs' records to the tables of the report.

A run is judged by its *score*: the true cost where the problem has one, otherwise the sample cost,
and infinity if it diverged or crashed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from lqk.checks import Array

from .cache import Record
from .plan import Run, Study

MEASURES = ("iterations", "passes", "seconds")
ROUNDING = 1e-10  # costs that differ by less than this share are equal

_NUMBERS = ["cost", "true_cost", "nit", "nfev", "seconds", "increases"]
_EXTRAS = ["start_cost", "passes_to_settle"]
_BY_RATE = ["cost", "true_cost", "increases"]
_CURVE_POINTS = 80
_HUGE = 1e300  # stands for infinity, between two of which a quantile would be NaN


def quantile(values: ArrayLike, share: float | Sequence[float] = 0.5) -> Any:
    """Return quantiles over the first axis, in which NaN and infinity rank last."""
    ranked = np.nan_to_num(np.asarray(values, float), nan=_HUGE, posinf=_HUGE)
    result = np.quantile(ranked, share, axis=0)
    return np.where(result > _HUGE / 1e10, np.inf, result)[()]


def run_table(study: Study, records: Mapping[Run, Record]) -> pd.DataFrame:
    """Return one row for each run."""
    table = pd.DataFrame(
        {
            "problem": study.problems[run.problem].label,
            "solver": study.solvers[run.solver].label,
            "rate": run.rate,
            "seed": run.seed,
            "status": record["status"],
            **{name: record.get(name, np.nan) for name in _NUMBERS},
            "tuned": run.traced,
            "message": record["message"],
            **{name: record.get(name, np.nan) for name in _EXTRAS},
            "swept": record.get("takes_rate", True) or study.solvers[run.solver].uses("rate"),
        }
        for run, record in records.items()
    )
    has_true = table.true_cost.notna().groupby(table.problem).transform("any")
    score = table.true_cost.where(has_true, table.cost)
    table["score"] = score.where(table.status.isin(["finished", "failed"]), np.inf)
    return table.astype(dict.fromkeys(["nit", "nfev", "increases", "passes_to_settle"], "Int64"))


def best_rate(runs: pd.DataFrame) -> float:
    """Return the rate of lowest mean score; among equals, the one that settles soonest."""
    means = runs.groupby("rate")[["score", "passes_to_settle"]].mean()
    lowest = means.score.min()
    if not np.isfinite(lowest):
        return float(means.index.min())
    return float(means[means.score <= lowest + ROUNDING * abs(lowest)].passes_to_settle.idxmin())


def histories(study: Study, records: Mapping[Run, Record]) -> pd.DataFrame:
    """Return one row for each iteration of each traced run, and one more where it diverged."""
    parts = []
    for run, record in records.items():
        if "history" in record:
            part = pd.DataFrame(record["history"])
            if record["status"] == "diverged":
                part.loc[len(part)] = {**part.iloc[-1], "cost": np.inf, "true_cost": np.nan}
                part.loc[len(part) - 1, "true_cost"] = np.inf if part.true_cost.count() else np.nan
            problem, solver = study.problems[run.problem].label, study.solvers[run.solver].label
            parts.append(
                part.assign(problem=problem, solver=solver, seed=run.seed, iterations=part.index)
            )
    columns = ["problem", "solver", "seed", *MEASURES, "cost", "true_cost"]
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
    has_true = table.true_cost.notna().groupby(table.problem).transform("any").astype(bool)
    lowest = table.groupby(["problem", "seed"]).cost.transform("min")
    gap = np.maximum(table.cost - lowest, ROUNDING * lowest.abs())
    return table[columns].assign(score=table.true_cost.where(has_true, table.cost), gap=gap)


def _bands(study: Study, values: ArrayLike) -> dict[str, Any]:
    shares = [study.quantiles[0], 0.5, study.quantiles[1]]
    return dict(zip(("low", "median", "high"), quantile(values, shares), strict=True))


def curves(study: Study, history: pd.DataFrame) -> pd.DataFrame:
    """Return quantiles over the seeds of the cost reached by each count of work."""
    parts = []
    for (problem, solver), runs in history.groupby(["problem", "solver"], sort=False):
        for quantity in ("cost", "true_cost" if runs.true_cost.count() else "gap"):
            seeds = [run for _, run in runs.dropna(subset=quantity).groupby("seed")]
            for measure in MEASURES:
                spent = runs[measure][(runs.iterations > 0) & (runs[measure] > 0)]
                if spent.empty:
                    continue
                grid = np.geomspace(spent.min(), spent.max(), _CURVE_POINTS)
                grid = grid if measure == "seconds" else np.unique(np.rint(grid))
                held = [
                    _held(run[measure].to_numpy(), run[quantity].to_numpy(), grid) for run in seeds
                ]
                names = {"problem": problem, "solver": solver, "quantity": quantity}
                parts.append({**names, "measure": measure, "work": grid, **_bands(study, held)})
    return _stack(parts, "problem solver quantity measure work low median high")


def _held(work: Array, values: Array, grid: Array) -> Array:
    return values[np.maximum(np.searchsorted(work, grid, side="right") - 1, 0)]


def _stack(parts: Sequence[Mapping[str, Any]], columns: str) -> pd.DataFrame:
    frames = [pd.DataFrame(part) for part in parts] or [pd.DataFrame(columns=columns.split())]
    return pd.concat(frames, ignore_index=True)[columns.split()]


def by_rate(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """Return quantiles over the seeds of how a run ends, at each rate."""
    rows = []
    done = results[results.status != "crashed"]
    values = {name: done[name].to_numpy(float, na_value=np.nan) for name in _BY_RATE}
    known, lost = done.groupby("problem")[_BY_RATE].count(), (done.status != "finished").to_numpy()
    groups = done.groupby(["problem", "solver", "rate"], sort=False).indices
    for names, runs in sorted(groups.items(), key=lambda group: group[1][0]):
        for name in (name for name in _BY_RATE if known.at[names[0], name]):
            rows.append([*names, name, *_bands(study, values[name][runs]).values()])
        rows.append([*names, "diverged", np.nan, lost[runs].mean(), np.nan])
    columns = "problem solver rate quantity low median high"
    return pd.DataFrame(rows, columns=columns.split())


def targets(study: Study, results: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Return Moré and Wild's target for each problem, seed and tolerance.

    Where no solver improves on the start there is none (NaN), or all would meet it for free.
    """
    start = history[history.iterations == 0].groupby(["problem", "seed"]).score.first()
    best = results[results.tuned].groupby(["problem", "seed"]).score.min().reindex(start.index)
    best = best.where(best < start)
    parts = [
        (best + tolerance * (start - best)).to_frame("target").assign(tolerance=tolerance)
        for tolerance in study.tolerances
    ]
    return pd.concat(parts).reset_index()


def work_to_target(
    results: pd.DataFrame, history: pd.DataFrame, goals: pd.DataFrame
) -> pd.DataFrame:
    """Return the work by which each tuned run first met each target: infinity if it never did."""
    keys = ["problem", "solver", "seed", "tolerance"]
    rows = history.merge(goals, on=["problem", "seed"])
    first = rows[rows.score <= rows.target].groupby(keys, as_index=False)[list(MEASURES)].min()
    every = results.loc[results.tuned, keys[:3]].merge(goals, on=["problem", "seed"])
    table = every.merge(first, on=keys, how="left")
    return table.astype(dict.fromkeys(MEASURES, float)).fillna(dict.fromkeys(MEASURES, np.inf))


def profiles(work: pd.DataFrame) -> pd.DataFrame:
    """Return Dolan and Moré's profiles: the share of cases solved within a factor of the best."""
    parts = []
    for measure in MEASURES[1:]:
        for tolerance, cases in work.groupby("tolerance", sort=False):
            ratios = cases[measure] / cases.groupby(["problem", "seed"])[measure].transform("min")
            end = 2 * max([1.0, *ratios[np.isfinite(ratios)]])
            for solver, own in ratios.groupby(cases.solver, sort=False):
                steps = np.unique([1.0, *own[np.isfinite(own)], end])
                share = [(own <= step).mean() for step in steps]
                names = {"solver": solver, "tolerance": tolerance, "measure": measure}
                parts.append({**names, "ratio": steps, "share": share})
    return _stack(parts, "solver tolerance measure ratio share")


def paired(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """Return the mean of each solver's score minus the first's, with Student's interval."""
    rows = []
    for problem, runs in results[results.tuned].groupby("problem", sort=False):
        scores = runs.pivot(index="seed", columns="solver", values="score")
        first, *others = runs.solver.unique()
        for solver in others:
            pairs = scores[[solver, first]].to_numpy()
            pairs = pairs[np.isfinite(pairs).all(axis=1)]
            changes, count = pairs[:, 0] - pairs[:, 1], len(pairs)
            changes[np.abs(changes) <= ROUNDING * np.abs(pairs[:, 1])] = 0
            mean, margin = changes.mean() if count else np.nan, np.nan
            if count > 1:
                error = changes.std(ddof=1) / np.sqrt(count)
                margin = stdtrit(count - 1, (1 + study.confidence) / 2) * error
            low, high = mean - margin, mean + margin
            verdict = "higher" if low > 0 else "lower" if high < 0 else "not clear"
            verdict = "equal" if count and not changes.any() else verdict
            # An interval over only the seeds that survived would flatter the solver that did not.
            verdict = verdict if count == len(scores) else "some runs lost"
            rows.append([problem, solver, first, count, mean, low, high, verdict])
    columns = "problem solver against pairs difference low high verdict"
    return pd.DataFrame(rows, columns=columns.split())


def functions(study: Study, records: Mapping[Run, Record]) -> pd.DataFrame:
    """Return the functions that each tuned solver learned on the first seed."""

    def parts() -> Iterator[dict[str, Any]]:
        for run, record in records.items():
            problem, solver = study.problems[run.problem].label, study.solvers[run.solver].label
            for section in record.get("functions", ()) if run.seed == study.seeds[0] else ():
                yield {"problem": problem, "solver": solver, **section}

    return _stack(list(parts()), "problem solver function x value")

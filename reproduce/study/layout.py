"""The comparison's page: its tables, and the description of its sections and figures."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lqk.reports.spec import Band, Figure, Line, Panel, Points, Report, Rule, Section

from ..settings import leaves
from . import analysis, findings
from .cache import Record
from .findings import listing, percent
from .plan import Run, Study

Tables = dict[str, pd.DataFrame]

_AXES = {
    "iterations": "iterations",
    "passes": "evaluations (passes of the loss)",
    "seconds": "seconds",
    "cost": "sample cost",
    "true_cost": "true cost",
    "gap": "cost above the lowest found",
    "increases": "increases of the cost",
    "diverged": "share of seeds that diverge",
}
_MOST_FUNCTIONS = 12
_PRIVATE = ["start_cost", "passes_to_settle", "score"]


def describe(
    study: Study, tuning: Mapping[Run, Record], records: Mapping[Run, Record], command: str
) -> tuple[Report, Tables]:
    """Return the page, and every table that it is drawn from."""
    results, history = analysis.run_table(study, records), analysis.histories(study, records)
    work = analysis.work_to_target(results, history, analysis.targets(study, results, history))
    trials = analysis.run_table(study, tuning) if tuning else results[:0]
    tables = {
        "results": results.drop(columns=_PRIVATE),
        "tuning": trials.drop(columns="tuned"),
        "winners": findings.winners(results, work),
        "medians": findings.medians(results),
        "paired": analysis.paired(study, results),
        "crashes": findings.troubles(pd.concat([results, trials])),
        "curves": analysis.curves(study, history),
        "rates": analysis.by_rate(study, results),
        "targets": work,
        "profiles": analysis.profiles(work),
        "functions": analysis.functions(study, records),
    }
    page = _Page(study, tables)
    errors = dict.fromkeys(
        r["error"] for r in (*records.values(), *tuning.values()) if "error" in r
    )
    sections = [
        *([page.crashes(list(errors))] if errors else []),
        page.summary(results),
        *(page.problem(name, results) for name in study.problems),
        page.profiles(),
        page.method(),
    ]
    title = f"{listing(page.solvers)}, compared" if len(page.solvers) < 4 else "Solvers compared"
    note = (
        f"{_counted(page.solvers, 'solver')} on {_counted(study.problems, 'problem')}, at "
        f"{_counted(study.rates, 'rate')} and {_counted(study.seeds, 'seed')}. Every run has the "
        f"same budget: {study.passes:,} passes of the loss, in at most {study.iterations:,} "
        "iterations."
    )
    return Report(title, sections, notes=[note], command=command), tables


def _counted(items: Any, noun: str) -> str:
    return f"{len(items)} {noun}{'s' * (len(items) != 1)}"


@dataclass
class _Page:
    study: Study
    tables: Tables

    def __post_init__(self) -> None:
        self.solvers = [entry.label for entry in self.study.solvers.values()]
        low, high = map(percent, self.study.quantiles)
        self.bands = (
            f"Lines are medians over {_counted(self.study.seeds, 'seed')}, and bands run from the "
            f"{low} to the {high} quantile."
        )

    def figure(self, name: str, title: str, panels: list[Panel], **more: Any) -> Figure:
        return Figure(name, title, panels, series=self.solvers, shared_legend=True, **more)

    def crashes(self, errors: list[str]) -> Section:
        return Section(
            "crashes",
            "Runs that crashed",
            part="Overview",
            notes=["This study is incomplete. The same command tries these runs again."],
            show={"crashes": "Crashed runs, those for tuning included. They rank last below."},
            error="\n".join(errors[:3]),
        )

    def summary(self, results: pd.DataFrame) -> Section:
        won, medians = self.tables["winners"], self.tables["medians"]
        notes = list(findings.sentences(results, won, self.tables["paired"], self.study.confidence))
        rates = self.study.rates
        if len(rates) > 1 and len(edge := medians[medians.rate.isin([rates[0], rates[-1]])]):
            cases = listing(f"{row.solver} on {row.problem}" for row in edge.itertuples())
            notes.append(f"The tuned rate is at an end of the grid for {cases}.")
        show = {
            "winners": "Who wins where, by medians over the seeds. inf: the target is not met.",
            "medians": "Each solver at its tuned rate: medians over the seeds.",
        }
        if len(self.solvers) > 1:
            show["paired"] = (
                "Final cost (the true one, if known) minus the first solver's: its mean over seeds "
                f"with Student's {percent(self.study.confidence)} confidence interval."
            )
        return Section(
            "summary", "Summary", part="Overview", notes=notes, show=show, data=["results"]
        )

    def problem(self, name: str, results: pd.DataFrame) -> Section:
        entry = self.study.problems[name]
        # A file name is made safe, and kept apart from the others by its place in the study.
        plain = re.fullmatch(r"[a-z0-9_]+", name)
        slug = name if plain else f"problem-{list(self.study.problems).index(name) + 1}"
        runs = results[(results.problem == entry.label) & (results.status != "crashed")]
        figures = []
        if len(runs):
            drawn = (self._curves, self._rates, self._finals, self._functions)
            figures = [figure for draw in drawn if (figure := draw(slug, entry.label, runs))]
        chance = "Each seed draws other samples." if entry.uses("seed") else "Seeds change nothing."
        if self.study.start_norm and not entry.uses("seed"):
            chance = "Seed 0 begins at the problem's start, and each other seed at random near it."
        return Section(
            f"on-{slug}",
            entry.label,
            part="Problems",
            notes=[chance if len(runs) else "Every run crashed."],
            figures=figures,
            data=["curves", "rates", "functions"],
            settings=_flat(entry.settings),
        )

    def _banded(self, table: str, x: str, where: dict[str, str], **style: Any) -> list[Any]:
        return [
            Band(table, x, "low", "high", where=where, hue="solver"),
            Line(table, x, "median", where=where, hue="solver", style="varied", **style),
        ]

    def _limits(self, table: str, problem: str, quantity: str, start: float) -> Any:
        """Keep the range below the start in view, however far a run diverges."""
        rows = self.tables[table]
        lowest = rows.low[(rows.problem == problem) & (rows.quantity == quantity)].min()
        if quantity not in ("cost", "true_cost") or not lowest < start:
            return None
        return [lowest - 0.05 * (start - lowest), start + 0.15 * (start - lowest)]

    def _curves(self, slug: str, problem: str, runs: pd.DataFrame) -> Figure:
        panels = [
            Panel(
                self._banded(
                    "curves", "work", {"problem": problem, "quantity": quantity, "measure": measure}
                ),
                xlabel=_AXES[measure],
                ylabel=_AXES[quantity],
                xscale="log",
                yscale="log" if quantity == "gap" else "linear",
                ylim=self._limits("curves", problem, quantity, runs.start_cost.max()),
            )
            for quantity in ("cost", "true_cost" if runs.true_cost.count() else "gap")
            for measure in analysis.MEASURES
        ]
        title = "Cost against iterations, evaluations and seconds"
        caption = f"Each solver at its tuned rate. {self.bands}"
        return self.figure(f"{slug}-costs", title, panels, caption=caption)

    def _rates(self, slug: str, problem: str, runs: pd.DataFrame) -> Figure:
        quantities = [
            "cost",
            "increases",
            *["true_cost"] * bool(runs.true_cost.count()),
            "diverged",
        ]
        panels = [
            Panel(
                self._banded(
                    "rates", "rate", {"problem": problem, "quantity": quantity}, markers=True
                ),
                xlabel="rate",
                ylabel=("final " if "cost" in quantity else "") + _AXES[quantity],
                xscale="log",
                yscale="symlog" if quantity == "increases" else "linear",
                ylim={"increases": [-0.2, None], "diverged": [-0.05, 1.05]}.get(quantity)
                or self._limits("rates", problem, quantity, runs.start_cost.max()),
            )
            for quantity in quantities
        ]
        caption = (
            f"{self.bands} A run that blows up is stopped, so it shows few increases; its cost "
            "leaves the top of the panel, and its true cost is not taken."
        )
        title = "Final cost and increases against the rate"
        return self.figure(f"{slug}-rates", title, panels, caption=caption)

    def _finals(self, slug: str, problem: str, runs: pd.DataFrame) -> Figure | None:
        panels, captions = [], []
        kind = "true cost" if runs.true_cost.count() else "cost"
        if runs.true_cost.count():
            where = {"problem": problem, "tuned": True}
            ends = runs.cost[runs.tuned & np.isfinite(runs.true_cost)]
            self.tables[f"{slug}-diagonal"] = pd.DataFrame({"cost": [ends.min(), ends.max()]})
            layers = [
                Points("results", "cost", "true_cost", where=where, hue="solver"),
                Line(f"{slug}-diagonal", "cost", "cost", color="0.5", width=1, label="equal costs"),
            ]
            title = "Sample cost beside true cost"
            panels.append(Panel(layers, title=title, xlabel="sample cost", ylabel="true cost"))
            captions.append(
                "Each mark on the left is one seed; its height above the line is overfit."
            )
        if len(self.solvers) > 1:
            where = {"problem": problem}
            marks = Points(
                "paired", "difference", "solver", low="low", high="high", where=where, hue="solver"
            )
            label = f"{kind} minus that of {self.solvers[0]}"
            panels.append(
                Panel([marks, Rule(x=0)], title="Paired differences", xlabel=label, ylabel="")
            )
            captions.append(
                f"Bars are {percent(self.study.confidence)} confidence intervals for the mean "
                "difference. Left of zero is better."
            )
        if not panels:
            return None
        title = "Final costs at the tuned rates"
        return self.figure(f"{slug}-finals", title, panels, caption=" ".join(captions))

    def _functions(self, slug: str, problem: str, runs: pd.DataFrame) -> Figure | None:
        rows = self.tables["functions"]
        names = list(rows.function[rows.problem == problem].unique())
        panels = [
            Panel(
                [Line("functions", "x", "value", where=where, hue="solver", style="varied")],
                ylabel=name,
            )
            for name in names[:_MOST_FUNCTIONS]
            for where in [{"problem": problem, "function": name}]
        ]
        caption = f"At the tuned rates, on seed {self.study.seeds[0]}."
        if any("medians" in name for name in names):
            caption += " x is a function's first argument; the others are held at their medians."
        if len(names) > _MOST_FUNCTIONS:
            caption += f" The table has all {len(names)}."
        title = "The learned functions"
        return self.figure(f"{slug}-functions", title, panels, caption=caption) if panels else None

    def profiles(self) -> Section:
        panels = [
            Panel(
                [
                    Line(
                        "profiles",
                        "ratio",
                        "share",
                        where=where,
                        hue="solver",
                        style="varied",
                        steps=True,
                    )
                ],
                title=f"To {percent(1 - tolerance)} of the best decrease",
                xlabel=f"{measure}, as a multiple of the fewest",
                ylabel="share of cases",
                xscale="log",
                ylim=[-0.03, 1.03],
            )
            for tolerance in self.study.tolerances
            for measure in analysis.MEASURES[1:]
            for where in [{"tolerance": tolerance, "measure": measure}]
        ]
        caption = (
            "A case is one problem at one seed, and the best decrease is the largest that a tuned "
            "solver ends with. A curve gives the share of cases in which a solver meets the target "
            "within that multiple of the least work. Higher is better."
        )
        figure = self.figure("profiles", "Performance profiles", panels, caption=caption, columns=2)
        return Section(
            "profiles",
            "Performance profiles",
            part="All problems",
            figures=[figure],
            data=["profiles", "targets"],
        )

    def method(self) -> Section:
        study = self.study
        tuning = (
            f"Every solver is run at every rate on seeds {listing(map(str, study.tuning_seeds))}, "
            "which are not reported. Its tuned rate is the one with the lowest mean final cost "
            "there, and among equals the one that settles in the fewest passes."
        )
        notes = [
            "All solvers work in the same spaces, from the same start, on the same samples. A pass "
            "evaluates the loss at every point, and one counter sees them all: those for gradients "
            "(central differences), line searches and implicit equations. A run ends at its last "
            "iterate within the budget. It has diverged if its cost is then above the start or not "
            f"finite, and is stopped once the rise is {study.blow_up:g} times the cost's size.",
            tuning if len(study.rates) > 1 else "With one rate, nothing is tuned.",
            "Tuning, targets and paired differences use the true cost where a problem has one. It "
            f"is taken at up to {study.checkpoints} evenly spread points on a logarithmic scale of "
            "passes, and at the end. The intervals are not adjusted for there being several.",
            f"Seconds are {'wall' if study.clock == 'wall' else 'CPU'} time on one thread, without "
            "compiling or scoring. A cached run keeps the time that it took then.",
        ]
        settings = {k: v for k, v in study.settings().items() if k not in ("problems", "solvers")}
        solvers = {entry.label: entry.settings for entry in study.solvers.values()}
        swept = {f"{label}.rate" for label in solvers}
        settings |= {k: v for k, v in leaves(solvers) if k not in swept or not np.isscalar(v)}
        return Section(
            "method",
            "How the study was run",
            part="All problems",
            notes=notes,
            data=["tuning"],
            settings=_flat(settings),
        )


def _flat(settings: Mapping[str, Any]) -> dict[str, str]:
    return {path: "null" if value is None else str(value) for path, value in leaves(settings)}

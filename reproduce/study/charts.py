"""The comparison's figures, described as data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lqk.reports.spec import Band, Figure, Line, Panel, Points, Rule

from . import analysis
from .findings import counted, percent
from .plan import Study

Tables = dict[str, pd.DataFrame]

_AXES = {
    "iterations": "iterations",
    "passes": "evaluations (passes of the loss)",
    "seconds": "seconds",
    "cost": "sample cost",
    "true_cost": "true cost",
    "gap": "cost above the lowest found",
    "increases": "increases of the cost",
    "diverged": "share diverged or failed",
}
_MOST_FUNCTIONS = 12


@dataclass
class Charts:
    """Describes figures of `tables`, to which it adds what only a figure needs."""

    study: Study
    tables: Tables

    def __post_init__(self) -> None:
        self.solvers = [entry.label for entry in self.study.solvers.values()]
        low, high = map(percent, self.study.quantiles)
        self.bands = (
            f"Lines are medians over {counted(self.study.seeds, 'seed')}, and bands run from the "
            f"{low} to the {high} quantile."
        )

    def of_problem(self, slug: str, problem: str, runs: pd.DataFrame) -> list[Figure]:
        """Return the figures of one problem, given its runs that did not crash."""
        kinds = (self._curves, self._rates, self._finals, self._functions)
        return [figure for kind in kinds if (figure := kind(slug, problem, runs))]

    def profiles(self) -> Figure:
        """Return the performance profiles, over all the problems."""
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
        return self._figure("profiles", "Performance profiles", panels, caption=caption, columns=2)

    def _figure(self, name: str, title: str, panels: list[Panel], **more: Any) -> Figure:
        return Figure(name, title, panels, series=self.solvers, shared_legend=True, **more)

    def _banded(self, table: str, x: str, where: dict[str, str], **style: Any) -> list[Any]:
        # The first solver is drawn wide, or others that coincide with it would hide it.
        first = {**where, "solver": self.solvers[0]}
        return [
            Band(table, x, "low", "high", where=where, hue="solver"),
            Line(table, x, "median", where=first, hue="solver", width=3.5),
            Line(table, x, "median", where=where, hue="solver", style="varied", **style),
        ]

    def _limits(self, table: str, problem: str, quantity: str, start: float) -> Any:
        """Keep the range below the start in view, however far a run diverges."""
        if quantity in ("increases", "diverged"):
            return [-0.2, None] if quantity == "increases" else [-0.05, 1.05]
        rows = self.tables[table]
        lowest = rows.low[(rows.problem == problem) & (rows.quantity == quantity)].min()
        if quantity == "gap" or not lowest < start:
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
        return self._figure(f"{slug}-costs", title, panels, caption=caption)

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
                ylim=self._limits("rates", problem, quantity, runs.start_cost.max()),
            )
            for quantity in quantities
        ]
        caption = (
            f"{self.bands} A run that blows up is stopped, so it shows few increases; its cost "
            "leaves the top of the panel, and its true cost is not taken."
        )
        title = "Final cost and increases against the rate"
        return self._figure(f"{slug}-rates", title, panels, caption=caption)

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
                "paired", "solver", "difference", low="low", high="high", where=where, hue="solver"
            )
            title = f"Paired differences from {self.solvers[0]}"
            label = f"difference in {kind}"
            panels.append(Panel([marks, Rule(y=0)], title=title, xlabel="", ylabel=label))
            captions.append(
                f"Bars are {percent(self.study.confidence)} confidence intervals for the mean "
                "difference. Below zero is better."
            )
        if not panels:
            return None
        title = "Final costs at the tuned rates"
        return self._figure(f"{slug}-finals", title, panels, caption=" ".join(captions))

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
        return self._figure(f"{slug}-functions", title, panels, caption=caption) if panels else None

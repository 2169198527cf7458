"""The figure of a plan."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from lqk.checks import Array

from .problem import Limit
from .schedule import NO_BOUND

_RATIO = 30  # of sizes, past which the smaller curve would look flat
_MOST_GROUPS = 4


class _Quantity(NamedTuple):
    """A vector at each time, with any bounds on it, which are NaN where they are absent."""

    name: str
    values: Array
    bounds: tuple[Array, ...] = ()
    title: str = ""


def draw(times: Array, x: Array, u: Array, limits: list[Limit]) -> Figure:
    quantities = [_Quantity("x", x), _Quantity("u", u)]
    for constraint, C in {limit.constraint: limit.C for limit in limits}.items():
        values = np.vecdot(C(times), x[:, None])
        sides = [limit.bound(times) for limit in limits if limit.constraint == constraint]
        bounds = tuple(np.where(abs(side) < NO_BOUND, side, np.nan) + 0 * values for side in sides)
        quantities.append(_Quantity("Cx", values, bounds, f"constraints[{constraint}]"))
    panels = [(quantity, group) for quantity in quantities for group in _alike(quantity.values)]
    figure, axes = pyplot.subplots(
        len(panels), sharex=True, layout="constrained", figsize=(7, 2 * len(panels))
    )
    for panel, ((name, values, bounds, title), group) in zip(axes, panels, strict=True):
        for place, column in enumerate(group):
            panel.plot(times, values[:, column], color=f"C{place}", label=f"{name}[{column}]")
            for bound in bounds:
                panel.plot(times, bound[:, column], color=f"C{place}", linestyle=":")
        panel.set_ylabel(name)
        panel.set_title(title, loc="left", fontsize="medium")
        if values.shape[1] > 1 and len(group) <= 10:
            panel.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes[-1].set_xlabel("t")
    return figure


def _alike(values: Array) -> list[list[int]]:
    """Group the columns by size, largest first. Any that are only rounding error join the first."""
    sizes = abs(values).max(axis=0)
    sizes[sizes < 1e-10 * sizes.max()] = sizes.max()
    groups: list[list[int]] = []
    for column in np.argsort(-sizes).tolist():
        if not groups or (
            _RATIO * sizes[column] < sizes[groups[-1][0]] and len(groups) < _MOST_GROUPS
        ):
            groups.append([])
        groups[-1].append(column)
    return [sorted(group) for group in groups]

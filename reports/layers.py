"""Draw each kind of layer on a panel's axes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection

from . import spec
from .tables import is_numeric, kind_of

# Okabe and Ito's colours, without their yellow, then three of Paul Tol's.
PALETTE = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #222222 #332288 #882255 #999933".split()  # noqa: SIM905
_MARKERS = "osD^vPX<>"
_DASHES = ("solid", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# Beyond this many points a vector file is slow to write and to open.
_MOST_VECTOR_POINTS = 5000


def power_of_ten(value: float, _position: object = None) -> str:
    """Label a tick of a logarithmic axis, in plain text."""
    if value == 0 or 0.01 <= abs(value) < 1e4:
        return f"{value:g}".replace("-", "−")
    mantissa, exponent = f"{abs(value):e}".split("e")
    factor = "" if float(mantissa) == 1 else f"{float(mantissa):g}×"
    return f"{'−' * bool(value < 0)}{factor}10{str(int(exponent)).translate(_SUPERSCRIPT)}"


def name_of(value: object) -> str:
    """Return a hue or category as the reader sees it."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


@dataclass
class Canvas:
    """A panel's axes, with its legend and its categories. `series` belongs to the whole figure."""

    ax: Axes
    series: list[str]
    legend: dict[str, list[Any]] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=lambda: {"x": [], "y": []})

    def groups(
        self, layer: spec.Layer, rows: pd.DataFrame
    ) -> Iterator[tuple[str | None, int, str, pd.DataFrame]]:
        """Yield the name, place in the palette, colour and rows of each hue."""
        hues = rows.groupby(layer.hue, sort=False) if layer.hue else [(layer.label, rows)]
        for value, part in hues:
            name = None if value is None else name_of(value)
            if layer.color and not layer.hue:
                yield name, 0, layer.color, part
                continue
            if (name or "") not in self.series:
                self.series.append(name or "")
            index = self.series.index(name or "")
            yield name, index, layer.color or PALETTE[index % len(PALETTE)], part

    def enter(self, name: str | None, handle: Any) -> None:
        """Add a mark to the legend's entry of that name."""
        if name is not None:
            self.legend.setdefault(name, []).append(handle)

    def place(self, axis: str, column: pd.Series, *, discrete: bool = False) -> np.ndarray:
        """Return the coordinates of a column: text takes the places 0, 1, 2, ..."""
        if not discrete and kind_of(column) == "date":
            return column.to_numpy()
        if not discrete and is_numeric(column):
            return _finite(column)
        names, known = [name_of(value) for value in column], self.categories[axis]
        known += [name for name in dict.fromkeys(names) if name not in known]
        return np.array([known.index(name) for name in names], dtype=float)

    def colorbar(self, mappable: ScalarMappable, label: str) -> None:
        """Explain a colour scale beside the panel."""
        bar = self.ax.figure.colorbar(mappable, ax=self.ax, aspect=28, pad=0.02)
        bar.ax.tick_params(length=0)
        if len(label) <= 2:  # on its side, a lone letter looks like the next panel's label
            bar.ax.set_title(label, loc="center")
        else:
            bar.set_label(label)
        bar.ax.spines["outline"].set_visible(False)
        if isinstance(mappable.norm, colors.LogNorm):
            bar.ax.yaxis.set_major_formatter(power_of_ten)
            bar.ax.yaxis.set_minor_locator(ticker.NullLocator())


def _finite(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.abs(values) < 1e150, values, np.nan)  # more overflows an axis's ticks


def _line(canvas: Canvas, layer: spec.Line, rows: pd.DataFrame) -> None:
    if layer.ramp:
        return _ramp(canvas, layer, rows)
    for name, index, color, part in canvas.groups(layer, rows):
        curves = [c for _, c in part.groupby(layer.split, sort=False)] if layer.split else [part]
        for curve in curves:
            (line,) = canvas.ax.plot(
                canvas.place("x", curve[layer.x]),
                canvas.place("y", curve[layer.y]),
                color=color,
                linewidth=layer.width,
                linestyle=_DASHES[index % len(_DASHES)] if layer.style == "varied" else layer.style,
                marker=_MARKERS[index % len(_MARKERS)] if layer.markers or len(curve) == 1 else "",
                markersize=4.5,
                drawstyle="steps-post" if layer.steps else "default",
                alpha=0.55 if len(curves) > 3 else 1.0,
            )
        canvas.enter(name, line)


def _ramp(canvas: Canvas, layer: spec.Line, rows: pd.DataFrame) -> None:
    x, y = canvas.place("x", rows[layer.x]), canvas.place("y", rows[layer.y])
    curves = rows.groupby(layer.ramp).indices
    levels = np.array(list(curves), dtype=float)
    spans_decades = levels.min() > 0 and levels.max() >= 1e3 * levels.min()
    lines = LineCollection(
        [np.column_stack([x[where], y[where]]) for where in curves.values()],
        array=levels,
        cmap=sns.color_palette("crest", as_cmap=True),
        norm=colors.LogNorm() if spans_decades else colors.Normalize(),
        linewidths=layer.width,
        zorder=2,
    )
    canvas.ax.add_collection(lines)
    canvas.ax.autoscale_view()
    canvas.colorbar(lines, layer.label or str(layer.ramp))


def _points(canvas: Canvas, layer: spec.Points, rows: pd.DataFrame) -> None:
    ax, bars = canvas.ax, isinstance(layer, spec.Bars)
    sideways = not is_numeric(rows[layer.y])
    across, along = ("y", "x") if sideways else ("x", "y")
    category, value = getattr(layer, across), getattr(layer, along)
    discrete = bars or kind_of(rows[category]) in ("text", "boolean")
    canvas.place(across, rows[category], discrete=discrete)  # in the table's order, not the hues'
    groups = list(canvas.groups(layer, rows))
    # Hues stand side by side only where they would otherwise share a category.
    shared = bool(layer.hue and discrete) and rows.groupby(category)[layer.hue].nunique().max() > 1
    width = (0.76 if bars else 0.5) / (len(groups) if shared else 1)
    for slot, (name, index, color, part) in enumerate(groups):
        at = canvas.place(across, part[category], discrete=discrete)
        if shared:
            at = at + (slot - (len(groups) - 1) / 2) * width
        size = canvas.place(along, part[value])
        x, y = (size, at) if sideways else (at, size)
        if bars:
            canvas.enter(name, (ax.barh if sideways else ax.bar)(at, size, width, color=color)[0])
        else:
            marks = ax.plot(
                x,
                y,
                linestyle="",
                marker=_MARKERS[index % len(_MARKERS)],
                markersize=layer.size,
                markeredgewidth=0,
                color=color,
                zorder=3,
                rasterized=len(part) > _MOST_VECTOR_POINTS,
            )
            canvas.enter(name, marks[0])
        if layer.low and layer.high:
            ends = _finite(part[layer.low]), _finite(part[layer.high])
            (ax.hlines if sideways else ax.vlines)(at, *ends, color="0.15" if bars else color)
        if layer.text:
            above = bars and not sideways
            for text, *point in zip(part[layer.text], x, y, strict=True):
                ax.annotate(
                    f"{text:.4g}" if isinstance(text, float) else str(text),
                    (point[0], point[1]),
                    xytext=(0, 3) if above else (6, 0),
                    textcoords="offset points",
                    ha="center" if above else "left",
                    va="bottom" if above else "center",
                    fontsize="small",
                )
            (ax.set_ymargin if above else ax.set_xmargin)(0.14)


def _band(canvas: Canvas, layer: spec.Band, rows: pd.DataFrame) -> None:
    for name, _, color, part in canvas.groups(layer, rows):
        band = canvas.ax.fill_between(
            canvas.place("x", part[layer.x]),
            _finite(part[layer.low]),
            _finite(part[layer.high]),
            color=color,
            alpha=0.2,
            linewidth=0,
            rasterized=len(part) > _MOST_VECTOR_POINTS,
        )
        canvas.enter(name, band)


def _contour(canvas: Canvas, layer: spec.Contour, rows: pd.DataFrame) -> None:
    grid = rows.pivot(index=layer.y, columns=layer.x, values=layer.z).astype(float)
    nodes = grid.columns.to_numpy(float), grid.index.to_numpy(float), grid.to_numpy()
    levels = None if layer.levels is None else np.unique(layer.levels)
    canvas.ax.grid(False)
    if layer.filled:
        palette = sns.blend_palette(["#4a90c2", "#f1f6fb"], as_cmap=True)
        # Equal steps of colour, however uneven the levels.
        norm = None if levels is None else colors.BoundaryNorm(levels, palette.N, extend="min")
        sets = canvas.ax.contourf(*nodes, levels=levels, cmap=palette, norm=norm, extend="min")
        canvas.colorbar(sets, layer.label or layer.z)
        levels = np.asarray(sets.levels)
    color = layer.color or "#2b5777"
    lines = canvas.ax.contour(*nodes, levels=levels, colors=color, linewidths=0.7)
    if not layer.filled:
        canvas.enter(layer.label, lines.legend_elements()[0][0])


def _heatmap(canvas: Canvas, layer: spec.Heatmap, rows: pd.DataFrame) -> None:
    grid = rows.pivot(index=layer.y, columns=layer.x, values=layer.z)
    edges = []
    for axis, name in enumerate("yx"):
        column = rows[getattr(layer, name)].drop_duplicates()
        column = column.sort_values() if is_numeric(column) else column
        grid = grid.reindex(column, axis=axis)
        # A few values are labelled one by one; many lie on a true axis.
        edges.append(canvas.place(name, column, discrete=len(column) <= 12))
    values = grid.to_numpy(dtype=float, na_value=np.nan)
    mesh = canvas.ax.pcolormesh(
        edges[1],
        edges[0],
        values,
        shading="nearest",
        cmap=sns.color_palette("mako_r", as_cmap=True),
        norm=colors.LogNorm() if layer.log and (values > 0).any() else colors.Normalize(),
        rasterized=values.size > 400,
    )
    canvas.ax.grid(False)
    canvas.colorbar(mesh, layer.label or layer.z)
    if layer.annotate:
        for i, j in np.argwhere(np.isfinite(values)):
            dark = np.ma.filled(mesh.norm(values[i, j]), 0) > 0.4
            text, ink = format(values[i, j], layer.annotate), "white" if dark else "black"
            canvas.ax.text(
                edges[1][j], edges[0][i], text, color=ink, ha="center", va="center", size="x-small"
            )


def draw_rule(canvas: Canvas, rule: spec.Rule) -> None:
    """Draw a reference line. A second labelled one takes other dashes."""
    taken = sum(marks[0].get_gid() == "rule" for marks in canvas.legend.values())
    varied = rule.style == "varied" or (rule.style == "dashed" and rule.label)
    style = _DASHES[1 + taken % (len(_DASHES) - 1)] if varied else rule.style
    for value, draw in ((rule.x, canvas.ax.axvline), (rule.y, canvas.ax.axhline)):
        if value is not None:
            line = draw(value, color="0.3", linewidth=1.1, linestyle=style, zorder=1.8)
            line.set_gid("rule" if rule.label else None)
            canvas.enter(rule.label, line)


_PAINTERS: dict[type, Any] = {
    spec.Line: _line,
    spec.Points: _points,
    spec.Bars: _points,
    spec.Band: _band,
    spec.Contour: _contour,
    spec.Heatmap: _heatmap,
}


def draw_layer(canvas: Canvas, layer: spec.Layer, rows: pd.DataFrame) -> None:
    """Draw the rows that the layer selects."""
    for column, wanted in layer.where.items():
        rows = rows[rows[column].isin(wanted if pd.api.types.is_list_like(wanted) else [wanted])]
    if len(rows):
        _PAINTERS[type(layer)](canvas, layer, rows)

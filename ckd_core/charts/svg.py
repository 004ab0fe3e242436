"""Figures for a paper, as shapes and text on white. A browser would save its own theme, and WebGL as a bitmap."""

import textwrap
from io import StringIO
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts.clusters import TICKS, forest_rows
from ckd_core.charts.theme import GREY
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS_PER_PIXEL = 0.75
_MARKERS = {
    "circle": "o",
    "square": "s",
    "triangle-up": "^",
    "triangle-down": "v",
    "x": "X",
    "star": "*",
    "diamond": "D",
}


def map_svg(drawn: go.Figure) -> str:
    """Redraw a figure from `disease_map`, whole, for a white page."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6.5))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0, 1))
    axes.set_axis_off()
    for trace in drawn.data:
        marker = trace.marker
        if trace.showlegend:
            axes.scatter([], [], color=marker.color, marker=_MARKERS[marker.symbol], label=trace.name)
        if trace.type != "scattergl":  # Those alone are seen on the map.
            continue
        axes.scatter(
            trace.x,
            trace.y,
            s=(np.asarray(marker.size) * _POINTS_PER_PIXEL) ** 2,
            c=[marker.colorscale[shade][1] for shade in marker.color],
            marker=_MARKERS[marker.symbol],
            alpha=marker.opacity,
            edgecolors=GREY,
            linewidths=marker.line.width * _POINTS_PER_PIXEL,
        )
    for label in (each for each in drawn.layout.annotations if each.name):
        axes.plot([label.x, label.ax], [label.y, label.ay], color=label.bordercolor or GREY, linewidth=0.7)
        axes.text(
            label.ax,
            label.ay,
            label.name,
            ha=label.xanchor or "center",
            va="center",
            fontsize=8,
            bbox={"facecolor": "white", "edgecolor": label.bordercolor or "none", "pad": 2},
            parse_math=False,
        )
    if any(trace.showlegend for trace in drawn.data):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    axes.set_title(drawn.layout.meta, loc="left", fontsize=10, parse_math=False)
    return _svg(figure)


def forest_svg(table: pd.DataFrame, title: str, subtitle: str, adjusted_for: str = "") -> str:
    """What `forest_plot` draws, with no count of a row's patients or events."""
    from matplotlib.figure import Figure

    rows = forest_rows(table)
    figure = Figure(figsize=(4, 0.3 * (len(rows) + 1)))
    axes = figure.add_axes((0, 0, 1, 1), xscale="log", ylim=(len(rows) - 0.4, -0.6))
    axes.axvline(1, color=GREY, linestyle=":")
    axes.hlines(rows.index, rows.low, rows.high, colors=list(rows.colour), linewidth=1.2)
    fills = list(rows.colour.replace(GREY, "white"))
    axes.scatter(rows.hazard_ratio, rows.index, s=24, c=fills, edgecolors=list(rows.colour), zorder=3)
    low, high = axes.get_xlim()
    ticks = [tick for tick in TICKS if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks], fontsize=8)
    axes.minorticks_off()
    names = ["\n".join(textwrap.wrap(label, 70, max_lines=2, placeholder="…")) for label in rows.label]
    for side, labels in ((axes, names), (axes.secondary_yaxis("right"), list(rows.text))):
        side.set_yticks(rows.index, labels, fontsize=8, parse_math=False)
        side.tick_params(axis="y", length=0)
    left_out = f"; {len(table) - len(rows)} not estimable" if len(rows) < len(table) else ""
    key = f"Bars are 95% intervals; filled points have q < {FALSE_DISCOVERY_RATE}{left_out}"
    if adjusted_for:
        key += f"\nAdjusted for {adjusted_for}"
    axes.set_xlabel(f"Hazard ratio (log scale)\n{key}", fontsize=8)
    axes.set_title(f"{title}\n{subtitle}".strip(), fontsize=10, parse_math=False)
    return _svg(figure)


def _svg(figure: "Figure") -> str:
    from matplotlib import rc_context

    file = StringIO()
    with rc_context({"svg.fonttype": "none"}):  # Text stays editable.
        figure.savefig(file, format="svg", bbox_inches="tight")
    return file.getvalue()

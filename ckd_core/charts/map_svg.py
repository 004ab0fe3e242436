"""The disease map as shapes and text. A browser would save its WebGL points as a bitmap."""

import html
import re
from io import StringIO

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.theme import GREY

_POINTS_PER_PIXEL = 0.75
_MARKERS = {"circle": "o", "star": "*", "diamond": "D"}


def map_svg(drawn: go.Figure) -> str:
    """Redraw a figure from `disease_map`, whole, for a white page."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6.5))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0, 1))
    axes.set_axis_off()
    for trace in drawn.data:
        marker = trace.marker
        if trace.showlegend:
            axes.scatter([], [], color=marker.color, label=_text(trace.name))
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
    for label in drawn.layout.annotations:
        leads = label.ax is not None
        axes.annotate(
            _text(label.text),
            (label.x, label.y),
            (label.ax, label.ay) if leads else None,
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5} if leads else None,
            ha=label.xanchor or "center",
            va="center",
            fontsize=8,
            fontweight="normal" if leads else "bold",
            parse_math=False,
        )
    if any(trace.showlegend for trace in drawn.data):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    axes.set_title(_text(drawn.layout.title.text), loc="left", fontsize=10, parse_math=False)
    file = StringIO()
    with rc_context({"svg.fonttype": "none"}):  # Text stays editable.
        figure.savefig(file, format="svg", bbox_inches="tight")
    return file.getvalue()


def _text(markup: str) -> str:
    return html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<br>", "\n")))

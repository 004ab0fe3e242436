"""The subtitles, axes, guides, bars and legends that several charts draw alike."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from ckd_core.charts.theme import BLUE, GREY, patient_count, plain, sentence
from ckd_core.evaluation.accuracy import Interval
from ckd_core.studies.horizons import Horizon

Settings = dict[str, Any]

COMPACT_PX = 270
"""The height of the two charts on a patient's first screen."""
BARE: Settings = {"showgrid": False, "zeroline": False}
GRIDDED: Settings = {"showgrid": True, "zeroline": False}
PERCENT_AXIS: Settings = {"range": [-1, 101], "ticksuffix": "%", **GRIDDED}
DOTTED: Settings = {"color": GREY, "dash": "dot", "width": 1.5}
BAND: Settings = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "line_width": 0, "layer": "below"}
WHISKERS: Settings = {"color": BLUE, "thickness": 1.5, "width": 3}
LEGEND_ABOVE: Settings = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}
CELL_TEXT = "#14181F"
"""Dark in either theme, so a grid's shades must be light."""
_DASHES = ("solid", "dash", "dashdot")


def outcome_line(outcome: str, horizon: Horizon, patients: int) -> str:
    """A subtitle such as "Kidney failure within 5 years; 1,200 patients"."""
    return f"{sentence(outcome)} {horizon.within}; {patient_count(patients)}"


def row_axis(labels: Sequence[str], above: float = 0.5, below: float = 0.5) -> Settings:
    """Rows numbered from 0 at the top. `above` and `below` are the room, in rows, beyond the first and the last."""
    rows = list(range(len(labels)))
    return {"tickvals": rows, "ticktext": list(labels), "range": [len(rows) - 1 + below, -above], **BARE}


def tooltips(texts: Iterable[str]) -> Settings:
    """One for each point, escaped here."""
    return {"hovertext": list(map(plain, texts)), "hoverinfo": "text"}


def error_bars(values: ArrayLike, lows: ArrayLike, highs: ArrayLike) -> Settings:
    """Plotly wants each end as a distance from its point."""
    return {"array": np.subtract(highs, values).tolist(), "arrayminus": np.subtract(values, lows).tolist()}


def interval_bars(intervals: Iterable[Interval]) -> Settings:
    """An interval with no spread to measure has no bar."""
    figures = np.array([(each.value, each.low, each.high) for each in intervals]).reshape(-1, 3)
    return error_bars(*np.where(np.isnan(figures), figures[:, :1], figures).T)


def series_line(number: int, colours: Sequence[str]) -> Settings:
    """When the colours run out, they start again with another dash."""
    lap, place = divmod(number, len(colours))
    return {"color": colours[place], "dash": _DASHES[lap % len(_DASHES)]}


def diagonal(end: float) -> go.Scatter:
    line = {"color": GREY, "dash": "dot"}
    return go.Scatter(x=[0, end], y=[0, end], mode="lines", line=line, hoverinfo="skip", showlegend=False)


def labelled_grid(text_px: int, **cells: Any) -> go.Figure:
    """A heat map that is read like a table, from the top, by the `text` in its cells."""
    font = {"size": text_px, "color": CELL_TEXT}
    grid = go.Heatmap(texttemplate="%{text}", textfont=font, xgap=3, ygap=3, showscale=False, hoverinfo="skip", **cells)
    fixed = {"showgrid": False, "fixedrange": True}
    return go.Figure(grid).update_layout(xaxis=fixed, yaxis={"autorange": "reversed", **fixed})

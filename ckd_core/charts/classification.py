"""Several models' ROC and precision-recall curves."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.theme import BLUE, GREEN, GREY, ORANGE, RAISES, SKY, VERMILLION, plain, titled
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.flagging import Flagging

_COLOURS = (BLUE, ORANGE, GREEN, RAISES, SKY, VERMILLION)
_DASHES = ("solid", "dash", "dashdot")
_STEPS = 200
_SENSITIVITY = "Flagged, of those with the outcome (sensitivity)"


def roc_curves(models: Mapping[str, Flagging], subtitle: str) -> go.Figure:
    curves = {}
    for label, each in models.items():
        alarmed, caught = each.others / each.others[-1], each.cases / each.cases[-1]
        kept = _thinned(alarmed + caught)
        curves[label] = alarmed[kept], caught[kept]
    figure = _lines(curves, "Flagged, of those without it (1 − specificity)", _SENSITIVITY, "linear")
    guide = {"mode": "lines", "line": {"color": GREY, "dash": "dot"}, "hoverinfo": "skip", "showlegend": False}
    figure.add_scatter(x=[0, 100], y=[0, 100], **guide)
    return titled(figure, "ROC curves", subtitle, height=480)


def precision_recall_curves(models: Mapping[str, Flagging], subtitle: str) -> go.Figure:
    curves = {}
    for label, each in models.items():
        kept = _thinned(each.cases)
        kept = kept[each.cases[kept] > 0]
        curves[label] = np.append(0, each.cases[kept] / each.cases[-1]), each.precision[np.append(kept[0], kept)]
    figure = _lines(curves, _SENSITIVITY, "Had the outcome, of those flagged (PPV)", "vh")
    return titled(figure, "Precision-recall curves", subtitle, height=480)


def _thinned(rising: FloatArray) -> IntArray:
    """Both ends of each step are kept, so that a long one, made by tied risks, is drawn whole."""
    ends = np.searchsorted(rising, np.linspace(0, rising[-1], _STEPS))
    return np.unique(np.append(ends, ends[1:] - 1))


def _lines(curves: Mapping[str, tuple[FloatArray, FloatArray]], across: str, up: str, shape: str) -> go.Figure:
    figure = go.Figure()
    for number, (label, (x, y)) in enumerate(curves.items()):
        lap, place = divmod(number, len(_COLOURS))
        line = {"color": _COLOURS[place], "dash": _DASHES[lap % len(_DASHES)], "width": 2, "shape": shape}
        figure.add_scatter(x=100 * x, y=100 * y, mode="lines", line=line, name=plain(label))
    axis = {"range": [-1, 101], "ticksuffix": "%", "hoverformat": ".1f", "showgrid": True, "zeroline": False}
    return figure.update_layout(xaxis={"title": across, **axis}, yaxis={"title": up, **axis}, showlegend=True)

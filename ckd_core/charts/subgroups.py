"""A model's accuracy in each kind of patient."""

import math
from collections.abc import Sequence

import plotly.graph_objects as go

from ckd_core.charts.theme import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RAISES,
    SKY,
    TRANSPARENT,
    VERMILLION,
    patient_count,
    plain,
    sentence,
    titled,
    translucent,
)
from ckd_core.evaluation.accuracy import Interval
from ckd_core.evaluation.subgroups import SubgroupResult
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import percent

_COLOURS = (ORANGE, GREEN, RAISES, SKY, VERMILLION)
_DASHES = ("solid", "dash", "dashdot")
_ROW_PIXELS = 23


def roc(results: Sequence[SubgroupResult], outcome: str, horizon: Horizon) -> go.Figure:
    """A curve for each result that has one. The first, usually everyone, stands out."""
    figure = go.Figure()
    guide = {"mode": "lines", "line": {"color": GREY, "dash": "dot"}, "hoverinfo": "skip", "showlegend": False}
    figure.add_scatter(x=[0, 100], y=[0, 100], **guide)
    for number, result in enumerate(results):
        if result.roc is None or result.auc is None:
            continue
        lap, place = divmod(number - 1, len(_COLOURS))
        line = {"color": _COLOURS[place], "dash": _DASHES[lap % len(_DASHES)], "width": 1.8}
        figure.add_scatter(
            x=100 * result.roc.false_positive_rate,
            y=100 * result.roc.sensitivity,
            mode="lines",
            line=line if number else {"color": BLUE, "width": 3},
            name=plain(f"{_short(result.name)}, AUC {result.auc.value:.3f}"),
            text=["Flag nobody", *(plain(f"Flag at {percent(cutoff)}") for cutoff in result.roc.cutoff[1:])],
            hovertemplate="%{text}: sensitivity %{y:.1f}%, false positives %{x:.1f}%<extra></extra>",
        )
    axis = {"range": [-1, 101], "ticksuffix": "%", "showgrid": True, "zeroline": False}
    figure.update_layout(
        xaxis={"title": "Flagged, of those without the outcome (1 − specificity)", **axis},
        yaxis={"title": "Flagged, of those with it (sensitivity)", **axis},
        showlegend=True,
        legend={"x": 0.99, "xanchor": "right", "y": 0.02, "yanchor": "bottom", "bgcolor": TRANSPARENT},
    )
    return titled(figure, "ROC curves", _subtitle(results, outcome, horizon), height=480)


def forest(results: Sequence[SubgroupResult], outcome: str, horizon: Horizon) -> go.Figure:
    """AUC beside observed / expected, for the results of `by_subgroup`."""
    figure = go.Figure()
    areas, ratios = [each.auc for each in results], [each.observed_over_expected for each in results]
    _draw_intervals(figure, results, areas, "x", places=3, guide=areas[0].value if areas[0] else None)
    _draw_intervals(figure, results, ratios, "x2", places=2, guide=1)
    families = [each.family for each in results]
    for family in list(dict.fromkeys(families))[1::2]:
        top = families.index(family) - 0.5
        band = {"fillcolor": translucent(GREY, 0.1), "line_width": 0, "layer": "below"}
        figure.add_shape(type="rect", xref="paper", x0=0, x1=1, y0=top, y1=top + families.count(family), **band)
    axis = {"showgrid": True, "zeroline": False, "anchor": "y"}
    figure.update_layout(
        xaxis={"title": "AUC", "domain": [0, 0.47], **axis},
        xaxis2={"title": "Observed / expected", "domain": [0.53, 1], **axis},
        yaxis={
            "tickvals": list(range(len(results))),
            "ticktext": [plain(f"{_short(each.name)} ({each.n:,})") + " " for each in results],
            "range": [len(results) - 0.5, -0.7],
            "showgrid": False,
            "zeroline": False,
            "fixedrange": True,
        },
        showlegend=False,
    )
    subtitle = f"{_subtitle(results, outcome, horizon)}; bars are 95% intervals"
    return titled(figure, "Accuracy by subgroup", subtitle, height=150 + _ROW_PIXELS * len(results))


def _draw_intervals(
    figure: go.Figure,
    results: Sequence[SubgroupResult],
    intervals: Sequence[Interval | None],
    axis: str,
    places: int,
    guide: float | None,
) -> None:
    known = {row: interval for row, interval in enumerate(intervals) if interval}
    figure.add_scatter(
        x=[each.value for each in known.values()],
        y=list(known),
        xaxis=axis,
        error_x={
            "array": [0 if math.isnan(each.high) else each.high - each.value for each in known.values()],
            "arrayminus": [0 if math.isnan(each.low) else each.value - each.low for each in known.values()],
            "color": BLUE,
            "thickness": 1.5,
            "width": 0,
        },
        mode="markers",
        marker={"color": BLUE, "size": 9, "symbol": ["circle" if row else "diamond" for row in known]},
        hovertext=[plain(f"{results[row].name}: {each.text(places)}") for row, each in known.items()],
        hoverinfo="text",
    )
    if guide is not None:
        line = {"color": GREY, "dash": "dot", "width": 1.5}
        figure.add_shape(type="line", xref=axis, x0=guide, x1=guide, yref="paper", y0=0, y1=1, line=line)
    for row, result in enumerate(results):
        if row not in known:
            words = {"text": result.why_not, "font": {"color": GREY}, "showarrow": False, "xanchor": "left"}
            figure.add_annotation(x=0.01, xref=f"{axis} domain", y=row, **words)


def _short(name: str) -> str:
    return name if len(name) <= 40 else f"{name[:39]}…"


def _subtitle(results: Sequence[SubgroupResult], outcome: str, horizon: Horizon) -> str:
    return f"{sentence(outcome)} {horizon.within}; {patient_count(results[0].n)}"

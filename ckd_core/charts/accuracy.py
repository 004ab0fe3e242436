"""How predicted risks compare with what happened: calibration, ranking, and the gain from acting."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts import layout
from ckd_core.charts.theme import BLUE, GREEN, GREY, ORANGE, RAISES, SERIES_COLOURS, patient_count, plain, titled
from ckd_core.evaluation.accuracy import Interval
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.flagging import Flagging
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import percent

_TICK_PERCENTS = (0, 0.1, 0.5, 1, 2, 5, 10, 20, 30, 40, 60, 80, 100)
_STEPS = 200
_SENSITIVITY = "Flagged, of those with the outcome (sensitivity)"


def auc_by_time(areas: Mapping[Horizon, Interval], subtitle: str) -> go.Figure:
    figure = go.Figure()
    figure.add_scatter(
        x=[time.months for time in areas],
        y=[each.value for each in areas.values()],
        error_y=layout.interval_bars(areas.values()) | layout.WHISKERS,
        mode="lines+markers",
        line={"color": BLUE},
        **layout.tooltips(f"By {time.label}: {each.text(3)}" for time, each in areas.items()),
    )
    figure.update_layout(
        xaxis={"title": "Months after the prediction", "rangemode": "tozero"},
        yaxis={"title": "AUC, with 95% interval", "range": [min(0.5, *(a.value - 0.05 for a in areas.values())), 1.01]},
    )
    return titled(figure, "AUC over time", subtitle, height=340)


def learning_curve(title: str, across: str, points: Mapping[str, Interval], subtitle: str) -> go.Figure:
    areas, bars = [each.value for each in points.values()], layout.interval_bars(points.values())
    figure = go.Figure(go.Scatter(x=list(map(plain, points)), y=areas, error_y=bars, line={"color": BLUE}))
    figure.update_xaxes(title=plain(across), type="category")
    figure.update_yaxes(title="AUC", hoverformat=".3f")
    return titled(figure, title, subtitle, height=360)


def decision_curves(
    thresholds: FloatArray, benefits: Mapping[str, FloatArray], treat_all: FloatArray, subtitle: str
) -> go.Figure:
    """The first of `benefits` stands out. What falls far below treating nobody is cut off."""
    figure = go.Figure()
    styles = ({"color": BLUE, "width": 3}, {"color": ORANGE}, {"color": GREEN, "dash": "dashdot"}, {"color": RAISES})
    lines = [
        *zip(benefits, benefits.values(), styles, strict=False),
        ("Treat all", treat_all, {"color": GREY, "dash": "dash"}),
        ("Treat none", 0 * treat_all, {"color": GREY, "dash": "dot"}),
    ]
    for label, benefit, line in lines:
        figure.add_scatter(x=100 * thresholds, y=100 * benefit, mode="lines", line=line, name=plain(label))
    top = 110 * max(benefit.max() for _, benefit, _ in lines) or 1
    figure.update_layout(
        xaxis={"title": "Risk at which you would act", "ticksuffix": "%", "hoverformat": ".1f", "rangemode": "tozero"},
        yaxis={"title": "Net benefit per 100 patients", "range": [-top / 5, top], "hoverformat": ".2f"},
        hovermode="x unified",
    )
    return titled(figure, "Decision curves", subtitle)


def calibration(bins: pd.DataFrame, outcome: str, horizon: Horizon) -> go.Figure:
    """Draw `calibration_bins`.

    Both axes are on a square-root scale. With a rare outcome, a linear one piles nine groups of ten into a
    corner, and a logarithmic one cannot show a group with no events.
    """
    known = bins.dropna()
    roots = known[["predicted", "observed", "low", "high"]] ** 0.5
    end = 1.04 * (roots.to_numpy().max(initial=0) or 1)
    figure = go.Figure(layout.diagonal(end))
    figure.add_scatter(
        x=roots["predicted"],
        y=roots["observed"],
        error_y=layout.error_bars(roots["observed"], roots["low"], roots["high"]) | layout.WHISKERS,
        mode="markers",
        marker={"color": BLUE, "size": 9},
        text=[
            plain(
                f"{patient_count(group.n)}: predicted {percent(group.predicted)}, observed "
                f"{percent(group.observed)} ({percent(group.low)} to {percent(group.high)})"
            )
            for group in known.itertuples()
        ],
        hovertemplate="%{text}<extra></extra>",
    )
    ticks = _spaced_ticks(end)
    axis = {
        "range": [-0.03 * end, end],
        "tickvals": [math.sqrt(tick / 100) for tick in ticks],
        "ticktext": [f"{tick:g}%" for tick in ticks],
        **layout.GRIDDED,
    }
    figure.update_layout(
        xaxis={"title": "Predicted risk (square-root scale)", **axis},
        yaxis={"title": "Observed risk, with 95% interval", **axis},
        showlegend=False,
    )
    subtitle = (
        f"{layout.outcome_line(outcome, horizon, int(bins['n'].sum()))}, grouped by risk\n"
        "Below the dotted line, the model overstates the risk"
    )
    if unknown := int(bins["n"].sum() - known["n"].sum()):
        subtitle += f"\nNot shown: {patient_count(unknown)} in groups not followed for that long"
    return titled(figure, "Predicted against observed risk", subtitle, height=440)


def _spaced_ticks(end: float) -> list[float]:
    ticks = [0.0]
    for tick in _TICK_PERCENTS:
        if math.sqrt(tick / 100) - math.sqrt(ticks[-1] / 100) > end / 14:
            ticks.append(tick)
    return ticks


def roc_curves(models: Mapping[str, Flagging], subtitle: str) -> go.Figure:
    curves = {}
    for label, each in models.items():
        alarmed, caught = each.others / each.others[-1], each.cases / each.cases[-1]
        kept = _thinned(alarmed + caught)
        curves[label] = alarmed[kept], caught[kept]
    figure = _lines(curves, "Flagged, of those without it (1 − specificity)", _SENSITIVITY, "linear")
    figure.add_trace(layout.diagonal(100))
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
        line = layout.series_line(number, SERIES_COLOURS) | {"width": 2, "shape": shape}
        figure.add_scatter(x=100 * x, y=100 * y, mode="lines", line=line, name=plain(label))
    axis = layout.PERCENT_AXIS | {"hoverformat": ".1f"}
    return figure.update_layout(xaxis={"title": across, **axis}, yaxis={"title": up, **axis}, showlegend=True)

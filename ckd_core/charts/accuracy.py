"""A model's ranking over time, and what acting on it would gain."""

from collections.abc import Mapping

import plotly.graph_objects as go

from ckd_core.charts.theme import BLUE, GREEN, GREY, ORANGE, RAISES, plain, titled
from ckd_core.evaluation.accuracy import Interval
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import Horizon


def auc_by_time(areas: Mapping[Horizon, Interval], subtitle: str) -> go.Figure:
    figure = go.Figure()
    figure.add_scatter(
        x=[time.months for time in areas],
        y=[each.value for each in areas.values()],
        error_y={
            "array": [each.high - each.value for each in areas.values()],
            "arrayminus": [each.value - each.low for each in areas.values()],
            "color": BLUE,
            "thickness": 1.5,
            "width": 3,
        },
        mode="lines+markers",
        line={"color": BLUE},
        hovertext=[f"By {time.label}: {each.text(3)}" for time, each in areas.items()],
        hoverinfo="text",
    )
    figure.update_layout(
        xaxis={"title": "Months after the prediction", "rangemode": "tozero"},
        yaxis={"title": "AUC, with 95% interval", "range": [min(0.5, *(a.value - 0.05 for a in areas.values())), 1.01]},
    )
    return titled(figure, "AUC over time", subtitle, height=340)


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

"""Cumulative incidence at a few times only, for files in which a step must not show one patient's outcome."""

from collections.abc import Mapping

import plotly.graph_objects as go

from ckd_core.charts.theme import plain, sentence, titled
from ckd_core.statistics.curves import Estimate


def coarse_curves(groups: Mapping[str, Mapping[float, Estimate]], outcome: str) -> go.Figure:
    """Each group has its estimates by day."""
    figure = go.Figure()
    for name, points in groups.items():
        figure.add_scatter(
            name=plain(name),
            x=[0, *(day / 365.25 for day in points)],
            y=[0, *(each.risk for each in points.values())],
            error_y={
                "array": [0, *(each.high - each.risk for each in points.values())],
                "arrayminus": [0, *(each.risk - each.low for each in points.values())],
            },
            mode="lines+markers",
        )
    figure.update_xaxes(title="Years", hoverformat=".1f")
    figure.update_yaxes(title="Share of patients", tickformat=".1%", rangemode="tozero")
    figure.update_layout(showlegend=True)
    return titled(figure, f"{sentence(outcome)} by tier", "Cumulative incidence", height=420)

"""Charts of a study's experiments: a learning curve, and importance in several groups."""

from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts.theme import BLUE, ORANGE, plain, titled, wrapped
from ckd_core.evaluation.accuracy import Interval


def learning_curve(title: str, across: str, points: Mapping[str, Interval], subtitle: str) -> go.Figure:
    values, lows, highs = ([getattr(each, part) for each in points.values()] for part in ("value", "low", "high"))
    errors = {
        "array": [high - value for high, value in zip(highs, values, strict=True)],
        "arrayminus": [value - low for low, value in zip(lows, values, strict=True)],
    }
    figure = go.Figure(go.Scatter(x=list(map(plain, points)), y=values, error_y=errors, line={"color": BLUE}))
    figure.update_layout(
        xaxis={"title": plain(across), "type": "category"}, yaxis={"title": "AUC", "hoverformat": ".3f"}
    )
    return titled(figure, title, subtitle, height=360)


def importance_bars(shares: pd.DataFrame, subtitle: str) -> go.Figure:
    """A row for each feature, and a column for each of two groups."""
    figure = go.Figure(
        [
            go.Bar(x=100 * shares[group], name=plain(group), orientation="h", marker_color=colour)
            for group, colour in zip(shares, (ORANGE, BLUE), strict=True)
        ]
    )
    labels = [wrapped(label, 48) for label in shares.index]
    figure.update_yaxes(tickvals=list(range(len(labels))), ticktext=labels, autorange="reversed")
    figure.update_xaxes(title="Share of LightGBM's gain", ticksuffix="%", hoverformat=".1f", showgrid=True)
    return titled(figure, "What matters most, by sex", subtitle, height=140 + 36 * len(labels))

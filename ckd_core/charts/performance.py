"""How predicted risks compare with what happened."""

import math

import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts.theme import BLUE, GREY, patient_count, plain, sentence, titled
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import percent

_TICK_PERCENTS = (0, 0.1, 0.5, 1, 2, 5, 10, 20, 30, 40, 60, 80, 100)


def calibration(bins: pd.DataFrame, outcome: str, horizon: Horizon) -> go.Figure:
    """Draw `calibration_bins`.

    Both axes are on a square-root scale. With a rare outcome, a linear one piles nine groups of ten into a
    corner, and a logarithmic one cannot show a group with no events.
    """
    known = bins.dropna()
    roots = known[["predicted", "observed", "low", "high"]] ** 0.5
    end = 1.04 * (roots.to_numpy().max(initial=0) or 1)
    figure = go.Figure()
    figure.add_scatter(x=[0, end], y=[0, end], mode="lines", line={"color": GREY, "dash": "dot"}, hoverinfo="skip")
    figure.add_scatter(
        x=roots["predicted"],
        y=roots["observed"],
        error_y={
            "array": roots["high"] - roots["observed"],
            "arrayminus": roots["observed"] - roots["low"],
            "color": BLUE,
            "thickness": 1.5,
            "width": 3,
        },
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
        "showgrid": True,
        "zeroline": False,
    }
    figure.update_layout(
        xaxis={"title": "Predicted risk (square-root scale)", **axis},
        yaxis={"title": "Observed risk, with 95% interval", **axis},
        showlegend=False,
    )
    subtitle = (
        f"{sentence(outcome)} {horizon.within}; {patient_count(int(bins['n'].sum()))}, grouped by risk\n"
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

"""The share of cases among patients at or above each risk."""

import math

import plotly.graph_objects as go

from ckd_core.charts.theme import BLUE, GREY, patient_count, plain, sentence, tier_colours, titled
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import exact_percent, percent
from ckd_core.tiers.ppv_score import PAPER_CUTOFFS, PpvMapping

_LOWEST_SHOWN = 0.0001
_TICKS = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


def share_at_or_above(mapping: PpvMapping, outcome: str, horizon: Horizon) -> go.Figure:
    """Both axes are logarithmic, since the paper's cutoffs are a factor of ten apart."""
    risk = mapping.risk.clip(min=_LOWEST_SHOWN)
    figure = go.Figure()
    figure.add_scatter(
        x=risk,
        y=mapping.share,
        mode="lines" if len(risk) > 20 else "lines+markers",
        line={"color": BLUE, "width": 2.5},
        hovertext=[
            plain(f"Of {patient_count(patients)} at {percent(cutoff)} or more, {percent(share)} were cases")
            for cutoff, share, patients in zip(mapping.risk, mapping.share, mapping.patients, strict=True)
        ],
        hoverinfo="text",
    )
    colours = tier_colours(len(PAPER_CUTOFFS.names))[1:]
    for cutoff, start, name, colour in zip(
        PAPER_CUTOFFS.values, mapping.begins_at, PAPER_CUTOFFS.names[1:], colours, strict=True
    ):
        figure.add_hline(cutoff, line={"color": GREY, "dash": "dot", "width": 1.5})
        words = f"{name}: {exact_percent(cutoff)}"
        if 0 < start < math.inf:
            words += f", from a risk of {percent(start)}"
            marker = {"color": colour, "size": 11}
            figure.add_scatter(x=[max(start, _LOWEST_SHOWN)], y=[cutoff], marker=marker, hoverinfo="skip")
        place = {"x": 1, "xref": "paper", "xanchor": "right", "y": math.log10(cutoff), "yanchor": "top"}
        figure.add_annotation(text=plain(words), showarrow=False, **place)
    labels = [exact_percent(tick) for tick in _TICKS]
    axis = {"type": "log", "tickvals": _TICKS, "showgrid": True}
    span = (min(mapping.share.min(), PAPER_CUTOFFS.values[0]), max(mapping.share.max(), PAPER_CUTOFFS.values[-1]))
    figure.update_layout(
        xaxis={"title": "Predicted risk (log scale)", "ticktext": [f"≤{labels[0]}", *labels[1:]], **axis},
        yaxis={
            "title": "Cases among those at or above it (log scale)",
            "ticktext": labels,
            "range": [math.log10(span[0]) - 0.2, math.log10(span[1]) + 0.1],
            **axis,
        },
        showlegend=False,
    )
    subtitle = f"{sentence(outcome)} {horizon.within}; {patient_count(mapping.patients[0])}"
    return titled(figure, "Share of cases at or above each risk", subtitle, height=440)

"""Where the cutoffs fall among the cohort's predicted risks."""

import math
from itertools import pairwise

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.theme import GREY, patient_count, plain, tier_colours, titled
from ckd_core.statistics.arrays import FloatArray
from ckd_core.tiers.policy import Cutoffs, exact_percent, percent
from ckd_core.tiers.summary import TierBasis

_BARS = 48
_LOWEST_SHOWN = 0.0001


def risk_distribution(basis: TierBasis, cutoffs: Cutoffs) -> go.Figure:
    """A histogram on a log axis. Bars break at the cutoffs, so each tier's bars add up to its size."""
    start = min(max(float(basis.risk.min(initial=1)), _LOWEST_SHOWN), cutoffs.values[0] / 2)
    lowest_power = math.floor(math.log10(start))
    limits = [10.0**lowest_power, *cutoffs.values, 1.0]
    edges = [_edges(lower, upper, -lowest_power / _BARS) for lower, upper in pairwise(limits)]
    starts = np.concatenate([tier[:-1] for tier in edges])
    sizes = np.bincount(np.searchsorted(starts[1:], basis.risk, side="right"), minlength=len(starts))
    by_tier = np.split(sizes, np.cumsum([len(tier) - 1 for tier in edges[:-1]]))
    figure = go.Figure()
    for name, colour, tier, heights in zip(cutoffs.names, tier_colours(len(edges)), edges, by_tier, strict=True):
        spans = [
            f"{percent(lower)} to {percent(upper)}" if lower > limits[0] else f"Under {percent(upper)}"
            for lower, upper in pairwise(tier)
        ]
        # Plotly sizes bars in data units, so the logarithm is taken here and the axis is labelled to match.
        figure.add_bar(
            x=np.log10(tier[:-1]),
            width=np.diff(np.log10(tier)) * 0.92,
            offset=0,
            y=heights,
            name=f"{plain(name)} ({heights.sum():,})",
            marker={"color": colour, "line": {"width": 0}},
            customdata=[plain(span) for span in spans],
            hovertemplate="%{customdata}: %{y:,} patients<extra></extra>",
        )
    for number, cutoff in enumerate(cutoffs.values):
        side = "right" if cutoff > 0.5 else "left"
        label = {"text": exact_percent(cutoff), "xanchor": side, "yanchor": "top", "yshift": -16 * number}
        figure.add_vline(math.log10(cutoff), line={"color": GREY, "dash": "dot", "width": 1.5}, annotation=label)
    powers = list(range(lowest_power, 1))
    ticks = [exact_percent(float(f"1e{power}")) for power in powers]
    if (basis.risk < limits[0]).any():
        ticks[0] = f"≤{ticks[0]}"
    figure.update_layout(
        barmode="overlay",
        xaxis={
            "title": f"Predicted risk {basis.horizon.within} (log scale)",
            "range": [lowest_power - 0.05, 0.05],
            "tickvals": powers,
            "ticktext": ticks,
            "zeroline": False,
        },
        yaxis={"title": "Patients", "tickformat": ",d", "dtick": 1 if sizes.max() < 6 else None},
        legend={"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
    )
    subtitle = f"{patient_count(basis.patients)}; dotted lines are the cutoffs"
    return titled(figure, "Patients by predicted risk", subtitle, height=360)


def _edges(lower: float, upper: float, bar_decades: float) -> FloatArray:
    """Bars as near the common width as will fill a tier."""
    return np.geomspace(lower, upper, max(round(math.log10(upper / lower) / bar_decades), 1) + 1)

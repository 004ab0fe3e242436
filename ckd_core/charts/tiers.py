"""What cutoffs do: where they fall among the risks, whom they catch and miss, and how early."""

import math
from itertools import pairwise

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.layout import DOTTED, outcome_line, row_axis, tooltips
from ckd_core.charts.theme import BLUE, LOWERS, RAISES, VERMILLION, patient_count, plain, tier_colours, titled, wrapped
from ckd_core.evaluation.errors import ErrorBreakdown
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import DAYS_PER_MONTH, Horizon
from ckd_core.tiers.lead_time import LeadTime
from ckd_core.tiers.policy import Cutoffs, exact_percent, percent
from ckd_core.tiers.ppv_score import PAPER_CUTOFFS, PpvMapping
from ckd_core.tiers.summary import TierBasis

_BARS = 48
_LOWEST_SHOWN = 0.0001
_TICKS = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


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
        figure.add_vline(math.log10(cutoff), line=DOTTED, annotation=label)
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


def share_at_or_above(mapping: PpvMapping, outcome: str, horizon: Horizon) -> go.Figure:
    """Both axes are logarithmic, since the paper's cutoffs are a factor of ten apart."""
    risk = mapping.risk.clip(min=_LOWEST_SHOWN)
    figure = go.Figure()
    figure.add_scatter(
        x=risk,
        y=mapping.share,
        mode="lines" if len(risk) > 20 else "lines+markers",
        line={"color": BLUE, "width": 2.5},
        **tooltips(
            f"Of {patient_count(patients)} at {percent(cutoff)} or more, {percent(share)} were cases"
            for cutoff, share, patients in zip(mapping.risk, mapping.share, mapping.patients, strict=True)
        ),
    )
    colours = tier_colours(len(PAPER_CUTOFFS.names))[1:]
    for cutoff, start, name, colour in zip(
        PAPER_CUTOFFS.values, mapping.begins_at, PAPER_CUTOFFS.names[1:], colours, strict=True
    ):
        figure.add_hline(cutoff, line=DOTTED)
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
    subtitle = outcome_line(outcome, horizon, mapping.patients[0])
    return titled(figure, "Share of cases at or above each risk", subtitle, height=440)


def lead_time_distribution(lead: LeadTime, outcome: str) -> go.Figure:
    periods = lead.periods
    figure = go.Figure()
    figure.add_bar(
        x=[(period.from_month + period.to_month) / 2 for period in periods],
        y=[100 * period.share for period in periods],
        width=[0.92 * (period.to_month - period.from_month) for period in periods],
        marker={"color": VERMILLION, "line": {"width": 0}},
        **tooltips(
            f"{each.from_month} to {each.to_month} months: {percent(each.share)} ({each.events:,} seen)"
            for each in periods
        ),
    )
    median = lead.median_days / DAYS_PER_MONTH
    label = {"text": f"Median {median:.1f} months", "yanchor": "bottom", "xanchor": "center"}
    figure.add_vline(median, line=DOTTED | {"width": 2}, annotation=label)
    figure.update_xaxes(
        title=plain(f"Months from the prediction to {outcome}"),
        range=[0, lead.horizon.months],
        tickvals=[0, *(period.to_month for period in periods)],
    )
    figure.update_yaxes(title="Share of the tier's outcomes", ticksuffix="%")
    subtitle = f"{patient_count(lead.events)} in the {lead.tier} tier who had the outcome {lead.horizon.within}\n "
    return titled(figure, "Warning before the outcome", subtitle, height=380)


def error_groups(errors: ErrorBreakdown) -> go.Figure:
    """False positives above false negatives; each kind's bars add up to 100%."""
    kinds = (
        ("False positives", errors.false_positives, errors.false_positive_groups, RAISES),
        ("False negatives", errors.false_negatives, errors.false_negative_groups, LOWERS),
    )
    figure = go.Figure()
    labels: list[str] = []
    for name, total, groups, colour in kinds:
        labels.append(f"<b>{name}: {total:,}</b>")
        figure.add_bar(
            name=name,
            orientation="h",
            x=[100 * group.share for group in groups],
            y=list(range(len(labels), len(labels) + len(groups))),
            width=0.65,
            marker_color=colour,
            text=[plain(f"{group.patients:,} ({percent(group.share)})") for group in groups],
            textposition="outside",
            cliponaxis=False,
            hoverinfo="skip",
        )
        labels += [wrapped(group.label, 44) for group in groups]
    figure.update_xaxes(
        title="Share of that kind of error", range=[0, 122], tickvals=[0, 25, 50, 75, 100], ticksuffix="%"
    )
    figure.update_yaxes(row_axis(labels), ticklabelstandoff=6)
    figure.update_layout(barmode="overlay", showlegend=False)
    known = errors.true_positives + errors.false_positives + errors.false_negatives + errors.true_negatives
    subtitle = f"Flagging at {exact_percent(errors.cutoff)} or more; {patient_count(known)} whose outcome is known"
    return titled(figure, "Errors by clinical group", subtitle, height=130 + 34 * len(labels))

"""The observed risk over time in each tier or other group.

On a page it stands above a table of numbers at risk. In a file it has a few times only, lest a step show one patient.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.layout import BARE, DOTTED, error_bars, row_axis
from ckd_core.charts.theme import GREY, TRANSPARENT, patient_count, plain, sentence, tier_colours, titled, translucent
from ckd_core.errors import Refused
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.curves import Counts, Curve, Estimate
from ckd_core.statistics.significance import Significance
from ckd_core.studies.horizons import DAYS_PER_YEAR, Horizon
from ckd_core.tiers.policy import percent
from ckd_core.tiers.summary import TierCurves, TierSummary

_MOST_POINTS = 300
_PLOT_PIXELS, _AXIS_PIXELS, _ROW_PIXELS, _MARGIN_PIXELS = 270, 68, 22, 100
_INCIDENCE, _KAPLAN_MEIER = "Cumulative incidence", "1 − Kaplan-Meier"
_DASHES, _KEY_PIXELS = "5px,4px", 12


@dataclass(frozen=True)
class CurveGroup:
    name: str
    legend: str
    colour: str


@dataclass(frozen=True)
class _TimeAxis:
    unit: str
    unit_days: float
    horizon: float
    ticks: FloatArray

    @classmethod
    def to(cls, horizon: Horizon) -> "_TimeAxis":
        in_years = horizon.months >= 36 and horizon.months % 12 == 0
        length = horizon.months // 12 if in_years else horizon.months
        steps = (1, 2, 5, 10, 20, 50, 200) if in_years else (1, 2, 3, 6, 12, 24, 60, 240)
        step = next(step for step in steps if length / step <= 6)
        ticks = np.append(np.arange(0, length - step / 2, step), length)
        return cls("Years" if in_years else "Months", DAYS_PER_YEAR / (1 if in_years else 12), length, ticks)

    @property
    def end(self) -> float:
        return self.horizon * 1.08


def how_to_read(deaths_known: bool) -> str:
    if not deaths_known:
        return "Each line is the share who would have had the outcome if nobody had died or left first."
    return "Solid lines are the share who had the outcome. Dashed lines are the share who would have, had nobody died."


def curves_by_tier(summary: TierSummary, outcome: str) -> go.Figure:
    if summary.curves is None:
        raise Refused("There are no curves without follow-up times. Upload a table that has them.")
    groups = [
        CurveGroup(tier.name, f"{tier.name} (predicted {tier.range})", colour)
        for tier, colour in zip(summary.tiers, tier_colours(len(summary.tiers)), strict=True)
    ]
    return curves_by_group(groups, summary.curves, summary.horizon, f"{sentence(outcome)} by risk tier")


def curves_by_group(groups: Sequence[CurveGroup], found: TierCurves, horizon: Horizon, title: str) -> go.Figure:
    """Where deaths are known, the cumulative incidence is solid and 1 − Kaplan-Meier dashed. Else they are one line."""
    axis = _TimeAxis.to(horizon)
    figure = go.Figure()
    observed = found.cumulative_incidence if found.deaths_known else found.kaplan_meier
    for group, curve, if_none_died, counts in zip(groups, observed, found.kaplan_meier, found.counts, strict=True):
        if counts.patients:
            _draw_curve(figure, group, _thinned(curve, axis.end * axis.unit_days), axis)
            if found.deaths_known:
                _draw_dashed(figure, group, _thinned(if_none_died, axis.end * axis.unit_days), axis)
    top = max((max(trace.y) for trace in figure.data), default=0) * 1.08 or 5
    table_pixels = _ROW_PIXELS * len(groups)
    pixels = _PLOT_PIXELS + _AXIS_PIXELS + table_pixels
    figure.update_layout(
        xaxis={
            "title": {"text": f"{axis.unit} from baseline", "standoff": 6},
            "range": [-0.05 * axis.horizon, axis.end],
            "tickvals": axis.ticks,
            "tickformat": "d",
            "fixedrange": True,
            **BARE,
        },
        yaxis={
            "title": "Share of patients" if found.deaths_known else f"Risk ({_KAPLAN_MEIER})",
            "range": [-0.02 * top, top],
            "domain": [1 - _PLOT_PIXELS / pixels, 1],
            "ticksuffix": "%",
            "fixedrange": True,
        },
        legend={"x": 0.01, "y": 1, "traceorder": "reversed", "bgcolor": TRANSPARENT},
    )
    label = {"text": horizon.label, "yanchor": "bottom", "xanchor": "center"}
    figure.add_vline(axis.horizon, line=DOTTED, annotation=label)
    _draw_numbers_at_risk(figure, groups, found.counts, axis, table_pixels / pixels)
    subtitle = (
        f"{_method(found.deaths_known)}; shading is the 95% interval\n"
        f"{patient_count(sum(counts.patients for counts in found.counts))}{_log_rank_note(found.log_rank)}"
    )
    titled(figure, title, subtitle, pixels + _MARGIN_PIXELS)
    return _with_key(figure) if found.deaths_known else figure


def _thinned(curve: Curve, end_day: float) -> Curve:
    """The curve from day 0 until the axis or the tier's follow-up ends, at a few hundred of its steps."""
    if not len(curve.days):
        return curve
    last = min(curve.days[-1], end_day)
    days = curve.days[(np.diff(curve.risk, prepend=0) > 0) & (curve.days <= last)]
    if len(days) > _MOST_POINTS:
        days = np.unique(days[np.searchsorted(days, np.linspace(days[0], days[-1], _MOST_POINTS))])
    steps = np.searchsorted(curve.days, np.append(days, last), side="right")
    columns = (curve.risk, curve.variance, curve.low, curve.high)
    return Curve(np.concatenate(([0], days, [last])), *(np.append(0, each)[np.append(0, steps)] for each in columns))


def _draw_curve(figure: go.Figure, group: CurveGroup, curve: Curve, axis: _TimeAxis) -> None:
    shared = {"x": curve.days / axis.unit_days, "mode": "lines", "legendgroup": plain(group.name)}
    edge = {**shared, "line": {"width": 0, "shape": "hv"}, "hoverinfo": "skip", "showlegend": False}
    figure.add_scatter(y=100 * curve.low, **edge)
    figure.add_scatter(y=100 * curve.high, fill="tonexty", fillcolor=translucent(group.colour, 0.2), **edge)
    figure.add_scatter(
        y=100 * curve.risk,
        name=plain(group.legend),
        line={"color": group.colour, "width": 2.5, "shape": "hv"},
        **_hover(group.name, curve, axis),
        **shared,
    )


def _draw_dashed(figure: go.Figure, group: CurveGroup, curve: Curve, axis: _TimeAxis) -> None:
    figure.add_scatter(
        x=curve.days / axis.unit_days,
        y=100 * curve.risk,
        mode="lines",
        legendgroup=plain(group.name),
        showlegend=False,
        line={"color": group.colour, "width": 2, "shape": "hv", "dash": _DASHES},
        **_hover(f"{group.name}, {_KAPLAN_MEIER}", curve, axis),
    )


def _hover(name: str, curve: Curve, axis: _TimeAxis) -> dict[str, object]:
    return {
        "text": [
            plain(f"{name}: {percent(risk)} ({percent(low)} to {percent(high)})")
            for risk, low, high in zip(curve.risk, curve.low, curve.high, strict=True)
        ],
        "hovertemplate": f"%{{text}} at %{{x:.1f}} {axis.unit.lower()}<extra></extra>",
    }


def _with_key(figure: go.Figure) -> go.Figure:
    """A second legend, above the plot, which names the two kinds of line."""
    for name, dash in ((_KAPLAN_MEIER, _DASHES), (_INCIDENCE, "solid")):
        figure.add_scatter(
            x=[None], y=[None], name=name, mode="lines", line={"color": GREY, "dash": dash}, legend="legend2"
        )
    above = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "bgcolor": TRANSPARENT}
    return figure.update_layout(
        legend2=above | {"itemclick": False, "itemdoubleclick": False}, margin_t=figure.layout.margin.t + _KEY_PIXELS
    )


def _draw_numbers_at_risk(
    figure: go.Figure, groups: Sequence[CurveGroup], counts: tuple[Counts, ...], axis: _TimeAxis, height: float
) -> None:
    for row, group in enumerate(counts):
        figure.add_scatter(
            x=axis.ticks,
            y=[row] * len(axis.ticks),
            text=[f"{number:,}" for number in group.at_risk_on(axis.ticks * axis.unit_days)],
            mode="text",
            yaxis="y2",
            hoverinfo="skip",
            showlegend=False,
            cliponaxis=False,
        )
    names = [f'{plain(group.name)} <span style="color:{group.colour}">■</span>' for group in groups]
    # The rows run upwards, like the curves, with the highest tier on top.
    upwards = {"range": [-0.5, len(groups) - 0.5], "domain": [0, height], "fixedrange": True}
    figure.update_layout(yaxis2=row_axis(names) | upwards)
    corner = {"x": 0, "xref": "paper", "xanchor": "left", "y": height, "yref": "paper", "yanchor": "bottom"}
    figure.add_annotation(text="<b>Number at risk</b>", showarrow=False, **corner)


def _log_rank_note(test: Significance | None) -> str:
    """What the test found. Reports name it."""
    if test is None:
        return ""
    p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    finding = "the groups differ by more than chance" if test.p_value < 0.05 else "any difference may be chance"
    return f"; over all follow-up, {finding} ({p_value})"


def coarse_curves(
    observed: Mapping[str, Mapping[float, Estimate]],
    if_none_died: Mapping[str, Mapping[float, float]] | None,
    colours: Mapping[str, str],
    outcome: str,
) -> go.Figure:
    """Each tier has its estimates by day. `if_none_died` is 1 − Kaplan-Meier, or None where deaths are unknown."""
    figure = go.Figure()
    for name, points in observed.items():
        shared = {"mode": "lines+markers", "legendgroup": plain(name), "name": plain(name)}
        years = [0, *(day / DAYS_PER_YEAR for day in points)]
        risks = [0, *(each.risk for each in points.values())]
        lows, highs = [0, *(each.low for each in points.values())], [0, *(each.high for each in points.values())]
        bars = error_bars(risks, lows, highs)
        figure.add_scatter(x=years, y=risks, error_y=bars, line={"color": colours[name]}, **shared)
        if if_none_died and (dashed := if_none_died[name]):
            figure.add_scatter(
                x=[0, *(day / DAYS_PER_YEAR for day in dashed)],
                y=[0, *dashed.values()],
                line={"color": colours[name], "dash": _DASHES},
                marker={"symbol": "circle-open"},
                showlegend=False,
                **shared,
            )
    figure.update_xaxes(title="Years", hoverformat=".1f")
    figure.update_yaxes(title="Share of patients", tickformat=".1%", rangemode="tozero")
    figure.update_layout(showlegend=True)
    titled(figure, f"{sentence(outcome)} by tier", _method(if_none_died is not None), height=420)
    return _with_key(figure) if if_none_died else figure


def _method(deaths_known: bool) -> str:
    return "Kaplan-Meier and cumulative incidence" if deaths_known else "Kaplan-Meier"

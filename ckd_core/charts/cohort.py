"""Who is in the data: records by month, KDIGO categories, how a study's rules narrow them, and the cases expected."""

import textwrap
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts.layout import LEGEND_ABOVE, labelled_grid, row_axis, tooltips
from ckd_core.charts.theme import BLUE, GREY, ORANGE, RAISES, patient_count, plain, titled, translucent, wrapped
from ckd_core.clinical.staging import A_RANGES_MG_G, A_RANGES_MG_MMOL, G_RANGES, KDIGO_RISK
from ckd_core.cohorts.cohort import Step
from ckd_core.ingest.quality.measuring import RecordGap
from ckd_core.planning.forecast import Expected

_RULE_CHARACTERS = 46
_UNKNOWN = "unknown"
# The guideline's green, yellow, orange and red, light enough for dark text in either theme.
_COLOURS = {
    "low": "#8CCB8C",
    "moderate": "#F7E463",
    "high": "#F5A94E",
    "very high": "#EE6F66",
    _UNKNOWN: "#C9CDD3",
}


def attrition(steps: Sequence[Step]) -> go.Figure:
    """A bar for each rule, from the top. The first step is the whole population."""
    bar = {"orientation": "h", "y": list(range(len(steps))), "width": 0.62, "hovertemplate": "%{x:,}"}
    figure = go.Figure()
    figure.add_bar(name="Remaining", x=[step.remaining for step in steps], marker_color=BLUE, **bar)
    figure.add_bar(name="Removed", x=[step.removed for step in steps], marker_color=translucent(GREY, 0.5), **bar)
    for row, step in enumerate(steps):
        removed = f" (−{step.removed:,})" if step.removed else " (none removed)" if row else ""
        text = f"<b>{step.remaining:,}</b>{removed}"
        figure.add_annotation(x=step.remaining + step.removed, y=row, text=text, xanchor="left", showarrow=False)
    everyone = steps[0].remaining
    figure.update_xaxes(title="Patients", range=[0, 1.45 * max(everyone, 5)], tickformat=",d", nticks=5)
    figure.update_yaxes(row_axis([wrapped(step.rule, _RULE_CHARACTERS) for step in steps]), ticklabelstandoff=6)
    figure.update_layout(barmode="stack", legend=LEGEND_ABOVE | {"traceorder": "normal"})
    row_pixels = 24 + 16 * max(len(textwrap.wrap(step.rule, _RULE_CHARACTERS)) for step in steps)
    subtitle = f"{steps[-1].remaining:,} of {patient_count(everyone)} meet every rule"
    return titled(figure, "From population to cohort", subtitle, height=130 + row_pixels * len(steps))


def kdigo_grid(counts: pd.DataFrame, si: bool = False) -> go.Figure:
    """Draw `kdigo_counts`. Each cell names its risk, since red and green look alike to some readers."""
    words = list(_COLOURS)
    unit, limits = ("mg/mmol", A_RANGES_MG_MMOL) if si else ("mg/g", A_RANGES_MG_G)
    risks = [[KDIGO_RISK.get((g, a), _UNKNOWN) for a in counts.columns] for g in counts.index]
    figure = labelled_grid(
        text_px=13,
        x=[f"<b>{a}</b><br>{limits.get(a, 'or unclear')}" for a in counts.columns],
        y=[f"<b>{g}</b> {G_RANGES[g]}" for g in counts.index],
        z=[[words.index(risk) for risk in row] for row in risks],
        zmin=0,
        zmax=len(words) - 1,
        colorscale=list(_COLOURS.values()),
        text=[
            [
                f"<b>{count:,}</b>" + ("" if risk == _UNKNOWN else f"<br>{risk}")
                for count, risk in zip(sizes, row, strict=True)
            ]
            for sizes, row in zip(counts.to_numpy(), risks, strict=True)
        ],
    )
    figure.update_xaxes(title=f"Urine ACR ({unit})", tickangle=0)
    figure.update_yaxes(title="eGFR (mL/min/1.73 m²)")
    subtitle = f"{patient_count(int(counts.to_numpy().sum()))}; colour and word give KDIGO's risk category"
    if left_out := counts.attrs.get("no_g_category"):
        subtitle += f"\nNot shown: {patient_count(left_out)} whose eGFR is missing or only a bound"
    return titled(figure, "Patients by eGFR and albuminuria", subtitle, height=440)


def monthly_volume(
    monthly: Sequence[tuple[date, int]], complete_through: date, gaps: Sequence[RecordGap] = ()
) -> go.Figure:
    """Each date is any day of its month. A month is complete if its last day is."""
    months = [(day.replace(day=1), count) for day, count in monthly]
    first_incomplete = (complete_through + timedelta(days=1)).replace(day=1)
    figure = go.Figure()
    for name, colour, incomplete in (("Complete", BLUE, False), ("Incomplete", GREY, True)):
        shown = [(month, count) for month, count in months if (month >= first_incomplete) == incomplete]
        figure.add_bar(
            name=name,
            # Plotly sizes bars on a date axis in milliseconds.
            x=[month + timedelta(days=15) for month, _ in shown],
            width=26 * 86_400_000,
            y=[count for _, count in shown],
            marker={"color": colour, "line": {"width": 0}},
            hovertemplate="%{x|%B %Y}: %{y:,} records",
        )
    if months and (last := max(months)[0]) >= first_incomplete:
        _shade_months(figure, max(first_incomplete, min(months)[0]), last, translucent(ORANGE, 0.16))
    for number, gap in enumerate(gaps):
        shade = translucent(RAISES, 0.3)
        _shade_months(figure, gap.first_month, gap.last_month, shade, name="Gap", showlegend=number == 0)
    figure.update_xaxes(title="Month", type="date")
    figure.update_yaxes(title="Records", tickformat=",d")
    figure.update_layout(barmode="overlay", legend=LEGEND_ABOVE)
    through = f"{complete_through.day} {complete_through:%B %Y}"
    subtitle = f"{sum(count for _, count in months):,} records; complete through {through}"
    return titled(figure, "Records by month", subtitle, height=340)


def _shade_months(figure: go.Figure, first: date, last: date, shade: str, **legend: object) -> None:
    end = (last + timedelta(days=31)).replace(day=1)
    figure.add_vrect(first, end, fillcolor=shade, line_width=0, layer="below", **legend)


def expected_by_group(groups: Mapping[str, Expected], title: str, subtitle: str) -> go.Figure:
    """Only whole numbers go into the figure, since its data travel with it."""
    counts = [round(each.count) for each in groups.values()]
    bars = go.Bar(
        x=counts,
        y=list(range(len(groups))),
        orientation="h",
        marker_color=BLUE,
        error_x={
            "array": [max(each.high - count, 0) for each, count in zip(groups.values(), counts, strict=True)],
            "arrayminus": [max(count - each.low, 0) for each, count in zip(groups.values(), counts, strict=True)],
            "color": GREY,
        },
        **tooltips(f"{name}: {count:,}" for name, count in zip(groups, counts, strict=True)),
    )
    figure = go.Figure(bars).update_xaxes(title="Expected new cases", rangemode="tozero")
    figure.update_yaxes(row_axis([plain(name) for name in groups]))
    return titled(figure, title, subtitle, height=150 + 30 * len(groups))

"""Records by month, to show where a dataset has gaps or stops being complete."""

from collections.abc import Sequence
from datetime import date, timedelta

import plotly.graph_objects as go

from ckd_core.charts.theme import BLUE, GREY, ORANGE, RAISES, titled, translucent
from ckd_core.ingest.quality.gaps import Gap


def monthly_volume(monthly: Sequence[tuple[date, int]], complete_through: date, gaps: Sequence[Gap] = ()) -> go.Figure:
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
        figure.add_vrect(
            max(first_incomplete, min(months)[0]),
            (last + timedelta(days=31)).replace(day=1),
            fillcolor=translucent(ORANGE, 0.16),
            line_width=0,
            layer="below",
        )
    for number, gap in enumerate(gaps):
        figure.add_vrect(
            gap.first_month,
            (gap.last_month + timedelta(days=31)).replace(day=1),
            fillcolor=translucent(RAISES, 0.3),
            line_width=0,
            layer="below",
            name="Gap",
            showlegend=number == 0,
        )
    figure.update_xaxes(title="Month", type="date")
    figure.update_yaxes(title="Records", tickformat=",d")
    legend = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}
    figure.update_layout(barmode="overlay", legend=legend)
    through = f"{complete_through.day} {complete_through:%B %Y}"
    subtitle = f"{sum(count for _, count in months):,} records; complete through {through}"
    return titled(figure, "Records by month", subtitle, height=340)

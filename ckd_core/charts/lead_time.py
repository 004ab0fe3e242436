"""How long before the outcome the top tier's patients were flagged."""

import plotly.graph_objects as go

from ckd_core.charts.theme import GREY, VERMILLION, patient_count, plain, titled
from ckd_core.studies.horizons import DAYS_PER_MONTH
from ckd_core.tiers.lead_time import LeadTime
from ckd_core.tiers.policy import percent


def lead_time_distribution(lead: LeadTime, outcome: str) -> go.Figure:
    periods = lead.periods
    figure = go.Figure()
    figure.add_bar(
        x=[(period.from_month + period.to_month) / 2 for period in periods],
        y=[100 * period.share for period in periods],
        width=[0.92 * (period.to_month - period.from_month) for period in periods],
        marker={"color": VERMILLION, "line": {"width": 0}},
        hovertext=[
            plain(f"{each.from_month} to {each.to_month} months: {percent(each.share)} ({each.events:,} seen)")
            for each in periods
        ],
        hoverinfo="text",
    )
    median = lead.median_days / DAYS_PER_MONTH
    figure.add_vline(
        median,
        line={"color": GREY, "dash": "dot", "width": 2},
        annotation={"text": f"Median {median:.1f} months", "yanchor": "bottom", "xanchor": "center"},
    )
    figure.update_xaxes(
        title=plain(f"Months from the prediction to {outcome}"),
        range=[0, lead.horizon.months],
        tickvals=[0, *(period.to_month for period in periods)],
    )
    figure.update_yaxes(title="Share of the tier's outcomes", ticksuffix="%")
    subtitle = f"{patient_count(lead.events)} in the {lead.tier} tier who had the outcome {lead.horizon.within}\n "
    return titled(figure, "Warning before the outcome", subtitle, height=380)

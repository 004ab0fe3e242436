"""Who a cutoff gets wrong."""

import plotly.graph_objects as go

from ckd_core.charts.theme import LOWERS, RAISES, patient_count, plain, titled, wrapped
from ckd_core.evaluation.errors import ErrorBreakdown
from ckd_core.tiers.policy import exact_percent, percent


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
    figure.update_yaxes(
        tickvals=list(range(len(labels))),
        ticktext=labels,
        range=[len(labels) - 0.5, -0.5],
        ticklabelstandoff=6,
        showgrid=False,
        zeroline=False,
    )
    figure.update_layout(barmode="overlay", showlegend=False)
    known = errors.true_positives + errors.false_positives + errors.false_negatives + errors.true_negatives
    subtitle = f"Flagging at {exact_percent(errors.cutoff)} or more; {patient_count(known)} whose outcome is known"
    return titled(figure, "Errors by clinical group", subtitle, height=130 + 34 * len(labels))

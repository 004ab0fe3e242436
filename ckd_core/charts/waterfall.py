"""One patient's reasons, as steps from a typical patient's risk to their own."""

import textwrap

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.theme import GREY, LOWERS, RAISES, plain, tier_colours, titled
from ckd_core.explain.patient import RiskExplanation
from ckd_core.statistics.arrays import FloatArray
from ckd_core.tiers.policy import Cutoffs, exact_percent, percent

_REASONS_SHOWN = 8
_TICKS = (0.00001, 0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)


def waterfall(explanation: RiskExplanation, cutoffs: Cutoffs, question: str) -> go.Figure:
    """Bars are SHAP values, so the axis is the model's own scale; it is labelled in risks."""
    link, reasons = explanation.link, explanation.contributions
    shown = reasons if len(reasons) <= _REASONS_SHOWN + 1 else reasons[:_REASONS_SHOWN]
    labels, steps = [reason.text for reason in shown], [reason.contribution for reason in shown]
    if rest := reasons[len(shown) :]:
        labels.append(f"{len(rest)} other factors together")
        steps.append(sum(reason.contribution for reason in rest))
    levels = explanation.base + np.cumsum([0.0, *steps])
    risks = [cutoffs.percent(risk) for risk in (*link.risk(levels[:-1]), explanation.risk)]
    last = len(steps) + 1

    figure = go.Figure()
    for name, colour, sign in (("Raises the risk", RAISES, 1), ("Lowers the risk", LOWERS, -1)):
        rows = [row for row, step in enumerate(steps) if step * sign > 0]
        figure.add_bar(
            name=name,
            orientation="h",
            y=[row + 1 for row in rows],
            base=levels[rows],
            x=[steps[row] for row in rows],
            width=0.6,
            marker_color=colour,
            hovertext=[f"{plain(labels[row])}<br>from {plain(risks[row])} to {plain(risks[row + 1])}" for row in rows],
            hoverinfo="text",
        )
    for row, level in enumerate(levels):
        figure.add_shape(
            type="line",
            x0=level,
            x1=level,
            y0=row,
            y1=row + 1,
            line={"color": GREY, "width": 1},
            layer="below",
        )
        words = f"to {risks[row]}" if row else risks[0]
        figure.add_annotation(
            x=max(levels[max(row - 1, 0)], level),
            y=row,
            text=plain(words),
            xanchor="left",
            xshift=8,
            showarrow=False,
        )
    tier = int(cutoffs.assign(np.array([explanation.risk]))[0])
    figure.add_scatter(
        x=[levels[0], levels[-1]],
        y=[0, last],
        mode="markers",
        marker={"size": [11, 16], "opacity": 1, "color": [GREY, tier_colours(len(cutoffs.names))[tier]]},
        showlegend=False,
        hoverinfo="skip",
    )
    ending = plain(f"{risks[-1]}, {cutoffs.names[tier]}")
    figure.add_annotation(x=levels[-1], y=last, text=f"<b>{ending}</b>", xanchor="left", xshift=11, showarrow=False)

    span = max(float(np.ptp(levels)), 2.0)
    low, high = levels.min() - 0.05 * span, levels.min() + 1.25 * span
    ticks = _spaced(link.linear(np.array(_TICKS)), gap=span / 14)
    figure.update_xaxes(
        title=plain(f"Risk of {question}"),
        range=[low, high],
        tickvals=link.linear(np.array(ticks)),
        ticktext=[exact_percent(tick) for tick in ticks],
        showgrid=True,
        zeroline=False,
    )
    names = [
        explanation.reference,
        *("<br>".join(map(plain, textwrap.wrap(label, 78, max_lines=2))) for label in labels),
        "<b>This patient</b>",
    ]
    figure.update_yaxes(
        tickvals=list(range(last + 1)),
        ticktext=names,
        range=[last + 0.6, -0.6],
        showgrid=False,
        zeroline=False,
        tickfont_size=13,
    )
    figure.update_layout(
        barmode="overlay",
        showlegend=True,
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
    )
    start = percent(float(link.risk(levels[:1])[0]))
    return titled(
        figure,
        "Why this risk",
        f"From {start} for {explanation.reference.lower()}, largest reason first",
        height=150 + 34 * last,
    )


def _spaced(positions: FloatArray, gap: float) -> list[float]:
    """The usual ticks, less those that would crowd the one before."""
    ticks, previous = [], -np.inf
    for tick, position in zip(_TICKS, positions, strict=True):
        if position - previous >= gap:
            ticks.append(tick)
            previous = position
    return ticks

"""One patient's risk: its reasons, the months that they come from, and the stages ahead."""

import re
import textwrap
from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.layout import BARE, CELL_TEXT, COMPACT_PX, GRIDDED, LEGEND_ABOVE, labelled_grid, row_axis
from ckd_core.charts.theme import GREY, LOWERS, RAISES, plain, shortened, tier_colours, titled, wrapped
from ckd_core.explain.changes import NextStages
from ckd_core.explain.patient import CodesOverTime, RiskExplanation
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import DAYS_PER_YEAR, Horizon
from ckd_core.tiers.policy import Cutoffs, exact_percent, percent

_REASONS_SHOWN, _FEW_REASONS = 8, 4
_LINE_CHARACTERS, _NAME_CHARACTERS = 42, 22
_SECOND_UNIT = re.compile(r" \([^()]* mg/mmol\)")
_TICKS = (0.00001, 0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
# Light enough for dark text in either theme.
_CODE_SHADES = ["#5FBDB1", "#F1F5F7", "#D473A4"]
_STAGE_SHADES = ["#F1F5F7", "#DC8DB5"]
_STAGES = {90: "G2", 60: "G3a", 45: "G3b", 30: "G4", 15: "G5"}


def waterfall(explanation: RiskExplanation, cutoffs: Cutoffs, question: str, compact: bool = False) -> go.Figure:
    """Bars are SHAP values, so the axis is the model's own scale; it is labelled in risks.

    A `compact` one fits half a page's width, and leaves the tier unnamed. The lowest tier is never named here.
    """
    link, reasons, most = explanation.link, explanation.contributions, _FEW_REASONS if compact else _REASONS_SHOWN
    shown = reasons if len(reasons) <= most + 1 else reasons[:most]
    labels, steps = [reason.text for reason in shown], [reason.contribution for reason in shown]
    if compact:
        labels = [label.partition(", from ")[0] for label in labels]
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
    connector = {"type": "line", "line": {"color": GREY, "width": 1}, "layer": "below"}
    for row, level in enumerate(levels):
        figure.add_shape(x0=level, x1=level, y0=row, y1=row + 1, **connector)
        words, bar_end = f"to {risks[row]}" if row else risks[0], max(levels[max(row - 1, 0)], level)
        figure.add_annotation(x=bar_end, y=row, text=plain(words), xanchor="left", xshift=8, showarrow=False)
    tier = int(cutoffs.assign(np.array([explanation.risk]))[0])
    end_colour = GREY if compact or tier == 0 else tier_colours(len(cutoffs.names))[tier]
    figure.add_scatter(
        x=[levels[0], levels[-1]],
        y=[0, last],
        mode="markers",
        marker={"size": [11, 16], "opacity": 1, "color": [GREY, end_colour]},
        showlegend=False,
        hoverinfo="skip",
    )
    ending = plain(risks[-1] if compact or tier == 0 else f"{risks[-1]}, {cutoffs.names[tier]}")
    figure.add_annotation(x=levels[-1], y=last, text=f"<b>{ending}</b>", xanchor="left", xshift=11, showarrow=False)

    span = max(float(np.ptp(levels)), 2.0)
    low, high = levels.min() - 0.05 * span, levels.min() + (1.45 if compact else 1.25) * span
    ticks = _spaced(link.linear(np.array(_TICKS)), gap=span / (4 if compact else 14))
    figure.update_xaxes(
        title=plain(f"Risk of {question}"),
        range=[low, high],
        tickvals=link.linear(np.array(ticks)),
        ticktext=[exact_percent(tick) for tick in ticks],
        **GRIDDED,
    )
    names = [
        explanation.reference,
        *(_on_one_line(label) if compact else wrapped(label, 78, max_lines=2) for label in labels),
        "<b>This patient</b>",
    ]
    figure.update_yaxes(row_axis(names, above=0.6, below=0.6), tickfont_size=12 if compact else 13)
    figure.update_layout(barmode="overlay", showlegend=True, legend=LEGEND_ABOVE)
    if compact:
        titled(figure, "Why this risk (SHAP)", height=COMPACT_PX)
        return figure.update_layout(showlegend=False, margin={"t": 34}, title={"y": 0.97}, xaxis={"title_standoff": 4})
    start = percent(float(link.risk(levels[:1])[0]))
    subtitle = f"From {start} for {explanation.reference.lower()}, largest reason first"
    return titled(figure, "Why this risk", subtitle, height=150 + 34 * last)


def _on_one_line(label: str) -> str:
    """A compact chart's rows have no room for a second line. The name is cut before the patient's value is."""
    name, colon, value = _SECOND_UNIT.sub("", label).rpartition(": ")
    name = textwrap.shorten(name, max(_LINE_CHARACTERS - len(colon + value), _NAME_CHARACTERS), placeholder="…")
    return shortened(name + colon + value, _LINE_CHARACTERS)


def _spaced(positions: FloatArray, gap: float) -> list[float]:
    """The usual ticks, less those that would crowd the one before."""
    ticks, previous = [], -np.inf
    for tick, position in zip(_TICKS, positions, strict=True):
        if position - previous >= gap:
            ticks.append(tick)
            previous = position
    return ticks


def code_heat_map(found: CodesOverTime) -> go.Figure:
    codes, periods = found.counts.shape
    months = 12 * found.window_days / DAYS_PER_YEAR / periods
    reach = float(np.abs(found.contributions).max()) or 1.0
    figure = go.Figure()
    figure.add_heatmap(
        x=(np.arange(periods) + 0.5) * months,
        z=found.contributions,
        zmin=-reach,
        zmax=reach,
        colorscale=_CODE_SHADES,
        colorbar={"tickvals": [-reach, reach], "ticktext": ["Lowers", "Raises"], "thickness": 12},
        text=[[f"{count:.0f}" if count else "" for count in row] for row in found.counts],
        texttemplate="%{text}",
        textfont={"color": CELL_TEXT},
        customdata=[[plain(label)] * periods for label in found.labels],
        hovertemplate="%{customdata}<br>%{z:+.3f} in log odds<extra></extra>",
        xgap=2,
        ygap=2,
    )
    figure.update_xaxes(title="Months ago", autorange="reversed", dtick=3, **BARE)
    labels = [shortened(label, 44) for label in found.labels]
    figure.update_yaxes(tickvals=list(range(codes)), ticktext=labels, autorange="reversed", **BARE)
    subtitle = "This patient's diagnoses and drugs that matter most; a number counts days with a record"
    return titled(figure, "When each record moved the risk", subtitle, height=150 + 26 * codes)


def stage_grid(found: NextStages, written: Mapping[tuple[int, Horizon], str]) -> go.Figure:
    """`written` has the cells that are shown elsewhere too, as they are rounded there."""
    figure = labelled_grid(
        text_px=14,
        x=[horizon.label for horizon in found.horizons],
        y=[f"<b>{_STAGES.get(each, '')}</b> under {each}" for each in found.thresholds],
        z=np.sqrt(np.nan_to_num(found.risks)),
        zmin=0,
        zmax=1,
        colorscale=_STAGE_SHADES,
        text=[
            [written.get((limit, horizon), percent(risk)) for horizon, risk in zip(found.horizons, row, strict=True)]
            for limit, row in zip(found.thresholds, found.risks, strict=True)
        ],
    )
    figure.update_xaxes(title="Within", type="category")
    figure.update_yaxes(title="eGFR", type="category")
    subtitle = f"This patient, whose latest eGFR is {found.egfr:.0f} mL/min/1.73 m²"
    return titled(figure, "Chance of reaching each next stage", subtitle, height=140 + 46 * len(found.thresholds))

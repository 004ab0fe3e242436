"""A model's accuracy in each kind of patient."""

from collections.abc import Sequence

import plotly.graph_objects as go

from ckd_core.charts import layout
from ckd_core.charts.theme import BLUE, GREY, SERIES_COLOURS, TRANSPARENT, plain, titled, translucent
from ckd_core.evaluation.accuracy import Interval
from ckd_core.evaluation.subgroups import SubgroupResult
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import percent

_COLOURS = SERIES_COLOURS[1:]
"""Blue is kept for everyone."""
_ROW_PIXELS = 23


def roc(results: Sequence[SubgroupResult], outcome: str, horizon: Horizon) -> go.Figure:
    """A curve for each result that has one. The first, usually everyone, stands out."""
    figure = go.Figure(layout.diagonal(100))
    for number, result in enumerate(results):
        if result.roc is None or result.auc is None:
            continue
        line = layout.series_line(number - 1, _COLOURS) | {"width": 1.8}
        figure.add_scatter(
            x=100 * result.roc.false_positive_rate,
            y=100 * result.roc.sensitivity,
            mode="lines",
            line=line if number else {"color": BLUE, "width": 3},
            name=plain(f"{_short(result.name)}, AUC {result.auc.value:.3f}"),
            text=["Flag nobody", *(plain(f"Flag at {percent(cutoff)}") for cutoff in result.roc.cutoff[1:])],
            hovertemplate="%{text}: sensitivity %{y:.1f}%, false positives %{x:.1f}%<extra></extra>",
        )
    figure.update_layout(
        xaxis={"title": "Flagged, of those without the outcome (1 − specificity)", **layout.PERCENT_AXIS},
        yaxis={"title": "Flagged, of those with it (sensitivity)", **layout.PERCENT_AXIS},
        showlegend=True,
        legend={"x": 0.99, "xanchor": "right", "y": 0.02, "yanchor": "bottom", "bgcolor": TRANSPARENT},
    )
    return titled(figure, "ROC curves", layout.outcome_line(outcome, horizon, results[0].n), height=480)


def forest(results: Sequence[SubgroupResult], outcome: str, horizon: Horizon) -> go.Figure:
    """AUC beside observed / expected, for the results of `by_subgroup`."""
    figure = go.Figure()
    areas, ratios = [each.auc for each in results], [each.observed_over_expected for each in results]
    _draw_intervals(figure, results, areas, "x", places=3, guide=areas[0].value if areas[0] else None)
    _draw_intervals(figure, results, ratios, "x2", places=2, guide=1)
    families = [each.family for each in results]
    for family in list(dict.fromkeys(families))[1::2]:
        top = families.index(family) - 0.5
        figure.add_shape(y0=top, y1=top + families.count(family), fillcolor=translucent(GREY, 0.1), **layout.BAND)
    axis = layout.GRIDDED | {"anchor": "y"}
    names = [plain(f"{_short(each.name)} ({each.n:,})") + " " for each in results]
    figure.update_layout(
        xaxis={"title": "AUC", "domain": [0, 0.47], **axis},
        xaxis2={"title": "Observed / expected", "domain": [0.53, 1], **axis},
        yaxis=layout.row_axis(names, above=0.7) | {"fixedrange": True},
        showlegend=False,
    )
    subtitle = f"{layout.outcome_line(outcome, horizon, results[0].n)}; bars are 95% intervals"
    return titled(figure, "Accuracy by subgroup", subtitle, height=150 + _ROW_PIXELS * len(results))


def _draw_intervals(
    figure: go.Figure,
    results: Sequence[SubgroupResult],
    intervals: Sequence[Interval | None],
    axis: str,
    places: int,
    guide: float | None,
) -> None:
    known = {row: interval for row, interval in enumerate(intervals) if interval}
    figure.add_scatter(
        x=[each.value for each in known.values()],
        y=list(known),
        xaxis=axis,
        error_x=layout.interval_bars(known.values()) | layout.WHISKERS | {"width": 0},
        mode="markers",
        marker={"color": BLUE, "size": 9, "symbol": ["circle" if row else "diamond" for row in known]},
        **layout.tooltips(f"{results[row].name}: {each.text(places)}" for row, each in known.items()),
    )
    if guide is not None:
        figure.add_shape(type="line", xref=axis, x0=guide, x1=guide, yref="paper", y0=0, y1=1, line=layout.DOTTED)
    for row, result in enumerate(results):
        if row not in known:
            words = {"text": result.why_not, "font": {"color": GREY}, "showarrow": False, "xanchor": "left"}
            figure.add_annotation(x=0.01, xref=f"{axis} domain", y=row, **words)


def _short(name: str) -> str:
    return name if len(name) <= 40 else f"{name[:39]}…"

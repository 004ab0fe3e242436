"""One patient's eGFR and ACR over time, on KDIGO's categories, with what happened along the way."""

from datetime import date, timedelta
from itertools import pairwise
from math import log10

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts import layout, theme
from ckd_core.clinical.staging import A_CATEGORIES, G_CATEGORIES
from ckd_core.clinical.units import MG_G_PER_MG_MMOL
from ckd_core.features.history import SLOPE_DAYS, History
from ckd_core.features.matrix import figure

EGFR_UNIT = "mL/min/1.73 m²"
_ORIGINS = {"pcr": "PCR", "cystatin": "cystatin C"}
_ESTIMATES = ("pcr", "dipstick", "cystatin")
_LINE = "#2B8CC9"
# No band is green: a normal result must not reassure beside something urgent.
_G_SHADES = (
    (theme.GREY, 0.13),
    (theme.GREY, 0.05),
    (theme.ORANGE, 0.09),
    (theme.ORANGE, 0.19),
    (theme.VERMILLION, 0.17),
    (theme.VERMILLION, 0.28),
)
_A_SHADES = ((theme.VERMILLION, 0.17), (theme.ORANGE, 0.12), (theme.GREY, 0.08))
_PANEL_PX = {"egfr": 270, "acr_mg_g": 150}
_ROW_PX, _GAP_PX = 21, 18
_AXES = {"y": "yaxis", "y2": "yaxis2", "y3": "yaxis3"}
"""As a trace names each, and as the layout does."""
_SHORT = {
    "Angiotensin receptor blocker": "ARB",
    "Steroidal mineralocorticoid antagonist": "Steroidal MRA",
    "GLP-1 receptor agonist": "GLP-1 agonist",
    "Thiazide or thiazide-like diuretic": "Thiazide",
}


def g_bands(top: float) -> list[tuple[str, float, float, str]]:
    """Each G category's name, lower limit, upper limit and shade, on an axis that ends above 90."""
    return _bands(G_CATEGORIES, (top, 90, 60, 45, 30, 15, 0), _G_SHADES)


def egfr_graph(history: History, slope: float | None) -> go.Figure | None:
    """eGFR alone, to fit half a page's width. None if there is no result to draw."""
    if (results := history.results_of("egfr")).empty:
        return None
    chart = go.Figure()
    _panel(chart, results, "egfr", "y", si=False)
    if slope is not None:
        _slope(chart, history, slope)
    margin = timedelta(max(20, (history.until - results["date"].min()).days // 30))
    theme.titled(chart, f"eGFR: {len(results)} result{'' if len(results) == 1 else 's'}", height=layout.COMPACT_PX)
    return chart.update_layout(
        xaxis={"type": "date", "range": [results["date"].min() - margin, history.until + margin]},
        yaxis={"title": EGFR_UNIT, "fixedrange": True},
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1.01, "yanchor": "bottom", "font_size": 11},
        showlegend=True,
        margin={"t": 34, "r": 36},
        title={"y": 0.97},
    )


def trajectory(history: History, slope: float | None, si: bool = False) -> go.Figure | None:
    """`slope` is eGFR's change a year. With `si`, ACR is in mg/mmol. None if there is no result to draw."""
    if history.results.empty:
        return None
    chart, events = go.Figure(), _events(history)
    measures = [measure for measure in _PANEL_PX if len(history.results_of(measure))]
    heights = [_PANEL_PX[measure] for measure in measures] + ([_ROW_PX * len(events)] if events else [])
    total = top = sum(heights) + _GAP_PX * (len(heights) - 1)
    axes = list(_AXES)[: len(heights)]
    for axis, height in zip(axes, heights, strict=True):
        domain = [(top - height) / total, top / total]
        chart.layout[_AXES[axis]] = {"domain": domain, "zeroline": False, "fixedrange": True}
        top -= height + _GAP_PX
    for measure, axis in zip(measures, axes, strict=False):
        _panel(chart, history.results_of(measure), measure, axis, si)
    if events:
        _strip(chart, events, axes[-1])
    counts = [(len(history.results_of(measure)), name) for measure, name in (("egfr", "eGFR"), ("acr_mg_g", "ACR"))]
    subtitle = " and ".join(f"{count or 'no'} {name} result{'' if count == 1 else 's'}" for count, name in counts)
    if slope is not None and np.isfinite(slope):
        _slope(chart, history, slope)
        sign = "−" if np.signbit(slope) else "+"
        subtitle += f". eGFR slope over three years: {sign}{abs(slope):.1f} {EGFR_UNIT} a year"
    first = min([*history.results["date"], *(day for row in events.values() for day, _ in row)])
    margin = timedelta(max(20, (history.until - first).days // 50))
    chart.update_layout(
        xaxis={"type": "date", "anchor": axes[-1], "range": [first - margin, history.until + margin]},
        legend={"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "itemclick": False},
        showlegend=True,
    )
    theme.titled(chart, "Kidney function over time", theme.sentence(subtitle) + ".", total + 140)
    return chart.update_layout(margin={"t": 100, "r": 44})


def _bands(
    names: tuple[str, ...], limits: tuple[float, ...], shades: tuple[tuple[str, float], ...]
) -> list[tuple[str, float, float, str]]:
    return [
        (name, low, high, theme.translucent(*shade))
        for name, (high, low), shade in zip(names, pairwise(limits), shades, strict=True)
    ]


def _panel(chart: go.Figure, results: pd.DataFrame, measure: str, axis: str, si: bool) -> None:
    logged = measure == "acr_mg_g"
    # A log axis has no place for 0; the label keeps the true value.
    results = results.assign(y=results["value"].clip(lower=1 if logged else 0))
    if logged and si:
        # The bands' limits of 30 and 300 then stand for KDIGO's 3 and 30 mg/mmol.
        results["y"] *= 10 / MG_G_PER_MG_MMOL
    if logged:
        low, high = min(8, results["y"].min() / 1.6), max(1500, results["y"].max() * 1.8)
        bands = _bands(A_CATEGORIES[::-1], (high, 300, 30, low), _A_SHADES)
        ends = [log10(low), log10(high)]
        scale = {"type": "log", "range": ends, "tickvals": [3, 30, 300, 3000], "title": "ACR, mg/g"}
        scale |= {"ticktext": ["0.3", "3", "30", "300"], "title": "ACR, mg/mmol"} if si else {}
    else:
        high = max(105, results["y"].max() + 8)
        bands = g_bands(high)
        scale = {"range": [0, high], "tickvals": [0, 15, 30, 45, 60, 90, 120], "title": f"eGFR, {EGFR_UNIT}"}
    chart.layout[_AXES[axis]].update(scale, showgrid=False)
    for name, low, high, shade in bands:
        chart.add_shape(yref=axis, y0=low, y1=high, fillcolor=shade, **layout.BAND)
        middle = log10(low * high) / 2 if logged else (low + high) / 2
        chart.add_annotation(text=name, xref="paper", x=1, xanchor="left", yref=axis, y=middle, showarrow=False)
    # Every eGFR is an estimate, so one worked out from creatinine is not set apart.
    estimated = "Estimated" if logged else "Cystatin C"
    kinds = np.select(
        [results["bound"] > 0, results["bound"] < 0, results["inpatient"], results["source"].isin(_ESTIMATES)],
        ["Above this limit", "Below this limit", "In hospital", estimated],
        "Outpatient",
    )
    for kind, symbol, colour in (
        ("Outpatient", "circle", _LINE),
        (estimated, "circle-open", _LINE),
        ("In hospital", "diamond-open", theme.VERMILLION),
        ("Above this limit", "triangle-up", theme.GREY),
        ("Below this limit", "triangle-down", theme.GREY),
    ):
        if len(rows := results[kinds == kind]):
            chart.add_scatter(
                x=list(rows["date"]),
                y=list(rows["y"]),
                yaxis=axis,
                name=kind,
                showlegend=all(trace.name != kind for trace in chart.data),
                mode="lines+markers" if kind == "Outpatient" else "markers",
                line={"color": theme.translucent(_LINE, 0.55), "width": 1.5},
                marker={"symbol": symbol, "color": colour, "size": 8 if len(rows) < 60 else 5},
                **layout.tooltips(map(_label, rows.itertuples())),
            )


def _label(result: pd.Series) -> str:
    sign = ["", ">", "<"][result.bound]
    if result.measure == "egfr":
        # Rounding up would show 59.96, which is G3a, as 60.
        text = f"eGFR {sign}{int(round(result.value * 10, 6)) / 10:g}"
    else:
        text = f"ACR {sign}{figure(result.value)} mg/g ({sign}{figure(result.value / MG_G_PER_MG_MMOL)} mg/mmol)"
    origin = "" if result.source == "measured" else f", from {_ORIGINS.get(result.source, result.source)}"
    return f"{result.date}: {text}{origin}{', in hospital' if result.inpatient else ''}"


def _slope(chart: go.Figure, history: History, slope: float) -> None:
    """Through the mean of the results that a slope is fitted to, as a least-squares line runs."""
    results = history.results_of("egfr")
    ago = np.array([(history.until - day).days for day in results["date"]], dtype=int)
    fitted = (ago - ago.min() <= SLOPE_DAYS) & ~results["inpatient"].to_numpy(bool) & (results["bound"].to_numpy() == 0)
    if (fitted & (of_creatinine := (results["source"] != "cystatin").to_numpy())).any():
        fitted &= of_creatinine
    if fitted.sum() < 2:
        return
    ends = np.array([ago[fitted].max(), ago[fitted].min()])
    chart.add_scatter(
        x=[history.until - timedelta(int(days)) for days in ends],
        y=list(results["value"][fitted].mean() + slope * (ago[fitted].mean() - ends) / 365.25),
        name="Slope",
        mode="lines",
        line={"color": theme.RAISES, "width": 2.5, "dash": "dash"},
        hoverinfo="skip",
    )


def _events(history: History) -> dict[str, list[tuple[date, str]]]:
    """The strip's rows, each with its days and their labels."""
    rows = {
        "Admission": [
            (stay.start, f"In hospital from {stay.start}" + (f" to {stay.end}" if stay.end else ", ongoing"))
            for stay in history.admissions
        ],
        "AKI": [(day, f"{day}: acute kidney injury coded") for day in history.aki],
    }
    for start in history.drug_starts:
        label = f"{start.day}: {start.drug_class}, first fill on record or after a long gap"
        rows.setdefault(f"{_SHORT.get(start.drug_class, start.drug_class)} start", []).append((start.day, label))
    return {name: row for name, row in rows.items() if row}


def _strip(chart: go.Figure, events: dict[str, list[tuple[date, str]]], axis: str) -> None:
    marks = {"Admission": ("square", theme.GREY), "AKI": ("x", theme.VERMILLION)}
    for place, (name, row) in enumerate(events.items()):
        symbol, colour = marks.get(name, ("triangle-right", theme.LOWERS))
        chart.add_scatter(
            x=[day for day, _ in row],
            y=[place] * len(row),
            yaxis=axis,
            name=name,
            showlegend=False,
            mode="markers",
            marker={"symbol": symbol, "color": colour, "size": 10},
            **layout.tooltips(label for _, label in row),
        )
    grid = {"showgrid": None, "gridcolor": theme.translucent(theme.GREY, 0.25)}
    chart.layout[_AXES[axis]].update(layout.row_axis(list(events)) | grid)

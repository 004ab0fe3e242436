"""What drives risk across a cohort: importance, beeswarm and dependence plots of SHAP values, and LightGBM's gain."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts.layout import row_axis
from ckd_core.charts.theme import BLUE, GREY, LOWERS, ORANGE, RAISES, patient_count, plain, titled, wrapped
from ckd_core.explain.cohort import Drivers
from ckd_core.features.matrix import Feature, Scale
from ckd_core.models.fit import Link
from ckd_core.statistics.arrays import FloatArray

_SHOWN = 12
_EFFECTS = {Link.LOGIT: "log odds", Link.CLOGLOG: "log hazard"}


def importance(drivers: Drivers, counted: bool = True) -> go.Figure:
    sizes = drivers.importance[:_SHOWN]
    figure = go.Figure(go.Bar(x=sizes, y=np.arange(len(sizes)), orientation="h", marker_color=BLUE))
    figure.update_traces(hovertemplate="%{x:.3f}<extra></extra>")
    figure.update_xaxes(title=f"Average effect, up or down ({_EFFECTS[drivers.link]})", showgrid=True)
    return _by_feature(figure, drivers, "What matters most", counted)


def importance_bars(shares: pd.DataFrame, subtitle: str) -> go.Figure:
    """A row for each feature, and a column for each of two groups."""
    figure = go.Figure()
    for group, colour in zip(shares, (ORANGE, BLUE), strict=True):
        figure.add_bar(x=100 * shares[group], name=plain(group), orientation="h", marker_color=colour)
    labels = [wrapped(label, 48) for label in shares.index]
    figure.update_yaxes(row_axis(labels))
    figure.update_xaxes(title="Share of LightGBM's gain", ticksuffix="%", hoverformat=".1f", showgrid=True)
    return titled(figure, "What matters most, by sex", subtitle, height=140 + 36 * len(labels))


def beeswarm(drivers: Drivers) -> go.Figure:
    values, effects = drivers.values[:, :_SHOWN], drivers.contributions[:, :_SHOWN]
    bin_width = max(float(np.ptp(effects)), 1e-9) / 80
    heights = np.column_stack([row + _swarm(effects[:, row], bin_width) for row in range(effects.shape[1])])
    shades = np.column_stack([_shade(values[:, row], f) for row, f in enumerate(drivers.features[:_SHOWN])])
    missing = np.isnan(values)
    colours = {
        "color": shades[~missing].round(2),
        "colorscale": [LOWERS, "#9A8FB8", RAISES],
        "cmin": 0,
        "cmax": 1,
        "colorbar": {"tickvals": [0, 1], "ticktext": ["Low<br>or no", "High<br>or yes"], "thickness": 10, "len": 0.8},
    }
    figure = go.Figure()
    for chosen, marker in ((missing, {"color": GREY}), (~missing, colours)):
        figure.add_scattergl(
            x=effects[chosen].round(3),
            y=heights[chosen].round(3),
            mode="markers",
            marker={"size": 4, **marker},
            hoverinfo="skip",
            showlegend=False,
        )
    figure.update_xaxes(title=f"Effect on each patient ({_EFFECTS[drivers.link]})", zeroline=True, zerolinecolor=GREY)
    return _by_feature(figure, drivers, "Which way each factor pushes")


def dependence(drivers: Drivers, place: int, si: bool = False) -> go.Figure:
    """One feature's effect against its value. `place` is its position in `drivers.features`."""
    feature, values = drivers.features[place], drivers.values[:, place]
    if si:
        feature, conversion = feature.in_si_units()
        values = conversion.undo(values)
    recorded = ~np.isnan(values)
    x = values[recorded]
    if feature.scale is Scale.FLAG:
        x = x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
    figure = go.Figure()
    figure.add_scattergl(
        x=x,
        y=drivers.contributions[recorded, place],
        mode="markers",
        marker={"size": 5, "color": BLUE, "opacity": 0.5},
        hovertext=[plain(feature.describe(value)) for value in values[recorded]],
        hoverinfo="text+y",
    )
    figure.update_xaxes(title=plain(feature.label + (f" ({feature.unit.replace('(s)', 's')})" if feature.unit else "")))
    if feature.scale is Scale.LOG:
        figure.update_xaxes(type="log", dtick=1, tickformat=",~r")
    elif feature.scale is Scale.FLAG:
        figure.update_xaxes(tickvals=[0, 1], ticktext=["Female", "Male"] if feature.name == "male" else ["No", "Yes"])
    figure.update_yaxes(
        title=f"Effect ({_EFFECTS[drivers.link]})", zeroline=True, zerolinecolor=GREY, hoverformat=".2f"
    )
    subtitle = f"{patient_count(int(recorded.sum()))} with a value"
    return titled(figure, f"{feature.label}: how its effect changes", subtitle, height=380)


def _by_feature(figure: go.Figure, drivers: Drivers, title: str, counted: bool = True) -> go.Figure:
    labels = ["Male sex" if feature.name == "male" else feature.label for feature in drivers.features[:_SHOWN]]
    figure.update_yaxes(row_axis([wrapped(label, 28, max_lines=2) for label in labels], above=0.6, below=0.6))
    subtitle = f"SHAP values of {patient_count(drivers.patients)}" if counted else "SHAP values"
    return titled(figure, title, subtitle, 150 + 34 * max(len(labels), 5))


def _swarm(effects: FloatArray, bin_width: float) -> FloatArray:
    """Offsets that spread patients with like effects above and below their row."""
    bins = pd.Series(np.round(effects / bin_width))
    order = bins.groupby(bins).cumcount().to_numpy()
    offsets = np.ceil(order / 2) * np.where(order % 2, 1, -1)
    return np.asarray(0.4 * offsets / max(np.abs(offsets).max(), 8))


def _shade(values: FloatArray, feature: Feature) -> FloatArray:
    """Each value's place from 0 to 1 among the others."""
    if feature.scale is Scale.FLAG:
        return values
    ranks = pd.Series(values).rank(method="dense")
    return np.asarray((ranks - 1) / max(ranks.max() - 1, 1))

"""The map of diagnosis codes, and the curve that its number of clusters is chosen from."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import NDArray

from ckd_core.charts.map_colours import CodeColouring, by_cluster
from ckd_core.charts.theme import BLUE, GREY, VERMILLION, plain, titled, translucent, wrapped
from ckd_core.embeddings.embedding import Embedding, code_label

_HEIGHT_PX = 460
_NAMED_CLUSTERS = 14
_LABELLED_CODES = 16
_LABEL_CHARACTERS = 44
_TOOLTIP_CHARACTERS = 70
# A ground of its own, since the points behind a label are of every colour.
_LABEL_STYLE = {"font": {"size": 11, "color": "#1B2730"}, "bgcolor": translucent("#FFFFFF", 0.85)}
# The browser decides the chart's width, so labels are spaced for the least that the page gives: about
# 600 by 360 pixels of plot. These are a character's and a line's share of that.
_CHARACTER, _LINE = 5.8 / 600, 16 / 360


@dataclass(frozen=True)
class _Box:
    """The room that a label takes, in shares of the plot from its lower left corner."""

    x: float
    y: float
    width: float
    height: float

    def overlaps(self, other: "_Box") -> bool:
        return (
            abs(self.x - other.x) < (self.width + other.width) / 2
            and abs(self.y - other.y) < (self.height + other.height) / 2
        )


def disease_map(
    embedding: Embedding,
    k: int | None = None,
    selected: int | None = None,
    highlight: Sequence[int] = (),
    *,
    names: pd.Series | None = None,
    colouring: CodeColouring | None = None,
    patient: Sequence[int] = (),
) -> go.Figure:
    """The first trace has a point for each row of `embedding.codes`, in order, and alone answers the pointer.

    `names` is indexed by cluster; `patient` holds the rows of one patient's codes. For `map_svg`, the heading is
    also kept as typed in the layout's `meta`, and each label in its annotation's `name`.
    """
    clusters = embedding.clusters(k)
    names = embedding.cluster_table(k).set_index("cluster")["name"] if names is None else names
    colouring = colouring or by_cluster(embedding, clusters)
    points = _points(embedding).assign(cluster=clusters, shade=colouring.shades)
    marked = points.loc[list(dict.fromkeys([*([] if selected is None else [selected]), *highlight]))]

    figure = go.Figure()
    everything = _dots(points, colouring, opacity=0.25 if len(marked) or len(patient) else 0.75)
    figure.add_trace(everything.update(hovertext=_tooltips(points, names, colouring), hoverinfo="text"))
    for rows, symbol, size_px in (
        (marked.index[marked.index != selected], "circle", 10),
        (list(patient), "diamond", 12),
        (marked.index[marked.index == selected], "star", 24),
    ):
        if len(rows):
            figure.add_trace(_dots(points.loc[rows].assign(size=size_px), colouring, 1, symbol, outline_px=1.5))
    for name, colour in zip(colouring.legend, colouring.colours, strict=False):
        figure.add_scatter(x=[None], y=[None], mode="markers", marker_color=colour, name=name, showlegend=True)
    taken = _label_codes(figure, marked.head(_LABELLED_CODES), selected) if len(marked) else []
    _name_clusters(figure, points, names, taken)

    # Zooming outlasts a click, which redraws the chart.
    legend = {"itemclick": False, "itemdoubleclick": False, "itemsizing": "constant", "font_size": 11}
    figure.update_layout(legend=legend, hovermode="closest", uirevision=len(points))
    figure.update_xaxes(visible=False, range=[0, 1])
    figure.update_yaxes(visible=False, range=[0, 1])
    counts = f"{len(points):,} codes in {len(names):,} clusters, from {embedding.records:,} records"
    if embedding.codes_left_out:
        counts += f". Rare or lone codes left out: {embedding.codes_left_out:,}"
    reading = f"Nearby codes are recorded in similar company. Colour is {colouring.meaning}; size is how common."
    title, subtitle = "Disease map", f"{counts}\n{reading}"
    return titled(figure, title, subtitle, _HEIGHT_PX).update_layout(meta=f"{title}\n{subtitle}")


def k_curve(embedding: Embedding, k: int) -> go.Figure:
    """The Davies-Bouldin index by number of clusters, with the suggested and the chosen K marked."""
    curve = embedding.k_curve
    figure = go.Figure(go.Scatter(x=curve.k, y=curve.davies_bouldin, mode="lines", line_color=BLUE, showlegend=False))
    for name, value, marker in (
        ("Suggested", embedding.default_k, {"symbol": "circle-open", "size": 17, "color": GREY}),
        ("Shown", k, {"size": 10, "color": VERMILLION}),
    ):
        point = curve[curve.k == value]
        figure.add_scatter(x=point.k, y=point.davies_bouldin, mode="markers", marker=marker, name=f"{name}: {value}")
    figure.update_traces(hovertemplate="%{x} clusters: %{y:.2f}<extra></extra>")
    figure.update_layout(legend={"x": 1, "xanchor": "right", "y": 1, "bgcolor": translucent(GREY, 0.1)})
    figure.update_xaxes(title="Number of clusters (K)")
    figure.update_yaxes(title="Davies-Bouldin index")
    return titled(figure, "Choosing the number of clusters", f"{len(embedding.codes):,} codes", 340)


def _points(embedding: Embedding) -> pd.DataFrame:
    """The codes with what is drawn of each. UMAP's axes have no unit, so both are scaled to the plot."""
    points = embedding.codes.copy()
    for axis in ("x", "y"):
        points[axis] = np.interp(points[axis], [points[axis].min(), points[axis].max()], [0.03, 0.97])
    smallest_px = np.interp(len(points), [200, 5000], [7, 3.5])
    # The figure can be downloaded, so a point's size must not give away a count of 10 or fewer.
    records = points.records.clip(lower=10)
    points["size"] = smallest_px + 14 * np.sqrt(records / records.max())
    points["label"] = list(map(code_label, points.code, points.description))
    return points


def _tooltips(points: pd.DataFrame, names: pd.Series, colouring: CodeColouring) -> NDArray[np.object_]:
    """An array, because Plotly checks and copies a list one item at a time."""
    lines = pd.Series({number: _tooltip_lines(f"Cluster {number}: {name}") for number, name in names.items()})
    if colouring.notes is not None:
        lines += "<br>" + colouring.notes
    of_cluster = lines.to_dict()
    tooltips = [
        f"{_tooltip_lines(label)}<br>{records:,} records<br>{of_cluster[cluster]}"
        for label, records, cluster in zip(points.label, points.records, points.cluster, strict=True)
    ]
    return np.array(tooltips, dtype=object)


def _dots(
    points: pd.DataFrame, colouring: CodeColouring, opacity: float, symbol: str = "circle", outline_px: float = 0
) -> go.Scattergl:
    # Numbers on a colour scale, because Plotly checks colour names one point at a time. A scale needs two colours.
    scale = [*colouring.colours, GREY]
    return go.Scattergl(
        x=points.x.to_numpy(np.float32),
        y=points.y.to_numpy(np.float32),
        mode="markers",
        marker={
            "size": points["size"].to_numpy(np.float32),
            "color": points.shade.to_numpy(np.int8),
            "colorscale": scale,
            "cmin": 0,
            "cmax": len(scale) - 1,
            "opacity": opacity,
            "symbol": symbol,
            "line": {"width": outline_px, "color": GREY},
        },
        unselected={"marker": {"opacity": opacity}},
        hoverinfo="skip",
        showlegend=False,
    )


def _label_codes(figure: go.Figure, marked: pd.DataFrame, selected: int | None) -> list[_Box]:
    """Neighbours crowd together, so their labels stand in a column to one side, on leader lines."""
    width, step = _LABEL_CHARACTERS * _CHARACTER, 1.2 * _LINE
    height = len(marked) * step
    centre = marked[["x", "y"]].median()
    side = 1 if centre.x < 0.5 else -1
    edge = centre.x + side * 0.08
    middle = float(np.clip(centre.y, height / 2, 1 - height / 2))
    for place, (row, point) in enumerate(marked.sort_values("y").iterrows()):
        text = textwrap.shorten(point.label, _LABEL_CHARACTERS, placeholder="…")
        figure.add_annotation(
            name=text,
            text=f"<b>{plain(text)}</b>" if row == selected else plain(text),
            x=point.x,
            y=point.y,
            ax=edge,
            ay=middle - height / 2 + (place + 0.5) * step,
            axref="x",
            ayref="y",
            xanchor="left" if side > 0 else "right",
            arrowcolor=translucent(GREY, 0.7),
            arrowwidth=1,
            standoff=6,
            **_LABEL_STYLE,
        )
    column = _Box(edge + side * width / 2, middle, width, height)
    return [column, *(_Box(x, y, 0.04, 0.05) for x, y in zip(marked.x, marked.y, strict=True))]


def _name_clusters(figure: go.Figure, points: pd.DataFrame, names: pd.Series, taken: list[_Box]) -> None:
    """Name the largest clusters first, passing over any whose name has no room."""
    boxes = list(taken)
    for cluster, members in points.groupby("cluster")[["x", "y"]]:
        if len(boxes) - len(taken) == _NAMED_CLUSTERS:
            break
        lines = textwrap.wrap(names[cluster], 26, max_lines=2, placeholder="…")
        width, height = (max(map(len, lines)) + 2) * _CHARACTER, (len(lines) + 0.3) * _LINE
        # A cluster can lie in several pieces, so its name goes on a member, never in the gap between them.
        x, y = members.loc[(members - members.median()).pow(2).sum(axis=1).idxmin()]
        if members.y.max() - members.y.min() < 2 * height:  # The name would hide so tight a cluster.
            y = members.y.max() + 0.01 + height / 2
        box = _Box(np.clip(x, width / 2, 1 - width / 2), np.clip(y, height / 2, 1 - height / 2), width, height)
        if not any(box.overlaps(other) for other in boxes):
            boxes.append(box)
            text = "<br>".join(map(plain, lines))
            figure.add_annotation(name="\n".join(lines), text=text, x=box.x, y=box.y, showarrow=False, **_LABEL_STYLE)


@lru_cache(maxsize=32_768)
def _tooltip_lines(text: str) -> str:
    return wrapped(text, _TOOLTIP_CHARACTERS) if len(text) > _TOOLTIP_CHARACTERS else plain(text)

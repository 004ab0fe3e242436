"""The map of diagnosis codes, and the curve that its number of clusters is chosen from."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.spatial import KDTree

from ckd_core.charts.map_colours import BEHIND, CodeColouring, by_cluster
from ckd_core.charts.narrow import NARROW_PX
from ckd_core.charts.theme import BLUE, GREY, TRANSPARENT, VERMILLION, plain, titled, translucent, wrapped
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.equivalence import is_ckd
from ckd_core.embeddings.naming import code_labels
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

_HEIGHT_PX = 470
_STAR_PX, _SHAPE_PX = 24, 6.5
_NAMED_CLUSTERS, _NAMED_ON_A_PHONE = 16, 6
_LEADER_STEPS = 12
_LABELLED_CODES = 16
_LABEL_CHARACTERS = 44
_TOOLTIP_CHARACTERS = 70
# A ground of its own, so that a label reads the same on a light page and a dark one.
_LABEL_STYLE = {"font": {"size": 11, "color": "#1B2730"}, "bgcolor": translucent("#FFFFFF", 0.92)}
_TOOLTIP_STYLE = {"bgcolor": "#FFFFFF", "bordercolor": GREY, "font": {"color": "#1B2730"}}
# The browser decides the chart's width, so labels are spaced for the least that a page gives, or a phone.
_PLOT_PX, _NARROW_PLOT_PX = 800, NARROW_PX - 30
_CHARACTER_PX = 5.6
_LINE = 14.5 / 370
"""A line's share of the plot's height."""


@dataclass(frozen=True)
class _Box:
    """The room that a label takes, in shares of the plot from its lower left corner."""

    x: float
    y: float
    width: float
    height: float

    def meets(self, x: FloatArray, y: FloatArray, width: float = 0, height: float = 0) -> BoolArray:
        """Whether it overlaps a box of that size at each place."""
        return (abs(x - self.x) < (self.width + width) / 2) & (abs(y - self.y) < (self.height + height) / 2)


def disease_map(
    embedding: Embedding,
    k: int | None = None,
    selected: int | None = None,
    highlight: Sequence[int] = (),
    *,
    table: pd.DataFrame | None = None,
    colouring: CodeColouring | None = None,
    patient: Sequence[int] = (),
    synthetic: bool = False,
    narrow: bool = False,
) -> go.Figure:
    """Each point's `customdata` is its row of `embedding.codes`.

    `table` is the cluster table, where its names are not the map's own; `patient` holds the rows of one patient's
    codes. For `map_svg`, the heading is also kept as typed in the layout's `meta`, and each label in its annotation's
    `name`. A `narrow` map has only the labels that fit a phone.
    """
    clusters = embedding.clusters(k)
    table = (embedding.cluster_table(k) if table is None else table).set_index("cluster")
    shows_clusters, colouring = colouring is None, colouring or by_cluster(embedding, clusters)
    points = _points(embedding).assign(cluster=clusters, shade=colouring.shades)
    points["tooltip"] = _tooltips(points, table, colouring)
    marked = points.loc[list(dict.fromkeys([*([] if selected is None else [selected]), *highlight]))]

    figure = go.Figure()
    behind, faded = points.shade == BEHIND, bool(len(marked) or len(patient))
    if behind.any():
        figure.add_trace(_dots(points[behind].assign(size=0.7 * points["size"]), colouring, 0.2 if faded else 0.35))
    for shape, alike in points[~behind].groupby(points.shade.map(colouring.shape), sort=False):
        # A shape cannot be made out in the smallest points.
        sizes = alike["size"].clip(lower=_SHAPE_PX if colouring.shapes else 0)
        figure.add_trace(_dots(alike.assign(size=sizes), colouring, 0.3 if faded else 0.85, str(shape)))
    for rows, symbol, size_px in (
        (marked.index[marked.index != selected], "circle", 10),
        (list(patient), "diamond", 12),
        (marked.index[marked.index == selected], "star", _STAR_PX),
    ):
        if len(rows):
            figure.add_trace(_dots(points.loc[rows].assign(size=size_px), colouring, 1, symbol, outline_px=1.5))
    if faded:
        figure.add_trace(_targets(points.loc[marked.index.union(list(patient))]))
    for shade, name in enumerate(colouring.legend):
        marker = {"color": colouring.colours[shade], "symbol": colouring.shape(shade)}
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, name=name, showlegend=True)
    character = _CHARACTER_PX / (_NARROW_PLOT_PX if narrow else _PLOT_PX)
    columns = [_label_codes(figure, marked.head(_LABELLED_CODES), selected, character)] if len(marked) else []
    named = table.loc[_to_name(points, selected)].head(_NAMED_ON_A_PHONE if narrow else len(table))
    _name_clusters(figure, points, named, columns, colouring, shows_clusters, character)
    if selected is not None:
        _guard_star(figure, points.loc[[selected]])

    # Zooming outlasts a click, which redraws the chart.
    legend = {"itemclick": False, "itemdoubleclick": False, "itemsizing": "constant", "font_size": 11}
    figure.update_layout(legend=legend, hovermode="closest", hoverlabel=_TOOLTIP_STYLE, uirevision=len(points))
    figure.update_xaxes(visible=False, range=[0, 1])
    figure.update_yaxes(visible=False, range=[0, 1])
    title = "Disease map of synthetic data" if synthetic else "Disease map"
    subtitle = f"{_counts(embedding, clusters)}\n{_reading(colouring)}"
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


def _counts(embedding: Embedding, clusters: IntArray) -> str:
    count, loose = clusters.max(), int((clusters == 0).sum())
    text = f"{len(clusters) - loose:,} codes in {count:,} cluster{'' if count == 1 else 's'}"
    if loose:
        text = f"{text} and {loose:,} in none" if count else f"{loose:,} codes and no clusters"
    text += f", from {embedding.records:,} records"
    if embedding.codes_left_out:
        text += f". Rare or lone codes left out: {embedding.codes_left_out:,}"
    if embedding.codes_over_cap:
        text += f". Left out because the map is full: {embedding.codes_over_cap:,}"
    return text


def _reading(colouring: CodeColouring) -> str:
    grey = "; pale grey is no cluster" if (colouring.shades == BEHIND).any() else ""
    marks = "Colour and shape show" if colouring.shapes else "Colour shows"
    return f"{marks} {colouring.meaning}{grey}. Larger points are commoner codes."


def _points(embedding: Embedding) -> pd.DataFrame:
    """The codes with what is drawn of each. UMAP's axes have no unit, so both are scaled to the plot."""
    points = embedding.codes.copy()
    # The sides are left free for names.
    for axis, margin in (("x", 0.1), ("y", 0.03)):
        points[axis] = np.interp(points[axis], [points[axis].min(), points[axis].max()], [margin, 1 - margin])
    smallest_px = np.interp(len(points), [200, 5000], [7, 3.5])
    # The figure can be downloaded, so a point's size must not give away a count of 10 or fewer.
    records = points.records.clip(lower=10)
    points["size"] = smallest_px + 10 * np.sqrt(records / records.max())
    points["label"] = code_labels(points)
    return points


def _tooltips(points: pd.DataFrame, table: pd.DataFrame, colouring: CodeColouring) -> list[str]:
    of_cluster = {0: "In no cluster"} | {number: _about_cluster(table, number, colouring) for number in table.index}
    return [
        f"{_tooltip_lines(label)}<br>{records:,} records; {chapter}<br>{of_cluster[cluster]}"
        for label, records, chapter, cluster in points[["label", "records", "chapter", "cluster"]].to_numpy()
    ]


def _about_cluster(table: pd.DataFrame, number: int, colouring: CodeColouring) -> str:
    lines = [_tooltip_lines(f"Cluster {number}: {table['name'][number]}")]
    if pd.notna(stability := table.stability[number]):
        lines.append(f"Stability {stability:.2f}")
    if colouring.notes is not None:
        lines.append(colouring.notes[number])
    return "<br>".join(lines)


def _answering(points: pd.DataFrame) -> dict[str, object]:
    """Where a trace's points lie, and what they answer. In arrays: Plotly checks a list one item at a time."""
    return {
        "x": points.x.to_numpy(np.float32),
        "y": points.y.to_numpy(np.float32),
        "customdata": points.index.to_numpy(np.int32),
        "hovertext": points.tooltip.to_numpy(object),
        "hoverinfo": "text",
        "mode": "markers",
        "showlegend": False,
    }


def _dots(
    points: pd.DataFrame, colouring: CodeColouring, opacity: float, symbol: str = "circle", outline_px: float = 0
) -> go.Scattergl:
    # Numbers on a colour scale, because Plotly checks colour names one point at a time.
    scale = [*colouring.colours, GREY]
    return go.Scattergl(
        marker={
            "size": points["size"].to_numpy(np.float32),
            "color": points.shade.replace(BEHIND, len(scale) - 1).to_numpy(np.int8),
            "colorscale": scale,
            "cmin": 0,
            "cmax": len(scale) - 1,
            "opacity": opacity,
            "symbol": symbol,
            "line": {"width": outline_px, "color": GREY},
        },
        unselected={"marker": {"opacity": opacity}},
        **_answering(points),
    )


def _targets(marked: pd.DataFrame) -> go.Scatter:
    """Unseen points that answer over a mark's whole face. In WebGL the nearest centre answers, even a hidden one."""
    return go.Scatter(marker={"size": 12, "color": TRANSPARENT}, **_answering(marked))


def _guard_star(figure: go.Figure, star: pd.DataFrame) -> None:
    """An empty label over the star takes the pointer from every code that the star covers."""
    x, y, tooltip = star[["x", "y", "tooltip"]].iloc[0]
    size = {"width": _STAR_PX, "height": _STAR_PX}
    figure.add_annotation(x=x, y=y, text=" ", showarrow=False, hovertext=tooltip, hoverlabel=_TOOLTIP_STYLE, **size)


def _label_codes(figure: go.Figure, marked: pd.DataFrame, selected: int | None, character: float) -> _Box:
    """Neighbours crowd together, so their labels stand in a column to one side, on leader lines.

    `character` is one character's share of the plot's width.
    """
    characters = min(_LABEL_CHARACTERS, int(0.45 / character))
    width, step = characters * character, 1.3 * _LINE
    height = len(marked) * step
    centre = marked[["x", "y"]].median()
    side = 1 if centre.x < 0.5 else -1
    edge = centre.x + side * 0.08
    middle = float(np.clip(centre.y, height / 2, 1 - height / 2))
    for place, (row, point) in enumerate(marked.sort_values("y").iterrows()):
        text = textwrap.shorten(point.label, characters, placeholder="…")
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
            hovertext=point.tooltip,
            hoverlabel=_TOOLTIP_STYLE,
            **_LABEL_STYLE,
        )
    return _Box(edge + side * width / 2, middle, width, height)


def _to_name(points: pd.DataFrame, selected: int | None) -> list[int]:
    """The selected code's cluster alone; or else that of the commonest CKD code, and then the largest."""
    clustered = points[points.cluster > 0]
    if selected is not None:
        return list(clustered.cluster[clustered.index == selected])
    kidney = clustered.cluster[np.array(list(map(is_ckd, clustered.system, clustered.code)), dtype=bool)]
    return list(dict.fromkeys([*kidney.head(1), *range(1, points.cluster.max() + 1)]))[: 2 * _NAMED_CLUSTERS]


def _name_clusters(
    figure: go.Figure,
    points: pd.DataFrame,
    table: pd.DataFrame,
    taken: list[_Box],
    colouring: CodeColouring,
    shows_clusters: bool,
    character: float,
) -> None:
    """Name the table's clusters in order, each on a leader line, passing over any whose name has no room."""
    anchors = [_heart(points.loc[points.cluster == cluster, ["x", "y"]]) for cluster in table.index]
    labels, marks = list(taken), [_Box(points.x[row], points.y[row], 0.03, 0.06) for row in anchors[:_NAMED_CLUSTERS]]
    coloured = points.loc[points.cluster > 0, ["x", "y"]].to_numpy()
    for cluster, row in zip(table.index, anchors, strict=True):
        if len(labels) - len(taken) == _NAMED_CLUSTERS:
            break
        lines = textwrap.wrap(table["name"][cluster], 26, max_lines=2, placeholder="…")
        width, height = (max(map(len, lines)) + 2) * character, (len(lines) + 0.5) * _LINE
        if box := _room(_Box(points.x[row], points.y[row], width, height), labels, marks, coloured):
            labels.append(box)
            leader = np.linspace((points.x[row], points.y[row]), (box.x, box.y), _LEADER_STEPS)
            marks += [_Box(x, y, 0.005, 0.01) for x, y in leader]
            colour = colouring.colours[points.shade[row]] if shows_clusters else GREY
            figure.add_annotation(
                name="\n".join(lines),
                text="<br>".join(map(plain, lines)),
                x=points.x[row],
                y=points.y[row],
                ax=box.x,
                ay=box.y,
                axref="x",
                ayref="y",
                arrowcolor=colour,
                arrowwidth=1.2,
                bordercolor=colour,
                borderwidth=1.5,
                hovertext=_about_cluster(table, cluster, colouring),
                hoverlabel=_TOOLTIP_STYLE,
                **_LABEL_STYLE,
            )


def _heart(members: pd.DataFrame) -> int:
    """The row where a cluster is densest. It can lie in several pieces, with its centre in the gap between them."""
    distances, _ = KDTree(members).query(members, [min(max(len(members) // 3, 2), 50)])
    return int(members.index[distances.argmin()])


def _room(wanted: _Box, labels: list[_Box], marks: list[_Box], points: FloatArray) -> _Box | None:
    """The place for a label that is nearest to the one wanted and hides the fewest points.

    It covers no other label and no mark, and its leader line crosses no label.
    """
    steps = np.linspace(-1, 1, 35)
    x, y = (each.ravel() for each in np.meshgrid(wanted.x + 0.25 * steps, wanted.y + 0.45 * steps))
    reach_x, reach_y = wanted.width / 2, wanted.height / 2
    free = (abs(x - 0.5) < 0.5 - reach_x) & (abs(y - 0.5) < 0.5 - reach_y)
    for box in (*labels, *marks):
        free &= ~box.meets(x, y, wanted.width, wanted.height)
    leaders = np.linspace(wanted.x, x, _LEADER_STEPS), np.linspace(wanted.y, y, _LEADER_STEPS)
    for box in labels:
        free &= ~box.meets(*leaders).any(axis=0)
    if not free.any():
        return None
    x, y, reach = x[free], y[free], np.array([reach_x, reach_y])
    hidden = KDTree(points / reach).query_ball_point(np.c_[x, y] / reach, 1, p=np.inf, return_length=True)
    # The plot is about twice as wide as it is high.
    best = np.argmin(np.hypot(2 * (x - wanted.x), y - wanted.y) + 2 * np.sqrt(hidden / len(points)))
    return _Box(x[best], y[best], wanted.width, wanted.height)


@lru_cache(maxsize=32_768)
def _tooltip_lines(text: str) -> str:
    return wrapped(text, _TOOLTIP_CHARACTERS) if len(text) > _TOOLTIP_CHARACTERS else plain(text)

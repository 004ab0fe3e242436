"""Disease clusters: a forest plot of hazard ratios, and how the codes of one cluster join up."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts.layout import DOTTED, WHISKERS, error_bars, row_axis, tooltips
from ckd_core.charts.theme import BLUE, GREY, LOWERS, RAISES, shortened, titled
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.naming import code_labels
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE, ratio_text

HOW_TO_READ = (
    "Right of the dotted line, patients with the cluster had the outcome sooner. A filled point is unlikely to be "
    "chance, even among so many clusters (q < 0.05). A hollow one may well be."
)
TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
_ROW_PIXELS = 22


def forest_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The estimable rows of `hazard_ratios`, highest first, with a `colour` and a `text` that ends in any `remark`."""
    rows = table.dropna(subset="hazard_ratio").sort_values("hazard_ratio", ascending=False).reset_index(drop=True)
    ratios = map(ratio_text, rows.hazard_ratio, rows.low, rows.high)
    remarks = rows.get("remark", [""] * len(rows))
    return rows.assign(
        text=[", ".join(filter(None, both)) for both in zip(ratios, remarks, strict=True)],
        colour=np.where(rows.q >= FALSE_DISCOVERY_RATE, GREY, np.where(rows.hazard_ratio > 1, RAISES, LOWERS)),
    )


def forest_plot(table: pd.DataFrame, title: str, subtitle: str = "") -> go.Figure:
    rows = forest_rows(table)
    figure = go.Figure()
    for colour, part in rows.groupby("colour"):
        figure.add_scatter(
            x=part.hazard_ratio,
            y=part.index,
            error_x=error_bars(part.hazard_ratio, part.low, part.high) | WHISKERS | {"color": colour, "width": 0},
            mode="markers",
            marker={"color": colour, "size": 9, "symbol": "circle-open" if colour == GREY else "circle"},
            **tooltips(f"{row.label}: {row.text}, {row.events:,} events" for _, row in part.iterrows()),
        )
    # An axis is drawn only if a trace uses it.
    figure.add_scatter(x=[1], y=[0], yaxis="y2", mode="markers", marker_opacity=0, hoverinfo="skip")
    figure.add_vline(1, line=DOTTED)
    names = [shortened(label, 64) + " " for label in rows.label]
    figure.update_layout(
        xaxis={"title": "Hazard ratio (log scale)", "type": "log", "tickvals": TICKS, "showgrid": True},
        yaxis={**row_axis(names, above=0.7), "fixedrange": True},
        yaxis2={**row_axis(rows.text, above=0.7), "fixedrange": True, "overlaying": "y", "side": "right"},
        showlegend=False,
    )
    left_out = f"; {len(table) - len(rows)} not estimable" if len(rows) < len(table) else ""
    subtitle = f"{subtitle}\nBars are 95% intervals{left_out}".strip()
    return titled(figure, title, subtitle, height=175 + _ROW_PIXELS * len(rows))


_MOST_CODES = 40


def dendrogram(embedding: Embedding, k: int, cluster: int, counts: pd.Series | None = None) -> go.Figure:
    """The cluster's branch of the stored tree, at true heights.

    A large cluster shows its commonest codes: by their `counts`, else by the map's records.
    """
    members = embedding.codes[embedding.clusters(k) == cluster]
    shown = members.loc[(members.records if counts is None else counts).nlargest(_MOST_CODES).index]
    merges = list(enumerate(embedding.tree.linkage.tolist(), start=len(embedding.codes)))

    leaves = {row: [row] for row in shown.index}
    for node, (left, right, _, _) in merges:
        leaves[node] = leaves.pop(int(left), []) + leaves.pop(int(right), [])
    order = leaves[merges[-1][0]]

    tips = {row: (0.0, float(place)) for place, row in enumerate(order)}
    xs: list[float] = []
    ys: list[float] = []
    for node, (left, right, distance, _) in merges:
        match [tips.pop(int(side)) for side in (left, right) if int(side) in tips]:
            case [tip]:
                tips[node] = tip
            case [(x0, y0), (x1, y1)]:
                xs += [x0, distance, distance, x1, np.nan]
                ys += [y0, y0, y1, y1, np.nan]
                tips[node] = (distance, (y0 + y1) / 2)

    labels = code_labels(shown.loc[order])
    figure = go.Figure(go.Scatter(x=xs, y=ys, mode="lines", line_color=BLUE, hovertemplate="%{x:.2f}<extra></extra>"))
    figure.update_xaxes(title="How unlike they are (mean cosine distance)", rangemode="tozero")
    figure.update_yaxes(row_axis([shortened(label, 56) for label in labels]))
    count = f"{len(members):,} code{'s' if len(members) > 1 else ''}"
    subtitle = f"The {len(shown)} commonest of {count}" if len(shown) < len(members) else count
    return titled(figure, f"Dendrogram of cluster {cluster}", subtitle, 150 + 19 * len(order))

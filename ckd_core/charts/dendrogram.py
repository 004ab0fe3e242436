"""How the codes of one cluster join up."""

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.layout import row_axis
from ckd_core.charts.theme import BLUE, shortened, titled
from ckd_core.embeddings.embedding import Embedding, code_label

_MOST_CODES = 40


def dendrogram(embedding: Embedding, k: int, cluster: int) -> go.Figure:
    """The cluster's branch of the stored tree. A large cluster shows its commonest codes, joined at true heights."""
    members = embedding.codes[embedding.clusters(k) == cluster]
    shown = members.nlargest(_MOST_CODES, "records")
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

    labels = [code_label(shown.code[row], shown.description[row]) for row in order]
    figure = go.Figure(go.Scatter(x=xs, y=ys, mode="lines", line_color=BLUE, hovertemplate="%{x:.2f}<extra></extra>"))
    figure.update_xaxes(title="Mean cosine distance at which groups join", rangemode="tozero")
    figure.update_yaxes(row_axis([shortened(label, 56) for label in labels]))
    count = f"{len(members):,} code{'s' if len(members) > 1 else ''}"
    subtitle = f"The {len(shown)} commonest of {count}" if len(shown) < len(members) else count
    return titled(figure, f"Dendrogram of cluster {cluster}", subtitle, 150 + 19 * len(order))

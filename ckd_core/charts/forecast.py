"""Expected cases in each group."""

from collections.abc import Mapping

import plotly.graph_objects as go

from ckd_core.charts.theme import BLUE, GREY, plain, titled
from ckd_core.planning.forecast import Expected


def expected_by_group(groups: Mapping[str, Expected], title: str, subtitle: str) -> go.Figure:
    """Only whole numbers go into the figure, since its data travel with it."""
    counts = [round(each.count) for each in groups.values()]
    bars = go.Bar(
        x=counts,
        y=[plain(name) for name in groups],
        orientation="h",
        marker_color=BLUE,
        error_x={
            "array": [max(each.high - count, 0) for each, count in zip(groups.values(), counts, strict=True)],
            "arrayminus": [max(count - each.low, 0) for each, count in zip(groups.values(), counts, strict=True)],
            "color": GREY,
        },
        hovertemplate="%{y}: %{x:,}<extra></extra>",
    )
    figure = go.Figure(bars).update_xaxes(title="Expected new cases", rangemode="tozero")
    figure.update_yaxes(type="category", autorange="reversed")
    return titled(figure, title, subtitle, height=150 + 30 * len(groups))

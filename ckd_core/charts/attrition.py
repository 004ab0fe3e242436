"""How a study's rules narrow a population to its cohort."""

from collections.abc import Sequence
from typing import Protocol

import plotly.graph_objects as go

from ckd_core.charts.theme import BLUE, GREY, patient_count, titled, translucent, wrapped


class AttritionStep(Protocol):
    @property
    def rule(self) -> str: ...
    @property
    def removed(self) -> int: ...
    @property
    def remaining(self) -> int: ...


def attrition(steps: Sequence[AttritionStep]) -> go.Figure:
    """A bar for each rule, from the top. The first step is the whole population."""
    rows, labels = list(range(len(steps))), [wrapped(step.rule, 46) for step in steps]
    bar = {"orientation": "h", "y": rows, "width": 0.62, "hovertemplate": "%{x:,}"}
    figure = go.Figure()
    figure.add_bar(name="Remaining", x=[step.remaining for step in steps], marker_color=BLUE, **bar)
    figure.add_bar(name="Removed", x=[step.removed for step in steps], marker_color=translucent(GREY, 0.5), **bar)
    for row, step in enumerate(steps):
        removed = f" (−{step.removed:,})" if step.removed else " (none removed)" if row else ""
        text = f"<b>{step.remaining:,}</b>{removed}"
        figure.add_annotation(x=step.remaining + step.removed, y=row, text=text, xanchor="left", showarrow=False)
    everyone = steps[0].remaining
    figure.update_xaxes(title="Patients", range=[0, 1.45 * max(everyone, 5)], tickformat=",d", nticks=5)
    figure.update_yaxes(
        tickvals=rows,
        ticktext=labels,
        range=[len(steps) - 0.5, -0.5],
        ticklabelstandoff=6,
        showgrid=False,
        zeroline=False,
    )
    legend = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom", "traceorder": "normal"}
    figure.update_layout(barmode="stack", legend=legend)
    row_pixels = 24 + 16 * max(label.count("<br>") + 1 for label in labels)
    subtitle = f"{steps[-1].remaining:,} of {patient_count(everyone)} meet every rule"
    return titled(figure, "From population to cohort", subtitle, height=130 + row_pixels * len(steps))

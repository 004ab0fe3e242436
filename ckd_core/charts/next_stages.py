"""One patient's risk of each lower eGFR threshold, by horizon."""

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.theme import titled
from ckd_core.explain.stages import NextStages
from ckd_core.tiers.policy import percent

# Light enough for dark text in either theme.
_SHADES = ["#F1F5F7", "#DC8DB5"]
_STAGES = {90: "G2", 60: "G3a", 45: "G3b", 30: "G4", 15: "G5"}


def stage_grid(found: NextStages) -> go.Figure:
    figure = go.Figure(
        go.Heatmap(
            x=[horizon.label for horizon in found.horizons],
            y=[f"<b>{_STAGES.get(each, '')}</b> under {each}" for each in found.thresholds],
            z=np.sqrt(np.nan_to_num(found.risks)),
            zmin=0,
            zmax=1,
            colorscale=_SHADES,
            text=[["–" if np.isnan(risk) else percent(risk) for risk in row] for row in found.risks],
            texttemplate="%{text}",
            textfont={"size": 14, "color": "#14181F"},
            xgap=3,
            ygap=3,
            showscale=False,
            hoverinfo="skip",
        )
    )
    figure.update_xaxes(title="Within", type="category", showgrid=False, fixedrange=True)
    figure.update_yaxes(title="eGFR", type="category", showgrid=False, fixedrange=True, autorange="reversed")
    subtitle = f"This patient, whose latest eGFR is {found.egfr:.0f} mL/min/1.73 m²"
    return titled(figure, "Chance of reaching each next stage", subtitle, height=140 + 46 * len(found.thresholds))

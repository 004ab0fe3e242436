"""KDIGO's grid of eGFR against albuminuria, with the number of patients in each cell."""

import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts.theme import patient_count, titled
from ckd_core.clinical.staging import A_RANGES_MG_G, G_RANGES, KDIGO_RISK

_UNKNOWN = "unknown"
# The guideline's green, yellow, orange and red, light enough for dark text in either theme.
_COLOURS = {
    "low": "#8CCB8C",
    "moderate": "#F7E463",
    "high": "#F5A94E",
    "very high": "#EE6F66",
    _UNKNOWN: "#C9CDD3",
}


def kdigo_grid(counts: pd.DataFrame) -> go.Figure:
    """Draw `kdigo_counts`. Each cell names its risk, since red and green look alike to some readers."""
    words = list(_COLOURS)
    risks = [[KDIGO_RISK.get((g, a), _UNKNOWN) for a in counts.columns] for g in counts.index]
    figure = go.Figure(
        go.Heatmap(
            x=[f"<b>{a}</b><br>{A_RANGES_MG_G.get(a, 'or no category')}" for a in counts.columns],
            y=[f"<b>{g}</b> {G_RANGES[g]}" for g in counts.index],
            z=[[words.index(risk) for risk in row] for row in risks],
            zmin=0,
            zmax=len(words) - 1,
            colorscale=list(_COLOURS.values()),
            text=[
                [
                    f"<b>{count:,}</b>" + ("" if risk == _UNKNOWN else f"<br>{risk}")
                    for count, risk in zip(sizes, row, strict=True)
                ]
                for sizes, row in zip(counts.to_numpy(), risks, strict=True)
            ],
            texttemplate="%{text}",
            textfont={"color": "#14181F", "size": 13},
            xgap=3,
            ygap=3,
            showscale=False,
            hoverinfo="skip",
        )
    )
    figure.update_xaxes(
        title="Urine ACR, mg/g (in mg/mmol, the limits are 3 and 30)", showgrid=False, fixedrange=True, tickangle=0
    )
    figure.update_yaxes(title="eGFR (mL/min/1.73 m²)", showgrid=False, fixedrange=True, autorange="reversed")
    subtitle = f"{patient_count(int(counts.to_numpy().sum()))}; colour and word give KDIGO's risk category"
    if left_out := counts.attrs.get("no_g_category"):
        subtitle += f"\nNot shown: {patient_count(left_out)} whose eGFR is missing or only a bound"
    return titled(figure, "Patients by eGFR and albuminuria", subtitle, height=440)

"""One patient's codes by month, coloured by what each did to their risk."""

import textwrap

import numpy as np
import plotly.graph_objects as go

from ckd_core.charts.theme import plain, titled
from ckd_core.explain.periods import CodesOverTime
from ckd_core.studies.horizons import DAYS_PER_YEAR

# Light enough for dark text in either theme.
_SHADES = ["#5FBDB1", "#F1F5F7", "#D473A4"]


def code_heat_map(found: CodesOverTime) -> go.Figure:
    codes, periods = found.counts.shape
    months = 12 * found.window_days / DAYS_PER_YEAR / periods
    reach = float(np.abs(found.contributions).max()) or 1.0
    figure = go.Figure(
        go.Heatmap(
            x=(np.arange(periods) + 0.5) * months,
            z=found.contributions,
            zmin=-reach,
            zmax=reach,
            colorscale=_SHADES,
            colorbar={"tickvals": [-reach, reach], "ticktext": ["Lowers", "Raises"], "thickness": 12},
            text=[[f"{count:.0f}" if count else "" for count in row] for row in found.counts],
            texttemplate="%{text}",
            textfont={"color": "#14181F"},
            customdata=[[plain(label)] * periods for label in found.labels],
            hovertemplate="%{customdata}<br>%{z:+.3f} in log odds<extra></extra>",
            xgap=2,
            ygap=2,
        )
    )
    figure.update_xaxes(title="Months ago", autorange="reversed", dtick=3, showgrid=False, zeroline=False)
    labels = [plain(textwrap.shorten(label, 44, placeholder="…")) for label in found.labels]
    figure.update_yaxes(
        tickvals=list(range(codes)), ticktext=labels, autorange="reversed", showgrid=False, zeroline=False
    )
    subtitle = "This patient's diagnoses and drugs that matter most; a number counts days with a record"
    return titled(figure, "When each record moved the risk", subtitle, height=150 + 26 * codes)

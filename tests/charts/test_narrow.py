import html
import re

import pandas as pd
import plotly.graph_objects as go

from ckd_core.charts.clusters import forest_plot
from ckd_core.charts.narrow import narrowed
from ckd_core.charts.theme import titled

NAME = "Atherosclerotic <b>heart</b> disease of native coronary artery"
TITLE = "Kidney failure within 5 years, with and without each cluster"
RATIOS = pd.DataFrame(
    {"label": [NAME, "Gout"], "hazard_ratio": [2, 0.5], "low": [1.5, 0.2], "high": [3, 1.1], "q": 0.01, "events": 20}
)


def lines(markup):
    return [html.unescape(re.sub("<[^>]*>", "", line)) for line in markup.split("<br>")]


def test_on_a_phone_each_row_of_a_forest_plot_has_its_whole_name_and_ratio_above_it():
    wide = forest_plot(RATIOS, TITLE)
    layout = narrowed(wide).layout
    assert {label.y: " ".join(lines(label.text)) for label in layout.annotations} == {
        0: f"{NAME}: 2.00 (1.50 to 3.00)",
        1: "Gout: 0.50 (0.20 to 1.10)",
    }
    assert (layout.yaxis.showticklabels, layout.yaxis2.showticklabels) == (False, False)
    assert " ".join(lines(layout.title.text)) == f"{TITLE} Bars are 95% intervals"
    assert max(len(line) for each in (layout.title, *layout.annotations) for line in lines(each.text)) <= 54
    assert not wide.layout.annotations, "the figure may be a cached one, which a wide screen shares"


def test_on_a_phone_a_legend_goes_under_the_chart_and_takes_none_of_its_height():
    wide = titled(go.Figure([go.Scatter(y=[1], name=f"A model with a long name, number {n}") for n in range(4)]), "ROC")
    layout = narrowed(wide).layout
    assert (layout.legend.orientation, layout.legend.yref, layout.legend.y) == ("h", "container", 0)
    assert layout.height >= wide.layout.height + 4 * 19

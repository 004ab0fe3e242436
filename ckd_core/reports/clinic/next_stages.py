"""The grid of one patient's next stages, with how to read it."""

import numpy as np

from ckd_core.charts.next_stages import stage_grid
from ckd_core.explain.stages import NextStages
from ckd_core.reports.document import Chart, Section, Text
from ckd_core.reports.wording import SYNTHETIC

_TITLE = "Next stages"


def next_stages_section(found: NextStages) -> Section:
    if found.why_none or np.isnan(found.risks).all():
        why = found.why_none or "Too few patients like this one reached a lower stage"
        return Section(
            _TITLE, (Text(f"The models of '{found.source}' give no risks here. {why}. This does not mean low risk."),)
        )
    how = (
        f"Each cell is a separate model, from '{found.source}', so the grid takes running maxima: risk never falls "
        "with time, and a lower threshold is never likelier than a higher one."
    )
    if np.isnan(found.risks).any():
        how += " A dash marks a cell with too few events to learn from."
    if found.synthetic:
        how += f" {SYNTHETIC}"
    return Section(_TITLE, (Chart(stage_grid(found), how),))

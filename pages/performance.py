"""How well the chosen model's risks matched what happened."""

import streamlit as st

from ckd_core.charts.performance import calibration
from ckd_core.reports.performance import HOW_TO_READ, performance_table
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.workflows import performance
from pages.widgets import selection
from pages.widgets.text import plain, show, table
from pages.widgets.tiers import not_scored_note, provenance

st.title("Performance")
view = selection.require_view()
provenance(view)
if why := view.predictions.why_no_outcomes:
    selection.dead_end(f"Performance cannot be measured. {why}", "upload", "Upload a cohort with outcomes")

table(performance_table("Horizon", {horizon.label: figures for horizon, figures in performance.evaluate(view).items()}))
st.caption(plain(f"{HOW_TO_READ} {SYNTHETIC * view.dataset.synthetic}"))
show(
    calibration(performance.calibration(view), view.model.outcome, view.horizon),
    "Each point is a group of patients with similar risks. On the diagonal, predicted and observed risks agree.",
)
not_scored_note(view)

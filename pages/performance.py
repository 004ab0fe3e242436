"""How well the chosen model's risks matched what happened."""

import streamlit as st

from ckd_core.charts.performance import calibration
from ckd_core.reports import run_sections, sections
from ckd_core.reports.performance import HOW_TO_READ, performance_table
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.workflows import performance, reporting
from pages.widgets import selection
from pages.widgets.text import open_tab, section, show, table
from pages.widgets.tiers import not_scored_note, provenance

ANALYSES = {
    "Subgroups": sections.subgroups,
    "By cutoff": sections.accuracy_by_cutoff,
    "Misses and false alarms": sections.errors,
}

st.title("Performance")
view = selection.require_view()
provenance(view, view.judged)
if why := view.judged.why_no_outcomes:
    selection.dead_end(f"Performance cannot be measured. {why}", "upload", "Upload a cohort with outcomes")

later = performance.later_period(view)
tab = open_tab(["Overall", *ANALYSES, *["The later period"] * bool(later)], "performance")
if tab == "Overall":
    table(performance_table("Horizon", {horizon.label: each for horizon, each in performance.evaluate(view).items()}))
    st.caption(HOW_TO_READ)
    show(
        calibration(performance.calibration(view), view.model.outcome, view.horizon),
        "Each point is a group of patients with similar risks. On the diagonal, predicted and observed risks agree.",
    )
    not_scored_note(view.judged)
elif tab in ANALYSES:
    section(reporting.analyse(view, ANALYSES[tab]))
elif later:
    section(run_sections.later_section(later))
if view.dataset.synthetic:
    st.caption(SYNTHETIC)

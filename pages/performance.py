"""How well the chosen model's risks matched what happened, and what drives them."""

import streamlit as st

from ckd_core.charts.drivers import beeswarm, dependence, importance
from ckd_core.reports.models import accuracy, risk_tiers, runs
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.scoring.care import shows_si_units
from ckd_core.scoring.preparing import Needed
from ckd_core.scoring.view import View
from ckd_core.workflows.models import performance
from ckd_core.workflows.models.performance import drivers_of
from ckd_core.workflows.research import reporting
from pages.widgets import selection
from pages.widgets.population.tiers import UPLOAD_OUTCOMES, not_scored_note, provenance
from pages.widgets.text import open_tab, plain, section, show, warn

MEASURES = {
    "Calibration": performance.calibration,
    "Decision curves": performance.decisions,
    "Other models": performance.against_other_models,
}
ANALYSES = {
    "Subgroups": accuracy.subgroups,
    "By cutoff": risk_tiers.accuracy_by_cutoff,
    "Misses and false alarms": risk_tiers.errors,
}


def risk_drivers(view: View) -> None:
    with st.spinner("Explaining a sample of patients"):
        drivers = drivers_of(view)
    left, right = st.columns(2)
    with left:
        show(importance(drivers), "A longer bar means that the factor moves risks more, on average.")
    if not len(drivers.values):
        right.caption("Only clinicians and researchers can see the charts that have a dot for each patient.")
        return
    with right:
        show(
            beeswarm(drivers),
            "Each dot is a patient. Right of zero, the factor raises their risk. A grey dot has no recorded value.",
        )
    labels = [feature.label for feature in drivers.features]
    place = st.selectbox("Look at one factor", range(len(labels)), format_func=labels.__getitem__, width=350)
    show(
        dependence(drivers, place, shows_si_units(view.actor, view.dataset)),
        "Each dot is a patient. Above zero, their value raises their risk. These are associations, not causes.",
    )


def who_was_checked(view: View) -> None:
    not_scored_note(view.past or view.today)
    if note := performance.in_training_note(view):
        st.caption(note)


def on_another_dataset(view: View) -> None:
    if not (others := performance.other_datasets(view)):
        why = f"To check this model on other patients, load a second dataset that records {view.model.outcome}."
        if view.model.synthetic:
            why = "This model was trained on synthetic data, so it cannot be checked on real patients."
        selection.dead_end(why, "upload", UPLOAD_OUTCOMES)
    if name := st.selectbox("Validate on", list(others), index=None, placeholder="Choose a dataset"):
        st.write(plain(f"The model is used on '{name}' as it stands. It learns nothing from these patients."))
        if others[name].dataset.synthetic and not view.dataset.synthetic:
            warn(SYNTHETIC)
        for each in performance.accuracy_sections(others[name]):
            st.header(each.title)
            section(each)
        who_was_checked(others[name])


st.title("Performance")
view = selection.require_view(Needed.PAST)
provenance(view, view.past or view.today)
why_not, later = performance.why_unmeasurable(view), performance.later_period(view)
tabs = ["Overall", "Risk drivers"]
if not why_not:
    tabs += [*MEASURES, *ANALYSES, *(["The later period"] if later else []), "Another dataset"]

tab = open_tab(tabs, "performance")
if tab == "Risk drivers":
    risk_drivers(view)
elif why_not:
    selection.dead_end(f"Performance cannot be measured. {why_not}", "upload", UPLOAD_OUTCOMES)
elif tab == "Overall":
    section(performance.accuracy(view))
    who_was_checked(view)
elif tab in MEASURES:
    section(MEASURES[tab](view))
elif tab in ANALYSES:
    section(reporting.analyse(view, ANALYSES[tab]))
elif later and tab == "The later period":
    section(runs.later_section(later))
else:
    on_another_dataset(view)
if view.dataset.synthetic:
    st.caption(SYNTHETIC)

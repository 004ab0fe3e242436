"""Today's picture: who is urgent, what changed, how fresh the data are, the tiers and the gaps in care."""

from html import escape

import streamlit as st

from ckd_core.access.actors import HOW_TO_GET_IN, Permission
from ckd_core.care.rules import Urgency
from ckd_core.ingest.cells import counted
from ckd_core.reports.clinic.worklist import data_age
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.scoring.preparing import Needed, prepare_quality
from ckd_core.scoring.quality import quality_of
from ckd_core.workflows.clinic import today
from ckd_core.workflows.data.names import DEMO
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.population import cutoffs
from pages.widgets import navigation, selection
from pages.widgets.clinic.freshness import hold_notice, last_update
from pages.widgets.clinic.worklist_filters import show_gap, urgent_counts
from pages.widgets.population.tiers import provenance, tier_cards
from pages.widgets.progress import progress_bar, running, watch
from pages.widgets.text import plain, warn

PATIENTS_SHOWN, GAPS_SHOWN = 5, 4

st.title("Kidney risk today")
actor, dataset = selection.current().actor, selection.current().dataset
sees_patients = actor.may(Permission.SEE_PATIENTS)
with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="shortcuts"):
    navigation.link("upload", "Upload your own patients" if dataset is None or dataset.synthetic else "Upload data")
    explain = st.container(width="content")
    navigation.link("tiers", "See curves by tier")
    navigation.link("cutoffs", "Choose a cutoff")
    navigation.link("disease_map", "Explore the disease map")
last_update(actor, dataset)
clinic = selection.require_clinic()
if sees_patients:
    hold_notice(actor, clinic.dataset)
    asked = clinic.view and explain.button("Explain the highest risk", icon=":material/person:", type="tertiary")
    if asked and (patient_id := today.highest_risk_patient(clinic)):
        selection.open_patient(clinic, patient_id)

left, right = st.columns([5, 3], gap="medium")
with left:
    urgent = today.who_is_urgent(clinic, PATIENTS_SHOWN)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.header("Who is urgent", width="content")
        urgent_counts(urgent.waiting)
    with st.container(gap=None, key="urgent"):
        for place, patient in enumerate(urgent.first):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
                st.html(f'<span class="urgency {patient.urgency}">{patient.urgency.capitalize()}</span>', width=75)
                # The key holds the id, so that a click counts only for the patient who was on the screen.
                if st.button(plain(patient.name), f"urgent:{place}:{patient.patient_id}", type="tertiary", width=130):
                    selection.open_patient(clinic, patient.patient_id)
                st.html(f'<div class="card-line">{escape(patient.next_action)}</div>')
    if not sees_patients:
        st.caption("Patients who need action today, within two weeks, or as routine. A clinician sees who they are.")
    else:
        if not urgent.first:
            st.write("No action is waiting for today or the next two weeks, on the results that are on record.")
        more = urgent.waiting[Urgency.TODAY] - len(urgent.first)
        navigation.link("worklist", f"Open the worklist: {more:,} more for today" if more > 0 else "Open the worklist")

with right, st.container(gap="xsmall", key="news"):
    st.header("What changed")
    age, stale = data_age(clinic.care.source.last_record_day, clinic.care.source.imported_on, clinic.is_history)
    if stale and not clinic.dataset.synthetic:
        warn(f"{age} Any newer result is missing here.")
    else:
        st.write(plain(age))
    changes = today.what_changed(clinic)
    st.write(plain(" ".join(changes.sentences)))
    if changes.open_alerts and sees_patients:
        if st.button(f"Open alerts: {changes.open_alerts:,}", icon=":material/notifications:"):
            st.session_state["wanted"] = {"worklist:alerts": True}
            navigation.go_to("worklist")
    elif changes.open_alerts:
        st.write(f"Open alerts: {changes.open_alerts:,}")

    st.header("Largest gaps in care")
    quality = quality_of(actor, clinic.dataset)
    with progress_bar() as progress:
        prepare_quality(quality, progress)
    gaps = today.largest_gaps(actor, quality, GAPS_SHOWN)
    with st.container(gap=None, key="gaps"):
        for each in gaps:
            words = f"**{counted(each.patients, 'patient')}:** {plain(each.gap.label)}"
            if not each.can_be_listed:
                st.write(words)
            elif st.button(words, f"home-gap:{each.gap.measure}", type="tertiary"):
                show_gap(each.gap)
    if not gaps:
        st.write("These data show none. Most measures need dated results, diagnoses and drugs.")
    navigation.link("quality", "See the quality of care")

st.header("Risk tiers")
view = selection.require_view(Needed.TODAY)
tier_cards(cutoffs.listed_tiers(clinic, view))
if unscored := today.count_unscored(clinic):
    st.caption(
        f"Living patients in no tier: {unscored:,}. The worklist gives each one's range of risk, or the reason. "
        "A tier is a long-term risk: urgent patients can be in any tier, or in none."
    )
provenance(view, view.today, per_patient=True)

if view.dataset.synthetic:
    own_data = "" if actor.may(Permission.IMPORT) else f" To use your own data: {HOW_TO_GET_IN}"
    st.info(f"This is the demo. {SYNTHETIC}{own_data}", icon=":material/experiment:")
    if (building := jobs.latest_job(actor, jobs.JobKind.DEMO, DEMO)) and running(building):
        watch(actor, building, "The rest of the demo is on its way")

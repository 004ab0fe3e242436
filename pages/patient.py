"""One patient: how high the risk is, why, and what to consider."""

from functools import partial

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.charts.patient import code_heat_map
from ckd_core.charts.trajectory import trajectory
from ckd_core.reports.clinic.assessment import change_section, name_of
from ckd_core.reports.clinic.patients import identity, next_stages_section
from ckd_core.scoring.preparing import Needed
from ckd_core.workflows.clinic import patients, reviews, stages
from pages.widgets import assessment as parts
from pages.widgets import navigation, selection, trust
from pages.widgets.downloads import download_file
from pages.widgets.review import review_button
from pages.widgets.text import open_tab, plain, section, show, warn
from pages.widgets.worklist_filters import next_on_list

heading = st.container(horizontal=True, vertical_alignment="center")
title = heading.empty()
title.title("Patient")
selection.require(Permission.SEE_PATIENTS)
view = selection.require_view(Needed.WORKLIST)
patient_id = selection.opened_patient(view)
assessment = patients.open_patient(view, patient_id)
reviewed = reviews.reviews_of(view.actor, view.dataset, patient_id)

title.title(plain(name_of(assessment)))
with heading:
    navigation.link("worklist", "Worklist")
    if (following := next_on_list(view, patient_id)) and st.button("Next", icon=":material/arrow_forward:"):
        selection.open_patient(view, following)
    review_button(view, patient_id, reviewed)
    if assessment.risks:
        fhir = partial(patients.fhir, view, patient_id)
        download_file(view.actor, "FHIR", "risk-assessment.json", "application/fhir+json", fhir, patient_id)
    if st.button("Print summary", icon=":material/print:", type="primary"):
        parts.print_summary(patients.printed_summary(view, patient_id))
past = view.today.are_history
when = "A past patient, as at baseline" if past else f"As of {assessment.on:%d %b %Y}"
st.caption(plain(f"{identity(assessment.facts)} · {when}"))
parts.first_screen(assessment)
if view.model.study and view.model.study.caution and assessment.risks:
    warn(view.model.study.caution)

dated = ["Results over time", "Timeline"] if view.source.dated else []
if stages.run_for(view):
    dated.append("Next stages")
tab = open_tab(["Why this risk", "Action plan", *dated, "What if", trust.QUESTION], "patient")
if tab == "Why this risk":
    parts.reasons(assessment)
    if over_time := patients.explain_over_time(view, patient_id):
        show(code_heat_map(over_time), "A row adds up to that code's bar above. A month without the code counts too.")
    if assessment.explanation and view.source.dated:
        reason = st.selectbox(
            "The records behind a reason", assessment.explanation.contributions[:30], format_func=lambda each: each.text
        )
        behind = patients.records_behind(view, patient_id, reason.feature)
        if len(behind):
            st.dataframe(behind, hide_index=True, height=min(250, 37 + 35 * len(behind)))
        else:
            st.caption("No dated record lies behind this.")
    if assessment.explanation and (change := patients.change(view, patient_id)):
        since = change_section(change, assessment.explanation.risk)
        st.header(since.title)
        section(since)
elif tab == "Action plan":
    parts.actions(assessment)
elif tab == trust.QUESTION:
    trust.answer(view)
elif tab == "Next stages":
    section(next_stages_section(stages.next_stages(view, patient_id)))
elif tab == "What if":
    parts.what_if_form(assessment, patients.inputs_of(view, patient_id), 0, f"what-if:{view.dataset.id}:{patient_id}")
elif history := patients.history(view, patient_id):
    slope = assessment.facts.get("egfr_slope")
    if tab == "Timeline":
        st.dataframe(history.timeline, hide_index=True, height=450, alt="Every record, newest first")
    elif figure := trajectory(history, None if pd.isna(slope) else slope):
        show(figure, "Lower eGFR and higher ACR are worse. Results taken in hospital reflect the acute illness.")
    else:
        st.write("This patient has no eGFR or ACR on record.")

"""One patient: what to do, how high each risk is, and why."""

from functools import partial

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.care.values import day_text
from ckd_core.charts.patient import code_heat_map
from ckd_core.charts.trajectory import trajectory
from ckd_core.reports.clinic.assessment import change_section, name_of, statuses
from ckd_core.reports.clinic.patients import identity, next_stages_section
from ckd_core.workflows.clinic import marking, patients, stages
from ckd_core.workflows.clinic.finding import former_patient
from ckd_core.workflows.clinic.marks import history_of, marks_of
from pages.widgets import navigation, selection
from pages.widgets.clinic import assessment as parts
from pages.widgets.clinic import finding, marks, trust
from pages.widgets.clinic.letters import letters_button
from pages.widgets.clinic.treatment import treatment_effects
from pages.widgets.clinic.worklist_filters import next_on_list, prepared_views
from pages.widgets.downloads import download_file
from pages.widgets.text import open_tab, plain, section, show, warn

WHY, WHAT_IF = "Why this risk", "What if"

heading = st.container(horizontal=True, vertical_alignment="center")
title = heading.empty()
title.title("Patient")
selection.require(Permission.SEE_PATIENTS)
clinic = selection.require_clinic()
patient_id = selection.opened_patient(clinic)
if patient_id is None:
    finding.search(clinic)
    selection.dead_end("No patient is open. Find one, or click one in the worklist.", "worklist", "Open the worklist")
with heading:
    navigation.link("worklist", "Worklist")
    finding.search_button(clinic, patient_id)
if former := former_patient(clinic, patient_id):
    title.title(plain(former.name))
    finding.former_patient(clinic, former)
    st.stop()
views = prepared_views(clinic)
assessment, history = patients.open_patient(clinic, patient_id), patients.history(clinic, patient_id)
explained = assessment.explained
rows, marked = clinic.patients.rows_of([patient_id]), marks_of(clinic)
tasks = marking.open_tasks(clinic, rows, marked)

title.title(plain(name_of(assessment)))
with heading:
    if (following := next_on_list(clinic, patient_id)) and st.button("Next", icon=":material/arrow_forward:"):
        selection.open_patient(clinic, following)
    marks.patient_button(clinic, patient_id, tasks, marked.last_id)
    letters_button(clinic, rows, "patient")
    if explained:
        fhir = partial(patients.fhir, clinic, patient_id)
        download_file(clinic.actor, "FHIR", "risk-assessment.json", "application/fhir+json", fhir, patient_id)
    if st.button("Print summary", icon=":material/print:", type="primary"):
        parts.print_summary(patients.printed_summary(clinic, patient_id))
with st.container(gap="xsmall"):
    when = f"As of {day_text(assessment.on)}" if assessment.on else "A past patient, as they were when follow-up began"
    flags = marks.flags(tasks, marked.labels(rows)[0])
    parts.who(f"{identity(assessment.facts)} · {when}", [*statuses(assessment), *flags])
    parts.first_screen(assessment, history, tasks)
for study in (views[each.outcome].model.study for each in explained):
    if study and study.caution:
        warn(study.caution)

given = any(each.is_given for each in assessment.risks)
tabs = ["Action plan", "History", "Results", *(["Timeline"] if history else []), *([WHY] if given else [])]
staged = next((each for each in views.values() if stages.has_stages(each, patient_id)), None)
if staged and not assessment.holds("no_risk"):
    tabs.append("Next stages")
tab = open_tab([*tabs, *([WHAT_IF, trust.QUESTION] if explained else [])], "patient")
scored = parts.choose_outcome(assessment) if tab in (WHY, WHAT_IF, trust.QUESTION) else None
view = views[scored.outcome] if scored else None
if tab == "Action plan":
    parts.actions(assessment, tasks)
    treatment_effects(clinic, assessment)
elif tab == "History":
    marks.history(history_of(clinic.actor, clinic.dataset, patient_id))
elif tab == "Results":
    parts.results(assessment, history)
    if figure := history and trajectory(history, parts.slope_of(assessment), bool(assessment.patient.in_si_units[0])):
        show(figure, "Lower eGFR and higher ACR are worse. Results taken in hospital reflect the acute illness.")
elif tab == "Timeline" and history:
    st.dataframe(history.timeline, hide_index=True, height=450, alt="Every record, newest first")
elif tab == "Next stages" and staged:
    section(next_stages_section(stages.next_stages(staged, patient_id), assessment))
elif tab == WHAT_IF and scored:
    parts.what_if_form(assessment, scored.predictions, f"what-if:{clinic.dataset.id}:{patient_id}")
elif tab == trust.QUESTION and view:
    trust.answer(view)
else:
    parts.reasons(assessment, scored)
if tab == WHY and view and scored:
    if over_time := patients.explain_over_time(view, patient_id):
        show(code_heat_map(over_time), "When each code moved the risk. Each row adds up to its bar above.")
    if view.source.dated:
        reason = st.selectbox(
            "The records behind a reason", scored.explanation.contributions[:30], format_func=lambda each: each.text
        )
        behind = patients.records_behind(view, patient_id, reason.feature)
        if len(behind):
            st.dataframe(behind, hide_index=True, height=min(250, 37 + 35 * len(behind)))
        else:
            st.caption("This comes from no dated record.")
    if change := patients.change(view, patient_id):
        since = change_section(change, scored.chosen)
        st.header(since.title)
        section(since)

"""Train models on the dataset's outcomes, and see which has earned its place."""

from functools import partial

import streamlit as st

from ckd_core.access import datasets
from ckd_core.access.actors import Permission
from ckd_core.features.columns import column_label
from ckd_core.records.dataset import Shape
from ckd_core.reports.document import Section, Table
from ckd_core.reports.models.runs import comparison_section, features_section, later_section
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.scoring import catalogue
from ckd_core.studies.files import study_toml
from ckd_core.studies.questions import population_of, question_of
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.jobs.jobs import JobKind, JobState
from ckd_core.workflows.models import model_cards, performance
from ckd_core.workflows.research import pseudonymised, reporting
from pages.widgets import navigation, selection
from pages.widgets.downloads import download, download_file
from pages.widgets.population.service import offer_service
from pages.widgets.population.tiers import UPLOAD_OUTCOMES
from pages.widgets.progress import running, watch
from pages.widgets.research.training import results, study_form, table_form
from pages.widgets.text import open_tab, plain, titled, warn

heading = titled("Studies")
actor, dataset = selection.require_patients()
if chosen := selection.current().view:
    with heading:
        label = plain(f"Card of {chosen.model.label}")
        download_file(actor, label, "model-card.html", "text/html", partial(model_cards.card_html, chosen))
held = datasets.contents(actor, dataset)
if held.outcome is None and held.shape is not Shape.RECORDS:
    why = (
        "This dataset has no outcomes, so there is nothing to train on. Load dated records, or a table that says who "
        "had the outcome and when. KFRE gives risks without training."
    )
    selection.dead_end(why, "upload", UPLOAD_OUTCOMES)

for why in catalogue.left_out(actor, dataset):
    warn(why)
runs = catalogue.runs_on(actor, dataset)
job = jobs.latest_job(actor, JobKind.TRAIN, dataset.name) or jobs.latest_job(actor, JobKind.DEMO, dataset.name)
if job and job.state is JobState.DONE and st.session_state.get("training") == job.id:
    del st.session_state["training"]
    st.session_state["just-trained"] = runs[0]
    selection.select(dataset.name, catalogue.find_model(actor, catalogue.chosen_of(runs[0])))
    st.rerun()
if job:
    watch(actor, job, "Training", until=lambda: catalogue.runs_on(actor, dataset) != runs)

form_key = f"form:{dataset.id}:{len(runs)}:{runs and runs[0].id}"
# An expander forgets that it was open when its page is left, which would hide a half-filled form.
was_open = st.session_state.get(f"kept:{form_key}:open", not runs)
form = st.expander("Train new models", expanded=was_open, on_change="rerun", key=form_key)
st.session_state[f"kept:{form_key}:open"] = form.open
if form.open:
    with form:
        by_study = held.shape is Shape.RECORDS or (
            held.diagnoses
            and st.toggle(
                "Use a study, to learn from the diagnosis codes",
                key=f"kept:by-study:{dataset.name}",
                persist_state="session",
            )
        )
        request = (study_form if by_study else table_form)(actor, dataset, running(job))
    if request:
        st.session_state["training"] = jobs.start_training(actor, request).id
        st.rerun()
if not runs:
    st.stop()

with st.container(horizontal=True, vertical_alignment="bottom"):
    # A retrospective run has no model that can be chosen, and its results must still come up once it is trained.
    wanted = st.session_state.get("just-trained"), chosen.model.run if chosen else None
    first = next((runs.index(each) for each in wanted if each and each in runs), 0)
    run = st.selectbox("Results of", runs, first, lambda run: f"{run.name}, version {run.version}", width=320)
    view = performance.evaluation_view(actor, catalogue.chosen_of(run))
    download_file(actor, "Full report", "report.html", "text/html", lambda: reporting.report_html(view))
    download_file(actor, "Model card", "model-card.html", "text/html", partial(model_cards.card_html, view))
    if study := view.model.study:
        toml = partial(study_toml, study, "It was run on synthetic data." if run.synthetic else "")
        download_file(actor, "Study file (TOML)", "study.toml", "application/toml", toml)
    offered = [each for each in catalogue.models_for(actor, dataset) if each.run == run or each.key == view.model.key]
    offered.sort(key=lambda each: each.key != view.model.key)
    if offered and st.button("See its risk tiers", icon=":material/stacked_line_chart:"):
        selection.select(dataset.name, offered[0])
        navigation.go_to("tiers")

if offered:
    with st.container(horizontal=True, vertical_alignment="center"):
        serving = next((each for each in offered if each.in_service), None)
        unchanged = "None of these models is in service, so the worklist does not use them."
        st.write(plain(f"{serving.label} is in service." if serving else unchanged))
        offer_service(actor, dataset, sorted(offered, key=lambda each: each.in_service))

card = catalogue.card_of(run)
if card.study:
    st.caption(plain(card.study.description or question_of(card.study, card.dated)))
report = reporting.stored_report(view)
tabs = {
    "Models compared": True,
    "The later period": card.later,
    "Cohort": True,
    "Features": True,
    "The whole study": report,
    "All runs": len(runs) > 1,
}
tab = open_tab([label for label, shown in tabs.items() if shown], "studies")
if tab == "Models compared":
    results(dataset, comparison_section(card.comparison, card.outcome, card.horizons, card.notes))
elif tab == "Cohort":
    if card.study:
        st.write(plain(population_of(card.study, card.dated)))
    results(dataset, reporting.training_cohort_section(view))
    if actor.may(Permission.SEE_PSEUDONYMS):
        download(
            actor,
            "Patients under pseudonyms (CSV)",
            "cohort.csv",
            partial(pseudonymised.pseudonymised_file, view),
        )
elif tab == "Features":
    st.write(plain(f"Columns used: {', '.join(map(column_label, card.predictors)) or 'none'}."))
    results(dataset, Section("Features", (*features_section(card.feature_steps).parts, *reporting.cluster_choice(run))))
elif tab == "All runs":
    results(dataset, Section(tab, (Table(reporting.runs_compared(actor, dataset)),)))
    st.caption(
        "Compare runs only where the patients, outcome and horizon are the same. "
        "For a comparison on the same patients, open Performance, then Other models."
    )
elif tab == "The whole study" and report:
    parts = {each.title: each for each in report}
    first = reporting.BEFORE_EXPERIMENTS if card.study and card.study.experiments else 0
    results(dataset, parts[st.selectbox("Part of the report", list(parts), first)])
elif card.later:
    results(dataset, later_section(card.later))
if run.synthetic:
    st.caption(SYNTHETIC)

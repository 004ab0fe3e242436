"""Upload files, settle what cannot be known from them, and see what they change and what was read."""

from functools import partial

import streamlit as st

from ckd_core.access import datasets, site
from ckd_core.access.actors import Permission
from ckd_core.ingest.importing import baseline_template
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.records.dataset import Shape
from ckd_core.workflows.data import first_patients, importing, previews, site_codes
from ckd_core.workflows.jobs import jobs
from pages.widgets import navigation, selection
from pages.widgets.data import column_roles, destination, update_preview
from pages.widgets.data.database_form import database_form
from pages.widgets.data.import_report import import_report
from pages.widgets.data.update_preview import compare
from pages.widgets.downloads import download_file
from pages.widgets.progress import remembered, running, watch
from pages.widgets.text import plain, show_error, titled, warn

heading = titled("Upload")
actor = selection.require(Permission.IMPORT)
job = jobs.find_job(actor, st.session_state["importing"]) if "importing" in st.session_state else None
if job and job.state is jobs.JobState.DONE:
    st.session_state["imported"] = job.subject
    st.session_state["uploader"] = st.session_state.pop("importing")
    st.session_state["upload:database"] = False
    selection.select(job.subject)
    st.rerun()

with heading:
    from_database = actor.may(Permission.MANAGE_DATA) and st.toggle("From a database", key="upload:database")
    download_file(actor, "Template", "baseline-template.csv", "text/csv", baseline_template, of_dataset=False)
if from_database:
    if started := database_form(actor, busy=running(job)):
        st.session_state["importing"] = started.id
        st.rerun()
    if job:
        watch(actor, job, "Importing")
    st.stop()

files = st.file_uploader(
    "Your export as it is: CSV, Excel, Parquet, SAS, SPSS, Stata or FHIR files, loose, compressed or in an archive.",
    accept_multiple_files=True,
    key=f"files:{st.session_state.get('uploader')}",
    on_change=lambda: st.session_state.pop("importing", None),
)
if job:
    watch(actor, job, "Importing")

if not files:
    dataset = selection.current().dataset
    if dataset and dataset.name == st.session_state.get("imported"):
        st.success(plain(f"Imported '{dataset.name}', version {dataset.version}."), icon=":material/check_circle:")
        if dataset.version == 1 and site.default_dataset(actor) == dataset:
            st.caption("As the site's first dataset, it is what everyone's pages open on. Datasets can change that.")
        contents = datasets.contents(actor, dataset)
        with st.container(horizontal=True):
            of_patients = contents.shape is not Shape.DISCHARGES
            # A worklist needs no model.
            if actor.may(Permission.SEE_PATIENTS) and of_patients:
                navigation.link("worklist", "Open the worklist")
            elif of_patients:
                navigation.link("tiers", "See the risks")
            if contents.outcome or contents.shape is Shape.RECORDS:
                navigation.link("studies", "Train models on its outcomes")
            if contents.diagnoses:
                navigation.link("disease_map", "Make its disease map")
            if actor.may(Permission.MANAGE_DATA) and site_codes.has_tests_to_map(actor, dataset):
                navigation.link("site_codes", "Say what the unrecognised tests are")
            if of_patients and actor.may(Permission.SET_POLICY) and site.default_dataset(actor) is None:
                navigation.link("datasets", "Make it the dataset that pages open on")
        import_report(actor, dataset)
    else:
        st.markdown(
            "**For risks, a spreadsheet needs age, sex, eGFR (or creatinine) and urine ACR.** Keep your own headers; "
            "blanks and results such as >90 are fine. Without an ACR there is still a worklist of actions.\n\n"
            "The layout is recognised from the files:\n"
            "- **One row a patient**, as clinic lists and registries come. The template shows one.\n"
            "- **One long table** of visits, lab results or discharge diagnoses.\n"
            "- **Record tables**: patients, with their dated diagnoses, procedures, drugs, labs and visits.\n"
            "- **Published formats**: OMOP, FHIR, MEDS, Synthea, MIMIC-IV and DE-SynPUF."
        )
        st.caption(
            f"A file over {st.get_option('server.maxUploadSize'):,} MB is too big for a browser. Bring it in on the "
            "computer that runs the dashboard, with `ckd import PATH --name DATASET`."
        )
    st.stop()

state = "answers:" + ":".join(file.file_id for file in files)
answers = st.session_state.setdefault(state, NO_ANSWERS)
uploads = [importing.Upload(file.name, file.getvalue()) for file in files]
if running(job):
    st.stop()

setting = (state, actor, site.region(actor))
recognised = remembered("recognised", setting, partial(previews.recognise, actor, uploads))
name, dataset, onto = destination.choose(actor, recognised, state)
reading = (setting, answers, name, dataset, onto)
draft = remembered("draft", reading, lambda _: importing.draft_uploads(actor, uploads, answers, onto, name))
proposal = draft.proposal

if draft.changes_an_answer:
    warn(f"This changes an answer that '{name}' was read with before.")
elif draft.kept:
    st.caption(plain(f"The earlier answers for '{name}' are filled in."))
for problem in proposal.problems:
    show_error(problem)
column_roles.questions(proposal, state)
column_roles.offers(draft.offers, state)
if proposal.shape is not Shape.DISCHARGES and site.region(actor) is None and actor.may(Permission.SET_POLICY):
    selection.choose_region(actor)
    st.caption(
        "Say once where your patients live. It sets the guideline, the units and the form of the Kidney Failure Risk "
        "Equation (KFRE)."
    )

unanswered, seen = any(question.answer is None for question in proposal.questions), None
if dataset and not (unanswered or proposal.problems):
    seen = recognised.preview
    if not (seen and (seen.dataset, answers) == (dataset, NO_ANSWERS) and onto == importing.extendable(actor, name)):
        seen = remembered("preview", reading, partial(previews.preview, actor, uploads, dataset, answers, onto))
    update_preview.summary(seen)

settled = not (unanswered or proposal.problems or (seen and seen.unchanged))
if settled and first_patients.may_see_first_patients(actor, proposal, onto):
    is_quick = sum(file.size for file in files) <= first_patients.QUICK_BYTES
    if is_quick or st.toggle("Show the first patients as they were understood (as slow as the import)"):
        compare(reading, partial(first_patients.first_patients, actor, uploads, name, answers, proposal, onto))

with st.container(horizontal=True, vertical_alignment="bottom"):
    column_roles.outcome_name(proposal, state)
    doubtful, blocked = bool(seen and seen.doubts), not settled
    # A press counts only for the version that was on the screen.
    label, key = "Take it all the same" if doubtful else "Import", f"import:{dataset and dataset.id}"
    if st.button(label, key, type="secondary" if doubtful else "primary", disabled=blocked):
        st.session_state["importing"] = jobs.start_import(actor, uploads, name, answers, bool(onto), doubtful).id
        st.rerun()
    if unanswered:
        st.caption("Answer the questions above first.")
    elif dataset and not blocked:
        st.caption(plain(f"It becomes version {dataset.version + 1}. Marks are kept, and Datasets can undo it."))
if seen:
    update_preview.patients(actor, seen)
column_roles.roles(proposal, state)

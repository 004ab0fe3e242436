"""Upload files, settle what cannot be known from them, and see what was read."""

import streamlit as st

from ckd_core.access import datasets, site
from ckd_core.access.actors import Permission
from ckd_core.ingest.importing import baseline_template
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.records.dataset import Shape
from ckd_core.workflows.data import importing
from ckd_core.workflows.jobs import jobs
from pages.widgets import column_roles, navigation, selection
from pages.widgets.downloads import download_file
from pages.widgets.import_report import import_report
from pages.widgets.progress import running, watch
from pages.widgets.text import plain, show_error, titled, warn

heading = titled("Upload")
actor = selection.require(Permission.IMPORT)
with heading:
    download_file(actor, "Template", "baseline-template.csv", "text/csv", baseline_template, of_dataset=False)

job = jobs.find_job(actor, st.session_state["importing"]) if "importing" in st.session_state else None
if job and job.state is jobs.JobState.DONE:
    st.session_state["imported"] = job.subject
    st.session_state["uploader"] = st.session_state.pop("importing")
    selection.select(job.subject)
    st.rerun()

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
            if selection.current().view:
                navigation.link("worklist" if actor.may(Permission.SEE_PATIENTS) else "tiers", "See the risks")
            if contents.outcome or contents.shape is Shape.RECORDS:
                navigation.link("studies", "Train models on its outcomes")
            if contents.diagnoses:
                navigation.link("disease_map", "Make its disease map")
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

# The name comes first, since files that add to a dataset are read differently: they need no table of patients.
with st.container(horizontal=True, vertical_alignment="bottom"):
    name = st.text_input(
        "Dataset name",
        importing.suggested_name(uploads),
        width=260,
        help="An existing name gets a new version.",
    )
    onto = importing.extendable(actor, name) if actor.may(Permission.MANAGE_DATA) else None
    if onto:
        adding = st.radio(
            "This dataset exists",
            (True, False),
            format_func=lambda add: "Add to it" if add else "Replace it",
            horizontal=True,
            help="Adding keeps the earlier records, without duplicates. Replacing keeps only these files.",
        )
        onto = onto if adding else None

reading = (state, answers, onto, importing.newest_version(actor, name))
if st.session_state.get("draft", [None])[0] != reading:
    with st.spinner("Reading the file"):
        st.session_state["draft"] = (reading, importing.draft_uploads(actor, uploads, answers, onto, name))
draft: importing.Draft = st.session_state["draft"][1]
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
    st.caption("The Kidney Failure Risk Equation (KFRE) is calibrated by region. Say once where your patients live.")

with st.container(horizontal=True, vertical_alignment="bottom"):
    column_roles.outcome_name(proposal, state)
    unanswered = any(question.answer is None for question in proposal.questions)
    if st.button("Import", type="primary", disabled=unanswered or bool(proposal.problems) or running(job)):
        st.session_state["importing"] = jobs.start_import(actor, uploads, name, answers, add=bool(onto)).id
        st.rerun()
    if unanswered:
        st.caption("Answer the questions above first.")
column_roles.roles(proposal, state)

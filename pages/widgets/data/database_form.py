"""Set a dataset up to come from the database that the server's environment names, or fetch from it now."""

import streamlit as st
import tomli_w

from ckd_core.access.actors import Actor
from ckd_core.errors import Refused
from ckd_core.ingest.database.source import LOOK_BACK_DAYS, PASSWORD_VARIABLE, DatabaseSource, read_queries
from ckd_core.workflows.data import importing, sources
from ckd_core.workflows.data.typed_answers import typed_answers
from ckd_core.workflows.jobs import jobs
from pages.widgets.numbers import count_field
from pages.widgets.text import plain, show_error

_EXAMPLE = 'patients = "SELECT mrn AS patient_id, dob AS birth_date, sex FROM registry"\nlabs = "SELECT ..."'


def database_form(actor: Actor, busy: bool) -> jobs.Job | None:
    """Gives the job that it has just started."""
    if (url := sources.offered_url(actor)) is None:
        st.info(
            f"Name the database where the dashboard is started: set `{sources.URL_VARIABLE}`, such as "
            f"`postgresql://reader@db/hospital`, and `{PASSWORD_VARIABLE}`, and start it again. "
            "This page connects to no other, so that nobody can send the password elsewhere.",
            icon=":material/database:",
        )
        return None
    st.caption(plain(f"OMOP or record tables are read from {url}. Nothing there is changed."))
    row = st.container(horizontal=True, vertical_alignment="bottom")
    name = row.text_input("Dataset name", width=260)
    dataset = importing.newest_version(actor, name)
    kept = (sources.source_of(actor, dataset) if dataset else None) or DatabaseSource()
    schema, toml = "", ""
    if row.radio("Read", ("A schema", "Named queries"), int(bool(kept.queries)), horizontal=True) == "A schema":
        schema = row.text_input("Schema", kept.schema or "", placeholder="The user's default", width=260)
    else:
        written = tomli_w.dumps(dict(kept.queries or {}), multiline_strings=True)
        toml = st.text_area("Queries, each after the name of its table", written, placeholder=_EXAMPLE) or " "
    with st.expander("Changed rows, and answers about columns"), st.container(horizontal=True):
        changed = st.text_input("Column of a row's last change", kept.changed_column or "", placeholder="updated_at")
        days = count_field("Newest days to fetch again", kept.look_back_days or LOOK_BACK_DAYS, 1, 36_500)
        column = st.text_area("Columns (--column), one a line", placeholder="date=TAKEN_ON")
        answer = st.text_area("Answers (--answer), one a line", placeholder="acr_unit=mg/g")
    with st.container(horizontal=True, vertical_alignment="center"):
        pressed = st.button("Update" if dataset else "Import", type="primary", disabled=busy)
        full = dataset is not None and st.checkbox("Fetch every row again (--full)")
        accept = dataset is not None and st.checkbox("Take it even if doubtful (--accept)")
    if dataset:
        st.caption(plain(f"This updates '{dataset.name}', which will then come from this database."))
    st.caption("To keep it fresh, have cron run `ckd update --name DATASET` every night.")
    if pressed:
        try:
            source = DatabaseSource(url, schema, read_queries(toml) if toml else None, changed, days)
            return jobs.start_fetch(actor, source, name, typed_answers(_lines(column), _lines(answer)), accept, full)
        except Refused as refusal:
            show_error(refusal)
    return None


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]

"""Who did what, and when."""

import math

import pandas as pd
import streamlit as st

from ckd_core.ingest.cells import counted
from ckd_core.reports.spreadsheet import csv_bytes
from ckd_core.workflows.actors import Action, Permission
from ckd_core.workflows.audit import Search, search_log
from pages.widgets import selection
from pages.widgets.downloads import download_file

PAGE_SIZE = 50
HEADERS = {"actor": "Who", "action": "Action", "detail": "Detail", "dataset": "Dataset", "patient": "Patient"}

heading = st.container(horizontal=True, vertical_alignment="center")
heading.title("Audit log")
actor = selection.require(Permission.MANAGE_PEOPLE)

with st.container(horizontal=True, vertical_alignment="bottom"):
    search = Search(
        st.text_input("Search", placeholder="Person, dataset or detail", icon=":material/search:", width=240),
        tuple(st.multiselect("Action", list(Action), placeholder="Any")),
        st.date_input("From", None, format="YYYY-MM-DD", width=135),
        st.date_input("To", None, format="YYYY-MM-DD", width=135),
    )
    patient_id = st.text_input(
        "Patient id", width=150, help="The log holds a pseudonym for each patient. Type a whole id to find theirs."
    )

count, _ = search_log(actor, search, patient_id, limit=0)
if not count:
    backwards = search.first_day and search.last_day and search.first_day > search.last_day
    st.info("From is later than To." if backwards else "No entry matches. Clear a filter.", icon=":material/info:")
    st.stop()
with heading:
    download_file(
        actor,
        "CSV",
        "audit-log.csv",
        "text/csv",
        lambda: csv_bytes(search_log(actor, search, patient_id)[1]),
        of_dataset=False,
    )

listing = st.container()
with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    st.caption(f"{counted(count, 'record')}, newest first. Nobody can change or remove one here.")
    page = st.pagination(math.ceil(count / PAGE_SIZE), max_visible_pages=5, key=f"audit:{hash((search, patient_id))}")

_, entries = search_log(actor, search, patient_id, PAGE_SIZE, (page - 1) * PAGE_SIZE)
shown = entries[list(HEADERS)].rename(columns=HEADERS).assign(Via=entries["via"])
shown.insert(0, "When (UTC)", pd.to_datetime(entries["at"]).dt.strftime("%Y-%m-%d %H:%M:%S"))
listing.dataframe(
    shown,
    hide_index=True,
    height=422 if len(shown) > 11 else "auto",
    column_config={"Detail": st.column_config.Column(width=300), "Patient": st.column_config.Column(width=140)},
    alt="The audit log, newest first",
)

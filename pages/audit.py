"""Who did what, and when."""

import math

import pandas as pd
import streamlit as st

from ckd_core.access.actors import BROWSER, Action, Permission
from ckd_core.reports.downloads import table_file
from ckd_core.workflows.site.audit import Search, search_log
from pages.widgets import selection
from pages.widgets.downloads import download
from pages.widgets.text import table, titled

PAGE_SIZE = 25
HEADERS = {"at": "When (UTC)", "person": "Person number", "actor": "Who", "via": "How"}
CODES = "The log shows a code for each patient, never their id."

heading = titled("Audit log")
actor = selection.require(Permission.MANAGE_PEOPLE)

with st.container(horizontal=True, vertical_alignment="bottom"):
    search = Search(
        st.text_input("Search", placeholder="Person, dataset or detail", icon=":material/search:", width=240),
        tuple(st.multiselect("Action", list(Action), placeholder="Any")),
        st.date_input("From", None, format="YYYY-MM-DD", width=135),
        st.date_input("To", None, format="YYYY-MM-DD", width=135),
    )
    patient_id = st.text_input(
        "Patient id", width=150, help="Type a whole id to see who opened, listed or exported that patient."
    )

count, _ = search_log(actor, search, patient_id, limit=0)
if not count:
    backwards = search.first_day and search.last_day and search.first_day > search.last_day
    st.info(
        "The From date is after the To date. Change one." if backwards else "No entry matches. Clear a filter.",
        icon=":material/info:",
    )
    st.stop()
with heading:
    download(
        actor,
        "CSV",
        "audit-log.csv",
        lambda: table_file(search_log(actor, search, patient_id)[1], HEADERS, CODES),
        of_dataset=False,
    )

with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    entries_found = f"{count:,} {'entry' if count == 1 else 'entries'}"
    if patient_id.strip():
        entries_found += " that named this patient"
    st.caption(f"{entries_found}, newest first. {CODES}")
    page = st.pagination(math.ceil(count / PAGE_SIZE), max_visible_pages=5, key=f"audit:{hash((search, patient_id))}")

_, entries = search_log(actor, search, patient_id, PAGE_SIZE, (page - 1) * PAGE_SIZE)
# Unlike a grid, a table wraps a long detail. No-break spaces keep the short cells on one line.
shown = {
    "When (UTC)": pd.to_datetime(entries["at"]).dt.strftime("%d\xa0%b\xa0%Y\xa0%H:%M:%S"),
    "Who": entries["actor"].where(entries["via"] == BROWSER, entries["actor"] + " (" + entries["via"] + ")"),
    "Action": entries["action"].str.replace(" ", "\xa0"),
    "Detail": entries["detail"],
    "Dataset": entries["dataset"],
    "Patient": entries["patient"].str.replace(" ", "\xa0"),
}
table(pd.DataFrame(shown))

"""Who did what, and when."""

import math

import pandas as pd
import streamlit as st

from ckd_core.access.actors import BROWSER, Action, Permission
from ckd_core.reports.spreadsheet import csv_bytes
from ckd_core.workflows.site.audit import Search, search_log
from pages.widgets import selection
from pages.widgets.downloads import download_file
from pages.widgets.text import table, titled

PAGE_SIZE = 25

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

with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    st.caption(f"{count:,} {'entry' if count == 1 else 'entries'}, newest first. Nobody can change or remove one here.")
    page = st.pagination(math.ceil(count / PAGE_SIZE), max_visible_pages=5, key=f"audit:{hash((search, patient_id))}")

_, entries = search_log(actor, search, patient_id, PAGE_SIZE, (page - 1) * PAGE_SIZE)
# Unlike a grid, a table wraps a long detail. No-break spaces keep the short cells on one line.
shown = {
    "When (UTC)": pd.to_datetime(entries["at"]).dt.strftime("%d\xa0%b\xa0%Y\xa0%H:%M:%S"),
    "Who": entries["actor"].where(entries["via"] == BROWSER, entries["actor"] + " (" + entries["via"] + ")"),
    "Action": entries["action"].str.replace(" ", "\xa0"),
    "Detail": entries["detail"],
    "Dataset": entries["dataset"],
    "Patient": entries["patient"],
}
table(pd.DataFrame(shown))

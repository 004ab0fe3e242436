"""Who needs attention today, each a click from their page."""

import math

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.charts.theme import tier_colours, translucent
from ckd_core.reports.clinic.patients import worklist_table
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.preparing import Needed
from ckd_core.workflows.clinic import alerts, worklist
from pages.widgets import selection, trust
from pages.widgets.downloads import download, download_file
from pages.widgets.inbox import inbox
from pages.widgets.text import plain, titled
from pages.widgets.tiers import provenance
from pages.widgets.worklist_filters import remember_list, what_is_listed, worklist_filters

PAGE_SIZE = 50
EXCEL = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

heading = titled("Worklist")
selection.require(Permission.SEE_PATIENTS)
view = selection.require_view(Needed.WORKLIST)
waiting = alerts.open_alert_count(view.actor, view.dataset)
if heading.toggle(f"Alerts ({waiting:,})", key="alerts"):
    if opened := inbox(view):
        selection.open_patient(view, opened)
    st.stop()
provenance(view, view.today, per_patient=True)

with st.spinner("Preparing the list"):
    counts = {listed: int(members.sum()) for listed, members in worklist.members(view).items()}
    filters = worklist_filters(view, counts)
    rows = worklist.find_patients(view, filters)
with heading:
    trust.ask_button(view)
    download(view.actor, "CSV", "worklist.csv", lambda: worklist.export_table(view, rows))
    download_file(view.actor, "Excel", "worklist.xlsx", EXCEL, lambda: worklist.export_workbook(view, rows))
if not len(rows):
    nobody = (
        "No patient has that id or name."
        if filters.search
        else "Nobody is left here. Try another view, clear a filter, or untick Hide reviewed."
    )
    st.info(nobody, icon=":material/info:")
    st.stop()

listing = st.container()
with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    st.caption(plain(what_is_listed(filters, counts, len(rows))))
    page = st.pagination(
        math.ceil(len(rows) / PAGE_SIZE), max_visible_pages=5, key=f"page:{view.dataset.id}:{hash(filters)}"
    )

shown = worklist.describe_rows(view, rows[(page - 1) * PAGE_SIZE : page * PAGE_SIZE])
remember_list(view, shown["patient_id"])
names = current_policy(view).cutoffs.names
shades = {
    name: f"background-color: {translucent(colour, 0.28)}"
    for name, colour in zip(names, tier_colours(len(names)), strict=True)
}
clicked = listing.dataframe(
    worklist_table(shown).style.map(lambda tier: shades.get(tier, ""), subset="Tier"),
    hide_index=True,
    height=353 if len(shown) > 9 else "auto",
    on_select="rerun",
    selection_mode="single-cell",
    alt="Patients ranked by risk",
)
if clicked.selection.cells:
    selection.open_patient(view, shown["patient_id"].iloc[clicked.selection.cells[0][0]])

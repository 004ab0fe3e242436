"""Patients ranked by risk, each a click from their explanation."""

import math

import streamlit as st

from ckd_core.charts.theme import tier_colours, translucent
from ckd_core.reports.patients import worklist_table
from ckd_core.workflows import patients, tiers
from pages.widgets import navigation, selection
from pages.widgets.text import download, plain
from pages.widgets.tiers import provenance

PAGE_SIZE = 50

st.title("Worklist")
view = selection.require_view()
provenance(view, view.listed)
names = tiers.current_policy(view).cutoffs.names

with st.container(horizontal=True, vertical_alignment="bottom"):
    search = st.text_input(
        "Search by id or name", key="search", icon=":material/search:", width=260, persist_state="session"
    )
    wanted = st.pills(
        "Tier",
        [*reversed(names), patients.NOT_SCORED],
        selection_mode="multi",
        format_func=plain,
        key="tier-filter",
        persist_state="session",
    )
    st.space("stretch")
    download(view.actor, "All risks", "risks.csv", lambda: patients.score_table(view))

rows = patients.find_patients(view, search, wanted)
if not len(rows):
    st.info("No patient matches. Clear the search or choose another tier.", icon=":material/info:")
    st.stop()

listing = st.container()
with st.container(horizontal=True, vertical_alignment="center"):
    st.caption(f"{len(rows):,} of {len(view.listed.cohort):,} patients, highest risk first. Click one to open.")
    page = st.pagination(math.ceil(len(rows) / PAGE_SIZE), key=f"page:{view.dataset.id}:{search}:{wanted}")

shown = patients.describe_rows(view, rows[(page - 1) * PAGE_SIZE : page * PAGE_SIZE])
shades = {
    name: f"background-color: {translucent(colour, 0.28)}"
    for name, colour in zip(names, tier_colours(len(names)), strict=True)
}
styled = worklist_table(shown).style.map(lambda tier: shades.get(tier, ""), subset="Tier")
clicked = listing.dataframe(
    styled,
    hide_index=True,
    height=422 if len(shown) > 10 else "auto",
    on_select="rerun",
    selection_mode="single-cell",
    alt="Patients ranked by risk",
)
if clicked.selection.cells:
    st.session_state[f"patient:{view.dataset.name}"] = shown["patient_id"].iloc[clicked.selection.cells[0][0]]
    navigation.go_to("patient")

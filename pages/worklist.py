"""Who needs attention, most urgent first, each with one next action and a click from their page."""

import math
from functools import partial

import numpy as np
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.reports.clinic.worklist import NOT_THE_LABORATORY, data_age, worklist_table
from ckd_core.scoring.in_service import current_policy
from ckd_core.workflows.clinic import alerts, marking, worklist
from pages.widgets import selection
from pages.widgets.clinic import grid, marks, trust
from pages.widgets.clinic import worklist_filters as controls
from pages.widgets.clinic.freshness import hold_notice, missed_update
from pages.widgets.clinic.inbox import inbox
from pages.widgets.clinic.letters import letters_button
from pages.widgets.downloads import download
from pages.widgets.text import is_narrow, plain, titled

PAGE_SIZE = 50
LIST_HEIGHT = 365

heading = titled("Worklist")
selection.require(Permission.SEE_PATIENTS)
clinic = selection.require_clinic()
hold_notice(clinic.actor, clinic.dataset)
missed_update(clinic.actor, clinic.dataset)
waiting = alerts.open_alert_count(clinic.actor, clinic.dataset)
if heading.toggle(f"Alerts ({waiting:,})", key="worklist:alerts", persist_state="session"):
    if opened := inbox(clinic):
        selection.open_patient(clinic, opened)
    st.stop()
selection.say_what_is_lacking(clinic)
controls.prepared_views(clinic)

summary, views = st.container(horizontal=True, vertical_alignment="center"), st.container()
filters, buttons = controls.worklist_filters(clinic)
listed = worklist.open_worklist(clinic, filters)
with summary:
    controls.urgent_counts(listed.waiting)
    age, stale = data_age(clinic.care.source.last_record_day, clinic.care.source.imported_on, clinic.is_history)
    st.caption(f"{f'**{plain(age)}**' if stale else plain(age)} {NOT_THE_LABORATORY}")
with views:
    controls.views(listed, filters.listed)
with heading:
    if clinic.view:
        trust.ask_button(clinic.view)
    as_listed = partial(worklist.export_file, clinic, listed, filters.kind)
    download(clinic.actor, "CSV", "worklist.csv", as_listed)
    download(clinic.actor, "Excel", "worklist.xlsx", as_listed)
this_list = f"{clinic.dataset.id} {filters}"
if saved := marks.last_saved(this_list):
    # Those who were marked may have left the list, and their letters are wanted next.
    with st.container(horizontal=True, vertical_alignment="center", key="saved"):
        st.markdown(f":material/check: {plain(saved.in_words)}", width="content")
        letters_button(clinic, np.array(saved.rows), "saved")
        st.button("Dismiss", icon=":material/close:", type="tertiary", on_click=marks.forget_saved)
if not len(listed.rows):
    nobody = "Nobody is left here. Try another view, clear a filter, or untick Hide marked."
    st.info("No living patient has that id or name." if filters.search else nobody, icon=":material/info:")
    st.stop()

listing, narrow = st.container(key="listing"), is_narrow()
with st.container(horizontal=not narrow, vertical_alignment="center", wrap=narrow):
    risks = ""
    if view := clinic.view:
        risks = f" Risk is of {view.question}, with {current_policy(view).label}; a range means a result is missing."
    st.caption(plain(controls.what_is_listed(filters, len(listed.rows)) + risks))
    page = controls.page_number(clinic, filters, math.ceil(len(listed.rows) / PAGE_SIZE))

rows = listed.rows[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
ids = worklist.ids_of(clinic, rows)
controls.remember_list(clinic, ids)
# A selection is by position, so it must not outlive the rows that it was made among.
key = f"rows:{clinic.dataset.id}:{filters.order}:{hash(tuple(rows))}:{marks.saves()}"
if key in st.session_state and (cells := st.session_state[key]["selection"].get("cells")):
    selection.open_patient(clinic, ids.iloc[cells[0][0]])
shown = worklist.describe_rows(clinic, rows, listed.marks, filters.kind)
table = worklist_table(shown)
fitted = grid.fit(table, "Next action", grid.TICKS_PX, narrow)
clicked = listing.dataframe(
    table.style.map(grid.urgency_shade, subset="When"),
    hide_index=True,
    height=LIST_HEIGHT if len(shown) > (5 if fitted.row_height else 10) else "auto",
    row_height=fitted.row_height,
    column_config=fitted.columns,
    column_order=fitted.order,
    key=key,
    on_select=partial(controls.sort_by_column, key),
    selection_mode=["multi-row", "single-cell", "single-column"],
    alt="Patients, most urgent first",
)
ticked = shown.iloc[clicked.selection.rows]
with buttons:
    st.space("stretch")
    tasks = marking.open_tasks(clinic, ticked.index.to_numpy(), listed.marks) if len(ticked) else []
    on_rows = dict(zip(ticked["patient_id"], ticked["task"], strict=True))
    marks.rows_button(clinic, on_rows, tasks, filters.kind, listed.marks.last_id, this_list)
    if len(ticked) or not saved:
        letters_button(clinic, ticked.index.to_numpy() if len(ticked) else listed.rows, "worklist")

"""The worklist's view, search, filters and order, kept while the clinician goes to a patient and back."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ckd_core.care.rules import Urgency
from ckd_core.clinical.staging import G_CATEGORIES
from ckd_core.scoring.care import Clinic, views_of
from ckd_core.scoring.preparing import Needed, prepare
from ckd_core.scoring.view import View
from ckd_core.workflows.clinic import worklist
from ckd_core.workflows.clinic.marks import Marked
from ckd_core.workflows.clinic.worklist import Filters, Listed, SortOrder, Worklist
from ckd_core.workflows.population.care_quality import Gap
from pages.widgets import navigation
from pages.widgets.progress import progress_bar
from pages.widgets.text import plain

_VIEW, _PAGE, _ORDER = "worklist:view", "worklist:page", "worklist:order"
_GAP, _GAP_ASKED = "worklist:gap", "gap-asked"
_FILTERS = ("When", "Provider", "Clinic", "Tier", "Stage", "Mark")
_ORDER_OF_COLUMN = {
    "Id": SortOrder.ID,
    "Name": SortOrder.NAME,
    "Age": SortOrder.OLDEST,
    "eGFR": SortOrder.EGFR,
    "Risk": SortOrder.RISK,
}
_MEANINGS = {
    Listed.ALL_ACTIONS: "Everyone with an open action.",
    Listed.ASSESS: "See or telephone the patient, or their unit.",
    Listed.REFER: "Refer to nephrology, or refer again.",
    Listed.PLAN: "Plan dialysis, a transplant or conservative care.",
    Listed.DRUG: "Stop, pause or check the dose of a drug.",
    Listed.TREAT: "Start or step up a protective treatment.",
    Listed.TEST: "Order or repeat a test.",
    Listed.CODE: "Record the diagnosis.",
    Listed.NEEDS_ACR: "A urine ACR is missing, due or to be confirmed.",
    Listed.NO_CKD: "No abnormal result or diagnosis, and no ACR due. Some may never have been tested.",
    Listed.EVERYONE: "Every living patient.",
}


def prepared_views(clinic: Clinic) -> dict[str, View]:
    """By outcome, each model in service, with progress the first time that it scores these patients."""
    views = views_of(clinic)
    with progress_bar() as progress:
        for view in views:
            prepare(view, Needed.TODAY, progress)
    return {view.model.outcome: view for view in views}


def urgent_counts(waiting: Mapping[Urgency, int]) -> None:
    counts = (
        f'<span class="urgency {each.word}">{each.word.capitalize()}: {waiting[each]:,}</span>'
        for each in (Urgency.TODAY, Urgency.SOON, Urgency.ROUTINE)
    )
    st.html(f'<div class="urgencies">{"".join(counts)}</div>', width="content")


def show_gap(gap: Gap) -> NoReturn:
    """Open the worklist on the patients of a gap in care, and on them all: no earlier filter is kept."""
    st.session_state[_GAP_ASKED] = gap
    navigation.go_to("worklist")


def _gap(clinic: Clinic) -> Gap | None:
    key = f"{_GAP}:{clinic.dataset.name}"
    if asked := st.session_state.pop(_GAP_ASKED, None):
        st.session_state.update({f"worklist:{clinic.dataset.name}:{label}": [] for label in _FILTERS})
        st.session_state.update({key: asked, _VIEW: Listed.EVERYONE, "worklist:search": ""})
    gap: Gap | None = st.session_state.get(key)
    if gap:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"Only patients with this care gap: **{plain(gap.label)}**", width="content")
            st.button("Clear the gap", icon=":material/close:", type="tertiary", on_click=_clear_gap, args=(key,))
    return gap


def _clear_gap(key: str) -> None:
    st.session_state.update({key: None, _VIEW: Listed.ALL_ACTIONS})


def _widen(key: str) -> None:
    """A mark is sought among everyone, whatever view was open."""
    st.session_state[_VIEW] = Listed.EVERYONE if set(st.session_state[key]) - {Marked.NONE} else Listed.ALL_ACTIONS


def worklist_filters(clinic: Clinic) -> tuple[Filters, DeltaGenerator]:
    """With their row, which has room for buttons."""

    def several(label: str, options: Sequence[Any]) -> tuple[Any, ...]:
        if not options:
            return ()
        key = f"worklist:{clinic.dataset.name}:{label}"
        st.session_state[key] = [each for each in st.session_state.get(key, ()) if each in options]
        changed = partial(_widen, key) if label == "Mark" else None
        return tuple(
            st.multiselect(label, options, key=key, on_change=changed, placeholder="Any", persist_state="session")
        )

    gap, orders = _gap(clinic), worklist.orders(clinic)
    if st.session_state.get(_ORDER) not in orders:
        st.session_state[_ORDER] = SortOrder.URGENCY
    st.session_state.setdefault("worklist:hide", True)
    with (row := st.container(horizontal=True, vertical_alignment="center")):
        search = st.text_input(
            "Search by id or name",
            key="worklist:search",
            placeholder="Id or name",
            icon=":material/search:",
            label_visibility="collapsed",
            width=150,
            persist_state="session",
        )
        order = st.selectbox(
            "Sort by", orders, key=_ORDER, label_visibility="collapsed", width=190, persist_state="session"
        )
        more = st.popover("Filters", icon=":material/filter_list:")
        hide_marked = st.checkbox("Hide marked", key="worklist:hide", persist_state="session")
        said = st.empty()
    with more:
        chosen = [
            several("When", [each.word.capitalize() for each in reversed(Urgency)]),
            several("Provider", worklist.choices(clinic.care.source, "provider")),
            several("Clinic", worklist.choices(clinic.care.source, "clinic")),
            several("Tier", worklist.tier_names(clinic) if clinic.view else ()),
            several("Stage", G_CATEGORIES),
            several("Mark", [each.value for each in Marked]),
        ]
    if any(chosen) and not search.strip():
        said.text("Only: " + ", ".join(value for values in chosen for value in values))
    urgencies = tuple(Urgency[word.upper()] for word in chosen[0])
    listed = Listed(st.session_state.setdefault(_VIEW, Listed.ALL_ACTIONS))
    _, providers, clinics, tiers, stages, marks = chosen
    by_value = providers, clinics, tiers, stages, tuple(map(Marked, marks))
    return Filters(listed, search.strip(), order, hide_marked, urgencies, *by_value, gap), row


def views(listed: Worklist, chosen: Listed) -> None:
    """A browser holds a choice by its label, so these are buttons: their counts can change under them."""
    with st.container(horizontal=True, gap="xxsmall", key="views"):
        for view, count in listed.counts.items():
            if count or view in (chosen, Listed.ALL_ACTIONS):
                st.button(
                    f"{view} {count:,}",
                    key=f"view:{view.name}",
                    type="primary" if view is chosen else "secondary",
                    on_click=_turn_to,
                    args=(view, chosen),
                )


def _turn_to(view: Listed, left: Listed) -> None:
    """An order that the clinician chose is kept."""
    st.session_state[_VIEW] = view
    if st.session_state.get(_ORDER) == left.usual_order:
        st.session_state[_ORDER] = view.usual_order


def page_number(clinic: Clinic, filters: Filters, pages: int) -> int:
    """Another list starts again at its first page."""
    listing = f"{clinic.dataset.name} {filters}"
    kept = st.session_state.get(_PAGE, 1) if st.session_state.get(f"{_PAGE}:of") == listing else 1
    page = st.pagination(pages, default=min(kept, pages), max_visible_pages=5, key=f"page:{hash(listing)}")
    st.session_state.update({_PAGE: page, f"{_PAGE}:of": listing})
    return page


def sort_by_column(table_key: str) -> None:
    """A click on a heading sorts the whole list by value, where the grid itself would sort one page by text."""
    if columns := st.session_state[table_key].selection.columns:
        st.session_state[_ORDER] = _ORDER_OF_COLUMN.get(columns[0], SortOrder.URGENCY)


def what_is_listed(filters: Filters, shown: int) -> str:
    whom = "From all patients, whatever the view." if filters.search else _MEANINGS[filters.listed]
    if filters.names_patients and not filters.search and filters.listed in (Listed.ALL_ACTIONS, Listed.EVERYONE):
        whom = "From all patients, whatever the view."
    return f"{shown:,} shown. {whom} Click a row to open it. (+2) means two more actions."


def remember_list(clinic: Clinic, patient_ids: Iterable[str]) -> None:
    st.session_state["next-patient"] = clinic.dataset.id, dict(pairwise(patient_ids))


def next_on_list(clinic: Clinic, patient_id: str) -> str | None:
    """Who followed the patient on the page of the worklist that was last seen."""
    dataset_id, following = st.session_state.get("next-patient", (None, {}))
    return following.get(patient_id) if dataset_id == clinic.dataset.id else None

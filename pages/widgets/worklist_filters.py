"""The worklist's view, search, filters and order, kept while the clinician goes to a patient and back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import streamlit as st

from ckd_core.care.findings import RULES
from ckd_core.clinical.staging import G_CATEGORIES
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.view import View
from ckd_core.workflows.clinic import worklist
from ckd_core.workflows.clinic.reviews import ReviewState
from ckd_core.workflows.clinic.worklist import NOT_SCORED, TO_REVIEW, Filters, Listed

_LEFT_OUT = (Listed.OTHER_REFERRALS, Listed.NOT_SCORED, Listed.UNDER_NEPHROLOGY)
_MEANINGS = {
    Listed.ATTENTION: "The top tier, and anyone with heavy albuminuria or an eGFR under 30, unless under nephrology.",
    Listed.OTHER_REFERRALS: "Below the top tier, but at a five-year risk at which KDIGO allows referral.",
    Listed.UNDER_NEPHROLOGY: "They would need attention, but a nephrologist already sees them.",
    Listed.NEW_IN_TOP: "In the top tier now, and not at the last scoring.",
    Listed.NEAR_CUTOFF: "Their risk is at least four fifths of the next tier's cutoff.",
    Listed.RAPID_DECLINE: "Their eGFR is falling by more than 5 a year.",
    Listed.UNDIAGNOSED: "Abnormal results 90 days apart, and no CKD code.",
    Listed.SCREENING: "They have a risk factor for CKD, and lack an eGFR or an ACR.",
    Listed.NOT_SCORED: "The model gives them no risk, which does not mean low risk.",
    Listed.EVERYONE: "",
}


def worklist_filters(view: View, counts: Mapping[Listed, int]) -> Filters:
    def several(label: str, options: Sequence[str], name: Callable[[str], str] = str) -> tuple[str, ...]:
        if not options:
            return ()
        key = f"filter:{view.dataset.name}:{label}"
        st.session_state[key] = [each for each in st.session_state.get(key, ()) if each in options]
        return tuple(
            st.multiselect(label, options, format_func=name, key=key, placeholder="Any", persist_state="session")
        )

    with st.container(horizontal=True, vertical_alignment="bottom"):
        if st.session_state.get("listed") not in counts:
            st.session_state["listed"] = Listed.ATTENTION
        listed = st.selectbox(
            "View",
            list(counts),
            format_func=lambda each: f"{each} ({counts[each]:,})",
            key="listed",
            width=300,
            persist_state="session",
        )
        search = st.text_input(
            "Search by id or name", key="search", icon=":material/search:", width=210, persist_state="session"
        )
        more = st.popover("Filters", icon=":material/filter_list:")
        hide_reviewed = st.checkbox("Hide reviewed", True, key="hide-reviewed", persist_state="session")
        said = st.empty()
    with more:
        filters = Filters(
            listed,
            search.strip(),
            several("Provider", worklist.choices(view, "provider")),
            several("Clinic", worklist.choices(view, "clinic")),
            several("Tier", [*reversed(current_policy(view).cutoffs.names), NOT_SCORED]),
            several("Stage", G_CATEGORIES),
            several("Care gap", list(RULES), lambda rule: RULES[rule].title),
            several("Review state", [TO_REVIEW, *(state.label for state in ReviewState)]),
        )
    gaps = [RULES[rule].title for rule in filters.gaps]
    applied = [*filters.providers, *filters.clinics, *filters.tiers, *filters.stages, *gaps, *filters.reviews]
    if applied and not filters.search:
        said.text("Only: " + ", ".join(applied))
    return replace(filters, reviews=(TO_REVIEW,)) if hide_reviewed and not filters.reviews else filters


def what_is_listed(filters: Filters, counts: Mapping[Listed, int], shown: int) -> str:
    """The first view also says whom it leaves out, so that nobody takes it for the whole answer."""
    if filters.search:
        return f"{shown:,} shown, from everyone; click one to open."
    hidden = counts[filters.listed] - shown
    said = f"{shown:,} shown ({hidden:,} reviewed or filtered out)" if hidden else f"{shown:,} shown"
    said += f"; click one to open. {_MEANINGS[filters.listed]}"
    left_out = [f"{listed.lower()} ({counts[listed]:,})" for listed in _LEFT_OUT if counts.get(listed)]
    return f"{said} See also: {', '.join(left_out)}." if left_out and filters.listed is Listed.ATTENTION else said


def remember_list(view: View, patient_ids: Iterable[str]) -> None:
    st.session_state["next-patient"] = view.dataset.id, dict(pairwise(patient_ids))


def next_on_list(view: View, patient_id: str) -> str | None:
    """Who followed the patient on the page of the worklist that was last seen."""
    dataset_id, following = st.session_state.get("next-patient", (None, {}))
    return following.get(patient_id) if dataset_id == view.dataset.id else None

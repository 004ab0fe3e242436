"""The worklist's view, search and filters, kept while the clinician goes to a patient and back."""

from collections.abc import Callable, Sequence

import streamlit as st

from ckd_core.care.rules import RULES
from ckd_core.clinical.staging import G_CATEGORIES
from ckd_core.workflows import tiers, worklist
from ckd_core.workflows.reviews import ReviewState
from ckd_core.workflows.view import View
from ckd_core.workflows.worklist import NOT_SCORED, TO_REVIEW, Filters, Listed

MEANINGS = {
    Listed.ATTENTION: "The top tier, and anyone with heavy albuminuria or an eGFR under 30, unless under nephrology.",
    Listed.UNDER_NEPHROLOGY: "They would need attention, but a nephrologist already sees them.",
    Listed.NEW_IN_TOP: "In the top tier now, and not at the last scoring.",
    Listed.NEAR_CUTOFF: "Within a fifth of the next cutoff above them.",
    Listed.RAPID_DECLINE: "Losing more than 5 of eGFR a year.",
    Listed.UNDIAGNOSED: "Abnormal results 90 days apart, and no CKD code.",
    Listed.SCREENING: "They have a risk factor for CKD, and lack an eGFR or an ACR.",
    Listed.NOT_SCORED: "The model gives them no risk, which does not mean low risk.",
    Listed.EVERYONE: "",
}


def worklist_filters(view: View) -> Filters:
    counts = {listed: int(members.sum()) for listed, members in worklist.members(view).items()}

    def several(
        label: str, options: Sequence[str], name: Callable[[str], str] = str, start: Sequence[str] = ()
    ) -> tuple[str, ...]:
        if not options:
            return ()
        key = f"filter:{view.dataset.name}:{label}"
        st.session_state[key] = [each for each in st.session_state.get(key, start) if each in options]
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
        more, said = st.popover("Filters", icon=":material/filter_list:"), st.empty()
    with more:
        filters = Filters(
            listed,
            search.strip(),
            several("Provider", worklist.choices(view, "provider")),
            several("Clinic", worklist.choices(view, "clinic")),
            several("Tier", [*reversed(tiers.current_policy(view).cutoffs.names), NOT_SCORED]),
            several("Stage", G_CATEGORIES),
            several("Care gap", list(RULES), lambda rule: RULES[rule].title),
            several("Review state", [TO_REVIEW, *(state.label for state in ReviewState)], start=[TO_REVIEW]),
        )
    gaps = [RULES[rule].title for rule in filters.gaps]
    applied = [*filters.providers, *filters.clinics, *filters.tiers, *filters.stages, *gaps, *filters.reviews]
    if applied and not filters.search:
        said.text("Only: " + ", ".join(applied))
    return filters

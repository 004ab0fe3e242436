"""Choose cutoffs from evidence and capacity, and publish them as the policy."""

import streamlit as st

from ckd_core.charts.tiers import risk_distribution
from ckd_core.errors import Refused
from ckd_core.reports.cutoffs import HOW_TO_READ, consequences_table
from ckd_core.workflows import cutoffs, tiers
from ckd_core.workflows.preparing import Needed
from pages.widgets import cutoff_evidence, selection
from pages.widgets.draft import current_draft, edit, publish_buttons
from pages.widgets.text import open_tab, plain, show, table
from pages.widgets.tiers import curves, not_scored_note, provenance, tier_cards

heading = st.container(horizontal=True, vertical_alignment="center")
heading.title("Cutoffs")
view = selection.require_view(Needed.PAST)
provenance(view, view.judged)
draft = current_draft(view)
if message := st.session_state.pop("published", None):
    st.toast(message, icon=":material/check_circle:")

try:
    scope, places = edit(view, draft)
except Refused as refusal:
    st.error(plain(refusal), icon=":material/error:")
    with heading:
        publish_buttons(view, draft, valid=False)
    st.stop()
with heading:
    publish_buttons(view, draft, valid=True)

shown = draft.cutoffs_for(scope)
summary = tiers.preview_tiers(view, shown)
tier_cards(summary)
tab = open_tab(["Caught and missed", "Workload", "Fairness", "History"], "cutoffs")
if tab == "Caught and missed":
    found = cutoffs.past_consequences(view, shown)
    figures, chart = (
        st.columns([5, 6]) if found and summary.curves and len(found) < 3 else (st.container(), st.container())
    )
    if found:
        with figures:
            table(consequences_table(found))
            st.caption(plain(HOW_TO_READ))
    with chart:
        curves(view, summary)
    not_scored_note(view.judged)
    if summary.patients:
        show(risk_distribution(tiers.tier_basis(view), shown), "Each bar counts the patients with about that risk.")
elif tab == "Workload":
    with st.spinner("Counting today's patients"):
        cutoff_evidence.capacity(view, scope, draft.policy, places)
    cutoff_evidence.changes(view, draft.policy)
elif tab == "Fairness":
    cutoff_evidence.fairness(view, draft.policy)
else:
    cutoff_evidence.history(view, draft)

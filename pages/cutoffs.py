"""Choose cutoffs from capacity and evidence, and publish them as the policy."""

import streamlit as st

from ckd_core.errors import Refused
from ckd_core.reports.models.equations import NO_PUBLISHED_BANDS
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.preparing import Needed
from ckd_core.tiers.policy import OWN_CUTOFFS
from ckd_core.workflows.population.cutoffs import why_not_on_worklist
from pages.widgets import selection
from pages.widgets.population import cutoff_evidence
from pages.widgets.population.budget import compare_costs
from pages.widgets.population.draft import current_draft, edit, publish_buttons
from pages.widgets.population.tiers import provenance
from pages.widgets.text import open_tab, show_error, titled, warn

OUTCOMES, REFERRALS, MISSES = "Outcomes", "Can we see them all?", "Whom does it miss?"
FAIRNESS, COST = "Is it fair?", "What will it cost?"
TABS = (OUTCOMES, REFERRALS, MISSES, FAIRNESS, COST, "History")

heading = titled("Cutoffs")
view = selection.require_view(Needed.PAST)
if why_not := why_not_on_worklist(view):
    warn(why_not)
else:
    st.caption("Move a cutoff, or fit it to your referral places. The tabs show what it would do. Then publish it.")
if view.model.equation and view.model.outcome in OWN_CUTOFFS:
    st.caption(NO_PUBLISHED_BANDS)
draft = current_draft(view)

try:
    edited = edit(view, draft)
except Refused as refusal:
    show_error(refusal)
    with heading:
        publish_buttons(view, draft, valid=False)
    st.stop()
with heading:
    publish_buttons(view, draft, valid=True)

tab = open_tab(TABS, "cutoffs", turn_to=REFERRALS if edited.just_fitted else None)
if tab in (OUTCOMES, MISSES):
    provenance(view, view.past or view.today, drafted=draft.changed)
elif tab in (REFERRALS, COST):
    provenance(view, view.today, drafted=draft.changed)
if tab == OUTCOMES:
    cutoff_evidence.outcomes(view, draft.policy.cutoffs_for(edited.scope))
elif tab == REFERRALS:
    cutoff_evidence.referrals(view, edited.scope, draft.policy, edited.places_a_month)
elif tab == MISSES:
    cutoff_evidence.misses(view, draft.policy.cutoffs_for(edited.scope))
elif tab == FAIRNESS:
    cutoff_evidence.fairness(view, draft.policy)
elif tab == COST:
    compare_costs(view, current_policy(view), draft.policy)
else:
    cutoff_evidence.history(view, draft)

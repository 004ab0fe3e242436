"""Move the cutoffs, see what follows, and save them as the policy."""

import pandas as pd
import streamlit as st

from ckd_core.charts.tiers import risk_distribution
from ckd_core.reports.tiers import threshold_table
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows import tiers
from ckd_core.workflows.actors import HOW_TO_GET_IN, Permission
from pages.widgets import selection
from pages.widgets.cutoffs import cutoff_inputs
from pages.widgets.text import plain, show, table
from pages.widgets.tiers import curves, not_scored_note, provenance, tier_cards

heading = st.container(horizontal=True, vertical_alignment="center")
heading.title("Cutoffs")
view = selection.require_view()
provenance(view, view.judged)
history = tiers.policy_history(view)

# A draft remembers the policy that it began from, so that saving it cannot overwrite a newer one unseen.
subject = f"draft:{view.model.key}:{view.horizon.key}:{view.dataset.synthetic}"
began_from, attempt = st.session_state.setdefault(subject, (history[0], 0))


def start_again() -> None:
    st.session_state[subject] = (tiers.current_policy(view), attempt + 1)


discard = heading.empty()
cutoffs = Cutoffs(cutoff_inputs(began_from.cutoffs, f"{subject}:{attempt}"), began_from.cutoffs.names)
changed = cutoffs != history[0].cutoffs
if changed and cutoffs == began_from.cutoffs:
    start_again()
    st.rerun()
may_save = view.actor.may(Permission.SET_POLICY)
discard.button("Discard changes", disabled=not changed, on_click=start_again)
if heading.button(
    "Save as the policy",
    type="primary",
    disabled=not (changed and may_save),
    help=None if may_save else f"A guest can try cutoffs but not save them. {HOW_TO_GET_IN}",
):
    st.session_state[subject] = (history[0], attempt)
    saved = tiers.save_policy(view, cutoffs, began_from.version)
    start_again()
    st.session_state["saved"] = f"Saved as {saved.label}. Every page now uses it."
    st.rerun()
if message := st.session_state.pop("saved", None):
    st.toast(message, icon=":material/check_circle:")

summary = tiers.preview_tiers(view, cutoffs)
tier_cards(summary)
if summary.thresholds:
    table(threshold_table(summary.thresholds))
    st.caption(
        plain(
            f"Sensitivity is the share of patients with {view.question} who are flagged; specificity, the share of the "
            "others who are not. PPV is the share of those flagged who have it; NPV, of those not flagged who do not."
        )
    )
not_scored_note(view.judged)
curves(view, summary)
if summary.patients:
    show(
        risk_distribution(tiers.tier_basis(view), cutoffs),
        "Each bar counts the patients with about that risk.",
    )

with st.expander("Earlier policies"):
    table(
        pd.DataFrame(
            {
                "Version": policy.label,
                "Tiers": "; ".join(policy.cutoffs.ranges),
                "Saved": f"{policy.created:%d %b %Y, %H:%M} UTC by {policy.actor}" if policy.created else "",
            }
            for policy in history
        )
    )

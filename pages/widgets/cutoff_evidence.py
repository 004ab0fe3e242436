"""What a draft would do today, to whom, and how it compares with earlier policies."""

import pandas as pd
import streamlit as st

from ckd_core.reports.cutoffs import clearing_time, history_table, moves_table, ranged
from ckd_core.reports.wording import share
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows import cutoffs, tiers
from ckd_core.workflows.actors import Permission
from ckd_core.workflows.cutoffs import Scope
from ckd_core.workflows.view import View
from pages.widgets.draft import Draft, confirm
from pages.widgets.text import Card, cards, plain, table


def capacity(view: View, scope: Scope, draft: Policy, places: float) -> None:
    demand, top = cutoffs.demand(view, scope, draft), draft.cutoffs.names[-1]
    row = [Card("Backlog", f"{demand.backlog:,}", "patients", [f"In the {top} tier, and not under nephrology"])]
    if demand.monthly is not None:
        row.append(Card("New entrants", f"{demand.monthly:,.1f}", "a month", ["On average, over the last quarter"]))
        row.append(
            Card("Time to clear the backlog", clearing_time(demand, places), lines=[f"Seeing {places:,} a month"])
        )
    cards(row)
    undated = " Without dated history, new entrants cannot be counted, so leave room for them." * (
        demand.monthly is None
    )
    further = cutoffs.referred_by_guideline(view, scope, draft)
    st.caption(f"Apart from these, {further:,} meet a guideline's criterion for referral whatever their tier.{undated}")


def changes(view: View, draft: Policy) -> None:
    now = tiers.current_policy(view)
    left, right = st.columns(2)
    with left:
        st.subheader("Who moves")
        table(moves_table(cutoffs.who_moves(view, now, draft), f"Now, by {now.label}", "Draft"))
    if (load := cutoffs.workload(view, now, draft)) is not None:
        with right:
            st.subheader("Top tier by provider")
            named = load.rename(columns={"patients": "Patients", "before": "Now", "after": "Draft"})
            st.dataframe(named.reset_index(names="Provider"), hide_index=True, height=min(320, 37 + 35 * len(load)))


def fairness(view: View, draft: Policy) -> None:
    groups = cutoffs.fairness(view, draft)
    if not groups:
        st.write("These data record no age, sex or race.")
        return
    unknown = "No outcomes" if view.judged.why_no_outcomes else "Too few cases"
    table(
        pd.DataFrame(
            {
                "Group": f"{each.family}: {each.label}",
                "Patients scored": f"{each.patients:,}",
                f"Share in the {draft.cutoffs.names[-1]} tier": share(each.flagged),
                "Past cases caught (95% interval)": ranged(each.sensitivity, "{:.0%}".format)
                if each.sensitivity
                else unknown,
            }
            for each in groups
        )
    )
    st.caption("Shares flagged differ where risks do. Look for a group whose cases are caught less often.")


def history(view: View, draft: Draft) -> None:
    now, *earlier = tiers.policy_history(view)
    table(history_table([now, *earlier]))
    if not earlier:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        other = st.selectbox("Compare with", earlier, format_func=lambda policy: policy.label.capitalize(), width=220)
        allowed = view.actor.may(Permission.SET_POLICY) and other.rules != now.rules
        if st.button(plain(f"Roll back to {other.label}"), disabled=not allowed):
            confirm(view, draft, other, tiers.roll_back)
    table(moves_table(cutoffs.who_moves(view, now, other), f"Now, by {now.label}", other.label.capitalize()))

"""The tabs that answer an administrator's questions about a draft."""

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.charts.tiers import risk_distribution
from ckd_core.ingest.cells import counted
from ckd_core.reports.population import cutoffs as wording
from ckd_core.scoring.in_service import current_policy, policy_history
from ckd_core.scoring.view import View
from ckd_core.tiers.goals import least_for_referral
from ckd_core.tiers.policy import Cutoffs, exact_percent
from ckd_core.tiers.site_policy import Policy, Scope
from ckd_core.workflows.population import capacity, cutoffs
from pages.widgets import navigation
from pages.widgets.population.draft import PolicyDraft, confirm
from pages.widgets.population.tiers import UPLOAD_OUTCOMES, curves, not_scored_note, tier_cards
from pages.widgets.selection import dead_end
from pages.widgets.text import Card, cards, inform, plain, section, show, table


def outcomes(view: View, shown: Cutoffs) -> None:
    summary = cutoffs.preview_tiers(view, shown)
    tier_cards(summary)
    found = cutoffs.past_consequences(view, shown)
    side_by_side = summary.curves and 0 < len(found) < 3
    chart, figures = st.columns([6, 5]) if side_by_side else (st.container(), st.container())
    with chart:
        curves(view, summary)
    if found:
        with figures:
            section(wording.consequences_section(found))
    not_scored_note(view.past or view.today)
    if summary.patients:
        show(risk_distribution(cutoffs.tier_basis(view), shown), "Each bar counts the patients with about that risk.")


def referrals(view: View, scope: Scope, draft: Policy, places_a_month: int) -> None:
    with st.spinner("Counting referrals"):
        everyone = capacity.demand(view, scope, draft)
        by_risk = capacity.demand(view, scope, draft, with_guidelines=False)
        awaiting = capacity.awaiting_an_input(view, scope, draft)
    shown = draft.cutoffs_for(scope)
    top, further = shown.names[-1], everyone.backlog - by_risk.backlog
    waiting = [f"{by_risk.backlog:,} in the {top} tier", f"{further:,} more by their eGFR or ACR"]
    if everyone.monthly is None:
        new = Card("New each month", "Unknown", lines=["This needs dated records, so keep some places free"])
    else:
        new = Card("New each month", f"{everyone.monthly:,.1f}", "patients", ["On average, over the last quarter"])
    pace = [f"Seeing {places_a_month:,} a month", f"{top} tier alone: {wording.clearing_time(by_risk, places_a_month)}"]
    cards(
        [
            Card("To refer now", f"{everyone.backlog:,}", "patients", waiting),
            new,
            Card("Time to see them all", wording.clearing_time(everyone, places_a_month), lines=pace),
        ]
    )
    if awaiting.patients:
        inform(
            f"Not counted: {counted(awaiting.patients, 'patient')} with no risk because a result is missing, such as "
            f"a urine ACR. Once tested, perhaps {awaiting.in_top_tier:,} of them would join the {top} tier."
        )
    note = (
        "Your guideline refers some patients by their eGFR or ACR, whatever their risk. Patients who are already "
        "under nephrology are not counted. The worklist's Refer view follows the guideline and not this cutoff, so it "
        "may list more."
    )
    if shown.values[-1] == least_for_referral(view.model.outcome, view.horizon):
        note += f" Fit our capacity goes no lower than {exact_percent(shown.values[-1])}, KDIGO's least for referral."
    st.caption(plain(note))
    _changes(view, draft)


def misses(view: View, shown: Cutoffs) -> None:
    found = cutoffs.past_consequences(view, shown)
    if not found:
        why = view.why_no_past
        dead_end(
            f"To see who is missed, the data must say what became of past patients. {why}", "upload", UPLOAD_OUTCOMES
        )
    top, name, missed = found[-1], shown.names[-1], cutoffs.misses(view, shown)
    if top.sensitivity and top.caught and top.missed and top.needed_to_review:
        caught = top.sensitivity.value
        cards(
            [
                Card(
                    "Caught", f"{caught:.0%}", "of past cases", [f"About {top.caught.value:,.0f}, in the {name} tier"]
                ),
                Card(
                    "Missed", f"{1 - caught:.0%}", "of past cases", [f"About {top.missed.value:,.0f}, in lower tiers"]
                ),
                Card("Flagged for each case caught", f"{top.needed_to_review.value:,.1f}", "patients"),
            ]
        )
    section(wording.misses_section(missed))


def fairness(view: View, draft: Policy) -> None:
    section(wording.fairness_section(cutoffs.fairness(view, draft), draft.cutoffs, view.why_no_past))
    if view.why_no_past:
        navigation.link("upload", UPLOAD_OUTCOMES)


def history(view: View, draft: PolicyDraft) -> None:
    now, *earlier = policy_history(view)
    table(wording.history_table([now, *earlier]))
    if not earlier:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        other = st.selectbox("Compare with", earlier, format_func=lambda policy: policy.label.capitalize(), width=220)
        allowed = view.actor.may(Permission.SET_POLICY) and other.rules != now.rules
        if st.button(plain(f"Roll back to {other.label}"), disabled=not allowed):
            confirm(view, draft, other, cutoffs.roll_back)
    table(wording.moves_table(capacity.who_moves(view, now, other), f"Now, by {now.label}", other.label.capitalize()))


def _changes(view: View, draft: Policy) -> None:
    now = current_policy(view)
    left, right = st.columns(2)
    with left:
        st.header("Who changes tier")
        table(wording.moves_table(capacity.who_moves(view, now, draft), f"Now, by {now.label}", "Draft"))
    if (load := capacity.workload(view, now, draft)) is not None:
        with right:
            st.header("Top tier by provider")
            named = load.rename(columns={"patients": "Patients", "before": "Now", "after": "Draft"})
            st.dataframe(named.reset_index(names="Provider"), hide_index=True, height=min(320, 37 + 35 * len(load)))

"""A draft policy, which belongs to one browser tab and changes nothing until it is published."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import streamlit as st

from ckd_core.errors import Refused
from ckd_core.reports.cutoffs import policy_in_words
from ckd_core.tiers import goals
from ckd_core.tiers.policy import Cutoffs, from_percent
from ckd_core.tiers.site_policy import SCOPES, Policy
from ckd_core.workflows import cutoffs as evidence
from ckd_core.workflows import tiers, worklist
from ckd_core.workflows.actors import Permission
from ckd_core.workflows.cutoffs import Scope
from ckd_core.workflows.view import View
from pages.widgets.cutoffs import cutoff_inputs
from pages.widgets.text import plain


@dataclass
class Draft:
    """`began_from` is the policy on the screen when the draft was begun, so that publishing overwrites nothing."""

    began_from: Policy
    policy: Policy
    edition: int = 0
    """Raised to make the cutoffs' widgets start again from `policy`."""

    @property
    def changed(self) -> bool:
        return self.policy.rules != self.began_from.rules

    def start_again(self, policy: Policy) -> None:
        self.began_from = self.policy = policy
        self.redraw()

    def cutoffs_for(self, scope: Scope) -> Cutoffs:
        own = [each.values for each in self.policy.local if (each.column, each.name) == scope]
        return Cutoffs(own[0], self.policy.cutoffs.names) if own else self.policy.cutoffs

    def move(self, scope: Scope, cutoffs: Cutoffs) -> None:
        if scope is None:
            self.policy = replace(self.policy, cutoffs=cutoffs)
        else:
            self.policy = self.policy.with_local(*scope, cutoffs.values)

    def redraw(self) -> None:
        self.edition += 1


def _key(view: View) -> str:
    return f"draft:{view.model.key}:{view.horizon.key}:{view.dataset.synthetic}"


def current_draft(view: View) -> Draft:
    policy = tiers.current_policy(view)
    draft: Draft = st.session_state.setdefault(_key(view), Draft(policy, policy))
    if not draft.changed and draft.began_from != policy:
        draft.start_again(policy)
    return draft


def edit(view: View, draft: Draft) -> tuple[Scope, float]:
    """Draw every way of setting the cutoffs. Gives whose cutoffs are being set, and the places a month."""
    named = {(column, name) for column in SCOPES for name in worklist.choices(view, column)}
    scopes: list[Scope] = [None, *sorted(named | {(each.column, each.name) for each in draft.began_from.local})]
    with st.container(horizontal=True, vertical_alignment="center"):
        scope = None
        if len(scopes) > 1:
            scope = scopes[
                st.selectbox(
                    "Cutoffs for",
                    range(len(scopes)),
                    format_func=lambda at: _whose(scopes[at]),
                    on_change=draft.redraw,
                    width=230,
                    label_visibility="collapsed",
                )
            ]

        def apply(find: Callable[[], Cutoffs]) -> None:
            try:
                draft.move(scope, find())
            except Refused as refusal:
                st.error(plain(refusal))
                return
            draft.redraw()
            st.rerun()

        with st.popover("From a goal", icon=":material/flag:", key=f"goal:{draft.edition}", on_change="rerun"):
            places = _goals(view, draft, scope, apply)
        with st.popover("From a preset", icon=":material/menu_book:", key=f"preset:{draft.edition}", on_change="rerun"):
            offered = evidence.presets(view)
            if not offered:
                st.write("No preset fits this outcome and horizon.")
            for name, preset in offered.items():
                if st.button(name):
                    apply(lambda preset=preset: _preset(draft.cutoffs_for(scope), preset))  # type: ignore[misc]
        with st.popover("Tiers and names", icon=":material/label:", disabled=scope is not None):
            _tiers(draft, apply)
        if scope and draft.cutoffs_for(scope) is not draft.policy.cutoffs and st.button("Use the site's cutoffs"):
            draft.policy = draft.policy.with_local(*scope, None)
            draft.redraw()
            st.rerun()
    start = draft.cutoffs_for(scope)
    values = cutoff_inputs(start, f"{_key(view)}:{draft.edition}:{scope}")
    if values != start.values:
        draft.move(scope, Cutoffs(values, start.names))
    if scope:
        whose = "the site's cutoffs, or their clinic's," if scope[0] == "provider" else "the site's cutoffs"
        unset = f"Until you change these, {whose} apply. " * (draft.cutoffs_for(scope) is draft.policy.cutoffs)
        st.caption(
            f"{unset}The tier cards and **Caught and missed** show these cutoffs as if the whole site used them."
        )
    return scope, places


def _whose(scope: Scope) -> str:
    return "The whole site" if scope is None else f"{scope[0].capitalize()}: {scope[1]}"


def _preset(now: Cutoffs, preset: Cutoffs) -> Cutoffs:
    if len(preset.values) == 1:
        return goals.with_top(now, preset.values[0])
    return Cutoffs(preset.values, now.names) if len(now.values) == len(preset.values) else preset


def _goals(view: View, draft: Draft, scope: Scope, apply: Callable[[Callable[[], Cutoffs]], None]) -> float:
    def top_from(find: Callable[[], float]) -> None:
        apply(lambda: goals.with_top(draft.cutoffs_for(scope), find()))

    with st.container(horizontal=True, vertical_alignment="bottom"):
        places = st.number_input(
            "New patients we can see a month", 1, 100_000, 40, key="places", width=230, persist_state="session"
        )
        months = st.number_input(
            "Months to clear the backlog", 1, 60, 12, key="months", width=200, persist_state="session"
        )
        if st.button("Fit our capacity"):
            top_from(lambda: evidence.cutoff_for_capacity(view, scope, draft.policy, places, months))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        caught = st.number_input("Share of cases to catch (%)", 1.0, 100.0, 80.0, 5.0, "%g", width=230)
        if st.button("Catch that share", disabled=bool(view.judged.why_no_outcomes)):
            top_from(lambda: evidence.cutoff_for_sensitivity(view, from_percent(caught)))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        share = st.number_input("Share of patients to flag (%)", 0.1, 99.0, 5.0, 1.0, "%g", width=230)
        if st.button("Flag that share"):
            top_from(lambda: evidence.cutoff_for_top_share(view, scope, draft.policy, from_percent(share)))
    st.caption("A goal sets where the top tier begins.")
    return places


def _tiers(draft: Draft, apply: Callable[[Callable[[], Cutoffs]], None]) -> None:
    now = draft.policy.cutoffs
    count = st.segmented_control(
        "Number of tiers", range(2, 6), default=len(now.names), key=f"count:{draft.edition}:{now.names}"
    )
    names = tuple(
        st.text_input(f"Name of tier {place}", name, 30, key=f"name:{draft.edition}:{place}:{name}").strip()
        for place, name in enumerate(now.names, 1)
    )
    if count and count != len(now.names):
        apply(lambda: goals.with_tiers(now, count))
    elif names != now.names:
        apply(lambda: Cutoffs(now.values, names))


def publish_buttons(view: View, draft: Draft, valid: bool) -> None:
    st.button(
        "Discard draft",
        disabled=valid and not draft.changed,
        on_click=lambda: draft.start_again(tiers.current_policy(view)),
    )
    allowed = view.actor.may(Permission.SET_POLICY)
    why_not = view.actor.why_not(Permission.SET_POLICY)
    if st.button("Publish", type="primary", disabled=not (valid and draft.changed and allowed), help=why_not):
        confirm(view, draft, draft.policy, tiers.publish_policy)


@st.dialog("Publish a policy")
def confirm(view: View, draft: Draft, policy: Policy, publish: Callable[[View, Policy, int, str], Policy]) -> None:
    st.write(plain(f"For {view.question}, by {view.model.label}: {policy_in_words(policy)}."))
    with st.form("publish", border=False):
        reason = st.text_input("Reason")
        if not st.form_submit_button("Publish for everyone", type="primary"):
            return
    try:
        published = publish(view, policy, draft.began_from.version, reason)
    except Refused as refusal:
        if reason.strip():  # Otherwise this refusal was not about another's policy, which is yet to be mentioned.
            draft.began_from = tiers.current_policy(view)
        st.error(plain(refusal))
        return
    draft.start_again(published)
    st.session_state["published"] = f"Published as {published.label}. Every page now uses it."
    st.rerun()

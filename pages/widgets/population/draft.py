"""A draft policy, and every way of setting its cutoffs. It belongs to one tab, and changes nothing until published."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ckd_core.access.actors import Permission
from ckd_core.errors import Refused
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.view import View
from ckd_core.tiers import goals
from ckd_core.tiers.policy import Cutoffs, from_percent
from ckd_core.tiers.site_policy import SCOPES, Overtaken, Policy, Scope
from ckd_core.workflows.clinic import worklist
from ckd_core.workflows.population import capacity, cutoffs
from pages.widgets.numbers import count_field, number_field
from pages.widgets.population.tiers import cutoff_inputs
from pages.widgets.text import plain, warn


@dataclass
class PolicyDraft:
    """`began_from` is the policy on the screen when the draft was begun, so that publishing overwrites nothing."""

    key: str
    began_from: Policy
    policy: Policy
    edition: int = 0
    """Raised to make the cutoffs' widgets start again from `policy`."""
    before_goal: dict[Cutoffs, Cutoffs] = field(default_factory=dict)
    """What the last goal's cutoffs replaced. A goal can push the lower ones down, and the next puts them back."""

    @property
    def changed(self) -> bool:
        return self.policy.rules != self.began_from.rules

    def start_again(self, policy: Policy) -> None:
        self.began_from = self.policy = policy
        self.before_goal = {}
        self.redraw()

    def redraw(self) -> None:
        self.edition += 1


def current_draft(view: View) -> PolicyDraft:
    """One for each policy, which follows its user between pages.

    Its site-wide cutoffs come along to another dataset as a draft there, to be tried on a past cohort.
    """
    policy, key = current_policy(view), f"draft:{view.model.key}:{view.horizon.key}:{view.dataset.synthetic}"
    own = f"{key}:{view.dataset.name}"
    draft: PolicyDraft = st.session_state.setdefault(own, PolicyDraft(own, policy, policy))
    last: PolicyDraft = st.session_state.get(key, draft)
    if last is not draft and last.changed and not draft.changed and last.policy.cutoffs.names == policy.cutoffs.names:
        draft.start_again(policy)
        draft.policy = policy.with_cutoffs(None, last.policy.cutoffs)
    st.session_state[key] = draft
    return draft


def _heed_publication(view: View, draft: PolicyDraft) -> None:
    """Call once the fields have been read, or a cutoff that was just typed would be taken for no change."""
    now = current_policy(view)
    if draft.began_from == now:
        return
    news = f"{now.actor} has published {now.label}: {now.in_words}." if now.version else ""
    # A lower number means that the dataset was deleted, and its name used again.
    if draft.changed and draft.policy.rules != now.rules and now.version > draft.began_from.version:
        warn(f"{news} Your draft is kept. Publishing it will replace theirs.")
        return
    draft.start_again(now)
    st.session_state["announcement"] = news
    st.rerun()


def publish_buttons(view: View, draft: PolicyDraft, valid: bool) -> None:
    if draft.changed:
        st.badge("Draft: only you see it", icon=":material/edit:", color="gray")
    st.button(
        "Discard draft",
        disabled=valid and not draft.changed,
        on_click=lambda: draft.start_again(current_policy(view)),
    )
    allowed = view.actor.may(Permission.SET_POLICY)
    why_not = view.actor.why_not(Permission.SET_POLICY) or (None if draft.changed else "Change a cutoff first.")
    if st.button("Publish", type="primary", disabled=not (valid and draft.changed and allowed), help=why_not):
        confirm(view, draft, draft.policy, cutoffs.publish_policy)


@st.dialog("Publish these cutoffs")
def confirm(
    view: View, draft: PolicyDraft, policy: Policy, publish: Callable[[View, Policy, int, str], Policy]
) -> None:
    st.write(plain(f"{policy.in_words}."))
    st.write(plain(f"They are for {view.question}, by {view.model.label}, on '{view.dataset.name}'."))
    if why_not := cutoffs.why_not_on_worklist(view):
        warn(why_not)
    else:
        st.write("Everyone's tiers follow them at once. The worklist's actions, such as Refer, follow the guideline.")
    with st.form("publish", border=False):
        reason = st.text_input("Reason", max_chars=500, placeholder="It is kept under History")
        if not st.form_submit_button("Publish for everyone", type="primary"):
            return
    try:
        published = publish(view, policy, draft.began_from.version, reason)
    except Refused as refusal:
        if isinstance(refusal, Overtaken) and draft.changed:
            draft.began_from = current_policy(view)
        elif isinstance(refusal, Overtaken):
            draft.start_again(current_policy(view))
        st.error(plain(refusal))
        return
    draft.start_again(published)
    reach = "The worklist does not use it." if why_not else "Everyone's tiers follow it now."
    st.session_state["announcement"] = f"Published as {published.label}. {reach}"
    st.rerun()


_FITTED, _BY_RISK = "fitted-to-capacity", "fit-by-risk"


@dataclass(frozen=True)
class Edited:
    scope: Scope
    places_a_month: int
    just_fitted: bool


@dataclass(frozen=True)
class _Editor:
    view: View
    draft: PolicyDraft
    scope: Scope
    messages: DeltaGenerator

    @property
    def now(self) -> Cutoffs:
        return self.draft.policy.cutoffs_for(self.scope)

    def apply(self, find: Callable[[], Cutoffs], fitted: bool = False) -> None:
        """Returns only after a refusal; otherwise the page starts again with the new cutoffs."""
        before = self.now
        try:
            self.draft.policy = self.draft.policy.with_cutoffs(self.scope, find())
        except Refused as refusal:
            self.messages.warning(plain(refusal), icon=":material/warning:")
            return
        st.session_state[_FITTED] = fitted
        if self.now == before:
            st.session_state["announcement"] = "These cutoffs already meet that goal, so nothing has changed."
        self.draft.redraw()
        st.rerun()

    def top_from(self, find: Callable[[], float], fitted: bool = False) -> None:
        def moved() -> Cutoffs:
            start = self.draft.before_goal.get(self.now, self.now)
            found = goals.with_top(start, find())
            self.draft.before_goal = {found: start}
            return found

        self.apply(moved, fitted)


def edit(view: View, draft: PolicyDraft) -> Edited:
    row, messages = st.container(horizontal=True, vertical_alignment="bottom"), st.container()
    with row:
        scope = _choose_scope(view, draft)
        editor = _Editor(view, draft, scope, messages)
        places = _capacity(editor)
        with st.popover("Other goals", key=f"goal:{draft.edition}", on_change="rerun"):
            _other_goals(editor)
        with st.popover("Tiers and names", disabled=scope is not None):
            _tiers(editor)
    values = cutoff_inputs(editor.now, f"{draft.key}:{draft.edition}:{scope}")
    if values != editor.now.values:
        draft.policy = draft.policy.with_cutoffs(scope, Cutoffs(values, editor.now.names))
    _heed_publication(view, draft)
    if scope:
        _own_cutoffs(draft, scope)
    return Edited(scope, places, st.session_state.pop(_FITTED, False))


def _choose_scope(view: View, draft: PolicyDraft) -> Scope:
    named = {(column, name) for column in SCOPES for name in worklist.choices(view.source, column)}
    named |= {(each.column, each.name) for each in draft.began_from.local}
    if not named:
        return None
    scopes: list[Scope] = [None, *sorted(named)]
    labels = ["The whole site", *(f"{column.capitalize()}: {name}" for column, name in sorted(named))]
    return scopes[
        st.selectbox("Cutoffs for", range(len(scopes)), 0, labels.__getitem__, width=200, on_change=draft.redraw)
    ]


def _capacity(editor: _Editor) -> int:
    places = count_field("Referrals a month", 40, 1, 100_000, key="places", width=130, kept=True)
    months = count_field("Months to see all", 12, 1, 60, key="months", width=130, kept=True)
    # The second button is drawn only beneath a refusal, so its press is read from the state.
    by_risk = st.session_state.get(_BY_RISK, False)
    fitting = "Sets the top cutoff so that you can see everyone who is referred, at this pace and in this time."
    if st.button("Fit our capacity", icon=":material/flag:", help=fitting) or by_risk:
        fit = partial(capacity.cutoff_for_capacity, editor.view, editor.scope, editor.draft.policy, places, months)
        editor.top_from(partial(fit, with_guidelines=not by_risk), fitted=True)
        if not by_risk:
            editor.messages.button("Give the places to the highest risks", key=_BY_RISK)
    return places


def _other_goals(editor: _Editor) -> None:
    view = editor.view
    st.caption("Each goal sets where the top tier begins.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        caught = number_field("Share of cases to catch (%)", 80, 1, 100, width=230)
        if st.button("Catch that share", disabled=bool(view.why_no_past)):
            editor.top_from(lambda: cutoffs.cutoff_for_sensitivity(view, from_percent(caught)))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        share = from_percent(number_field("Share of patients to flag (%)", 5, 0.1, 99, width=230))
        if st.button("Flag that share"):
            editor.top_from(lambda: capacity.cutoff_for_top_share(view, editor.scope, editor.draft.policy, share))
    for name, preset in cutoffs.presets(view).items():
        if st.button(name, icon=":material/menu_book:"):
            editor.apply(partial(goals.with_preset, editor.now, preset))


def _tiers(editor: _Editor) -> None:
    now, edition = editor.draft.policy.cutoffs, editor.draft.edition
    count = st.segmented_control(
        "Number of tiers", range(2, 6), default=len(now.names), key=f"count:{edition}:{now.names}"
    )
    names = tuple(
        st.text_input(f"Name of tier {place}", name, 30, key=f"name:{edition}:{place}:{name}").strip()
        for place, name in enumerate(now.names, 1)
    )
    if count and count != len(now.names):
        editor.apply(lambda: goals.with_tiers(now, count))
    elif names != now.names:
        editor.apply(lambda: Cutoffs(now.values, names))


def _own_cutoffs(draft: PolicyDraft, scope: tuple[str, str]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if not draft.policy.has_own(scope):
            whose = "the site's cutoffs, or their clinic's," if scope[0] == "provider" else "the site's cutoffs"
            st.caption(f"Until you change these, {whose} apply.", width="content")
        elif st.button("Use the site's cutoffs"):
            draft.policy = draft.policy.with_local(*scope, None)
            draft.redraw()
            st.rerun()
        st.caption("Past outcomes below are shown as if the whole site used these cutoffs.")

"""A draft policy, which belongs to one browser tab and changes nothing until it is published."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.errors import Refused
from ckd_core.reports.population.cutoffs import policy_in_words
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.view import View
from ckd_core.tiers.site_policy import Overtaken, Policy
from ckd_core.workflows.population import cutoffs
from pages.widgets.text import plain


@dataclass
class PolicyDraft:
    """`began_from` is the policy on the screen when the draft was begun, so that publishing overwrites nothing."""

    key: str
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

    def redraw(self) -> None:
        self.edition += 1


def current_draft(view: View) -> PolicyDraft:
    """One for each policy, which follows its user between pages.

    Its site-wide cutoffs come along to another dataset as a draft there, to be tried on a past cohort.
    """
    policy, key = current_policy(view), f"draft:{view.model.key}:{view.horizon.key}:{view.dataset.synthetic}"
    own = f"{key}:{view.dataset.name}"
    draft: PolicyDraft = st.session_state.setdefault(own, PolicyDraft(own, policy, policy))
    if not draft.changed and draft.began_from != policy:
        draft.start_again(policy)
    last: PolicyDraft = st.session_state.get(key, draft)
    if last is not draft and last.changed and not draft.changed and last.policy.cutoffs.names == policy.cutoffs.names:
        draft.policy = policy.with_cutoffs(None, last.policy.cutoffs)
        draft.redraw()
    st.session_state[key] = draft
    return draft


def publish_buttons(view: View, draft: PolicyDraft, valid: bool) -> None:
    if draft.changed:
        st.badge("Draft: only you see it", icon=":material/edit:", color="gray")
    st.button(
        "Discard draft",
        disabled=valid and not draft.changed,
        on_click=lambda: draft.start_again(current_policy(view)),
    )
    allowed = view.actor.may(Permission.SET_POLICY)
    why_not = view.actor.why_not(Permission.SET_POLICY)
    if st.button("Publish", type="primary", disabled=not (valid and draft.changed and allowed), help=why_not):
        confirm(view, draft, draft.policy, cutoffs.publish_policy)


@st.dialog("Publish a policy")
def confirm(
    view: View, draft: PolicyDraft, policy: Policy, publish: Callable[[View, Policy, int, str], Policy]
) -> None:
    st.write(plain(f"On '{view.dataset.name}', for {view.question}, by {view.model.label}: {policy_in_words(policy)}."))
    with st.form("publish", border=False):
        reason = st.text_input("Reason")
        if not st.form_submit_button("Publish for everyone", type="primary"):
            return
    try:
        published = publish(view, policy, draft.began_from.version, reason)
    except Refused as refusal:
        if isinstance(refusal, Overtaken):
            draft.began_from = current_policy(view)
        st.error(plain(refusal))
        return
    draft.start_again(published)
    st.session_state["published"] = f"Published as {published.label}. It is for this model on this dataset."
    st.rerun()

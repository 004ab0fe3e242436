"""Put a model in service: the one form for it, on the Studies and Models pages."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import streamlit as st

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact
from ckd_core.errors import Refused
from ckd_core.reports.population.cutoffs import moves_table
from ckd_core.scoring.catalogue import ModelRef, serving_alongside
from ckd_core.scoring.in_service import current_policy, service_status
from ckd_core.scoring.preparing import prepare_service
from ckd_core.scoring.view import View, open_view
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows.models import service
from pages.widgets import selection
from pages.widgets.population.tiers import cutoff_inputs
from pages.widgets.progress import progress_bar
from pages.widgets.text import inform, plain, show_error, table, warn

_OFFERED = "offered-for-service"
_DECISIONS = "decisions-made"


def last_seen(key: str, version: int) -> int:
    """The version on the screen before this run. A button acts on that, so it cannot undo a newer change unseen."""
    seen: int = st.session_state.get(key, version)
    st.session_state[key] = version
    return seen


def reason_field(subject: str, why_not: str | None) -> str:
    """What is typed stays until a decision has been made with it, through any refusal or change of tab."""
    return st.text_input(
        "Reason",
        key=f"reason:{subject}:{st.session_state.get(_DECISIONS, 0)}",
        disabled=bool(why_not),
        max_chars=500,
        placeholder="It is kept under History",
        persist_state="session",
    )


def done(dataset: Artefact, message: str, model: ModelRef | None) -> NoReturn:
    _close()
    st.session_state[_DECISIONS] = st.session_state.get(_DECISIONS, 0) + 1
    selection.select(dataset.name, model)
    st.session_state["announcement"] = message
    st.rerun()


def offer_service(actor: Actor, dataset: Artefact, models: Sequence[ModelRef]) -> None:
    """The dialog stays open when the page is drawn again, as it is when a job ends."""
    subject = dataset.name, {model.key for model in models}
    offer = partial(st.session_state.update, {_OFFERED: subject})
    if not any(model.in_service for model in models):
        st.button("Put in service", type="primary", on_click=offer)
    elif not all(model.in_service for model in models):
        st.button("Put another in service", on_click=offer)
    if st.session_state.get(_OFFERED) == subject:
        _dialog(actor, dataset, models)


def _close() -> None:
    st.session_state.pop(_OFFERED, None)


@st.dialog("Put in service", width="large", on_dismiss=_close)
def _dialog(actor: Actor, dataset: Artefact, models: Sequence[ModelRef]) -> None:
    model = st.selectbox("Model to put in service", models, format_func=selection.model_label)
    service_form(open_view(actor, dataset, model.exact_name))


def service_form(view: View) -> None:
    try:
        _form(view)
    except Refused as refusal:
        show_error(refusal)


def _form(view: View) -> None:
    status, own = service_status(view.actor, view.dataset, view.model.outcome), current_policy(view)
    key = f"service:{view.dataset.name}:{view.model.key}"
    seen = last_seen(key, status.version), last_seen(f"{key}:policy", own.version)
    if status.decision and status.decision.model == view.model.key:
        inform("This model is in service. To replace it, choose another above.")
        return
    for caution in service.cautions(view):
        warn(caution)
    policy, carry = service.starting_policy(view), True
    if own.version and own.rules != policy.rules and st.toggle(f"Use this model's own {own.label} instead"):
        policy, carry = own, False
    replaces = f"It replaces {status.model.label}." if status.model else "It replaces no other model."
    if status.model and status.model.key == view.model.key:
        replaces = "It is in use already, as the default. This keeps it in service even if the site's region changes."
        if view.model.key in serving_alongside(view.actor, view.dataset):
            replaces = "Its risks are shown already. In service, it also raises an alert when a patient's tier rises."
    origin = f"Its cutoffs for {view.horizon.label} start from {policy.label}"
    if carry and status.model and view.horizon == status.model.horizons[-1]:
        origin = "The cutoffs in force are carried over"
    st.write(plain(f"For {view.question}. {replaces} {origin}: {policy.in_words}."))
    cutoffs, moved = _typed_cutoffs(policy.cutoffs, f"{key}:{carry}:{st.session_state.get(_DECISIONS, 0)}")
    with st.spinner("Finding who would change tier"):
        counts = service.tier_changes(view, cutoffs, carry)
    st.write(f"Who would change tier: **{service.changed_tier(counts):,}** of {counts.to_numpy().sum():,} patients.")
    table(moves_table(counts, "Now", "After"))
    why_not = view.actor.why_not(Permission.SET_POLICY)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        reason = reason_field(key, why_not)
        pressed = st.button("Put this model in service", type="primary", disabled=bool(why_not), help=why_not)
        if pressed and not moved:
            service.put_in_service(view, cutoffs, reason, *seen, carry)
            with progress_bar() as progress:
                prepare_service(view, progress)
            done(view.dataset, f"{view.model.label} is in service.", view.model)


def _typed_cutoffs(in_force: Cutoffs, key: str) -> tuple[Cutoffs, bool]:
    """With whether those in force have just changed, so that no button acts on cutoffs that were never seen."""
    state = st.session_state
    began, before = state.setdefault(f"{key}:began", in_force), state.get(f"{key}:in-force", in_force)
    state[f"{key}:in-force"], fields = in_force, st.empty()
    with fields.container():
        values = cutoff_inputs(began, f"{key}:{hash(began)}")
    if began != in_force and (values == began.values or began.names != in_force.names):
        state[f"{key}:began"] = in_force
        with fields.container():
            values = cutoff_inputs(in_force, f"{key}:{hash(in_force)}")
    if before != in_force:
        warn(f"The cutoffs in force have changed to: {in_force.in_words}. Check those above before you go on.")
    return Cutoffs(values, in_force.names), before != in_force

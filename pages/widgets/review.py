"""Record what was decided about a patient."""

from datetime import date, timedelta

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.care.values import day_text
from ckd_core.scoring.care import Clinic
from ckd_core.workflows.clinic import reviews
from ckd_core.workflows.clinic.reviews import Review, ReviewState
from pages.widgets.text import plain, refusal_as_toast


def review_button(clinic: Clinic, patient_id: str, earlier: list[Review]) -> None:
    key = f"review:{clinic.dataset.name}:{patient_id}:{len(earlier)}"
    with st.popover(earlier[0].state.label if earlier else "Review", icon=":material/task_alt:"):
        for review in earlier[:5]:
            st.caption(plain(in_words(review)))
        if not clinic.actor.may(Permission.REVIEW):
            st.write(clinic.actor.why_not(Permission.REVIEW))
            return
        state = st.radio(
            "Mark as", list(ReviewState), format_func=lambda state: state.label, horizontal=True, key=f"{key}:state"
        )
        if state is ReviewState.SNOOZED:
            tomorrow = date.today() + timedelta(1)
            st.date_input("Until", tomorrow + timedelta(89), min_value=tomorrow, key=f"{key}:until")
        st.text_area("Note", key=f"{key}:note", height=80)
        st.button("Save the review", type="primary", on_click=_save, args=(clinic, patient_id, key))


def in_words(review: Review) -> str:
    until = f", until {day_text(review.until)}" if review.until else ""
    return f"{review.state.label} on {day_text(review.created.astimezone())} by {review.actor}{until}. {review.note}"


def _save(clinic: Clinic, patient_id: str, key: str) -> None:
    """A callback runs before the page does, so moving straight on to the next patient cannot cut it short."""
    state, note, until = (st.session_state.get(f"{key}:{part}") for part in ("state", "note", "until"))
    with refusal_as_toast():
        reviews.review_patient(clinic.actor, clinic.dataset, patient_id, ReviewState(str(state)), note or "", until)

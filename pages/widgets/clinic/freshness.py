"""Say how fresh the data are, and loudly if an update failed, was held or has stopped happening."""

import streamlit as st

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact
from ckd_core.workflows.data import holds, sources
from ckd_core.workflows.data.runs import RunEnd
from pages.widgets.text import plain, refusal_as_toast, show_error, warn


def last_update(actor: Actor, dataset: Artefact | None) -> None:
    if dataset is None or dataset.synthetic or dataset.damage():
        return
    last = sources.last_update(actor, dataset)
    if last.needs_attention:
        warn(last.in_words)
    else:
        st.caption(plain(last.in_words))


def missed_update(actor: Actor, dataset: Artefact) -> None:
    """For the worklist, where a hold has a notice of its own."""
    last = None if dataset.synthetic else sources.last_update(actor, dataset)
    if last and last.needs_attention and (last.overdue or last.end is not RunEnd.HELD):
        warn(last.in_words)


def hold_notice(actor: Actor, dataset: Artefact) -> None:
    if not (waiting := holds.open_holds(actor, dataset)):
        return

    def dismiss() -> None:
        with refusal_as_toast():
            holds.dismiss(actor, dataset, [hold.extract for hold in waiting])

    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        (show_error if any(hold.today for hold in waiting) else warn)(holds.summary(waiting))
        with st.popover("Why"):
            for hold in waiting:
                st.write(f"**{plain(holds.day_of(hold))}.** {plain(' '.join([*hold.doubts, hold.urgency]))}")
            st.caption("An administrator can give a corrected extract, or accept this one, on the Upload page.")
            if actor.may(Permission.MANAGE_DATA):
                st.button("Dismiss the notice", on_click=dismiss)

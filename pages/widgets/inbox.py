"""A dataset's alerts, by provider and state."""

import math

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.scoring.view import View
from ckd_core.tiers.policy import percent
from ckd_core.workflows.clinic import alerts
from ckd_core.workflows.clinic.alerts import Alert, AlertState
from pages.widgets.text import refusal_as_toast

_PAGE = 25
_SHOWN = {"Open": (AlertState.NEW, AlertState.SEEN), **{state.capitalize(): (state,) for state in AlertState}}


def inbox(view: View) -> str | None:
    """Gives the id of a patient whom the user clicked."""
    every = alerts.alerts_of(view.actor, view.dataset)
    if not every:
        st.info(
            "No alerts yet. When a new extract is added to this dataset, on the Upload page or with `ckd update`, "
            "patients who reach or come near a higher tier are listed here for their provider.",
            icon=":material/notifications:",
        )
        return None
    key = f"inbox:{view.dataset.name}"
    filters = st.container(horizontal=True, vertical_alignment="bottom")
    providers = sorted({alert.provider for alert in every})
    provider = filters.selectbox("Inbox of", providers, None, key=f"{key}:of", placeholder="All providers", width=260)
    state = filters.radio("Show", list(_SHOWN), key=f"{key}:state", horizontal=True)
    found = [alert for alert in every if provider in (None, alert.provider) and alert.state in _SHOWN[state]]
    if not found:
        st.caption(f"No {state.lower()} alerts in this inbox.")
        return None
    pages = math.ceil(len(found) / _PAGE)
    page = filters.number_input(f"Page, of {pages:,}", 1, pages, width=140) if pages > 1 else 1
    shown = found[(page - 1) * _PAGE : page * _PAGE]
    # A selection is by position, so it must not outlive the rows that it was made among.
    rows_key = f"{key}:{hash(tuple((alert.id, alert.state) for alert in shown))}"
    picked = st.dataframe(
        pd.DataFrame(map(_row, shown)),
        hide_index=True,
        key=rows_key,
        on_select="rerun",
        selection_mode=["multi-row", "single-cell"],
        alt="Alerts, newest first",
    ).selection
    ticked = [shown[row].id for row in picked.rows]
    with st.container(horizontal=True, vertical_alignment="center"):
        for mark in (AlertState.SEEN, AlertState.DONE):
            st.button(
                f"Mark as {mark}",
                disabled=not ticked or not view.actor.may(Permission.REVIEW),
                on_click=_mark,
                args=(view, ticked, mark),
            )
        st.caption(f"Alerts: {len(found):,}. Tick some to mark them, or click one to open its patient.")
    return shown[picked.cells[0][0]].patient_id if picked.cells else None


def _mark(view: View, ticked: list[int], mark: AlertState) -> None:
    with refusal_as_toast():
        alerts.mark_alerts(view.actor, view.dataset, ticked, mark)


def _row(alert: Alert) -> dict[str, str]:
    return {
        "Patient": alert.patient_id,
        "Alert": f"{'Reached' if alert.reached else 'Near'} {alert.tier}",
        "Risk": percent(alert.risk),
        "Before": "Not scored" if alert.earlier_risk is None else percent(alert.earlier_risk),
        "Risk of": alert.question,
        "Provider": alert.provider,
        "Raised": f"{alert.created.astimezone():%Y-%m-%d}",
        "State": f"Closed: {alert.closed_because}" if alert.closed_because else alert.state.capitalize(),
    }

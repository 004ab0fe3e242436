"""A dataset's alerts, by provider and state."""

import math

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.care.values import day_text
from ckd_core.scoring.care import Clinic
from ckd_core.workflows.clinic import alerts
from ckd_core.workflows.clinic.alerts import Alert, AlertState
from ckd_core.workflows.clinic.finding import names_of
from pages.widgets.clinic import grid
from pages.widgets.text import is_narrow, refusal_as_toast

_PAGE = 25
_SHOWN = {"Open": (AlertState.NEW, AlertState.SEEN), **{state.capitalize(): (state,) for state in AlertState}}


def inbox(clinic: Clinic) -> str | None:
    """Gives the id of a patient whom the user clicked."""
    every = alerts.alerts_of(clinic.actor, clinic.dataset)
    if not every:
        st.info(
            "No alerts yet. After the next upload, patients with something new or worse are listed here.",
            icon=":material/notifications:",
        )
        return None
    key = f"inbox:{clinic.dataset.name}"
    filters = st.container(horizontal=True, vertical_alignment="bottom")
    providers = sorted({alert.provider for alert in every})
    provider = filters.selectbox("Inbox of", providers, None, key=f"{key}:of", placeholder="All providers", width=260)
    state = filters.radio("Show", list(_SHOWN), key=f"{key}:state", horizontal=True)
    found = [alert for alert in every if provider in (None, alert.provider) and alert.state in _SHOWN[state]]
    if not found:
        st.caption(f"No {state.lower()} alerts in this inbox.")
        return None
    pages = math.ceil(len(found) / _PAGE)
    page = (
        filters.pagination(pages, max_visible_pages=5, key=f"{key}:page:{provider}:{state}:{pages}") if pages > 1 else 1
    )
    shown = found[(page - 1) * _PAGE : page * _PAGE]
    alerts.record_shown(clinic.actor, clinic.dataset, shown)
    # A selection is by position, so it must not outlive the rows that it was made among.
    rows_key = f"{key}:{hash(tuple((alert.id, alert.state) for alert in shown))}"
    names = names_of(clinic, (alert.patient_id for alert in shown))
    table = pd.DataFrame(_row(alert, names.get(alert.patient_id, "")) for alert in shown)
    if not names:
        table = table.drop(columns="Name")
    fitted = grid.fit(table, "Alert", grid.TICKS_PX, is_narrow())
    picked = st.dataframe(
        table.style.map(grid.urgency_shade, subset="When"),
        column_config=fitted.columns,
        column_order=fitted.order,
        row_height=fitted.row_height,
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
                disabled=not ticked or not clinic.actor.may(Permission.REVIEW),
                on_click=_mark,
                args=(clinic, ticked, mark),
            )
        st.caption(f"Alerts: {len(found):,}. Click a row to open the patient, or tick rows to mark them.")
    return shown[picked.cells[0][0]].patient_id if picked.cells else None


def _mark(clinic: Clinic, ticked: list[int], mark: AlertState) -> None:
    with refusal_as_toast():
        alerts.mark_alerts(clinic.actor, clinic.dataset, ticked, mark)


def _row(alert: Alert, name: str) -> dict[str, str]:
    return {
        "When": (alert.urgency or "").capitalize(),
        "Id": alert.patient_id,
        "Name": name,
        "Alert": alerts.in_words(alert),
        "Provider": alert.provider,
        "Raised": day_text(alert.created.astimezone()),
        "State": f"Closed: {alert.closed_because}" if alert.closed_because else alert.state.capitalize(),
    }

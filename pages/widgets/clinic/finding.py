"""Search for a patient, and show one who has left the list."""

import pandas as pd
import streamlit as st

from ckd_core.care.values import day_text
from ckd_core.reports.clinic.patients import identity
from ckd_core.scoring.care import Clinic
from ckd_core.workflows.clinic.finding import FormerPatient, find_patients
from pages.widgets import selection
from pages.widgets.clinic import marks
from pages.widgets.clinic.assessment import who
from pages.widgets.text import plain, warn


def search(clinic: Clinic, opened: str = "") -> None:
    """It starts empty on each patient's page."""
    text = st.text_input(
        "Find a patient by id or name",
        key=f"find:{clinic.dataset.name}:{opened}",
        icon=":material/search:",
        width=420,
        help="Those who have left the list are found too.",
    )
    if not text.strip():
        return
    with st.spinner("Searching"):
        found = find_patients(clinic, text)
    with st.container(gap=None):
        for _, patient in found.shown.iterrows():
            left = None if pd.isna(day := patient["last_listed"]) else f"Left: last listed {day_text(day)}"
            label = " · ".join(part for part in (patient["name"], identity(patient), left) if isinstance(part, str))
            icon = ":material/person_off:" if left else ":material/person:"
            if st.button(plain(label), key=f"found:{patient['patient_id']}", icon=icon, type="tertiary"):
                selection.open_patient(clinic, patient["patient_id"])
    if not found.count:
        st.caption("No living patient has that id or name. Try part of the surname.")
    elif found.count > len(found.shown):
        st.caption(f"The first {len(found.shown)} of {found.count:,}. Type more to narrow them.")


def search_button(clinic: Clinic, opened: str) -> None:
    with st.popover("Find", icon=":material/search:", type="tertiary", key=f"finding:{opened}"):
        search(clinic, opened)


def former_patient(clinic: Clinic, former: FormerPatient) -> None:
    who(identity(former.details), ["Left the list"])
    warn(
        f"Last listed on {day_text(former.last_listed)}, in version {former.version} of '{clinic.dataset.name}'. "
        "Nothing has been checked since. They return to the worklist, with their marks, if a later file has them."
    )
    st.header("Marks and notes")
    marks.history(former.history)

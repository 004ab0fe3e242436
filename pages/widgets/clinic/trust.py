"""The answer to "Can I trust it?", as the worklist and a patient's page both give it."""

import streamlit as st

from ckd_core.scoring.view import View
from ckd_core.workflows.clinic import trust
from pages.widgets import navigation
from pages.widgets.text import section

QUESTION = "Can I trust it?"


def answer(view: View) -> None:
    section(trust.in_dataset(view))
    with st.container(horizontal=True):
        if not trust.why_unchecked(view):
            navigation.link("performance", "See how well it did on past patients")
        navigation.link("datasets", "See how the file was read")


def ask_button(view: View) -> None:
    if st.button(QUESTION, icon=":material/verified:"):
        st.dialog(QUESTION, width="medium")(answer)(view)

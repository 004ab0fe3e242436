"""The site's letterhead, and its own words in each kind of letter."""

from base64 import b64encode
from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.errors import Refused
from ckd_core.reports.letters.wording import PLACEHOLDERS, STANDARD_WORDING, LetterKind, LetterWording
from ckd_core.workflows.site import stationery
from pages.widgets import selection
from pages.widgets.clinic.letters import WORD
from pages.widgets.downloads import download_file
from pages.widgets.text import open_tab, show_error, table

LETTERHEAD = "Letterhead"
KINDS = {kind.label: kind for kind in LetterKind}

st.title("Letter wording")
actor = selection.require(Permission.SET_POLICY)
tab = open_tab([LETTERHEAD, *KINDS], "letter-wording")
editor, guide = st.columns([3, 2])
# Each save starts a new form, which shows what is stored and not what was last typed.
edition = st.session_state.setdefault("wording-edition", 0)


def save(change: Callable[[], None]) -> None:
    try:
        change()
    except Refused as refusal:
        show_error(refusal)
        return
    st.session_state.update({"announcement": f"Saved: {tab.lower()}.", "wording-edition": edition + 1})
    st.rerun()


with editor, st.form(f"wording:{tab}:{edition}", border=False):
    if tab == LETTERHEAD:
        head = stationery.letterhead(actor)
        text = st.text_area("The site's name, and then its address and telephone number", head.text, height=130)
        logo = st.file_uploader("A logo, if you want one", ["png", "jpg", "jpeg"], max_upload_size=10)
        kept = head.logo
        if kept:
            st.html(f'<img src="data:image/png;base64,{b64encode(kept).decode()}" height="48" alt="The present logo">')
            kept = b"" if st.checkbox("Remove this logo") else kept
        if st.form_submit_button("Save", type="primary"):
            save(partial(stationery.set_letterhead, actor, text, logo.getvalue() if logo else kept))
    else:
        kind, words = KINDS[tab], stationery.wording(actor, KINDS[tab])
        typed = LetterWording(
            st.text_input("Title", words.title),
            st.text_area("Opening", words.opening, height=140),
            st.text_area("Closing", words.closing, height=150),
        )
        with st.container(horizontal=True):
            saved = st.form_submit_button("Save", type="primary")
            undone = st.form_submit_button("Return to the standard wording")
        if saved or undone:
            save(partial(stationery.set_wording, actor, kind, typed if saved else STANDARD_WORDING[kind]))

with guide:
    table(pd.DataFrame({"Type this": [f"{{{name}}}" for name in PLACEHOLDERS], "To get": PLACEHOLDERS.values()}))
    st.caption("Results, risks, actions and warnings come from each patient's record, and cannot be reworded here.")
    sample = partial(stationery.sample_file, actor, KINDS.get(tab, LetterKind.REFERRAL))
    download_file(actor, "Download a sample", "sample-letter.docx", WORD, sample, of_dataset=False)
    st.caption("The sample shows what you last saved.")

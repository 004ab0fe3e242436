"""Letters for one patient or a list, as one Word file."""

from functools import partial

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted, first_few
from ckd_core.reports.letters.wording import MOST_LETTERS, LetterKind
from ckd_core.scoring.care import Clinic
from ckd_core.statistics.arrays import IntArray
from ckd_core.workflows.clinic import letters
from pages.widgets import navigation
from pages.widgets.downloads import download, download_file
from pages.widgets.text import inform, plain, warn

WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_NAMED = 10


def letters_button(clinic: Clinic, rows: IntArray, key: str) -> None:
    """`rows` are the dataset's, in the order in which the letters are wanted."""
    popover = st.popover("Letters", icon=":material/mail:", key=f"letters:{key}", on_change="rerun")
    if not popover.open:
        return
    with popover, st.container(width=520, gap="xsmall"):
        kind = st.radio(
            "For this patient" if len(rows) == 1 else f"For these {len(rows):,} patients",
            list(LetterKind),
            format_func=lambda each: each.label,
            key=f"letters:{key}:kind",
            horizontal=True,
        )
        assert kind
        try:
            mailing = letters.plan_mailing(clinic, rows, kind, by_name=len(rows) == 1)
        except Refused as refusal:
            inform(refusal)
            if not st.checkbox(f"Only the first {MOST_LETTERS:,}", key=f"letters:{key}:first"):
                return
            mailing = letters.plan_mailing(clinic, rows, kind, first=MOST_LETTERS)
        _offer(clinic, mailing, alone=len(rows) == 1)
        if clinic.actor.may(Permission.SET_POLICY):
            navigation.link("letter_wording", "Edit the wording and letterhead")


def _offer(clinic: Clinic, mailing: letters.Mailing, alone: bool) -> None:
    if today := len(mailing.for_today):
        more = f" and {today - _NAMED:,} more" if today > _NAMED else ""
        named = first_few(letters.ids_of(clinic, mailing.for_today[:_NAMED]), _NAMED) + more
        who = "This patient needs care today." if alone else f"Needing care today: {named}."
        warn(f"{who} Telephone: do not rely on a letter.")
    if len(mailing.rows):
        label, content = (
            f"Download {counted(len(mailing.rows), 'letter')}",
            partial(letters.letters_file, clinic, mailing),
        )
        download_file(clinic.actor, label, f"{mailing.kind}-letters.docx", WORD, content)
        st.caption("One Word file. Read each letter and fill in what is in [brackets] before you send it.")
    if alone and mailing.left_out:
        st.write(plain(f"No letter. {next(iter(mailing.left_out))}."))
    elif mailing.left_out:
        st.markdown("\n".join(f"- {plain(line)}" for line in mailing.left_out_lines))
        download(clinic.actor, "Who is left out", "left-out.csv", partial(letters.left_out_file, clinic, mailing))

"""Look after a dataset: return to one of its versions, check for damage, or delete it."""

from typing import NoReturn

import pandas as pd
import streamlit as st

from ckd_core.access import datasets, site
from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.workflows.data.datasets import delete_dataset, dependants_of
from ckd_core.workflows.data.reverting import VersionSummary, revert_dataset, version_history
from ckd_core.workflows.site.backups import check_workspace
from pages.widgets.progress import progress_bar
from pages.widgets.text import plain, show_error, table

_DONE = "upkeep-done"


def news(actor: Actor) -> None:
    """What has just been done, and which datasets are damaged."""
    if done := st.session_state.pop(_DONE, None):
        # Its button was at the foot of the page, from where the message may be out of sight.
        st.toast(plain(done), icon=":material/check_circle:", duration="long")
        st.success(plain(done), icon=":material/check_circle:")
    for dataset in datasets.list_datasets(actor):
        if damage := dataset.damage():
            show_error(damage[0])


def versions(actor: Actor, dataset: Artefact, expanded: bool) -> None:
    history = version_history(actor, dataset.name)
    with st.expander(f"Versions ({len(history):,})", expanded, key=f"versions:{dataset.name}"):
        table(pd.DataFrame(_row(each, dataset) for each in history))
        whole = {each.version.version: _label(each) for each in history[1:] if not each.damaged}
        if whole and actor.may(Permission.MANAGE_DATA):
            _offer_revert(actor, dataset, whole)


def _offer_revert(actor: Actor, dataset: Artefact, whole: dict[int, str]) -> None:
    st.write(
        "To undo a wrong extract, return to the version before it. The alerts of the versions that are undone are "
        "withdrawn. Marks and notes are kept, and so is every version: a return can be undone too."
    )
    with st.form(f"revert:{dataset.id}", border=False, enter_to_submit=False):
        row = st.container(horizontal=True, vertical_alignment="bottom")
        to = row.selectbox("Return to", list(whole), None, whole.__getitem__, placeholder="Choose a version", width=330)
        reason = row.text_input("Reason for returning", max_chars=500, placeholder="For the audit log. Name no patient")
        pressed = row.form_submit_button("Return to this version", icon=":material/undo:")
    if pressed and to is None:
        show_error("Choose the version to return to.")
    if not pressed or to is None:
        return
    try:
        with progress_bar() as progress:
            done = revert_dataset(actor, dataset.name, to, site.checked_reason(reason), progress)
    except Refused as refusal:
        show_error(refusal)
        return
    reopened = f", and {done.alerts_reopened:,} reopened" if done.alerts_reopened else ""
    _announce(
        f"'{dataset.name}' is back as it was at version {to}, as version {done.dataset.version}. "
        f"Alerts: {done.alerts_withdrawn:,} withdrawn{reopened}."
    )


def _label(summary: VersionSummary) -> str:
    return f"Version {summary.version.version}, of {summary.version.created:%d %b %Y, %H:%M} UTC"


def _row(summary: VersionSummary, newest: Artefact) -> dict[str, str]:
    version = summary.version
    notes = {
        "In use": version == newest,
        f"Restores version {summary.restores}": summary.restores,
        "Undone": summary.undone,
        "Damaged": summary.damaged,
    }
    withdrawn = " withdrawn" if summary.undone else ""
    return {
        "Version": str(version.version),
        "Stored": f"{version.created:%d %b %Y, %H:%M} UTC" if version.is_identified else "",
        "Patients": "" if summary.patients is None else f"{summary.patients:,}",
        "Alerts": f"{summary.alerts:,}{withdrawn}" if summary.alerts else "",
        "Note": ". ".join(note for note, applies in notes.items() if applies),
    }


def check(actor: Actor) -> None:
    with st.expander("Check for damage"):
        st.write("This reads every stored file of every dataset and model, and the database. It changes nothing.")
        if st.button("Check the workspace", icon=":material/fact_check:"):
            with progress_bar() as progress:
                found = check_workspace(actor, progress)
            for damage in found:
                show_error(damage)
            if not found:
                st.success("No damage was found.", icon=":material/check_circle:")


def deletion(actor: Actor, dataset: Artefact) -> None:
    with st.expander(plain(f"Delete '{dataset.name}'"), key=f"deleting:{dataset.id}"):
        dependants = dependants_of(actor, dataset.name)
        ending = ", along with:" if dependants.in_words else "."
        st.write(plain(f"Every version of '{dataset.name}' will be deleted for good{ending}"))
        if dependants.in_words:
            st.markdown("\n".join(f"- {plain(each)}" for each in dependants.in_words))
        sure = st.checkbox("I understand that this cannot be undone", key=f"delete:{dataset.id}")
        if st.button("Delete", key=f"delete-now:{dataset.id}", type="primary", disabled=not sure):
            with st.spinner("Deleting"):
                delete_dataset(actor, dataset.name)
            _announce(f"Deleted '{dataset.name}': {counted(dependants.versions, 'version')}, and all made from it.")


def _announce(done: str) -> NoReturn:
    st.session_state[_DONE] = done
    st.rerun()

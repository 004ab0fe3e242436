"""Where uploaded files go: into a dataset that exists, or a new one."""

import streamlit as st

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import Artefact
from ckd_core.ingest.cells import first_few
from ckd_core.workflows.data import importing, previews
from pages.widgets.text import inform, show_error

_UPDATE, _NEW = "An update", "A new dataset"


def choose(actor: Actor, recognised: previews.Recognition, state: str) -> tuple[str, Artefact | None, Artefact | None]:
    """The name; the newest version, for an update; and that again if the files add to its records.

    It comes before the columns, since files that add to records are read differently: they need no table of patients.
    """
    names, offered = previews.updatable(actor), recognised.updates.name if recognised.updates else None
    row = st.container(horizontal=True, vertical_alignment="bottom")
    ways, start = (_UPDATE, _NEW), 0 if offered else 1
    way = _NEW
    if names:
        way = row.radio("These files are", ways, start, key=f"{state}:way", horizontal=True, persist_state="session")
    if way != _UPDATE:
        name = row.text_input("Dataset name", recognised.name, key=f"{state}:name", width=260, persist_state="session")
        _check_new(actor, name, recognised, may_update=bool(names))
        return name, None, None
    likeliest = next((names.index(each) for each in (offered, *recognised.resembles) if each in names), 0)
    name = row.selectbox(
        "Dataset to update", names, likeliest, key=f"{state}:updated", width=260, persist_state="session"
    )
    dataset = importing.newest_version(actor, name)
    onto = importing.extendable(actor, name) if dataset and not dataset.damage() else None
    if onto:
        adding = row.radio(
            "Its earlier records",
            (True, False),
            format_func=lambda add: "Add to them" if add else "Replace them",
            key=f"{state}:adding",
            horizontal=True,
            help="Adding keeps the earlier records, without duplicates. Replacing keeps only these files.",
            persist_state="session",
        )
        onto = onto if adding else None
    return name, dataset, onto


def _check_new(actor: Actor, name: str, recognised: previews.Recognition, may_update: bool) -> None:
    if existing := importing.newest_version(actor, name):
        way_on = f"Choose '{_UPDATE}', or" if may_update else "Only an administrator can update it. Choose"
        show_error(f"'{existing.name}' exists. {way_on} another name.")
        st.stop()
    alike = first_few([f"'{each}'" for each in recognised.resembles], 3)
    if recognised.updates:
        inform(f"A new dataset has none of the marks, notes or alerts of '{recognised.updates.name}'.")
    elif alike and may_update:
        inform(f"The name or columns are like those of {alike}, but no patient was matched. This is a new dataset.")
    elif alike:
        inform(
            f"The name or columns are like those of {alike}, which only an administrator can update. "
            "A new dataset has no marks."
        )

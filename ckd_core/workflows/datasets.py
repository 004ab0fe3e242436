"""List, inspect and delete datasets."""

from datetime import date

import pandas as pd

from ckd_core.errors import Refused
from ckd_core.ingest.report import ImportReport, read_report, read_set_aside
from ckd_core.records.dataset import Contents, Dataset, Shape
from ckd_core.workflows import deletion
from ckd_core.workflows.actors import Action, Actor, Permission
from ckd_core.workspace import settings
from ckd_core.workspace.shelf import Artefact as Artefact

ROW_ID_PREFIX = "(row "
"""Starts the id of a patient whose row in a table had none."""


def list_datasets(actor: Actor) -> list[Artefact]:
    """Uploads, newest first, and then the demo."""
    deletion.catch_up(actor.workspace)
    return sorted(actor.visible(actor.workspace.datasets), key=lambda dataset: dataset.synthetic)


def find_dataset(actor: Actor, name: str) -> Artefact:
    """The newest version. One that the actor may not see is refused like one that does not exist."""
    known = {dataset.name: dataset for dataset in list_datasets(actor)}
    if name not in known:
        advice = f"Choose from: {', '.join(known)}." if known else "Import one first."
        raise Refused(f"There is no dataset called '{name}'. {advice}")
    return known[name]


def open_dataset(actor: Actor, dataset: Artefact) -> Dataset:
    if not actor.sees(dataset.synthetic):
        actor.require(Permission.SEE_DEMO if dataset.synthetic else Permission.SEE_UPLOADS)
    dataset.require_stored()
    return Dataset(dataset.folder)


def contents(actor: Actor, dataset: Artefact) -> Contents:
    return open_dataset(actor, dataset).contents


def complete_through(actor: Actor, dataset: Artefact) -> date | None:
    """For records: the user's correction, else the date proposed at import."""
    proposed = contents(actor, dataset).complete_through
    corrected = settings.recall(actor.workspace.database, f"complete-through:{dataset.id}")
    return date.fromisoformat(corrected) if corrected else proposed


def set_complete_through(actor: Actor, dataset: Artefact, day: date) -> None:
    actor.require(Permission.MANAGE_DATA)
    check_complete_through(contents(actor, dataset), day)
    with actor.recording(Action.SETTING, f"Complete through {day}", dataset.name):
        settings.remember(actor.workspace.database, f"complete-through:{dataset.id}", day.isoformat())


def check_complete_through(held: Contents, day: date) -> None:
    if not (held.first_date and held.last_date):
        raise Refused("These data have no dated records, so they have no complete-through date.")
    if held.own_calendars:
        raise Refused("These patients share no calendar, so each one's last contact is their complete-through date.")
    if not held.first_date < day <= held.last_date:
        raise Refused(f"The records run from {held.first_date} to {held.last_date}. Choose a date in that span.")


def import_report(actor: Actor, dataset: Artefact) -> ImportReport:
    return read_report(open_dataset(actor, dataset))


def has_patient_ids(actor: Actor, dataset: Artefact) -> bool:
    """Whether the files gave ids, which name the same patients in the next version as row numbers do not."""
    if contents(actor, dataset).shape is Shape.RECORDS:
        return True
    report = import_report(actor, dataset)
    return any(column.role == "patient_id" and column.missing < report.patients for column in report.columns)


def set_aside(actor: Actor, dataset: Artefact, limit: int | None = None) -> pd.DataFrame:
    """These rows hold ids and dates, and many belong to no known clinic."""
    if actor.require(Permission.SEE_PATIENTS).clinics is not None:
        actor.refuse("see rows that were set aside", "These rows may be of any clinic, so you cannot see them.")
    actor.record(Action.LIST, "Rows set aside", dataset.name)
    return read_set_aside(open_dataset(actor, dataset), limit)


def versions(actor: Actor, name: str) -> list[Artefact]:
    return actor.workspace.datasets.versions(find_dataset(actor, name).name)


def dependants(actor: Actor, name: str) -> list[str]:
    """What would be deleted with the dataset, since it was made from it and holds its patients."""
    return deletion.dependants_of(actor, find_dataset(actor, name)).in_words


def delete_dataset(actor: Actor, name: str) -> None:
    actor.require(Permission.MANAGE_DATA)
    deletion.delete(actor, find_dataset(actor, name))

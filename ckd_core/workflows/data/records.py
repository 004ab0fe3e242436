"""Correct the day through which a dataset's records are complete, and list the rows that were set aside."""

from datetime import date

import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import contents, open_dataset
from ckd_core.errors import Refused
from ckd_core.ingest.report import read_set_aside
from ckd_core.records.dataset import Contents
from ckd_core.workspace import settings
from ckd_core.workspace.shelf import Artefact as Artefact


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


def set_aside(actor: Actor, dataset: Artefact, limit: int | None = None) -> pd.DataFrame:
    """These rows hold ids and dates, and many belong to no known clinic."""
    if actor.require(Permission.SEE_PATIENTS).clinics is not None:
        actor.refuse("see rows that were set aside", "These rows may be of any clinic, so you cannot see them.")
    actor.record(Action.LIST, "Rows set aside", dataset.name)
    return read_set_aside(open_dataset(actor, dataset), limit)

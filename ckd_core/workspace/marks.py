"""What has become of patients' actions: append-only rows, kept under a dataset's name."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

import pandas as pd
from sqlalchemy import ColumnElement, func, or_, select

from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import marks

EVERY_VERSION = ""


class MarkState(StrEnum):
    DONE = "done"
    REFERRED = "referred"
    """What "done" is for a referral."""
    DECLINED = "declined"
    SNOOZED = "snoozed"
    GIVEN = "given"
    SEEN = "seen"
    WAITING = "still waiting"
    """With `SEEN`, an answer to whether the kidney clinic has seen a referred patient."""
    UNDONE = "undone"
    NOTE = "note"
    """It changes no action."""
    CLOSED = "closed"
    REOPENED = "reopened"

    @property
    def label(self) -> str:
        return self.value.capitalize()


BY_AN_EXTRACT = (MarkState.CLOSED, MarkState.REOPENED)


@dataclass(frozen=True, kw_only=True)
class Mark:
    """One that the first release made has no `covers`, `seen` or `version`, and no `task` unless it is a referral."""

    patient_id: str
    only_in: str = EVERY_VERSION
    """The id of the one version in which a row number means this patient."""
    version: int | None = None
    task: str = ""
    rule: str = ""
    action: str = ""
    """In the words that were on the screen."""
    covers: dict[str, tuple[int, str]] | None = None
    """By topic, the urgency of each rule that was open and, if it was for today, its words."""
    seen: dict[str, float] | None = None
    """The results on record then, and their days."""
    state: MarkState
    note: str = ""
    due: date | None = None
    """The last day of a snooze, or the day by which a given action is to be done."""
    given_to: str = ""
    given_to_person: int | None = None
    actor: str
    created: datetime


@dataclass(frozen=True)
class MarkScope:
    """The marks that count in one version of a dataset. Those of an extract that was undone do not."""

    dataset: str
    only_in: tuple[str, ...]
    versions: tuple[int, ...]

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        stands = or_(marks.c.state.not_in(BY_AN_EXTRACT), marks.c.version.in_(self.versions))
        return [marks.c.dataset == self.dataset, marks.c.only_in.in_(self.only_in), stands]


def append(database: Database, dataset: str, made: Sequence[Mark]) -> None:
    database.insert(marks, *(vars(mark) | {"dataset": dataset} for mark in made))


def last_id(database: Database, dataset: str) -> int:
    """Writers take turns, so no mark can appear later with a lower one."""
    with database.reading() as connection:
        return connection.scalar(select(func.max(marks.c.id)).filter_by(dataset=dataset)) or 0


def history(database: Database, scope: MarkScope, patient_id: str) -> list[Mark]:
    """Newest first."""
    query = select(marks).where(*scope.conditions).filter_by(patient_id=patient_id)
    return database.fetch(Mark, query.order_by(marks.c.id.desc()))


def with_notes(database: Database, scope: MarkScope) -> list[Mark]:
    """Those on which someone wrote a note or a reason, newest first."""
    query = select(marks).where(*scope.conditions, marks.c.note != "", marks.c.state.not_in(BY_AN_EXTRACT))
    return database.fetch(Mark, query.order_by(marks.c.id.desc()))


def between(database: Database, scope: MarkScope, after: int, through: int) -> pd.DataFrame:
    """The marks with these ids, oldest first, without any notes."""
    columns = [column for column in marks.c if column.name not in ("dataset", "note")]
    wanted = *scope.conditions, marks.c.id > after, marks.c.id <= through, marks.c.state != MarkState.NOTE
    with database.reading() as connection:
        rows = connection.execute(select(*columns).where(*wanted).order_by(marks.c.id)).all()
    table = pd.DataFrame(rows, columns=[column.name for column in columns], dtype=object)
    return table.astype({"id": int, "version": float, "given_to_person": float}).assign(
        created=pd.to_datetime(table["created"], utc=True, format="ISO8601"), due=pd.to_datetime(table["due"])
    )


def marked_since(database: Database, scope: MarkScope, after: int) -> set[tuple[str, str]]:
    """The patients' ids and tasks that have a later mark than this one."""
    later = between(database, scope, after, last_id(database, scope.dataset))
    return set(zip(later["patient_id"], later["task"], strict=True))

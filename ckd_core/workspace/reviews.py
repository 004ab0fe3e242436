"""What clinicians have said of patients: append-only rows, kept under a dataset's name."""

from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from sqlalchemy import insert, select

from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import reviews

EVERY_VERSION = ""


class ReviewState(StrEnum):
    REVIEWED = "reviewed"
    REFERRED = "referred"
    SNOOZED = "snoozed"
    NOT_APPLICABLE = "not applicable"

    @property
    def label(self) -> str:
        return self.value.capitalize()


@dataclass(frozen=True)
class Review:
    """`until` is the last day of a snooze."""

    state: ReviewState
    note: str
    until: date | None
    actor: str
    created: datetime


def append(database: Database, dataset: str, only_in: str, patient_id: str, review: Review) -> None:
    row = {"state": review.state, "note": review.note, "actor": review.actor, "created": review.created.isoformat()}
    until = review.until.isoformat() if review.until else None
    with database.writing() as connection:
        connection.execute(
            insert(reviews).values(dataset=dataset, only_in=only_in, patient_id=patient_id, until=until, **row)
        )


def history(
    database: Database, dataset: str, only_in: list[str], patient_id: str | None = None
) -> list[tuple[str, Review]]:
    """Each review with its patient's id, oldest first."""
    query = select(reviews).where(reviews.c.dataset == dataset, reviews.c.only_in.in_(only_in)).order_by(reviews.c.id)
    with database.reading() as connection:
        rows = connection.execute(query if patient_id is None else query.filter_by(patient_id=patient_id)).all()
    return [
        (
            row.patient_id,
            Review(
                ReviewState(row.state),
                row.note,
                date.fromisoformat(row.until) if row.until else None,
                row.actor,
                datetime.fromisoformat(row.created),
            ),
        )
        for row in rows
    ]

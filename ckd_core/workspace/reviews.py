"""What clinicians have said of patients: append-only rows, kept under a dataset's name."""

from dataclasses import asdict, dataclass
from datetime import date, datetime
from enum import StrEnum

from pydantic import TypeAdapter
from sqlalchemy import select

from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import reviews

EVERY_VERSION = ""
Covered = dict[str, tuple[int, str]]
"""By topic, an open action's urgency and, if it is for today, its words."""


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
    """`until` is the last day of a snooze. A mark made before there were actions has no `covers`."""

    state: ReviewState
    note: str
    until: date | None
    actor: str
    created: datetime
    covers: Covered | None = None


_REVIEW = TypeAdapter(Review)


def append(database: Database, dataset: str, only_in: str, patient_id: str, review: Review) -> None:
    database.insert(reviews, asdict(review) | {"dataset": dataset, "only_in": only_in, "patient_id": patient_id})


def history(
    database: Database, dataset: str, only_in: list[str], patient_id: str | None = None
) -> list[tuple[str, Review]]:
    """Each review with its patient's id, oldest first."""
    query = select(reviews).where(reviews.c.dataset == dataset, reviews.c.only_in.in_(only_in)).order_by(reviews.c.id)
    with database.reading() as connection:
        rows = connection.execute(query if patient_id is None else query.filter_by(patient_id=patient_id)).all()
    return [(row.patient_id, _REVIEW.validate_python(dict(row._mapping))) for row in rows]

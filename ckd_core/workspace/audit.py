"""The audit log: who did what, and when. Entries can be added, but never changed or removed."""

from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum

from sqlalchemy import ColumnElement, func, or_, select

from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import audit

REPEAT_SPAN = timedelta(minutes=5)


class Action(StrEnum):
    SIGN_IN = "Signed in"
    SIGN_OUT = "Signed out"
    REFUSAL = "Was refused"
    PATIENT = "Viewed a patient"
    LIST = "Listed patients"
    REVIEW = "Reviewed a patient"
    EXPORT = "Exported"
    IMPORT = "Imported"
    DELETION = "Deleted a dataset"
    POLICY = "Published a policy"
    MODEL = "Changed a model"
    ROLE = "Changed a role"
    SETTING = "Changed a setting"
    BACKUP = "Backed up or restored"


# A page runs again at every click, and asks again for what it shows.
_REPEATING = (Action.REFUSAL, Action.PATIENT, Action.LIST)


@dataclass(frozen=True)
class AuditEntry:
    at: datetime
    person: int | None
    actor: str
    via: str
    action: Action
    dataset: str
    patient: str
    detail: str


@dataclass(frozen=True)
class Search:
    """`text` is sought in the actor, dataset, detail and pseudonym. Days are in UTC, and include both ends."""

    text: str = ""
    actions: tuple[Action, ...] = ()
    first_day: date | None = None
    last_day: date | None = None


def append(database: Database, entry: AuditEntry) -> None:
    """A view or a refusal that repeats one of the last few minutes is not added again."""
    fields = {name: value for name, value in asdict(entry).items() if name != "at"}
    if entry.action in _REPEATING:
        same = (audit.c[name] == value for name, value in fields.items())
        with database.reading() as connection:
            if connection.scalar(select(audit.c.id).where(audit.c.at > _text(entry.at - REPEAT_SPAN), *same).limit(1)):
                return
    database.insert(audit, {"at": _text(entry.at), **fields})


def find(
    database: Database, search: Search, pseudonyms: list[str] | None, limit: int | None, offset: int
) -> tuple[int, list[AuditEntry]]:
    """How many entries match, and some of them, newest first."""
    wanted: list[ColumnElement[bool]] = [audit.c.action.in_(search.actions)] if search.actions else []
    if text := search.text.strip():
        columns = (audit.c.actor, audit.c.via, audit.c.dataset, audit.c.detail, audit.c.patient)
        wanted.append(or_(*(column.icontains(text, autoescape=True) for column in columns)))
    if search.first_day:
        wanted.append(audit.c.at >= search.first_day.isoformat())
    if search.last_day:
        wanted.append(func.substr(audit.c.at, 1, 10) <= search.last_day.isoformat())
    if pseudonyms is not None:
        wanted.append(audit.c.patient.in_(pseudonyms))
    with database.reading() as connection:
        count = connection.execute(select(func.count()).select_from(audit).where(*wanted)).scalar_one()
    page = select(audit).where(*wanted).order_by(audit.c.id.desc()).limit(limit).offset(offset)
    return count, database.fetch(AuditEntry, page)


def _text(moment: datetime) -> str:
    """Of one length and zone, so that texts sort as the times do."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def datasets_named(database: Database) -> list[str]:
    """Every dataset that there has been, since each import is logged first."""
    with database.reading() as connection:
        return list(connection.scalars(select(audit.c.dataset).distinct()))

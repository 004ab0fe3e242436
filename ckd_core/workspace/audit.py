"""The audit log: who did what, and when. Entries can be added, but never changed or removed.

An entry's `patient` column says whom it is about, by pseudonym, in one of three forms:

    P0a1b...                            one patient
    25 patients: P0a1b... P9f8e...      a short list
    1,400,000 patients:# BITS NEW       a long list

A dataset's long lists share a roll, which is the NEW pseudonyms of each, in order. BITS has a bit for each place on the
roll. So a patient takes 11 bytes once, and at most a sixth of a byte in each later export.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, func, or_, select

from ckd_core.workspace.database import Database
from ckd_core.workspace.pseudonyms import DIGEST_BYTES, written
from ckd_core.workspace.tables import audit
from ckd_core.workspace.text import AnyText

REPEAT_SPAN = timedelta(minutes=5)
LONGEST_SHORT_LIST = 500
_LONG = ":#"
# Enough for one pseudonym, or a list's count and form.
_OPENING = func.substr(audit.c.patient, 1, 30, type_=AnyText)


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
    """As it is found, `patient` is one pseudonym, a list's count ("25 patients"), or empty."""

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


def append_about(database: Database, entry: AuditEntry, digests: bytes) -> None:
    """Add an entry that a search for any of these patients will find."""
    named = np.unique(np.frombuffer(digests, ">u8"))
    count = f"{len(named):,} patients"
    if len(named) <= LONGEST_SHORT_LIST:
        each = " ".join(written(named.tobytes()))
        append(database, replace(entry, patient=f"{count}: {each}" if len(named) > 1 else each))
        return
    # In one turn, or two lists could give the same places on the roll to different patients.
    with database.writing():
        roll = b"".join(new for _, _, new in _long_lists(database, entry.dataset))
        places = pd.Index(named.astype(np.uint64)).get_indexer(pd.Index(np.frombuffer(roll, ">u8").astype(np.uint64)))
        new = np.delete(named, places[places >= 0])
        bits = np.packbits(np.concatenate([places >= 0, np.ones(len(new), dtype=bool)]))
        parts = (b64encode(each).decode() for each in (zlib.compress(bits.tobytes()), new.tobytes()))
        append(database, replace(entry, patient=" ".join([count + _LONG, *parts])))


def _long_lists(database: Database, dataset: str) -> Iterator[tuple[int, str, bytes]]:
    """Each one's entry, its BITS as they are stored, and the digests that it added to the roll. Oldest first."""
    query = select(audit.c.id, audit.c.patient).where(audit.c.dataset == dataset, _OPENING.contains(_LONG))
    with database.reading() as connection:
        rows = connection.execute(query.order_by(audit.c.id)).all()
    for number, text in rows:
        bits, _, new = text.partition(f"{_LONG} ")[2].partition(" ")
        yield number, bits, b64decode(new)


def _long_lists_naming(database: Database, dataset: str, digest: bytes) -> Iterator[int]:
    place, before = None, 0
    for number, bits, new in _long_lists(database, dataset):
        if place is None:
            found = np.flatnonzero(np.frombuffer(new, ">u8") == np.uint64(int.from_bytes(digest)))
            place = before + int(found[0]) if len(found) else None
            before += len(new) // DIGEST_BYTES
        if place is not None and zlib.decompress(b64decode(bits))[place // 8] & (0x80 >> place % 8):
            yield number


def find(
    database: Database, search: Search, patient: Mapping[str, bytes] | None, limit: int | None, offset: int
) -> tuple[int, list[AuditEntry]]:
    """How many entries match, and some of them, newest first. `patient` gives one patient's digest in each dataset."""
    wanted: list[ColumnElement[bool]] = [audit.c.action.in_(search.actions)] if search.actions else []
    if text := search.text.strip():
        columns = (audit.c.actor, audit.c.via, audit.c.dataset, audit.c.detail)
        of_one = _OPENING.icontains(text, autoescape=True) & ~_OPENING.contains(":")
        wanted.append(or_(of_one, *(column.icontains(text, autoescape=True) for column in columns)))
    if search.first_day:
        wanted.append(audit.c.at >= search.first_day.isoformat())
    if search.last_day:
        wanted.append(func.substr(audit.c.at, 1, 10) <= search.last_day.isoformat())
    if patient is not None:
        long = [number for each in patient.items() for number in _long_lists_naming(database, *each)]
        short = (
            (audit.c.dataset == name) & ~_OPENING.contains(_LONG) & audit.c.patient.contains(written(digest)[0])
            for name, digest in patient.items()
        )
        wanted.append(or_(audit.c.id.in_(long), *short))
    with database.reading() as connection:
        count = connection.execute(select(func.count()).select_from(audit).where(*wanted)).scalar_one()
    shown = select(*(each for each in audit.c if each.name != "patient"), _OPENING.label("patient"))
    page = database.fetch(AuditEntry, shown.where(*wanted).order_by(audit.c.id.desc()).limit(limit).offset(offset))
    return count, [replace(entry, patient=entry.patient.partition(":")[0]) for entry in page]


def _text(moment: datetime) -> str:
    """Of one length and zone, so that texts sort as the times do."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def datasets_named(database: Database) -> list[str]:
    """Every dataset that there has been, since each import is logged first."""
    with database.reading() as connection:
        return list(connection.scalars(select(audit.c.dataset).distinct()))

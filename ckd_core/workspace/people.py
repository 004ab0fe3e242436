"""The people who have signed in, their sign-ins, and the roles granted to them or to their groups."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Row, delete, insert, select, update

from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import grants, people, sign_ins


class Role(StrEnum):
    CLINICIAN = "clinician"
    ADMINISTRATOR = "administrator"
    RESEARCHER = "researcher"


@dataclass(frozen=True)
class Person:
    """Known by the provider's issuer and subject. A name or an address can change, and proves nothing."""

    id: int
    name: str
    email: str
    suspended: bool

    @property
    def holder(self) -> str:
        return f"person:{self.id}"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.email})" if self.email and self.email != self.name else self.name


@dataclass(frozen=True)
class SignIn:
    key: str
    person: Person
    groups: tuple[str, ...]
    started: datetime
    expires: datetime

    @property
    def holders(self) -> list[str]:
        return [self.person.holder, *map(group_holder, self.groups)]


@dataclass(frozen=True)
class Grant:
    """A clinician's `clinic` is empty for all clinics."""

    holder: str
    role: Role
    clinic: str = ""


@dataclass(frozen=True)
class Roles:
    """`clinics` are the only ones whose patients a clinician sees; with none, they see all."""

    roles: tuple[Role, ...] = ()
    clinics: tuple[str, ...] = ()

    @classmethod
    def of(cls, grants: Sequence[Grant]) -> "Roles":
        clinics = sorted({grant.clinic for grant in grants if grant.role is Role.CLINICIAN})
        held = {grant.role for grant in grants}
        return cls(tuple(role for role in Role if role in held), () if "" in clinics else tuple(clinics))

    @property
    def cover_every_clinic(self) -> bool:
        return Role.CLINICIAN in self.roles and not self.clinics

    def __str__(self) -> str:
        only = f" ({', '.join(self.clinics)} only)" if self.clinics else ""
        return ", ".join(role + only if role is Role.CLINICIAN else role for role in self.roles) or "none"


def group_holder(group: str) -> str:
    return f"group:{group}"


def begin(
    database: Database,
    key: str,
    identity: tuple[str, str],
    details: dict[str, str],
    groups: Iterable[str],
    span: tuple[datetime, datetime],
) -> None:
    """Record a sign-in by an issuer's subject, and bring their `name` and `email` up to date."""
    same = (people.c.issuer == identity[0], people.c.subject == identity[1])
    with database.writing() as connection:
        if not connection.execute(update(people).where(*same).values(**details)).rowcount:
            connection.execute(
                insert(people).values(issuer=identity[0], subject=identity[1], suspended=False, **details)
            )
        person = connection.scalar(select(people.c.id).where(*same))
        times = {"started": span[0].isoformat(), "expires": span[1].isoformat()}
        connection.execute(insert(sign_ins).values(key=key, person=person, groups=list(groups), **times))


def sign_in(database: Database, key: str) -> SignIn | None:
    with database.reading() as connection:
        row = connection.execute(_SIGN_INS.where(sign_ins.c.key == key)).first()
    return _sign_in(row) if row else None


def latest_sign_ins(database: Database) -> list[SignIn]:
    """One for each person."""
    with database.reading() as connection:
        rows = connection.execute(_SIGN_INS.order_by(people.c.id, sign_ins.c.started)).all()
    return [_sign_in(row) for row in {row.id: row for row in rows}.values()]


def set_expiry(database: Database, key: str, was: datetime, expires: datetime) -> None:
    """Only if it still `was` so, lest a click that was under way undo a sign-out."""
    with database.writing() as connection:
        unchanged = (sign_ins.c.key == key, sign_ins.c.expires == was.isoformat())
        connection.execute(update(sign_ins).where(*unchanged).values(expires=expires.isoformat()))


def set_suspended(database: Database, person: int, suspended: bool) -> None:
    with database.writing() as connection:
        connection.execute(update(people).where(people.c.id == person).values(suspended=suspended))


def granted(database: Database, holders: Iterable[str] | None = None) -> list[Grant]:
    """To these holders, or to anyone."""
    wanted = [] if holders is None else [grants.c.holder.in_(list(holders))]
    return database.fetch(Grant, select(grants).where(*wanted).order_by(*grants.c))


def replace_grants(database: Database, holder: str, given: Iterable[Grant]) -> None:
    with database.writing() as connection:
        connection.execute(delete(grants).where(grants.c.holder == holder))
        database.insert(grants, *map(asdict, given))


_SIGN_INS = select(sign_ins, people).join(people, people.c.id == sign_ins.c.person)


def _sign_in(row: Row[Any]) -> SignIn:
    person = Person(row.id, row.name, row.email, row.suspended)
    return SignIn(row.key, person, tuple(row.groups), *map(datetime.fromisoformat, (row.started, row.expires)))

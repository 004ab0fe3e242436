"""Tier policies: append-only, numbered rows for one model and horizon."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from sqlalchemy import insert, select
from sqlalchemy.exc import IntegrityError

from ckd_core.errors import Refused
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import policies


@dataclass(frozen=True)
class Subject:
    """What a policy is for. The demo has policies of its own, so trying it never moves a real cutoff."""

    model: str
    horizon: str
    synthetic: bool


@dataclass(frozen=True)
class Policy:
    """Version 0 is the default, which nobody saved."""

    cutoffs: Cutoffs
    version: int = 0
    actor: str | None = None
    created: datetime | None = None

    @property
    def label(self) -> str:
        return f"policy {self.version}" if self.version else "default cutoffs"


def history(database: Database, subject: Subject) -> list[Policy]:
    """Newest first."""
    with database.reading() as connection:
        rows = connection.execute(select(policies).filter_by(**asdict(subject)).order_by(policies.c.version.desc()))
        return [
            Policy(
                Cutoffs(tuple(row.cutoffs), tuple(row.names)),
                row.version,
                row.actor,
                datetime.fromisoformat(row.created),
            )
            for row in rows
        ]


def append(database: Database, subject: Subject, cutoffs: Cutoffs, after_version: int, actor: str) -> Policy:
    policy = Policy(cutoffs, after_version + 1, actor, now := datetime.now(UTC))
    row = {"version": policy.version, "cutoffs": cutoffs.values, "names": cutoffs.names, "actor": actor}
    try:
        with database.writing() as connection:
            connection.execute(insert(policies).values(**asdict(subject), **row, created=now.isoformat()))
    except IntegrityError as error:
        raise Refused(
            f"Policy {policy.version} was saved elsewhere while you were working, so yours was not. "
            "Look at it, then save again."
        ) from error
    return policy

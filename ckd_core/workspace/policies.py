"""Tier policies: append-only, numbered rows for one dataset, model and horizon."""

from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Local, Overtaken, Policy
from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import policies


@dataclass(frozen=True)
class Subject:
    """What a policy is for: a dataset's name, a model's key and a horizon's."""

    dataset: str
    model: str
    horizon: str


def history(database: Database, subject: Subject) -> list[Policy]:
    """Newest first."""
    with database.reading() as connection:
        rows = connection.execute(select(policies).filter_by(**asdict(subject)).order_by(policies.c.version.desc()))
        return [
            Policy(
                Cutoffs(tuple(row.cutoffs), tuple(row.names)),
                tuple(Local(column, name, tuple(values)) for column, name, values in row.local),
                row.version,
                row.reason,
                row.actor,
                datetime.fromisoformat(row.created),
            )
            for row in rows
        ]


def append(database: Database, subject: Subject, draft: Policy, after_version: int, reason: str, actor: str) -> Policy:
    policy = replace(draft, version=after_version + 1, reason=reason, actor=actor, created=datetime.now(UTC))
    row = {
        "version": policy.version,
        "cutoffs": policy.cutoffs.values,
        "names": policy.cutoffs.names,
        "local": [(each.column, each.name, each.values) for each in policy.local],
    }
    try:
        database.insert(policies, asdict(subject) | row | {"reason": reason, "actor": actor, "created": policy.created})
    except IntegrityError as error:
        raise Overtaken(
            f"Policy {policy.version} was published by someone else while you were working, so yours was not. "
            "Your draft is kept. Publish again to replace theirs, or close this and read theirs under History."
        ) from error
    return policy

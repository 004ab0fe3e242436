"""Which model answers each question: append-only, numbered rows for one dataset and outcome."""

from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from ckd_core.errors import Refused
from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import services

OVERTAKEN = "The model in service was changed elsewhere while you were working. Look at that change, then try again."


class ServiceAction(StrEnum):
    PUT = "Put in service"
    RETIRED = "Retired"
    ROLLED_BACK = "Rolled back"


@dataclass(frozen=True)
class Decision:
    """`model` is in service after it and `replaced` was before: each a model's key, or None for no model."""

    outcome: str
    version: int
    action: ServiceAction
    model: str | None
    replaced: str | None
    label: str
    cutoffs: str
    reason: str
    actor: str
    created: datetime


def history(database: Database, dataset: str) -> list[Decision]:
    """Newest first."""
    return database.fetch(Decision, select(services).filter_by(dataset=dataset).order_by(services.c.id.desc()))


def latest(database: Database, dataset: str) -> dict[str, Decision]:
    """By outcome."""
    return {decision.outcome: decision for decision in reversed(history(database, dataset))}


def append(database: Database, dataset: str, decision: Decision) -> None:
    try:
        database.insert(services, asdict(decision) | {"dataset": dataset})
    except IntegrityError as error:
        raise Refused(OVERTAKEN) from error

"""Which model answers each question: append-only, numbered rows for one dataset and outcome."""

from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum

from pydantic import TypeAdapter
from sqlalchemy import insert, select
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


_DECISION = TypeAdapter(Decision)


def history(database: Database, dataset: str) -> list[Decision]:
    """Newest first."""
    with database.reading() as connection:
        rows = connection.execute(select(services).filter_by(dataset=dataset).order_by(services.c.id.desc()))
        return [_DECISION.validate_python(dict(row)) for row in rows.mappings()]


def latest(database: Database, dataset: str) -> dict[str, Decision]:
    """By outcome."""
    return {decision.outcome: decision for decision in reversed(history(database, dataset))}


def append(database: Database, dataset: str, decision: Decision) -> None:
    row = asdict(decision) | {"dataset": dataset, "created": decision.created.isoformat()}
    try:
        with database.writing() as connection:
            connection.execute(insert(services).values(row))
    except IntegrityError as error:
        raise Refused(OVERTAKEN) from error

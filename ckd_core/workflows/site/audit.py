"""Search the audit log, and let files leave the product on the record."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import list_datasets
from ckd_core.workspace import audit, inputs
from ckd_core.workspace.audit import Search as Search
from ckd_core.workspace.files import written_whole
from ckd_core.workspace.pseudonyms import pseudonyms

COLUMNS = ["at", "person", "actor", "via", "action", "dataset", "patient", "detail"]


@dataclass(frozen=True)
class Export:
    """A table on its way out, with what the log will call it."""

    rows: pd.DataFrame
    what: str
    dataset: str


def search_log(
    actor: Actor, search: Search, patient_id: str = "", limit: int | None = None, offset: int = 0
) -> tuple[int, pd.DataFrame]:
    """How many entries match, and some of them, newest first. The log has no ids, but can be asked about one."""
    actor.require(Permission.MANAGE_PEOPLE)
    database, sought = actor.workspace.database, None
    if patient_id := patient_id.strip():
        sought = [pseudonyms(database, each.name, "audit", [patient_id])[0] for each in list_datasets(actor)]
    count, entries = audit.find(database, search, sought, limit, offset)
    return count, pd.DataFrame(map(vars, entries), columns=COLUMNS).astype({"person": "Int64", "action": str})


def export(
    actor: Actor, what: str, content: Callable[[], bytes | str], dataset: str = "", patient_id: str | None = None
) -> bytes:
    """Every download, printed summary and file that a command writes passes through here."""
    actor.require(Permission.EXPORT)
    made = content()
    actor.record(Action.EXPORT, what, dataset, patient_id)
    return made.encode() if isinstance(made, str) else made


def export_to(actor: Actor, out: Path, what: str, content: bytes | str, dataset: str) -> None:
    inputs.require_replaceable(actor.workspace, out)
    made = export(actor, what, lambda: content, dataset)
    try:
        if out.exists() and not out.is_file():
            # A pipe or a terminal.
            out.write_bytes(made)
        else:
            with written_whole(out.resolve()) as file:
                file.write(made)
            inputs.remember_output(actor.workspace, out, made)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(out)) from error


def hand_over(actor: Actor, table: Export) -> pd.DataFrame:
    """To a program. It gets a copy, so that whatever it does to that cannot reach a cache."""
    actor.require(Permission.EXPORT)
    actor.record(Action.EXPORT, table.what, table.dataset)
    return table.rows.reset_index(drop=True)

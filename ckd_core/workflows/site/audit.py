"""Search the audit log, and let files leave the product on the record."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import list_datasets
from ckd_core.workspace import audit, inputs
from ckd_core.workspace.audit import Search as Search
from ckd_core.workspace.files import written_whole
from ckd_core.workspace.pseudonyms import digests

COLUMNS = ["at", "person", "actor", "via", "action", "dataset", "patient", "detail"]


@dataclass(frozen=True)
class Export:
    """A table on its way out, with what the log will call it."""

    rows: pd.DataFrame
    what: str
    dataset: str

    @property
    def patient_ids(self) -> Iterable[str] | None:
        """Those whom it names, so that the log can be asked about any of them."""
        return self.rows["patient_id"].to_numpy() if "patient_id" in self.rows else None


def search_log(
    actor: Actor, search: Search, patient_id: str = "", limit: int | None = None, offset: int = 0
) -> tuple[int, pd.DataFrame]:
    """How many entries match, and some of them, newest first. The log has no ids, but can be asked about one."""
    actor.require(Permission.MANAGE_PEOPLE)
    database, sought = actor.workspace.database, None
    if patient_id := patient_id.strip():
        sought = {each.name: digests(database, each.name, "audit", [patient_id]) for each in list_datasets(actor)}
    count, entries = audit.find(database, search, sought, limit, offset)
    return count, pd.DataFrame(map(vars, entries), columns=COLUMNS).astype({"person": "Int64", "action": str})


def export(
    actor: Actor, what: str, content: Callable[[], bytes | str], dataset: str = "", patient_id: str | None = None
) -> bytes:
    """Every download passes through here, as every file that a command writes does through `export_to`."""
    actor.require(Permission.EXPORT)
    made = content()
    actor.record(Action.EXPORT, what, dataset, patient_id)
    return made.encode() if isinstance(made, str) else made


def export_to(
    actor: Actor, out: Path, what: str, content: bytes | str, dataset: str, patient_ids: Iterable[str] | None = None
) -> None:
    inputs.require_replaceable(actor.workspace, out)
    actor.require(Permission.EXPORT)
    actor.record_list(Action.EXPORT, what, dataset, patient_ids)
    made = content.encode() if isinstance(content, str) else content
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
    actor.record_list(Action.EXPORT, table.what, table.dataset, table.patient_ids)
    return table.rows.reset_index(drop=True)

"""Search the audit log, and let files leave the product on the record."""

from collections.abc import Callable

import pandas as pd

from ckd_core.workflows.actors import Action, Actor, Permission
from ckd_core.workflows.datasets import list_datasets
from ckd_core.workspace import audit
from ckd_core.workspace.audit import Search as Search
from ckd_core.workspace.pseudonyms import pseudonyms

COLUMNS = ["at", "person", "actor", "via", "action", "dataset", "patient", "detail"]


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

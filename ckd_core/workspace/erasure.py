"""Remove a dataset and all that holds its patients, in such a way that a kill at any point can be made good.

One rename takes every version out of view, into `deleting/`. Whoever next finds it there does the rest, and each
step of the rest can be done twice.
"""

import gc
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import delete, func, select

from ckd_core import disk
from ckd_core.errors import Refused
from ckd_core.workspace import audit, jobs, processes, tables
from ckd_core.workspace.cache import forget_deleted
from ckd_core.workspace.database import Database
from ckd_core.workspace.files import flush
from ckd_core.workspace.models import RECALIBRATION, read_recalibration
from ckd_core.workspace.pseudonyms import key_setting
from ckd_core.workspace.shelf import Artefact, Shelf, versions_in

if TYPE_CHECKING:
    from ckd_core.workspace.workspace import Workspace

_GATHERED = "gathered"
_BY_DATASET = (tables.marks, tables.alerts, tables.services, tables.policies)


def made_from(workspace: "Workspace", name: str) -> dict[Shelf, list[Artefact]]:
    """With any recalibration of its models to another dataset, which is nothing without them."""
    shelves = (workspace.recalibrations, workspace.reports, workspace.models, workspace.embeddings, workspace.cache)
    made = {shelf: [each for each in shelf.everything() if each.dataset_name == name] for shelf in shelves}
    runs = {run.id for run in made[workspace.models]}
    made[workspace.recalibrations] += [
        each
        for each in workspace.recalibrations.everything()
        if each.dataset_name != name and not each.damage(only=[RECALIBRATION])
        if maker_id(read_recalibration(each.folder).original) in runs
    ]
    # It may be of this dataset, and can be made again if not.
    made[workspace.cache] += [each for each in workspace.cache.everything() if not each.is_identified]
    return made


def maker_id(model_key: str) -> str:
    """Of the run or the recalibration that a model's key stands for."""
    return model_key.partition("/")[0]


def row_counts(database: Database, name: str) -> dict[str, int]:
    """By table."""
    with database.reading() as connection:
        return {
            table.name: connection.execute(select(func.count()).where(table.c.dataset == name)).scalar_one()
            for table in _BY_DATASET
        }


def erase(workspace: "Workspace", name: str) -> None:
    with workspace.datasets.turn():
        _finish(workspace)
        workspace.datasets.withdraw(name)
        try:
            _finish(workspace)
        except (OSError, Refused) as error:
            why = error.strerror if isinstance(error, OSError) else str(error)
            raise Refused(
                f"'{name}' is out of use, but not all of it could be removed yet. "
                f"That is tried again whenever the workspace is used. The cause: {why}"
            ) from error


def resume(workspace: "Workspace") -> None:
    """Finish any deletion that was cut short, unless another process is at it.

    A failure must not bar the other datasets, so it is left for the next try.
    """
    if workspace.datasets.withdrawn():
        # The lock's Timeout is an OSError.
        with suppress(OSError, Refused), workspace.datasets.turn(wait=False):
            _finish(workspace, wait=False)


def _finish(workspace: "Workspace", wait: bool = True) -> None:
    """`wait` is for files that another program has open."""
    for home in workspace.datasets.withdrawn():
        # Windows will not move the files of results that this process still has mapped.
        forget_deleted()
        gc.collect()
        versions = versions_in(home, partial(audit.datasets_named, workspace.database))
        if versions and versions[0].name:
            _gather(workspace, versions, home, wait)
        disk.remove(home / _GATHERED, wait)
        _compact(workspace.database)
        disk.remove(home, wait)


def _gather(workspace: "Workspace", versions: Sequence[Artefact], home: Path, wait: bool) -> None:
    """Rows first, since they are found by the artefacts' ids; then move all the files into one folder, each whole."""
    name, gathered = versions[0].name, home / _GATHERED
    made = [each for found in made_from(workspace, name).values() for each in found]
    jobs.forget(workspace.database, workspace.scratch, name, {each.name for each in workspace.datasets.latest()})
    _forget(workspace.database, name, {each.id for each in (*versions, *made)})
    gathered.mkdir(exist_ok=True)
    for artefact in made:
        disk.move(artefact.folder, gathered / uuid.uuid4().hex, wait)
        flush(artefact.folder.parent)
        with suppress(OSError):
            artefact.folder.parent.rmdir()
    for folder in list(workspace.scratch.glob(f"*-{home.name}-*")):
        with suppress(FileNotFoundError):
            disk.move(folder, gathered / folder.name, wait)
    processes.sweep(workspace.scratch)
    for version in versions:
        disk.move(version.folder, gathered / version.id, wait)


def _forget(database: Database, name: str, ids: set[str]) -> None:
    """A setting about one artefact has a key that ends with its id."""
    with database.writing() as connection:
        for table in _BY_DATASET:
            connection.execute(delete(table).filter_by(dataset=name))
        for key in connection.scalars(select(tables.settings.c.key)).all():
            if key == key_setting(name) or key.rpartition(":")[2] in ids:
                connection.execute(delete(tables.settings).filter_by(key=key))
        for model in connection.scalars(select(tables.policies.c.model).distinct()).all():
            if maker_id(model) in ids:
                connection.execute(delete(tables.policies).filter_by(model=model))


def _compact(database: Database) -> None:
    """Deleted rows stay in a database's files until those are written afresh."""
    with database.reading() as connection:
        if database.is_sqlite:
            # Its working copy would otherwise be in the system's temporary folder.
            connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
            connection.exec_driver_sql("VACUUM")
        else:
            changed = ", ".join(each.name for each in (*_BY_DATASET, tables.settings, tables.jobs))
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(f"VACUUM FULL {changed}")

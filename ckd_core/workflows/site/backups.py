"""Back up the workspace, restore it, and check it for damage."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ckd_core.access.actors import COMMAND_LINE, OWNER, Action, Actor, Permission, with_account
from ckd_core.errors import Refused
from ckd_core.progress import Progress, silent
from ckd_core.workspace import audit, backup_restoring, backup_taking, checking, inputs
from ckd_core.workspace.backup_file import Manifest
from ckd_core.workspace.damage import Damage as Damage
from ckd_core.workspace.workspace import locate


@dataclass(frozen=True)
class Backup:
    """`artefacts` counts the versions of datasets, models, maps and reports; `rows` is by table."""

    file: Path
    size_bytes: int
    workspace: Path
    created: datetime
    artefacts: int
    rows: dict[str, int]
    damage: list[Damage]
    """What was damaged in the workspace, and is so in the backup."""


def back_up(actor: Actor, file: Path, progress: Progress = silent, allow_damage: bool = False) -> Backup:
    actor.require(Permission.BACK_UP)
    workspace, file = actor.workspace, file.resolve()
    if file.exists():
        raise Refused(f"{file} already exists, and a backup replaces nothing. Choose a new name.")
    inputs.require_outside(workspace, file)
    if not file.parent.is_dir():
        raise Refused(f"There is no folder {file.parent}. Make it, or choose another.")
    # A scheduled job that lacks CKD_WORKSPACE would otherwise succeed every night, and save nothing.
    if not workspace.datasets.everything() and not audit.find(workspace.database, audit.Search(), None, 1, 0)[0]:
        raise Refused(f"The workspace {workspace.root} holds nothing to back up. Check that it is the right folder.")
    # First, so that no copy of the data leaves unrecorded, and the backup's log has its own entry.
    if is_logged(actor):
        actor.record(Action.BACKUP, f"Began a backup to {file}")
    return _summary(file, workspace.root, backup_taking.take(workspace, file, progress, allow_damage))


def is_logged(actor: Actor) -> bool:
    """Whether a backup can be: not where the audit log is in a read-only folder."""
    return not (actor.workspace.read_only and actor.workspace.database.is_sqlite)


def restore(file: Path, root: Path | None = None, progress: Progress = silent) -> Backup:
    """An empty workspace has no people yet, so the actor is its owner: whoever can write to the folder."""
    root, database_url = locate(root)

    def entry(manifest: Manifest) -> audit.AuditEntry:
        detail = f"Restored {file.resolve()}, made {manifest.created:%Y-%m-%d %H:%M} UTC"
        return audit.AuditEntry(
            datetime.now(UTC), None, OWNER, with_account(COMMAND_LINE), Action.BACKUP, "", "", detail
        )

    return _summary(file.resolve(), root, backup_restoring.restore(file, root, database_url, entry, progress))


def _summary(file: Path, root: Path, manifest: Manifest) -> Backup:
    artefacts = len(manifest.stamps)
    return Backup(file, file.stat().st_size, root, manifest.created, artefacts, manifest.rows, manifest.damage)


def check_workspace(actor: Actor, progress: Progress = silent) -> list[Damage]:
    """Empty where all is whole. It changes nothing, and passes over the cache, which mends itself."""
    actor.require(Permission.MANAGE_DATA)
    workspace = actor.workspace
    progress(0, "Checking the database")
    in_database = checking.in_database(workspace.database)
    return [*in_database, *checking.in_artefacts(workspace.root, None if in_database else workspace.database, progress)]

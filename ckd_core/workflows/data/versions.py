"""Return to an earlier version of a dataset, and keep its old versions small."""

import shutil
from pathlib import Path

from ckd_core.access.actors import Actor, Permission
from ckd_core.progress import Progress, silent
from ckd_core.workspace.shelf import STAMP, Artefact


def restored(actor: Actor, version: Artefact, progress: Progress = silent) -> Artefact:
    """Publish a new newest version with this one's content. Later extracts build on it, without the undone ones."""
    actor.require(Permission.MANAGE_DATA)

    def write(folder: Path) -> None:
        progress(0, "Restoring the tables")
        shutil.copytree(version.folder, folder, ignore=shutil.ignore_patterns(STAMP), dirs_exist_ok=True)

    return actor.workspace.datasets.add(version.name, write, synthetic=version.synthetic)


def compact(actor: Actor, name: str) -> None:
    """Remove the finished tables of all but the newest two versions, where they can be rebuilt."""
    actor.require(Permission.IMPORT)

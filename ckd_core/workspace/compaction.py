"""Old versions of dated records give up their finished tables, and get them back from their staged rows when asked."""

from collections.abc import Sequence
from contextlib import suppress

from ckd_core import disk
from ckd_core.errors import Damaged
from ckd_core.ingest.extracts import chain_files, chain_of, is_first_format
from ckd_core.records.dataset import COMPACTED, DERIVED_FILES, Dataset, Shape
from ckd_core.workspace.cache import forget_versions
from ckd_core.workspace.files import flush
from ckd_core.workspace.shelf import Artefact, reseal
from ckd_core.workspace.workspace import Workspace


def compact(workspace: Workspace, versions: Sequence[Artefact]) -> None:
    """What an earlier release stored stays as it is, and so does a version whose rows are damaged."""
    whole = [each for each in versions if not Dataset(each.folder).is_compacted and _can_rebuild(workspace, each)]
    if whole:
        forget_versions(workspace, {each.id for each in whole})
    for version in whole:
        with workspace.datasets.turn():
            version.require_stored()
            (version.folder / COMPACTED).touch()
            flush(version.folder / COMPACTED, version.folder)
            for name in DERIVED_FILES:
                # A table that someone is still reading costs only room, and must not fail the update.
                with suppress(disk.FileInUse):
                    disk.remove(version.folder / name)


def with_tables(workspace: Workspace, version: Artefact) -> Dataset:
    """Its tables stay until the next update."""
    dataset = Dataset(version.folder)
    if not dataset.is_compacted:
        return dataset
    from ckd_core.ingest.importing import finish_again

    require_rows(workspace, version)
    with workspace.temporary_folder() as folder:
        finish_again(dataset, folder)
        made = [name for name in DERIVED_FILES if (folder / name).exists()]
        flush(*(folder / name for name in made))
        with workspace.datasets.turn():
            version.require_stored()
            if dataset.is_compacted:
                for name in DERIVED_FILES:
                    if name in made:
                        disk.move(folder / name, version.folder / name)
                    else:
                        # A compaction that was cut short may have left it.
                        disk.remove(version.folder / name)
                reseal(version, DERIVED_FILES)
                flush(version.folder)
                disk.remove(version.folder / COMPACTED)
    return dataset


def require_rows(workspace: Workspace, version: Artefact) -> None:
    """Refuse a version of records if any of the staged rows that it rests on are damaged."""
    every = {each.folder: each for each in workspace.datasets.versions(version.name)}
    chain_of(Dataset(version.folder), lambda folder: every[folder].require_stored(*chain_files(Dataset(folder))))


def _can_rebuild(workspace: Workspace, version: Artefact) -> bool:
    dataset = Dataset(version.folder)
    try:
        version.require_stored()
        if dataset.contents.shape is not Shape.RECORDS or is_first_format(dataset):
            return False
        require_rows(workspace, version)
    except Damaged:
        return False
    return True

"""A dataset's records, and the work on them that is done once and then kept in the workspace."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from pathlib import Path
from typing import TypeVar

import ckd_core
from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import complete_through
from ckd_core.cohorts.source import Source
from ckd_core.cohorts.spark import Spark
from ckd_core.records.dataset import Dataset
from ckd_core.workspace.shelf import Artefact
from ckd_core.workspace.workspace import Workspace

_Built = TypeVar("_Built")


@dataclass(frozen=True)
class Records:
    """A version of a dataset, and the day after which its records are not trusted; a baseline table has none."""

    workspace: Workspace
    dataset: Artefact
    through: date | None
    may_store: bool = field(default=True, compare=False)
    """A guest's cohorts are kept in memory only."""
    spark: str | None = None
    """Both engines give the same results, so what one has stored serves the other."""

    def open(self) -> Source:
        dataset = Dataset(self.dataset.folder)
        return Source(dataset, self.through, Spark(dataset, self.spark) if self.spark else None)

    def recalled(
        self,
        settings: object,
        build: Callable[[], _Built],
        write: Callable[[Path, _Built], None],
        read: Callable[[Path], _Built],
    ) -> _Built:
        """What `build` gives. The `repr` of `settings` must say all that it depends on, besides these records."""
        if self.may_store or self.workspace.cache.versions(self._key(settings)):
            return read(self.kept(settings, lambda folder: write(folder, build())))
        return build()

    def kept(self, settings: object, write: Callable[[Path], None]) -> Path:
        """The folder that `write` fills, the first time that these settings are asked for."""
        key, shelf = self._key(settings), self.workspace.cache
        return (shelf.versions(key) or [shelf.add(key, write, source=self.dataset)])[0].folder

    def _key(self, settings: object) -> str:
        return repr((_rules_digest(), self.dataset.id, self.through, settings))


def records_of(actor: Actor, dataset: Artefact) -> Records:
    through = complete_through(actor, dataset)
    return Records(actor.workspace, dataset, through, actor.may(Permission.SEE_UPLOADS), actor.spark)


@cache
def _rules_digest() -> str:
    """Changes with the code and code sets behind cohorts, features and risks, so that nothing stale is reused."""
    digest = hashlib.sha256()
    for package in ("clinical", "cohorts", "embeddings", "features", "models", "terminology"):
        for path in sorted((Path(ckd_core.__file__).parent / package).rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                digest.update(path.read_bytes())
    return digest.hexdigest()

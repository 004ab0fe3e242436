"""Immutable, versioned artefacts that appear whole or not at all."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock
from pydantic import TypeAdapter

from ckd_core.errors import Refused
from ckd_core.workspace.files import flush

FORMAT = 1
STAMP = "artefact.json"
_AS_GOOD_AS_FULL_BYTES = 4096


@dataclass(frozen=True)
class Artefact:
    """One version of a dataset, model or embedding. `id` is never reused, so it can key a cache."""

    folder: Path
    name: str
    version: int
    id: str
    created: datetime
    synthetic: bool
    dataset_name: str
    dataset_id: str
    """The version of the dataset that it was made from; a dataset's is its own id."""

    @property
    def is_stored(self) -> bool:
        """A page or a job can outlive its dataset, whose folder may since have gone to a new one of that name."""
        with suppress(FileNotFoundError):
            return bool(json.loads((self.folder / STAMP).read_bytes())["id"] == self.id)
        return False

    def require_stored(self) -> None:
        if not self.is_stored:
            raise Refused(f"'{self.name}' has been deleted.")


_ARTEFACT = TypeAdapter(Artefact)


@dataclass(frozen=True)
class Shelf:
    """Holds `<digest of name>/<version>/`. A name is any text, so it never becomes part of a path."""

    folder: Path
    scratch: Path

    def latest(self) -> list[Artefact]:
        """The newest version of each name, newest first."""
        newest = {artefact.name: artefact for artefact in self.everything()}
        return sorted(newest.values(), key=lambda artefact: artefact.created, reverse=True)

    def everything(self) -> list[Artefact]:
        return _read(self.folder.glob(f"*/*/{STAMP}"))

    def versions(self, name: str) -> list[Artefact]:
        """Oldest first."""
        return versions_in(self._home(name))

    def add(
        self,
        name: str,
        write: Callable[[Path], object],
        *,
        source: Artefact | None = None,
        synthetic: bool = False,
    ) -> Artefact:
        """Have `write` fill a scratch folder, then move that into place as the name's next version.

        It is on the disk when this returns. Work that was begun on a dataset since deleted is refused.
        """
        identity, dataset = uuid.uuid4().hex, source.name if source else name
        begun_on = [source] if source else self.versions(name)[-1:]

        def require_dataset() -> None:
            for artefact in begun_on:
                artefact.require_stored()
            if (self._deleting / _digest(dataset)).exists():
                raise Refused(f"'{dataset}' is still being deleted. Try again once that has finished.")

        require_dataset()
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix=f"{os.getpid()}-{_digest(dataset)}-") as scratch:
            staged = Path(scratch, "artefact")
            try:
                staged.mkdir()
                write(staged)
                stamp = {
                    "format": FORMAT,
                    "name": name,
                    "id": identity,
                    "created": datetime.now(UTC).isoformat(),
                    "synthetic": source.synthetic if source else synthetic,
                    "dataset_name": dataset,
                    "dataset_id": source.id if source else identity,
                }
                (staged / STAMP).write_text(json.dumps(stamp), encoding="utf-8")
                flush(*staged.rglob("*"), staged)
            except Exception as error:
                require_dataset()
                # Each library has its own way to fail on a full disk, and some do not name the cause.
                if not isinstance(error, Refused) and shutil.disk_usage(self.scratch).free < _AS_GOOD_AS_FULL_BYTES:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
                raise
            with self.turn():
                require_dataset()
                return self._publish(staged, name)

    def turn(self, wait: bool = True) -> BaseFileLock:
        """Held to publish on any of the workspace's shelves, and all through a deletion."""
        return FileLock(self.scratch.parent / "shelves.lock", blocking=wait)

    def withdraw(self, name: str) -> None:
        """Take every version out of view at once, as the first step of deleting them. The caller holds the turn."""
        if self._home(name).exists():
            self._deleting.mkdir(exist_ok=True)
            self._home(name).rename(self._deleting / _digest(name))
            flush(self._deleting, self.folder, self.scratch.parent)

    def withdrawn(self) -> list[Path]:
        """The folder of each dataset whose deletion is unfinished."""
        return [home for home in self._deleting.glob("*") if home.is_dir()]

    def last_withdrawal_ns(self) -> int:
        """Changes whenever any process begins or finishes a deletion."""
        return self._deleting.stat().st_mtime_ns if self._deleting.exists() else 0

    @property
    def _deleting(self) -> Path:
        return self.scratch.parent / "deleting"

    def _publish(self, staged: Path, name: str) -> Artefact:
        home = self._home(name)
        home.mkdir(parents=True, exist_ok=True)
        version = max((artefact.version for artefact in self.versions(name)), default=0) + 1
        folder = staged.rename(home / str(version))
        flush(home, self.folder, self.folder.parent)
        return _read([folder / STAMP])[0]

    def _home(self, name: str) -> Path:
        return self.folder / _digest(name)


def versions_in(home: Path) -> list[Artefact]:
    return _read(home.glob(f"*/{STAMP}"))


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:24]


def _read(stamps: Iterable[Path]) -> list[Artefact]:
    artefacts = []
    for stamp in stamps:
        # It may be deleted between being listed and being read.
        with suppress(FileNotFoundError):
            fields = {**json.loads(stamp.read_bytes()), "folder": stamp.parent, "version": stamp.parent.name}
            if fields["format"] > FORMAT:
                raise Refused("A newer release has written to this workspace. Upgrade ckd-dashboard to use it.")
            artefacts.append(_ARTEFACT.validate_python(fields))
    return sorted(artefacts, key=lambda artefact: artefact.version)


def reseal(artefact: Artefact, names: Iterable[str]) -> None:
    """Record the checksums of these files anew, once they have been rebuilt in place. The caller holds the turn."""

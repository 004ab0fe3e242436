"""Immutable, versioned artefacts that appear whole or not at all."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import TypeAdapter

FORMAT = 1
_STAMP = "artefact.json"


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
        return _read(self.folder.glob(f"*/*/{_STAMP}"))

    def versions(self, name: str) -> list[Artefact]:
        """Oldest first."""
        return _read(self._home(name).glob(f"*/{_STAMP}"))

    def add(
        self,
        name: str,
        write: Callable[[Path], object],
        *,
        source: Artefact | None = None,
        synthetic: bool = False,
    ) -> Artefact:
        """Have `write` fill a scratch folder, then move that into place as the name's next version."""
        identity = uuid.uuid4().hex
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix=f"{os.getpid()}-") as scratch:
            staged = Path(scratch, "artefact")
            staged.mkdir()
            write(staged)
            stamp = {
                "format": FORMAT,
                "name": name,
                "id": identity,
                "created": datetime.now(UTC).isoformat(),
                "synthetic": source.synthetic if source else synthetic,
                "dataset_name": source.name if source else name,
                "dataset_id": source.id if source else identity,
            }
            (staged / _STAMP).write_text(json.dumps(stamp), encoding="utf-8")
            return _read([self._publish(staged, name) / _STAMP])[0]

    def remove(self, artefact: Artefact) -> None:
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix=f"{os.getpid()}-") as scratch:
            shutil.move(artefact.folder, scratch)

    def _publish(self, staged: Path, name: str) -> Path:
        self._home(name).mkdir(parents=True, exist_ok=True)
        while True:
            version = max((artefact.version for artefact in self.versions(name)), default=0) + 1
            try:
                return staged.rename(self._home(name) / str(version))
            except OSError as error:
                # Another process has just taken this version number.
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise

    def _home(self, name: str) -> Path:
        return self.folder / hashlib.sha256(name.encode()).hexdigest()[:24]


def _read(stamps: Iterable[Path]) -> list[Artefact]:
    artefacts = (
        _ARTEFACT.validate_python(
            {**json.loads(stamp.read_bytes()), "folder": stamp.parent, "version": stamp.parent.name}
        )
        for stamp in stamps
    )
    return sorted(artefacts, key=lambda artefact: artefact.version)

"""Immutable, versioned artefacts that appear whole or not at all."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock
from pydantic import TypeAdapter, ValidationError

from ckd_core import disk
from ckd_core.errors import Damaged, Refused
from ckd_core.workspace import seals
from ckd_core.workspace.damage import Damage, Flaw
from ckd_core.workspace.files import SHELVES_LOCK, flush
from ckd_core.workspace.seals import FORMAT as FORMAT
from ckd_core.workspace.seals import STAMP as STAMP

SHELVES = ("datasets", "models", "recalibrations", "embeddings", "reports")
"""Those that cannot be made again, and so are backed up."""

_AS_GOOD_AS_FULL_BYTES = 4096
_UNKNOWN = "unknown-"
_NEWEST = "newest-"
"""An empty file in a dataset's folder, whose name ends with the newest version's number, lest that go missing."""
_FROM_A_BACKUP = "Put the file back from a backup"
_ADVICE = {
    "datasets": f"{_FROM_A_BACKUP}. Or return to a whole version, import the data again, or delete the dataset.",
    "models": f"{_FROM_A_BACKUP}. Or train again, and remove this version's folder.",
    "recalibrations": f"{_FROM_A_BACKUP}. Or recalibrate again, and remove this version's folder.",
    "embeddings": f"{_FROM_A_BACKUP}. Or remove this version's folder, and build the map again.",
    "reports": f"{_FROM_A_BACKUP}. Or remove this version's folder, and run the study again.",
}
_WHAT = {
    "datasets": "version {0.version} of the dataset '{0.name}'",
    "models": "version {0.version} of the model '{0.name}'",
    "recalibrations": "version {0.version} of the recalibration '{0.name}'",
    "embeddings": "a disease map of '{0.dataset_name}'",
    "reports": "a report on '{0.dataset_name}'",
}
_opened: ContextVar[frozenset["Artefact"]] = ContextVar("opened", default=frozenset())


@dataclass(frozen=True)
class Artefact:
    """One version of a dataset, model or embedding. `id` is never reused, so it can key a cache.

    A damaged one is listed like any other, so that no older version takes its place. Opening it is refused.
    """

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
        if self.is_identified:
            return (seals.stamp_of(self.folder) or {}).get("id") == self.id
        return self.folder.parent.exists() and _stamped(self.folder) is None

    @property
    def shelf(self) -> str:
        """Its name, such as `models`."""
        return self.folder.parents[1].name

    @property
    def is_identified(self) -> bool:
        """If not, its stamp is lost, and it has only the name that its place gives away, if that."""
        return not self.id.startswith(_UNKNOWN)

    def require_stored(self, *only: str) -> None:
        """Refuse one that has been deleted, or is damaged: anywhere, or in `only` these files."""
        if damage := self.damage(only=only):
            raise Damaged(str(damage[0]))
        if not self.is_stored:
            raise Refused(f"'{self.name}' has been deleted.")

    def damage(self, thorough: bool = False, only: Collection[str] = ()) -> list[Damage]:
        """Quick enough for every click, unless `thorough`. One that has been deleted has none."""
        if not (thorough or only or self in _opened.get()):
            _opened.set(_opened.get() | {self})
        found = seals.flaws(self.folder, thorough, only)
        if not (found or self.is_identified or _stamped(self.folder)):
            found = {STAMP: Flaw.UNREADABLE}
        if not found:
            return []
        if not self.folder.exists():
            # Either way round, a deletion may be moving it just now.
            is_lost = self.folder in _version_folders(self.folder.parent) and not self.folder.exists()
            found = {"": Flaw.MISSING} if is_lost else {}
        what = _WHAT.get(self.shelf, "a cached result").format(self)
        if not (self.name and self.dataset_name):
            what = f"one of the {self.shelf}"
        advice = _ADVICE.get(self.shelf, "It will be made afresh: try again.")
        return [
            Damage((self.folder / name).relative_to(self.folder.parents[2]).as_posix(), what, flaw, advice)
            for name, flaw in found.items()
        ]


_ARTEFACT = TypeAdapter(Artefact)


@dataclass(frozen=True)
class Shelf:
    """Holds `<digest of name>/<version>/`. A name is any text, so it never becomes part of a path."""

    folder: Path
    scratch: Path
    past_names: Callable[[], Iterable[str]] = field(default=tuple, compare=False)
    """Asked only to name an artefact that has lost every stamp."""

    def latest(self) -> list[Artefact]:
        """The newest version of each name, newest first."""
        newest = {artefact.name: artefact for artefact in self.everything() if artefact.name}
        return sorted(newest.values(), key=lambda artefact: artefact.created, reverse=True)

    def everything(self) -> list[Artefact]:
        found = (each for home in self.folder.glob("*") for each in versions_in(home, self.past_names))
        return sorted(found, key=lambda artefact: artefact.version)

    def versions(self, name: str) -> list[Artefact]:
        """Oldest first. The cache leaves out a damaged result, which is then made again."""
        found = versions_in(self._home(name), lambda: [name])
        return [each for each in found if not each.damage()] if self.folder.name == "cache" else found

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
                # A new version may be the way out of damage, so only a deletion bars it.
                if not artefact.is_stored:
                    raise Refused(f"'{artefact.name}' has been deleted.")
            if (self._deleting / _digest(dataset)).exists():
                raise Refused(f"'{dataset}' is still being deleted. Try again once that has finished.")

        require_dataset()
        with disk.temporary_folder(self.scratch, f"{os.getpid()}-{_digest(dataset)}-") as scratch:
            staged = scratch / "artefact"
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
                seals.seal(staged, stamp, [each.folder for each in begun_on])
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
        return FileLock(self.scratch.parent / SHELVES_LOCK, blocking=wait)

    def withdraw(self, name: str) -> None:
        """Take every version out of view at once, as the first step of deleting them. The caller holds the turn."""
        if self._home(name).exists():
            self._deleting.mkdir(exist_ok=True)
            disk.move(self._home(name), self._deleting / _digest(name))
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
        version = max((int(folder.name) for folder in _version_folders(home)), default=0) + 1
        folder = disk.move(staged, home / str(version))
        flush(home, self.folder, self.folder.parent)
        if self.folder.name == "datasets":
            # The version stands without it, even on a full disk.
            with suppress(OSError):
                earlier = list(home.glob(f"{_NEWEST}*"))
                (home / f"{_NEWEST}{version}").touch()
                for marker in earlier:
                    marker.unlink()
        published = _stamped(folder)
        assert published
        return published

    def _home(self, name: str) -> Path:
        return self.folder / _digest(name)


def versions_in(home: Path, past_names: Callable[[], Iterable[str]] = tuple) -> list[Artefact]:
    """Oldest first, with any that have lost their stamps."""
    found = {folder: _stamped(folder) for folder in _version_folders(home)}
    known = [each for each in found.values() if each]
    if len(known) == len(found):
        return known
    # One may have been deleted, or published, between being listed and being read.
    found = {folder: _stamped(folder) for folder in _version_folders(home)}
    name = known[0].name if known else next((each for each in past_names() if _digest(each) == home.name), "")
    synthetic = bool(known) and all(each.synthetic for each in known)
    listed = [each or _unidentified(folder, name, synthetic) for folder, each in found.items()]
    return listed if home.exists() else []


def reseal(artefact: Artefact, names: Iterable[str]) -> None:
    """Record the checksums of these files anew, once they have been rebuilt in place. The caller holds the turn."""
    seals.renew(artefact.folder, list(names))


def lately_opened() -> frozenset[Artefact]:
    """What this command, job or run of a page has opened since this was last asked."""
    opened = _opened.get()
    _opened.set(frozenset())
    return opened


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:24]


def _version_folders(home: Path) -> list[Path]:
    """A dataset's versions are only ever deleted together, so it should have every number up to its newest."""
    try:
        names = [each.name for each in home.iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return []
    numbers = sorted(int(number) for name in names if (number := name.removeprefix(_NEWEST)).isdecimal())
    if numbers and home.parent.name == "datasets":
        return [home / str(number) for number in range(1, numbers[-1] + 1)]
    return [home / str(number) for number in numbers if str(number) in names]


def _stamped(folder: Path) -> Artefact | None:
    if stamp := seals.stamp_of(folder):
        with suppress(ValidationError, TypeError):
            if stamp["format"] > FORMAT:
                raise Refused("A newer release has written to this workspace. Upgrade ckd-dashboard to use it.")
            artefact = _ARTEFACT.validate_python({**stamp, "folder": folder, "version": folder.name})
            if _digest(artefact.name) == folder.parent.name:
                return artefact
    return None


def _unidentified(folder: Path, name: str, synthetic: bool) -> Artefact:
    identity = f"{_UNKNOWN}{folder.parent.name}-{folder.name}"
    dataset = name if folder.parents[1].name in ("datasets", "deleting") else ""
    return Artefact(folder, name, int(folder.name), identity, datetime.fromtimestamp(0, UTC), synthetic, dataset, "")

"""The two files that say what an artefact is and what it holds, and the checking of its other files against them.

The stamp is small, and is read whenever a shelf is listed. The seal has each file's size and SHA-256, and a copy of
the stamp, so that an artefact can be named when either is lost. Each has a checksum of its own.
"""

import hashlib
import json
import os
import threading
from collections.abc import Collection, Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from ckd_core import disk
from ckd_core.records.dataset import COMPACTED, DERIVED_FILES
from ckd_core.workspace import unsealed
from ckd_core.workspace.damage import Flaw
from ckd_core.workspace.files import written_whole

FORMAT = 1
STAMP = "artefact.json"
SEAL = "checksums.json"
DIGESTED_ON_OPENING_BYTES = 16 << 20
"""Of a larger file, opening compares only the size."""

_CHECKSUM = "checksum"
_FIELDS = {"format", "name", "id", "created", "synthetic", "dataset_name", "dataset_id"}
_digests: LRUCache[tuple[object, ...], str] = LRUCache(20_000)
_turn = threading.Lock()


def seal(folder: Path, stamp: dict[str, Any], earlier: Iterable[Path] = ()) -> None:
    """For a folder that is not yet published. A link to a file in an `earlier` folder keeps that file's checksum."""
    for name in (STAMP, SEAL):
        disk.remove(folder / name)
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    linked = {name: entry for each in earlier for name, entry in _linked(folder, names, each)}
    files = _entries(folder, (name for name in names if name not in linked)) | linked
    (folder / SEAL).write_bytes(_with_checksum({"stamp": stamp, "files": dict(sorted(files.items()))}))
    (folder / STAMP).write_bytes(_with_checksum(stamp))


def _linked(folder: Path, names: Iterable[str], earlier: Path) -> Iterator[tuple[str, tuple[int, str]]]:
    links = [name for name in names if (folder / name).stat().st_nlink > 1]
    if links and isinstance(held := _read(earlier / SEAL), dict):
        for name, (other, entry) in product(links, held["files"].items()):
            if (earlier / other).exists() and (earlier / other).samefile(folder / name):
                yield name, entry


def renew(folder: Path, names: Collection[str]) -> None:
    """What an earlier release stored stays without a seal, and a damaged seal stays for `flaws` to find."""
    if isinstance(held := _read(folder / SEAL), dict):
        kept = {name: entry for name, entry in held["files"].items() if name not in names}
        present = [name for name in names if (folder / name).exists()]
        with written_whole(folder / SEAL) as file:
            file.write(_with_checksum({"stamp": held["stamp"], "files": kept | _entries(folder, present)}))


def stamp_of(folder: Path) -> dict[str, Any] | None:
    """From the seal if need be. None if both are lost."""
    if isinstance(stamp := _read(folder / STAMP), dict):
        return stamp
    held = _read(folder / SEAL)
    return held["stamp"] if isinstance(held, dict) else None


def is_newer(stamp: bytes) -> bool:
    """One flipped bit in its number does not make a stamp a newer release's."""
    try:
        fields = json.loads(stamp)
        flipped = (fields["format"] ^ FORMAT).bit_count() == 1 and _holds(fields | {"format": FORMAT})
        return bool(fields["format"] > FORMAT) and not flipped
    except (ValueError, KeyError, TypeError):
        return False


def flaws(folder: Path, thorough: bool = False, only: Collection[str] = ()) -> dict[str, Flaw]:
    """By file. Unless `thorough`, a process digests each small file once, and no large one."""
    # A look can fall between two steps of compacting a version, or of rebuilding it.
    return _flaws(folder, thorough, only) and _flaws(folder, thorough, only)


def _flaws(folder: Path, thorough: bool, only: Collection[str]) -> dict[str, Flaw]:
    stamp, held = _read(folder / STAMP), _read(folder / SEAL)
    found = {STAMP: stamp} if isinstance(stamp, Flaw) else {}
    if isinstance(held, dict):
        files = {name: entry for name, entry in held["files"].items() if not only or name in only}
        found |= {name: flaw for name, entry in files.items() if (flaw := _compare(folder, name, thorough, *entry))}
    elif held is not Flaw.MISSING or (isinstance(stamp, dict) and _CHECKSUM in stamp):
        found[SEAL] = held
    else:
        found |= unsealed.flaws(folder, thorough, only)
    if found and (folder / COMPACTED).exists():
        return {name: flaw for name, flaw in found.items() if name not in DERIVED_FILES}
    return found


def _compare(folder: Path, name: str, thorough: bool, size: int, digest: str) -> Flaw | None:
    path = f"{folder}/{name}"
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each of a model's hundreds of files slows every click
        if status.st_size != size:
            return Flaw.CUT if status.st_size < size else Flaw.CHANGED
        key = (path, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        with _turn:
            known = _digests.get(key)
        if thorough or (known is None and size <= DIGESTED_ON_OPENING_BYTES):
            known = digest_of(Path(path))
            with _turn:
                _digests[key] = known
    except OSError as error:
        return _flaw_of(error)
    return None if known in (None, digest) else Flaw.CHANGED


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _entries(folder: Path, names: Iterable[str]) -> dict[str, tuple[int, str]]:
    return {name: ((folder / name).stat().st_size, digest_of(folder / name)) for name in names if name != COMPACTED}


def _read(path: Path) -> dict[str, Any] | Flaw:
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        return _flaw_of(error)
    if not isinstance(fields, dict):
        return Flaw.UNREADABLE
    from_earlier_release = fields.keys() == _FIELDS
    return fields if from_earlier_release or _holds(fields) else Flaw.CHANGED


def _flaw_of(error: Exception) -> Flaw:
    return Flaw.MISSING if isinstance(error, FileNotFoundError) else Flaw.UNREADABLE


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps({key: fields[key] for key in fields if key != _CHECKSUM}).encode()).hexdigest()


def _with_checksum(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields | {_CHECKSUM: _checksum(fields)}).encode()


def _holds(fields: dict[str, Any]) -> bool:
    return fields.get(_CHECKSUM) == _checksum(fields)

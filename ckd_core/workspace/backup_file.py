"""A backup is a zip of artefacts' files, each table's rows as JSON lines, and a manifest of SHA-256 checksums."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import TypeAdapter

from ckd_core.errors import Refused
from ckd_core.progress import Progress
from ckd_core.workspace import releases
from ckd_core.workspace.damage import Damage
from ckd_core.workspace.files import written_whole
from ckd_core.workspace.shelf import STAMP
from ckd_core.workspace.workspace import SHELVES

FORMAT = 1
MANIFEST = "manifest.json"
TABLES = "tables"
SITE_FILES = ("mail.toml",)
CHUNK_BYTES = 1 << 20

# No part is "." or "..", or has what Windows reads as a separator or a drive.
_STORED = re.compile(rf"(?:{'|'.join(SHELVES)})(?:/(?!\.\.?(?:/|$))[^/\\:\0]+)*")
_TABLE = re.compile(rf"{TABLES}/\w+\.jsonl")


@dataclass(frozen=True)
class Manifest:
    """`files` gives each one's checksum, and `rows` each table's count. `revision` is the database's."""

    format: int
    revision: str
    created: datetime
    folders: list[str]
    files: dict[str, str]
    rows: dict[str, int]
    damage: list[Damage] = field(default_factory=list)
    """What was already damaged in the workspace, and was saved as it was."""

    @property
    def stamps(self) -> list[str]:
        """One for each version of an artefact."""
        return [name for name in self.files if name.split("/")[3:] == [STAMP]]


_MANIFEST = TypeAdapter(Manifest)


def table_file(table: str) -> str:
    return f"{TABLES}/{table}.jsonl"


@contextmanager
def writing(path: Path) -> Iterator[ZipFile]:
    with written_whole(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        yield archive


def add(archive: ZipFile, name: str, chunks: Iterable[bytes]) -> str:
    """Give the checksum."""
    digest = hashlib.sha256()
    with archive.open(name, "w", force_zip64=True) as member:
        for chunk in chunks:
            digest.update(chunk)
            member.write(chunk)
    return digest.hexdigest()


def add_manifest(archive: ZipFile, manifest: Manifest) -> None:
    archive.writestr(MANIFEST, _MANIFEST.dump_json(manifest, indent=1))


@contextmanager
def verified(path: Path, progress: Progress) -> Iterator[tuple[ZipFile, Manifest]]:
    """Open a backup, once every name and byte in it has been checked."""
    with path.open("rb") as file:
        try:
            archive = ZipFile(file)
            manifest = _verify(archive, f"The backup {path}", progress)
        except (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
            raise Refused(f"{path} is not a backup, or is damaged or incomplete. Nothing was restored.") from error
        yield archive, manifest


def _verify(archive: ZipFile, what: str, progress: Progress) -> Manifest:
    stated = json.loads(archive.read(MANIFEST))
    if stated["format"] > FORMAT:
        raise releases.newer(what)
    manifest = _MANIFEST.validate_python(stated)
    releases.check_revision(manifest.revision, what)
    tables = set(map(table_file, manifest.rows))
    stored = [*manifest.folders, *(manifest.files.keys() - tables - set(SITE_FILES))]
    if not (all(map(_STORED.fullmatch, stored)) and all(map(_TABLE.fullmatch, tables))):
        raise Refused(f"{what} names a file that has no place in a workspace. Nothing was restored.")
    if sorted(archive.namelist()) != sorted([*manifest.files, MANIFEST]) or not tables <= manifest.files.keys():
        raise Refused(f"{what} does not hold the files that its manifest lists. Nothing was restored.")
    for done, (name, checksum) in enumerate(manifest.files.items()):
        progress(done / len(manifest.files), "Checking the backup")
        digest = hashlib.sha256()
        with archive.open(name) as member:
            while chunk := member.read(CHUNK_BYTES):
                digest.update(chunk)
        if digest.hexdigest() != checksum:
            raise Refused(f"{what} is damaged: {name} does not match its checksum. Nothing was restored.")
    for name in manifest.stamps:
        releases.check_stamp(archive.read(name), what)
    return manifest

"""Files, folders and archives, opened down to sheets of text cells. A file's first bytes say what it is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from ckd_core import disk
from ckd_core.errors import Refused
from ckd_core.ingest.files import archives, clutter, limits, stat_files
from ckd_core.ingest.files.archives import PackedFile
from ckd_core.ingest.files.delimited import open_csv
from ckd_core.ingest.files.sheets import DOCUMENT, EMPTY, NotData, Sheet, damaged
from ckd_core.ingest.files.workbooks import open_workbook

_START_BYTES = 512
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{")


def open_sheets(paths: Sequence[Path], scratch: Path, ignored: list[NotData] | None = None) -> Iterator[Sheet]:
    """Every sheet under `paths`. Files that hold no table, or none that is needed, are added to `ignored`.

    What is unpacked goes into `scratch`. JSON stays there; any other sheet must be read before the next is taken.
    """
    found = [each for path in paths for each in _files_at(path)]
    allowance = limits.Allowance(scratch, given_bytes=sum(path.stat().st_size for _, path in found))
    opener = _Opener(allowance, [] if ignored is None else ignored)
    members = [PackedFile(name.encode(errors="replace").decode(), partial(Path, path)) for name, path in found]
    yield from opener.open_members(members, depth=0, alone=len(paths) == 1 and paths[0].is_file())


def _files_at(path: Path) -> list[tuple[str, Path]]:
    if not path.exists():
        raise Refused(f"There is no file or folder at {path}. Check the path.")
    if not path.is_dir():
        return [(path.name, path)]
    return [(file.relative_to(path).as_posix(), file) for file in sorted(path.rglob("*")) if file.is_file()]


def _folder_of(sheet: Sheet, name: str, path: Path, depth: int) -> str:
    holder = name if sheet.tab or (sheet.folder and not name.startswith(sheet.name)) else PurePosixPath(name).parent
    return f"{'' if depth else path.parent}/{holder}{sheet.folder}"


@dataclass(frozen=True)
class _Opener:
    allowance: limits.Allowance
    ignored: list[NotData]

    def open_members(self, members: Sequence[PackedFile], depth: int, alone: bool = False) -> Iterator[Sheet]:
        """A file that was given `alone` is meant as the data, whatever its suffix."""
        unread = clutter.unread_tables([member.name for member in members])
        for member in members:
            name = member.name
            if clutter.is_hidden(name) and not alone:
                continue
            if member.fetch is None:
                self.ignored.append(NotData(name, "a link"))
            elif clutter.is_document(name):
                self.ignored.append(NotData(name, DOCUMENT))
            elif name in unread or (clutter.has_other_suffix(name) and not alone):
                self.ignored.append(NotData(name, "not a kind of file that is read"))
            else:
                yield from self._open(name, member.fetch(), depth, alone)

    def _open(self, name: str, path: Path, depth: int, alone: bool) -> Iterator[Sheet]:
        limits.check_depth(name, depth)
        still_needed = depth == 0
        try:
            for sheet in self._sheets(name, path, depth, alone):
                still_needed |= sheet.json_path == path
                yield replace(sheet, folder=_folder_of(sheet, name, path, depth))
        except NotData as file:
            self.ignored.append(file)
        except archives.DAMAGE as error:
            raise damaged(name) from error
        except OSError as error:
            # The decompressors raise it too, with no error number.
            raise (Refused(f"{name} cannot be read: {error.strerror}.") if error.errno else damaged(name)) from error
        if not still_needed:
            disk.remove(path)

    def _sheets(self, name: str, path: Path, depth: int, alone: bool) -> Iterator[Sheet]:
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
        if what := clutter.marked_as(start) if start else EMPTY:
            raise NotData(name, what)
        if content := archives.decompressed(name, path, start, self.allowance):
            yield from self._open(name, content, depth + 1, alone)
        elif archives.is_zip(start) or archives.is_tar(start):
            yield from self._in_archive(name, path, start, depth)
        elif start.startswith(b"\xd0\xcf\x11\xe0"):
            yield from open_workbook(name, path, self.allowance)
        elif start.startswith(b"PAR1"):
            yield self._parquet(name, path)
        elif reader := stat_files.reader_of(start):
            yield Sheet(name, iter(()), decoded=partial(stat_files.open_stat_file, name, path, reader, start))
        elif _JSON_START.match(start):
            yield Sheet(name, iter(()), json_path=path)
        else:
            yield Sheet(name, iter(()), decoded=partial(open_csv, name, path, clutter.may_be_prose(name) and not alone))

    def _in_archive(self, name: str, path: Path, start: bytes, depth: int) -> Iterator[Sheet]:
        listed = archives.zip_members if archives.is_zip(start) else archives.tar_members
        with listed(name, path, self.allowance) as members:
            names = {member.name for member in members}
            if names.isdisjoint({"[Content_Types].xml", "mimetype"}):
                yield from self.open_members(sorted(members, key=attrgetter("name")), depth + 1)
            elif any(inner.startswith(("word/", "ppt/")) for inner in names):
                raise NotData(name, DOCUMENT)
            else:
                self.allowance.check(name, sum(member.stated_bytes for member in members))
                yield from open_workbook(name, path, self.allowance)

    def _parquet(self, name: str, path: Path) -> Sheet:
        try:
            metadata = pq.read_metadata(path)
        except pa.ArrowException as error:
            raise damaged(name) from error
        limits.check_columns(name, metadata.num_columns)
        # A few bytes can stand for billions of equal cells, and each takes a byte at the least.
        self.allowance.spend(name, metadata.num_rows * metadata.num_columns)
        return Sheet(name, iter(()), parquet_path=path)

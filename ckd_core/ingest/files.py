"""Files, folders and archives, opened down to sheets of text cells."""

import csv
import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO
from uuid import uuid4

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from ckd_core.errors import Refused
from ckd_core.ingest.headers import recognise

Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""

_TABLE_SUFFIXES = {
    ".csv",
    ".tsv",
    ".tab",
    ".txt",
    ".gz",
    ".zip",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".parquet",
    ".json",
    ".ndjson",
    ".jsonl",
}
_NOT_DATA = re.compile(r"\.|~\$|__MACOSX|readme|licen[cs]e", re.IGNORECASE)
_OTHER_FORMATS = {
    b"%PDF": "a PDF document",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    bytes(12) + b"\xc2\xea\x81\x60": "a SAS file",
}
_DAMAGED = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError)
_DEEPEST_ARCHIVE = 3
_STRETCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Sheet:
    """A CSV file, a Parquet file or one sheet of a workbook, whose rows can be read once."""

    name: str
    rows: Iterator[Row]
    delimiter: str = ""
    tab: str = ""
    """The sheet's own name, in a workbook that has several."""
    ends_mid_line: bool = False
    numeric_columns: frozenset[int] = frozenset()
    """Where a workbook holds numbers rather than text, which loses a code's zeros."""
    utf8_path: Path | None = None
    """A CSV file that DuckDB may be able to read in place of `rows`."""
    parquet_path: Path | None = None
    """A Parquet file, which has no `rows`."""
    json_path: Path | None = None
    """A JSON or NDJSON file, which has none either."""


def open_sheets(paths: Sequence[Path], scratch: Path) -> Iterator[Sheet]:
    """Every sheet under `paths`. What is unpacked goes into `scratch`, under names of our own."""
    for path in paths:
        if not path.exists():
            raise Refused(f"There is no file or folder at {path}. Check the path.")
        members = [path]
        if path.is_dir():
            members = [m for m in sorted(path.rglob("*")) if m.is_file() and _is_data(m.relative_to(path))]
        for member in members:
            name = member.relative_to(path).as_posix() if path.is_dir() else path.name
            try:
                yield from _open(name, member, scratch, depth=0)
            except (*_DAMAGED, CalamineError) as error:
                raise Refused(
                    f"{name} cannot be opened: it is damaged, cut off or protected by a password. "
                    "Save it again without a password, and upload the whole file."
                ) from error
            except OSError as error:
                raise Refused(f"{name} cannot be read: {error.strerror or error}.") from error


def _is_data(member: Path | PurePosixPath) -> bool:
    return member.suffix.lower() in _TABLE_SUFFIXES and not any(map(_NOT_DATA.match, member.parts[-2:]))


def _open(name: str, path: Path, scratch: Path, depth: int) -> Iterator[Sheet]:
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise Refused(f"{name} is empty. Export the table again, and upload the new file.")
    if depth > _DEEPEST_ARCHIVE:
        raise Refused(f"{name} lies inside too many archives. Unpack it, and upload the table itself.")
    for mark, kind in _OTHER_FORMATS.items():
        if start.startswith(mark):
            raise Refused(f"{name} is {kind}, which cannot be imported. Save the table as CSV or Excel.")
    if start.startswith(b"\x1f\x8b"):
        with gzip.open(path) as packed:
            unpacked = _unpack(packed, scratch)  # type: ignore[arg-type]
        yield from _open(name, unpacked, scratch, depth + 1)
    elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield from _open_zip(name, path, scratch, depth)
    elif start.startswith(b"\xd0\xcf\x11\xe0"):
        yield from _open_workbook(name, path)
    elif start.startswith(b"PAR1"):
        yield Sheet(name, iter(()), parquet_path=path)
    elif start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        yield Sheet(name, iter(()), json_path=path)
    else:
        yield _open_csv(name, path)


def _unpack(packed: IO[bytes], scratch: Path) -> Path:
    # A member's own name is never used as a path, so no archive can write outside the scratch folder.
    path = scratch / uuid4().hex
    with path.open("wb") as file:
        shutil.copyfileobj(packed, file)
    return path


def _open_zip(name: str, path: Path, scratch: Path, depth: int) -> Iterator[Sheet]:
    with zipfile.ZipFile(path) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            yield from _open_workbook(name, path)
            return
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            inner = PurePosixPath(*(part for part in member.filename.split("/") if part != ".."))
            if member.is_dir() or not _is_data(inner):
                continue
            if member.flag_bits & 1:
                raise Refused(f"{name} is protected by a password. Unpack it, and upload the tables.")
            with archive.open(member) as packed:
                unpacked = _unpack(packed, scratch)
            yield from _open(str(inner), unpacked, scratch, depth + 1)


def _open_workbook(name: str, path: Path) -> Iterator[Sheet]:
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    grids = {
        tab: workbook.get_sheet_by_name(tab, load_merged_cells=False).to_python(skip_empty_area=False)
        for tab in workbook.sheet_names
    }
    filled = {tab: grid for tab, grid in grids.items() if grid}
    if not filled:
        raise Refused(f"{name} is empty. Export the table again, and upload the new file.")
    for tab, grid in filled.items():
        rows = ((line, [_as_text(cell) for cell in row]) for line, row in enumerate(grid, start=1))
        numeric = frozenset(at for row in grid for at, cell in enumerate(row) if isinstance(cell, int | float))
        sheet = Sheet(name, rows, numeric_columns=numeric)
        yield replace(sheet, name=f"{name}, sheet {tab}", tab=tab) if len(filled) > 1 else sheet


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time.min:
        return cell.date().isoformat()
    return str(cell)


def _open_csv(name: str, path: Path) -> Sheet:
    text = charset_normalizer.from_bytes(
        _telling_part(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if text is None:
        raise _not_text(name)
    encoding = "utf_8_sig" if text.encoding == "utf_8" else text.encoding
    with path.open(encoding=encoding, errors="replace") as file:
        lines = [line for line in islice(file, 100) if line.strip()]
    if lines and re.search(r"[\x00-\x08]", lines[0].strip("\0")):
        raise _not_text(name)
    delimiter = max(",;\t|", key=lambda delimiter: _agreement(lines, delimiter))
    if len(lines) > 1 and recognise(lines[0].strip('"\n')) == "code" and re.match(r'"?[A-Z]?\d', lines[1]):
        # The only column holds lists of codes, whose separator is no delimiter.
        delimiter = "\x1f"
    with path.open("rb") as raw:
        raw.seek(max(path.stat().st_size - 2, 0))
        ends_mid_line = not raw.read().strip(b"\0").endswith((b"\n", b"\r"))
    rows = _csv_rows(name, path, encoding, delimiter)
    return Sheet(
        name, rows, delimiter, ends_mid_line=ends_mid_line, utf8_path=path if encoding == "utf_8_sig" else None
    )


def _telling_part(path: Path) -> bytes:
    """The first stretch of lines that is not plain ASCII, which is all that can show a file's encoding."""
    with path.open("rb") as file:
        start = file.read(_STRETCH_BYTES)
        if b"\0" in start:
            return start
        part = start + file.readline(_STRETCH_BYTES)
        while part.isascii() and (more := file.read(_STRETCH_BYTES)):
            part = more + file.readline(_STRETCH_BYTES)
    return b"ASCII\n" if part.isascii() else part


def _agreement(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines split into the commonest number of cells, and that number.

    `csv.Sniffer` gives up on a short table under a title, and on rows of unequal length.
    """
    widths = [len(row) for row in csv.reader((line[:50_000] for line in lines), delimiter=delimiter)]
    return max(((widths.count(width), width) for width in set(widths) if width > 1), default=(0, 0))


def _csv_rows(name: str, path: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    line = 1
    with path.open(encoding=encoding, newline="") as file:
        # Strict, since a stray quotation mark would otherwise swallow the rows after it.
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise Refused(
                f"{name}, line {line}: a quotation mark is out of place or never closed. "
                "Correct that line or, if the file was cut off, upload it again."
            ) from error
        except UnicodeError as error:
            raise _not_text(name) from error


def _not_text(name: str) -> Refused:
    return Refused(f"{name} is neither CSV text nor an Excel workbook. Save the table as CSV UTF-8 or Excel.")

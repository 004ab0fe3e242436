"""CSV text, in whatever encoding and with whatever delimiter it was saved."""

import csv
import re
import shutil
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import charset_normalizer

from ckd_core.errors import Refused
from ckd_core.ingest.columns.headers import recognise
from ckd_core.ingest.files.limits import LONGEST_ROW_CHARACTERS, row_too_long
from ckd_core.ingest.files.sheets import DOCUMENT, NotData, Row, Sheet

_STRETCH_BYTES = 1 << 20
_SAMPLE_LINES = 100
_SAMPLE_LINE_CHARACTERS = 50_000
_DELIMITERS = ",;\t|"
_STATED_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_UTF8 = "utf_8_sig"

csv.field_size_limit(LONGEST_ROW_CHARACTERS)


def open_csv(name: str, path: Path, scratch: Path, may_be_prose: bool) -> Iterator[Sheet]:
    text = charset_normalizer.from_bytes(
        _telling_part(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if text is None:
        raise _not_text(name)
    encoding = _UTF8 if text.encoding == "utf_8" else text.encoding
    with path.open(encoding=encoding, errors="replace") as file:
        first = islice(iter(partial(file.readline, LONGEST_ROW_CHARACTERS), ""), _SAMPLE_LINES)
        lines = [line[:_SAMPLE_LINE_CHARACTERS] for line in first if line.strip()]
    if lines and re.search(r"[\x00-\x08]", lines[0].strip("\0")):
        raise _not_text(name)
    stated = _STATED_DELIMITER.fullmatch(lines[0]) if lines else None
    delimiter = stated[1] if stated else _delimiter(lines)
    if may_be_prose and _is_prose(lines, delimiter):
        raise NotData(name, DOCUMENT)
    with path.open("rb") as raw:
        raw.seek(max(path.stat().st_size - 2, 0))
        ends_mid_line = not raw.read().strip(b"\0").endswith((b"\n", b"\r"))
    as_utf8 = partial(_as_utf8, name, path, encoding, scratch)
    # OMOP's vocabularies are published without quoting, and some names begin with a quotation mark.
    quoted = not (lines and lines[0].lower().startswith("concept_id\t"))
    with closing(_rows(name, path, encoding, delimiter, int(bool(stated)), quoted)) as rows:
        yield Sheet(name, rows, delimiter, ends_mid_line=ends_mid_line, as_utf8=as_utf8)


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


def _delimiter(lines: list[str]) -> str:
    """The one that splits most lines alike. `csv.Sniffer` gives up under a title, and on rows of unequal length."""
    if len(lines) > 1 and _is_header(lines[0].strip('"\n'), "code") and re.match(r'"?[A-Z]?\d', lines[1]):
        # The only column holds lists of codes, whose separator is no delimiter.
        return "\x1f"
    alike = {delimiter: _alike_rows(lines, delimiter) for delimiter in _DELIMITERS}
    most = max(map(len, alike.values()))
    rivals = [delimiter for delimiter, rows in alike.items() if rows and 3 * len(rows) >= most]
    if len(rivals) < 2:
        return rivals[0] if rivals else ","
    # Decimal commas split rows alike too, but give no header.
    return max(rivals, key=lambda d: (_known_headers(alike[d]) >= 2, len(alike[d]), len(alike[d][0])))


def _alike_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    """The rows that have the commonest number of cells above one."""
    by_width: dict[int, list[list[str]]] = {}
    # An unclosed quotation mark joins the lines into one cell, which has to stay within the reader's limit.
    budget = LONGEST_ROW_CHARACTERS
    for row in csv.reader((line for line in lines if (budget := budget - len(line)) > 0), delimiter=delimiter):
        if len(row) > 1:
            by_width.setdefault(len(row), []).append(row)
    return max(by_width.values(), key=lambda rows: (len(rows), len(rows[0])), default=[])


def _known_headers(rows: list[list[str]]) -> int:
    return max((sum(_is_header(cell.strip()) for cell in row[:100]) for row in rows[:10]), default=0)


def _is_header(cell: str, role: str | None = None) -> bool:
    found = recognise(cell) if len(cell) < 200 else None
    return found == role if role else found is not None


def _is_prose(lines: list[str], delimiter: str) -> bool:
    rows = _alike_rows(lines, delimiter)
    return delimiter in _DELIMITERS and 2 * len(rows) <= len(lines) and _known_headers(rows) < 2


def _rows(
    name: str, path: Path, encoding: str, delimiter: str, skipped_lines: int, quoted: bool
) -> Generator[Row, None, None]:
    line, length = skipped_lines + 1, 0

    def bounded_lines() -> Iterator[str]:
        nonlocal length
        while text := file.readline(LONGEST_ROW_CHARACTERS + 1):
            length += len(text)
            if length > LONGEST_ROW_CHARACTERS:
                raise row_too_long(name, line)
            yield text

    with path.open(encoding=encoding, newline="") as file:
        # Strict, since a stray quotation mark would otherwise swallow the rows after it.
        lines = islice(bounded_lines(), skipped_lines, None)
        reader = csv.reader(
            lines,
            delimiter=delimiter,
            quotechar='"' if quoted else None,
            skipinitialspace=delimiter != " ",
            strict=True,
        )
        try:
            for cells in reader:
                yield line, cells
                line, length = skipped_lines + reader.line_num + 1, 0
        except csv.Error as error:
            raise Refused(
                f"{name}, line {line}: a quotation mark is out of place or never closed. "
                "Correct that line or, if the file was cut off, upload it again."
            ) from error
        except UnicodeError as error:
            raise _not_text(name) from error


def _as_utf8(name: str, path: Path, encoding: str, scratch: Path) -> Path:
    if encoding == _UTF8:
        return path
    # Files are loaded one at a time, so each copy takes the place of the last.
    copy = scratch / "utf8.csv"
    with path.open(encoding=encoding, newline="") as text, copy.open("w", encoding="utf_8", newline="") as file:
        try:
            shutil.copyfileobj(text, file, _STRETCH_BYTES)
        except UnicodeError as error:
            raise _not_text(name) from error
    return copy


def _not_text(name: str) -> Refused:
    return Refused(f"{name} is neither CSV text nor an Excel workbook. Save the table as CSV UTF-8 or Excel.")

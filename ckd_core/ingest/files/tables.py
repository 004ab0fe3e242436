"""A sheet's rows, streamed into a DuckDB table of text under the header that was found for them.

The row names that R and pandas write before a table's own columns are left out.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa

from ckd_core.errors import Refused
from ckd_core.ingest.cells import is_missing
from ckd_core.ingest.columns.headers import recognise
from ckd_core.ingest.files import batches
from ckd_core.ingest.files.limits import MOST_COLUMNS, check_columns
from ckd_core.ingest.files.parquet import load_parquet
from ckd_core.ingest.files.sheets import EMPTY, NotData, Row, Sheet
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.proposal import ROLE
from ckd_core.ingest.roles import EXTRA
from ckd_core.ingest.values.dates import readings
from ckd_core.ingest.values.units import find_unit

_HEAD_ROWS = 50
_FOOT_ROWS = 10
_STACKED_AT_ONCE = 100
_TOTALS = re.compile(r"((grand |sub ?-?)?totals?|sum|mean|median|average|count)( ?\(.*\))?:?", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
# "Male", "Dialysis" and "eGFR" are known as headers, but are cells as often.
_ONLY_HEADERS = frozenset({"patient_id", "encounter_id", "age", "sex", "birth_date", "date", "code"})
_NUMBER = re.compile(r"[-+<>]?[\d.,]+")

# A first column with no header, and what pandas, readr and Parquet call it once it has been saved again.
_UNNAMED = re.compile(r"column 1|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_0__")
# Filtered row numbers start within so many of their own mean gaps, and a gap has this bound. Ids seldom do both.
_FIRST_WITHIN_GAPS = 20
_WIDEST_MEAN_GAP = 1000


@dataclass(frozen=True)
class FileTable:
    """Rows under one header.

    `relation` names a DuckDB table or view with the columns `id` (unique among all tables), `file`, `line`,
    `cells` (how many the row had) and `c0`, `c1`... in the order of `headers`. A blank cell is null.
    Change it only through the `ImportLog`, since a long one stays on disk.
    """

    name: str
    relation: str
    headers: tuple[str, ...]
    width: int
    """How many cells a sound row has."""
    delimiter: str = ""
    tab: str = ""
    numeric_headers: frozenset[str] = frozenset()
    """The columns in which a workbook held numbers rather than text."""
    variable_names: dict[str, str] = field(default_factory=dict, compare=False)
    """The header that each variable of a SAS, SPSS or Stata file got, by the variable's name."""


def load_table(sheet: Sheet, ledger: ImportLog, most_rows: int | None = None) -> FileTable:
    """Read a sheet to its end, or its first `most_rows`, setting aside repeated headers, totals and footnotes."""
    with sheet.decoded(ledger) if sheet.decoded else nullcontext(sheet) as opened:
        if opened.parquet_path:
            table = _load_parquet(opened.name, opened.parquet_path, ledger, most_rows)
        elif opened.headers:
            table = _load_named(opened, ledger, most_rows)
        else:
            table = _load_under_header(opened, ledger, most_rows)
    if numbering := numbering_columns(table.name, table.relation, table.headers, ledger):
        return _without_columns(table, numbering, ledger)
    return table


def _load_under_header(sheet: Sheet, ledger: ImportLog, most_rows: int | None) -> FileTable:
    rows = _filled_rows(sheet.name, sheet.rows)
    head = list(islice(rows, _HEAD_ROWS))
    if not head:
        raise NotData(sheet.name, EMPTY)
    if max(len(cells) for _, cells in head) == MOST_COLUMNS:
        # A spreadsheet whose rows were formatted to the end is saved with thousands of empty columns.
        width = max(_filled_width(cells) for _, cells in head)
        rows = ((line, cells[: max(width, _filled_width(cells))]) for line, cells in chain(head, rows))
        head = list(islice(rows, len(head)))
        sheet = replace(sheet, in_bulk=None)
    start = header_position([cells for _, cells in head])
    line, header = head[start]
    labels = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in header]
    body = [row for row in head[start + 1 :] if not _is_rule(row[1])]
    if _is_data_row(labels, body[0][1] if body else labels):
        if sheet.tab:
            raise NotData(sheet.name, "a sheet with no header")
        raise Refused(f"{sheet.name} has no header: line {line} holds values. Add a row of column names.")
    name = ledger.add_file(sheet.name)
    if start:
        ledger.note(f"{name}: the header is on line {line}; the lines above it were skipped.")
    if len(body) > 1 and is_units_row(body[0][1], body[1][1]):
        head.remove(body[0])
        labels = with_units(labels, body.pop(0)[1])
        ledger.note(f"{name}: the row under the header was read as the columns' units.")
    if lacks_first_header(sheet, labels, [cells for _, cells in body], ledger):
        labels = ["", *labels]
    # Some exports end every row but the header with a delimiter.
    trailing = bool(body) and mode(cells[len(labels) :] == [""] for _, cells in body)
    headers = _distinct(labels)
    numeric = frozenset(header for at, header in enumerate(headers) if at in sheet.numeric_columns)
    relation = f"table_{len(ledger.rows_read)}"
    table = FileTable(name, relation, headers, len(labels) + trailing, sheet.delimiter, sheet.tab, numeric)
    if most_rows is None and sheet.in_bulk:
        parts = chain([iter(head[start + 1 :])], sheet.in_bulk(table.width))
        read = batches.read_ahead(batches.gathered(_as_batches(parts, table)))
    else:
        read = batches.batched(islice(chain(head[start + 1 :], rows), most_rows), len(headers))
    count = _store(table, read, header, ledger)
    if not _set_aside_foot(table, count, ledger) and sheet.ends_mid_line and ledger.rows_read[name] != most_rows:
        _check_ending(table, ledger)
    if all(labels):
        return table
    (filled,) = ledger.execute(f"SELECT {', '.join(f'count(c{at})' for at in range(len(labels)))} FROM {relation}")
    return _without_columns(table, [at for at, label in enumerate(labels) if not label and not filled[at]], ledger)


def _filled_rows(name: str, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        cells = row[1]
        if len(cells) > MOST_COLUMNS:
            check_columns(name, _filled_width(cells))
            del cells[MOST_COLUMNS:]
        if cells and (cells[0].strip() or "".join(cells).strip()):
            yield row


def _filled_width(cells: list[str]) -> int:
    return next((len(cells) - at for at, cell in enumerate(reversed(cells)) if cell), 0)


def _is_rule(cells: list[str]) -> bool:
    return not "".join(cells).strip(batches.RULE_MARKS)


def _load_named(sheet: Sheet, ledger: ImportLog, most_rows: int | None) -> FileTable:
    name = ledger.add_file(sheet.name)
    headers = _distinct(sheet.headers)
    numeric = frozenset(headers[at] for at in sheet.numeric_columns)
    variables = dict(zip(sheet.variable_names, headers, strict=True))
    relation = f"table_{len(ledger.rows_read)}"
    table = FileTable(name, relation, headers, len(headers), numeric_headers=numeric, variable_names=variables)
    _store(table, batches.batched(islice(_filled_rows(sheet.name, sheet.rows), most_rows), len(headers)), [], ledger)
    for note in sheet.notes:
        ledger.note(note)
    return table


def _load_parquet(name: str, path: Path, ledger: ImportLog, most_rows: int | None) -> FileTable:
    name = ledger.add_file(name)
    relation = f"table_{len(ledger.rows_read)}"
    schema = load_parquet(path, relation, name, most_rows, ledger)
    headers = _distinct([" ".join(label.split()) for label in schema.names])
    kinds = zip(headers, schema.types, strict=True)
    numeric = frozenset(header for header, kind in kinds if pa.types.is_integer(kind) or pa.types.is_floating(kind))
    return FileTable(name, relation, headers, len(headers), numeric_headers=numeric)


def stack(tables: Sequence[FileTable], ledger: ImportLog) -> None:
    """Move the rows of tables that have the same headers into the first."""
    first, *others = tables
    parts = [
        f"SELECT id, file, line, if(cells = {table.width}, {first.width}, cells), "
        f"{', '.join(f'c{table.headers.index(header)}' for header in first.headers)} FROM {table.relation}"
        for table in others
    ]
    for at in range(0, len(parts), _STACKED_AT_ONCE):
        ledger.append(first.relation, " UNION ALL ".join(parts[at : at + _STACKED_AT_ONCE]))
        ledger.empty([table.relation for table in others[at : at + _STACKED_AT_ONCE]])
    if others:
        ledger.note(f"{len(tables)} tables with the same columns as {first.name} were read as one.")


def _distinct(labels: Sequence[str]) -> tuple[str, ...]:
    headers: dict[str, None] = {}
    for position, label in enumerate(labels, start=1):
        header = label or f"column {position}"
        while header in headers:
            header = f"{header} (column {position})"
        headers[header] = None
    return tuple(headers)


def _as_batches(parts: Iterable[Iterator[Row] | tuple[pa.Array, pa.Table]], table: FileTable) -> Iterator[pa.Table]:
    for part in parts:
        if isinstance(part, tuple):
            lines, cells = part
            beyond = [pa.repeat("", len(lines))] if table.width == len(table.headers) else []
            yield batches.batch_of(lines, np.full(len(lines), table.width), [*cells.columns, *beyond])
        else:
            yield from batches.batched(_filled_rows(table.name, part), len(table.headers))


def _store(table: FileTable, read: Iterator[pa.Table], header: list[str], ledger: ImportLog) -> int:
    filled = (batches.without_idle_rows(batches.encoded(batch), header, table.name, ledger) for batch in read)
    return batches.store(filled, table.relation, table.name, len(table.headers), ledger)


def _set_aside_foot(table: FileTable, count: int, ledger: ImportLog) -> bool:
    """Take out the totals and notes under a table of so many rows, and say whether there were any."""
    found = False
    # No row's line is less than its number, so the rest of a long table need not be read.
    foot = f"FROM {table.relation} WHERE line > {count - _FOOT_ROWS} ORDER BY line DESC LIMIT {_FOOT_ROWS}"
    for line, *cells in ledger.execute(f"SELECT * EXCLUDE (id, file, cells) {foot}"):
        if not (any(cells) and (reason := footer_reason([cell or "" for cell in cells], table.width))):
            break
        ledger.set_aside_line(table.name, line, next(filter(None, cells)), reason)
        ledger.delete(table.relation, f"SELECT id FROM {table.relation} WHERE line = {line}")
        found = True
    return found


def _check_ending(table: FileTable, ledger: ImportLog) -> None:
    """A file with no final line break was cut off, if its last row alone is short."""
    short = f"list(line) FILTER (cells < {len(table.headers)})"
    ((line, is_cut),) = ledger.execute(f"SELECT max(line), {short} = [max(line)] FROM {table.relation}")
    if is_cut:
        raise Refused(f"{table.name} is cut off: it ends in the middle of line {line}. Upload the whole file.")


def _without_columns(table: FileTable, dropped: Sequence[int], ledger: ImportLog) -> FileTable:
    if not dropped:
        return table
    kept = [at for at in range(len(table.headers)) if at not in dropped]
    cells = ", ".join(f"c{old} AS c{new}" for new, old in enumerate(kept))
    # Rows may end before a last column that has no name, and are sound all the same.
    ledger.redefine(
        table.relation,
        "SELECT id, file, line, "
        f"CASE WHEN cells BETWEEN {kept[-1] + 1} AND {table.width} THEN {len(kept)} "
        f"ELSE cells - {table.width - len(kept)} END AS cells, {cells} FROM {table.relation}",
    )
    return replace(table, headers=tuple(table.headers[at] for at in kept), width=len(kept))


def header_position(rows: list[list[str]]) -> int:
    """The row with the most known column names or, failing that, the first that is nearly full."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    known = []
    for row in filled:
        worded = [cell for cell in row if not _NUMBER.fullmatch(cell)]
        known.append(sum(recognise(cell) is not None for cell in set(worded)) - (len(row) - len(worded)))
    if max(known) >= 2:
        return known.index(max(known))
    fullest = max(map(len, filled))
    return next(position for position, row in enumerate(filled) if len(row) > 0.6 * fullest)


def is_surely_header(labels: Sequence[str]) -> bool:
    """Whether a line can be quoted, since it cannot be a patient's row."""
    known = [role for role in map(recognise, labels) if role]
    return len(known) >= 2 and not _ONLY_HEADERS.isdisjoint(known) and not any(map(_kind_of_value, labels))


def _is_data_row(labels: list[str], below: list[str]) -> bool:
    """It has no word that only a header would, and is half numbers, or has a value like the one under it."""
    if not _ONLY_HEADERS.isdisjoint(map(recognise, labels)):
        return False
    kinds = list(map(_kind_of_value, labels))
    alike = any(kind and kind == _kind_of_value(under.strip()) for kind, under in zip(kinds, below, strict=False))
    return alike or 2 * sum(bool(_NUMBER.fullmatch(label)) for label in labels) >= len(labels)


def _kind_of_value(cell: str) -> str:
    """A number, a date, or the pattern of an id; blank for words, and for a year, which may head a column."""
    if _NUMBER.fullmatch(cell):
        return "" if _YEAR.fullmatch(cell) else "number"
    if readings(cell):
        return "date"
    return re.sub(r"\d", "0", cell) if re.search(r"\d{3}", cell) else ""


def is_units_row(cells: list[str], below: list[str]) -> bool:
    """Whether a row holds only units: known ones, or any words that stand above numbers."""
    filled = [(cell.strip(" ()[]"), under.strip()) for cell, under in zip_longest(cells, below, fillvalue="")]
    filled = [(cell, under) for cell, under in filled if not is_missing(cell)]
    others = [(cell, under) for cell, under in filled if find_unit(cell)[1].strip()]
    if any(re.search(r"\d", cell) for cell, _ in others):
        return False
    if len(others) < len(filled):
        return 2 * len(others) < len(filled)
    # One short word alone may be a patient's only value, unless dashes mark the columns that have no unit.
    enough = len(others) > 1 or (bool(others) and "-" in map(str.strip, cells))
    return enough and all(len(cell) <= 3 and _NUMBER.fullmatch(under) for cell, under in others)


def with_units(labels: list[str], units_row: list[str]) -> list[str]:
    units = [cell.strip(" ()[]") for cell in units_row] + [""] * len(labels)
    return [
        label if is_missing(unit) or find_unit(label)[0] else f"{label} ({unit})"
        for label, unit in zip(labels, units, strict=False)
    ]


def footer_reason(cells: list[str], width: int) -> str | None:
    filled = [cell.strip() for cell in cells if cell.strip()]
    words = [cell for cell in filled if not _NUMBER.fullmatch(cell)]
    if (len(words) == 1 and _TOTALS.fullmatch(words[0])) or _TOTALS.fullmatch(filled[0]):
        return "A totals row"
    if width > 2 and filled == [cells[0].strip()] and re.search(r"\s.+\s|: |^```", filled[0]):
        return "A note under the table"
    return None


def lacks_first_header(sheet: Sheet, labels: list[str], body: list[list[str]], ledger: ImportLog) -> bool:
    """Whether each row starts with a name that the header has no cell for, as R's write.table leaves it."""
    names = [cells[0] for cells in body]
    if {len(cells) for cells in body} != {len(labels) + 1} or len(set(names)) < len(names):
        return False
    is_counted = names == [str(number) for number in range(1, len(names) + 1)]
    if not any(cells[-1] for cells in body) and not (is_counted and sheet.quotes_names):
        return False
    # A row would also be one cell too long if it began with its id, and had a decimal comma or a column with no name.
    if sheet.quotes_names or (is_counted and recognise(labels[0]) not in (None, "patient_id", "encounter_id")):
        return True
    text = f"The rows of {sheet.name} have one more cell than its header. Does each begin with a row name, as R writes?"
    options = {"yes": "Yes: the header starts at the second cell", "no": "No: set such rows aside"}
    return ledger.ask("row_names", text, options) != "no"


def numbering_columns(name: str, relation: str, headers: Sequence[str], ledger: ImportLog) -> list[int]:
    """The unnamed columns that only number the rows. Any other may hold ids, and one that was given a role stays."""
    answers = ledger.answers
    unnamed = [
        at
        for at, header in enumerate(headers)
        if _UNNAMED.fullmatch(header)
        and header not in (*answers.roles, answers.choice("id_column"))
        and answers.kept.get(header, {}).get(ROLE, EXTRA) == EXTRA
    ]
    if not 0 < len(unnamed) < len(headers):
        return []
    has_ids = "patient_id" in map(recognise, headers)
    numbering = [at for at in unnamed if _numbers_rows(relation, f"c{at}", has_ids, ledger)]
    for at in numbering:
        ledger.note(f'{name}: "{headers[at]}" only numbers the rows, as R and pandas do, and was left out.')
    return numbering


def _numbers_rows(relation: str, field: str, has_ids: bool, ledger: ImportLog) -> bool:
    ((rows, distinct, least, most),) = ledger.execute(
        "SELECT count(*), count(DISTINCT number), min(number), max(number) FROM "
        f"(SELECT if({field} SIMILAR TO '0|[1-9][0-9]{{0,8}}', {field}, NULL)::INTEGER AS number FROM {relation})"
    )
    if not rows or distinct < rows:
        return False
    mean_gap = max((most - least) / max(rows - 1, 1), 1)
    return bool(has_ids or (mean_gap <= _WIDEST_MEAN_GAP and least <= _FIRST_WITHIN_GAPS * mean_gap))

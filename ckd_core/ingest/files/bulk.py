"""Parquet files and clean CSV files, read by DuckDB itself into the tables that `tables.Table` describes."""

import glob
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ckd_core.errors import Refused
from ckd_core.ingest.ledger import LINE_BITS, ImportLog

_PADDING = r"^[\s\x00\x{a0}\x{feff}\x{200b}]+|[\s\x00\x{a0}\x{feff}\x{200b}]+$"


def tidied(cell: str) -> str:
    """SQL for a cell without padding, in one Unicode form, and null if blank."""
    # Most cells are ASCII with nothing around them, which is quick to see.
    return (
        f"CASE WHEN {cell} = '' THEN NULL "
        f"WHEN {cell} >= '!' AND strlen({cell}) = length({cell}) AND ascii({cell}[-1]) > 32 THEN {cell} "
        f"ELSE nullif(nfc_normalize(replace(regexp_replace({cell}, '{_PADDING}', '', 'g'), chr(160), ' ')), '') END"
    )


def load_csv(
    path: Path, delimiter: str, first_line: int, headers: Sequence[str], relation: str, name: str, ledger: ImportLog
) -> bool:
    """Load a UTF-8 file from `first_line` on, if each line is one row with a cell for each header.

    Otherwise nothing is loaded, and the answer is False: such a file needs reading line by line.
    """
    fields = [f"c{at}" for at in range(len(headers))]
    # With no text standing for null, a null is a cell that the row lacks. The spare column catches one too many.
    cells = f"if({fields[-1]} IS NULL OR spare NOT NULL, 0, {len(fields)})"
    try:
        ledger.execute(
            f"CREATE TABLE {relation} AS SELECT {_row(f'ordinality + {first_line - 1}', cells, ledger)}, "
            f"{', '.join(f'{tidied(field)} AS {field}' for field in fields)} "
            f"FROM read_csv($2, delim = $3, skip = {first_line - 1}, columns = $4, header = false, "
            "auto_detect = false, quote = '\"', escape = '\"', null_padding = true, nullstr = chr(1), "
            "compression = 'none', hive_partitioning = false) WITH ORDINALITY",
            name,
            glob.escape(str(path)),
            delimiter,
            dict.fromkeys([*fields, "spare"], "TEXT"),
        )
    except duckdb.Error:
        # A quoted line break, for one, raises no more particular error.
        return False
    odd = f"cells = 0 OR coalesce({', '.join(fields)}) IS NULL OR (c0 = ? AND {fields[-1]} = ?)"
    ((rows, odd_rows),) = ledger.execute(
        f"SELECT count(*), count(*) FILTER ({odd}) FROM {relation}", headers[0], headers[-1]
    )
    if odd_rows or rows != _last_line(path) - first_line + 1:
        ledger.execute(f"DROP TABLE {relation}")
        return False
    ledger.rows_read[name] = rows
    return True


def _last_line(path: Path) -> int:
    """The number of the last line that holds anything."""
    ended = last = 0
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, 1 << 22), b""):
            ended += chunk.count(b"\n")
            if filled := len(chunk.rstrip(b"\r\n")):
                last = ended - chunk.count(b"\n", filled) + 1
    return last


def load_parquet(path: Path, relation: str, name: str, most_rows: int | None, ledger: ImportLog) -> pa.Schema:
    """Load a file's cells as text, with each row's number as its line."""
    try:
        schema = pq.read_schema(path)
        fields = [f"c{at}" for at in range(len(schema))]
        texts = [f"{_as_text(field, kind)} AS {field}" for field, kind in zip(fields, schema.types, strict=True)]
        limit = f"LIMIT {most_rows}" if most_rows else ""
        ledger.execute(
            f"CREATE TABLE {relation} AS SELECT {_row('line', str(len(fields)), ledger)}, {', '.join(texts)} "
            f"FROM read_parquet($2, hive_partitioning = false) WITH ORDINALITY AS rows({', '.join(fields)}, line) "
            f"{limit}",
            name,
            glob.escape(str(path)),
        )
    except duckdb.OutOfMemoryException:
        raise
    except (pa.ArrowException, OSError, duckdb.Error) as error:
        raise Refused(f"{name} cannot be read as Parquet: it is damaged or cut off. Upload the whole file.") from error
    ((ledger.rows_read[name],),) = ledger.execute(f"SELECT count(*) FROM {relation}")
    return schema


def _as_text(field: str, kind: pa.DataType) -> str:
    if pa.types.is_floating(kind):
        whole = f"{field} = round({field}) AND abs({field}) < 1e15"
        return f"if({whole}, {field}::BIGINT::TEXT, {field}::TEXT)"
    if pa.types.is_timestamp(kind) and kind.tz:
        # The day is the one in the column's own zone, whatever this computer's.
        zone = kind.tz.replace("'", "")
        if zone[0] in "+-":
            return f"(timezone('UTC', {field}) + INTERVAL '{zone.lstrip('+')}:00')::TEXT"
        return f"timezone('{zone}', {field})::TEXT"
    if pa.types.is_integer(kind) or pa.types.is_temporal(kind):
        return f"{field}::TEXT"
    return tidied(f"({field}::TEXT)")


def _row(line: str, cells: str, ledger: ImportLog) -> str:
    first_id = len(ledger.rows_read) << LINE_BITS
    return f"{first_id} + {line} AS id, $1::TEXT AS file, {line} AS line, {cells}::INTEGER AS cells"

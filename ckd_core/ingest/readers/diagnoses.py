"""A table's code columns, turned into diagnosis events inside DuckDB."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ckd_core.ingest.cells import counted
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import Column, ImportLog, table_of_rows
from ckd_core.ingest.roles import CODE_ROLES, IGNORE
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.codes import read_codes, read_systems
from ckd_core.ingest.values.dates import read_dates
from ckd_core.records.events import EVENTS, Kind, System
from ckd_core.terminology.codes import icd_system

# Only E and V codes can belong to both versions.
_DECIDING_DAY = "if(code[1] IN ('E', 'V'), day, NULL)"


@dataclass(frozen=True)
class Diagnoses:
    """SQL that selects a table's codes, one a row.

    Its columns are `id`, `file` and `line` of the row; `patient`, `record`, `day`, `stated` (ICD version)
    and `rank`, null where the table has none; `code`; and `slot` and `place`, its order within the row.
    """

    sql: str
    one_code_a_row: bool


def read_diagnoses(matched: Matched, ledger: ImportLog) -> Diagnoses:
    relation = matched.table.relation
    columns = sorted(matched.all("code"), key=order_in_record)
    codes = [read_codes(column, column.header in matched.table.numeric_headers, ledger) for column in columns]
    cells = [(slot, text, found) for slot, of_column in enumerate(codes) for text, found in of_column.items()]
    schema = pa.schema([("slot", pa.int32()), ("text", pa.string()), ("codes", pa.list_(pa.string()))])
    ledger.connection.register(f"{relation}_codes", table_of_rows(cells, schema))
    fields = dict.fromkeys(("patient", "record", "stated"), "NULL::TEXT")
    fields |= {"day": "NULL::DATE", "rank": "NULL::DOUBLE"}
    if column := matched.first("patient_id"):
        fields["patient"] = column.field
    if column := matched.first("encounter_id"):
        fields["record"] = column.field
    if column := matched.first("position"):
        fields["rank"] = _looked_up(column, read_positions(column, ledger), pa.float64(), ledger)
    if column := matched.first("date"):
        fields["day"] = _looked_up(column, read_dates(column, ledger), pa.date32(), ledger)
    if column := matched.first("system"):
        fields["stated"] = _looked_up(column, read_systems(column, ledger), pa.string(), ledger)
    shared = ", ".join(f"{value} AS {name}" for name, value in fields.items())
    texts = f"[{', '.join(column.field for column in columns)}]"
    sql = (
        "SELECT id, file, line, patient, record, day, stated, rank, slot, "
        "unnest(codes) AS code, generate_subscripts(codes, 1) AS place "
        f"FROM (SELECT id, file, line, {shared}, unnest({texts}) AS text, "
        f"unnest(range({len(columns)})) AS slot FROM {relation}) JOIN {relation}_codes USING (slot, text)"
    )
    several = sum(len(found) > 1 for found in codes[0].values())
    return Diagnoses(sql, one_code_a_row=len(columns) == 1 and 10 * several <= len(codes[0]))


def read_positions(column: Column, ledger: ImportLog) -> dict[str, float]:
    """The position that each text gives a code. Those without one follow the others."""
    return {text: number.value for text, number in numbers.read_numbers(column, set(), ledger).items()}


def order_in_record(column: Column) -> tuple[bool, int]:
    """The principal diagnosis first, then by the number in the header, wherever the columns stand."""
    header = column.header.lower()
    number = re.search(r"\d+(?=\D*$)", re.sub(r"i(cd)?\W?(9|10)", "", header))
    return not re.search("prin|primary|main", header), int(number[0]) if number else 0


def _looked_up(column: Column, values: Mapping[str, object], kind: pa.DataType, ledger: ImportLog) -> str:
    name = f"{column.relation}_{column.field}"
    lookup = {"text": pa.array(values, pa.string()), "value": pa.array(values.values(), kind)}
    ledger.connection.register(name, pa.table(lookup))
    return f"(SELECT value FROM {name} WHERE {name}.text = {column.field})"


def set_aside_codeless(matched: Matched, diagnoses: Diagnoses, ledger: ImportLog) -> None:
    relation = matched.table.relation
    ledger.set_aside_rows(
        relation,
        f"SELECT id, 'Has no diagnosis code' AS reason FROM {relation} ANTI JOIN ({diagnoses.sql}) USING (id)",
        matched.first("encounter_id") or matched.first("patient_id"),
    )


def write_events(records_sql: str, path: Path, ledger: ImportLog, dated: bool = True) -> int:
    """Store codes as events, and count them. `records_sql` is like `Diagnoses.sql`, with `record` filled."""
    ledger.execute(f"CREATE TABLE coded AS {records_sql}")
    _settle_systems(ledger)
    events = ledger.connection.sql(
        f"SELECT NULL, patient, {'day' if dated else 'NULL'}, NULL, '{Kind.DIAGNOSIS}', NULL, "
        "coalesce(stated, system), code, NULL, NULL, NULL, NULL, NULL, record, "
        "row_number() OVER (PARTITION BY record ORDER BY rank, id, slot, place) AS position, "
        "NULL, file, line "
        f"FROM coded JOIN systems ON code = known AND on_day IS NOT DISTINCT FROM {_DECIDING_DAY} "
        "ORDER BY id, slot, place"
    ).to_arrow_reader()
    count = 0
    with pq.ParquetWriter(path, EVENTS) as writer:
        for batch in events:
            writer.write_batch(batch.rename_columns(EVENTS.names).cast(EVENTS))
            count += batch.num_rows
    return count


def _settle_systems(ledger: ImportLog) -> None:
    """Register `systems`: the ICD version of each code, by day for the few codes whose day decides it."""
    rows = ledger.execute(f"SELECT code, bool_or(stated IS NULL), {_DECIDING_DAY} FROM coded GROUP BY ALL")
    found = {(code, day): icd_system(code, day) for code, unstated, day in rows if unstated}
    versions = set(found.values()) - {System.UNKNOWN}
    if len(versions) == 1:
        (version,) = versions
        found |= {key: version for key in found if re.match(r"[EV]\d", key[0])}
    if unsettled := sorted({code for (code, _), system in found.items() if system is System.UNKNOWN}):
        ledger.note(
            f"{counted(len(unsettled), 'distinct code')} could not be placed in ICD-9 or ICD-10 and kept as written",
            quoting=unsettled,
        )
        ledger.note("A column with each row's ICD version would settle codes that fit both.")
    systems = {
        "known": pa.array([code for code, _, _ in rows], pa.string()),
        "on_day": pa.array([day for _, _, day in rows], pa.date32()),
        "system": pa.array([found.get((code, day)) for code, _, day in rows], pa.string()),
    }
    ledger.connection.register("systems", pa.table(systems))


def only_code_roles(matched: Matched) -> Matched:
    """Leave out what an event has no place for."""
    unused = [column for column in matched.columns if column.role not in ("patient_id", *CODE_ROLES)]
    return matched.with_role(unused, IGNORE)

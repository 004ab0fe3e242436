"""Staged patients, made into the table `people` with one row each, and stored."""

import pyarrow as pa

from ckd_core.ingest.cells import counted, is_missing, plain
from ckd_core.ingest.columns.headers import looks_like_future
from ckd_core.ingest.finishing.staging import Staging, drop_repeats, list_values, located
from ckd_core.ingest.ledger import Column
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.categories import yes_or_no
from ckd_core.records.baseline import EXTRA_PREFIX
from ckd_core.records.dataset import Dataset, ExtraColumn
from ckd_core.records.events import PATIENTS

_FIELDS = PATIENTS.names[2:]
_UNCHANGING = {"birth_date": "birth_date", "male": "sex"}

Extras = dict[str, dict[str, float] | None]
"""For each extra header that has values, the number in each of its texts; None for a column of text."""


def read_extras(staging: Staging) -> Extras:
    ledger = staging.ledger
    ledger.execute(f"CREATE VIEW patient_rows AS FROM {located('FROM staged_patients')}")
    extras: Extras = {}
    for header, field in staging.extra_fields.items():
        rows = ledger.execute(f"SELECT {field}, count(*) FROM staged_patients WHERE {field} NOT NULL GROUP BY 1")
        if missing := [text for text, _ in rows if is_missing(text)]:
            ledger.execute(f"UPDATE staged_patients SET {field} = NULL WHERE {field} IN ?", missing)
        if not (counts := {text: count for text, count in rows if text not in missing}):
            continue
        flags = {text: float(flag) for text in counts if (flag := yes_or_no(plain(text))) is not None}
        if numbers.is_numeric(counts):
            found = numbers.read_numbers(Column("patient_rows", field, header, "extra"), set(), ledger)
            extras[header] = {text: number.value for text, number in found.items()}
        else:
            extras[header] = flags if len(flags) == len(counts) else None
    return extras


def merge_patients(staging: Staging) -> int:
    """Make `people`, and count them. Each field has its latest value, as a later extract knows of a death."""
    ledger = staging.ledger
    fields = [*_FIELDS, *staging.extra_fields.values()]
    staging.drop("staged_patients WHERE patient IS NULL", "'Has no patient id'")
    ledger.execute("DELETE FROM staged_patients WHERE patient IS NULL")
    latest = [
        f"if(min({field}) = max({field}), min({field}), NULL)" if field in _UNCHANGING else f"arg_max({field}, id)"
        for field in fields
    ]
    ledger.execute(
        "CREATE TABLE people AS SELECT (row_number() OVER (ORDER BY patient) - 1)::INTEGER AS person, patient, "
        f"{', '.join(f'{sql} AS {field}' for sql, field in zip(latest, fields, strict=True))}, min(id) AS id "
        "FROM staged_patients GROUP BY patient"
    )
    for field, column in _UNCHANGING.items():
        shown = "if(staged.male = 1, 'male', 'female')" if field == "male" else f"staged.{field}::TEXT"
        list_values(
            f"SELECT staged.id, {shown} AS shown, 'Another row gives this patient a different one' AS reason "
            "FROM staged_patients AS staged JOIN people USING (patient) "
            f"WHERE staged.{field} NOT NULL AND people.{field} IS NULL",
            column,
            ledger,
        )
    list_values(
        "SELECT id, birth_date::TEXT AS shown, 'After the date of death' AS reason, true AS implausible "
        "FROM people WHERE birth_date > death_date",
        "birth_date",
        ledger,
    )
    ledger.execute(
        "UPDATE people SET birth_date = NULL WHERE birth_date > death_date; "
        f"CREATE TABLE patient_firsts AS SELECT id, min(id) OVER (PARTITION BY patient, {', '.join(fields)}) "
        "AS original FROM staged_patients"
    )
    drop_repeats("FROM patient_firsts WHERE id > original", ledger)
    ((patients, born, sexed),) = ledger.execute("SELECT count(*), count(birth_date), count(male) FROM people")
    for known, what in ((born, "date of birth, and so no age"), (sexed, "sex")):
        if known < patients:
            ledger.note(f"The records give {counted(patients - known, 'patient')} no {what}.")
    return int(patients)


def write_patients(dataset: Dataset, staging: Staging, extras: Extras) -> tuple[ExtraColumn, ...]:
    ledger, schema = staging.ledger, PATIENTS
    cells, joins = ["person", "patient", *_FIELDS], []
    for header, values in extras.items():
        field = staging.extra_fields[header]
        schema = schema.append(pa.field(EXTRA_PREFIX + header, pa.string() if values is None else pa.float64()))
        cells.append(field if values is None else f"of_{field}.number")
        if values is not None:
            ledger.tabulate(f"of_{field}", values.items(), text=pa.string(), number=pa.float64())
            joins.append(f"LEFT JOIN of_{field} ON of_{field}.text = {field}")
    rows = f"SELECT {', '.join(cells)} FROM people {' '.join(joins)} ORDER BY person"
    ledger.write_parquet(rows, dataset.patients_path, schema)
    return tuple(ExtraColumn(header, looks_like_future(header)) for header in extras)

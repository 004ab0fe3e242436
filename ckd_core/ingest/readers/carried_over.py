"""What a reader needs again from earlier extracts, and no staged row holds: lookups, and details that came early.

Each version keeps what its own extract added, beside its staged rows.
"""

from collections.abc import Sequence

from ckd_core.ingest.extracts import chain_of, staged_folder
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.ledger import ImportLog
from ckd_core.records.dataset import Dataset

_PREFIX = "reader_"


def carry_over(
    table: str, columns: Sequence[str], ledger: ImportLog, key: Sequence[str] = (), kept: str = "true"
) -> None:
    """Add earlier extracts' rows to a table, and keep for later ones those of its own for which the SQL `kept` holds.

    Only these columns are carried. Of rows with one `key`, the last to be loaded counts.
    """
    listed, keys, name = ", ".join(columns), key or columns, _PREFIX + table
    paths = [str(path) for link in chain_of(ledger.earlier) if (path := link.folder / name).exists()]
    ledger.execute(f"CREATE TABLE {name} AS SELECT DISTINCT {listed} FROM {table} WHERE {kept}")
    if not paths:
        return
    ledger.execute(
        f"CREATE OR REPLACE TABLE recalled AS SELECT DISTINCT ON ({', '.join(keys)}) {listed} "
        "FROM read_parquet($1, filename = true) ORDER BY list_position($1, filename) DESC",
        paths,
    )
    same = " AND ".join(f"own.{each} IS NOT DISTINCT FROM recalled.{each}" for each in keys)
    ledger.execute(f"""
        CREATE OR REPLACE TABLE {name} AS FROM {name} EXCEPT FROM recalled;
        INSERT INTO {table} BY NAME FROM recalled ANTI JOIN {table} AS own ON {same}""")


def store_carried(dataset: Dataset, ledger: ImportLog) -> None:
    for (name,) in ledger.execute("SELECT table_name FROM duckdb_tables WHERE starts_with(table_name, ?)", _PREFIX):
        if ledger.execute(f"SELECT 1 FROM {name} LIMIT 1"):
            ledger.store(f"FROM {name}", staged_folder(dataset) / name)


def add_detail(field: str, selects: Sequence[str], staging: Staging) -> None:
    """Stage a detail from a table that does not list the patients. One whose patient is yet to come waits for them.

    Each query selects `id`, `patient` and the field. Call once this extract's patients are staged.
    """
    ledger, table = staging.ledger, f"early_{field}"
    known = "SELECT patient FROM staged_patients WHERE patient NOT NULL"
    if ledger.earlier:
        ledger.connection.read_parquet(str(ledger.earlier.patients_path)).create_view("patients_before")
        known += " UNION ALL SELECT patient_id FROM patients_before"
    parts = [f"SELECT id, patient, {field} FROM staged_patients WHERE false", *selects]
    ledger.execute(
        f"CREATE TABLE {table} AS SELECT *, patient IN ({known}) AS is_known FROM ({' UNION ALL '.join(parts)})"
    )
    staging.drop(f"{table} WHERE NOT is_known", "'No patient has this id'")
    carry_over(table, ("patient", field), ledger, key=("patient",), kept="NOT is_known")
    is_new = "early.patient NOT IN (SELECT patient_id FROM patients_before)" if ledger.earlier else "true"
    ledger.execute(
        f"UPDATE staged_patients AS own SET {field} = coalesce(own.{field}, early.{field}), "
        f"alive = {'NULL' if field == 'death_date' else 'alive'} "
        f"FROM {table} AS early WHERE early.id IS NULL AND early.patient = own.patient AND {is_new}"
    )
    staging.add_patients(f"{table} WHERE is_known", patient="patient", **{field: field})

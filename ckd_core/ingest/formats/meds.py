"""The reader for MEDS, the Medical Event Data Standard: shards of one long table, and the metadata of its codes."""

import re
from collections.abc import Sequence

import pyarrow as pa

from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.finishing.courses import CourseStatus
from ckd_core.ingest.finishing.finish import records_reader
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.formats.layout import Layout, LayoutTable
from ckd_core.ingest.formats.meds_codes import Meaning, meaning_of
from ckd_core.ingest.formats.omop_concepts import result_fields
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.readers.carried_over import carry_over
from ckd_core.records.events import Kind, System

_LAYOUT = Layout(
    "MEDS",
    {"data": "subject_id time code", "older data": "patient_id time code", "codes": "code description"},
    {
        "subject_id|patient_id": "patient_id",
        "time": "date",
        "end": "end_date",
        "code|parent_codes": "code",
        "description": "name",
        "numeric_value|text_value|value": "value",
        "unit": "unit",
        "visit_id|hadm_id": "encounter_id",
        "specimen_id": "sample_id",
    },
    lookups=("codes",),
)
_SHARDS = ("data", "older data")
_IDENTITY = {"patient": "patient", "date": "date", "encounter_id": "visit"}
_TERM = {field: field for field in ("system", "code", "name")}
_PRESSURES = (("8480-6", "Systolic blood pressure"), ("8462-4", "Diastolic blood pressure"))


def _fits(tables: Sequence[Matched]) -> bool:
    """A table of the user's own may have these three columns, with a time that counts days."""
    return any(
        "numeric_value" in table.headers or ("subject_id" in table.headers and table.name.endswith(".parquet"))
        for table in (matched.table for matched in tables if _LAYOUT.table_of(matched) in _SHARDS)
        if "time" not in table.numeric_headers
    )


def _stage(tables: Sequence[Matched], staging: Staging) -> None:
    ledger = staging.ledger
    shards = [part for name in _SHARDS for part in _LAYOUT.parts(tables, name, staging)]
    _list_meanings(shards, _LAYOUT.parts(tables, "codes", staging), ledger)
    ledger.execute(f"CREATE TABLE meds AS {' UNION ALL '.join(map(_rows, shards))}")
    staging.drop("meds WHERE reason NOT NULL")
    _stage_patients(staging)
    _stage_visits(staging)
    _stage_drugs(staging)
    _stage_labs(staging)
    for kind in (Kind.DIAGNOSIS, Kind.PROCEDURE):
        staging.add_events(kind, f"meds WHERE what = '{kind}'", **_IDENTITY, **_TERM)
    ledger.execute("DROP TABLE meds")


def _list_meanings(shards: list[LayoutTable], metadata: list[LayoutTable], ledger: ImportLog) -> None:
    """Make `meanings`, with a row for each distinct code as `written`."""
    ledger.execute("CREATE TABLE metadata (code TEXT, description TEXT, parents TEXT)")
    for part in metadata:
        cells = ", ".join(map(part.cell, ("code", "description", "parent_codes")))
        ledger.execute(f"INSERT INTO metadata SELECT {cells} FROM {part.source}")
    carry_over("metadata", ("code", "description", "parents"), ledger, key=("code",))
    about = {
        code: (description or "", re.findall(r"\w[\w ]*/[^,'\]]+", parents or ""))
        for code, description, parents in ledger.execute("FROM metadata")
    }
    distinct = " UNION ".join(f"SELECT DISTINCT {part.cell('code')} FROM {part.source}" for part in shards)
    codes = [code for (code,) in ledger.execute(distinct) if code]
    meanings = [(code, *(str(each) or None for each in meaning_of(code, *about.get(code, ("", []))))) for code in codes]
    ledger.tabulate("meanings", meanings, **dict.fromkeys(("written", *Meaning._fields), pa.string()))


def _rows(part: LayoutTable) -> str:
    """SQL for a shard's typed rows, each with the meaning of its code."""
    number = f"try_cast({part.cell('numeric_value' if part.column('numeric_value') else 'value')} AS DOUBLE)"
    cells = (
        f"id, {part.cell('subject_id|patient_id')} AS patient, {part.date('time')} AS date, "
        f"try_cast({part.cell('time')} AS TIMESTAMP) AS moment, {part.date('end')} AS until, "
        f"{part.text('visit_id|hadm_id')} AS visit, if(isfinite({number}), {number}, NULL) AS number, "
        f"nullif({part.text('text_value')}, '___') AS text, {part.text('unit')} AS own_unit, "
        f"{part.sample('time', named='specimen_id')} AS sample, {part.cell('code')} AS written"
    )
    return f"""
        SELECT * EXCLUDE (written, own_unit) REPLACE (
            CASE WHEN what = 'other' AND (number NOT NULL OR text NOT NULL) THEN 'lab'
                WHEN system = '{System.SNOMED}' AND what = 'diagnosis' AND number NOT NULL THEN 'lab'
                ELSE what END AS what,
            coalesce(own_unit, unit) AS unit,
            CASE WHEN what = 'other' AND number IS NULL AND text IS NULL THEN 'Has no value or known code'
                WHEN what = 'pressure' AND text IS NULL THEN 'Has no value'
                WHEN what IN ('birth_date', 'death_date') AND date IS NULL THEN 'Has no date'
                ELSE reason END AS reason
        ) FROM (SELECT {cells} FROM {part.source}) LEFT JOIN meanings USING (written)"""


def _stage_patients(staging: Staging) -> None:
    ledger, said = staging.ledger, "coalesce(text, name, code)"
    sex = "upper(coalesce(code, text))"
    fields = {
        "birth_date": "date",
        "male": f"CASE WHEN {sex} IN ('M', 'MALE', '8507') THEN 1 WHEN {sex} IN ('F', 'FEMALE', '8532') THEN 0 END",
        **dict.fromkeys(("race", "provider", "clinic", "region"), said),
    }
    staging.add_patients(
        f"meds WHERE what IN {tuple(fields)} AND reason IS NULL",
        patient="patient",
        **{field: f"if(what = '{field}', {sql}, NULL)" for field, sql in fields.items()},
    )
    staging.add_patients("meds WHERE what = 'death_date' AND reason IS NULL", patient="patient", death_date="date")
    ledger.execute("CREATE TABLE subjects AS SELECT patient FROM staged_patients")
    if ledger.earlier:
        ledger.execute("INSERT INTO subjects SELECT patient_id FROM read_parquet(?)", str(ledger.earlier.patients_path))
    # MEDS has no list of subjects, and does not require a birth.
    staging.add_patients(
        "(SELECT min(id) AS id, patient FROM meds ANTI JOIN subjects USING (patient) "
        "WHERE patient NOT NULL AND reason IS NULL GROUP BY patient)",
        patient="patient",
    )


def _stage_visits(staging: Staging) -> None:
    """An admission and the discharge that follows it are two segments of one encounter."""
    staging.add_events(Kind.ENROLLMENT, "meds WHERE what = 'enrollment'", **_IDENTITY, end_date="until")
    parts = ("patient", "setting", "visit", "edge", "date", "moment")
    staging.ledger.execute(
        f"CREATE TABLE edges AS SELECT id, until, {', '.join(parts)} FROM meds WHERE what = 'encounter'"
    )
    carry_over("edges", parts, staging.ledger, kept="edge NOT NULL")
    staging.ledger.execute("""
        CREATE TABLE stays AS
        SELECT id, patient, setting, edge = 'end' AND lag(edge) OVER life = 'start' AS closes,
            if(closes, lag(date) OVER life, date) AS began, if(closes, date, until) AS ended,
            coalesce(visit, if(edge IS NULL, NULL, setting || ' ' || if(closes, lag(moment) OVER life, moment))) AS stay
        FROM edges
        WINDOW life AS (PARTITION BY patient, setting, visit, edge IS NULL ORDER BY date, moment, edge, id)
    """)
    fields = {"patient": "patient", "date": "began", "end_date": "ended", "encounter_id": "stay", "setting": "setting"}
    staging.add_events(Kind.ENCOUNTER, "stays WHERE id NOT NULL", **fields, rank="if(closes, 2, 1)")


def _stage_drugs(staging: Staging) -> None:
    """A drug's `numeric_value` is a dose. Its supply lasts until its `end`, or until the next stop of that drug."""
    ledger, parts = staging.ledger, ("patient", "visit", *_TERM, "edge", "date", "until", "at_time")
    ledger.execute(
        f"CREATE TABLE doses AS SELECT id, {', '.join(parts)} FROM (SELECT *, coalesce(moment, date) AS at_time "
        "FROM meds) WHERE what = 'medication' AND (reason IS NULL OR edge = 'end')"
    )
    carry_over("doses", parts, ledger, kept="edge IN ('start', 'end')")
    # An earlier extract's start is staged again from the row of its stop, and so replaces itself.
    source = """(
        SELECT doses.* REPLACE (coalesce(doses.id, if(doses.until IS NULL, stops.id, NULL)) AS id),
            stops.at_time AS stop
        FROM (FROM doses WHERE edge IS DISTINCT FROM 'end') AS doses ASOF LEFT JOIN (FROM doses WHERE edge = 'end')
        AS stops ON stops.patient = doses.patient AND stops.name = doses.name AND doses.at_time <= stops.at_time
    ) WHERE id NOT NULL"""
    last = "coalesce(until, CASE edge WHEN 'dose' THEN date WHEN 'start' THEN stop::DATE END)"
    course = {
        "value": f"if({last} < date, NULL, {last} - date + 1)",
        "status": f"'{CourseStatus.COMPLETED}'",
        "stop_date": last,
    }
    staging.add_events(Kind.MEDICATION, source, **_IDENTITY, **_TERM, **course)


def _stage_labs(staging: Staging) -> None:
    # A test in the emergency department may fall on the day before the admission.
    source = """meds LEFT JOIN (
            SELECT DISTINCT patient, began + unnest(range(ended - began + 1))::INTEGER AS date, 'emergency' AS place
            FROM stays WHERE closes AND setting = 'emergency'
        ) USING (patient, date) WHERE reason IS NULL AND what = """
    fields = _IDENTITY | {"setting": "place", "sample": "sample"}
    staging.add_events(Kind.LAB, f"{source} 'lab'", **fields, **_TERM, **result_fields("number", "text"), unit="unit")
    for place, (code, name) in enumerate(_PRESSURES, start=1):
        term = {"system": f"'{System.LOINC}'", "code": f"'{code}'", "name": f"'{name}'", "unit": "'mmHg'"}
        result = result_fields("NULL", f"trim(split_part(text, '/', {place}))")
        staging.add_events(Kind.LAB, f"{source} 'pressure'", **fields, **term, **result)


MEDS = records_reader(_fits, _stage)

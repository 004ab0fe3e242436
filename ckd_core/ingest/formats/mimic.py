"""The reader for MIMIC-IV's `hosp` module: admissions with their codes, labs, prescriptions and clinic readings."""

from collections.abc import Sequence

import pyarrow as pa

from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.finishing.courses import CourseStatus
from ckd_core.ingest.finishing.finish import records_reader
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.formats.layout import Layout, LayoutTable
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.readers.carried_over import add_detail, carry_over
from ckd_core.records.events import Kind, System
from ckd_core.terminology.labs import LOINC_OF_ITEM

_LAYOUT = Layout(
    "MIMIC-IV",
    {
        "patients": "subject_id anchor_age anchor_year",
        "admissions": "subject_id hadm_id admittime dischtime",
        "procedures_icd": "subject_id hadm_id chartdate icd_code icd_version",
        "diagnoses_icd": "subject_id hadm_id icd_code icd_version",
        "hcpcsevents": "subject_id chartdate hcpcs_cd",
        "labevents": "subject_id specimen_id itemid charttime valuenum",
        "d_labitems": "itemid label fluid",
        "prescriptions": "subject_id starttime drug ndc",
        "omr": "subject_id chartdate result_name result_value",
    },
    {
        "subject_id": "patient_id",
        "hadm_id": "encounter_id",
        "specimen_id": "sample_id",
        "gender": "sex",
        "anchor_age|anchor_year": "birth_date",
        "dod": "death_date",
        "race": "race",
        "admittime|edregtime|chartdate|charttime|starttime": "date",
        "dischtime|stoptime": "end_date",
        "icd_code|hcpcs_cd|itemid|ndc": "code",
        "icd_version": "system",
        "seq_num": "position",
        "drug|result_name": "name",
        "value|valuenum|comments|result_value": "value",
        "valueuom": "unit",
        "flag": "abnormal",
    },
    lookups=("d_labitems",),
)
_DIPSTICK_ITEM, _DIPSTICK_LOINC = "51492", "20454-5"
# The LOINC code, name and unit of each clinic reading. Pressures taken lying or standing are other tests.
_READINGS = (
    ("Blood Pressure( Sitting)?", 1, "8480-6", "Systolic blood pressure", "mmHg"),
    ("Blood Pressure( Sitting)?", 2, "8462-4", "Diastolic blood pressure", "mmHg"),
    (r"BMI( \(kg/m2\))?", 1, "39156-5", "Body mass index", "kg/m2"),
    (r"Weight( \(Lbs\))?", 1, "29463-7", "Weight", "lb"),
    ("eGFR", 1, "98979-8", "eGFR", "mL/min/1.73m2"),
)


def _stage(tables: Sequence[Matched], staging: Staging) -> None:
    staging.own_calendars = True
    _list_lab_items(_LAYOUT.parts(tables, "d_labitems", staging), staging.ledger)
    staging.ledger.execute("CREATE TABLE races (id BIGINT, patient TEXT, race TEXT)")
    _LAYOUT.stage(tables, _STEPS, staging)
    commonest = "SELECT min(id), patient, mode(race[1] || lower(race[2:]) ORDER BY id) FROM races GROUP BY patient"
    add_detail("race", [commonest], staging)
    staging.ledger.note(
        "MIMIC gives only an age, so each birth is dated 1 January of the anchor year less the anchor age."
    )


def _list_lab_items(parts: Sequence[LayoutTable], ledger: ImportLog) -> None:
    """Make `lab_items(item, loinc, label)`. A label names its fluid, so that urine is never taken for blood."""
    labels: dict[str, str] = {}
    for part in parts:
        label = f"{part.cell('label')} || ' (' || lower({part.cell('fluid')}) || ')'"
        labels |= dict(ledger.execute(f"SELECT {part.cell('itemid')}, {label} FROM {part.source}"))
    ledger.tabulate("item_labels", labels.items(), item=pa.string(), label=pa.string())
    carry_over("item_labels", ("item", "label"), ledger, key=("item",))
    labels = dict(ledger.execute("FROM item_labels"))
    codes = LOINC_OF_ITEM | {_DIPSTICK_ITEM: _DIPSTICK_LOINC}
    items = [(item, codes.get(item), labels.get(item)) for item in labels | codes]
    ledger.tabulate("lab_items", items, item=pa.string(), loinc=pa.string(), label=pa.string())


def _identity(part: LayoutTable) -> dict[str, str]:
    return {"patient": part.cell("subject_id"), "encounter_id": part.text("hadm_id")}


def _stage_patients(part: LayoutTable, staging: Staging) -> None:
    fields = {
        "birth_date": f"try(make_date(({part.amount('anchor_year')} - {part.amount('anchor_age')})::INT, 1, 1))",
        "death_date": part.date("dod"),
        "male": f"CASE upper({part.cell('gender')}) WHEN 'M' THEN 1 WHEN 'F' THEN 0 END",
    }
    staging.add_patients(part.source, patient=part.cell("subject_id"), **fields)


def _stage_admissions(part: LayoutTable, staging: Staging) -> None:
    """A stay starts in the emergency department, whose tests bear no admission id."""
    began, ended = f"least({part.date('admittime')}, {part.date('edregtime')})", part.date("dischtime")
    fields = _identity(part) | {"date": began, "end_date": f"greatest({began}, {ended})", "setting": "'inpatient'"}
    staging.add_events(Kind.ENCOUNTER, part.source, **fields)
    race = f"split_part(split_part({part.cell('race')}, ' - ', 1), '/', 1)"
    staging.ledger.execute(
        f"INSERT INTO races SELECT id, {part.cell('subject_id')} AS patient, {race} FROM {part.matched.table.relation} "
        f"WHERE patient NOT NULL AND NOT regexp_matches({race}, 'UNKNOWN|UNABLE|DECLINED')"
    )


def _stage_codes(part: LayoutTable, staging: Staging) -> None:
    """A diagnosis has no date, and takes that of its stay's end."""
    system = f"CASE {part.cell('icd_version')} WHEN '9' THEN '{System.ICD9}' WHEN '10' THEN '{System.ICD10}' END"
    fields = _identity(part) | {
        "date": part.date("chartdate"),
        "system": f"'{System.CPT}'" if part.column("hcpcs_cd") else system,
        "code": part.cell("icd_code|hcpcs_cd"),
        "rank": part.amount("seq_num"),
    }
    staging.add_events(Kind.PROCEDURE if part.column("chartdate") else Kind.DIAGNOSIS, part.source, **fields)


def _stage_labs(part: LayoutTable, staging: Staging) -> None:
    """`valuenum` has the number even where `value` was masked. It lacks a bound's, and words may be in `comments`."""
    number, item = part.amount("valuenum"), part.cell("itemid")
    typed = f"upper(coalesce(nullif({part.cell('value')}, '___'), {part.cell('comments')}))"
    limit = rf"try_cast(regexp_extract({typed}, '^(?:[<>]|LESS THAN|GREATER THAN) *([\d.]*\d)', 1) AS DOUBLE)"
    bound = f"CASE WHEN {limit} IS NULL THEN 0 WHEN regexp_matches({typed}, '^(<|LESS)') THEN -1 ELSE 1 END"
    value = f"coalesce({limit}, {number})"
    # The strip's grades are reported in mg/dL.
    grade = (
        f"CASE WHEN {value} >= 300 THEN '3+' WHEN {value} >= 100 THEN '2+' WHEN {value} >= 30 THEN '1+' "
        f"WHEN {value} > 0 OR {typed} LIKE 'TR%' THEN 'trace' WHEN {typed} LIKE 'NEG%' THEN 'negative' END"
    )
    dipstick, unit = f"{item} = '{_DIPSTICK_ITEM}'", part.text("valueuom")
    fields = _identity(part) | {
        "date": part.date("charttime"),
        "sample": part.sample("charttime", named="specimen_id"),
        "system": f"if(loinc IS NULL, '{System.LOCAL}', '{System.LOINC}')",
        "code": f"coalesce(loinc, {item})",
        "name": "label",
        "value": f"if({dipstick}, NULL, {value})",
        "bound": f"if({dipstick}, 0, {bound})",
        "typed": f"CASE WHEN {dipstick} THEN {grade} WHEN {bound} <> 0 THEN if({bound} < 0, '<', '>') || {limit} "
        f"WHEN {value} IS NULL THEN nullif({part.cell('value')}, '___') END",
        "unit": f"CASE WHEN {dipstick} THEN NULL WHEN loinc = '2890-2' THEN 'g/g' ELSE {unit} END",
        "abnormal": f"nullif({part.cell('flag')} = 'abnormal', false)",
    }
    staging.add_events(Kind.LAB, f"{part.source} LEFT JOIN lab_items ON lab_items.item = {item}", **fields)


def _stage_prescriptions(part: LayoutTable, staging: Staging) -> None:
    began, ended, code = part.date("starttime"), part.date("stoptime"), f"nullif({part.text('ndc')}, '0')"
    fields = _identity(part) | {
        "date": began,
        "system": f"if({code} IS NULL, NULL, '{System.NDC}')",
        "code": code,
        "name": part.text("drug"),
        "value": f"greatest({ended} - {began} + 1, 1)",
        "status": f"'{CourseStatus.COMPLETED}'",
        "stop_date": ended,
    }
    staging.add_events(Kind.MEDICATION, part.source, **fields)


def _stage_readings(part: LayoutTable, staging: Staging) -> None:
    name, result = part.cell("result_name"), part.cell("result_value")
    fields = {"patient": part.cell("subject_id"), "date": part.date("chartdate")}
    for pattern, place, code, label, unit in _READINGS:
        typed = f"split_part({result}, '/', {place})"
        staging.add_events(
            Kind.LAB,
            f"{part.source} WHERE regexp_full_match({name}, '{pattern}')",
            **fields,
            system=f"'{System.LOINC}'",
            code=f"'{code}'",
            name=f"'{label}'",
            unit=f"'{unit}'",
            value=f"try_cast(ltrim({typed}, '<>') AS DOUBLE)",
            bound=f"CASE {typed}[1] WHEN '<' THEN -1 WHEN '>' THEN 1 ELSE 0 END",
            typed=f"if(try_cast({typed} AS DOUBLE) IS NULL, {typed}, NULL)",
        )
    others = f"{part.source} WHERE NOT regexp_full_match({name}, '{'|'.join(each[0] for each in _READINGS)}')"
    staging.add_events(Kind.LAB, others, **fields, name=name, value=f"try_cast({result} AS DOUBLE)", typed=result)


_STEPS = {
    "patients": _stage_patients,
    "admissions": _stage_admissions,
    "diagnoses_icd": _stage_codes,
    "procedures_icd": _stage_codes,
    "hcpcsevents": _stage_codes,
    "labevents": _stage_labs,
    "prescriptions": _stage_prescriptions,
    "omr": _stage_readings,
}

MIMIC = records_reader(lambda tables: _LAYOUT.holds(tables, "patients") or _LAYOUT.is_extended_by(tables), _stage)

"""The reader for FHIR R4: linked resources, staged as patients and events."""

from collections.abc import Sequence

from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.finishing.courses import CourseStatus
from ckd_core.ingest.finishing.finish import finish
from ckd_core.ingest.finishing.staging import ANY_PATIENT, UNTIL_RESENT, Staging
from ckd_core.ingest.formats.fhir.documents import SHOWN
from ckd_core.ingest.formats.fhir.references import link
from ckd_core.ingest.formats.fhir.specimens import name_other_fluids
from ckd_core.ingest.formats.layout import Layout
from ckd_core.ingest.formats.synthea import SYNTHEA, stage_synthea
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.readers.carried_over import carry_over
from ckd_core.ingest.readers.reader import Reader, Reading
from ckd_core.ingest.readers.record_tables import stage_tables
from ckd_core.ingest.values.cell_sql import sample_of
from ckd_core.records.dataset import Contents, Dataset, Shape
from ckd_core.records.events import Kind

COVERED_SHARE = 0.9
"""Of patients, and of records, that Coverage must span to be read as enrolment."""

_LAYOUT = Layout(
    "FHIR",
    {kind: " ".join(f"{kind}.{name}" for name in shown) for kind, shown in SHOWN.items()},
    {
        r".*\.(id|subject|beneficiary)": "patient_id",
        r".*\.birthDate": "birth_date",
        r".*\.gender": "sex",
        r".*\.deceased": "death_date",
        r".*\.date": "date",
        r".*\.start": "start_date",
        r".*\.end": "end_date",
        r".*\.class": "type",
        r".*\.encounter": "encounter_id",
        r".*\.code": "code",
        r".*\.value": "value",
        r".*\.unit": "unit",
        r".*\.supply": "days_supply",
    },
    only_shown=True,
)
_KINDS = {
    "Encounter": Kind.ENCOUNTER,
    "Condition": Kind.DIAGNOSIS,
    "Procedure": Kind.PROCEDURE,
    "Observation": Kind.LAB,
    "MedicationRequest": Kind.MEDICATION,
    "MedicationStatement": Kind.MEDICATION,
}
_DRUGS = "type IN ('MedicationRequest', 'MedicationStatement')"
_ITEM = {name: f"item.{name}" for name in ("system", "code", "name")}
_OF_PATIENT = {"patient": "patient", "date": "day"}


def _read(tables: Sequence[Matched], ledger: ImportLog) -> Reading:
    staging = Staging(ledger)
    for kind in SHOWN:
        _LAYOUT.parts(tables, kind, staging)
    others = [matched for matched in tables if not _LAYOUT.table_of(matched)]
    link(ledger)
    name_other_fluids(ledger)
    if SYNTHEA.fits(others):
        stage_synthea(others, staging)
        _leave_to_synthea(ledger)
    else:
        stage_tables(others, staging)
    _date_records(ledger)
    _stage_patients(staging)
    _stage_events(staging)
    _stage_coverage(staging)
    staging.add_links("patient_links")
    # With no version, a condition's id may be only its place in the export.
    is_versioned = "type IN ('Condition', 'Procedure') AND (version NOT NULL OR updated NOT NULL)"
    staging.add_sources(
        "linked WHERE own_id NOT NULL AND (patient NOT NULL OR deleted) AND type <> 'Patient'",
        f"concat(if(deleted, '{ANY_PATIENT}', patient), '/', type, '/', own_id, if(tentative, '{UNTIL_RESENT}', ''))",
        f"if(reason IS NULL, type = 'Observation' OR {_DRUGS} OR {is_versioned}, withdrawn AND reason = left_out)",
    )
    staging.drop("linked WHERE reason NOT NULL")
    ledger.execute("DROP TABLE linked")
    reading = finish(staging)

    def write(dataset: Dataset) -> Contents:
        # Only now are all the files known to have been read.
        if not ledger.execute("SELECT 1 FROM staged_patients LIMIT 1"):
            raise Refused("The FHIR files hold no Patient resource. Add the file of patients, and import them all.")
        return reading.write(dataset)

    return Reading(reading.tables, write)


def _leave_to_synthea(ledger: ImportLog) -> None:
    """Synthea writes one population in both formats, which must not count twice."""
    held = "The Synthea CSV files hold this patient's records of this kind"
    events = {kind: f"staged_events WHERE kind = '{as_kind}'" for kind, as_kind in _KINDS.items()}
    for kind, staged in (events | {"Patient": "staged_patients"}).items():
        ledger.execute(
            f"UPDATE linked SET reason = ? WHERE type = '{kind}' AND patient IN (SELECT patient FROM {staged})", held
        )


def _date_records(ledger: ImportLog) -> None:
    """Make the view `records`, with each one's `day` and the last day on which its patient can have any."""
    ledger.execute("""
        CREATE TABLE last_days AS
        SELECT patient, least(min(ended) FILTER (type = 'Patient' AND reason IS NULL), (
            SELECT max(latest) FROM linked
            WHERE earliest = latest AND type NOT IN ('Patient', 'Coverage') AND reason IS NULL
        )) AS last_day
        FROM linked GROUP BY patient;

        CREATE VIEW records AS
        SELECT *, greatest(earliest, if(latest IS NULL, NULL, least(latest, last_day))) AS day
        FROM linked LEFT JOIN last_days USING (patient) WHERE reason IS NULL
    """)
    ledger.execute("""
        INSERT INTO set_aside (file, line, "column", value, reason)
        SELECT file, line, 'date', unreadable, 'Not a date' FROM records WHERE unreadable NOT NULL""")
    ((partial, undated_deaths),) = ledger.execute(
        "SELECT count(*) FILTER (earliest < latest), count(*) FILTER (deceased AND ended IS NULL) FROM records"
    )
    if partial:
        ledger.note(
            f"Only a month or a year dates {counted(partial, 'resource')}. A birth was put in the middle of it, "
            "and care at its end."
        )
    if undated_deaths:
        ledger.note(f"Dated {counted(undated_deaths, 'death')} with no date at the patient's last record.")


def _stage_patients(staging: Staging) -> None:
    """A death with no date is put at the last record, which may be in any extract."""
    ledger = staging.ledger
    ledger.execute(f"""
        CREATE TABLE deaths AS SELECT patient, bool_or(deceased) AND count(ended) = 0 AS undated
        FROM records WHERE type = 'Patient' GROUP BY patient;

        CREATE TABLE lasts AS SELECT patient, min(id) AS id, max(if({_DRUGS}, day, greatest(day, ended))) AS last_record
        FROM records WHERE type NOT IN ('Patient', 'Coverage') AND patient NOT NULL GROUP BY patient
    """)
    carry_over("deaths", ("patient", "undated"), ledger, key=("patient",))
    carry_over("lasts", ("patient", "last_record"), ledger)
    last_records = "SELECT patient, max(id) AS own_record, max(last_record) AS last_record FROM lasts GROUP BY patient"
    staging.add_patients(
        f"records LEFT JOIN ({last_records}) USING (patient) WHERE type = 'Patient'",
        birth_date="earliest + ((latest - earliest) // 2)::INTEGER",
        death_date="coalesce(ended, if(deceased, last_record, NULL))",
        died_undated="nullif(deceased AND ended IS NULL, false)",
        **{name: name for name in ("patient", "male", "name", "race", "provider", "clinic", "region")},
    )
    staging.add_patients(
        f"(SELECT *, own_record AS id FROM ({last_records}) JOIN deaths USING (patient)) "
        "ANTI JOIN staged_patients USING (patient) WHERE undated AND id NOT NULL AND last_record NOT NULL",
        patient="patient",
        death_date="last_record",
        died_undated="true",
    )


def _stage_events(staging: Staging) -> None:
    # Time in a unit, as part of a stay, is not another admission.
    stays = "SELECT patient, own_id AS encounter, true AS in_stay FROM records WHERE setting = 'inpatient' GROUP BY ALL"
    staging.add_events(
        Kind.ENCOUNTER,
        f"records LEFT JOIN ({stays}) USING (patient, encounter) WHERE type = 'Encounter'",
        patient="patient",
        date="least(day, if(earliest < latest, ended, NULL))",
        end_date="ended",
        encounter_id="own_id",
        setting="if(in_stay AND setting = 'inpatient', NULL, setting)",
    )
    for kind in ("Condition", "Procedure"):
        _stage_codes(kind, staging)
    coded = _OF_PATIENT | _ITEM | {"encounter_id": "encounter"}
    result = {name: f"item.{name}" for name in ("value", "bound", "typed", "unit", "abnormal")}
    result["sample"] = sample_of("time_of_day", "specimen")
    staging.add_events(Kind.LAB, _items("records WHERE type = 'Observation'"), **coded, **result, slot="slot")
    reasons = "records WHERE reasons <> []"
    at_visit = {"encounter_id": "if(type = 'Encounter', own_id, encounter)", "slot": "slot"}
    staging.add_events(Kind.DIAGNOSIS, _items(reasons, "reasons"), **coded | at_visit)
    active = f"status = '{CourseStatus.ACTIVE}'"
    staging.add_events(
        Kind.MEDICATION,
        _items(f"records WHERE {_DRUGS}"),
        **coded,
        value=f"coalesce(supply_days, if({active} AND last_day > day, last_day - day + 1, NULL))",
        status="status",
        stop_date="ended",
        listed=f"if(day IS NULL AND encounter IS NULL AND {active}, true, NULL)",
    )


def _stage_codes(kind: str, staging: Staging) -> None:
    """A condition is on record on its own day, and again at each other encounter that lists it."""
    staging.ledger.execute(f"""
        CREATE OR REPLACE TABLE listed AS
        SELECT id, patient, items, visit, rank, day, records.ended,
            coalesce(encounter = visit, day BETWEEN began AND links.ended, true) AS is_own
        FROM records JOIN diagnosis_links AS links USING (type, own_id, patient) WHERE type = '{kind}'
    """)
    coded = _ITEM | {"patient": "patient", "slot": "slot", "end_date": "ended"}
    unlisted = f"records WHERE type = '{kind}' AND id NOT IN (SELECT id FROM listed WHERE is_own)"
    staging.add_events(_KINDS[kind], _items(unlisted), **coded, date="day", encounter_id="encounter")
    # A procedure is done once, however many encounters mention it.
    listed = "listed" if kind == "Condition" else "listed WHERE is_own"
    at_visit = {"date": "if(is_own, day, NULL)", "encounter_id": "visit", "rank": "rank"}
    staging.add_events(_KINDS[kind], _items(listed), **coded, **at_visit)


def _items(source: str, column: str = "items") -> str:
    return f"(SELECT *, unnest({column}) AS item, generate_subscripts({column}, 1) AS slot FROM {source})"


def _stage_coverage(staging: Staging) -> None:
    """A clinic's export often has only today's insurance, and as enrolment that would cut off everyone's history."""
    ledger = staging.ledger
    if not ledger.execute("SELECT 1 FROM records WHERE type = 'Coverage' LIMIT 1"):
        return
    patients, events = "SELECT patient FROM staged_patients", "SELECT patient, date FROM staged_events"
    if ledger.earlier:
        ledger.earlier.show_in(ledger.connection, "before_")
        patients += " UNION SELECT patient_id FROM before_patients"
        events += " UNION ALL SELECT patient_id, date FROM before_events"
    ((covered,),) = ledger.execute(f"""
        WITH spans AS (SELECT patient, earliest, ended FROM records WHERE type = 'Coverage' AND earliest NOT NULL)
        SELECT least(
            (SELECT avg((patient IN (SELECT patient FROM spans))::INT) FROM ({patients}) WHERE patient NOT NULL),
            (SELECT avg(EXISTS (
                FROM spans WHERE spans.patient = events.patient AND date BETWEEN earliest AND coalesce(ended, date)
            )::INT) FROM ({events}) AS events WHERE date NOT NULL)
        )""")
    if (covered or 0) >= COVERED_SHARE or (ledger.earlier and ledger.earlier.contents.kinds.get(Kind.ENROLLMENT)):
        source = "records WHERE type = 'Coverage'"
        staging.add_events(Kind.ENROLLMENT, source, patient="patient", date="earliest", end_date="ended")
    else:
        ledger.execute(
            "UPDATE linked SET reason = 'Coverage spans too few of the records to be read as enrolment' "
            "WHERE type = 'Coverage' AND reason IS NULL"
        )


FHIR = Reader(Shape.RECORDS, lambda tables: any(map(_LAYOUT.table_of, tables)), _read)

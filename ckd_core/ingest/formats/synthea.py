"""The reader for Synthea's CSV export, in the column sets of its versions 1 to 3.

`payer_transitions` is not read as enrolment, because Synthea records care whether or not a patient is insured. The
tables of claims are not read because they repeat the encounters' codes and costs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa

from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.finishing.courses import CourseStatus
from ckd_core.ingest.finishing.finish import records_reader
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.formats.fhir.codings import system_of
from ckd_core.ingest.formats.layout import Layout, LayoutTable
from ckd_core.ingest.values.categories import read_sex
from ckd_core.records.events import Kind, System

_CODED = "patient encounter code description"
_ID_ROLES = {"patients": "patient_id", "encounters": "encounter_id", "providers": "provider", "organizations": "clinic"}
# Tables that are not read are listed too, since their columns include those of conditions or medications.
_LAYOUT = Layout(
    "Synthea",
    {
        "patients": "id birthdate deathdate gender",
        "providers": "id organization name speciality",
        "organizations": "id name revenue utilization",
        "careplans": f"id {_CODED}",
        "allergies": f"{_CODED} reaction1",
        "devices": f"{_CODED} udi",
        "encounters": "id patient code description reasoncode",
        "observations": f"date {_CODED} value units",
        "medications": f"start stop {_CODED} dispenses",
        "procedures": f"start stop {_CODED} base_cost reasoncode",
        "early procedures": f"date {_CODED} reasoncode",
        "early medications": f"start stop {_CODED} reasoncode",
        "conditions": f"start stop {_CODED}",
    },
    {
        "patient": "patient_id",
        "birthdate": "birth_date",
        "deathdate": "death_date",
        "gender": "sex",
        "first|last|name": "name",
        "race": "race",
        "state": "region",
        "provider": "provider",
        "organization": "clinic",
        "encounter": "encounter_id",
        "start|date": "date",
        "stop": "end_date",
        "encounterclass|speciality": "type",
        "system": "system",
        "code": "code",
        "description": "name",
        "value": "value",
        "units": "unit",
        "dispenses": "days_supply",
        "total_?(claim_)?cost|(base_)?cost": "cost",
    },
    lookups=("providers", "organizations"),
    id_roles=_ID_ROLES,
)
_OUTPATIENT = ("ambulatory", "wellness", "outpatient", "urgentcare", "virtual")
_SHORTEST_REFILL_DAYS = 28


def _fits(tables: Sequence[Matched]) -> bool:
    held = set(map(_LAYOUT.table_of, tables))
    has_events = bool(held & {"conditions", "encounters", "observations", "medications", "procedures"})
    return ("patients" in held and has_events) or _LAYOUT.is_extended_by(tables)


def stage_synthea(tables: Sequence[Matched], staging: Staging) -> None:
    # Before version 3, only its name tells allergies.csv from conditions.csv.
    tables = [matched for matched in tables if "allergies" not in PurePosixPath(matched.table.name).name.lower()]
    staging.ledger.execute(
        "CREATE TABLE synthea_names (key TEXT, label TEXT, speciality TEXT); "
        "CREATE TABLE synthea_visits (patient TEXT, date DATE, wellness BOOLEAN, provider TEXT, clinic TEXT)"
    )
    _LAYOUT.stage(tables, _STEPS, staging)


def _list_names(part: LayoutTable, staging: Staging) -> None:
    staging.ledger.execute(
        f"INSERT INTO synthea_names SELECT {part.cell('id')}, min({part.cell('name')}), "
        f"min({part.cell('speciality')}) FROM {part.source} GROUP BY 1"
    )


def _event(part: LayoutTable) -> dict[str, str]:
    return {
        "patient": part.cell("patient"),
        "date": part.date("start|date"),
        "encounter_id": part.cell("encounter"),
        "code": part.cell("code"),
        "name": part.cell("description"),
    }


def _stage_encounters(part: LayoutTable, staging: Staging) -> None:
    patient, date, provider = part.cell("patient"), part.date("start|date"), part.cell("provider")
    stated = f"lower({part.cell('encounterclass')})"
    nephrologist = f"{provider} IN (SELECT key FROM synthea_names WHERE speciality ILIKE 'nephrology')"
    fields = {
        "end_date": part.date("stop"),
        "cost": part.amount("total_claim_cost|cost"),
        "setting": f"CASE WHEN {stated} IN ('inpatient', 'emergency') THEN {stated} "
        f"WHEN {stated} IN {_OUTPATIENT} THEN if({nephrologist}, 'nephrology', 'outpatient') END",
    }
    staging.add_events(Kind.ENCOUNTER, part.source, patient=patient, date=date, encounter_id=part.cell("id"), **fields)
    staging.ledger.execute(
        f"INSERT INTO synthea_visits SELECT {patient}, {date}, coalesce({stated} = 'wellness', false), {provider}, "
        f"{part.cell('organization')} FROM {part.source}"
    )


def _stage_patients(part: LayoutTable, staging: Staging) -> None:
    """A patient's provider and clinic are those of the last wellness visit, else of the last visit."""
    fields = {"birth_date": part.date("birthdate"), "death_date": part.date("deathdate"), "region": part.text("state")}
    fields["male"] = part.cells.decoded(part.column("gender"), read_sex, pa.int8())
    race = part.text("race")
    usual = """
        SELECT patient AS visitor, doctor.label AS provider, place.label AS clinic FROM synthea_visits
        LEFT JOIN synthea_names AS doctor ON doctor.key = provider
        LEFT JOIN synthea_names AS place ON place.key = clinic
        QUALIFY row_number() OVER (PARTITION BY patient ORDER BY wellness DESC, date DESC, doctor.key, place.key) = 1"""
    staging.add_patients(
        f"{part.source} LEFT JOIN ({usual}) AS usual ON visitor = {part.cell('id')}",
        patient=part.cell("id"),
        name=f"nullif(concat_ws(' ', {part.cell('first')}, {part.cell('last')}), '')",
        race=f"upper(({race})[1]) || ({race})[2:]",
        provider="usual.provider",
        clinic="usual.clinic",
        **fields,
    )


def _stage_codes(kind: Kind, part: LayoutTable, staging: Staging) -> None:
    fields = _event(part) | {"system": f"'{System.SNOMED}'", "cost": part.amount("(base_)?cost")}
    if column := part.column("system"):
        systems = {text: system_of(text) for text in staging.ledger.texts(column)}
        fields["system"] = part.cells.looked_up(column, systems, pa.string())
    staging.add_events(kind, part.source, **fields)


def _stage_observations(part: LayoutTable, staging: Staging) -> None:
    result = part.cells.number(part.columns("value")[0])
    fields = _event(part) | {"value": result.value, "bound": result.bound, "typed": result.typed}
    fields |= {"unit": part.text("units"), "sample": part.sample("date")}
    staging.add_events(Kind.LAB, part.source, **fields)


def _stage_medications(part: LayoutTable, staging: Staging) -> None:
    """A row is a whole course, perhaps of years. Its fills are spread over it, and each lasts until the next."""
    fields = _event(part) | {"stop": part.date("stop"), "dispenses": part.amount("dispenses")}
    fields["cost"] = part.amount("totalcost")
    fills = f"""(
        WITH courses AS (SELECT id, {", ".join(f"{sql} AS {name}" for name, sql in fields.items())} FROM {part.source}),
        timed AS (
            SELECT *, greatest(least(stop, died, last_day) - date, 1) AS days,
                greatest(least(dispenses, ceil(days / {_SHORTEST_REFILL_DAYS})), 1)::INTEGER AS fills
            FROM courses LEFT JOIN (SELECT patient, max(death_date) AS died FROM staged_patients GROUP BY 1)
            USING (patient), (SELECT max(date) AS last_day FROM staged_events WHERE kind <> 'medication')
        )
        SELECT *, unnest(range(fills)) AS fill FROM timed
    )"""
    staging.add_events(
        Kind.MEDICATION,
        fills,
        **{name: name for name in ("patient", "code", "name")},
        system=f"'{System.RXNORM}'",
        date="date + (fill * days // fills)::INTEGER",
        encounter_id="if(fill = 0, encounter_id, NULL)",
        value="(fill + 1) * days // fills - fill * days // fills",
        cost="round(cost / fills, 2)",
        # Only the first fill keeps its date from one extract to the next, and so can be told of a later stop.
        status=f"if(stop IS NULL, if(fill = 0, '{CourseStatus.ACTIVE}', NULL), '{CourseStatus.COMPLETED}')",
        stop_date="stop",
    )


_STEPS: dict[str, Callable[[LayoutTable, Staging], None]] = {
    **dict.fromkeys(("providers", "organizations"), _list_names),
    "encounters": _stage_encounters,
    "patients": _stage_patients,
    "conditions": partial(_stage_codes, Kind.DIAGNOSIS),
    **dict.fromkeys(("procedures", "early procedures"), partial(_stage_codes, Kind.PROCEDURE)),
    "observations": _stage_observations,
    **dict.fromkeys(("medications", "early medications"), _stage_medications),
}

SYNTHEA = records_reader(_fits, stage_synthea)

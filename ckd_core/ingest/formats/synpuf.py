"""The reader for CMS's DE-SynPUF: yearly beneficiary summaries, and inpatient, outpatient, carrier and drug claims."""

import re
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa

from ckd_core.errors import Refused
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.finishing.finish import records_reader
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.formats.layout import Layout, LayoutTable
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.readers.record_tables import stage_tables
from ckd_core.ingest.values.cell_sql import CellSql
from ckd_core.records.events import Kind, System
from ckd_core.terminology.tables import code_table

# The first of these headers that a file has says which it is.
_FILES = {"summary": "BENE_BIRTH_DT", "drug": "PROD_SRVC_ID", "inpatient": "CLM_ADMSN_DT", "outpatient": "SEGMENT"}
_FILES |= {"carrier": "CLM_ID"}
_FLAGS = {
    "SP_ALZHDMTA": ("ALZHDMT", "Alzheimer's disease or other dementia"),
    "SP_CHF": ("CHF", "Heart failure"),
    "SP_CHRNKIDN": ("CKD", "Chronic kidney disease"),
    "SP_CNCR": ("CANCER", "Cancer"),
    "SP_COPD": ("COPD", "Chronic obstructive pulmonary disease"),
    "SP_DEPRESSN": ("DEPRESSION", "Depression"),
    "SP_DIABETES": ("DIABETES", "Diabetes"),
    "SP_ISCHMCHT": ("IHD", "Ischaemic heart disease"),
    "SP_OSTEOPRS": ("OSTEOPOROSIS", "Osteoporosis"),
    "SP_RA_OA": ("RAOA", "Rheumatoid arthritis or osteoarthritis"),
    "SP_STRKETIA": ("STROKETIA", "Stroke or transient ischaemic attack"),
    "BENE_ESRD_IND": ("ESRD", "End-stage renal disease"),
}
_AMOUNTS = {
    f"{payer}_{care}": f"{care_label} costs paid by {payer_label}"
    for care, care_label in (("IP", "Inpatient"), ("OP", "Outpatient"), ("CAR", "Physician"))
    for payer, payer_label in (("MEDREIMB", "Medicare"), ("BENRES", "the patient"), ("PPPYMT", "another insurer"))
}
_ROLES = {
    "DESYNPUF_ID": "patient_id",
    "BENE_BIRTH_DT": "birth_date",
    "BENE_DEATH_DT": "death_date",
    "BENE_SEX_IDENT_CD": "sex",
    "BENE_RACE_CD": "race",
    "SP_STATE_CODE": "region",
    "|".join([*_FLAGS, *_AMOUNTS]): "summary",
    "CLM_ID|PDE_ID": "encounter_id",
    "SEGMENT": "position",
    "CLM_FROM_DT|CLM_ADMSN_DT|SRVC_DT": "date",
    "CLM_THRU_DT|NCH_BENE_DSCHRG_DT": "end_date",
    r"(LINE_|ADMTNG_)?ICD9_DGNS_CD(_\d+)?|PROD_SRVC_ID": "code",
    r"(ICD9_PRCDR|HCPCS)_CD_\d+": "procedure_code",
    r"CLM_PMT_AMT|LINE_NCH_PMT_AMT_\d+|TOT_RX_CST_AMT": "cost",
    "DAYS_SUPLY_NUM": "days_supply",
}
_RACES = {"1": "White", "2": "Black", "3": "Other", "5": "Hispanic"}
_EMERGENCY_VISITS = ["99281", "99282", "99283", "99284", "99285"]
_YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")
_LAYOUT = Layout("DE-SynPUF", {file: f"DESYNPUF_ID {header}" for file, header in _FILES.items()}, _ROLES)


def _stage(tables: Sequence[Matched], staging: Staging) -> None:
    ledger = staging.ledger
    _date_summaries([matched.table.name for matched in tables if _LAYOUT.table_of(matched) == "summary"], ledger)
    # Carrier claims come last, to be set against the stays.
    claims = {file: partial(_stage_claims, file) for file in ("inpatient", "outpatient", "carrier")}
    _LAYOUT.stage(tables, {"summary": _stage_summaries, "drug": _stage_drug_events, **claims}, staging)
    stage_tables([matched for matched in tables if not _LAYOUT.table_of(matched)], staging)
    ledger.note("DE-SynPUF gives only the month of a death, so each is dated at the end of its month.")
    ledger.note("Patients count as enrolled from their first yearly summary until a later year's file lacks them.")
    ledger.note(
        "After the first, DE-SynPUF's procedure columns mostly hold diagnosis codes. Those were kept as local codes, "
        "and count as neither."
    )


def _date_summaries(names: list[str], ledger: ImportLog) -> None:
    """Make `summary_years`: each file's year, and the day before the next year that its sample has a file for."""
    years, samples = {}, {}
    for name in names:
        base = PurePosixPath(name).name
        if len(found := set(_YEAR.findall(base))) != 1:
            raise Refused(
                f"The name of {name} does not give one year, and nothing else says which year it summarises. "
                "Name it as CMS does, as in DE1_0_2008_Beneficiary_Summary_File_Sample_1.csv."
            )
        years[name], samples[name] = int(found.pop()), _YEAR.sub("", base).partition(".")[0]
    later = {n: [years[o] for o in names if samples[o] == samples[n] and years[o] > years[n]] for n in names}
    until = pa.array([date(min(later[name]) - 1, 12, 31) if later[name] else None for name in names], pa.date32())
    ledger.create("summary_years", pa.table({"file": names, "year": [years[name] for name in names], "until": until}))


def _stage_summaries(part: LayoutTable, staging: Staging) -> None:
    patient = part.cell("DESYNPUF_ID")
    fields = {
        "birth_date": part.date("BENE_BIRTH_DT"),
        "death_date": f"last_day({part.date('BENE_DEATH_DT')})",
        "male": f"CASE {part.cell('BENE_SEX_IDENT_CD')} WHEN '1' THEN 1 WHEN '2' THEN 0 END",
        "region": f"'State ' || ltrim({part.cell('SP_STATE_CODE')}, '0')",
    }
    if race := part.column("BENE_RACE_CD"):
        fields["race"] = part.cells.looked_up(race, _RACES, pa.string())
    staging.add_patients(part.source, patient=patient, **fields)
    years = " JOIN summary_years USING (file)"
    source = part.matched.table.relation + years
    staging.add_events(Kind.ENROLLMENT, source, patient=patient, date="make_date(year, 1, 1)", end_date="until")
    for column in part.matched.all("summary"):
        header, cells = column.header.upper(), CellSql(part.matched.table, staging.ledger)
        if header in _FLAGS:
            system, (code, name), value, given = System.CCW, _FLAGS[header], "1", f"{column.field} IN ('1', 'Y')"
        else:
            system, code, name, value = System.LOCAL, header, _AMOUNTS[header], cells.amount(column)
            given = f"{value} NOT NULL"
        fields = {"system": f"'{system}'", "code": f"'{code}'", "name": f"$${name}$$", "value": value}
        source = f"{cells.source}{years} WHERE {given}"
        staging.add_events(Kind.SUMMARY, source, patient=patient, date="make_date(year, 12, 31)", **fields)


def _stage_drug_events(part: LayoutTable, staging: Staging) -> None:
    cells = part.cells
    fields = {
        "patient": part.cell("DESYNPUF_ID"),
        "encounter_id": part.cell("PDE_ID"),
        "date": cells.date(part.matched.first("date")),
        "code": part.cell("PROD_SRVC_ID"),
        "value": cells.amount(part.matched.first("days_supply")),
        "cost": cells.amount(part.matched.first("cost")),
    }
    staging.add_events(Kind.MEDICATION, cells.source, system=f"'{System.NDC}'", **fields)


def _stage_claims(file: str, part: LayoutTable, staging: Staging) -> None:
    ledger = staging.ledger
    _gather_claims(part, file, ledger)
    claim = {"patient": "patient", "encounter_id": "claim", "setting": "setting", "rank": "segment"}
    staging.add_events(Kind.ENCOUNTER, "claims", date="began", end_date="ended", cost="cost", **claim)
    ledger.create("diagnosis_codes", pa.table({"code": code_table(System.ICD9).in_order}))
    # In these files the later procedure columns hold diagnoses: 5569 there is colitis, not a kidney transplant.
    procedures = f"if(slot > 1 AND (strlen(code) > 4 OR code IN (FROM diagnosis_codes)), '{System.LOCAL}', NULL)"
    for kind, codes, system, first_slot in (
        (Kind.DIAGNOSIS, "diagnoses", f"'{System.ICD9}'", 0),
        (Kind.PROCEDURE, "procedures", procedures, 0),
        (Kind.PROCEDURE, "services", f"'{System.CPT}'", 100),
    ):
        source = (
            f"(SELECT *, unnest({codes}) AS code, generate_subscripts({codes}, 1) AS slot FROM claims) "
            "WHERE code <> 'OTHER'"
        )
        staging.add_events(kind, source, date="ended", system=system, code="code", slot=f"slot + {first_slot}", **claim)


def _gather_claims(part: LayoutTable, file: str, ledger: ImportLog) -> None:
    """Make `claims`, with each segment's codes in lists. A second segment has no dates but those of its first."""
    admitted, first, discharged, last = map(
        part.date, ("CLM_ADMSN_DT", "CLM_FROM_DT", "NCH_BENE_DSCHRG_DT", "CLM_THRU_DT")
    )
    amounts = ", ".join(part.cells.amount(column) for column in part.matched.all("cost"))

    def listed(*patterns: str) -> str:
        return f"[{', '.join(c.field for pattern in patterns for c in part.columns(pattern))}]::TEXT[]"

    # A doctor's claim from within a stay is neither another admission nor an outpatient visit.
    in_stay = (
        "EXISTS (FROM staged_events AS stay WHERE kind = 'encounter' AND stay.setting = 'inpatient' "
        "AND stay.patient = segments.patient AND own_end BETWEEN stay.date AND stay.end_date)"
    )
    emergency = f"bool_or(list_has_any(services, {_EMERGENCY_VISITS})) OVER whole"
    setting = {
        "inpatient": "'inpatient'",
        "outpatient": f"if({emergency}, 'emergency', 'outpatient')",
        "carrier": f"if({in_stay}, NULL, 'outpatient')",
    }
    diagnosis_codes = listed(r"ICD9_DGNS_CD_\d+", "ADMTNG_ICD9_DGNS_CD", r"LINE_ICD9_DGNS_CD_\d+")
    procedure_codes, service_codes = listed(r"ICD9_PRCDR_CD_\d+"), listed(r"HCPCS_CD_\d+")
    ledger.execute(f"""
        CREATE OR REPLACE TABLE claims AS
        WITH segments AS (
            SELECT id, {part.cell("DESYNPUF_ID")} AS patient, {part.cell("CLM_ID")} AS claim,
                try_cast({part.cell("SEGMENT")} AS INTEGER) AS segment, list_sum([{amounts}]::DOUBLE[]) AS cost,
                coalesce({admitted}, {first}, {discharged}, {last}) AS own_start,
                coalesce({discharged}, {last}, own_start) AS own_end, {diagnosis_codes} AS diagnoses,
                {procedure_codes} AS procedures, list_filter({service_codes}, lambda code: code NOT NULL) AS services
            FROM {part.source}
        )
        SELECT *, arg_min(own_start, coalesce(segment, 1)) OVER whole AS began,
            arg_min(own_end, coalesce(segment, 1)) OVER whole AS ended, {setting[file]} AS setting
        FROM segments WINDOW whole AS (PARTITION BY patient, coalesce(claim, id::TEXT))
    """)


SYNPUF = records_reader(lambda tables: _LAYOUT.holds(tables, "summary") or _LAYOUT.is_extended_by(tables), _stage)

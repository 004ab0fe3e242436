"""Record tables written as FHIR R4 resources."""

from collections import defaultdict

SYSTEMS = {
    "ICD9CM": "http://hl7.org/fhir/sid/icd-9-cm",
    "ICD9PROC": "http://hl7.org/fhir/sid/icd-9-cm",
    "ICD10CM": "http://hl7.org/fhir/sid/icd-10-cm",
    "ICD10PCS": "http://www.cms.gov/Medicare/Coding/ICD10",
    "CPT": "http://www.ama-assn.org/go/cpt",
    "SNOMED": "http://snomed.info/sct",
    "LOINC": "http://loinc.org",
    "ATC": "http://www.whocc.no/atc",
    "RXNORM": "http://www.nlm.nih.gov/research/umls/rxnorm",
}
CLASSES = {"inpatient": "IMP", "emergency": "EMER", "outpatient": "AMB", "nephrology": "AMB"}
RACE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-race"


def concept(system, code, display=None):
    return {"coding": [_filled(system=SYSTEMS.get(system, system), code=code, display=display)]}


def _filled(**fields):
    return {name: value for name, value in fields.items() if value}


def resources_of(tables):
    """Each resource, with its patient's id."""
    rows = {name: list(table.fillna("").itertuples()) for name, table in tables.items()}
    for row in rows["patients"]:
        yield (
            row.patient_id,
            _filled(
                resourceType="Patient",
                id=row.patient_id,
                birthDate=row.birth_date,
                gender={"M": "male", "F": "female"}[row.sex],
                deceasedDateTime=row.death_date,
                name=[{"text": row.name}],
                extension=[{"url": RACE, "extension": [{"url": "text", "valueString": row.race}]}],
                address=[{"state": row.region}],
                generalPractitioner=[{"display": row.provider}],
                managingOrganization={"display": row.clinic},
            ),
        )
    ranked = defaultdict(list)
    for table, kind in (("diagnoses", "Condition"), ("procedures", "Procedure")):
        for row in rows[table]:
            ranked[row.encounter_id].append(
                {"condition": {"reference": f"{kind}/{row.Index}"}, "rank": int(row.position)}
            )
            dated = {"recordedDate": row.date}
            if kind == "Procedure":
                dated = {"performedDateTime": row.date, "status": "completed"}
            visit = {"reference": f"Encounter/{row.encounter_id}"}
            yield _record(kind, row, code=concept(row.system, row.code), encounter=visit, **dated)
    for row in rows["encounters"]:
        yield _record(
            "Encounter",
            row,
            id=row.encounter_id,
            status="finished",
            period={"start": row.date, "end": row.end_date},
            serviceType=concept("SNOMED", "394589003") if row.type == "nephrology" else None,
            diagnosis=ranked[row.encounter_id],
            **{"class": {"code": CLASSES[row.type]}},
        )
    for row in rows["labs"]:
        result = row.value.lstrip("<>")
        yield _record(
            "Observation",
            row,
            status="final",
            code=concept("LOINC", row.code, row.name),
            effectiveDateTime=row.date,
            valueQuantity={"value": float(result)} | _filled(unit=row.unit, comparator=row.value.removesuffix(result)),
            interpretation=[{"coding": [{"code": "A" if row.abnormal == "1" else "N"}]}],
        )
    for row in rows["medications"]:
        yield _record(
            "MedicationRequest",
            row,
            status="completed",
            intent="order",
            medicationCodeableConcept=concept(row.system, row.code, row.name),
            authoredOn=row.date,
            dispenseRequest={"expectedSupplyDuration": {"value": int(row.days_supply), "unit": "days"}},
        )
    for row in rows["enrollment"]:
        period = _filled(start=row.start_date, end=row.end_date)
        yield _record("Coverage", row, status="active", period=period, payor=[{"display": "Plan"}])


def _record(kind, row, **fields):
    whose = {"beneficiary" if kind == "Coverage" else "subject": {"reference": f"Patient/{row.patient_id}"}}
    return row.patient_id, {"resourceType": kind, "id": str(row.Index)} | whose | _filled(**fields)

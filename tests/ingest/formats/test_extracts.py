"""In each layout, extracts that are taken one after another give what one import of them does."""

import json
from datetime import date

import pandas as pd
import pytest

from tests.ingest.extracts import Series
from tests.ingest.fhir_writer import concept

PERSON = "person_id,gender_concept_id,year_of_birth,provider_id\n"
MEASURED = "person_id,measurement_date,measurement_concept_id,value_as_number\n"
DRUGS = "person_id,drug_exposure_start_date,drug_concept_id\n"
MEDS = "subject_id,time,code,numeric_value\n"
SUBJECTS = "subject_id,gender,anchor_age,anchor_year\n"
LABEVENTS = "subject_id,specimen_id,itemid,charttime,valuenum,valueuom\n"
PEOPLE = "Id,BIRTHDATE,DEATHDATE,GENDER\n"
CONDITIONS = "START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION\n"
SUMMARY = "DESYNPUF_ID,BENE_BIRTH_DT,BENE_SEX_IDENT_CD\n"
CLAIMS = "DESYNPUF_ID,CLM_ID,SEGMENT,CLM_FROM_DT,CLM_THRU_DT,ICD9_DGNS_CD_1\n"
VISITS = "patient_id,date,age,egfr,on_krt\n"
MRN = {"system": "urn:mrn", "value": "7"}


def fhir(*resources):
    return {"all.ndjson": "".join(json.dumps(resource) + "\n" for resource in resources)}


def patient(own_id, **fields):
    return {"resourceType": "Patient", "id": own_id, "birthDate": "1950-02-03"} | fields


def result(subject, day):
    measured = {"code": concept("LOINC", "98979-8"), "valueQuantity": {"value": 20}}
    return {"resourceType": "Observation", "subject": {"reference": subject}, "effectiveDateTime": day} | measured


def order(day):
    drug = {"status": "completed", "medicationReference": {"reference": "Medication/m"}}
    return {"resourceType": "MedicationRequest", "subject": {"reference": "Patient/a"}, "authoredOn": day} | drug


# The first extract has a patient with a record. The other two are taken in both orders.
EITHER_ORDER = {
    "OMOP": (
        {"person": PERSON + "1,8532,1950,\n", "measurement": MEASURED + "1,2024-01-05,3016723,1.1\n"},
        {
            "measurement": MEASURED + "2,2024-02-05,3016723,4\n",
            "death": "person_id,death_date,cause_concept_id\n2,2024-02-09,0\n",
        },
        {"person": PERSON + "2,8507,1940,\n"},
    ),
    "FHIR": (
        fhir(patient("a"), result("Patient/a", "2024-01-05")),
        fhir(result("Patient/b", "2024-02-05"), result("urn:uuid:b", "2024-02-06")),
        fhir(patient("b")),
    ),
    "a FHIR death with no date": (
        fhir(patient("a"), result("Patient/a", "2024-01-05")),
        fhir(result("Patient/b", "2024-02-05")),
        fhir(patient("b", deceasedBoolean=True)),
    ),
    "MEDS": (
        {"data": MEDS + "1,2024-01-05,LOINC/98979-8,40\n"},
        {"data": MEDS + "2,2024-02-05,LOINC/98979-8,20\n2,2024-02-09,MEDS_DEATH,\n"},
        {"data": MEDS + "2,1950-02-03,MEDS_BIRTH,\n2,,GENDER//F,\n"},
    ),
    "a MEDS drug's start and stop": (
        {"data": MEDS + "1,2024-03-05,LOINC/98979-8,40\n"},
        {"data": MEDS + "1,2024-01-05,MEDICATION//START//Metformin,\n"},
        {"data": MEDS + "1,2024-02-05,MEDICATION//STOP//Metformin,\n"},
    ),
    "MIMIC": (
        {"patients": SUBJECTS + "1,F,70,2150\n", "labevents": LABEVENTS + "1,8,50912,2150-03-13,1.1,mg/dL\n"},
        {
            "labevents": LABEVENTS + "2,9,50912,2160-03-13,4,mg/dL\n",
            "admissions": "subject_id,hadm_id,admittime,dischtime,race\n2,5,2160-01-01,2160-01-04,WHITE\n",
        },
        {"patients": SUBJECTS + "2,M,60,2160\n"},
    ),
    "Synthea": (
        {"patients": PEOPLE + "a,1950-02-03,,F\n", "conditions": CONDITIONS + "2024-01-05,,a,e,433144002,CKD\n"},
        {"conditions": CONDITIONS + "2024-02-05,,b,f,433144002,CKD\n"},
        {"patients": PEOPLE + "b,1940-02-03,,M\n"},
    ),
    "DE-SynPUF": (
        {"2009_1": SUMMARY + "a,19400101,1\n", "claims": CLAIMS + "a,1,1,20090105,20090105,5853\n"},
        {"claims": CLAIMS + "b,2,1,20090205,20090205,5854\n"},
        {"2009_2": SUMMARY + "b,19410101,2\n"},
    ),
}
# The second needs something that only the first has.
IN_ORDER = {
    "OMOP's lookups": (
        {
            "person": PERSON + "1,8532,1950,\n",
            "drug_exposure": DRUGS + "1,2024-01-05,77\n",
            "concept": "concept_id,concept_name,vocabulary_id,concept_code\n"
            "77,Ramipril,RxNorm,1\n78,Naproxen,RxNorm,2\n",
            "provider": "provider_id,provider_name,specialty_concept_id\n9,Dr Nine,0\n",
        },
        {"person": PERSON + "2,8532,1950,9\n", "drug_exposure": DRUGS + "2,2024-02-05,78\n"},
    ),
    "FHIR's identifiers and medications": (
        fhir(
            patient("a", identifier=[MRN]),
            patient("b", identifier=[MRN | {"value": "8"}]),
            result("Patient?identifier=urn:mrn|7", "2024-01-05"),
            {"resourceType": "Medication", "id": "m", "code": concept("RXNORM", "314076", "lisinopril")},
        ),
        fhir(result("Patient?identifier=urn:mrn|8", "2024-02-05"), order("2024-02-05")),
    ),
    "FHIR's coverage": (
        fhir(patient("a"), result("Patient/a", "2024-01-05")),
        fhir(
            {"resourceType": "Coverage", "beneficiary": {"reference": "Patient/a"}, "period": {"start": "2020-01-01"}}
        ),
    ),
    "MEDS' codes and stays": (
        {
            "data": MEDS + "1,2024-01-30,HOSPITAL_ADMISSION,\n1,2024-01-05,LAB//7,40\n",
            "codes": "code,description,parent_codes\nLAB//7,eGFR,LOINC/98979-8\n",
        },
        {"data": MEDS + "1,2024-02-01,LAB//7,12\n1,2024-02-03,HOSPITAL_DISCHARGE,\n"},
    ),
    "a long table's ages and dialysis": (
        {"visits": VISITS + "A,2024-01-05,60,30,0\nA,2024-02-05,61,9,1\n"},
        {"visits": VISITS + "A,2024-06-05,61,8,1\n"},
    ),
}


def records(version):
    events = "patient_id, date, end_date, kind, system, code, name, value, setting, stop_date"
    tables = ("* FROM patients", f"{events} FROM events", "* FROM measurements")
    return [version.query(f"SELECT {table} ORDER BY ALL") for table in tables]


def in_turn(tmp_path, *extracts):
    series = Series(tmp_path)
    return [series.take(extract) for extract in extracts][-1]


@pytest.mark.parametrize("layout", EITHER_ORDER)
def test_records_that_come_before_or_after_their_patient(tmp_path, layout):
    first, one, other = EITHER_ORDER[layout]
    together = Series(tmp_path).take(first, one, other)
    assert not [reason for *_, reason in together.set_aside if "end of a drug" not in reason]
    assert records(in_turn(tmp_path, first, one, other)) == records(together)
    assert records(in_turn(tmp_path, first, other, one)) == records(together)


@pytest.mark.parametrize("case", IN_ORDER)
def test_an_extract_that_rests_on_the_one_before(tmp_path, case):
    together = Series(tmp_path).take(*IN_ORDER[case])
    assert not together.set_aside
    assert records(in_turn(tmp_path, *IN_ORDER[case])) == records(together)


def test_a_death_that_came_early_can_still_be_corrected(tmp_path):
    first, early, person = EITHER_ORDER["OMOP"]
    corrected = {"death": early["death"].replace("02-09", "02-19")}
    version = in_turn(tmp_path, first, early, person, corrected, person)
    assert version.query("SELECT death_date FROM patients") == [(None,), (date(2024, 2, 19),)]


def test_identifiers_that_nothing_refers_by_are_not_kept(tmp_path):
    known = patient("a", identifier=[MRN, {"system": "urn:ssn", "value": "999-11"}])
    version = Series(tmp_path).take(fhir(known, result("Patient?identifier=urn:mrn|7", "2024-01-05")))
    kept = version.dataset.folder / "staged" / "reader_far_Patient"
    assert pd.read_parquet(kept)["key"].tolist() == ["Patient?identifier=urn:mrn|7"]

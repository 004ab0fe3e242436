"""The time of day and sample id that each reader stages with a result."""

import json

import pytest

from ckd_core.ingest.finishing.staging import Staging
from ckd_core.records.events import Kind
from tests.ingest.fhir_writer import concept

PATIENTS = "patient_id,birth_date,sex\n1,1950-02-03,F\n"


@pytest.fixture
def samples(imported, monkeypatch):
    """Import the files, and give the `sample` of each result in file order."""
    staged, add_events = [], Staging.add_events

    def watched(self, kind, source, **fields):
        add_events(self, kind, source, **fields)
        if kind is Kind.LAB:
            staged[:] = self.ledger.execute("SELECT sample FROM staged_events WHERE kind = 'lab' ORDER BY id")

    monkeypatch.setattr(Staging, "add_events", watched)

    def run(*files, **answers):
        imported(*files, **answers)
        return [sample for (sample,) in staged]

    return run


def labs(header, *rows):
    return f"patient_id,test,value,{header}\n" + "".join(f"1,eGFR,{40 + at},{row}\n" for at, row in enumerate(rows))


def test_a_time_is_the_same_however_it_is_written_after_a_date(samples):
    morning = ["2024-03-13 9:05", "2024-03-13 09:05:00", "2024-03-13T09:05:31.5+00:00", "13/03/2024 9:05 AM"]
    morning += ["13MAR2024:09:05:00", "20240313T0905", "45364.378472222", "2024-03-13  9:05"]
    afternoon = ["2024-03-13 02:05 PM", "2024-03-13T14:05Z"]
    none = ["2024-03-13", "2024-03-13T00:00:00Z", "13/03/2024 12:00 AM", "13 March 2024", "45364.0", "13.03.2024"]
    found = samples(PATIENTS, labs("date", *morning, *afternoon, *none))
    assert found == ["09:05"] * len(morning) + ["14:05"] * len(afternoon) + [None] * len(none)


@pytest.mark.parametrize("alone", [False, True], ids=["record tables", "long table"])
def test_a_column_of_times_and_one_of_sample_ids_are_joined(samples, alone):
    rows = ["9:05,2024-03-13,S1,17:00", "0905,2024-03-13,,17:00", ",2024-03-13,77.0,17:00", "00:00,2024-03-13,NA,17:00"]
    table = labs("Collection time,Collection date,Accession No,Result time", *rows)
    assert samples(*[table] if alone else [PATIENTS, table]) == ["09:05 S1", "09:05", "77", None]


def test_the_time_of_a_report_is_not_that_of_the_sample(samples):
    assert samples(PATIENTS, labs("date,Result time", "2024-03-13,17:00")) == [None]


def test_the_two_roles_can_be_given(samples):
    roles = {"Uhr": "time_of_day", "Probe": "sample_id"}
    assert samples(PATIENTS, labs("date,Uhr,Probe", "2024-03-13,9.05,A", "2024-03-13,0.375,B"), roles=roles) == [
        "09:05 A",
        "09:00 B",
    ]


def test_a_visit_gives_its_time_to_its_tests_unless_one_has_its_own_date(samples):
    table = "patient_id,date,time,acr_mg_g,acr_date,egfr\n1,2024-03-13,9:05,30,2024-03-01 08:00,\n"
    assert samples(table + "1,2024-04-13,10:00,40,,\n1,2024-05-13,11:00,,,50\n") == ["08:00", "10:00", "11:00"]


def test_fhir_has_the_effective_time_and_the_specimen(samples):
    def result(when, **fields):
        about = {"resourceType": "Observation", "subject": {"reference": "Patient/p"}, "effectiveDateTime": when}
        return about | {"code": concept("LOINC", "98979-8"), "valueQuantity": {"value": 40}} | fields

    resources = [
        {"resourceType": "Patient", "id": "p"},
        result("2024-03-13T09:05:00+01:00", specimen={"reference": "https://lab.example/Specimen/s1/_history/2"}),
        result("2024-03-14", specimen={"identifier": {"value": "A7"}}, issued="2024-03-15T10:00:00Z"),
        result("2024-03-16T00:00:00Z", specimen={"reference": "urn:uuid:1"}),
    ]
    assert samples("".join(json.dumps(each) + "\n" for each in resources)) == ["09:05 s1", "A7", None]


PUBLISHED = {
    "OMOP": (
        "person_id,gender_concept_id,year_of_birth\n1,8532,1950\n",
        "person_id,measurement_date,measurement_datetime,measurement_time,measurement_concept_id,value_as_number\n"
        "1,2024-03-13,2024-03-13 09:05:00,,3016723,1.1\n1,2024-03-14,2024-03-14 00:00:00,9:05,3016723,1.2\n"
        "1,2024-03-15,2024-03-15 00:00:00,,3016723,1.3\n",
        ["09:05", "09:05", None],
    ),
    "MEDS": (
        "subject_id,time,code,numeric_value\n1,2024-03-13T09:05:00,LOINC/98979-8,40\n1,2024-03-14,LOINC/98979-8,41\n",
        ["09:05", None],
    ),
    "MIMIC": (
        "subject_id,gender,anchor_age,anchor_year\n1,F,70,2150\n",
        "subject_id,specimen_id,itemid,charttime,valuenum,valueuom\n1,88,50912,2150-03-13 09:05:00,1.1,mg/dL\n",
        ["09:05 88"],
    ),
    "Synthea": (
        "Id,BIRTHDATE,DEATHDATE,GENDER\na,1950-02-03,,F\n",
        "DATE,PATIENT,ENCOUNTER,CODE,DESCRIPTION,VALUE,UNITS\n2020-01-01T23:00:00Z,a,e,38483-4,Creatinine,1.4,mg/dL\n",
        ["23:00"],
    ),
}


@pytest.mark.parametrize("layout", PUBLISHED)
def test_each_published_layout_has_its_times(samples, layout):
    *files, expected = PUBLISHED[layout]
    assert samples(*files) == expected

"""Results that are withdrawn, corrected, or not of blood."""

import json

import pandas as pd
import pytest

from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.workflows.data import quality
from ckd_core.workflows.data.datasets import set_aside
from ckd_core.workflows.data.importing import import_dataset
from tests.team import with_roles

RESULTS = [
    "2023-01-01,Creatinine,2.5,mg/dL,Serum,Final",
    "2023-01-01,ACR,300,mg/g,Urine,Final",
    "2023-01-02,Creatinine,14,mg/dL,Urine,Final",
    "2023-01-02,Albumin,3,g/dL,Ascitic fluid,Final",
    "2023-01-03,Creatinine,9.0,mg/dL,Serum,Entered in error",
    "2023-01-04,Potassium,4,Mary Smith,Serum,Final",
]


def measured(dataset):
    found = pd.read_parquet(dataset.folder / "measurements.parquet").query("source == 'measured'")
    return set(zip(found["measure"], found["value"], strict=True))


def write(folder, **files):
    folder.mkdir()
    for name, lines in files.items():
        (folder / name.replace("__", ".")).write_text("\n".join(lines) + "\n")
    return [folder]


@pytest.mark.parametrize("long", [False, True])
def test_other_fluids_and_withdrawn_rows_are_not_blood_results(long, tmp_path):
    header, own = "patient_id,date,test_name,value,unit,SPECIMEN,RESULT_STATUS", ",1950-01-01,F" * long
    labs = [header + ",birth_date,sex" * long, *(f"{who},{row}{own}" for who in "ab" for row in RESULTS)]
    patients = {} if long else {"patients__csv": ["patient_id,birth_date,sex", "a,1950-01-01,F", "b,1950-01-01,F"]}
    dataset = import_dataset(owner(), write(tmp_path / "in", labs__csv=labs, **patients), "d")
    assert measured(dataset) == {("creatinine_mg_dl", 2.5), ("acr_mg_g", 300)}
    report = datasets.import_report(owner(), dataset)
    assert report.rows_read == report.rows_kept + 2
    assert set_aside(owner(), dataset)["reason"].tolist().count("Marked entered in error") == 2
    assert "Mary" in repr(quality.review_dataset(owner(), dataset))
    assert "Mary" not in repr(quality.review_dataset(with_roles("r", "researcher"), dataset))


def test_a_later_fhir_extract_corrects_and_withdraws_results(tmp_path):
    def result(number, code, value, unit, status="final"):
        own = {"id": number, "status": status, "subject": {"reference": "Patient/a"}, "effectiveDateTime": "2023-01-01"}
        coded = {"code": {"coding": [{"system": "http://loinc.org", "code": code}]}}
        return json.dumps(
            {"resourceType": "Observation", **own, **coded, "valueQuantity": {"value": value, "unit": unit}}
        )

    patient = json.dumps({"resourceType": "Patient", "id": "a", "gender": "female", "birthDate": "1950-01-01"})
    first = [
        patient,
        result("1", "2160-0", 2.5, "mg/dL"),
        result("2", "9318-7", 300, "mg/g"),
        result("3", "2823-3", 4, "mmol/L"),
    ]
    dataset = import_dataset(owner(), write(tmp_path / "1", all__ndjson=first), "d")
    for number, sent in enumerate(
        (result("1", "2160-0", 1.5, "mg/dL", "corrected"), result("2", "9318-7", 300, "mg/g", "entered-in-error"))
    ):
        dataset = import_dataset(owner(), write(tmp_path / f"later-{number}", new__ndjson=[sent]), "d", onto=dataset)
    assert measured(dataset) == {("creatinine_mg_dl", 1.5), ("potassium", 4)}


def test_a_result_corrected_under_its_own_id_stays_so_when_both_files_come_again(tmp_path):
    def result(day, value, status):
        own = {"id": "1", "status": status, "subject": {"reference": "Patient/a"}, "effectiveDateTime": day}
        coded = {"code": {"coding": [{"system": "http://loinc.org", "code": "2160-0"}]}}
        measure = {"valueQuantity": {"value": value, "unit": "mg/dL"}}
        return json.dumps({"resourceType": "Observation", **own, **coded, **measure})

    patient = json.dumps({"resourceType": "Patient", "id": "a", "gender": "female", "birthDate": "1950-01-01"})
    first = write(tmp_path / "1", all__ndjson=[patient, result("2023-01-01", 2.5, "final")])
    later = write(tmp_path / "2", new__ndjson=[result("2023-01-02", 1.5, "amended")])
    dataset = import_dataset(owner(), [*first, *later], "d", onto=import_dataset(owner(), first, "d"))
    assert measured(dataset) == {("creatinine_mg_dl", 1.5)}


def test_a_later_omop_extract_corrects_a_result_and_a_death_may_have_only_a_time(tmp_path):
    person = ["person_id,gender_concept_id,year_of_birth", "1,8532,1950"]
    header = "measurement_id,person_id,measurement_concept_id,measurement_date,value_as_number,unit_concept_id"
    first = write(tmp_path / "1", person__csv=person, measurement__csv=[header, "7,1,3016723,2023-01-01,2.5,8840"])
    death = ["person_id,death_date,death_datetime", "1,,2023-06-15 10:00:00"]
    later = write(tmp_path / "2", measurement__csv=[header, "7,1,3016723,2023-01-01,1.5,8840"], death__csv=death)
    dataset = import_dataset(owner(), later, "d", onto=import_dataset(owner(), first, "d"))
    assert measured(dataset) == {("creatinine_mg_dl", 1.5)}
    assert str(pd.read_parquet(dataset.folder / "patients.parquet")["death_date"][0]) == "2023-06-15"

"""The first patients of an upload, as understood and as written, before anything is stored."""

import json

import pytest

from ckd_core.access.actors import owner
from ckd_core.access.datasets import list_datasets
from ckd_core.access.site import set_region
from ckd_core.errors import Forbidden
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.workflows.data.first_patients import first_patients
from ckd_core.workflows.data.importing import Upload, draft_uploads, import_dataset, write_uploads
from ckd_core.workflows.site.audit import Search, search_log
from tests.team import with_roles

COHORT = """Patient ID,Age,Sex,eGFR,ACR (mg/mmol),followup_years,esrd,death,HIV
007,61.9,M,22,45,2.5,1,0,yes
008,70,F,>90,<3,4,0,1,no
009,55,F,40,,6,0,0,no
"""
PEOPLE = "patient_id,birth_date,sex,death_date\n" + "".join(
    f"P{at},1950-06-01,F,{'2026-02-01' if at == 1 else ''}\n" for at in range(7)
)
LABS = "patient_id,date,code,value,unit\n" + "".join(
    f"P{at},{day},62238-1,{value + at},mL/min/1.73m2\n"
    for day, value in (("2025-01-05", 50), ("2026-01-05", 40))
    for at in reversed(range(7))
)


def uploads(**files):
    return [Upload(f"{name}.csv", text.encode()) for name, text in files.items()]


def first(files, answers=NO_ANSWERS, onto=None, actor=None):
    actor = actor or owner()
    return first_patients(actor, files, "d", answers, draft_uploads(actor, files, answers, onto, "d").proposal, onto)


def test_a_cohorts_rows_are_shown_with_their_outcomes_and_nothing_is_stored():
    set_region(owner(), "uk")
    seen = first(uploads(cohort=COHORT), Answers(roles={"HIV": "ignore"}))
    assert seen.understood.to_numpy().tolist() == [
        ["007", "61", "Male", "22", "45 mg/mmol", "Kidney failure, at 2.5 years"],
        ["008", "70", "Female", ">90", "<3 mg/mmol", "Died first, at 4.0 years"],
        ["009", "55", "Female", "40", "–", "None, at 6.0 years"],
    ]
    assert list(seen.written["cohort.csv"].loc[3]) == ["008", "70", "F", ">90", "<3", "4", "0", "1"]
    assert list_datasets(owner()) == []


def test_records_show_the_same_five_patients_in_every_table_with_their_newest_result():
    seen = first(uploads(labs=LABS, patients=PEOPLE))
    assert list(seen.understood["eGFR"]) == ["40", "41", "42", "43", "44"]
    assert list(seen.understood["Status"]) == ["Listed", "Has died", "Listed", "Listed", "Listed"]
    assert sorted(seen.written["labs.csv"]["patient_id"]) == sorted(2 * list(seen.understood["Id"]))


@pytest.mark.parametrize("reference", ["Patient/a", "https://example.org/fhir/Patient/a"])
def test_fhir_shows_the_results_that_refer_to_those_patients(reference):
    patient = {"resourceType": "Patient", "id": "a", "gender": "male", "birthDate": "1954-01-15"}
    result = {
        "resourceType": "Observation",
        "status": "final",
        "subject": {"reference": reference},
        "code": {"coding": [{"system": "http://loinc.org", "code": "62238-1"}]},
        "effectiveDateTime": "2026-01-05",
        "valueQuantity": {"value": 25, "unit": "mL/min/1.73m2"},
    }
    seen = first([Upload("all.ndjson", "\n".join(map(json.dumps, (patient, result))).encode())])
    assert list(seen.written["FHIR Observation"]["Observation.code"]) == ["62238-1"]


def test_a_row_number_is_not_shown_as_an_id():
    assert list(first(uploads(list="age,sex,egfr\n60,F,30\n71,M,45\n")).understood["Id"]) == ["none", "none"]


def test_an_extract_does_not_show_an_administrator_what_the_dataset_has_on_its_patients(tmp_path):
    dataset = import_dataset(owner(), write_uploads(uploads(labs=LABS, patients=PEOPLE), tmp_path), "d")
    later = uploads(labs="patient_id,date,code,value,unit\nP3,2026-03-01,62238-1,21,mL/min/1.73m2\n")
    assert first(later, onto=dataset).understood[["Id", "Age", "eGFR"]].to_numpy().tolist() == [["P3", "75", "21"]]
    assert search_log(owner(), Search(), "P3")[1]["detail"].tolist() == ["First patients of an upload"]
    with pytest.raises(Forbidden):
        first(later, onto=dataset, actor=with_roles("ada", "administrator"))

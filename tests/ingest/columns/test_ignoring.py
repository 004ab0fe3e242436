"""No value of a column that is marked `ignore` reaches the workspace."""

import pyarrow.parquet as pq
import pytest

from ckd_core.access.actors import owner
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import Answers
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.data.updates import update_dataset
from tests.ingest.extracts import Series, with_column

SECRET = "Zzyzx"
PATIENTS = "patient_id,birth_date,sex\nA,1950-02-03,F\n"
LABS = "patient_id,date,name,value\nA,2024-01-05,eGFR,30\n"
# For each layout, its files and the headers to try: one that is unknown, and those that it would read.
LAYOUTS = {
    "list": ({"list": "patient_id,age,sex,egfr\nA,60,F,30\n"}, ["HIV status", "name"]),
    "discharges": ({"list": "dx1,dx2\nN18.3,I10\n"}, ["encounter_id"]),
    "records": ({"patients": PATIENTS, "labs": LABS}, ["HIV status", "specimen id"]),
    "visits": ({"list": "patient_id,date,egfr\nA,2024-01-05,30\nA,2024-01-15,28\n"}, ["HIV status", "provider"]),
    "OMOP": (
        {
            "person": "person_id,gender_concept_id,year_of_birth\n1,8532,1950\n",
            "measurement": "person_id,measurement_date,measurement_concept_id,value_as_number\n"
            "1,2024-01-05,3016723,1\n",
        },
        ["race_source_value"],
    ),
    "MEDS": ({"data": "subject_id,time,code,numeric_value\n1,2024-01-05,LOINC/98979-8,40\n"}, ["visit_id"]),
    "MIMIC": (
        {
            "patients": "subject_id,gender,anchor_age,anchor_year\n1,F,70,2024\n",
            "labs": "subject_id,specimen_id,itemid,charttime,valuenum,valueuom\n1,8,50912,2024-01-05,1.1,mg/dL\n",
        },
        ["hadm_id"],
    ),
    "Synthea": (
        {
            "patients": "Id,BIRTHDATE,DEATHDATE,GENDER\na,1950-02-03,,F\n",
            "conditions": "START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION\n2024-01-05,,a,e,433144002,CKD\n",
        },
        ["LAST"],
    ),
}


def holding(folder, text=SECRET):
    """The files that hold the text, as bytes or in compressed cells."""
    found = []
    for path in (each for each in folder.rglob("*") if each.is_file()):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            content += str(pq.read_table(path).to_pydict()).encode()
        if text.lower().encode() in content.lower():
            found.append(path.relative_to(folder))
    return found


def planted(files, header, month="01"):
    """With rows that have gained cells, and a last one that looks like a footnote."""
    made = {}
    for name, text in files.items():
        whole = with_column(text.replace("2024-01", f"2024-{month}"), header, SECRET)
        row = whole.splitlines()[-1]
        sound = whole + f"{row}\n" * 4
        made[name] = f"{sound}x,{row}\n{SECRET},{SECRET},{row}\n{SECRET} of this parish\n"
    return made


@pytest.mark.parametrize(("layout", "header"), [(name, each) for name, (_, some) in LAYOUTS.items() for each in some])
def test_neither_an_import_nor_an_update_stores_it(tmp_path, layout, header):
    files = LAYOUTS[layout][0]
    told, untold = Series(tmp_path), Series(tmp_path)
    told.take(planted(files, header), roles={header: "ignore"})
    told.take(planted(files, header, "02"))
    assert not holding(told.root)
    untold.take(planted(files, header))
    assert holding(untold.root)


@pytest.mark.parametrize("layout", ["list", "records", "visits"])
def test_marked_at_a_later_update_it_stays_only_in_the_earlier_versions(tmp_path, layout):
    def saved(month):
        (folder := tmp_path / month).mkdir()
        for name, text in LAYOUTS[layout][0].items():
            text = text.replace("2024-01", f"2024-{month}").replace(",60,", f",{60 + int(month)},")
            (folder / f"{name}.csv").write_text(with_column(text, "HIV status", SECRET + month))
        return [folder]

    first, root = import_dataset(owner(), saved("01"), "clinic"), owner().workspace.root
    second = update_dataset(owner(), saved("02"), "clinic", answers=Answers({"HIV status": "ignore"})).dataset
    assert holding(first.folder) and not holding(second.folder)
    update_dataset(owner(), saved("03"), "clinic")
    assert not holding(root, SECRET + "02") and not holding(root, SECRET + "03")


def test_the_report_says_that_earlier_versions_still_have_it(tmp_path):
    series, files = Series(tmp_path), {"list": "age,egfr,HIV status\n60,30,x\n"}
    series.take(files)
    notes = [series.take(files, roles={"HIV status": "ignore"}).notes for _ in range(2)]
    assert ["Earlier versions still hold" in each for each in notes] == [True, False]


def test_an_ignored_status_withdraws_no_row(imported):
    labs = with_column(LABS, "HIV status", "ruled out")
    assert imported(PATIENTS, labs, roles={"HIV status": "ignore"}).events("value") == [(30,)]


def test_a_fhir_element_cannot_be_left_out_and_says_so(imported):
    with pytest.raises(Refused, match="FHIR layout fixes the role"):
        imported('{"resourceType": "Patient", "id": "p"}\n', roles={"Patient.birthDate": "ignore"})

from datetime import date

import pandas as pd
import pytest

from ckd_core.ingest.importing import import_files
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.records.dataset import Dataset
from tests.ingest.conftest import Imported
from tests.ingest.same_population import assert_same_cohort_and_risks, patients_with, record_tables

BORN = [(1, None, "GENDER//F"), (1, "1950-03-04", "MEDS_BIRTH")]
DAY = "2020-02-01"


def shard(path, rows, subject="subject_id"):
    table = pd.DataFrame([(*row, None, None)[:5] for row in rows])
    table.columns = [subject, "time", "code", "numeric_value", "text_value"]
    table["time"] = pd.to_datetime(table["time"], format="ISO8601")
    path.parent.mkdir(parents=True, exist_ok=True)
    table.astype({"numeric_value": "float32", "text_value": "string"}).to_parquet(path)
    return path


def test_a_dataset_is_read_from_its_shards_and_code_metadata(tmp_path, imported):
    first = [(1, DAY, "DX//17"), (1, DAY, "LAB//A7//mg/dL", 1.1), (1, DAY, "LAB//51082//mg/dL", 20)]
    shard(tmp_path / "data/train/0.parquet", [*BORN, *first, (1, DAY, "LOINC/33914-3", None, ">60")])
    second = [(2, DAY, "ICD9CM/585.6"), (2, DAY, "SNOMED/302497006"), (2, DAY, "PROCEDURE//ICD//9//3995")]
    shard(tmp_path / "data/held_out/0.parquet", [*second, (2, DAY, "DRG//HCFA//988")])
    (tmp_path / "metadata").mkdir()
    codes = [("DX//17", "CKD 4", ["X/1", "ICD10CM/N18.4"]), ("LAB//A7//mg/dL", None, ["LOINC/2160-0"])]
    codes += [("LAB//51082//mg/dL", "Creatinine", None)]
    pd.DataFrame(codes, columns=["code", "description", "parent_codes"]).to_parquet(tmp_path / "metadata/codes.parquet")
    pd.DataFrame({"subject_id": [1], "split": ["train"]}).to_parquet(tmp_path / "metadata/subject_splits.parquet")
    (tmp_path / "metadata/dataset.json").write_text('{"dataset_name": "test", "meds_version": "0.3.3"}')
    result = imported(tmp_path)
    assert result.query("SELECT patient_id, birth_date, male FROM patients") == [
        ("1", date(1950, 3, 4), 0),
        ("2", None, None),
    ]
    assert sorted(result.query("SELECT kind, system, code FROM events WHERE kind <> 'lab'")) == [
        ("diagnosis", "ICD10CM", "N184"),
        ("diagnosis", "ICD9CM", "5856"),
        ("procedure", "ICD9PROC", "3995"),
        ("procedure", "SNOMED", "302497006"),
    ]
    assert result.query("SELECT measure, value, bound FROM measurements") == [
        ("creatinine_mg_dl", 1.1, 0),
        ("egfr", 60, 1),
    ]
    assert result.set_aside == [(4, "", "2", "Has no value or known code")]


def test_mimics_pairs_of_rows_make_stays_and_orders(tmp_path, imported):
    rows = [
        (1, "2020-01-31 20:00", "ED_REGISTRATION"),
        (1, "2020-01-31 21:00", "LAB//50912//mg/dL", 3),
        (1, "2020-02-01 01:00", "ED_OUT"),
        (1, "2020-02-01 01:00", "HOSPITAL_ADMISSION//URGENT//UNK"),
        (1, "2020-02-01 09:00", "MEDICATION//START//Lisinopril"),
        (1, "2020-02-02 09:00", "MEDICATION//Ibuprofen//Not Given"),
        (1, "2020-02-03 09:00", "MEDICATION//STOP//Lisinopril"),
        (1, "2020-02-05 12:00", "HOSPITAL_DISCHARGE//HOME"),
        (1, "2020-03-01", "Blood Pressure", None, "138/86"),
        (1, "2020-03-01", "Weight (Lbs)", None, "200"),
    ]
    result = imported(shard(tmp_path / "0.parquet", BORN + rows, "patient_id"))
    visits = result.query("SELECT setting, day(date), day(end_date) FROM events WHERE kind = 'encounter'")
    assert visits == [("emergency", 31, 1), ("inpatient", 1, 5)]
    assert result.query("SELECT name, value FROM events WHERE kind = 'medication'") == [("Lisinopril", 3)]
    assert result.query("SELECT measure, round(value), inpatient FROM measurements WHERE source = 'measured'") == [
        ("creatinine_mg_dl", 3, True),
        ("diastolic_bp", 86, False),
        ("systolic_bp", 138, False),
        ("weight_kg", 91, False),
    ]
    assert [row[-1] for row in result.set_aside] == ["Records no dose given", "Marks the end of a drug order"]


def test_an_update_adds_to_the_subjects_already_there(tmp_path, tmp_path_factory, imported):
    first = imported(shard(tmp_path / "0.parquet", [*BORN, (1, DAY, "ICD10CM/N18.4")]))
    later = shard(tmp_path / "1.parquet", [(1, DAY, "ICD10CM/N18.4"), (1, "2021-01-01", "ICD10CM/N18.6")])
    folder = tmp_path_factory.mktemp("update")
    result = Imported(Dataset(folder), import_files([later], NO_ANSWERS, folder, earlier=first.dataset))
    assert result.query("SELECT birth_date FROM patients") == [(date(1950, 3, 4),)]
    assert result.events("code") == [("N184",), ("N186",)] and result.report.rows_set_aside == 1


@pytest.mark.full
def test_the_mimic_demo_has_its_published_counts(shared, imported):
    result = imported(shared("data/mimic-iv-demo-meds"))
    assert (result.report.patients, patients_with(result, "ckd"), patients_with(result, "esrd")) == (100, 26, 4)
    counts = "SELECT count(*) FILTER (kind = 'diagnosis'), count(*) FILTER (code = 'INPATIENT') FROM events"
    assert result.query(counts) == [(4506, 275)]


def write_meds(tables, folder):
    def rows(table, code, time="date", **columns):
        return pd.DataFrame({"subject_id": table["patient_id"], "time": table.get(time), "code": code, **columns})

    def coded(table):
        return table["system"].replace("CPT", "CPT4") + "/" + table["code"]

    people, visits, spans, drugs, labs = (
        tables[n] for n in ("patients", "encounters", "enrollment", "medications", "labs")
    )
    last_dose = pd.to_datetime(drugs["date"]) + pd.to_timedelta(drugs["days_supply"].astype(int) - 1, "D")
    kinds = visits["type"].replace({"inpatient": "IP", "emergency": "ER", "outpatient": "OP"})
    events = pd.concat(
        [
            rows(people, "GENDER//" + people["sex"], None),
            rows(people, "RACE//" + people["race"], None),
            rows(people, "MEDS_BIRTH", "birth_date"),
            rows(people.dropna(subset="death_date"), "MEDS_DEATH", "death_date"),
            rows(spans, "ENROLLMENT", "start_date", end=spans["end_date"]),
            rows(visits, "Visit/" + kinds, end=visits["end_date"], visit_id=visits["encounter_id"]),
            *(
                rows(tables[n], coded(tables[n]), visit_id=tables[n]["encounter_id"])
                for n in ("diagnoses", "procedures")
            ),
            rows(drugs, coded(drugs), end=last_dose.astype(str)),
            rows(labs, "LOINC/" + labs["code"], numeric_value=labs["value"].astype(float), unit=labs["unit"]),
        ]
    ).astype({"subject_id": int, "time": "datetime64[us]", "end": "datetime64[us]", "numeric_value": "float32"})
    events = events.sort_values(["subject_id", "time"], na_position="first", ignore_index=True)
    for number, part in events.groupby(events["subject_id"] % 3):
        part.to_parquet(folder / f"{number}.parquet", index=False)


@pytest.mark.full
def test_a_population_gives_the_cohort_and_risks_of_its_record_tables(tmp_path, tmp_path_factory):
    write_meds(record_tables(tmp_path_factory), tmp_path)
    assert_same_cohort_and_risks(tmp_path_factory, [tmp_path], "meds")

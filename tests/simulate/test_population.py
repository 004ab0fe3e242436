import pandas as pd
import pytest

from ckd_core.errors import Refused
from ckd_core.simulate.population import write_population

HEADERS = {
    "patients": "patient_id birth_date sex death_date name race provider clinic region deprivation_index",
    "diagnoses": "patient_id date code system encounter_id position",
    "procedures": "patient_id date code system encounter_id position",
    "medications": "patient_id date code system name days_supply cost",
    "labs": "patient_id date code name value unit abnormal",
    "encounters": "patient_id encounter_id date end_date type cost",
    "enrollment": "patient_id start_date end_date",
}
DATED = ["diagnoses", "procedures", "medications", "labs", "encounters"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("patients", [1, 2, 40])
@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_even_a_tiny_population_has_every_table_and_header(tmp_path, patients, file_format):
    folder = tmp_path / "records"
    write_population(folder, patients, file_format=file_format, truth=tmp_path / "truth")
    read = pd.read_csv if file_format == "csv" else pd.read_parquet
    assert {path.stem: " ".join(read(path).columns) for path in folder.iterdir()} == HEADERS
    assert len(read(folder / f"patients.{file_format}")) == patients


def test_a_lone_patient_with_no_events_is_written(tmp_path):
    sizes = []
    for seed in range(40):
        write_population(tmp_path / str(seed), 1, seed, file_format="parquet")
        sizes.append(len(pd.read_parquet(tmp_path / str(seed) / "encounters.parquet")))
    assert 0 in sizes


def test_the_seed_alone_decides_the_records(tmp_path):
    write_population(tmp_path / "plain", 5_050, seed=3)
    write_population(tmp_path / "with-truth", 5_050, seed=3, truth=tmp_path / "truth")
    write_population(tmp_path / "other", 5_050, seed=4)
    plain, other = contents(tmp_path / "plain"), contents(tmp_path / "other")
    assert plain == contents(tmp_path / "with-truth")
    assert all(plain[name] != other[name] for name in plain)


def test_existing_records_are_never_replaced(tmp_path):
    (tmp_path / "labs.csv").write_text("real")
    with pytest.raises(Refused, match=r"labs\.csv already exists"):
        write_population(tmp_path, 10)
    assert contents(tmp_path) == {"labs.csv": b"real"}


def test_an_interrupted_run_leaves_no_file(tmp_path):
    def cancel(fraction, step):
        if fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_population(tmp_path, 5_001, progress=cancel)
    assert not list(tmp_path.iterdir())


def test_impossible_requests_are_refused_with_the_cause(tmp_path):
    with pytest.raises(Refused, match="at least one patient"):
        write_population(tmp_path, 0)
    with pytest.raises(Refused, match="seed"):
        write_population(tmp_path, 10, seed=-1)
    with pytest.raises(Refused, match="outside"):
        write_population(tmp_path, 10, truth=tmp_path / "truth")
    (tmp_path / "file").touch()
    with pytest.raises(Refused, match="could not be written"):
        write_population(tmp_path / "file", 10)


def test_ids_are_unique_across_batches(query):
    assert query("SELECT DISTINCT patient_id FROM patients").size == 20_000
    assert query("SELECT encounter_id FROM encounters").encounter_id.is_unique


@pytest.mark.parametrize("table", DATED)
def test_no_record_falls_outside_enrolment_or_after_death(query, table):
    last = f"{table}.end_date" if table == "encounters" else "date"
    assert query(f"""
        FROM {table} LEFT JOIN enrollment USING (patient_id) LEFT JOIN patients USING (patient_id)
        WHERE start_date IS NULL OR date < start_date OR {last} > enrollment.end_date OR {last} > death_date
    """).empty


@pytest.mark.parametrize("table", ["diagnoses", "procedures"])
def test_codes_belong_to_an_encounter_and_to_the_icd_of_their_day(query, table):
    assert query(f"FROM {table} ANTI JOIN encounters USING (patient_id, encounter_id, date)").empty
    assert query(f"FROM {table} WHERE system <> 'CPT' AND (date < '2015-10-01') <> (system ^@ 'ICD9')").empty


def test_stage_3_is_split_from_october_2020(query):
    eras = query("SELECT DISTINCT code, date >= '2020-10-01' AS late FROM diagnoses WHERE code ^@ 'N183'")
    assert sorted(eras.to_numpy().tolist()) == [
        ["N183", False],
        ["N1830", True],
        ["N1831", True],
        ["N1832", True],
    ]


@pytest.mark.parametrize("table", DATED)
def test_the_last_two_months_are_thin(query, table):
    months = query(f"SELECT month(date), count(*) AS n FROM {table} WHERE year(date) = 2022 GROUP BY 1 ORDER BY 1")
    shares = months.n / months.n[:10].mean()
    assert shares[:10].min() > 0.8
    assert shares[11] < shares[10] < 0.65


def test_the_sick_have_far_more_events_than_the_well(query):
    events = " UNION ALL ".join(f"SELECT patient_id, date FROM {table}" for table in DATED)
    assert 40 < query(f"SELECT count(*) / 20000 FROM ({events})").iloc[0, 0] < 100
    yearly = query(f"""
        SELECT egfr < 45 AS sick, count(events.date) / count(DISTINCT patient_id) AS n
        FROM risks LEFT JOIN (FROM ({events}) WHERE year(date) = 2017) events USING (patient_id)
        WHERE year(risks.date) = 2016 GROUP BY 1 ORDER BY 1
    """)
    assert yearly.n[1] > 2.5 * yearly.n[0]


def test_ckd_is_coded_late_or_never(query):
    coded = query("SELECT avg((ckd_code_1y IS NULL)::INT) FROM risks WHERE egfr BETWEEN 45 AND 59").iloc[0, 0]
    assert 0.1 < coded < 0.5


def test_acute_dialysis_occurs_without_kidney_failure_and_maintenance_only_after_it(query):
    acute = query("""
        SELECT kidney_failure.date IS NULL AS recovered FROM procedures JOIN kidney_failure USING (patient_id)
        WHERE code IN ('3995', '5A1D70Z')
    """)
    assert acute.recovered.sum() > 50
    assert query("""
        FROM procedures JOIN kidney_failure USING (patient_id) WHERE code IN ('90960', '5569', '0TY00Z0')
        AND (kidney_failure.date IS NULL OR procedures.date < kidney_failure.date)
    """).empty


def test_guideline_care_has_gaps(query):
    treated = query("""
        SELECT avg((patient_id IN (
            SELECT patient_id FROM medications WHERE code ^@ 'C09' AND year(date) = 2018
        ))::INT) FROM risks WHERE year(date) = 2018 AND acr_mg_g > 300
    """).iloc[0, 0]
    assert 0.35 < treated < 0.75

from datetime import date, timedelta

import pytest

from ckd_core.terminology.code_sets import code_set

FILES = {
    "patients": "Id,BIRTHDATE,DEATHDATE,SSN,FIRST,LAST,RACE,GENDER,STATE\n"
    "a,1950-02-03,,999-11-1111,First1,Last1,white,F,Ohio\n"
    "b,1940-01-01,2020-03-01,999-22-2222,First2,Last2,black,M,Ohio\n",
    "encounters": "Id,START,STOP,PATIENT,ORGANIZATION,PROVIDER,ENCOUNTERCLASS,CODE,DESCRIPTION,"
    "TOTAL_CLAIM_COST,REASONCODE\n"
    "e1,2020-01-01T23:00:00Z,2020-01-01T23:30:00Z,a,o,gp,wellness,1,Check,100.50,\n"
    "e2,2020-12-26T08:00:00Z,2020-12-26T09:00:00Z,a,o,kidney,ambulatory,1,Visit,80.00,\n"
    "e3,2020-01-01T08:00:00Z,2020-01-05T09:00:00Z,b,o,gp,inpatient,1,Stay,900.00,\n",
    "conditions": "START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION\n2020-01-01,,a,e1,433144002,CKD stage 3\n",
    "allergies": "START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION\n2020-01-01,,a,e1,91935009,Allergy to peanuts\n",
    "immunizations": "DATE,PATIENT,ENCOUNTER,CODE,DESCRIPTION,BASE_COST\n2020-01-01,a,e1,140,Influenza,136.00\n",
    "observations": "DATE,PATIENT,ENCOUNTER,CODE,DESCRIPTION,VALUE,UNITS,TYPE\n"
    "2020-01-01T23:00:00Z,a,e1,38483-4,Creatinine,1.4,mg/dL,numeric\n"
    "2020-01-01T23:00:00Z,a,e1,72166-2,Tobacco smoking status,Never smoker,,text\n",
    "medications": "START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION,BASE_COST,DISPENSES,TOTALCOST,REASONCODE\n"
    "2020-01-01T23:00:00Z,,a,e1,314076,lisinopril 10 MG Oral Tablet,10.00,4,40.00,\n"
    "2020-01-01T08:00:00Z,,b,e3,314076,lisinopril 10 MG Oral Tablet,10.00,1,10.00,\n"
    "2020-01-01T08:00:00Z,2020-01-11T08:00:00Z,b,e3,310965,Ibuprofen 200 MG Oral Tablet,1.00,10,10.00,\n",
    "providers": "Id,ORGANIZATION,NAME,GENDER,SPECIALITY\n"
    "gp,o,Provider 1,F,GENERAL PRACTICE\nkidney,o,Provider 2,M,NEPHROLOGY\n",
    "organizations": "Id,NAME,REVENUE,UTILIZATION\no,Clinic A,0.0,3\n",
}
START = date(2020, 1, 1)


@pytest.fixture
def export(tmp_path, imported):
    def run(files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        return imported(tmp_path)

    return run


def patients_with(result, name):
    found = result.query("SELECT DISTINCT patient_id, system, code FROM events WHERE kind = 'diagnosis'")
    return len({patient for patient, *term in found if code_set(name).contains("diagnosis", *term)})


def test_an_export_gives_its_records_and_a_running_course_lasts_to_the_end_of_them(export):
    result = export(FILES)
    assert result.report.rows_set_aside == 0
    assert result.query("SELECT patient_id, male, race, provider, clinic FROM patients") == [
        ("a", 0, "White", "Provider 1", "Clinic A"),
        ("b", 1, "Black", "Provider 1", "Clinic A"),
    ]
    assert result.query("SELECT setting, cost FROM events WHERE kind = 'encounter' ORDER BY encounter_id") == [
        ("outpatient", 100.5),
        ("nephrology", 80),
        ("inpatient", 900),
    ]
    coded = "SELECT system, code FROM events WHERE kind IN ('diagnosis', 'procedure')"
    assert result.query(coded) == [("SNOMED", "433144002")]
    assert result.query("SELECT value FROM measurements WHERE measure = 'creatinine_mg_dl'") == [(1.4,)]
    fills = "SELECT patient_id, date, value, cost FROM events WHERE kind = 'medication' ORDER BY ALL"
    assert result.query(fills) == [
        *[("a", START + timedelta(90 * fill), 90, 10) for fill in range(4)],
        ("b", START, 10, 10),
        ("b", START, 60, 10),
    ]
    assert "allergies.csv" in result.notes


def test_the_columns_of_the_first_version_are_read(export):
    coded = "PATIENT,ENCOUNTER,CODE,DESCRIPTION,REASONCODE,REASONDESCRIPTION"
    result = export(
        {
            "patients": FILES["patients"].replace("Id,", "ID,"),
            "encounters": "ID,DATE,PATIENT,CODE,DESCRIPTION,REASONCODE,REASONDESCRIPTION\ne1,2020-02-01,a,1,Visit,,\n",
            "procedures": f"DATE,{coded}\n2020-02-01,a,e1,265764009,Renal dialysis,,\n",
            "medications": f"START,STOP,{coded}\n2020-01-01,2020-01-15,a,e1,310965,Ibuprofen,,\n",
            "careplans": f"ID,START,STOP,{coded}\nc,2020-01-01,,a,e1,698360004,Plan,,\n",
        }
    )
    assert sorted(result.events("kind, code, value")) == [
        ("encounter", "OTHER", None),
        ("medication", "310965", 14),
        ("procedure", "265764009", None),
    ]


def test_the_small_public_export_imports_as_it_is(shared, imported):
    result = imported(shared("data/synthea-csv-small"))
    read = {file.name.partition(".")[0]: file.rows_read for file in result.report.files}
    assert read == {
        "patients": 27,
        "encounters": 604,
        "conditions": 438,
        "medications": 663,
        "procedures": 249,
        "observations": 990,
    }
    assert patients_with(result, "ckd") == 0
    assert result.query("SELECT count(*) FROM events WHERE code IN ('2160-0', '38483-4')") == [(10,)]
    assert result.query("SELECT count(*) FROM events WHERE code = '33914-3'") == [(3,)]


@pytest.mark.full
def test_two_states_in_csv_and_fhir_count_each_record_once(shared, imported):
    result = imported(shared("data/synthea-200"))
    assert result.report.patients == 200
    stages = {"431855005": 32, "431856006": 29, "433144002": 13, "431857002": 7, "46177005": 2}
    counts = dict(result.query("SELECT code, count(DISTINCT person) FROM events WHERE kind = 'diagnosis' GROUP BY 1"))
    assert {code: counts[code] for code in stages} == stages
    assert result.query(f"SELECT count(DISTINCT person) FROM events WHERE code IN {tuple(stages)}") == [(36,)]
    assert result.query("SELECT DISTINCT kind FROM events WHERE source_file LIKE '%.json.gz'") == [("lab",)]
    assert result.query("SELECT count(*) FROM events WHERE code IN ('2160-0', '38483-4')") == [(222,)]

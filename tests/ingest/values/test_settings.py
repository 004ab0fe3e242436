import pytest

PLACES = {
    "inpatient": ["Ward 7", "Renal ward", "ICU", "HDU", "Inpatient dialysis", "Ward 5 General Surgery", "AMU"],
    "emergency": ["A&E", "ED Majors", "Accident and Emergency"],
    "dialysis": ["Haemodialysis Unit", "PD unit", "Renal dialysis satellite", "Home HD"],
    "nephrology": ["Renal clinic", "Nephrology OPD", "Pre-dialysis clinic"],
    "outpatient": ["GP", "Outpatients", "Woodward Surgery", "Ward Street Surgery", "Dr Ward", "Pre-admission clinic"],
    None: ["Woodward", "Edward Street", "Vascular Surgery"],
}
PATIENTS = "patient_id,birth_date,sex\nA,1950-01-01,F\n"


@pytest.mark.parametrize("is_dump", [True, False], ids=["dump", "labs-table"])
def test_a_results_location_is_its_setting(imported, is_dump):
    expected = [(place, setting) for setting, places in PLACES.items() for place in places]
    headers, cells = (",DOB,Sex", ",1950-01-01,F") if is_dump else ("", "")
    table = f"patient_id,date,Requesting Location,test,result{headers}\n" + "".join(
        f"A,2024-01-{day:02},{place},Potassium,4.5{cells}\n" for day, (place, _) in enumerate(expected, start=1)
    )
    result = imported(table) if is_dump else imported(PATIENTS, table)
    assert [(place, read) for (place, _), (read,) in zip(expected, result.events("setting"), strict=True)] == expected
    assert result.query("SELECT count(*) FROM measurements WHERE inpatient") == [(10,)]
    assert "read as dialysis care: Haemodialysis Unit" in result.notes


def test_a_patient_class_and_a_ward_are_read_together(imported):
    labs = (
        "patient_id,date,name,value,Patient class,Ward\nA,2024-01-01,K,4,Outpatient,Dialysis unit\n"
        "A,2024-01-02,K,4,Inpatient,Dialysis unit\nA,2024-01-03,K,4,,7B\nA,2024-01-04,K,4,O,\n"
    )
    assert imported(PATIENTS, labs).events("setting") == [
        ("dialysis",),
        ("inpatient",),
        ("inpatient",),
        ("outpatient",),
    ]


def test_an_encounter_for_dialysis_has_that_setting(imported):
    visits = "patient_id,encounter_id,date,type\nA,1,2024-01-01,Outpatient haemodialysis\nA,2,2024-01-02,Predialysis\n"
    assert imported(PATIENTS, visits).events("setting") == [("dialysis",), ("nephrology",)]

"""Which drugs count as taken, from each kind of file and through updates."""

from datetime import date

import pytest

from ckd_core.errors import Refused
from ckd_core.ingest.importing import import_files
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.records.dataset import Dataset
from tests.cohorts.test_drugs import taken
from tests.ingest.formats.test_fhir import PATIENT, encounter, ndjson, record

DUMP = "NHS Number,DOB,Sex,Collection Date,Test,Result,Units\n" + "".join(
    f"{patient},1950-01-01,F,2024-{month:02}-28,Creatinine,{90 + month},umol/L\n"
    for patient in "AB"
    for month in range(1, 7)
)
JULY = "patient_id,date,name,value,unit\nA,2024-07-28,Creatinine,99,umol/L\nB,2024-07-28,Creatinine,99,umol/L\n"
VISIT = encounter("e", "2024-06-28", "2024-06-28")
FHIR = ndjson(PATIENT, VISIT)


def takers(dataset, on=None):
    return {patient for patient, _ in taken(dataset, on, ramipril=90)}


@pytest.fixture
def updated(saved, tmp_path_factory):
    def update(earlier, *contents):
        folder = tmp_path_factory.mktemp("version")
        import_files(saved(*contents), NO_ANSWERS, folder, earlier=earlier)
        return Dataset(folder)

    return update


@pytest.mark.parametrize(
    ("header", "rows", "is_taken"),
    [
        ("Issue Date", ["5mg,2024-06-01"], True),
        ("Date Prescribed", ["5mg,2023-06-01"], False),
        ("Start Date,Last Issued", ["5mg,2015-06-01,2024-06-01"], True),
        ("date,status", ["5mg,2015-06-01,Active"], True),
        *[("date,status", [f"5mg,2024-06-01,{s}"], False) for s in ("Stopped", "on-hold", "Cancelled", "D/C")],
        ("date,status", ["5mg,2024-06-01,Completed"], True),
        ("date,Active", ["5mg,2024-06-01,No"], False),
        ("date,Discontinued", ["5mg,2024-06-01,Y"], False),
        ("date,Discontinued", ["5mg,2024-06-01,N"], True),
        ("date,Discontinued", ["5mg,2024-06-01,2024-06-20"], False),
        ("start_date,end_date", ["5mg,2015-06-01,"], True),
        ("start_date,end_date", ["5mg,2015-06-01,2024-06-20"], False),
        ("start_date,end_date", ["5mg,2015-06-01,2024-12-20"], True),
        ("date,end_date,status", ["5mg,2024-06-01,2024-12-20,stopped"], False),
        ("date,end_date,days_supply", ["5mg,2024-05-01,2024-05-28,28"], True),
        ("date,stop_date,days_supply", ["5mg,2024-05-01,2024-05-28,28"], False),
        ("date,stop_date", ["5mg,2024-06-01,", "5mg,,2024-06-10"], False),
        ("date,status", ["5mg,2024-06-01,", "5 mg capsules,2024-06-10,stopped"], False),
        ("date,status", ["5mg,2024-01-01,active", ",2024-06-10,stopped"], False),
        ("date,status", ["5mg,2024-05-01,stopped", "5mg,2024-06-10,"], True),
        ("date,status", ["10mg,2024-06-01,", "5mg,2024-06-10,stopped"], True),
        ("date,status", ["10mg,2020-06-01,active", "5mg,2024-06-10,stopped"], True),
        ("date,stop_date", ["5mg,2024-01-01,2024-06-10", "5mg,2024-06-10,"], True),
        ("date,stop_date", ["5mg,2024-02-01,", "10mg,2024-04-01,2024-06-10"], False),
    ],
)
def test_a_table_of_medications_says_what_is_taken(imported, header, rows, is_taken):
    table = f"NHS Number,Drug,{header}\n" + "".join(f"A,Ramipril {row}\n" for row in rows)
    assert takers(imported(DUMP, table).dataset) == ({"A"} if is_taken else set())


def test_a_drug_was_taken_until_its_stop_and_its_supply_is_stored_as_given(imported):
    result = imported(DUMP, "NHS Number,Drug,date,stop_date,days_supply\nA,Ramipril,2024-03-01,2024-03-20,56\n")
    assert [takers(result.dataset, date(2024, 3, day)) for day in (19, 20)] == [{"A"}, set()]
    assert result.query("SELECT value, end_date FROM events WHERE kind = 'medication'") == [(56, None)]


def test_an_update_stops_and_resumes_a_prescription(imported, updated):
    row = "NHS Number,Drug,date,status\nA,Ramipril,2024-06-01,{}\n".format
    first = imported(DUMP, row("active")).dataset
    stopped = updated(first, row("stopped"))
    later = updated(stopped, JULY)
    resumed = updated(later, row("active"))
    assert [takers(each) for each in (first, stopped, later, resumed)] == [{"A"}, set(), set(), {"A"}]
    assert resumed.contents.kinds["medication"] == 1
    assert takers(imported(DUMP, row("active"), row("stopped"), row("active")).dataset) == {"A"}


def test_an_undated_list_is_current_on_the_last_day_and_unknown_before(imported):
    alone = imported(DUMP).dataset.contents
    result = imported(DUMP, "NHS Number,DOB,Medication,Status\nA,1950-01-01,Ramipril,\nB,1950-01-01,Ramipril,Past\n")
    held = result.dataset.contents
    assert (takers(result.dataset), takers(result.dataset, date(2024, 6, 27))) == ({"A"}, set())
    assert (held.monthly, held.complete_through) == (alone.monthly, alone.complete_through)
    assert "diabetes" in held.unrecorded
    assert "read as the drugs taken on the extract's last day" in result.notes


def test_a_list_stays_current_until_a_stop_or_another_list(imported, updated):
    first = imported(DUMP, "NHS Number,Drug\nA,Ramipril 5mg\n").dataset
    july = updated(first, JULY)
    assert takers(july, date(2026, 1, 1)) == {"A"}
    assert takers(updated(july, "NHS Number,Drug,date,status\nA,Ramipril,2024-07-02,stopped\n")) == set()
    replaced = updated(july, "NHS Number,Drug\nB,Ramipril 5mg\n")
    assert takers(replaced) == {"B"}
    assert replaced.contents.unrecorded == first.contents.unrecorded


def test_prescriptions_with_dates_under_an_unknown_header_are_not_taken_for_a_list(imported):
    table = "NHS Number,Drug,Signed\nA,Ramipril,2015-01-01\n"
    with pytest.raises(Refused, match=r'"Signed".*holds dates'):
        imported(DUMP, table)
    assert takers(imported(DUMP, table, roles={"Signed": "date"}).dataset) == set()


def order(status, day="2024-06-01", **fields):
    drug = {"medicationCodeableConcept": {"text": "Ramipril 5 mg capsule"}}
    return record("MedicationRequest", status=status, authoredOn=day, **drug | fields)


def statement(status, **fields):
    return record("MedicationStatement", status=status, medicationCodeableConcept={"text": "Ramipril"}, **fields)


def until(end):
    return {"dosageInstruction": [{"timing": {"repeat": {"boundsPeriod": {"end": end}}}}]}


MONTH = {"dispenseRequest": {"expectedSupplyDuration": {"value": 28, "code": "d"}}}


@pytest.mark.parametrize(
    ("resources", "is_taken"),
    [
        *[([order(status, **MONTH)], False) for status in ("stopped", "on-hold", "cancelled")],
        ([order("active", "2015-01-01", **MONTH)], True),
        ([order("active", None)], True),
        ([order("completed", **MONTH)], True),
        ([order("completed", **until("2024-06-20"))], False),
        ([order("completed", dispenseRequest={"validityPeriod": {"end": "2024-06-20"}})], False),
        ([order("completed", "2024-05-01"), order("stopped")], False),
        ([order("stopped", "2024-05-01"), order("active")], True),
        ([order("active", "2020-01-01"), order("completed", **until("2024-06-05"))], True),
        ([order("active", "2020-01-01"), order("cancelled")], True),
        ([statement("active", effectivePeriod={"start": "2015-01-01"})], True),
        ([statement("completed", effectivePeriod={"start": "2024-05-01", "end": "2024-06-20"})], False),
        ([order("active"), statement("not-taken", dateAsserted="2024-06-20")], False),
        ([order("active"), statement("stopped", effectivePeriod={"start": "2024-06-01", "end": "2024-06-20"})], False),
    ],
)
def test_fhir_says_what_is_taken(imported, resources, is_taken):
    assert takers(imported(FHIR + ndjson(*resources)).dataset) == ({"p"} if is_taken else set())


def test_a_fhir_order_that_is_sent_again_as_stopped_is_stopped(imported, updated):
    first = imported(FHIR + ndjson(order("active", id="rx"))).dataset
    assert (takers(first), takers(updated(first, ndjson(order("stopped", id="rx"))))) == ({"p"}, set())


def test_an_omop_end_is_a_stop_unless_it_was_worked_out_from_the_supply(imported):
    people = "person_id,gender_concept_id,year_of_birth\n" + "".join(f"{n},8532,1950\n" for n in range(1, 7))
    drugs = (
        "person_id,drug_exposure_start_date,drug_exposure_end_date,days_supply,stop_reason,drug_source_value\n"
        "1,2024-05-01,2024-05-28,28,,ramipril\n2,2024-05-01,2024-05-10,28,,ramipril\n"
        "3,2024-05-01,2024-05-28,28,cough,ramipril\n4,2020-05-01,2024-05-28,,,ramipril\n"
        "5,2024-05-01,2024-05-30,,,ramipril\n6,2024-06-28,2024-06-28,,,ramipril\n"
    )
    assert takers(imported(people, drugs).dataset, date(2024, 6, 28)) == {"1", "5", "6"}


def test_a_synthea_course_is_taken_until_it_stops_even_in_a_later_extract(imported, updated):
    people = "Id,BIRTHDATE,DEATHDATE,SSN,FIRST,LAST,RACE,GENDER\nA,1950-01-01,,,,,,F\nB,1950-01-01,,,,,,F\n"
    visit = "Id,START,PATIENT,CODE,DESCRIPTION,REASONCODE\ne,2024-06-28,A,1,Visit,\n"
    course = "START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION,DISPENSES\n2023-01-01,{},{},,1,ramipril,18\n".format
    first = imported(people, visit, course("", "A"), course("2024-06-20", "B")).dataset
    assert takers(first) == {"A"}
    assert takers(updated(first, people, visit, course("2024-06-25", "A"))) == set()


def test_the_orders_of_a_stay_in_mimic_end_with_it(imported):
    people = "subject_id,gender,anchor_age,anchor_year\n1,F,70,2150\n"
    orders = "subject_id,starttime,stoptime,drug,ndc\n1,2150-03-01 10:00:00,2150-03-05 10:00:00,Ramipril,0\n"
    dataset = imported(people, orders).dataset
    assert [takers(dataset, date(2150, 3, day)) for day in (4, 6)] == [{"1"}, set()]

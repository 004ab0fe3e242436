"""Updates equal one import, whatever their order."""

import itertools
import random
from datetime import date, timedelta

import pandas as pd
import pytest

from ckd_core.ingest.extracts import patient_changes
from ckd_core.ingest.finishing import splicing, timeline
from ckd_core.ingest.importing import finish_again, import_files
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.ingest.report import read_report, read_set_aside
from ckd_core.records.dataset import Dataset

HEADERS = {
    "patients": "patient_id,birth_date,sex,death_date,clinic,insurer",
    "deaths": "patient_id,date of death",
    "labs": "patient_id,date,name,value,unit",
    "diagnoses": "patient_id,date,code",
    "medications": "patient_id,date,name,status,stop_date",
    "current_drugs": "patient_id,drug",
    "encounters": "patient_id,encounter_id,date,end_date,type,cost",
    "enrollment": "patient_id,start_date,end_date",
}
A = "A,1950-06-01,F,,North,Acme"


@pytest.fixture
def extract(tmp_path):
    numbers = itertools.count()

    def write(**tables):
        (folder := tmp_path / f"extract{next(numbers)}").mkdir()
        for name, rows in tables.items():
            if rows:
                (folder / f"{name}.csv").write_text("\n".join([HEADERS[name], *rows]) + "\n")
        return folder

    return write


@pytest.fixture
def load(tmp_path):
    """Each step is the folder, or the folders, of one import."""
    numbers = itertools.count()

    def in_turn(*steps):
        dataset = None
        for step in steps:
            (folder := tmp_path / f"version{next(numbers)}").mkdir()
            import_files(step if isinstance(step, list) else [step], NO_ANSWERS, folder, earlier=dataset)
            dataset = Dataset(folder)
        return dataset

    return in_turn


def egfr(day, value, patient="A"):
    return f"{patient},{day},eGFR,{value},mL/min/1.73m2"


def egfrs(dataset):
    return list(pd.read_parquet(dataset.measurements_path)["value"])


def assert_same_tables(one, other):
    for name in ("patients", "measurements", "terms", "events", "identity"):
        stored = [pd.read_parquet(each.folder / f"{name}.parquet") for each in (one, other)]
        if name == "events":
            for rows in stored:
                assert rows.equals(rows.sort_values(["kind", "person", "date"], kind="stable"))
        if one.has_base and name in ("events", "measurements"):
            order = "ALL" if name == "events" else "person, date, measure, inpatient"
            stored = [each.connect().sql(f"FROM {name} ORDER BY {order}").df() for each in (one, other)]
        if name == "events":
            stored = [rows.drop(columns=["source_file", "source_row"]).astype(str) for rows in stored]
            stored = [rows.sort_values(list(rows), ignore_index=True) for rows in stored]
        pd.testing.assert_frame_equal(*stored, obj=name)


def months_of(seed):
    """Four extracts that overlap, and disagree on all but results. Some patients are listed late, or with slips."""
    draw, patients, sent = random.Random(seed), [f"P{number}" for number in range(14)], []
    for month in range(1, 5):
        end = date(2024, month, 28)
        days = [end - timedelta(offset) for offset in range(27)]
        tables = {name: [] for name in HEADERS}
        for patient in ["P0", *draw.sample(patients[1:], 6)]:
            born = "1950-06-01" if patient == "P0" else draw.choice(["1950-06-01"] * 4 + ["2024-02-10", ""])
            died = "" if patient == "P0" else draw.choice([""] * 4 + ["2024-01-15", "2024-03-10"])
            details = draw.choice("FFFM"), died, draw.choice(["North", "South", ""]), draw.choice(["Acme", "7", ""])
            tables["patients"].append(",".join([patient, born, *details]))
        tables["labs"].append(egfr(end, 50 + month, "P0"))
        for patient in draw.sample(patients[1:], 5):
            first, second, third = draw.sample(days, 3)
            tables["labs"] += [
                egfr(first, draw.randint(10, 90), patient),
                f"{patient},{second},Creatinine,{month}.1,mg/dL",
            ]
            tables["diagnoses"].append(f"{patient},{third},{draw.choice(['N18.3', 'E11.9', 'I10', 'I50.9'])}")
            stop = draw.choice(["", "", "2024-02-20"])
            tables["medications"].append(f"{patient},2023-11-01,Ramipril,{'stopped' if stop else 'active'},{stop}")
            tables["encounters"].append(
                f"{patient},V,2023-12-01,2023-12-0{draw.randint(2, 3)},inpatient,{draw.randint(8, 9)}"
            )
            tables["enrollment"].append(
                f"{patient},{draw.choice([2015, 2020])}-01-01,{draw.choice(['', '2023-06-30'])}"
            )
            if month % 2:
                tables["current_drugs"].append(f"{patient},{draw.choice(['Metformin', 'Naproxen'])}")
        for name in ("labs", "diagnoses"):
            tables[name] += [row for earlier in sent for row in earlier[name] if draw.random() < 0.2]
        sent.append(tables)
    return sent


@pytest.mark.parametrize("seed", range(6))
def test_extracts_in_any_order_give_what_one_import_of_them_does(extract, load, tmp_path, monkeypatch, seed):
    folders = [extract(**tables) for tables in months_of(seed)]
    together = load(folders)
    spliced, find = [], splicing.find_touched
    monkeypatch.setattr(splicing, "find_touched", lambda ledger: (spliced.append(ledger), find(ledger)))
    updated = load(*random.Random(seed).sample(folders, 4))
    assert len(spliced) == 3
    assert_same_tables(updated, together)
    assert updated.contents == together.contents
    (again := tmp_path / "again").mkdir()
    finish_again(updated, again)
    assert_same_tables(Dataset(again), together)


def test_events_sorted_in_pieces_are_stored_as_if_sorted_at_once(extract, load, monkeypatch):
    folders = [extract(**tables) for tables in months_of(0)[:2]]
    at_once = [load(folders), load(*folders)]
    assert max(at_once[0].contents.kinds.values()) > 4
    monkeypatch.setattr(timeline, "SORTED_AT_ONCE", 4)
    for whole, in_pieces in zip(at_once, [load(folders), load(*folders)], strict=True):
        pd.testing.assert_frame_equal(pd.read_parquet(in_pieces.events_path), pd.read_parquet(whole.events_path))


@pytest.mark.parametrize("seed", range(3))
def test_versions_that_link_to_a_base_give_what_one_import_does(extract, load, monkeypatch, seed):
    """The quiet patients' ids and codes sort among the others', so that both are numbered anew."""
    monkeypatch.setattr(splicing, "LEAST_LINKED_EVENTS", 0)
    monkeypatch.setattr(splicing, "LEAST_LINKED_SHARE", 0.5)
    quiet = [f"P{number}q" for number in range(20)]

    def of_the_quiet(who, day):
        return extract(
            patients=[f"{each}{A[1:]}" for each in who],
            labs=[egfr(day, 30 + at, each) for at, each in enumerate(who)],
            diagnoses=[f"{each},{day},M10.9" for each in who],
        )

    steps = [of_the_quiet(quiet, "2023-12-05"), *(extract(**tables) for tables in months_of(seed)[:3])]
    linked, first = load(*steps), load(steps[0])
    assert linked.path_of("base_events").read_bytes() == first.events_path.read_bytes()
    assert linked.path_of("base_events").stat().st_nlink == 4
    assert not set(pd.read_parquet(linked.events_path)["patient_id"]) & set(quiet)
    assert_same_tables(linked, together := load(steps))
    assert linked.contents == together.contents
    most = of_the_quiet(quiet[:12], "2024-04-05")
    (folder := linked.folder.with_name("folded")).mkdir()
    import_files([most], NO_ANSWERS, folder, earlier=linked)
    assert not Dataset(folder).has_base
    assert_same_tables(Dataset(folder), load([*steps, most]))


def test_a_version_tells_whose_rows_differ_from_the_one_before(extract, load):
    first = extract(patients=[f"{each}{A[1:]}" for each in "ACDE"], labs=[egfr("2024-01-05", 50)])
    assert patient_changes(load(first)) is None
    result = extract(labs=[egfr("2024-02-05", 40, "C")])
    changes = patient_changes(load(first, result))
    assert (list(changes.persons), list(changes.earlier_person)) == ([1], [0, -1, 2, 3])
    newcomer_and_move = extract(patients=[A, f"B{A[1:]}", "D,1950-06-01,F,,South,Acme"])
    changes = patient_changes(load(first, newcomer_and_move))
    assert list(changes.earlier_person) == [0, -1, 1, -1, 3]


def test_results_that_come_before_their_patient_return_with_them(extract, load):
    first = extract(patients=[A], labs=[egfr("2024-01-05", 50), egfr("2024-01-06", 12, "B")])
    dataset = load(first, extract(patients=["B,1950-06-01,F,,North,"]))
    assert egfrs(dataset) == [50, 12]
    assert "Took back 1 row of earlier extracts that had been set aside." in read_report(dataset).notes


@pytest.mark.parametrize(("later", "is_alive"), [(["A,2024-03-05,Potassium,6.6,mmol/L"], True), ([], False)])
def test_a_blank_undoes_a_death_only_with_a_later_result(extract, load, later, is_alive):
    other = "B,1950-06-01,F,,North,"
    first = extract(patients=["A,1950-06-01,F,2024-01-20,North,", other], labs=[egfr("2024-01-25", 50, "B")])
    dataset = load(first, extract(patients=[A], labs=[egfr("2024-03-05", 50, "B"), *later]))
    assert pd.read_parquet(dataset.patients_path)["death_date"].isna().tolist() == [is_alive, True]


def test_a_file_of_deaths_alone_adds_to_the_records(extract, load):
    dataset = load(extract(patients=[A], labs=[egfr("2024-01-05", 50)]), extract(deaths=["A,2024-02-20"]))
    person = pd.read_parquet(dataset.patients_path).iloc[0]
    assert (person["death_date"], person["clinic"]) == (date(2024, 2, 20), "North")


def test_an_older_extract_replaces_no_newer_detail(extract, load):
    newer = extract(patients=[A], labs=[egfr("2024-06-05", 50)])
    older = extract(patients=["A,1949-01-01,M,,South,Other"], labs=[egfr("2023-06-05", 60)])
    dataset = load(newer, older)
    person = pd.read_parquet(dataset.patients_path).iloc[0]
    assert (person["birth_date"], person["male"], person["clinic"]) == (date(1950, 6, 1), 0, "North")
    assert egfrs(dataset) == [60, 50]


@pytest.mark.parametrize(
    ("sent", "used", "said"),
    [
        ([[114], [14]], [14], "114, now 14"),
        ([[14], [114]], [114], "14, now 114"),
        ([[114], [14], [114]], [114], "14, now 114"),
        ([[114], [14], [14]], [14], None),
        ([[14], ["pending"]], [14], None),
        ([[14], [14, 40]], [14, 40], None),
        ([[14, 40], [40]], [14, 40], None),
    ],
)
def test_the_later_value_of_one_result_wins_and_is_reported(extract, load, sent, used, said):
    dataset = load(*(extract(patients=[A], labs=[egfr("2024-01-05", value) for value in values]) for values in sent))
    assert sorted(pd.read_parquet(dataset.events_path)["value"]) == used
    assert egfrs(dataset) == used[:1]
    listed = read_set_aside(dataset)
    assert list(listed[listed["reason"] == "Corrected by this extract"]["value"]) == ([said] if said else [])
    assert any("corrects 1 result" in note for note in read_report(dataset).notes) == bool(said)


@pytest.mark.parametrize(
    ("sent", "used"),
    [
        ([[14], [114]], [114]),
        ([[114], [14], [114]], [114]),
        ([[114], [14], [14]], [14]),
        ([[14], [14, 40]], [14, 40]),
        ([[14, 40], [40]], [14, 40]),
    ],
)
def test_one_import_of_several_extracts_corrects_results_as_updates_do(extract, load, sent, used):
    dataset = load([extract(patients=[A], labs=[egfr("2024-01-05", value) for value in values]) for values in sent])
    assert sorted(pd.read_parquet(dataset.events_path)["value"]) == used
    assert any("corrects" in note for note in read_report(dataset).notes) == (len(used) == 1)


def test_in_one_import_an_older_extract_that_is_named_last_hides_no_result(extract, load):
    newer = extract(patients=[A], labs=[egfr("2024-01-05", 14), egfr("2024-02-05", 15)])
    assert egfrs(load([newer, extract(patients=[A], labs=[egfr("2024-01-05", 114)])])) == [14, 15]


def test_a_correction_holds_when_its_file_comes_again_beside_the_one_that_it_corrects(extract, load):
    first = extract(patients=[A], labs=[egfr("2024-01-05", 14)])
    correction, february = (extract(labs=[row]) for row in (egfr("2024-01-05", 41), egfr("2024-02-05", 40)))
    assert egfrs(load(first, [first, correction])) == [41]
    dataset = load(first, [first, correction], [correction, february, first])
    assert egfrs(dataset) == [41, 40]
    assert not any("corrects" in note for note in read_report(dataset).notes)


def test_details_that_a_newer_extract_overrules_are_reported_and_can_be_sent_alone(extract, load):
    first, corrected = extract(patients=[A], labs=[egfr("2024-06-05", 50)]), "A,1960-06-01,F,,North,Acme"
    beside_old = extract(patients=[corrected], labs=[egfr("2023-06-05", 60)])
    assert any(note.startswith("Not changed: the birth date") for note in read_report(load(first, beside_old)).notes)
    dataset = load(first, beside_old, extract(patients=[corrected]))
    assert list(pd.read_parquet(dataset.patients_path)["birth_date"]) == [date(1960, 6, 1)]
    assert not any(note.startswith("Not changed") for note in read_report(dataset).notes)


@pytest.mark.parametrize(
    ("time", "value", "used"),
    [("09:00", 40, [40]), ("17:30", 40, [14, 40]), ("17:30", 14, [14, 14]), ("", 14, [14]), ("", 40, [14, 40])],
)
def test_results_at_different_times_are_two(extract, load, time, value, used):
    first = extract(patients=[A], labs=[egfr("2024-01-05 09:00", 14)])
    dataset = load(first, extract(labs=[egfr(f"2024-01-05 {time}".strip(), value)]))
    assert sorted(pd.read_parquet(dataset.events_path)["value"]) == used


def test_a_unit_given_with_an_update_holds_from_that_extract_on(extract, tmp_path):
    dataset = None
    for month, (value, unit) in enumerate([(10, "mg/mmol"), (20, None), (300, "mg/g"), (400, None)], start=1):
        files = extract(patients=[A], labs=[f"A,2024-0{month}-05,Urine ACR,{value},"])
        (folder := tmp_path / str(month)).mkdir()
        import_files([files], Answers(choices={"acr_unit": unit} if unit else {}), folder, earlier=dataset)
        dataset = Dataset(folder)
    assert list(pd.read_parquet(dataset.measurements_path)["value"]) == pytest.approx([88.4, 176.8, 300, 400])


def test_a_row_that_comes_again_is_counted_as_a_repeat_and_stored_once(extract, load):
    rows = [egfr("2024-01-05", 50), egfr("2024-01-06", 12, "B")]
    dataset = load(extract(patients=[A], labs=rows), extract(patients=[A], labs=[*rows, egfr("2024-02-05", 45)]))
    assert list(pd.read_parquet(dataset.folder / "staged" / "events")["value"]) == [45]
    assert pd.read_parquet(dataset.folder / "staged" / "people").empty
    assert list(read_set_aside(dataset)["reason"]) == [
        "Repeats a row of an earlier extract",
        "No patient has this id",
        "Repeats a row of an earlier extract",
    ]


def test_what_changes_how_earlier_rows_are_read_reaches_patients_that_the_extract_does_not_name(extract, load):
    first = extract(patients=[A, "B,1950-06-01,F,,North,"], diagnoses=["A,2012-01-05,V45.1", "A,2012-01-05,N18.3"])
    second = extract(diagnoses=["B,2012-02-05,585.3"])
    systems = [
        set(pd.read_parquet(each.events_path).query("code == 'V451'")["system"])
        for each in (load(first), load(first, second))
    ]
    assert systems == [{"ICD10CM"}, {"ICD9CM"}]

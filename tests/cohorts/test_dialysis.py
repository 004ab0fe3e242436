"""When dialysis is kidney failure, and what may be known of that on an index date."""

from copy import deepcopy

import pandas as pd
import pytest

from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.source import day_number
from ckd_core.terminology.code_sets import CURRENT_BOOK, FIRST_BOOK_PATH, CodeBook
from tests.cohorts.built import follow_up_of
from tests.cohorts.messy import END, STUDIES
from tests.cohorts.test_portable_sql import CheckedSource
from tests.cohorts.whole import past_cohort, todays_cohort
from tests.record_tables import INDEX, Diagnosis, Encounter, Procedure, day, egfr, imported

FAILURE = STUDIES[1]


def acute(patient, offset, injured=0):
    return [Diagnosis(patient, day(offset - injured), "N17.9"), Diagnosis(patient, day(offset), "Z99.2")]


ROWS = [
    Diagnosis("once", day(10), "Z99.2"),
    Diagnosis("icd-9", day(10), "V45.11", "ICD9CM"),
    Diagnosis("snomed", day(10), "105502003", "SNOMED"),
    Diagnosis("no injury", day(10), "Z99.2"),
    egfr("no injury", 40, 22),
    *acute("never recovered", 10),
    *(egfr("never recovered", offset, value) for offset, value in ((5, 40), (10, 30), (40, 14), (60, "<15"))),
    *acute("recovered", 10, injured=90),
    egfr("recovered", 40, 15),
    *acute("injured too long before", 10, injured=91),
    egfr("injured too long before", 40, 35),
    *acute("restaged", 10),
    Diagnosis("restaged", day(200), "N18.32"),
    *acute("better only in hospital", 10),
    Encounter("better only in hospital", "stay", day(20), day(30), "inpatient"),
    egfr("better only in hospital", 25, 35),
    *acute("recovered after the index", -20),
    egfr("recovered after the index", 1, 35),
    *acute("recovered by the index", -20),
    egfr("recovered by the index", 0, 35),
    *acute("dialysed again", -20),
    egfr("dialysed again", -5, 18),
    Procedure("dialysed again", day(3), "90935"),
    *acute("failed years later", -400),
    egfr("failed years later", -300, 35),
    Diagnosis("failed years later", day(500), "Z99.2"),
    *(Procedure(f"for {days} days", day(10), "90935") for days in (29, 30)),
]
ROWS += [Diagnosis(patient, day(-500), "N18.9") for patient in sorted({row.patient_id for row in ROWS})]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    stored = imported(tmp_path_factory.mktemp("dialysis"), ROWS)
    events = pd.read_parquet(stored.events_path, dtype_backend="pyarrow")
    for days in (29, 30):
        events.loc[(events.patient_id == f"for {days} days") & (events.kind == "procedure"), "end_date"] = day(
            10 + days
        )
    events.to_parquet(stored.events_path)
    return stored


def failures(dataset, book=CURRENT_BOOK):
    with CheckedSource(dataset, END) as source:
        days = onset(source.read_by(book), ["kidney-failure"]) - day_number(INDEX)
        return source.patients.assign(day=days).set_index("patient_id")["day"].dropna().to_dict()


def test_one_entry_of_dependence_counts_unless_the_patient_recovered_from_an_acute_injury(dataset):
    standing = ["once", "icd-9", "snomed", "no injury", "never recovered", "injured too long before"]
    assert failures(dataset) == dict.fromkeys([*standing, "better only in hospital"], 10) | {
        "dialysed again": 3,
        "failed years later": 500,
        "for 30 days": 40,
    }


def test_eligibility_goes_by_what_was_known_on_the_index_date(dataset):
    with CheckedSource(dataset, END) as source:
        ends = follow_up_of(past_cohort(source, FAILURE))
        then = todays_cohort(source, FAILURE, INDEX).patients
    assert "recovered after the index" not in ends
    assert list(then["patient_id"][then["on_krt"] == 1]) == ["recovered after the index"]
    assert ends["recovered by the index"] == ends["recovered"] == (731, "CENSORED")
    assert (ends["dialysed again"], ends["once"]) == ((3, "EVENT"), (10, "EVENT"))


def test_an_older_code_book_keeps_its_outcome_but_not_its_say_on_who_is_on_dialysis_today(dataset):
    first = CodeBook.load(FIRST_BOOK_PATH)
    assert failures(dataset, first) == {}
    with CheckedSource(dataset, END) as source:
        today = todays_cohort(source.read_by(first), FAILURE, END).patients
    assert set(today["patient_id"][today["on_krt"] == 1]) == set(failures(dataset))


def test_dialysis_in_stage_5_is_kidney_failure_where_there_is_no_code_for_esrd(tmp_path):
    def in_stage_5(patient, code, staged=10):
        return [Diagnosis(patient, day(staged), "N18.5"), Diagnosis(patient, day(10), code)]

    rows = [
        *(row for code in ("Z49.1", "Z49.2", "Y84.1", "T82.4", "Z49.0", "I77.0") for row in in_stage_5(code, code)),
        *in_stage_5("staged a year before", "Z49.1", -355),
        *in_stage_5("staged too long before", "Z49.1", -356),
        *in_stage_5("recovered", "Z49.1"),
        Diagnosis("recovered", day(10), "N17.9"),
        egfr("recovered", 60, 24),
        Diagnosis("stage 5 alone", day(10), "N18.5"),
        Diagnosis("one session", day(10), "Z49.1"),
        Diagnosis("snomed", day(0), "950311000000102", "SNOMED"),
        Procedure("snomed", day(10), "302497006", "SNOMED"),
        Procedure("at home", day(10), "67970008", "SNOMED"),
        Procedure("monthly fee", day(10), "G0317"),
    ]
    stored = imported(tmp_path, rows)
    stated = ["at home", "monthly fee"]
    inferred = ["Z49.1", "Z49.2", "Y84.1", "T82.4", "staged a year before", "snomed"]
    assert failures(stored) == dict.fromkeys([*stated, *inferred], 10)

    earlier = deepcopy(CURRENT_BOOK.files)
    del earlier["care_conditions"]["dialysis-mishap"]
    earlier["kidney"]["dialysis"]["includes"] = "dialysis-dependence"
    assert failures(stored, CodeBook.of(earlier)) == dict.fromkeys(stated, 10)

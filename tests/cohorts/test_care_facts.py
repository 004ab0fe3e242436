import numpy as np
import pandas as pd
import pytest

from ckd_core.care import flags
from ckd_core.care.plan import action_plan, gaps
from ckd_core.cohorts.care_facts import care_facts
from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.snapshot import snapshot
from ckd_core.cohorts.source import day_number
from tests.cohorts.test_portable_sql import CheckedSource
from tests.record_tables import INDEX, Diagnosis, Encounter, Lab, Medication, Procedure, day, egfr, imported

FALLING = {-700: 58, -400: 55, -200: 47, -10: 44}
ROWS = [
    *(egfr("falling", offset, value) for offset, value in {**FALLING, -800: 59, 5: 10}.items()),
    egfr("falling", -100, "<15"),
    *(egfr("brief", offset, 70) for offset in (-364, -100, 0)),
    *(egfr("two", offset, 70) for offset in (-600, 0)),
    egfr("stay", -20, 30),
    Encounter("stay", "e1", day(-22), day(-18), "inpatient"),
    Diagnosis("stay", day(-89), "N17.9"),
    Diagnosis("claims", day(-90), "N17.9"),
    Diagnosis("claims", day(-900), "N18.3"),
    Diagnosis("falling", day(1), "N18.3"),
    *(Procedure("claims", day(offset), "82043") for offset in (-30, 3)),
    Lab("brief", day(-5), "Urine ACR", 10, "mg/g"),
    *(Medication("both", day(-10), name, 30) for name in ("ramipril", "losartan")),
    Medication("switched", day(-60), "ramipril", 30),
    Medication("switched", day(-25), "losartan", 30),
]


def facts_of(folder, rows):
    """Every query also goes to Spark's dialect and back."""
    with CheckedSource(imported(folder, rows), day(10)) as source:
        people = np.arange(source.contents.patients)
        cohort = Cohort(snapshot(source, people, np.full(len(people), float(day_number(INDEX))), 0))
        return cohort.patients.join(care_facts(source, cohort)).set_index("patient_id")


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    return facts_of(tmp_path_factory.mktemp("care"), ROWS)


def having(facts, column):
    return set(facts.index[facts[column] == 1])


def test_the_slope_needs_three_exact_results_over_a_year_of_the_past_two(facts):
    expected = np.polyfit(np.array(list(FALLING)) / 365.25, list(FALLING.values()), 1)[0]
    assert facts["egfr_slope"].dropna().to_dict() == {"falling": pytest.approx(expected)}


def test_a_code_counts_for_its_own_time_and_never_before_its_date(facts):
    assert having(facts, "recent_aki") == {"stay"}
    assert having(facts, "earlier_aki") == {"stay", "claims"}
    assert having(facts, "ckd_coded") == {"claims"}
    assert list(facts.index[flags.undiagnosed(facts, INDEX)]) == ["falling"]


def test_claims_and_hospital_tests_count_as_tests(facts):
    assert facts["acr_tested"].dropna().dt.date.to_dict() == {"claims": day(-30), "brief": day(-5)}
    assert facts["egfr_tested"]["stay"].date() == day(-20)
    assert pd.isna(facts["egfr"]["stay"])


def test_a_switch_of_drug_is_no_combination_and_no_drug_data_is_unknown(facts):
    assert facts["ras_combined"].dropna().to_dict() == {"both": 1, "switched": 0}
    assert list(facts.index[gaps(facts, INDEX)["ras_combination"]]) == ["both"]


def test_diagnoses_alone_give_a_plan_without_claiming_that_a_test_is_overdue(tmp_path):
    facts = facts_of(tmp_path, [Diagnosis("a", day(-5), "N18.3")])
    assert not {"egfr_slope", "ckd_by_labs", "acr_tested", "arb"} & set(facts)
    assert {action.state for action in action_plan(facts, 0, INDEX)} == {"unknown"}
    assert not flags.needs_screening(facts, None).any()

"""The state's SQL, against plain recomputations and cases worked by hand."""

from statistics import median

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

from ckd_core.care.state.course import NOISE
from ckd_core.care.state.unsettled import injury_warnings
from ckd_core.cohorts.source import Source, day_number
from ckd_core.cohorts.tallies import load_cohort
from tests.care.clinics import findings_of, open_names, results
from tests.cohorts.test_portable_sql import CheckedSource
from tests.record_tables import INDEX, Diagnosis, Encounter, Lab, Medication, Procedure, day, egfr, imported

# Creatinines in µmol/L by day, and the stage of the last.
LIMITS = {
    "half-as-much-again": ({-100: 100, 0: 150}, 1),
    "just-under-that": ({-100: 100, 0: 149}, 0),
    "doubled": ({-100: 70, 0: 140}, 2),
    "nearly-doubled": ({-100: 70, 0: 139}, 1),
    "trebled": ({-100: 61, 0: 183}, 3),
    "nearly-trebled": ({-100: 61, 0: 182}, 2),
    "up-26": ({-2: 100, 0: 126}, 0),
    "up-27": ({-2: 100, 0: 127}, 1),
    "up-27-in-three-days": ({-3: 100, 0: 127}, 0),
    "at-354": ({-100: 230, 0: 354}, 1),
    "at-355": ({-100: 230, 0: 355}, 3),
    "over-354-by-a-small-rise": ({-1: 400, 0: 430}, 1),
    "a-year-ago": ({-365: 80, 0: 200}, 2),
    "over-a-year-ago": ({-366: 80, 0: 200}, 0),
    "lowest-of-the-week": ({-100: 140, -50: 140, -7: 100, 0: 150}, 1),
    "median-of-the-year": ({-100: 140, -50: 140, -8: 100, 0: 150}, 0),
}


def nhs_stage(series, today):
    now, ages = series[today], {today - when: value for when, value in series.items() if when < today}
    week, two_days = ([value for age, value in ages.items() if age <= days] for days in (7, 2))
    year = [value for age, value in ages.items() if 8 <= age <= 365]
    ratio = max(now / min(week) if week else 0, now / median(year) if year else 0)
    if ratio >= 3 or (ratio >= 1.5 and now > 354):
        return 3
    if ratio >= 2:
        return 2
    return int(ratio >= 1.5 or (bool(two_days) and now - min(two_days) > 26))


def random_series(random, low, high, gaps, spread):
    days = -np.cumsum(random.choice(gaps, random.integers(1, 14)))
    values = random.uniform(low, high) * np.exp(random.normal(0, random.choice(spread), len(days)))
    return dict(zip(days.tolist(), values.clip(low / 2, high * 3).round().tolist(), strict=True))


@pytest.fixture(scope="module")
def creatinines(tmp_path_factory):
    """Each patient's series, and the warnings by patient and day."""
    random = np.random.default_rng(0)
    series = {f"R{at}": random_series(random, 60, 300, [1, 2, 3, 7, 8, 40, 180, 365], [0.1, 0.5]) for at in range(500)}
    series |= {name: values for name, (values, _) in LIMITS.items()}
    rows = [
        Lab(name, day(when), "Creatinine", value, "umol/L") for name in series for when, value in series[name].items()
    ]
    with Source(imported(tmp_path_factory.mktemp("injury"), rows), INDEX) as source:
        load_cohort(source, np.arange(len(series)), np.full(len(series), float(day_number(INDEX))))
        ids, found = source.patients["patient_id"], injury_warnings(source)
    return series, {(ids[row.place], row.day - day_number(INDEX)): row.stage for row in found.itertuples()}


def test_warnings_are_those_of_the_nhs_algorithm_worked_result_by_result(creatinines):
    series, warnings = creatinines
    stages = {(name, when): nhs_stage(values, when) for name, values in series.items() for when in values}
    assert np.bincount(list(stages.values())).min() > 50
    assert warnings == {key: stage for key, stage in stages.items() if stage}


@pytest.mark.parametrize("name", LIMITS)
def test_a_result_on_a_limit_of_the_nhs_algorithm_has_the_stage_worked_by_hand(creatinines, name):
    assert creatinines[1].get((name, 0), 0) == LIMITS[name][1]


def test_the_slope_and_its_error_are_those_of_least_squares_but_never_surer_than_noise_allows(tmp_path):
    random = np.random.default_rng(1)
    series = {f"S{at}": random_series(random, 30, 60, [20, 60, 100, 200], [0.02, 0.15]) for at in range(200)}
    rows = [row for name, values in series.items() for row in results(name, "egfr", values)]
    state, floored = findings_of(imported(tmp_path, rows), None).facts, []
    for name, values in series.items():
        fitted = {when / 365.25: value for when, value in values.items() if max(values) - when <= 1096}
        years, found = np.array(list(fitted)), state.loc[name, ["egfr_slope", "egfr_slope_error"]].tolist()
        if len(years) < 3 or np.ptp(years) < 0.99:
            assert np.isnan(found).all()
            continue
        line = linregress(years, list(fitted.values()))
        least = NOISE * np.mean(list(fitted.values())) / np.sqrt(len(years) * years.var())
        assert found == pytest.approx([line.slope, np.fmax(line.stderr, least)])
        floored.append(least > line.stderr)
    assert 30 < sum(floored) < len(floored) - 30


FALLING = {-800: 59, -700: 58, -400: 55, -200: 47, -10: 44}
ROWS = [
    *results("falling", "egfr", {**FALLING, -1200: 90, -100: "<15", 5: 10}),
    *results("brief", "egfr", dict.fromkeys((-300, -100, 0), 70)),
    *results("brief", "acr", {-5: 10}),
    *results("injured", "creatinine", {-200: 1.0, -100: 1.1, -3: 2.4}),
    *results("injured", "potassium", {-100: 5.2, -3: 5.9}),
    *results("graft", "egfr", {-60: 40, -5: 12}),
    Diagnosis("graft", day(-900), "Z94.0"),
    Diagnosis("graft", day(-100), "Z99.2"),
    egfr("stay", -20, 30),
    Encounter("stay", "e1", day(-22), day(-18), "inpatient"),
    Diagnosis("stay", day(-90), "N17.9"),
    Diagnosis("claims", day(-91), "N17.9"),
    Diagnosis("claims", day(-900), "N18.3"),
    Diagnosis("falling", day(1), "N18.3"),
    *(Procedure("claims", day(offset), "82043") for offset in (-30, 3)),
    *(Medication("both", day(-10), name, 30) for name in ("ramipril", "losartan")),
    Medication("switched", day(-60), "ramipril", 30),
    Medication("switched", day(-25), "losartan", 30),
]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """Every query also goes to Spark's dialect and back."""
    return findings_of(imported(tmp_path_factory.mktemp("state"), ROWS), "uk", CheckedSource).facts


def having(state, column):
    return set(state.index[state[column]])


def finite(state, column):
    return state[column][np.isfinite(state[column])].to_dict()


def test_the_slope_leaves_out_bounds_and_results_outside_the_past_three_years(state):
    assert finite(state, "egfr_slope") == {
        "falling": pytest.approx(linregress(np.array(list(FALLING)) / 365.25, list(FALLING.values())).slope)
    }


def test_a_code_counts_for_its_own_time_and_never_before_its_date(state):
    assert having(state, "aki") == {"stay"}
    assert finite(state, "aki_days") == {"stay": 90, "claims": 91}
    assert having(state, "ckd_coded") == {"claims"}


def test_claims_and_hospital_results_count_as_tests(state):
    assert finite(state, "acr_tested_days") == {"claims": 30, "brief": 5}
    assert state.loc["stay", ["egfr", "egfr_tested_days", "outpatient_egfr_days"]].tolist() == [30, 20, np.inf]


def test_a_switch_of_drug_is_no_combination_and_no_prescription_is_untreated(state):
    assert having(state, "ras_combined") == {"both"}
    assert having(state, "acei_arb") == {"both", "switched"}


def test_a_graft_that_worked_after_dialysis_is_still_a_graft_when_it_fails_again(state):
    assert (having(state, "transplant"), having(state, "dialysis")) == ({"graft"}, set())


def test_diagnoses_alone_never_say_that_a_test_is_overdue_or_a_drug_is_lacking(tmp_path):
    patients = findings_of(imported(tmp_path, [Diagnosis("a", day(-5), "N18.3")]), "uk")
    assert patients.facts["ckd_coded"].all() and pd.isna(patients.facts["egfr"]).all()
    assert open_names(patients) == [set()]

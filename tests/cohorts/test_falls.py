"""Outcomes measured from the index eGFR, against a recomputation patient by patient."""

import numpy as np
import pytest

from ckd_core.clinical.egfr import CREATININE_2009, CREATININE_2021
from ckd_core.cohorts.falls import FALL_OF_40_PERCENT, FALL_UNDER_60
from ckd_core.cohorts.source import Source
from ckd_core.errors import Refused
from ckd_core.studies.study import validated
from tests.cohorts.built import follow_up_of
from tests.cohorts.test_portable_sql import CheckedSource
from tests.cohorts.whole import past_cohort
from tests.record_tables import INDEX, Diagnosis, Encounter, Lab, day, egfr, imported

LAST = 1200


def study_of(outcome, **population):
    return validated(
        {
            "name": "falls",
            "horizons": ["3y"],
            "index": {"date": INDEX},
            "population": {"history_days": 0, **population},
            "outcome": {"name": "a fall", "any": [outcome, "kidney-failure"]},
            "features": {"blocks": ["clinical"]},
        }
    )


def events_of(dataset, outcome, kind=Source):
    """Each eligible patient's day of the outcome, or None."""
    with kind(dataset, day(LAST)) as source:
        found = follow_up_of(past_cohort(source, study_of(outcome)))
    return {patient: days if status == "EVENT" else None for patient, (days, status) in found.items()}


def test_falls_in_chosen_cases(tmp_path):
    results = {
        "exactly 40%": {-400: 50, -10: 100, 200: 60},
        "39%": {-10: 100, 200: 61},
        "undone": {-10: 100, 200: 50, 290: 90},
        "undone late": {-10: 100, 200: 50, 291: 90},
        "already low": {-10: 40, 100: 30, 300: 24},
        "no recent result": {-800: 100, 200: 30},
        "in hospital": {-10: 100},
        "dialysis": {-10: 100},
    }
    rows = [egfr(patient, offset, value) for patient, held in results.items() for offset, value in held.items()]
    rows += [egfr("in hospital", 200, 20), Encounter("in hospital", "stay", day(198), day(205), "inpatient")]
    rows += [Diagnosis("dialysis", day(500), "N18.6"), Diagnosis("no recent result", day(-5), "I10")]
    dataset, both = imported(tmp_path, rows), {"39%": None, "undone late": 200, "in hospital": None, "dialysis": 500}
    assert events_of(dataset, FALL_OF_40_PERCENT) == both | {"exactly 40%": 200, "undone": None, "already low": 300}
    assert events_of(dataset, FALL_UNDER_60) == both | {"exactly 40%": None, "undone": 200}
    misused = study_of(FALL_UNDER_60, include=[{"label": "Fell", "any": [FALL_UNDER_60]}])
    with Source(dataset, day(LAST)) as source, pytest.raises(Refused, match="can only be"):
        past_cohort(source, misused)


@pytest.mark.parametrize(
    ("outcome", "formula"), [(FALL_OF_40_PERCENT, CREATININE_2021), (FALL_UNDER_60, CREATININE_2009)]
)
def test_falls_match_a_naive_recomputation_in_sql_that_spark_can_run(tmp_path, outcome, formula):
    random, rows, expected = np.random.default_rng(0), [], {}
    for patient in map("P{}".format, range(150)):
        level, results = random.uniform(0.6, 1.3), {}
        for offset in sorted(set(random.integers(-700, LAST, 12).tolist())):
            creatinine, on = round(level * random.lognormal(0, 0.25), 2), day(offset)
            if random.random() < 0.3:
                results[offset] = round(70 / creatinine)
                rows.append(egfr(patient, offset, results[offset]))
            else:
                age = np.array([on.year - 1950 - (on.month < 6)])
                results[offset] = formula(creatinine_mg_dl=np.array([creatinine]), age=age, male=np.zeros(1)).item()
                rows.append(Lab(patient, on, "Creatinine", creatinine, "mg/dL"))
        before = [value for offset, value in results.items() if offset <= 0]
        later = {offset: value for offset, value in results.items() if offset > 0}
        if before and outcome == FALL_OF_40_PERCENT:
            low = {offset: value / before[-1] <= 0.6 for offset, value in later.items()}
            lasting = (at for at in low if all(low[each] for each in low if at <= each <= at + 90))
            expected[patient] = next(lasting, None)
        elif before and before[-1] >= 60:
            expected[patient] = next((offset for offset, value in later.items() if value < 60), None)
    assert 20 < sum(each is not None for each in expected.values()) < len(expected) - 10
    assert events_of(imported(tmp_path, rows), outcome, CheckedSource) == expected

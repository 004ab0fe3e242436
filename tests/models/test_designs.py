"""Class weights, case-control sampling, and a planted leak."""

from dataclasses import replace

import numpy as np
import pytest

from ckd_core.evaluation.comparison import compare
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.models.training import Plan, train
from ckd_core.studies.horizons import TWO_YEARS
from tests import made_up

PLAN = Plan(
    ("age", "male", "egfr", "acr_mg_g", "heart_failure"), (LEARNERS["ridge"],), (TWO_YEARS,), against_age_and_sex=False
)


@pytest.mark.parametrize(
    "design", [{"learners": (LEARNERS["weighted-xgboost"],)}, {"controls_per_case": 1}], ids=["weights", "case-control"]
)
def test_risks_are_calibrated_to_the_whole_population(design):
    cohort = made_up.cohort(made_up.registry(2500, frailty_effect=0))
    (result,) = compare(train(cohort, replace(PLAN, **design)).held_out).results
    assert result.performance.observed < 0.12
    assert 0.9 <= result.performance.observed_over_expected <= 1.1


def test_a_feature_planted_to_leak_the_outcome_is_flagged_and_honest_ones_are_not():
    table = made_up.registry(1200)
    case = made_up.cohort(table).follow_up.event_by(TWO_YEARS.days)
    table["extra:ward"] = case + np.random.default_rng(0).normal(0, 0.2, len(table))
    notes = train(made_up.cohort(table), replace(PLAN, predictors=(*PLAN.predictors, "extra:ward"))).notes
    assert [note.split()[0] for note in notes if "give the outcome away" in note] == ["'ward'"]

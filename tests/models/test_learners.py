from itertools import combinations
from math import factorial

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.duration.hazard_regression import PHReg

from ckd_core.features.columns import column_features
from ckd_core.models.learners.additive import Design
from ckd_core.models.learners.learner import Examples
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.studies.horizons import FIVE_YEARS
from tests import made_up

PREDICTORS = ("age", "male", "egfr", "acr_mg_g", "heart_failure")


def examples(patients, predictors=PREDICTORS, change=lambda table: table):
    cohort = made_up.cohort(change(made_up.registry(patients)))
    matrix = column_features(cohort, predictors)
    values = matrix.dense(np.arange(patients), matrix.features)
    return Examples(values, matrix.features, cohort.follow_up, FIVE_YEARS.days, seed=0)


@pytest.mark.parametrize("name", LEARNERS)
def test_contributions_add_up_to_the_score_less_the_mean_score(name):
    given = examples(800)
    scorer = LEARNERS[name].fit(given)[-1]
    scores = scorer.score(given.values)
    assert scorer.contributions(given.values).sum(axis=1) == pytest.approx(scores - scores.mean(), abs=1e-4)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_saved_scorer_gives_the_same_scores(name, tmp_path):
    given = examples(500)
    scorer = LEARNERS[name].fit(given)[-1]
    scorer.save(tmp_path)
    assert LEARNERS[name].load(tmp_path).score(given.values).tolist() == scorer.score(given.values).tolist()


@pytest.mark.parametrize("name", LEARNERS)
def test_constant_empty_and_copied_columns_do_no_harm(name):
    def awkward(table):
        return table.assign(
            male=1.0, bmi=np.nan, systolic_bp=table["age"], potassium=table["age"].mask(table.index < 300)
        )

    given = examples(600, (*PREDICTORS, "bmi", "systolic_bp", "potassium"), awkward)
    scores = LEARNERS[name].fit(given)[-1].score(given.values)
    assert scores[given.events].mean() > scores[~given.events].mean() + 1


def test_additive_contributions_are_shapley_values():
    given = examples(300, ("age", "egfr", "acr_mg_g"))
    scorer, patient = LEARNERS["logistic"].fit(given)[-1], given.values[7]

    def worth(known):
        return scorer.score(np.where(np.isin(range(3), known), patient, given.values)).mean()

    shapley = [
        sum(
            factorial(size) * factorial(2 - size) / 6 * (worth([*known, feature]) - worth(known))
            for size in range(3)
            for known in combinations({0, 1, 2} - {feature}, size)
        )
        for feature in range(3)
    ]
    assert scorer.contributions(patient[None])[0] == pytest.approx(shapley)


def test_cox_agrees_with_statsmodels_on_the_unshortened_times():
    given = examples(6000, ("male", "heart_failure"))
    days = np.minimum(given.follow_up.days, given.horizon_days)
    expected = PHReg(days, given.values, status=given.events, ties="efron").fit().params
    (scorer,) = LEARNERS["cox"].fit(given)
    assert [curve.coefficients[0] for curve in scorer.curves] == pytest.approx(expected, abs=0.005)


def test_cox_converges_when_events_are_rare_and_predictors_strong():
    def rare(table):
        return table.assign(event=table["event"] * (table["egfr"] < 15) * (table["acr_mg_g"] > 300))

    given = examples(6000, change=rare)
    scores = LEARNERS["cox"].fit(given)[0].score(given.values)
    assert np.median(scores[given.events]) > np.quantile(scores, 0.95)


def test_the_least_penalised_logistic_fit_is_close_to_statsmodels():
    given = examples(8000)
    known = given.weights > 0
    design = sm.add_constant(Design(given).columns)
    reference = sm.GLM(given.events[known], design[known], sm.families.Binomial(), var_weights=given.weights[known])
    scores = LEARNERS["logistic"].fit(given)[-1].score(given.values)
    assert np.abs(scores - design @ reference.fit().params).mean() < 0.08


def test_trees_never_lower_the_risk_as_egfr_falls_or_acr_rises():
    given = examples(1000)
    scorer = LEARNERS["xgboost"].fit(given)[-1]
    for column, worsening in ((2, np.linspace(59, 10, 50)), (3, np.geomspace(1, 5000, 50))):
        values = np.tile(given.values[0], (50, 1))
        values[:, column] = worsening
        steps = np.diff(scorer.score(values))
        assert steps.min() >= 0 < steps.max()

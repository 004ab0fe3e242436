import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations
from math import factorial

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.duration.hazard_regression import PHReg

from ckd_core.errors import Refused
from ckd_core.features.columns import column_features
from ckd_core.features.matrix import Feature
from ckd_core.models.learners.additive import Design
from ckd_core.models.learners.learner import Examples
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.studies.horizons import FIVE_YEARS
from tests import made_up

PREDICTORS = ("age", "male", "egfr", "acr_mg_g", "heart_failure")
every_learner = pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.skipif(not learner.available(), reason="Not installed"))
        for name, learner in LEARNERS.items()
        if not learner.reads_sequences
    ],
)


def examples(patients, predictors=PREDICTORS, change=lambda table: table):
    cohort = made_up.cohort(change(made_up.registry(patients)))
    matrix = column_features(cohort, predictors)
    values = matrix.dense(np.arange(patients), matrix.features)
    return Examples(values, matrix.features, cohort.follow_up, FIVE_YEARS.days, seed=0)


@cache
def fitted(name):
    given = examples(800)
    return given, LEARNERS[name].fit(given)


@every_learner
def test_contributions_add_up_to_the_score_less_a_constant(name):
    given, scorers = fitted(name)
    for scorer in (scorers[0], scorers[-1]):
        scores, contributions = scorer.score(given.values), scorer.contributions(given.values[:60])
        starts = scores[:60] - contributions.sum(axis=1)
        assert np.ptp(starts) < 1e-4
        assert scorer.contributions(given.values[7:8])[0] == pytest.approx(contributions[7], abs=1e-6)
        if name not in ("random-forest", "decision-tree", "lightgbm", "catboost", "dense-network"):
            assert starts[0] == pytest.approx(scores.mean(), abs=1e-4)


@every_learner
def test_a_saved_scorer_gives_the_same_scores_and_reasons(name, tmp_path):
    given, (scorer, *_) = fitted(name)
    scorer.save(tmp_path)
    loaded, few = LEARNERS[name].load(tmp_path), given.values[:5]
    assert loaded.score(given.values).tolist() == scorer.score(given.values).tolist()
    assert loaded.contributions(few) == pytest.approx(scorer.contributions(few), abs=1e-6)


@every_learner
def test_fits_in_parallel_threads_repeat_a_lone_fit_and_write_no_files(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given, alone = fitted(name)
    with ThreadPoolExecutor(2) as pool:
        for again in pool.map(LEARNERS[name].fit, [given, given]):
            for first, second in zip(alone, again, strict=True):
                assert first.score(given.values) == pytest.approx(second.score(given.values), abs=1e-9)
    assert not list(tmp_path.iterdir())


@every_learner
def test_a_planted_signal_is_found_and_scored_as_log_odds_despite_censoring(name):
    random = np.random.default_rng(0)
    values = random.normal(size=(2000, 6))
    true = -1.5 + 1.5 * values[:, 2]
    values[random.random(values.shape) < 0.03] = np.nan
    event = random.random(2000) < expit(true)
    lost = random.random(2000) < 0.5
    days = np.where(lost, 10.0, np.where(event, 100.0, 3000.0))
    table = made_up.registry(2000).assign(event=1.0 * (event & ~lost), death=0.0, followup_days=days)
    features = tuple(Feature(f"x{column}", "Noise or signal") for column in range(6))
    given = Examples(values, features, made_up.cohort(table).follow_up, FIVE_YEARS.days, seed=0)
    scorer = min(LEARNERS[name].fit(given), key=lambda each: np.abs(each.score(values) - true).mean())
    assert np.corrcoef(scorer.score(values), true)[0, 1] > 0.85
    assert np.abs(scorer.contributions(values[:50])).mean(axis=0).argmax() == 2
    if not LEARNERS[name].needs_times:
        assert expit(scorer.score(values)).mean() == pytest.approx(event.mean(), abs=0.04)


def test_catboost_says_how_to_install_it_where_it_is_absent(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "catboost", None)
    assert [name for name, learner in LEARNERS.items() if not learner.available()] == ["catboost"]
    with pytest.raises(Refused, match="pip install"):
        LEARNERS["catboost"].fit(examples(100))
    with pytest.raises(Refused, match="pip install"):
        LEARNERS["catboost"].load(tmp_path)


@every_learner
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

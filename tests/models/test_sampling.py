"""Training on a weighted sample."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from ckd_core.evaluation.comparison import compare
from ckd_core.features.matrix import Feature
from ckd_core.models.learners.learner import Examples
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.models.runner import draw_by_outcome
from ckd_core.models.training import Plan, fit_for_today, train
from ckd_core.statistics.follow_up import censoring_weights
from ckd_core.studies.horizons import TWO_YEARS
from tests import made_up

PLAN = Plan(("age", "male", "egfr", "acr_mg_g"), (LEARNERS["ridge"],), (TWO_YEARS,), against_age_and_sex=False)


@pytest.fixture(scope="module")
def cohort():
    return made_up.cohort(made_up.registry(4000, frailty_effect=0, loss_rate=0.3))


def watching(learner, seen):
    return replace(learner, fit=lambda examples: seen.append(examples) or learner.fit(examples))


def watched(cohort, sample):
    """A run, and what each of its fits learnt from."""
    seen = []
    return train(cohort, replace(PLAN, learners=(watching(LEARNERS["ridge"], seen),), sample=sample)), seen


def final_fit(cohort, name, **design):
    """What the fit to everyone learnt from, and its scorer."""
    seen = []
    plan = replace(PLAN, learners=(watching(LEARNERS[name], seen),), folds=2, **design)
    scorer = fit_for_today(cohort, plan, None).final.scorer
    (final,) = (examples for examples in seen if examples.kept)
    return final, scorer


def test_fits_see_a_sample_that_stands_for_everyone_and_risks_stay_calibrated(cohort):
    run, seen = watched(cohort, 1000)
    assert {len(examples.values) for examples in seen} == {1000}
    final, events = max(seen, key=lambda examples: examples.events.sum()), cohort.follow_up.event_by(TWO_YEARS.days)
    assert final.events.sum() == events.sum() < 400
    assert final.stands_for.sum() == pytest.approx(len(cohort))
    assert final.weights[final.events] == pytest.approx(censoring_weights(cohort.follow_up, TWO_YEARS.days)[events])
    (result,) = compare(run.held_out).results
    assert result.performance.n == len(cohort)
    assert result.performance.observed_over_expected == pytest.approx(1, abs=0.05)
    assert any("over 1,000 patients learnt from a weighted sample" in note for note in run.notes)


def test_a_sample_smaller_than_the_events_keeps_them_all_with_as_many_others(cohort):
    assert all(len(each.values) == 2 * each.events.sum() > 100 for each in watched(cohort, 10)[1])


def test_a_sample_as_large_as_the_cohort_changes_nothing(cohort):
    sampled, whole = (train(cohort, replace(PLAN, sample=sample)) for sample in (len(cohort), None))
    assert sampled.held_out.equals(whole.held_out)
    assert sampled.notes == whole.notes


@pytest.mark.parametrize("name", ["logistic", "cox", "xgboost"])
def test_uncalibrated_scores_and_the_start_of_explanations_are_those_of_the_whole_cohort(cohort, name):
    """Unweighted, this sample would raise the odds fourfold, and explanations would start from a sicker patient."""
    means = []
    for sample in (None, 1200):
        final, scorer = final_fit(cohort, name, sample=sample)
        values = final.values.toarray() if LEARNERS[name].learns_sparsely else final.values
        means.append(np.average(expit(scorer.score(values)), weights=final.weights))
        reasons = scorer.contributions(values).sum(axis=1)
        assert np.average(reasons, weights=final.stands_for) == pytest.approx(0, abs=1e-3)
    assert means[1] == pytest.approx(means[0], rel=0.1)


@pytest.mark.parametrize("sample", [None, 800])
def test_a_studys_controls_keep_their_balance_and_the_whole_cohorts_censoring_weights(cohort, sample):
    final, _ = final_fit(cohort, "ridge", controls_per_case=3, sample=sample)
    events, weights = cohort.follow_up.event_by(TWO_YEARS.days), censoring_weights(cohort.follow_up, TWO_YEARS.days)
    assert len(final.values) == (sample or 4 * events.sum()) <= 4 * events.sum()
    assert final.weights[final.events] == pytest.approx(weights[events])
    assert final.weights[~final.events].sum() == pytest.approx(3 * events.sum() * weights[~events].mean(), rel=0.1)
    assert final.stands_for.sum() == pytest.approx(len(cohort))


@pytest.mark.parametrize("design", [{"sample": 800}, {"controls_per_case": 2}], ids=["sample", "controls"])
@pytest.mark.parametrize("name", ["lasso", "chained-ridge", "lightgbm"])
def test_explanations_start_from_the_cohorts_typical_patient_and_not_the_samples(cohort, name, design, tmp_path):
    final, scorer = final_fit(cohort, name, **design)
    scorer.save(tmp_path)
    scores, stored = scorer.score(final.values), LEARNERS[name].load(tmp_path)
    starts = scores - stored.contributions(final.values).sum(axis=1)
    assert starts == pytest.approx(np.average(scores, weights=final.stands_for), abs=0.01)
    assert starts[0] < scores.mean() - 0.2


def test_a_networks_explanations_start_from_the_cohorts_mean_input(cohort):
    values = cohort.patients[["egfr"]].to_numpy()
    drawn, sampling = draw_by_outcome(cohort.follow_up, TWO_YEARS.days, None, 800, seed=0)
    features, follow_up = (Feature("egfr", "eGFR"),), cohort.follow_up[drawn]
    examples = Examples(values[drawn], features, follow_up, TWO_YEARS.days, seed=0, sampling=sampling)
    scorer = LEARNERS["dense-network"].fit(examples)[-1]
    typical, in_sample = scorer.contributions(np.array([[values.mean()], [values[drawn].mean()]]))[:, 0]
    assert abs(typical) < in_sample / 4

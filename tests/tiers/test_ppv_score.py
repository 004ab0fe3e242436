import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from sklearn.metrics import precision_recall_curve

from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import OVERALL, Horizon
from ckd_core.tiers.ppv_score import ppv_mapping, ppv_tiers
from ckd_core.tiers.summary import TierBasis


def basis(*runs):
    """From (risk, patients, cases)."""
    risk = np.repeat([run[0] for run in runs], [run[1] for run in runs])
    event = np.concatenate([np.arange(patients) < cases for _, patients, cases in runs])
    return TierBasis.build(risk, FollowUp.yes_no(event), OVERALL)


THREE = basis((0.001, 9000, 9), (0.01, 800, 8), (0.1, 200, 20))


def test_a_hand_worked_mapping_and_its_tiers():
    mapping = ppv_mapping(THREE)
    assert mapping.share == pytest.approx([0.0037, 0.028, 0.1])
    tiers = ppv_tiers(THREE, mapping)
    assert [(tier.begins_at, tier.patients) for tier in tiers] == [(0, 9000), (0.01, 800), (0.1, 200)]
    assert [tier.relative_risk for tier in tiers] == pytest.approx(np.array([0.001, 0.01, 0.1]) / 0.0037)


def test_a_mapping_carries_to_other_patients():
    tiers = ppv_tiers(basis((0.0001, 10, 0), (0.3, 5, 1)), ppv_mapping(THREE))
    assert [tier.patients for tier in tiers] == [10, 0, 5]
    assert "no patient here" in tiers[1].why_empty


def test_tiers_begin_where_scikit_learns_precision_reaches_the_cutoffs():
    random = np.random.default_rng(0)
    risk = np.exp(random.normal(-7, 1.6, 60_000)).clip(max=0.9)
    event = random.random(len(risk)) < risk
    mapping = ppv_mapping(TierBasis.build(risk, FollowUp.yes_no(event), OVERALL))
    precision, _, cutoffs = precision_recall_curve(event, risk)
    assert mapping.share == pytest.approx(precision[np.searchsorted(cutoffs, mapping.risk)])
    for start, cutoff in zip(mapping.begins_at, (0.005, 0.05), strict=True):
        place = np.searchsorted(cutoffs, start)
        assert precision[place - 1] < cutoff <= precision[place]


def test_the_share_allows_for_censoring():
    random = np.random.default_rng(0)
    risk, days = random.uniform(0, 0.3, 2000), random.integers(1, 700, 2000).astype(float)
    event = random.random(2000) < risk
    mapping = ppv_mapping(TierBasis.build(risk, FollowUp(days, event * 1), Horizon(12)))
    above = risk >= mapping.risk[30]
    assert mapping.share[30] == pytest.approx(1 - KaplanMeierFitter().fit(days[above], event[above]).predict(365))


@pytest.mark.parametrize(
    ("runs", "empty", "why"),
    [
        ([(0.01, 800, 8), (0.1, 200, 20)], 0, "overall rate, 2.8%"),
        ([(0.001, 9000, 9), (0.1, 200, 20)], 1, "both cutoffs in one step"),
        ([(0.001, 9000, 9), (0.01, 800, 12), (0.9, 1, 1)], 2, "10 or more cases"),
    ],
)
def test_an_empty_tier_is_explained(runs, empty, why):
    tiers = ppv_tiers(basis(*runs), ppv_mapping(basis(*runs)))
    assert [number for number, tier in enumerate(tiers) if not tier.patients] == [empty]
    assert why in tiers[empty].why_empty


def test_nine_cases_are_too_few():
    assert ppv_mapping(basis((0.1, 100, 9))) is None

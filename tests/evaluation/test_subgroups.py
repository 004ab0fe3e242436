from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from sklearn.metrics import roc_auc_score

from ckd_core.evaluation.accuracy import TOO_FEW, TOO_SHORT
from ckd_core.evaluation.subgroups import by_subgroup
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import OVERALL, Horizon

RANDOM = np.random.default_rng(0)
RISK = RANDOM.uniform(0, 0.4, 3000)
EVENT = RANDOM.random(3000) < RISK


def named(patients, follow_up=None, horizon=OVERALL):
    results = by_subgroup(pd.DataFrame(patients, range(len(RISK))), RISK, follow_up or FollowUp.yes_no(EVENT), horizon)
    return {result.name: result for result in results}


def test_a_subgroup_is_measured_on_its_own_patients_and_65_is_old():
    age = RANDOM.choice([64, 65, np.nan], 3000)
    results = named({"age": age, "male": 1.0})
    assert list(results) == ["Everyone", "Age: Under 65", "Age: 65 or more", "Age: Not recorded"]
    old, rows = results["Age: 65 or more"], age == 65
    assert (old.n, old.events) == (rows.sum(), EVENT[rows].sum())
    assert old.auc.value == pytest.approx(roc_auc_score(EVENT[rows], RISK[rows]))
    assert old.observed_over_expected.value == pytest.approx(EVENT[rows].sum() / RISK[rows].sum())


def test_the_youngest_and_oldest_are_measured_apart():
    age = RANDOM.choice([49, 50, 85, 86], 3000)
    sizes = [named({"age": age})[f"Age, at the extremes: {label}"].n for label in ("Under 50", "Over 85")]
    assert sizes == [np.sum(age == 49), np.sum(age == 86)]


def test_observed_over_expected_matches_lifelines_under_censoring():
    days = RANDOM.integers(1, 700, 3000).astype(float)
    ratio = named({}, FollowUp(days, EVENT * 1), Horizon(12))["Everyone"].observed_over_expected
    fit = KaplanMeierFitter().fit(days, EVENT)
    survival = [fit.predict(365), *fit.confidence_interval_.loc[:365].iloc[-1][::-1]]
    assert [ratio.value, ratio.low, ratio.high] == pytest.approx((1 - np.array(survival)) / RISK.mean())


def test_small_clinics_are_pooled_and_every_family_adds_up():
    results = named({"clinic": RANDOM.integers(0, 40, 3000).astype(str), "ckd_stage": RANDOM.choice([3, np.nan], 3000)})
    assert {"Clinic: 29 smaller ones together", "CKD stage: None recorded"} < set(results)
    for family in ("Clinic", "CKD stage"):
        assert sum(each.n for each in results.values() if each.family == family) == 3000


def test_a_subgroup_says_why_it_has_no_figure():
    clinic = np.repeat(["Tiny", "New", "Spared", "Main"], [20, 300, 300, 2380])
    days = np.where(clinic == "New", 100.0, 365)
    results = named({"clinic": clinic}, FollowUp(days, (EVENT & (clinic != "Spared")) * 1), Horizon(12))
    tiny, new, spared = (results[f"Clinic: {name}"] for name in ("Tiny", "New", "Spared"))
    assert (tiny.auc, tiny.observed_over_expected, tiny.why_not) == (None, None, TOO_FEW)
    assert (new.auc, new.observed_over_expected, new.why_not) == (None, None, TOO_SHORT)
    assert spared.auc is None
    # Wilson's upper limit for none of 300, over their mean risk.
    high = 1.959964**2 / (300 + 1.959964**2) / RISK[clinic == "Spared"].mean()
    assert astuple(spared.observed_over_expected) == pytest.approx((0, 0, high))

import numpy as np
import pandas as pd
import pytest

from ckd_core.features.matrix import Feature, FeatureMatrix
from ckd_core.features.screening import suspected_leaks


def suspected(columns, events):
    matrix = FeatureMatrix.from_columns(columns, len(events))
    return [feature.name for feature, _ in suspected_leaks(matrix, np.arange(len(events)), events)]


def test_planted_leaks_are_flagged_and_strong_honest_features_are_not():
    random = np.random.default_rng(0)
    events, chance, noise = random.random(4000) < 0.05, random.random(4000), random.normal(size=4000)
    leaks = {
        Feature("noisy copy", ""): events + 0.25 * noise,
        Feature("upside down", ""): 0.25 * noise - events,
        Feature("sometimes flipped", ""): 1.0 * (events ^ (chance < 0.05)),
        Feature("code", "", sparse=True): 1.0 * (chance < np.where(events, 0.6, 0.005)),
        Feature("measured in cases", ""): np.where(chance < np.where(events, 0.7, 0.01), noise, np.nan),
        Feature("missing in cases", ""): np.where(events, np.nan, noise),
    }
    honest = {
        Feature("strong", ""): 2 * events + noise,
        Feature("common code", "", sparse=True): 1.0 * (chance < np.where(events, 0.7, 0.2)),
        Feature("never recorded", ""): np.full(4000, np.nan),
    }
    assert suspected(leaks | honest, events) == [feature.name for feature in leaks]


@pytest.mark.parametrize("years", [2, 5])
def test_real_egfr_and_acr_are_not_flagged(shared, years):
    table = pd.read_csv(shared("data/uk-primary-care/cohort.csv"))
    table = table[(table["time"] > years) | (table["rrt"] == 1) | (table["death"] == 1)]
    events = ((table["rrt"] == 1) & (table["time"] <= years)).to_numpy()
    assert events.sum() >= 20
    assert not suspected({Feature(name, ""): table[name].to_numpy() for name in ("epi", "acr_mgmmol")}, events)

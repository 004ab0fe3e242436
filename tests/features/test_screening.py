import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from ckd_core.features import screening
from ckd_core.features.matrix import Feature, FeatureMatrix
from ckd_core.features.screening import Screen

PATIENTS = 900
EVENTS = np.random.default_rng(0).random(PATIENTS) < 0.25
ROWS = np.arange(0, PATIENTS, 2)


def count(name, block="codes"):
    return Feature(name, name, sparse=True, block=block)


@pytest.fixture(scope="module")
def columns():
    """Counts, and measurements with ties, zeros and gaps, from unrelated to the outcome to strongly related."""
    random, made = np.random.default_rng(1), {}
    for number, effect in enumerate(np.linspace(0, 0.8, 30)):
        made[count(f"count {number}")] = random.poisson(0.4 * (1 + effect * EVENTS)).astype(float)
        level = np.round(random.normal(effect * EVENTS))
        made[Feature(f"level {number}", "", block="codes")] = np.where(random.random(PATIENTS) < 0.4, np.nan, level)
    return made


def scipy_p(feature, values):
    values, events = values[ROWS], EVENTS[ROWS]
    values, events = values[~np.isnan(values)], events[~np.isnan(values)]
    high = values > (0 if feature.sparse else np.median(values))
    table = [[np.sum((high == side) & (events == outcome)) for outcome in (0, 1)] for side in (0, 1)]
    return chi2_contingency(table, correction=False).pvalue


def selected(screen, columns):
    matrix = FeatureMatrix.from_columns(columns, PATIENTS)
    return [feature.name for feature in screen.select(matrix, ROWS, EVENTS[ROWS])]


def test_p_values_equal_scipys(columns):
    _, p_values = screening._chi_square(FeatureMatrix.from_columns(columns, PATIENTS), ROWS, EVENTS[ROWS])
    assert p_values == pytest.approx([scipy_p(*column) for column in columns.items()], rel=1e-9)


def test_the_screen_keeps_what_scipy_finds_significant_in_the_given_rows(columns):
    expected = [feature.name for feature, values in columns.items() if scipy_p(feature, values) <= 0.05]
    assert 5 < len(expected) < len(columns) - 5
    assert selected(Screen(("codes",)), columns) == expected


def test_only_the_strongest_pass_when_too_many_are_significant(columns, monkeypatch):
    monkeypatch.setattr(screening, "MOST_PASSED", 3)
    strongest = sorted(columns, key=lambda feature: scipy_p(feature, columns[feature]))[:3]
    assert set(selected(Screen(("codes",)), columns)) == {feature.name for feature in strongest}


def test_listed_and_unscreened_features_need_no_test_but_rare_ones_are_dropped():
    everyone, rare = np.ones(PATIENTS), np.isin(np.arange(PATIENTS), ROWS[EVENTS[ROWS]][:19]).astype(float)
    columns = {
        count("code:constant"): everyone,
        count("listed:constant"): everyone,
        count("unscreened", block="conditions"): everyone,
        count("code:rare"): rare,
        Feature("lab:never", "", block="codes"): np.full(PATIENTS, np.nan),
        Feature("age", "Age"): everyone,
    }
    assert selected(Screen(("codes",), ("listed:*",)), columns) == ["listed:constant", "unscreened", "age"]


def test_correlations_equal_pandas(columns):
    matrix = FeatureMatrix.from_columns(columns, PATIENTS)
    expected = pd.DataFrame(matrix.dense(ROWS, matrix.features)).corr().to_numpy()
    assert screening._correlations(matrix, ROWS, matrix.features, 20) == pytest.approx(expected)


def test_the_later_of_two_features_alike_in_the_training_rows_is_dropped_but_never_age():
    first, age, other = np.random.default_rng(2).normal(size=(3, PATIENTS))
    training = np.isin(np.arange(PATIENTS), ROWS)
    columns = {
        "like age": 2 * age,
        "first": first,
        "mirror in training": np.where(training, -first, other),
        "copy elsewhere": np.where(training, other, first),
        "constant": np.full(PATIENTS, 0.1),
        "age": age,
    }
    kept = selected(Screen(most_correlation=0.9), {Feature(name, name): values for name, values in columns.items()})
    assert kept == ["first", "copy elsewhere", "constant", "age"]

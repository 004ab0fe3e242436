"""The CNN and the LSTM, on sequences whose signal is planted."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ckd_core.errors import Refused
from ckd_core.features.matrix import Feature, FeatureMatrix, Scale
from ckd_core.features.screening import Screen
from ckd_core.models.learners.learner import Examples
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.statistics.follow_up import YES_NO_DAYS, FollowUp

networks = pytest.mark.parametrize("name", ["cnn", "bilstm"])
TRAINING, TESTED = np.arange(1500), np.arange(1500, 2000)


def series(codes, periods):
    return [
        Feature(f"c{code}@{period}", f"c{code}", scale=Scale.COUNT, sparse=True, block="b", concept="c", period=period)
        for code in range(codes)
        for period in range(periods)
    ]


@cache
def ordered():
    """Everyone has codes 0 and 1 once, in neighbouring months, amid noise. Only cases have 0 before 1."""
    random, patients = np.random.default_rng(0), np.arange(2000)
    case, month = random.random(2000) < 0.3, random.integers(0, 11, 2000)
    counts = random.poisson(0.05, (2000, 8, 12)).astype(float)
    counts[:, :2] = 0
    counts[patients, 0, month + case] = counts[patients, 1, month + ~case] = 1
    columns = dict(zip(series(8, 12), counts.reshape(2000, -1).T, strict=True))
    age = np.where(random.random(2000) < 0.1, np.nan, random.normal(60, 10, 2000))
    return FeatureMatrix.from_columns({Feature("age", "Age"): age, **columns}, 2000), case


def learnt(name, matrix, seed=0):
    values = (matrix.compact if LEARNERS[name].reads_sequences else matrix.dense)(TRAINING, matrix.features)
    examples = Examples(values, matrix.features, FollowUp.yes_no(ordered()[1][TRAINING]), YES_NO_DAYS, seed)
    return LEARNERS[name].fit(examples)[-1]


fitted = cache(lambda name: learnt(name, ordered()[0]))


def held_out_auc(scorer, matrix):
    return roc_auc_score(ordered()[1][TESTED], scorer.score(matrix.dense(TESTED, matrix.features)))


@networks
def test_a_network_finds_a_signal_that_lies_only_in_the_order_of_events(name):
    assert held_out_auc(fitted(name), ordered()[0]) > 0.95


@pytest.mark.parametrize("name", ["lightgbm", "ridge", "random-forest", "decision-tree"])
def test_totals_do_not_find_it(name):
    totals = ordered()[0].totals
    assert held_out_auc(learnt(name, totals), totals) < 0.58


@networks
def test_attributions_add_up_and_fall_on_the_months_that_hold_the_signal(name):
    matrix, case = ordered()
    values = matrix.dense(TESTED[case[TESTED]][:16], matrix.features)
    found = fitted(name).contributions(values)
    assert np.ptp(fitted(name).score(values) - found.sum(axis=1)) < 1e-4
    strongest = np.abs(found).argmax(axis=1)
    assert {matrix.features[place].label for place in strongest} <= {"c0", "c1"}
    assert (values[range(16), strongest] == 1).all()


@networks
def test_a_network_repeats_under_its_seed_and_survives_storage(name, tmp_path):
    matrix = ordered()[0]
    values = matrix.compact(TESTED, matrix.features)
    learnt(name, matrix).save(tmp_path)
    assert LEARNERS[name].load(tmp_path).score(values).tolist() == fitted(name).score(values).tolist()
    assert learnt(name, matrix, seed=1).score(values).tolist() != fitted(name).score(values).tolist()


def test_sparse_and_dense_values_agree_and_totals_are_sums():
    matrix = ordered()[0]
    dense = matrix.dense(TESTED, matrix.features)
    np.testing.assert_array_equal(matrix.compact(TESTED, matrix.features).toarray(), dense)
    totals = matrix.totals.dense(TESTED, matrix.totals.features)
    assert totals[:, 1:].tolist() == dense[:, 1:].reshape(500, 8, 12).sum(axis=2).tolist()


def test_the_top_codes_are_kept_with_all_their_periods():
    matrix = ordered()[0]
    events = matrix.totals.dense(TRAINING, matrix.totals.features)[:, [4, 7]].sum(axis=1) > 1
    kept = Screen(top_codes=2).select(matrix, TRAINING, events)
    assert [each.name for each in kept] == ["age", *(f"c{code}@{month}" for code in (3, 6) for month in range(12))]


def test_a_network_says_that_it_needs_sequences():
    with pytest.raises(Refused, match="dated records in order"):
        learnt("cnn", ordered()[0].totals)


@pytest.mark.full
def test_the_papers_size_trains_and_scores_in_four_gigabytes():
    code = """
import re, numpy as np
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.models.runner import Task, fit_without
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import OVERALL
from tests.models.test_sequences import series
random, rows = np.random.default_rng(0), np.repeat(np.arange(90_000), 150)
columns = random.integers(0, 36_000, len(rows))
matrix = FeatureMatrix.from_entries(series(1500, 24), 90_000, rows, columns, np.ones(len(rows)))
case = FollowUp.yes_no(np.bincount(rows, columns < 48) > 0)
task = Task(matrix, np.arange(90_000), case, np.arange(90_000) % 3, (OVERALL,), 0)
risks = fit_without(task, LEARNERS["cnn"], [0], kept=False)[0].fit.risks(matrix, task.rows[::3])[:, 0]
# ru_maxrss would start from the peak of the process that runs the tests.
peak_kb = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(peak_kb / 2**20, np.corrcoef(risks, case.status[::3])[0, 1])
"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    print(said.stdout)
    gigabytes, correlation = map(float, said.stdout.split())
    assert gigabytes < 4 and correlation > 0.8

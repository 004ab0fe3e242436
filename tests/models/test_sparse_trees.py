import numpy as np
import pytest

from ckd_core.features.matrix import Feature, FeatureMatrix
from ckd_core.models.learners.learner import Examples
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.statistics.follow_up import YES_NO_DAYS, FollowUp


@pytest.mark.parametrize("name", [name for name, learner in LEARNERS.items() if learner.learns_sparsely])
def test_sparse_values_grow_the_trees_that_dense_ones_do(name):
    """A measured 0 is a value, and a count of 0 is not, whether or not it is stored."""
    random, rows = np.random.default_rng(0), np.arange(200)
    features = (Feature("test", "Test"), Feature("count", "Count", sparse=True), Feature("none", "None", sparse=True))
    at, columns = np.nonzero(random.random((200, 2)) < 0.7)
    matrix = FeatureMatrix.from_entries(features, 200, at, columns, random.integers(0, 4, len(at)))
    dense = matrix.dense(rows, features)
    outcome = FollowUp.yes_no(random.random(200) < 0.1 + 0.4 * (dense[:, :2] == 0).sum(axis=1))
    ours, theirs = (
        LEARNERS[name].fit(Examples(values, features, outcome, YES_NO_DAYS, seed=0))[-1]
        for values in (dense, matrix.compact(rows, features))
    )
    assert len(np.unique(ours.score(dense))) > 2
    np.testing.assert_array_equal(ours.score(dense), theirs.score(dense))
    np.testing.assert_array_equal(ours.contributions(dense), theirs.contributions(dense))

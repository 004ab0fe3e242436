import numpy as np
import pytest
from scipy import stats

from ckd_core.errors import Refused, TooFewEvents
from ckd_core.replication.results import CellResult, measure_folds, paired_p_value
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import TWO_YEARS


def test_accuracy_majority_and_auc_by_fold_on_a_hand_worked_case():
    status = np.array([1, 0, 0, 0, 1, 1, 0, 0])
    risk = [0.5, 0.1, 0.2, 0.7, 0.9, 0.3, 0.4, 0.1]
    measured = measure_folds(
        np.array(risk), FollowUp(np.where(status, 9.0, 900.0), status), np.repeat([0, 1], 4), TWO_YEARS
    )
    assert measured.to_dict("list") == {
        "accuracy": [0.75, 0.75],
        "majority": [0.75, 0.5],
        "auc": [pytest.approx(2 / 3), 0.75],
    }


def test_the_paired_test_is_students_with_the_variance_widened_for_overlapping_folds():
    first, second = np.random.default_rng(0).normal([[0.7], [0.68]], 0.03, (2, 30))
    widened = stats.ttest_rel(first, second).statistic / np.sqrt(1 + 30 / 29)
    assert paired_p_value(first, second) == pytest.approx(2 * stats.t.sf(abs(widened), 29))
    assert paired_p_value(first, first) == 1


def test_a_refusal_is_known_by_its_type_and_not_its_words():
    refusals = (TooFewEvents("Hardly anyone had it."), Refused("Too few events is only a column's name."))
    assert [CellResult(None, why_not=each).why_not_in_brief for each in refusals] == ["too few events", "not run"]

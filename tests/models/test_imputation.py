import numpy as np
import pytest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import Ridge

from ckd_core.models.learners.chained_logistic import RIDGE, ROUNDS, ChainedEquations


def gappy(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(500, 1)) * [1, 2, 30, 4] + random.normal(size=(500, 4)) + [0, 5, 100, -3]
    return values, np.where(random.random((500, 4)) < [0, 0.1, 0.2, 0.3], np.nan, values)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_new_patients_are_completed_as_scikit_learn_completes_them():
    training, new = gappy(0)[1], gappy(1)[1]
    means, spreads = np.nanmean(training, axis=0), np.nanstd(training, axis=0)
    imputer = IterativeImputer(Ridge(RIDGE), max_iter=ROUNDS, tol=0, skip_complete=True)
    expected = imputer.fit((training - means) / spreads).transform((new - means) / spreads) * spreads + means
    assert ChainedEquations.learnt_from(training).complete(new) == pytest.approx(expected)


def test_a_column_that_was_complete_in_training_is_imputed_too():
    training, given = gappy(0)[1], gappy(1)[0]
    given[:, 0] = np.nan
    equations = ChainedEquations.learnt_from(training)
    means, spreads = np.nanmean(training, axis=0), np.nanstd(training, axis=0)
    filled, new = ((values - means) / spreads for values in (equations.complete(training), given))
    expected = Ridge(RIDGE).fit(filled[:, 1:], filled[:, 0]).predict(new[:, 1:]) * spreads[0] + means[0]
    assert equations.complete(given)[:, 0] == pytest.approx(expected)

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.cohorts.cohort import Cohort
from ckd_core.explain.patient import risk_range
from ckd_core.models.fit import Calibrator, Link
from ckd_core.models.model import equation_model, predict
from ckd_core.models.scope import TrainedRange
from ckd_core.studies.horizons import FIVE_YEARS


def test_where_each_fit_is_a_mean_of_folds_the_interval_is_students():
    folds, model = np.array([-2.0, -2.4, -1.7, -2.9, -2.1]), equation_model(EQUATIONS["kfre-4-north-america"])

    def fit(seen):
        return replace(model.final, calibrator=Calibrator((seen.mean(),) * 2, slope=0))

    fold_fits = tuple(fit(np.delete(folds, fold)) for fold in range(5))
    trained = replace(model, population=TrainedRange(), final=fit(folds), fold_fits=fold_fits)
    patient = pd.DataFrame([{"patient_id": "1", "age": 65.0, "male": 1.0, "egfr": 25.0, "acr_mg_g": 300.0}])
    found = risk_range(predict(trained, Cohort(patient)), 0, FIVE_YEARS)
    expected = stats.ttest_1samp(folds, 0).confidence_interval()
    assert Link.LOGIT.linear(np.array([found.low, found.high])) == pytest.approx(expected)

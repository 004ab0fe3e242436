import numpy as np
import pytest

from ckd_core.charts.drivers import beeswarm, dependence
from ckd_core.explain.changes import measured_inputs
from ckd_core.explain.cohort import cohort_drivers
from ckd_core.explain.patient import explain_patient
from ckd_core.features.matrix import Feature, FeatureMatrix, Scale
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.models.model import predict
from ckd_core.models.training import Plan, train
from tests import made_up

LABEL = "Pattern of past diagnoses"


def test_a_vector_is_one_line_in_every_explanation():
    cohort = made_up.cohort(made_up.registry(600))
    columns = {
        Feature(f"vector:{n}", f"Part {n}", scale=Scale.VECTOR, sparse=True, group=LABEL, block="code-vectors"): (
            cohort.column("egfr") + np.random.default_rng(n).normal(0, 10, len(cohort))
        )
        for n in range(6)
    }
    events = FeatureMatrix.from_columns(columns, len(cohort))
    model = train(cohort, Plan(("age", "acr_mg_g"), (LEARNERS["logistic"],)), events=events).models["logistic"]
    predictions = predict(model, cohort, events=events)
    rows = np.flatnonzero(predictions.scored)[:30]
    reasons = [explain_patient(predictions, row, model.horizons[0]).contributions for row in rows]
    assert all(len(each) == 3 and LABEL in [reason.text for reason in each] for each in reasons)
    drivers = cohort_drivers(predictions)
    place = [feature.label for feature in drivers.features].index(LABEL)
    own = next(reason.contribution for reason in reasons[0] if reason.text == LABEL)
    assert np.abs(drivers.contributions[:, place] - own).min() == pytest.approx(0, abs=1e-9)
    assert len(beeswarm(drivers).layout.yaxis.ticktext) == 3
    assert len(dependence(drivers, place).data[0].x) == len(drivers.values)
    assert not any(each.feature.group for each in measured_inputs(predictions, rows[0]))

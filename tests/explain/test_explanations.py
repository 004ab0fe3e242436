import gc
import weakref

import numpy as np
import pandas as pd
import pytest

from ckd_core.charts.drivers import beeswarm, dependence, importance
from ckd_core.charts.patient import waterfall
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.explain.cohort import cohort_drivers
from ckd_core.explain.contributions import centred
from ckd_core.explain.patient import explain_patient
from ckd_core.features.matrix import Feature
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.models.model import equation_model, predict
from ckd_core.models.training import Plan, train
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS
from ckd_core.tiers.policy import Cutoffs
from tests import made_up

PREDICTORS = ("age", "male", "egfr", "acr_mg_g", "heart_failure")
KFRE = equation_model(EQUATIONS["kfre-4-north-america"])


@pytest.fixture(
    scope="module", params=["kfre", "from-kfre", "averaged", "logistic", "cox", "xgboost", "lasso", "ridge"]
)
def predictions(request):
    cohort = made_up.cohort(made_up.registry(600))
    model = KFRE
    if request.param in LEARNERS:
        model = train(cohort, Plan(PREDICTORS, (LEARNERS[request.param],))).models[request.param]
    return predict(model, cohort)


def one_patient(**values):
    cohort = Cohort(
        pd.DataFrame([{"patient_id": "1", "age": 65.0, "male": 1.0, "egfr": 25.0, "acr_mg_g": 300.0} | values])
    )
    return predict(KFRE, cohort)


@pytest.mark.parametrize("horizon", [TWO_YEARS, FIVE_YEARS])
def test_reasons_lead_from_one_starting_point_to_each_patients_risk(predictions, horizon):
    rows = np.flatnonzero(predictions.folds == predictions.folds[0])[:15]
    explanations = [explain_patient(predictions, row, horizon) for row in rows]
    totals = np.array([each.base + sum(reason.contribution for reason in each.contributions) for each in explanations])
    assert explanations[0].link.risk(totals) == pytest.approx(predictions.risk(horizon)[rows], abs=1e-9)
    assert np.ptp([each.base for each in explanations]) < 1e-4


def test_the_waterfall_ends_at_the_risk_shown(predictions):
    explanation, cutoffs = explain_patient(predictions, 3, FIVE_YEARS), Cutoffs.of([0.03, 0.05])
    figure = waterfall(explanation, cutoffs, "kidney failure within 5 years")
    bars = {y: base + x for bar in figure.data[:2] for y, base, x in zip(bar.y, bar.base, bar.x, strict=True)}
    assert explanation.link.risk(np.array([bars[max(bars)]]))[0] == pytest.approx(explanation.risk)
    assert cutoffs.percent(explanation.risk) in figure.layout.annotations[-1].text


def test_the_cohorts_main_driver_is_egfr_and_low_values_raise_risk(predictions):
    drivers = cohort_drivers(predictions)
    assert drivers.features[0].name == "egfr"
    points = dependence(drivers, 0).data[0]
    assert np.corrcoef(points.x, points.y)[0, 1] < -0.9
    assert importance(drivers).data[0].x[0] == pytest.approx(np.abs(points.y).mean())
    assert len(beeswarm(drivers).data[1].x) == drivers.values.size


def test_one_factors_chart_is_in_the_sites_units(predictions):
    drivers = cohort_drivers(predictions)
    place = [feature.name for feature in drivers.features].index("acr_mg_g")
    stored, si = dependence(drivers, place), dependence(drivers, place, si=True)
    assert si.layout.xaxis.title.text == "Urine ACR (mg/mmol)"
    assert si.data[0].x == pytest.approx(stored.data[0].x / 8.84)
    assert si.data[0].hovertext[0].count("mg/") == 1


def test_a_trend_is_converted_without_the_offset_of_a_level():
    feature, conversion = Feature("lab:hba1c_pct:slope", "HbA1c", "% a year", concept="lab:hba1c_pct").in_si_units()
    assert feature.describe(conversion.undo(1.0)) == "HbA1c: 10.9 mmol/mol a year"


def test_a_lone_patient_is_explained_from_the_equations_own_centre():
    explanation = explain_patient(one_patient(), 0, FIVE_YEARS)
    assert explanation.base == pytest.approx(np.log(-np.log(0.9240)))
    assert explanation.contributions[0].text == "eGFR: 25 mL/min/1.73 m²"
    assert explanation.contributions[0].contribution == pytest.approx(-0.5567 * (25 / 5 - 7.222))


def test_bounds_and_estimates_are_named_in_the_reasons():
    explanation = explain_patient(one_patient(egfr=15.0, egfr_typed="<15", acr_source="pcr"), 0, FIVE_YEARS)
    texts = {reason.feature: reason.text for reason in explanation.contributions}
    assert texts["egfr"] == "eGFR: <15 as reported"
    assert texts["acr_mg_g"] == "Urine ACR: 300 mg/g (33.9 mg/mmol), estimated from PCR"


def test_a_patient_who_is_not_scored_is_refused_with_the_reason():
    with pytest.raises(Refused, match="eGFR is 60 or more"):
        explain_patient(one_patient(egfr=95.0), 0, FIVE_YEARS)


def test_explaining_a_cohort_does_not_keep_its_patients_in_memory():
    predictions = centred(predict(KFRE, made_up.cohort(made_up.registry(50))))
    assert explain_patient(predictions, 0, FIVE_YEARS).reference == "A typical patient"
    held = weakref.ref(predictions)
    del predictions
    gc.collect()
    assert held() is None


def test_two_features_that_say_the_same_are_one_reason():
    table = made_up.registry(600)
    cohort = made_up.cohort(table.assign(**{"extra:Heart failure": table["heart_failure"]}))
    model = train(cohort, Plan((*PREDICTORS, "extra:Heart failure"), (LEARNERS["ridge"],), folds=3)).models["ridge"]
    explanation = explain_patient(predict(model, cohort), 0, FIVE_YEARS)
    total = explanation.base + sum(reason.contribution for reason in explanation.contributions)
    assert [reason.label for reason in explanation.contributions].count("Heart failure") == 1
    assert explanation.link.risk(np.array([total]))[0] == pytest.approx(explanation.risk)

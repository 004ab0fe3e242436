"""The figures that come with the UK primary-care cohort, from KFRE through to the tiers."""

import pandas as pd
import pytest

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.statistics.curves import Timeline, aalen_johansen, kaplan_meier
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import auc, index_of_prediction_accuracy, observed_risk
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.summary import TierBasis, by_cutoff, summarise


@pytest.fixture(scope="module")
def cohort(shared):
    rows = pd.read_csv(shared("data/uk-primary-care/cohort.csv"))
    follow_up = FollowUp(rows.time.to_numpy() * 365.25, (rows.rrt + 2 * rows.death).to_numpy())
    return rows.assign(egfr=rows.epi, acr_mg_g=rows.acr_mgmmol * 8.84), follow_up


@pytest.mark.parametrize(
    ("horizon", "events", "risks"),
    [(TWO_YEARS, 89, [0.00637, 0.00625]), (FIVE_YEARS, 218, [0.01831, 0.01699])],
)
def test_the_overall_curves_are_reproduced(cohort, horizon, events, risks):
    counts = Timeline.of(cohort[1]).count_all()
    assert counts.events_by(horizon.days) == events
    assert [round(curve(counts).at(horizon.days).risk, 5) for curve in (kaplan_meier, aalen_johansen)] == risks


@pytest.mark.parametrize(
    ("name", "horizon", "expected"),
    [
        ("kfre-4-uk", TWO_YEARS, (0.930, 0.186, 0.96)),
        ("kfre-4-uk", FIVE_YEARS, (0.925, 0.234, 0.87)),
        ("kfre-4-north-america", TWO_YEARS, (0.930, 0.138, 0.51)),
        ("kfre-4-north-america", FIVE_YEARS, (0.925, 0.157, 0.55)),
    ],
)
def test_kfres_accuracy_is_reproduced(cohort, name, horizon, expected):
    patients, follow_up = cohort
    risk = EQUATIONS[name].risk(patients, horizon.months)
    # Within one unit of the last stated digit: some figures lie at a rounding edge (0.92945, 0.23350).
    assert auc(risk, follow_up, horizon.days) == pytest.approx(expected[0], abs=0.001)
    assert index_of_prediction_accuracy(risk, follow_up, horizon.days) == pytest.approx(expected[1], abs=0.001)
    assert round(observed_risk(follow_up, horizon.days) / risk.mean(), 2) == expected[2]


def test_the_tiers_are_reproduced(cohort):
    patients, follow_up = cohort
    basis = TierBasis.build(EQUATIONS["kfre-4-uk"].risk(patients, 60), follow_up, FIVE_YEARS)
    summary = summarise(basis, Cutoffs.of([0.03, 0.05]))
    assert [tier.patients for tier in summary.tiers] == [13_354, 547, 1_002]
    risks = [round(curve.at(FIVE_YEARS.days).risk, 5) for curve in summary.curves.kaplan_meier]
    assert risks == [0.00436, 0.02623, 0.20530]
    assert by_cutoff(basis, [0.05])[0].ppv == summary.tiers[2].observed

import numpy as np
import pandas as pd
import pytest

from ckd_core.charts.accuracy import calibration
from ckd_core.charts.cohort import kdigo_grid
from ckd_core.charts.curves import curves_by_tier
from ckd_core.charts.tiers import risk_distribution
from ckd_core.clinical.staging import kdigo_counts
from ckd_core.errors import Refused
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import calibration_bins
from ckd_core.studies.horizons import FIVE_YEARS, Horizon
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.summary import TierBasis, summarise

RANDOM = np.random.default_rng(0)
RISK = np.append(RANDOM.uniform(0, 0.5, 8997), [0, 0.03, 0.05])
FOLLOW_UP = FollowUp(RANDOM.uniform(0, 3000, 9000), RANDOM.integers(0, 3, 9000))
BASIS = TierBasis.build(RISK, FOLLOW_UP, FIVE_YEARS)
CUTOFFS = Cutoffs((0.03, 0.05, 0.9), ("<i>Low", "Middle", "High", "Empty"))
SUMMARY = summarise(BASIS, CUTOFFS)


def drawn(figure, dashed):
    return [trace for trace in figure.data if trace.hovertemplate and bool(trace.line.dash) == dashed]


def test_the_solid_line_gives_the_cards_risk_and_both_kinds_are_named():
    figure = curves_by_tier(SUMMARY, "kidney failure")
    solid, dashed = (drawn(figure, each)[2] for each in (False, True))
    at_horizon = [line.y[np.searchsorted(line.x, 5, side="right") - 1] for line in (solid, dashed)]
    assert at_horizon[0] == pytest.approx(100 * SUMMARY.tiers[2].observed, abs=0.2)
    assert at_horizon[0] + 3 < at_horizon[1] < max(dashed.y) < figure.layout.yaxis.range[1]
    assert solid.line.color == dashed.line.color
    key = {trace.name: trace.line.dash for trace in figure.data if trace.legend == "legend2"}
    assert key == {"Cumulative incidence": "solid", "1 − Kaplan-Meier": dashed.line.dash}


def test_without_deaths_there_is_one_kaplan_meier_line_for_each_tier():
    follow_up = FollowUp(FOLLOW_UP.days, FOLLOW_UP.status % 2, deaths_known=False)
    figure = curves_by_tier(summarise(TierBasis.build(RISK, follow_up, FIVE_YEARS), CUTOFFS), "x")
    assert (len(drawn(figure, False)), drawn(figure, True)) == (3, [])
    assert "Kaplan-Meier" in figure.layout.yaxis.title.text


@pytest.mark.parametrize("dashed", [False, True])
def test_thinned_lines_lie_on_their_curves(dashed):
    lines = drawn(curves_by_tier(SUMMARY, "kidney failure"), dashed)
    curves = SUMMARY.curves.kaplan_meier if dashed else SUMMARY.curves.cumulative_incidence
    for line, curve in zip(lines, curves[:3], strict=True):
        assert len(line.x) <= 302
        assert 5 < line.x[-1] < 5.5
        assert line.y == pytest.approx([100 * curve.at(years * 365.25 + 1e-6).risk for years in line.x])


@pytest.mark.parametrize(("months", "ticks", "unit_days"), [(60, range(6), 365.25), (18, range(0, 19, 3), 30.4375)])
def test_numbers_at_risk_stand_under_the_ticks(months, ticks, unit_days):
    figure = curves_by_tier(summarise(TierBasis.build(RISK, FOLLOW_UP, Horizon(months)), CUTOFFS), "x")
    row = [trace for trace in figure.data if trace.mode == "text"][2]
    days = FOLLOW_UP.days[RISK >= 0.05]
    assert list(row.x) == list(figure.layout.xaxis.tickvals) == list(ticks)
    # Years of 365 days count as whole ones.
    assert list(row.text) == [
        f"{(days >= int(tick * unit_days) - (tick * unit_days >= 1461)).sum():,}" for tick in ticks
    ]


def test_curves_are_refused_without_follow_up():
    with pytest.raises(Refused, match="follow-up"):
        curves_by_tier(summarise(TierBasis.build(RISK, None, FIVE_YEARS), CUTOFFS), "x")


def test_each_tiers_bars_add_up_to_its_size():
    bars = risk_distribution(BASIS, CUTOFFS).data
    assert [bar.y.sum() for bar in bars] == [tier.patients for tier in SUMMARY.tiers]


@pytest.mark.parametrize("patients", [9000, 1, 0])
def test_charts_count_their_patients_and_escape_users_text(patients):
    risk, follow_up = RISK[:patients], FOLLOW_UP[np.arange(patients)]
    basis = TierBasis.build(risk, follow_up, FIVE_YEARS)
    for figure in (
        curves_by_tier(summarise(basis, CUTOFFS), "<i>x"),
        risk_distribution(basis, CUTOFFS),
        calibration(calibration_bins(risk, follow_up, FIVE_YEARS.days), "<i>x", FIVE_YEARS),
    ):
        assert f"{patients:,} patient" in figure.layout.title.text
        assert "&lt;i&gt;" in str(figure.to_dict())
        assert "<i>" not in str(figure.to_dict())


@pytest.mark.parametrize(("si", "unit", "limits"), [(False, "mg/g", "30–300"), (True, "mg/mmol", "3–30")])
def test_the_kdigo_grid_is_in_the_sites_units(si, unit, limits):
    figure = kdigo_grid(kdigo_counts(pd.DataFrame({"egfr": [50], "acr_mg_g": 100})), si)
    assert (figure.layout.xaxis.title.text, figure.data[0].x[1]) == (f"Urine ACR ({unit})", f"<b>A2</b><br>{limits}")


def test_the_kdigo_grid_names_each_risk_and_says_who_is_left_out():
    figure = kdigo_grid(kdigo_counts(pd.DataFrame({"egfr": [50, 50, np.nan], "acr_mg_g": 100})))
    assert figure.data[0].text[2][1] == "<b>2</b><br>high"
    assert "Not shown: 1 patient " in figure.layout.title.text

import numpy as np
import pandas as pd
import pytest

from ckd_core.simulate.members import LEAVING_PER_QUARTER
from ckd_core.simulate.population import write_population
from ckd_core.simulate.registry import baseline_tables

INDEX = pd.Timestamp("2016-12-31")


@pytest.fixture(scope="module")
def registry(demo):
    return baseline_tables(demo)


def test_the_demo_has_enough_patients_and_events_to_learn_from(registry):
    baseline, diagnoses = registry
    failures = (baseline.event & (baseline.followup_days <= 1826)).sum()
    print(f"{len(baseline)} patients, {baseline.acr_mg_g.notna().mean():.0%} with ACR, {failures} failures")
    assert len(baseline) >= 2_500
    assert baseline.acr_mg_g.notna().mean() > 0.8
    assert failures >= 150
    assert list(diagnoses.columns) == ["patient_id", "encounter_id", "code", "position"]
    assert diagnoses.patient_id.isin(baseline.patient_id).all()


def test_egfr_is_the_latest_taken_out_of_hospital(registry, query):
    labs = query("FROM labs WHERE code = '98979-8' AND date BETWEEN '2015-01-01' AND '2016-12-31'")
    stays = labs.reset_index().merge(query("FROM encounters WHERE type = 'inpatient'"), on="patient_id")
    labs = labs.drop(stays["index"][stays.date_x.between(stays.date_y, stays.end_date)])
    latest = labs.sort_values(["date", "value"]).groupby("patient_id").value.last()
    gone = query("""
        SELECT patient_id FROM enrollment JOIN kidney_failure USING (patient_id)
        WHERE end_date <= '2016-12-31' OR date <= '2016-12-31'
    """).patient_id
    expected = latest[latest < 60].drop(gone, errors="ignore")
    assert registry[0].set_index("patient_id").egfr.to_dict() == expected.to_dict()


def test_follow_up_ends_at_the_first_of_failure_death_and_leaving(registry, query):
    truth = query("FROM kidney_failure JOIN enrollment USING (patient_id) JOIN patients USING (patient_id)")
    rows = registry[0].merge(truth, on="patient_id")
    end = rows[["date", "end_date"]].min(axis=1).clip(upper=pd.Timestamp("2022-10-31"))
    assert (rows.followup_days == (end - INDEX).dt.days).all()
    assert (rows.event == (rows.date == end)).all()
    assert (rows.death == ((rows.death_date == end) & (rows.date != end))).all()


def test_no_diagnosis_comes_from_after_the_index_date(registry, query):
    dated = registry[1].merge(query("FROM encounters"), on="encounter_id")
    assert len(dated) == len(registry[1]) > 10_000
    assert dated.date.between("2015-10-01", INDEX).all()


def test_kfre_is_roughly_calibrated_and_short_of_the_true_risk(registry, query):
    from sklearn.metrics import roc_auc_score

    rows = registry[0].dropna(subset="acr_mg_g")
    rows = rows.merge(query("SELECT patient_id, kidney_failure_5y FROM risks WHERE year(date) = 2016"))
    score = (
        -0.2201 * (rows.age / 10 - 7.036)
        + 0.2467 * ((rows.sex == "M") - 0.5642)
        - 0.5567 * (rows.egfr / 5 - 7.222)
        + 0.4510 * (np.log(rows.acr_mg_g) - 5.137)
    )
    kfre = 1 - 0.9240 ** np.exp(score)
    failed = (rows.event == 1) & (rows.followup_days <= 1826)
    known = failed | (rows.death == 1) | (rows.followup_days > 1826)
    weight = known * (1 - LEAVING_PER_QUARTER) ** -(rows.followup_days.clip(upper=1826) / 91.3)
    auc, true_auc = (roc_auc_score(failed, risk, sample_weight=weight) for risk in (kfre, rows.kidney_failure_5y))
    observed_to_expected = (failed * weight).sum() / kfre.sum()
    print(f"KFRE AUC {auc:.3f}, true risk {true_auc:.3f}, observed/expected {observed_to_expected:.2f}")
    assert 0.86 < auc < true_auc - 0.01
    assert 0.8 < observed_to_expected < 1.25


@pytest.mark.parametrize("seed", range(3))
def test_a_population_too_small_for_a_registry_gives_empty_or_tiny_tables(tmp_path, seed):
    write_population(tmp_path, 1, seed)
    baseline, _ = baseline_tables(tmp_path)
    assert len(baseline) <= 1
    assert {"patient_id", "egfr", "followup_days"} <= set(baseline.columns)

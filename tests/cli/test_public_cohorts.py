import json

import pytest


@pytest.mark.full
def test_on_the_uk_cohort_the_recommended_model_and_xgboost_beat_kfre(ckd, shared):
    cohort = shared("data/uk-primary-care/cohort.csv")
    assert ckd("import", cohort, "--name", "uk", "--column", "followup_years=time").status == 0
    assert ckd("train", "uk", "--name", "uk").status == 0
    best, trees, kfre = (
        json.loads(ckd("evaluate", model, "--on", "uk", "--json").out)["horizons"]["5y"]
        for model in ("uk", "uk/xgboost", "kfre-4-uk")
    )
    assert (kfre["events"], kfre["auc"], kfre["ipa"]) == pytest.approx((218, 0.925, 0.234), abs=0.001)
    assert best["auc"] >= 0.93 and best["ipa"] >= 0.28
    assert 0.9 <= best["observed"] / best["expected"] <= 1.1
    assert trees["auc"] > kfre["auc"] and trees["ipa"] > kfre["ipa"]


def test_the_route_cohort_trains_on_its_yes_no_outcome(ckd, shared):
    columns = ["--column", "pcr_g_g=Protein_Creatinine_Ratio", "--column", "ignore=Dipstick_Proteinuria"]
    imported = ckd(
        "import", shared("data/ckd-route/ckd.csv"), "--name", "route", *columns, "--answer", "sex_coding=1m2f"
    )
    assert imported.status == 0, imported.err
    assert ckd("train", "route", "--name", "route").status == 0
    overall = json.loads(ckd("evaluate", "route", "--json").out)["horizons"]["overall"]
    assert (overall["n"], overall["events"]) == (1138, 280)
    assert overall["auc"] > 0.88

"""Files that are sound but say little, from import to result: a plain explanation or a true figure."""

import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def cohort(ckd, tmp_path):
    """Import 300 women, of whom the first few have kidney failure and the lowest eGFRs."""

    def load(events):
        random, has_event = np.random.default_rng(0), np.arange(300) < events
        table = {
            "age": random.integers(40, 85, 300),
            "sex": "F",
            "egfr": np.where(has_event, random.uniform(12, 40, 300), random.uniform(25, 59, 300)),
            "acr_mg_g": random.lognormal(4, 1, 300),
            "followup_days": np.where(has_event, random.integers(30, 700, 300), 1000),
            "event": has_event.astype(int),
        }
        pd.DataFrame(table).to_csv(tmp_path / "thin.csv", index=False)
        assert ckd("import", tmp_path / "thin.csv", "--name", "thin").status == 0

    return load


@pytest.mark.parametrize("events", [0, 1])
def test_no_event_or_one_trains_nothing_and_says_why(ckd, cohort, events):
    cohort(events)
    trained = ckd("train", "thin", "--name", "model", "--horizon", "2y")
    assert trained.status == 2
    assert "KFRE" in trained.err or "kfre" in trained.err


def test_no_events_give_no_auc_and_no_figure_past_follow_up(ckd, cohort):
    cohort(0)
    horizons = json.loads(ckd("evaluate", "kfre-4-uk", "--on", "thin", "--json").out)["horizons"]
    assert (horizons["2y"]["events"], horizons["2y"]["auc"]) == (0, None)
    assert horizons["5y"]["observed"] is None


@pytest.mark.full
def test_one_sex_alone_trains_a_model(ckd, cohort):
    cohort(60)
    trained = ckd("train", "thin", "--name", "model", "--horizon", "2y", "--learner", "logistic")
    assert trained.status == 0, trained.err
    assert json.loads(ckd("evaluate", "model", "--json").out)["horizons"]["2y"]["auc"] > 0.8

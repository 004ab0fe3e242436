"""The calculator derives what an import would."""

import pandas as pd
import pytest

from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.explain.changes import what_if
from ckd_core.reports.clinic.assessment import data_notes
from ckd_core.scoring import catalogue
from ckd_core.workflows.clinic import patients
from ckd_core.workflows.data.importing import import_dataset

KFRE = "kfre-4-uk"


def calculated(values):
    typed = {name: patients.TypedValue(value) for name, value in values.items()}
    return patients.calculate(owner(), catalogue.find_model(owner(), KFRE), typed, KFRE, None)[0]


def test_a_child_gets_no_adult_egfr_stage_or_advice_and_is_told_why():
    child = calculated({"age": 8, "male": 1, "creatinine_mg_dl": 1.5, "acr_mg_g": 300})
    assert pd.isna(child.facts.get("egfr")) and child.facts["g"] is None
    assert not (child.risks or child.actions or child.referral)
    assert "for adults" in data_notes(child)[0]


@pytest.mark.parametrize(
    "values",
    [
        {"age": 17, "male": 0, "creatinine_mg_dl": 2, "acr_mg_g": 0},
        {"age": 18, "male": 0, "creatinine_mg_dl": 2, "pcr_mg_g": 700, "diabetes": 1, "hypertension": 0},
        {"age": 18, "male": 1, "creatinine_mg_dl": 0.1, "pcr_mg_g": 0},
        {"age": 70, "male": 1, "egfr": 25, "creatinine_mg_dl": 1, "acr_mg_g": 40, "pcr_mg_g": 900},
    ],
)
def test_it_gives_the_egfr_and_acr_that_an_import_gives(values, tmp_path):
    pd.DataFrame([values]).to_csv(tmp_path / "one.csv", index=False)
    dataset = datasets.open_dataset(owner(), import_dataset(owner(), [tmp_path / "one.csv"], "one"))
    columns = ["egfr", "egfr_source", "acr_mg_g", "acr_source"]
    imported = pd.read_parquet(dataset.baseline_path).iloc[0]
    assert calculated(values).facts.reindex(columns).dropna().to_dict() == imported.reindex(columns).dropna().to_dict()


def test_in_a_what_if_a_computed_egfr_follows_the_creatinine():
    values = {"age": 60, "male": 1, "creatinine_mg_dl": 2, "pcr_mg_g": 300}
    typed = {name: patients.TypedValue(value) for name, value in values.items()}
    now, predictions = patients.calculate(owner(), catalogue.find_model(owner(), KFRE), typed, KFRE, None)
    for changed in ({"creatinine_mg_dl": 3}, {"pcr_mg_g": 2000}, {"acr_mg_g": 0}):
        expected = calculated(values | changed).risks[-1].risk
        assert what_if(predictions, 0, now.horizon, changed) == pytest.approx(expected)

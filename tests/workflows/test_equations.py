"""The CKD-PC equations as models: scored, explained, in service, checked on outcomes and recalibrated."""

import json

import numpy as np
import pandas as pd
import pytest

from ckd_core import api
from ckd_core.access.actors import owner
from ckd_core.access.datasets import find_dataset
from ckd_core.clinical.ckdpc import DECLINE, ONSET, ONSET_WITH_RACE
from ckd_core.errors import Refused
from ckd_core.models.fit import Link
from ckd_core.scoring.catalogue import find_model, load_model, models_for, models_in_service
from ckd_core.scoring.in_service import current_policy, views_in_service
from ckd_core.scoring.ranges import model_ranges
from ckd_core.scoring.view import open_view
from ckd_core.workflows.models import service
from ckd_core.workflows.models.model_cards import card_html
from ckd_core.workflows.models.recalibration import recalibrate
from tests.record_tables import Diagnosis, Lab, day, egfr, imported_workspace


def people(count=60):
    random = np.random.default_rng(0)
    flags = "male diabetes hypertension bp_drug heart_failure coronary_disease cardiovascular_disease"
    table = pd.DataFrame(
        {
            "patient_id": [f"P{number}" for number in range(count)],
            "age": random.integers(40, 80, count),
            "egfr": random.choice([35, 50, 60, 75, 100], count),
            "acr_mg_g": np.exp(random.normal(4, 1.2, count)).round(1),
            "systolic_bp": random.integers(110, 170, count),
            "bmi": random.integers(20, 40, count),
            "smoking": random.integers(0, 3, count),
            "black": random.integers(0, 2, count),
        }
        | {name: random.integers(0, 2, count) for name in f"{flags} atrial_fibrillation".split()}
    )
    treated = {name: table.diabetes * random.integers(0, 2, count) for name in ("oral_diabetes_drug", "insulin")}
    return table.assign(hba1c_pct=np.where(table.diabetes, 8.5, np.nan), **treated)


def load(tmp_path, table, name="clinic", outcome=None):
    written = table.assign(race=table.black.map({0: "White", 1: "Black"})).drop(columns="black")
    if "smoking" in table:
        written["smoking"] = table.smoking.map(dict(enumerate(["never", "former", "current"])))
    written.to_csv(tmp_path / f"{name}.csv", index=False)
    api.import_data(tmp_path / f"{name}.csv", name=name, outcome=outcome)
    return find_dataset(owner(), name)


def test_scores_give_a_risk_or_a_range_and_label_what_was_assumed(tmp_path, ckd):
    table = people()
    table.loc[:29, "acr_mg_g"], table.loc[0, "age"] = np.nan, 85
    load(tmp_path, table)
    ran = ckd("score", "clinic", "--model", "ckdpc-decline", "--out", tmp_path / "out.csv", "--json")
    scores = pd.read_csv(tmp_path / "out.csv")
    assert list(scores) == ["patient_id", "risk_3y", "tier", "not_scored_reason", "risk_low", "risk_high"]
    np.testing.assert_allclose(scores.risk_3y, DECLINE.risk(table, 36), atol=1e-6)
    assert list(scores.index[scores.risk_low < scores.risk_high]) == list(range(1, 30))
    assert list(scores.not_scored_reason[:2]) == ["The equation is for ages 20 to 80", "Missing urine ACR"]
    assert json.loads(ran.out)["range_only"] == 29

    kfre, lacks = api.score("clinic", "kfre-4-uk"), table.acr_mg_g.isna()
    assert list(kfre.risk_low.notna()) == list(lacks & (table.egfr < 60))
    assert kfre.risk_5y[lacks].isna().all()
    onset = api.score("clinic", "ckdpc-onset")
    assert list(onset.risk_5y.notna()) == list(table.egfr >= 60)
    assert list(onset.assumed.notna()) == list(onset.risk_high.notna()) == list(lacks & (table.egfr >= 60))
    assert onset.assumed[table.diabetes == 1].dropna().str.contains("10 mg/g").all()


def test_a_dataset_without_a_column_gets_ranges(tmp_path):
    load(tmp_path, people().drop(columns="smoking"))
    scores = api.score("clinic", "ckdpc-decline")
    assert scores.risk_3y.isna().all()
    assert set(scores.not_scored_reason) == {"Missing smoking status"}
    by_answer = np.array([DECLINE.risk(people().assign(smoking=answer), 36) for answer in range(3)])
    np.testing.assert_allclose(scores.risk_low, by_answer.min(axis=0), atol=1e-6)
    np.testing.assert_allclose(scores.risk_high, by_answer.max(axis=0), atol=1e-6)


@pytest.mark.parametrize("equation", [DECLINE, ONSET], ids=lambda each: each.name)
def test_contributions_add_up_in_every_sub_model(tmp_path, equation):
    load(tmp_path, table := people())
    table["risk"] = equation.risk(table, equation.horizon_months[0])
    for row in table.dropna(subset="risk").drop_duplicates(["egfr", "diabetes"]).itertuples():
        found = api.explain("clinic", equation.name, row.patient_id)
        by_input = {each.feature: each.contribution for each in found.contributions.itertuples()}
        assert Link(equation.link).risk(found.base + sum(by_input.values())) == pytest.approx(row.risk, rel=1e-9)
        assert bool(by_input.get("hba1c_pct")) == bool(row.diabetes)


def test_they_serve_with_no_region_but_lead_nothing_until_someone_decides(tmp_path):
    dataset, actor = load(tmp_path, people()), owner()
    assert list(models_in_service(actor, dataset)) == [DECLINE.outcome, ONSET.outcome]
    assert api.worklist("clinic").risk.isna().all()
    api.site(region="uk")
    assert [each.name for each in models_for(actor, dataset)] == ["kfre-4-uk", "ckdpc-decline", "ckdpc-onset"]
    assert api.list_models("clinic").in_service.all()
    assert [view.model.name for view in views_in_service(actor, dataset)] == ["kfre-4-uk"]
    views = [open_view(actor, dataset, name) for name in ("kfre-4-uk", "ckdpc-decline", "ckdpc-onset")]
    assert [current_policy(view).cutoffs.values for view in views] == [(0.03, 0.05), (0.05, 0.15), (0.2, 0.5)]

    service.serve(views[1], "We act on it")
    service.retire(actor, dataset, ONSET.outcome, "We do not", 0)
    assert [view.model.name for view in views_in_service(actor, dataset)] == ["kfre-4-uk", "ckdpc-decline"]
    assert models_in_service(actor, dataset)[ONSET.outcome] is None


def test_the_race_term_is_an_audited_choice_that_is_named(tmp_path, ckd):
    load(tmp_path, table := people())
    np.testing.assert_allclose(api.score("clinic", "ckdpc-onset").risk_5y, ONSET.risk(table, 60))
    assert "Its race term is off" in card_html(open_view(owner(), "clinic", "ckdpc-onset"))
    assert ckd("site", "--race-term", "--region", "uk").status == 2
    assert (api.site().race_term, api.site().region) == (False, None)
    assert "Race term of ckdpc-onset: on" in ckd("site", "--race-term", "--reason", "Agreed in March").out
    np.testing.assert_allclose(api.score("clinic", "ckdpc-onset").risk_5y, ONSET_WITH_RACE.risk(table, 60))
    card = card_html(open_view(owner(), "clinic", "ckdpc-onset"))
    assert "CKD-PC onset, with its race term" in card
    assert "KFRE" not in card
    ckd("audit", "--out", tmp_path / "audit.csv")
    assert "Race term of ckdpc-onset: on. Agreed in March" in (tmp_path / "audit.csv").read_text()
    assert api.site(race_term=False, reason="Reversed").race_term is False


@pytest.mark.parametrize("equation", [DECLINE, ONSET_WITH_RACE], ids=lambda each: each.name)
def test_a_table_with_the_outcome_validates_and_recalibrates(tmp_path, equation):
    table, months = people(3000), equation.horizon_months[0]
    event = np.random.default_rng(1).random(len(table)) < equation.risk(table, months) / 2
    table = table.assign(event=event.astype(int), followup_days=np.where(event, 400, 2000))
    load(tmp_path, table, outcome=equation.outcome.split(" ", 1)[1])
    api.site(race_term=True, reason="To test it")
    with pytest.raises(Refused, match="the outcome in these data is"):
        api.evaluate("kfre-4-uk", on="clinic")
    assert api.evaluate(equation.name, on="clinic").observed_over_expected.item() == pytest.approx(0.5, abs=0.08)
    made = recalibrate(open_view(owner(), "clinic", equation.name))
    api.site(race_term=False, reason="It keeps what it was fitted with")
    assert api.evaluate(made.name, on="clinic").observed_over_expected.item() == pytest.approx(1, abs=0.05)
    model = load_model(find_model(owner(), made.name))
    assert model.equation == equation

    lacking = table[table.egfr > 60].head().assign(bmi=np.nan)
    before = model_ranges(load_model(find_model(owner(), equation.name)), lacking, made.horizons[0])
    assert (model_ranges(model, lacking, made.horizons[0]).high < before.high).all()


def test_records_score_people_with_no_ckd_and_hold_their_own_outcomes(tmp_path):
    rows = [egfr(patient, offset, 95) for patient in ("well", "falls") for offset in range(-1990, 0, 180)]
    rows += [egfr("well", 0, 95), egfr("falls", 0, 40), egfr("falls", -500, 40), egfr("falls", -600, 50)]
    rows = [row for row in rows if row.patient_id == "well" or row.value < 95 or row.date < day(-600)]
    rows += [Lab(patient, day(at), "ACR", 10, "mg/g") for patient in ("well", "falls") for at in (-1900, -1400, 0)]
    imported_workspace(tmp_path, [*rows, Diagnosis("well", day(-1990), "I10")], "records", day(0))
    scores = api.score("records", "ckdpc-onset").set_index("patient_id")
    assert scores.risk_low.notna().to_dict() == {"well": True, "falls": False}
    assert scores.not_scored_reason["falls"] == "eGFR is already under 60"
    decline, onset = (open_view(owner(), "records", name) for name in ("ckdpc-decline", "ckdpc-onset"))
    assert decline.scoring.todays_cohort == onset.scoring.todays_cohort
    for view in (decline, onset):
        assert not view.today.scored.any()
        assert view.past.scored.all()
        assert "counts as its average" in card_html(view)
        events = view.past.follow_up.event_by(view.horizon.days + 400)
        assert list(view.scoring.past.frame(["patient_id"]).patient_id[events]) == ["falls"]

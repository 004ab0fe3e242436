"""Training patients are known again, and strangers are not taken for them."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from ckd_core.access.actors import owner
from ckd_core.ingest.proposal import Answers
from ckd_core.models.model import predict
from ckd_core.models.roster import FINAL, Roster
from ckd_core.records.identity import identities
from ckd_core.scoring.catalogue import death_run, load_death_model
from ckd_core.scoring.view import open_view
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models.performance import evaluate
from ckd_core.workflows.models.recalibration import recalibrate
from ckd_core.workflows.models.training import TrainingRequest, train_model
from tests import made_up
from tests.record_tables import Patient, egfr, imported


@pytest.fixture
def upload(tmp_path):
    def as_dataset(table, name, **roles):
        table.to_csv(tmp_path / "table.csv", index=False)
        import_dataset(owner(), [tmp_path / "table.csv"], name, Answers(roles))

    return as_dataset


def trained(dataset, learner="logistic"):
    train_model(owner(), TrainingRequest(dataset, "model", learner))


def folds(dataset, model="model"):
    return open_view(owner(), dataset, model).scoring.past.predictions().folds


def auc(dataset):
    return list(evaluate(open_view(owner(), dataset, "model")).values())[-1].auc


def test_a_table_without_ids_or_egfr_that_is_sorted_and_imported_again_is_still_held_out(upload):
    random = np.random.default_rng(0)
    table = made_up.registry(1200).drop(columns=["patient_id", "egfr"])
    table = table.assign(bmi=random.normal(28, 5, 1200).round(1), systolic_bp=random.integers(100, 180, 1200))
    upload(table, "first")
    trained("first", "random-forest")
    upload(table.sort_values("age").iloc[:, ::-1], "sorted")
    assert auc("sorted") == pytest.approx(auc("first"), abs=1e-9)


def coarse(patients, seed=0):
    """So few values that most patients share their inputs, and many their follow-up too."""
    table = made_up.registry(patients, seed).drop(columns=["patient_id", "egfr", "acr_mg_g"])
    return table.assign(followup_days=np.ceil(table["followup_days"] / 60) * 60)


@pytest.mark.parametrize("name", ["first", "again"], ids=["next version", "another dataset"])
def test_a_table_of_common_values_is_still_held_out_when_it_is_sorted_and_gains_a_column(upload, name):
    upload(coarse(2000), "first")
    trained("first", "random-forest")
    held_out = auc("first")
    upload(coarse(2000).sort_values("age").assign(clinic=np.resize(list("ABCDEFG"), 2000)), name)
    # Rows that differ only in a death may swap folds.
    assert auc(name) == pytest.approx(held_out, abs=1e-4) and (folds(name) != FINAL).all()
    upload(coarse(2000, seed=1).assign(clinic="A"), "strangers")
    assert (folds("strangers") == FINAL).all()


def test_rows_that_are_sorted_and_numbered_again_are_still_held_out(upload):
    table, numbers = made_up.registry(1200), np.arange(1, 1201)
    upload(table.assign(patient_id=numbers), "first")
    trained("first", "random-forest")
    held_out = auc("first")
    upload(table.sort_values("age").assign(patient_id=numbers), "first")
    assert auc("first") == pytest.approx(held_out, abs=1e-9)


def test_the_other_part_of_a_real_cohort_are_strangers(upload, shared):
    table = pd.read_csv(shared("data/uk-primary-care/cohort.csv"))
    other = np.random.default_rng(0).random(len(table)) < 0.27
    upload(table[~other], "first", time="followup_years")
    upload(table[other], "other", time="followup_years")
    trained("first")
    assert (folds("other") == FINAL).all()


@pytest.mark.parametrize("alike", [["patient_id"], ["age", "male", "egfr", "acr_mg_g"]], ids=["ids", "values"])
def test_strangers_in_another_dataset_are_scored_by_the_final_fit(upload, alike):
    table = made_up.registry(400)
    strangers = made_up.registry(400, seed=1).assign(patient_id="x" + table["patient_id"])
    strangers["followup_days"] += 0.5
    upload(table, "first")
    upload(strangers.assign(**table[alike]), "other")
    trained("first")
    assert (folds("other") == FINAL).all()


def without_ids(table):
    return table.drop(columns="patient_id")


def followed_longer(table):
    return table.assign(followup_days=table["followup_days"] + 200 * (table["event"] + table["death"] == 0))


def other_columns(table):
    return table.drop(columns="ward").assign(floor=table.index % 7)


@pytest.mark.parametrize("name", ["first", "again"], ids=["next version", "another dataset"])
def test_training_patients_keep_their_folds_whatever_becomes_of_the_table(upload, name):
    table = made_up.registry(400).assign(ward=np.arange(400) % 3)
    upload(table, "first")
    trained("first")
    held_out = folds("first").tolist()
    assert set(held_out) == set(range(5))
    for changes in (
        [without_ids],
        [other_columns],
        [followed_longer],
        [without_ids, other_columns],
        [without_ids, followed_longer, other_columns],
    ):
        changed = table
        for change in changes:
            changed = change(changed)
        upload(changed[::-1], name)
        assert folds(name)[::-1].tolist() == held_out, changes


def test_real_ids_from_one_upwards_hold_in_the_next_version_and_a_row_without_one_does_not(upload):
    ids = pd.Series(np.arange(1, 401)).astype(str).mask(np.arange(400) >= 390)
    upload(made_up.registry(400).assign(patient_id=ids), "first")
    trained("first")
    before = folds("first")
    upload(made_up.registry(400, seed=1).assign(patient_id=ids), "first")
    assert folds("first").tolist() == [*before[:390], *[FINAL] * 10]


def test_a_patient_who_is_listed_twice_without_an_id_is_in_one_fold(upload):
    table = without_ids(made_up.registry(300))
    upload(pd.concat([table, table]), "first")
    trained("first")
    assert folds("first")[:300].tolist() == folds("first")[300:].tolist()


def test_a_table_of_a_few_common_rows_has_even_folds_and_the_same_results_when_it_returns(upload):
    table = made_up.registry(600)[["male", "heart_failure", "event"]]
    upload(table, "first")
    trained("first")
    upload(table.sample(frac=1, random_state=0), "again")
    assert np.bincount(folds("first")).tolist() == [120] * 5
    assert auc("again") == pytest.approx(auc("first"), abs=1e-9)
    upload(table.assign(ward=np.arange(600) % 3), "strangers")
    assert (folds("strangers") == FINAL).all()


def test_a_recalibration_and_the_model_of_death_know_their_own_patients(upload):
    table, elsewhere = made_up.registry(400), made_up.registry(400, seed=1)
    upload(table, "first")
    upload(elsewhere, "other")
    trained("first")
    recalibrated = recalibrate(open_view(owner(), "other", "model")).name
    upload(without_ids(pd.concat([table, elsewhere, made_up.registry(50, seed=2)])), "all")
    assert set(folds("other", recalibrated)) == set(range(5))
    assert folds("all", recalibrated).tolist() == [*folds("first"), *folds("other", recalibrated), *[FINAL] * 50]
    view = open_view(owner(), "all", "model")
    dying = predict(
        load_death_model(death_run(owner(), view.dataset, view.model)), view.scoring.past.predictions().cohort
    )
    assert (dying.folds != FINAL).tolist() == [True] * 400 + [False] * 450


def test_evaluate_says_how_many_patients_were_in_training(upload, ckd):
    table = made_up.registry(400)
    upload(table, "first")
    trained("first")
    upload(without_ids(pd.concat([table[:150], made_up.registry(200, seed=1)])), "mixed")
    assert json.loads(ckd("evaluate", "model", "--on", "mixed", "--json").out)["in_training"] == 150
    assert "150 of these patients were in training" in ckd("evaluate", "model", "--on", "mixed").out


def test_patients_in_records_are_known_under_other_ids_or_with_a_longer_history(tmp_path):
    def patients(name, prefix="P", born=1940, later=False):
        rows = []
        for number in range(50):
            patient = f"{prefix}{number:02}"
            rows += [Patient(patient, date(born, 1, 1) + timedelta(number)), egfr(patient, -number, 40)]
            if later:
                rows.append(egfr(patient, 30, 35))
        dataset = imported(tmp_path / name, rows)
        return identities(dataset)

    dealt = np.arange(50) % 5
    roster = Roster.of(patients("first"), (), dealt)
    assert roster.folds(patients("renamed", prefix="Q"), ()).tolist() == dealt.tolist()
    assert roster.folds(patients("longer", later=True), ()).tolist() == dealt.tolist()
    assert (roster.folds(patients("strangers", born=1950), ()) == FINAL).all()

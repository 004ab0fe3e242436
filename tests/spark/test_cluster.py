"""Real Spark gives what DuckDB gives."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ckd_core.access.actors import owner
from ckd_core.access.datasets import find_dataset
from ckd_core.clinical.egfr import equations_of
from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.source import DuckDb, Source
from ckd_core.cohorts.spark import Spark
from ckd_core.features.blocks.block import Context
from ckd_core.features.blocks.registry import BLOCKS, event_features, load_at_cutoff
from ckd_core.scoring import spark as spark_scoring
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.cohorts import study_cohort
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import PRESETS, load_study
from ckd_core.workflows.data.demo import make_demo
from ckd_core.workflows.models.training import TrainingRequest, train_model
from tests.browser.dashboard import free_port
from tests.cohorts import test_averaged_egfrs
from tests.cohorts.built import case_of
from tests.cohorts.messy import END, STUDIES, WORLDS
from tests.cohorts.whole import past_cohort, todays_cohort
from tests.features import test_summaries
from tests.record_tables import imported
from tests.workflows import test_egfr_fed

pytestmark = pytest.mark.full
# The engines add in different orders, which can tip a mean or slope over its last rounded digit.
LAST_DIGIT = 1.01e-6
summaries = test_summaries.dataset


def training():
    quicker = {"validation": {"later_period": False, "calibration": "nested"}}
    study = load_study("population-onset", "codes-only").varied(quicker)
    return TrainingRequest("demo", "onset", "xgboost", study=study)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    make_demo(owner(folder), 4000)
    train_model(owner(folder), training())
    return folder


def afresh(demo, folder):
    """A copy with no stored cohorts or features, so that none is reused."""
    shutil.copytree(demo, folder, ignore=lambda parent, names: names if Path(parent) == demo / "cache" else [])
    return folder


@pytest.fixture(scope="module")
def on_spark(demo, cluster, tmp_path_factory):
    """The owner of a copy in which only Spark builds anything, so that tests can share what it has built."""
    return owner(afresh(demo, tmp_path_factory.mktemp("on-spark") / "copy"), cluster.url)


def assert_same_cohort(ours, theirs):
    assert len(ours) > 20
    assert ours.attrition == theirs.attrition
    pd.testing.assert_frame_equal(ours.patients, theirs.patients)
    np.testing.assert_array_equal(ours.follow_up.days, theirs.follow_up.days)
    np.testing.assert_array_equal(ours.follow_up.status, theirs.follow_up.status)


def assert_same_features(ours, theirs):
    assert ours.features == theirs.features
    assert ours.values.nnz == theirs.values.nnz > 0
    assert abs(ours.values - theirs.values).max() <= LAST_DIGIT


def command(workspace, *arguments):
    """In a process of its own, as Spark cannot be reached in two ways from one."""
    program = [sys.executable, "-c", "from ckd_core.cli import main; main()", *map(str, arguments)]
    return subprocess.run(program, env=os.environ | {"CKD_WORKSPACE": str(workspace)}, capture_output=True, text=True)


def test_scores_through_spark_connect_are_those_of_duckdb(demo, connect_server, tmp_path):
    scoring = ["score", "demo", "--model", "onset", "--out"]
    assert command(demo, *scoring, tmp_path / "ours.csv").returncode == 0
    spark = ["--engine", "spark", "--master", connect_server]
    ran = command(afresh(demo, tmp_path / "copy"), *scoring, tmp_path / "theirs.csv", *spark)
    assert ran.returncode == 0, ran.stderr
    assert pd.read_csv(tmp_path / "ours.csv")["risk_1y"].nunique() > 100
    assert (tmp_path / "ours.csv").read_text() == (tmp_path / "theirs.csv").read_text()


@pytest.mark.parametrize(
    ("scheme", "words"), [("sc", "Spark could not do the work: "), ("spark", "No Spark master answers at ")]
)
def test_an_address_where_no_spark_listens_is_refused_in_plain_words(demo, tmp_path, scheme, words):
    pytest.importorskip("pyspark", reason="the spark extra is not installed")
    spark = ["--engine", "spark", "--master", f"{scheme}://127.0.0.1:{free_port()}"]
    copy = afresh(demo, tmp_path / "copy")
    ran = command(copy, "score", "demo", "--model", "onset", "--out", tmp_path / "scores.csv", *spark)
    assert ran.returncode == 2
    assert ran.stderr.startswith(words)
    assert "Traceback" not in ran.stderr


def test_a_tree_models_risks_from_two_workers_are_those_of_duckdb(demo, cluster, on_spark, monkeypatch):
    monkeypatch.setattr(spark_scoring, "ROWS_PER_TASK", 700)
    ours = open_view(owner(demo), "demo", "onset").scoring.past.predictions()
    monkeypatch.setattr(type(ours.model), "risks", None)  # Only in this process: the workers must do the scoring.
    theirs = open_view(on_spark, "demo", "onset").scoring.past.predictions()
    assert len(np.unique(ours.folds)) > 1 and len(np.unique(ours.risks)) > 100
    np.testing.assert_array_equal(ours.risks, theirs.risks)
    assert [app["cores"] for app in cluster.state()["activeapps"]] == [2]


def test_training_through_spark_gives_the_held_out_risks_of_duckdb(demo, on_spark, monkeypatch):
    ours = open_view(owner(demo), "demo", "onset").scoring.past.predictions()
    monkeypatch.setattr(DuckDb, "query", None)
    train_model(on_spark, replace(training(), name="again"))
    theirs = open_view(on_spark, "demo", "again").scoring.past.predictions()
    assert len(np.unique(ours.folds)) > 1 and len(np.unique(ours.risks)) > 100
    np.testing.assert_array_equal(ours.folds, theirs.folds)
    np.testing.assert_allclose(ours.risks, theirs.risks, rtol=1e-6)


def test_code_vectors_learnt_through_spark_are_those_of_duckdb(demo, on_spark):
    study = load_study("claims-kidney-failure")
    ours, theirs = (study_cohort(each, "demo", study).learnt_by("code-vectors") for each in (owner(demo), on_spark))
    names = sorted(path.name for path in ours.iterdir())
    assert names and names == sorted(path.name for path in theirs.iterdir())
    for name in names:
        with np.load(ours / name) as expected, np.load(theirs / name) as learnt:
            np.testing.assert_equal(dict(learnt), dict(expected))


@pytest.mark.parametrize(
    ("name", "arm"), [(name, arm) for name in PRESETS for arm in (None, *{"as-published"} & set(load_study(name).arms))]
)
def test_each_studys_cohort_is_that_of_duckdb(demo, cluster, on_spark, name, arm):
    ours = study_cohort(owner(demo), "demo", load_study(name, arm))
    theirs = study_cohort(on_spark, "demo", load_study(name, arm))
    assert theirs.source.spark == cluster.url
    assert_same_cohort(ours.cohort, theirs.cohort)


@pytest.mark.parametrize("block", [name for name in BLOCKS if name != "summaries"])
def test_each_feature_block_is_that_of_duckdb(demo, cluster, block):
    sample = study_cohort(owner(demo), "demo", load_study("kidney-failure"))
    settings = sample.study.features.model_copy(update={"periods": 12, "earlier_records": 3})
    built = []
    for spark in (None, cluster.url):
        with replace(sample.source, spark=spark).open() as source:
            load_at_cutoff(source, sample.cohort, 30)
            built.append(BLOCKS[block].build(Context(source, sample.cohort, settings, sample.learnt_by)))
    assert_same_features(*built)


def test_the_patients_state_and_kfre_for_today_are_those_of_duckdb(demo, on_spark, monkeypatch):
    def state_and_risk(actor):
        clinic = open_clinic(actor, find_dataset(actor, "demo"))
        return clinic.care.source.state(equations_of("uk")).to_pandas(), clinic.view.today.risk(clinic.view.horizon)

    ours, our_risk = state_and_risk(owner(demo))
    monkeypatch.setattr(DuckDb, "query", None)
    theirs, their_risk = state_and_risk(on_spark)
    assert min(ours[name].nunique() for name in ("egfr_slope", "egfr_baseline_1y", "injury_baseline_umol_l")) > 5
    pd.testing.assert_frame_equal(ours, theirs, atol=LAST_DIGIT)
    assert len(np.unique(our_risk)) > 20
    np.testing.assert_allclose(our_risk, their_risk)


def on_both(ckd, monkeypatch, demo, on_spark, *arguments):
    """What a command prints and writes with DuckDB, and then with Spark alone."""
    out, spark = on_spark.workspace.root.with_name("out"), ["--engine", "spark", "--master", on_spark.spark]
    for workspace, engine in ((demo, []), (on_spark.workspace.root, spark)):
        monkeypatch.setenv("CKD_WORKSPACE", str(workspace))
        ran = ckd(*arguments, "--json", "--out", out, *engine)
        assert ran.status == 0, ran.err
        yield json.loads(ran.out), out.read_text()
        out.unlink()
        monkeypatch.setattr(DuckDb, "query", None)


def test_the_worklist_is_that_of_duckdb(demo, on_spark, ckd, monkeypatch):
    ours, theirs = on_both(ckd, monkeypatch, demo, on_spark, "worklist", "demo")
    assert min(ours[0]["urgency"].values()) > 0
    assert ours == theirs


def test_the_measures_of_quality_today_and_in_past_quarters_are_those_of_duckdb(demo, on_spark, ckd, monkeypatch):
    ours, theirs = on_both(ckd, monkeypatch, demo, on_spark, "quality", "demo")
    rows = pd.read_csv(StringIO(ours[1])).query("0 < numerator < denominator")
    assert min(rows["measure"].nunique(), rows["period_end"].nunique()) > 6
    assert ours == theirs


def test_a_study_gives_the_report_of_duckdb(demo, on_spark, ckd, monkeypatch):
    study = ["study", "demo", "--study", "population-onset", "--arm", "codes-only"]
    (ours, _), (theirs, report) = on_both(ckd, monkeypatch, demo, on_spark, *study)
    assert "The later period: Calibration" in report
    assert ours["report"] == theirs["report"]


def test_yearly_summaries_give_the_features_of_duckdb(summaries, cluster):
    study = test_summaries.STUDY
    with Source(summaries, END) as ours, Source(summaries, END, Spark(summaries, cluster.url)) as theirs:
        built = [event_features(source, past_cohort(source, study), study.features) for source in (ours, theirs)]
    assert "summaries" in {feature.block for feature in built[0].features}
    assert_same_features(*built)


@pytest.mark.parametrize(("world", "study"), [(WORLDS[0], STUDIES[1]), (WORLDS[1], STUDIES[2])])
def test_histories_on_the_edges_of_every_rule_give_the_same(cluster, tmp_path_factory, world, study):
    dataset = case_of(world, tmp_path_factory.getbasetemp()).dataset
    with Source(dataset, END) as ours, Source(dataset, END, Spark(dataset, cluster.url)) as theirs:
        cohort = past_cohort(ours, study)
        assert_same_cohort(cohort, past_cohort(theirs, study))
        assert_same_features(*(event_features(source, cohort, study.features) for source in (ours, theirs)))


def test_egfrs_by_other_equations_and_from_averaged_pairs_give_the_same(cluster, tmp_path):
    dataset = imported(tmp_path, [*test_egfr_fed.ROWS, *test_averaged_egfrs.ROWS])
    dataset.write_contents(replace(dataset.contents, egfrs_averaged=True))
    with Source(dataset, END) as ours, Source(dataset, END, Spark(dataset, cluster.url)) as theirs:
        for name in ("egfr-once-under-30", "egfr-2009-once-under-60", "egfr-cystatin-once-under-60", "kidney-failure"):
            np.testing.assert_array_equal(onset(ours, [name]), onset(theirs, [name]))
        pd.testing.assert_frame_equal(*(todays_cohort(each, STUDIES[1], END).patients for each in (ours, theirs)))

import os
import shutil
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from ckd_core.access.actors import owner
from ckd_core.cohorts.care_facts import care_facts
from ckd_core.features.blocks.registry import event_features
from ckd_core.models.model import predict
from ckd_core.progress import time_left
from ckd_core.scoring import care
from ckd_core.scoring.cohorts import study_cohort
from ckd_core.scoring.preparing import Needed, prepare
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study

MODEL = "demo-population-onset/xgboost"
OPEN_THE_PAGES = """
import sys
from ckd_core.cohorts.source import DuckDb
from ckd_core.access.actors import owner
from ckd_core.scoring.view import open_view
from ckd_core.workflows.clinic import worklist
from ckd_core.workflows.population import cutoffs

DuckDb.query = None
view = open_view(owner(), "demo", "onset")
worklist.members(view), cutoffs.preview_tiers(view)
print("xgboost" in sys.modules)
"""


@pytest.fixture
def demo(demo_workspace, workspace_folder):
    shutil.copytree(demo_workspace, workspace_folder)
    return owner()


def test_after_training_another_process_opens_the_pages_with_no_query_and_no_scoring(demo, ckd):
    trained = ckd("train", "demo", "--name", "onset", "--study", "population-onset", "--sample", 1500)
    assert trained.status == 0 and "sample" in trained.out
    ran = subprocess.run([sys.executable, "-c", OPEN_THE_PAGES], env=os.environ, capture_output=True, text=True)
    assert ran.stdout == "False\n", ran.stderr


def test_kept_risks_and_facts_are_those_worked_out_afresh_on_each_day(demo):
    today = open_view(demo, "demo", MODEL)
    earlier = open_view(demo, "demo", MODEL, as_of=today.source.day - timedelta(91))
    for view in (today, earlier):
        cohort = view.scoring.todays_cohort.build()
        with view.source.open() as source:
            events = event_features(source, cohort, view.scoring.study.features)
            facts = care_facts(source, cohort)
        afresh = predict(view.scoring.today.predictions().model, cohort, events)
        np.testing.assert_array_equal(view.scoring.today.predictions().risks, afresh.risks)
        pd.testing.assert_frame_equal(care.findings(view).joined(view.today.frame())[facts.columns], facts)


def test_each_step_is_reported_once_however_often_a_page_asks(demo):
    view, steps = open_view(demo, "demo", MODEL), []
    for needed in (Needed.TODAY, Needed.TODAY, Needed.WORKLIST):
        prepare(view, needed, lambda fraction, step: steps.append((fraction, step)))
    assert len({step for _, step in steps}) == len(steps) == 5
    assert [fraction == 0 for fraction, _ in steps] == [True, False, False, True, False]


def test_a_cohorts_members_are_the_whole_cohorts(demo):
    sample = study_cohort(demo, "demo", load_study("claims-kidney-failure"))
    pd.testing.assert_frame_equal(sample.members.patients, sample.cohort.patients[sample.members.patients.columns])
    np.testing.assert_array_equal(sample.members.follow_up.days, sample.cohort.follow_up.days)


@pytest.mark.parametrize(
    ("fraction", "spent", "said"),
    [(0.01, 60, ""), (0.5, 1, ""), (1, 60, ""), (0.75, 60, "about 20 seconds left"), (0.2, 60, "about 4 minutes left")],
)
def test_the_time_left_follows_the_pace_so_far(fraction, spent, said):
    assert time_left(fraction, spent) == said

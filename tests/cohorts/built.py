"""Cohorts and features as the product builds them, in forms that compare easily."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import pandas as pd
import pytest

from ckd_core.cohorts.source import Source
from ckd_core.features.blocks.registry import event_features
from ckd_core.records.dataset import Dataset
from ckd_core.records.identity import IDENTITY_COLUMNS
from ckd_core.statistics.follow_up import Status
from tests.cohorts import naive
from tests.cohorts.messy import END, STUDIES, WORLDS
from tests.cohorts.whole import past_cohort
from tests.record_tables import imported

every_world = pytest.mark.parametrize("world", WORLDS, ids=["enrolment", "no-enrolment"])
every_study = pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)


@dataclass(frozen=True, eq=False)
class Case:
    rows: list
    histories: dict
    dataset: Dataset


@cache
def case_of(world, base):
    rows = world.rows()
    return Case(rows, naive.histories(rows), imported(base / f"messy-{world.seed}", rows))


@cache
def built(dataset, study):
    with Source(dataset, END) as source:
        cohort = past_cohort(source, study)
        return cohort, event_features(source, cohort, study.features)


def cutoff_of(history, study):
    return history.index(study) - timedelta(study.features.gap_days)


def follow_up_of(cohort):
    ends = zip(cohort.patients["patient_id"], cohort.follow_up.days, cohort.follow_up.status, strict=True)
    return {patient: (days, Status(status).name) for patient, days, status in ends}


def removed_by(cohort):
    return {step.rule: step.removed for step in cohort.attrition if step.removed}


def columns_of(cohort):
    """Each patient's known values."""
    rows = cohort.patients.drop(columns=["person", "outside_study", *IDENTITY_COLUMNS], errors="ignore").set_index(
        "patient_id"
    )
    return {
        patient: {
            name: value.date() if isinstance(value, pd.Timestamp) else value
            for name, value in row.items()
            if pd.notna(value)
        }
        for patient, row in rows.to_dict("index").items()
    }


def features_of(cohort, matrix):
    """Each patient's features, without missing values and counts of 0."""
    values = matrix.dense(cohort.patients.index.to_numpy(), matrix.features)
    return {
        patient: {
            feature.name: value
            for feature, value in zip(matrix.features, row, strict=True)
            if pd.notna(value) and (value or not feature.sparse)
        }
        for patient, row in zip(cohort.patients["patient_id"], values, strict=True)
    }

"""The facts that guideline rules are applied to, for everyone on the worklist."""

from datetime import date
from functools import lru_cache

import pandas as pd

from ckd_core.care.plan import gaps
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.cohorts.care_facts import care_facts
from ckd_core.models.equations import KFRE_HORIZONS
from ckd_core.models.predictions import Predictions
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.scoring.catalogue import equations_for
from ckd_core.scoring.cohorts import Sample
from ckd_core.scoring.view import Scoring, View
from ckd_core.workspace import cohorts


def today(view: View) -> date | None:
    """The day by which tests can be overdue: for a table, that of its import; for history, none."""
    if view.listed.cohort.follow_up is not None:
        return None
    return view.scoring.as_of or view.dataset.created.date()


def equation_beside(view: View) -> str | None:
    """The site's four-variable KFRE, which is shown beside any other model."""
    return next((equation.name for equation in equations_for(view.actor, view.dataset)), None)


def facts(view: View) -> pd.DataFrame:
    return _facts(view.scoring, equation_beside(view))


def care_gaps(view: View) -> pd.DataFrame:
    """Whether each rule's action is open, for each listed patient."""
    return _gaps(view.scoring, equation_beside(view), today(view))


def with_risks(patients: pd.DataFrame, predictions: Predictions, equation: str | None) -> pd.DataFrame:
    """Add the risks that referral thresholds apply to: the model's where it gives them, else KFRE's."""
    risks = {}
    for horizon in KFRE_HORIZONS:
        risk = pd.Series(
            EQUATIONS[equation].risk(patients, horizon.months) if equation else None, patients.index, float
        )
        if predictions.model.outcome == KIDNEY_FAILURE and horizon in predictions.model.horizons:
            risk = pd.Series(predictions.risk(horizon), patients.index).fillna(risk)
        risks[f"kidney_failure_{horizon.key}"] = risk
    return patients.assign(**risks)


@lru_cache(maxsize=4)
def _facts(scoring: Scoring, equation: str | None) -> pd.DataFrame:
    patients = scoring.listed.cohort.patients
    if scoring.as_of:
        further = _from_records(scoring.today)
        patients = patients.drop(columns=further.columns, errors="ignore").join(further)
    return with_risks(patients, scoring.listed, equation)


def _from_records(sample: Sample) -> pd.DataFrame:
    def build() -> pd.DataFrame:
        with sample.records.open() as source:
            return care_facts(source, sample.cohort)

    return sample.records.recalled(("care", sample.cohort_key), build, cohorts.write_facts, cohorts.read_facts)


@lru_cache(maxsize=4)
def _gaps(scoring: Scoring, equation: str | None, on: date | None) -> pd.DataFrame:
    return gaps(_facts(scoring, equation), on) & ~scoring.listed.cohort.died[:, None]

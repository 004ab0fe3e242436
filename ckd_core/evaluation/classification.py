"""A model judged as a classifier on a test set, at a threshold that the test set had no part in choosing."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.evaluation.accuracy import Interval, why_unmeasurable
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.discrimination import bootstrap_auc
from ckd_core.statistics.flagging import Flagging
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import Horizon

SENSITIVITY = 0.7
_OLDER_YEARS = 60


@dataclass(frozen=True, eq=False)
class Tested:
    """Test patients and their risks, row for row, and the training patients' out-of-fold risks. No risk is NaN."""

    __test__ = False

    risk: FloatArray
    follow_up: FollowUp
    training_risk: FloatArray
    training_follow_up: FollowUp
    patients: pd.DataFrame

    def youden_threshold(self, horizon: Horizon) -> float:
        """The cutoff with the greatest sensitivity + specificity among the training patients."""
        return Flagging.of(self.training_risk, self.training_follow_up, horizon.days).youden_cutoff()

    def threshold(self, horizon: Horizon) -> float:
        """The highest cutoff that catches `SENSITIVITY` of the training patients' cases; NaN if they have none."""
        return Flagging.of(self.training_risk, self.training_follow_up, horizon.days).cutoff_catching(SENSITIVITY)


@dataclass(frozen=True, eq=False)
class Classified:
    """A test set's AUC (`c`) and its accuracy at every cutoff. `why_not` is empty where those can be shown."""

    n: int
    events: int
    why_not: str
    c: Interval
    flagging: Flagging


def classify(risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> Classified:
    days, why_not = horizon.days, why_unmeasurable(follow_up, horizon)
    c = Interval(*(math.nan,) * 3) if why_not else Interval(*bootstrap_auc(risk, follow_up, days))
    return Classified(len(risk), int(follow_up.event_by(days).sum()), why_not, c, Flagging.of(risk, follow_up, days))


def eight_subgroups(patients: pd.DataFrame) -> dict[str, BoolArray]:
    """Stage by age by sex, and then whoever fits none of the eight, so that everyone is in one group."""
    stage, age, male = (numbers(patients, column) for column in ("ckd_stage", "age", "male"))
    ages = {f"under {_OLDER_YEARS}": age < _OLDER_YEARS, f"{_OLDER_YEARS} or more": age >= _OLDER_YEARS}
    groups = {
        f"Stage {first}-{first + 1}, {age_label}, {sex}": np.isin(stage, (first, first + 1)) & aged & (male == code)
        for first in (1, 3)
        for age_label, aged in ages.items()
        for sex, code in (("female", 0), ("male", 1))
    }
    staged = np.isin(stage, (1, 2, 3, 4))
    apart = {
        "No stage recorded": ~staged & (stage != 5),
        "Stage 5": stage == 5,
        "Age or sex not recorded": staged & ~np.any(list(groups.values()), axis=0),
    }
    return groups | {label: rows for label, rows in apart.items() if rows.any()}

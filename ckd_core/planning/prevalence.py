"""Who will be alive with a condition, going by how long such patients lived in the same records."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.records import absences, timeline_at
from ckd_core.cohorts.snapshot import ages
from ckd_core.cohorts.source import Source, day_number
from ckd_core.errors import Refused
from ckd_core.planning.forecast import Chances
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.follow_up import FollowUp, Status, censoring_weights
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Study

_LEAST_PATIENTS = 20
_HISTORY_DAYS = 365


@dataclass(frozen=True, eq=False)
class Lives:
    """Everyone present on an earlier day. The event in `follow_up` is death, with or without the condition."""

    age: FloatArray
    onset_days: FloatArray
    """From that day; 0 or less if they had it already, and NaN if never."""
    follow_up: FollowUp


def has_condition(source: Source, study: Study, on: date) -> BoolArray:
    """For each person in the dataset, whether they had the study's outcome by that day."""
    return np.asarray(onset(source, study.outcome.conditions, day_number(on)) <= day_number(on))


def lives_until(source: Source, study: Study, today: date, horizon: Horizon) -> Lives:
    """What became of everyone who was present one horizon before `today`. Nothing after `today` is used."""
    end = day_number(today)
    start = end - np.ceil(horizon.days)
    if source.contents.first_date is None or start - day_number(source.contents.first_date) < _HISTORY_DAYS:
        raise Refused("the records do not go back far enough to show survival for that long")
    index = np.full(source.contents.patients, start)
    timeline = timeline_at(source, study, index)
    present = ~np.any([fails for _, fails in absences(source, timeline)], axis=0)
    lost = np.fmin(timeline.observed_to, end)
    died = timeline.death <= lost
    if not died[present].any():
        raise Refused("these records hold no deaths in that span, so survival is unknown")
    days, status = np.where(died, timeline.death, lost) - start, np.where(died, Status.EVENT, Status.CENSORED)
    return Lives(
        ages(source.lives["born"].to_numpy(), index)[present],
        (timeline.outcome - start)[present],
        FollowUp(days[present], status[present]),
    )


def alive_with(new: Chances, has_it: BoolArray, age: FloatArray, past: Lives, horizon_days: float) -> Chances:
    """Each patient's chance of being alive with the condition at the horizon.

    For one who has it now, that is the survival of past patients who had it. For any other, it is their chance of
    getting it × the survival of past patients who got it. Both survivals depend on age.
    """
    weights, alive = censoring_weights(past.follow_up, horizon_days), ~past.follow_up.event_by(horizon_days)

    def survival(like: BoolArray) -> Chances:
        rows = like & (weights > 0) & ~np.isnan(past.age)
        if rows.sum() < _LEAST_PATIENTS:
            raise Refused("too few past patients had the condition to show how long they live")
        return _survival_by_age(past.age[rows], alive[rows], weights[rows], age)

    since = (past.onset_days > 0) & (past.onset_days <= horizon_days)
    return survival(past.onset_days <= 0).where(has_it, new.then(survival(since)))


def _survival_by_age(past_age: FloatArray, alive: BoolArray, weights: FloatArray, age: FloatArray) -> Chances:
    """The chance of being alive at the horizon for each `age`, from past patients.

    It is a logistic regression on age, weighted for censoring. Its errors come from the sandwich covariance.
    """
    from sklearn.linear_model import LogisticRegression

    centre = past_age.mean()
    # Half a death and half a survivor keep the fit finite when nobody died.
    decades = np.append((past_age - centre) / 10, [0, 0])
    alive, weights = np.append(alive, [True, False]), np.append(weights, [0.5, 0.5])
    model = LogisticRegression().fit(decades[:, None], alive, sample_weight=weights)
    fitted, design = model.predict_proba(decades[:, None])[:, 1], np.column_stack([np.ones(len(decades)), decades])
    bread = np.linalg.inv(design.T * (weights * fitted * (1 - fitted)) @ design + np.diag([0, 1]))
    root = np.linalg.qr((design * (weights * (alive - fitted))[:, None]) @ bread, mode="r")
    now = np.nan_to_num((age - centre) / 10)
    values = model.predict_proba(now[:, None])[:, 1]
    return Chances(
        values, (values * (1 - values))[:, None] * (np.column_stack([np.ones(len(now)), now]) @ np.transpose(root))
    )

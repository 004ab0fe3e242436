"""The cohort that a baseline table already is."""

import numpy as np

from ckd_core.cohorts.cohort import Cohort
from ckd_core.records.dataset import Dataset
from ckd_core.records.identity import identities
from ckd_core.statistics.follow_up import YES_NO_DAYS, FollowUp, Status


def baseline_cohort(dataset: Dataset) -> Cohort:
    """Every row of the table: history if it has outcomes, otherwise today's patients."""
    today = Cohort(dataset.baseline().join(identities(dataset)))
    if dataset.contents.outcome is None:
        return today
    event = today.column("event")
    timed = "followup_days" in today.patients
    days = today.column("followup_days") if timed else np.full(len(today), YES_NO_DAYS)
    died = (today.column("death") == 1) & timed
    follow_up = FollowUp(
        days=np.where(np.isnan(event), np.nan, days),
        status=np.select([event == 1, died], [Status.EVENT, Status.DEATH], Status.CENSORED),
        deaths_known=timed and "death" in today.patients,
        timed=timed,
    )
    return Cohort(today.patients, dataset.contents.outcome, follow_up)

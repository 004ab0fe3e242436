"""Whether a model ranks and sizes risks as well in each kind of patient."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.evaluation.accuracy import TOO_FEW, TOO_SHORT, Interval, observed_over_expected, why_unmeasurable
from ckd_core.evaluation.strata import G_STAGE, NOT_RECORDED, strata
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.discrimination import Roc, auc_interval, roc_curve
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.proportions import LEAST_EVENTS
from ckd_core.studies.horizons import Horizon

EVERYONE = "Everyone"


@dataclass(frozen=True)
class SubgroupResult:
    """`why_not` says why a figure is None, and is empty where none is."""

    family: str
    label: str
    n: int
    events: int
    auc: Interval | None
    observed_over_expected: Interval | None
    roc: Roc | None
    why_not: str

    @property
    def name(self) -> str:
        return EVERYONE if self.family == EVERYONE else f"{self.family}: {self.label}"


def by_subgroup(
    patients: pd.DataFrame, risk: FloatArray, follow_up: FollowUp, horizon: Horizon
) -> tuple[SubgroupResult, ...]:
    """Everyone, then each family of subgroups, whose sizes add up to everyone's.

    Censoring is estimated within each subgroup. A family that does not divide these patients is left out.
    """
    # Sorted once, so that ranking each subgroup reads memory in order.
    order = np.argsort(risk)
    risk, follow_up = risk[order], follow_up[order]
    return tuple(
        _measure(family, label, risk[rows], follow_up[rows], horizon)
        for (family, label), members in subgroups_of(patients).items()
        for rows in [np.flatnonzero(members[order])]
    )


def subgroups_of(patients: pd.DataFrame) -> dict[tuple[str, str], BoolArray]:
    """Who is in each, by family and label."""
    found = {(EVERYONE, EVERYONE): np.ones(len(patients), dtype=bool)}
    for family, categories in strata(patients).items():
        unknown = "No category" if family == G_STAGE else NOT_RECORDED
        for code, label in (*enumerate(categories.categories), (-1, unknown)):
            members = (categories.codes == code) | found.get((family, label), False)
            if 0 < members.sum() < len(patients):
                found[family, label] = members
    return found


def _measure(family: str, label: str, risk: FloatArray, follow_up: FollowUp, horizon: Horizon) -> SubgroupResult:
    days = horizon.days
    events = int(follow_up.event_by(days).sum())
    known = ~follow_up.lost_before(days)
    why_not = why_unmeasurable(follow_up, horizon)
    if why_not == TOO_SHORT:
        return SubgroupResult(family, label, len(risk), events, None, None, None, TOO_SHORT)
    auc = ratio = roc = None
    if not why_not:
        auc, roc = Interval(*auc_interval(risk, follow_up, days)), roc_curve(risk, follow_up, days)
    # Few events where many were expected is a finding, so expected events count too.
    if max(events, risk[known].sum()) >= LEAST_EVENTS:
        found = observed_over_expected(risk, follow_up, horizon)
        ratio = None if math.isnan(found.value) else found
    return SubgroupResult(family, label, len(risk), events, auc, ratio, roc, "" if auc and ratio else TOO_FEW)

"""What became of patients with and without each cluster. Each function is Refused where there are no outcomes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.embeddings.embedding import Embedding
from ckd_core.evaluation import hazard_ratios as cox
from ckd_core.explain.patient_map import carriers
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.curves import Timeline, aalen_johansen, kaplan_meier, log_rank
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.summary import TierCurves
from ckd_core.workflows.coded_cohorts import CodedCohort, coded_cohort
from ckd_core.workflows.disease_maps import MapView

# Below what assays report, and a result of 0 has no logarithm.
_LEAST_ACR_MG_G = 1.0


@dataclass(frozen=True)
class Setting:
    """Whom the hazard ratios are about."""

    description: str
    patients: int
    events: int
    outcome: str
    horizon: Horizon
    adjusted_for: str


def setting(view: MapView) -> Setting:
    coded = coded_cohort(view.actor, view.dataset)
    follow_up, names = _follow_up(coded), list(_covariates(coded.cohort))
    adjusted_for = ", ".join(names) + " and " * bool(names) + "the number of other clusters present"
    events = int(follow_up.event_by(coded.horizon.days).sum())
    return Setting(coded.description, len(follow_up), events, str(coded.cohort.outcome), coded.horizon, adjusted_for)


def hazard_ratios(view: MapView) -> pd.DataFrame:
    """By cluster: the columns of `evaluation.hazard_ratios`, and its `prevalence` in the cohort."""
    table = _hazard_ratios(coded_cohort(view.actor, view.dataset), view.embedding, view.k)
    return table.assign(label=view.table.set_index("cluster")["name"])


def curves(view: MapView, cluster: int) -> TierCurves:
    """Unadjusted, for patients without the cluster and then with it."""
    coded = coded_cohort(view.actor, view.dataset)
    follow_up, has = _follow_up(coded), _present(coded, view.embedding, view.k)[:, cluster - 1]
    counts = Timeline.of(follow_up).count(has.astype(np.int64), 2)
    risks = tuple(map(kaplan_meier, counts)), tuple(map(aalen_johansen, counts))
    return TierCurves(counts, *risks, follow_up.deaths_known, log_rank(counts))


@lru_cache(maxsize=32)
def _hazard_ratios(coded: CodedCohort, embedding: Embedding, k: int) -> pd.DataFrame:
    present, columns = _present(coded, embedding, k), list(_covariates(coded.cohort).values())
    # A test that was not done says something too, so its absence is a term of its own.
    adjust = np.column_stack([*columns, *map(np.isnan, columns)]) if columns else None
    table = cox.hazard_ratios(
        present.astype(float), [""] * k, _follow_up(coded), coded.horizon.days, adjust, jointly=False, count_others=True
    )
    return table.assign(prevalence=present.mean(axis=0)).set_axis(pd.RangeIndex(1, k + 1, name="cluster"))


@lru_cache(maxsize=4)
def _present(coded: CodedCohort, embedding: Embedding, k: int) -> BoolArray:
    placed = coded.codes.assign(row=embedding.rows_of(coded.codes.system, coded.codes.code)).query("row >= 0")
    return carriers(placed, embedding.clusters(k), len(coded.cohort))[coded.cohort.followed]


def _follow_up(coded: CodedCohort) -> FollowUp:
    assert coded.cohort.follow_up is not None
    return coded.cohort.follow_up[coded.cohort.followed]


def _covariates(cohort: Cohort) -> dict[str, FloatArray]:
    columns = {
        "age": cohort.column("age"),
        "sex": cohort.column("male"),
        "eGFR": cohort.column("egfr"),
        "log ACR": np.log(np.maximum(cohort.column("acr_mg_g"), _LEAST_ACR_MG_G)),
    }
    followed = {name: values[cohort.followed] for name, values in columns.items()}
    return {name: values for name, values in followed.items() if not np.isnan(values).all()}

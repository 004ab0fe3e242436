"""What became of patients with and without each cluster."""

from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.access.datasets import Artefact, contents
from ckd_core.cohorts.cohort import Cohort
from ckd_core.embeddings.embedding import Embedding
from ckd_core.errors import Refused
from ckd_core.evaluation import hazard_ratios as cox
from ckd_core.explain.patient_map import carriers
from ckd_core.records.dataset import Shape
from ckd_core.reports.research.cluster_findings import Findings, Setting
from ckd_core.reports.research.cluster_methods import methods
from ckd_core.scoring.coded_cohorts import CodedCohort, coded_cohort
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.curves import Timeline, aalen_johansen, kaplan_meier, log_rank
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.tiers.summary import TierCurves
from ckd_core.workflows.research.disease_maps import MapView, alike, coverage, stability

# Below what assays report, and a result of 0 has no logarithm.
_LEAST_ACR_MG_G = 1.0


def findings(view: MapView) -> Findings:
    """All that is known of each cluster: its hazard ratio where there are outcomes, and its stability once checked."""
    table = view.table.sort_values("records", ascending=False).set_index("cluster")
    about, why_not = None, ""
    try:
        ratios = hazard_ratios(view)
    except Refused as refusal:
        why_not = str(refusal)
    else:
        about, table = _setting(view), table.join(ratios).sort_values("p", kind="stable")
        table["interval"] = [
            cox.NOT_ESTIMABLE if np.isnan(low) else f"{low:.2f} to {high:.2f}"
            for low, high in zip(table.low, table.high, strict=True)
        ]
    if (jaccard := stability(view)) is not None:
        table["stability"] = jaccard
    return Findings(table, about, why_not)


def methods_text(view: MapView, found: Findings) -> str:
    share = coverage(view).share_of_diagnoses if view.borrowed else None
    return methods(view.embedding, found, ckd_only=view.ckd_only, borrowed_share=share)


def cohorts_for(view: MapView) -> list[Artefact]:
    """The other datasets with diagnoses and outcomes, in which this map's clusters can be tested."""
    held = {other: contents(view.actor, other) for other in alike(view.actor, view.dataset)}
    return [other for other, has in held.items() if has.diagnoses and (has.outcome or has.shape is Shape.RECORDS)]


def hazard_ratios(view: MapView) -> pd.DataFrame:
    """By cluster: the columns of `evaluation.hazard_ratios`, and its `prevalence`. Refused without outcomes."""
    return _hazard_ratios(coded_cohort(view.actor, view.dataset), view.embedding, view.k).drop(columns="label")


def curves(view: MapView, cluster: int) -> TierCurves:
    """Unadjusted, for patients without the cluster and then with it."""
    coded = coded_cohort(view.actor, view.dataset)
    follow_up, has = _follow_up(coded), _present(coded, view.embedding, view.k)[:, cluster - 1]
    counts = Timeline.of(follow_up).count(has.astype(np.int64), 2)
    risks = tuple(map(kaplan_meier, counts)), tuple(map(aalen_johansen, counts))
    return TierCurves(counts, *risks, follow_up.deaths_known, log_rank(counts))


def _setting(view: MapView) -> Setting:
    coded = coded_cohort(view.actor, view.dataset)
    follow_up, covariates = _follow_up(coded), _covariates(coded.cohort)
    return Setting(
        who=coded.who,
        patients=len(follow_up),
        events=int(follow_up.event_by(coded.horizon.days).sum()),
        outcome=str(coded.cohort.outcome),
        horizon=coded.horizon,
        adjusted_for=", ".join(covariates) + " and " * bool(covariates) + "the number of other clusters present",
        has_gaps=any(np.isnan(values).any() for values in covariates.values()),
        deaths_known=follow_up.deaths_known,
    )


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

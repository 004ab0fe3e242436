"""What became of patients with and without each cluster."""

import numpy as np
import pandas as pd

from ckd_core.access.datasets import Artefact, contents
from ckd_core.errors import Refused
from ckd_core.evaluation import hazard_ratios as cox
from ckd_core.evaluation.comorbidities import cluster_hazard_ratios, covariates_of
from ckd_core.explain.cohort import carriers
from ckd_core.records.dataset import Shape
from ckd_core.reports.research.cluster_findings import ClusterCohort, ClusterFindings, methods
from ckd_core.scoring.coded_cohorts import CodedCohort, coded_cohort, coded_source
from ckd_core.scoring.sources import PatientSource
from ckd_core.statistics.arrays import BoolArray
from ckd_core.statistics.curves import Timeline
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.tiers.summary import TierCurves
from ckd_core.workflows.research.disease_maps import MapCodes, MapView, alike, coverage, stability
from ckd_core.workspace.cache import cached


def findings(view: MapView) -> ClusterFindings:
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
    return ClusterFindings(table, about, why_not)


def methods_text(view: MapView, found: ClusterFindings) -> str:
    share = coverage(view).share_of_diagnoses if view.borrowed else None
    return methods(view.embedding, found, ckd_only=view.ckd_only, borrowed_share=share)


def cohorts_for(view: MapView) -> list[Artefact]:
    """The other datasets with diagnoses and outcomes, in which this map's clusters can be tested."""
    held = {other: contents(view.actor, other) for other in alike(view.actor, view.dataset)}
    return [other for other, has in held.items() if has.diagnoses and (has.outcome or has.shape is Shape.RECORDS)]


def hazard_ratios(view: MapView) -> pd.DataFrame:
    """By cluster: the columns of `evaluation.hazard_ratios`, and its `prevalence`. Refused without outcomes."""
    return _hazard_ratios(coded_source(view.actor, view.dataset), view.codes, view.k).drop(columns="label")


def curves(view: MapView, cluster: int) -> TierCurves:
    """Unadjusted, for patients without the cluster and then with it."""
    source = coded_source(view.actor, view.dataset)
    follow_up, has = _follow_up(coded_cohort(source)), _present(source, view.codes, view.k)[:, cluster - 1]
    return TierCurves.of(Timeline.of(follow_up).count(has.astype(np.int64), 2), follow_up.deaths_known)


def _setting(view: MapView) -> ClusterCohort:
    coded = coded_cohort(coded_source(view.actor, view.dataset))
    follow_up, covariates = _follow_up(coded), covariates_of(coded.cohort)
    return ClusterCohort(
        who=coded.who,
        patients=len(follow_up),
        events=int(follow_up.event_by(coded.horizon.days).sum()),
        outcome=str(coded.cohort.outcome),
        horizon=coded.horizon,
        adjusted_for=" and ".join(filter(None, [", ".join(covariates), "the number of other clusters present"])),
        has_gaps=any(np.isnan(values).any() for values in covariates.values()),
        deaths_known=follow_up.deaths_known,
    )


@cached
def _hazard_ratios(source: PatientSource, codes: MapCodes, k: int) -> pd.DataFrame:
    coded = coded_cohort(source)
    return cluster_hazard_ratios(coded.cohort, _present(source, codes, k), coded.horizon)


@cached
def _present(source: PatientSource, codes: MapCodes, k: int) -> BoolArray:
    coded, embedding = coded_cohort(source), codes.embedding
    placed = coded.codes.assign(row=embedding.rows_of(coded.codes.system, coded.codes.code)).query("row >= 0")
    return carriers(placed, embedding.clusters(k), len(coded.cohort))[coded.cohort.followed]


def _follow_up(coded: CodedCohort) -> FollowUp:
    assert coded.cohort.follow_up is not None
    return coded.cohort.follow_up[coded.cohort.followed]

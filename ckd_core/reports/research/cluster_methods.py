"""How a map's clusters were found and tested, as paragraphs for a paper."""

from ckd_core.embeddings import layout, skip_gram
from ckd_core.embeddings.corpus import MIN_RECORDS_PER_CODE
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.stability import REPLICATES
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE, LEAST_EVENTS, LEAST_PATIENTS
from ckd_core.reports.research.cluster_findings import DISSOLVED, STABLE, ClusterCohort, ClusterFindings


def methods(embedding: Embedding, found: ClusterFindings, *, ckd_only: bool, borrowed_share: float | None) -> str:
    """`borrowed_share` is of the cohort's diagnoses that the map places, if it was learnt from another dataset."""
    paragraphs = [_clustering(embedding, len(found.table), ckd_only, borrowed_share)]
    if found.checked:
        paragraphs.append(
            f"To assess stability, the vectors and clusters were learnt {REPLICATES} more times, each with another "
            "random seed on a Poisson bootstrap of the records. A cluster's stability is its mean Jaccard index with "
            f"its best match in those solutions: {STABLE} or more was taken as stable, and {DISSOLVED} or less as "
            "unstable."
        )
    if found.setting:
        paragraphs.append(_outcomes(found.setting, borrowed_share is not None))
    return "\n\n".join(paragraphs)


def _clustering(embedding: Embedding, k: int, ckd_only: bool, borrowed_share: float | None) -> str:
    placed = separate = ""
    if borrowed_share is not None:
        separate = " in a separate dataset"
        placed = f" The clustered codes covered {borrowed_share:.0%} of the diagnoses in the cohort's dataset."
    rule = "the best mean silhouette from the elbow of the Davies-Bouldin curve onwards"
    low, high = embedding.k_range
    choice = f"was chosen from {low} to {high} by {rule}"
    if k != embedding.default_k:
        choice = f"was set by the investigators; {rule} suggested {embedding.default_k}"
    return (
        f"Diagnosis codes were embedded in {embedding.vectors.shape[1]} dimensions by skip-gram with negative "
        f"sampling (gensim; window {skip_gram.WINDOW}, {skip_gram.NEGATIVE_SAMPLES} negative samples), from the "
        f"ordered diagnoses of {embedding.records:,} records{separate}. A code needed "
        f"to appear beside another in at least {MIN_RECORDS_PER_CODE} records, and the mean vector was removed. "
        f"The {len(embedding.codes):,} {'other codes that shared a record with a CKD code' if ckd_only else 'codes'} "
        f"were grouped into {k} clusters by average linkage on cosine distance (SciPy). The number of clusters "
        f"{choice}.{placed} UMAP ({layout.NEIGHBOURS} neighbours, cosine distance) served only to draw the map."
    )


def _outcomes(setting: ClusterCohort, borrowed: bool) -> str:
    gaps = " Missing covariates were set to the median, with an indicator." if setting.has_gaps else ""
    counted = f" There were {setting.patients:,} patients, of whom {setting.events:,} had {setting.question}."
    death = " and at death, so the hazard ratios are cause-specific" if setting.deaths_known else ""
    same_data = ", and its clusters were learnt from all records of the same dataset, whatever their date"
    return (
        f"{setting.who}{counted if setting.counts_may_leave else ''} For each cluster, a Cox model of "
        f"{setting.outcome} (lifelines; Efron's method for ties) compared patients with and without any of its codes "
        f"at baseline, adjusted for {setting.adjusted_for}. Follow-up was censored at {setting.horizon.label}{death}."
        f"{gaps} A covariate with every event at one end of its "
        f"range was left out. No ratio was estimated with fewer than {LEAST_PATIENTS} patients or {LEAST_EVENTS} "
        "events on either side. Wald p-values were corrected "
        f"over all clusters by the Benjamini-Hochberg method, and q < {FALSE_DISCOVERY_RATE} was taken as evidence of "
        f"an association. The analysis was exploratory{'' if borrowed else same_data}."
    )

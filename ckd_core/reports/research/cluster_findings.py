"""The clusters' results in words that keep an accident from being taken for a finding, and their methods."""

from dataclasses import dataclass

import pandas as pd

from ckd_core.charts.theme import patient_count, sentence
from ckd_core.embeddings import learning
from ckd_core.embeddings.corpus import MIN_RECORDS_PER_CODE
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.learning import REPLICATES
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE, LEAST_EVENTS, LEAST_PATIENTS, ratio_text
from ckd_core.reports.disclosure import any_small
from ckd_core.reports.research import tables
from ckd_core.studies.horizons import Horizon

# Hennig's (2008) guides to the mean Jaccard index.
STABLE, DISSOLVED = 0.75, 0.5
_NAMED = 3
_STABILITY_MEANS = {
    "stable": "Much the same codes group together when the map is learnt again.",
    "partly stable": "Only part of it comes back when the map is learnt again, so do not rely on its exact members.",
    "unstable": "It falls apart when the map is learnt again: treat it, and any result for it, as an accident.",
}


@dataclass(frozen=True)
class ClusterCohort:
    """Whom the hazard ratios are about."""

    who: str
    """Sentences that define the cohort."""
    patients: int
    events: int
    outcome: str
    horizon: Horizon
    adjusted_for: str
    has_gaps: bool
    """Whether something that was adjusted for is missing for some patients."""
    deaths_known: bool

    @property
    def question(self) -> str:
        return f"{self.outcome} {self.horizon.within}"

    @property
    def title(self) -> str:
        return f"{sentence(self.question)}, with against without each cluster"

    @property
    def size(self) -> str:
        return f"{patient_count(self.patients)}, {self.events:,} events"

    @property
    def counts_may_leave(self) -> bool:
        return not any_small(self.events, self.patients - self.events)


@dataclass(frozen=True, eq=False)
class ClusterFindings:
    table: pd.DataFrame
    """By cluster, the strongest evidence first. It has hazard ratios if there is a `setting`, and any `stability`."""
    setting: ClusterCohort | None
    why_no_ratios: str = ""

    @property
    def checked(self) -> bool:
        return "stability" in self.table

    @property
    def has_ratios(self) -> bool:
        return self.setting is not None and bool(self.table.hazard_ratio.notna().any())

    def for_forest_plot(self) -> pd.DataFrame:
        remarks = self.table.stability.map(stability_word) if self.checked else ""
        return self.table.assign(label=self.table["name"], remark=remarks)

    def exported(self) -> pd.DataFrame:
        if self.setting is None:
            return tables.record_counts(self.table.reset_index())
        return tables.cluster_ratios(self.table.reset_index(), self.setting.patients, self.setting.events)


def answer(found: ClusterFindings) -> str:
    """Which clusters go with the outcome, and whether the clusters are stable."""
    table = found.table
    said = [_links(found, found.setting)] if found.setting else []
    if found.checked:
        words = table.stability.map(stability_word)
        stable, partly, unstable = (int((words == word).sum()) for word in _STABILITY_MEANS)
        said.append(f"Of all {len(table)} clusters: {stable} stable, {partly} partly stable, {unstable} unstable.")
    else:
        said.append("Whether the clusters are stable has not been checked.")
    return " ".join(said)


def verdict(found: ClusterFindings, cluster: int) -> str:
    """The same, for one cluster."""
    row = found.table.to_dict("index")[cluster]
    stability = "Its stability has not been checked, so the grouping itself may be an accident."
    if found.checked:
        stability = _STABILITY_MEANS[stability_word(row["stability"])]
    if found.setting is None:
        return stability
    outcome, tested = found.setting.outcome, len(found.table)
    if pd.isna(row["hazard_ratio"]):
        link = f"{row['note']}. That is no evidence for or against a link."
    elif row["q"] < FALSE_DISCOVERY_RATE:
        link = (
            f"Patients with this cluster had a {'higher' if row['hazard_ratio'] > 1 else 'lower'} rate of {outcome}, "
            f"even allowing for testing {tested} clusters. That is a lead to confirm in other patients; it does not "
            "show a cause."
        )
    elif row["p"] < FALSE_DISCOVERY_RATE:
        link = f"The interval leaves out 1, but among {tested} clusters that often happens by chance. Not a finding."
    else:
        link = f"These data show no link with {outcome}, though any ratio within the interval remains possible."
    return f"{link} {stability}"


def stability_word(jaccard: float) -> str:
    return "stable" if jaccard >= STABLE else "partly stable" if jaccard > DISSOLVED else "unstable"


def _links(found: ClusterFindings, setting: ClusterCohort) -> str:
    table = found.for_forest_plot()
    untested = int(table.hazard_ratio.isna().sum())
    if untested == len(table):
        why = table.why_not.mode()[0]
        return f"No cluster's link with {setting.question} can be estimated ({setting.size}). Usual reason: {why}."
    said = []
    for rate, side in (("higher", table.hazard_ratio > 1), ("lower", table.hazard_ratio < 1)):
        if len(linked := table[side & (table.q < FALSE_DISCOVERY_RATE)]):
            named = ", ".join(
                f"“{row.label}”, {ratio_text(row.hazard_ratio, row.low, row.high)}{row.remark and ', '}{row.remark}"
                for _, row in linked.head(_NAMED).iterrows()
            )
            count = "1 cluster goes" if len(linked) == 1 else f"{len(linked)} clusters go"
            more = f", and {len(linked) - _NAMED} more" if len(linked) > _NAMED else ""
            said.append(f"{count} with a {rate} rate of {setting.question}: {named}{more}.")
    if not said:
        said.append(f"No cluster goes with {setting.question} by more than chance would explain ({setting.size}).")
    if untested:
        said.append(f"{untested} of the {len(table)} could not be estimated, which usually means too few events.")
    return " ".join(said)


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
        f"sampling (gensim; window {learning.WINDOW}, {learning.NEGATIVE_SAMPLES} negative samples), from the "
        f"ordered diagnoses of {embedding.records:,} records{separate}. A code needed "
        f"to appear beside another in at least {MIN_RECORDS_PER_CODE} records, and the mean vector was removed. "
        f"The {len(embedding.codes):,} {'other codes that shared a record with a CKD code' if ckd_only else 'codes'} "
        f"were grouped into {k} clusters by average linkage on cosine distance (SciPy). The number of clusters "
        f"{choice}.{placed} UMAP ({learning.NEIGHBOURS} neighbours, cosine distance) served only to draw the map."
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

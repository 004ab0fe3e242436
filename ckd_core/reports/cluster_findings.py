"""Words for a cluster's results that keep an accident from being taken for a finding."""

import pandas as pd

from ckd_core.embeddings.stability import REPLICATES
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE

# Hennig's (2008) guides to the mean Jaccard index.
_STABLE, _DISSOLVED = 0.75, 0.5


def association(row: pd.Series, outcome: str, clusters: int) -> str:
    """For one row of the clusters' hazard ratios."""
    if pd.isna(row["hazard_ratio"]):
        return f"{row['note']}. That is no evidence for or against a link."
    if row["q"] < FALSE_DISCOVERY_RATE:
        rate = "higher" if row["hazard_ratio"] > 1 else "lower"
        return (
            f"Patients with this cluster had a {rate} rate of {outcome}, even allowing for testing {clusters} "
            "clusters. That is a lead to confirm in other patients; it does not show a cause."
        )
    if row["p"] < FALSE_DISCOVERY_RATE:
        return f"The interval leaves out 1, but among {clusters} clusters that often happens by chance. Not a finding."
    return f"These data show no link with {outcome}, though any ratio within the interval remains possible."


def stability_in_words(jaccard: float | None) -> str:
    if jaccard is None:
        return "Its stability has not been checked, so the grouping itself may be an accident."
    if jaccard >= _STABLE:
        return "Much the same codes group together when the map is learnt again."
    if jaccard > _DISSOLVED:
        return "Only part of it comes back when the map is learnt again, so do not rely on its exact members."
    return "It falls apart when the map is learnt again: treat the grouping, and any result for it, as an accident."


def methods(codes: int, records: int, k: int, stability_checked: bool) -> str:
    stability = (
        f" Stability is a cluster's mean Jaccard index with its best match in {REPLICATES} maps learnt with other "
        "seeds from resampled records."
    )
    return (
        f"Vectors were learnt from {records:,} records by skip-gram with negative sampling, and {codes:,} diagnosis "
        f"codes were grouped into {k} clusters by average linkage on cosine distance.{stability * stability_checked}"
    )


def outcome_methods(question: str, adjusted_for: str) -> str:
    return (
        f"For each cluster, a cause-specific Cox model of {question} compared patients with and without any of its "
        f"codes at baseline, adjusted for {adjusted_for}. Missing values were set to the median, with an indicator; "
        "a term with every event at one end of its range was left out. Wald p-values were corrected by the "
        "Benjamini-Hochberg method over all clusters. The analysis was exploratory."
    )

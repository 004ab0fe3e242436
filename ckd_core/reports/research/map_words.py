"""The sentences and tables of the Disease map page."""

import pandas as pd

from ckd_core.embeddings.naming import code_labels, dotted_codes
from ckd_core.reports.research.cluster_findings import marked, stability_word
from ckd_core.reports.research.tables import record_counts

NO_CLUSTERS = (
    "This map has no clusters: no group of codes stays together when the records are resampled. Try another level of "
    "detail, or a file with more records."
)
STABILITY = "Stability is 1 for a cluster whose codes group together in every resample of the records."


def whereabouts(code: pd.DataFrame, cluster: int, table: pd.DataFrame) -> str:
    """Which cluster of the table a code, given as its one row, is in."""
    label = code_labels(code).iloc[0]
    if cluster == 0:
        return f"{label} is in no cluster."
    (row,) = table[table.cluster == cluster].to_dict("records")
    stability = "" if pd.isna(row["stability"]) else f"; {_stability(row['stability'])}"
    size = f"{row['codes']:,} code{'' if row['codes'] == 1 else 's'}"
    return f"{label} is in cluster {cluster}, “{row['name']}” ({size}{stability})."


def listed_codes(members: pd.DataFrame) -> pd.DataFrame:
    """For rows of a map's `membership`."""
    columns = {"Description": members.description, "Cluster": members.cluster_name, "Records": members.records}
    return pd.DataFrame({"Code": dotted_codes(members), **columns})


def listed_clusters(table: pd.DataFrame) -> pd.DataFrame:
    listed = table[["cluster", "name", "codes", "records"]].rename(columns=str.capitalize)
    return listed.assign(Stability=table.stability.map(_stability)) if table.stability.notna().any() else listed


def code_file(members: pd.DataFrame, table: pd.DataFrame, synthetic: bool) -> pd.DataFrame:
    """A map's `membership` as it is downloaded."""
    stability = members.cluster.map(table.set_index("cluster").stability).astype(float).round(3)
    return marked(record_counts(members.assign(stability=stability)), synthetic)


def _stability(jaccard: float) -> str:
    return f"{stability_word(jaccard)}, {jaccard:.2f}"

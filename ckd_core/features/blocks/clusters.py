"""Disease clusters as features: how near a patient's closest diagnosis lies to each cluster's centre."""

from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.tree import unit_length
from ckd_core.errors import Refused
from ckd_core.features.blocks.block import Block, Context, Learning
from ckd_core.features.blocks.recent_codes import comorbidities
from ckd_core.features.feature import Feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import FloatArray, IntArray

_LEAST_CODES = 12


def similarity_features(
    places: IntArray, rows: IntArray, vectors: FloatArray, clusters: IntArray, patients: int
) -> FloatArray:
    """Equation 4 of the disease-embedding paper, with cluster c in column c − 1.

    Patient `places[i]` has the code in row `rows[i]` of `vectors`, or one with no vector if that is −1. A feature is
    the greatest cosine similarity between the cluster's mean vector and the patient's codes in it, and at least 0.
    """
    centres = pd.DataFrame(vectors).groupby(clusters).transform("mean").to_numpy()
    similarity = np.sum(unit_length(vectors) * unit_length(centres), axis=1)
    places, rows = np.asarray(places)[np.asarray(rows) >= 0], np.asarray(rows)[np.asarray(rows) >= 0]
    features = np.zeros((patients, clusters.max()))
    np.maximum.at(features, (places, clusters[rows] - 1), similarity[rows])
    return features


def _learn(learning: Learning, folder: Path) -> None:
    """Cluster the cohort's own comorbidities, on vectors that saw no outcome."""
    embedding, settings = learning.disease_vectors(), learning.settings
    found = comorbidities(learning.source, settings.clusters.earlier_records, settings.ignored_codes)
    found = found.drop_duplicates("term")
    rows = np.unique(embedding.rows_of(found["system"], found["code"]))
    rows = rows[rows >= 0]
    if len(rows) < _LEAST_CODES:
        raise Refused(
            f"Too few of this cohort's comorbidities have a vector to cluster them: {len(rows)} of {len(found)}, where "
            f"at least {_LEAST_CODES} are needed. Use vectors learnt on a larger file of discharges."
        )
    embedding.only(rows).save(folder)


def _build(context: Context) -> FeatureMatrix:
    embedding, k = Embedding.load(context.learnt_by("clusters")), context.settings.clusters.k
    clusters, terms = embedding.clusters(k), context.source.terms
    diagnoses = terms[terms["kind"] == Kind.DIAGNOSIS]
    row_of = pd.Series(embedding.rows_of(diagnoses["system"], diagnoses["code"]), diagnoses["term"])
    found = comorbidities(context.source, context.settings.earlier_records, context.settings.ignored_codes)
    values = similarity_features(
        found["place"].to_numpy(), row_of[found["term"]].to_numpy(), embedding.vectors, clusters, len(context.cohort)
    )
    columns = {}
    for cluster in embedding.cluster_table(k).itertuples():
        members = diagnoses[np.isin(row_of, np.flatnonzero(clusters == cluster.cluster))]
        concept = "codes:" + ",".join(sorted(set(members["system"] + " " + members["code"])))
        feature = Feature(
            f"cluster:{cluster.cluster}", f"Cluster “{cluster.name}”", "similarity", sparse=True, concept=concept
        )
        columns[feature] = values[:, cluster.cluster - 1]
    return FeatureMatrix.from_columns(columns, len(context.cohort))


CLUSTERS = Block(
    "clusters",
    "Disease clusters",
    _build,
    (Kind.DIAGNOSIS,),
    _learn,
    lambda settings: (settings.clusters.vectors, settings.clusters.earlier_records, settings.ignored_codes),
)

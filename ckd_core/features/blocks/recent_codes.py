"""Blocks made from the diagnoses of the index record and a few before it: as flags, or as nearness to clusters."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.cohorts.source import Source
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.tree import unit_length
from ckd_core.errors import Refused
from ckd_core.features.blocks.block import Context, Learning
from ckd_core.features.concepts import Concept, family_concepts, set_concept
from ckd_core.features.matrix import Feature, FeatureMatrix
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import FloatArray, IntArray

_FIVE_LABS = ("bicarbonate", "calcium", "protein", "parathyroid-hormone")
_LEAST_CODES = 12


def comorbidities(source: Source, earlier_records: int | None, ignored: Sequence[str] = ()) -> pd.DataFrame:
    """`place, term, system, code` for the loaded cohort's last day with a diagnosis and so many before it.

    None takes every day. Codes in the `ignored` sets are left out, but their days count.
    """
    limit = "" if earlier_records is None else f"WHERE recency <= {earlier_records + 1}"
    found = source.query(f"""
        SELECT DISTINCT place, term FROM (
            SELECT place, term, dense_rank() OVER (PARTITION BY place ORDER BY day DESC) AS recency
            FROM facts JOIN cohort USING (person) WHERE kind = 'diagnosis' AND day <= cutoff
        ) AS ranked {limit} ORDER BY place, term""")
    if ignored:
        found = found[~source.members(*ignored)[found["term"]]]
    return found.join(source.terms[["system", "code"]], on="term").reset_index(drop=True)


def _flags(context: Context, concepts: Sequence[Concept]) -> FeatureMatrix:
    members = pd.DataFrame(
        [(term, n) for n, each in enumerate(concepts) for term in each.terms], columns=["term", "concept"], dtype=int
    )
    found = comorbidities(context.source, context.settings.earlier_records, context.settings.ignored_codes)
    found = found.merge(members, on="term").drop_duplicates(["place", "concept"])
    return context.recorded([each.flag(f"recent:{each.name}") for each in concepts], found.assign(held=1), "held")


def _of_sets(context: Context, sets: Sequence[str]) -> FeatureMatrix:
    return _flags(context, [set_concept(context.source, name) for name in sets])


def five_proxies(context: Context) -> FeatureMatrix:
    return _of_sets(context, [name for name in context.source.code_book.lab_proxies if name.endswith(_FIVE_LABS)])


def more_proxies(context: Context) -> FeatureMatrix:
    return _of_sets(context, [name for name in context.source.code_book.lab_proxies if not name.endswith(_FIVE_LABS)])


def esrd_causes(context: Context) -> FeatureMatrix:
    return _of_sets(context, context.source.code_book.esrd_causes)


def all_codes(context: Context) -> FeatureMatrix:
    return _flags(context, family_concepts(context.source, "code"))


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


def learn_clusters(learning: Learning, folder: Path) -> None:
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


def cluster_nearness(context: Context) -> FeatureMatrix:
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
    return context.matrix(columns)

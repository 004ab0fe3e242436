"""A whole cohort: what drives its risks, and how its patients lie by their diagnoses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.layout import lay_out
from ckd_core.embeddings.naming import cluster_name
from ckd_core.embeddings.tree import unit_length
from ckd_core.errors import Refused
from ckd_core.explain.contributions import Contributions, contributions_in_fold, fold_vectors
from ckd_core.features.matrix import Scale
from ckd_core.models.fit import Link
from ckd_core.models.model import Predictions, sample_rows
from ckd_core.records.baseline import EXTRA_PREFIX, OLDEST_SHOWN_AGE
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

SAMPLE = 2000
MOST_PATIENTS = 3000
_FEWEST_PATIENTS = 30
_SEED = 0
# A code may name its cluster if it has this share of the patients that the cluster's commonest code has.
_NAMING_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Drivers(Contributions):
    """Features, most important first, with each sampled patient's value and contribution."""

    link: Link
    importance: FloatArray
    patients: int

    def anonymised(self) -> "Drivers":
        """Without the greatest ages, or the values of unrecognised columns, which could be anything."""
        values = self.values.copy()
        for place, feature in enumerate(self.features):
            if feature.name.startswith(EXTRA_PREFIX) and feature.scale is not Scale.FLAG:
                values[:, place] = np.nan
            elif feature.name == "age":
                values[:, place] = np.floor(values[:, place].clip(max=OLDEST_SHOWN_AGE))
        return replace(self, values=values)

    def in_aggregate(self) -> "Drivers":
        return replace(self, values=self.values[:0], contributions=self.contributions[:0])


def cohort_drivers(predictions: Predictions) -> Drivers:
    """Which features move risks most. A feature's importance is its mean absolute SHAP value in a sample."""
    rows = sample_rows(predictions.scored, SAMPLE)
    if not len(rows):
        raise Refused("No patient here has a risk from this model, so there is nothing to explain.")
    folds = predictions.folds[rows]
    rows_by_fold = {int(fold): rows[folds == fold] for fold in np.unique(folds)}
    parts = [contributions_in_fold(predictions, members, fold) for fold, members in rows_by_fold.items()]
    # Each fold screens its own features; one that a fold left out contributes nothing there.
    features = list(dict.fromkeys(feature for part in parts for feature in part.features))
    places, blocks = {feature: place for place, feature in enumerate(features)}, []
    for part in parts:
        blocks.append(np.zeros((len(part.values), len(features))))
        blocks[-1][:, [places[feature] for feature in part.features]] = part.contributions
    explained = predictions.matrix.of_rows(np.concatenate(list(rows_by_fold.values())))
    values = explained.totals.dense(np.arange(len(rows)), features)
    found = fold_vectors(Contributions(tuple(features), values, np.vstack(blocks)))
    importance, link = np.abs(found.contributions).mean(axis=0), predictions.model.final.calibrator.link
    order = np.argsort(-importance, kind="stable")
    ranked = tuple(found.features[place] for place in order)
    return Drivers(ranked, found.values[:, order], found.contributions[:, order], link, importance[order], len(rows))


@dataclass(frozen=True, eq=False)
class PatientMap:
    """A sample of patients, placed so that those with like diagnoses are close. A point indexes `places` and `xy`."""

    places: IntArray
    """Each point's row in the cohort."""
    xy: FloatArray
    codes: pd.DataFrame
    """`place` (here the point) and `row` (in the embedding), once each."""
    with_codes: int
    without_codes: int


def map_patients(placed: pd.DataFrame, vectors: FloatArray, patients: int) -> PatientMap:
    """UMAP of each patient's mean code vector. `placed` has a patient's `place` and a code's `row` in `vectors`."""
    coded = np.unique(placed.place)
    if len(coded) < _FEWEST_PATIENTS:
        raise Refused(
            f"A patient map needs {_FEWEST_PATIENTS} patients with a code on the disease map, and there are "
            f"{len(coded)}. Choose a larger dataset."
        )
    places = np.sort(np.random.default_rng(_SEED).permutation(coded)[:MOST_PATIENTS])
    codes = placed.loc[placed.place.isin(places), ["place", "row"]].drop_duplicates()
    codes = codes.assign(place=np.searchsorted(places, codes.place)).sort_values(["place", "row"])
    means = pd.DataFrame(unit_length(vectors)[codes.row]).groupby(codes.place.to_numpy()).mean()
    return PatientMap(places, lay_out(means.to_numpy(), _SEED), codes, len(coded), patients - len(coded))


def placed_codes(codes: pd.DataFrame, embedding: Embedding) -> pd.DataFrame:
    """The patients' codes that are on the map, as distinct pairs of the patient's `place` and the code's `row`."""
    distinct = codes[["system", "code"]].drop_duplicates()
    distinct = distinct.assign(row=embedding.rows_of(distinct.system, distinct.code)).query("row >= 0")
    return codes.merge(distinct)[["place", "row"]].drop_duplicates()


def carriers(placed: pd.DataFrame, clusters: IntArray, patients: int) -> BoolArray:
    """Patients by clusters: who has any code of each. Cluster c is column c − 1, and 0 is no cluster."""
    present = np.zeros((patients, clusters.max() + 1), dtype=bool, order="F")
    present[placed.place.to_numpy(int), clusters[placed.row.to_numpy(int)]] = True
    return present[:, 1:]


def names_by_patients(embedding: Embedding, clusters: IntArray, patients: IntArray) -> dict[int, str]:
    """Name each cluster for the codes that most of its patients have. `patients` counts those with each code.

    A cluster that none of them has is left out.
    """
    unit, names = unit_length(embedding.vectors), {}
    for cluster in np.unique(clusters[(clusters > 0) & (patients > 0)]).tolist():
        rows = np.flatnonzero(clusters == cluster)
        common = rows[patients[rows] >= _NAMING_SHARE * patients[rows].max()]
        # A name goes by the logarithm of a count, which for one patient would be 0.
        members = embedding.codes.iloc[common].assign(records=patients[common] + 1)
        names[cluster] = cluster_name(members, unit[common] @ unit[rows].mean(axis=0))
    return names


def contrast(codes: pd.DataFrame, group_of_row: IntArray, labels: Sequence[str], inside: BoolArray) -> pd.DataFrame:
    """Which groups of codes set the chosen points apart from the rest, widest gap first.

    The columns are `label`, and the shares of points `inside` and `outside` that have a code of the group. A code whose
    group is −1 is in none.
    """
    held = pd.DataFrame({"place": codes.place, "group": group_of_row[codes.row]}).query("group >= 0").drop_duplicates()
    table = pd.DataFrame({"label": labels})
    for side, points in (("inside", inside), ("outside", ~inside)):
        table[side] = np.bincount(held.group[points[held.place]], minlength=len(labels)) / points.sum()
    return table.loc[(table.inside - table.outside).abs().sort_values(ascending=False, kind="stable").index]

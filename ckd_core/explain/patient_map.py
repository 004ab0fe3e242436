"""Patients laid out by their diagnoses, and what sets a region of them apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.embeddings.layout import lay_out
from ckd_core.embeddings.tree import unit_length
from ckd_core.errors import Refused
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

MOST_PATIENTS = 3000
_FEWEST_PATIENTS = 30
_SEED = 0


@dataclass(frozen=True, eq=False)
class PatientMap:
    """A point is a position in `places` and `xy`."""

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


def carriers(placed: pd.DataFrame, clusters: IntArray, patients: int) -> BoolArray:
    """Patients by clusters: who has any code of each. Cluster c is column c − 1."""
    present = np.zeros((patients, clusters.max()), dtype=bool)
    present[placed.place.to_numpy(int), clusters[placed.row.to_numpy(int)] - 1] = True
    return present


def contrast(codes: pd.DataFrame, group_of_row: IntArray, labels: Sequence[str], inside: BoolArray) -> pd.DataFrame:
    """label, and the shares of points `inside` and `outside` with a code of each group; widest gap first."""
    held = pd.DataFrame({"place": codes.place, "group": group_of_row[codes.row]}).drop_duplicates()
    table = pd.DataFrame({"label": labels})
    for side, points in (("inside", inside), ("outside", ~inside)):
        table[side] = np.bincount(held.group[points[held.place]], minlength=len(labels)) / points.sum()
    return table.loc[(table.inside - table.outside).abs().sort_values(ascending=False, kind="stable").index]

import numpy as np
import pandas as pd
import pytest

from ckd_core.errors import Refused
from ckd_core.explain import cohort as patient_map
from ckd_core.explain.cohort import carriers, contrast, map_patients

CODES = pd.DataFrame({"place": [0, 0, 1, 2, 3], "row": [0, 1, 0, 2, 0]})


def test_a_patient_with_two_codes_of_a_cluster_counts_once():
    table = contrast(CODES, np.array([0, 0, 1]), ["A", "B"], np.array([True, True, False, False]))
    assert table.to_numpy().tolist() == [["A", 1.0, 0.5], ["B", 0.0, 0.5]]
    assert carriers(CODES, np.array([1, 1, 2]), 5).sum(axis=0).tolist() == [3, 1]


def test_too_few_patients_are_refused():
    with pytest.raises(Refused, match="there are 4"):
        map_patients(CODES, np.eye(3), 4)


def test_a_large_cohort_gives_a_fixed_sample_with_each_patients_own_vector(monkeypatch):
    monkeypatch.setattr(patient_map, "lay_out", lambda vectors, seed: vectors)
    placed = pd.DataFrame({"place": np.arange(4000), "row": np.arange(4000) % 2})
    found = map_patients(placed, 3 * np.eye(2), 4100)
    assert (len(found.places), found.with_codes, found.without_codes) == (3000, 4000, 100)
    assert (found.xy[:, 1] == found.places % 2).all()
    assert (map_patients(placed[::-1], np.eye(2), 4100).places == found.places).all()

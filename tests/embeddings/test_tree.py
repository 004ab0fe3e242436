import numpy as np
import pandas as pd
import pytest

from ckd_core.embeddings.tree import choose_k, cluster_stability


@pytest.mark.parametrize(
    ("index", "k"),
    [
        ([4.0, 3.0, 2.0, 1.9, 1.8, 1.7], 4),
        ([3.0, 2.0, 1.5, 0.5, 1.0, 1.2], 5),
        ([0.5, 0.6, 0.7, 0.8, 2.0, 3.0], 2),
    ],
    ids=["still falling", "a true minimum", "rising"],
)
def test_k_has_the_lowest_index_up_to_the_elbow(index, k):
    assert choose_k(pd.DataFrame({"k": range(2, 8), "davies_bouldin": index})) == k


def test_k_goes_past_the_elbow_to_a_better_silhouette_but_never_back():
    curve = {"k": range(2, 8), "davies_bouldin": [4.0, 3.0, 2.0, 1.9, 1.8, 1.7]}
    assert choose_k(pd.DataFrame(curve | {"silhouette": [0.9, 0.1, 0.2, 0.3, 0.4, 0.3]})) == 6


def test_stability_is_the_mean_jaccard_index_with_the_best_match_in_each_replicate():
    clusters = np.array([1, 1, 1, 2, 2, 0])
    replicates = [np.array([7, 7, 7, 3, 3, 3]), np.array([1, 1, 2, 2, 2, 5])]
    assert cluster_stability(clusters, replicates) == pytest.approx([(1 + 2 / 3) / 2, 2 / 3])

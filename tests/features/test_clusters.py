import numpy as np
import pytest

from ckd_core.features.blocks.recent_codes import similarity_features


def at_angles(*degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def test_the_papers_worked_example():
    """Its Figure 3: records {d1, d3, d6, d20} and {d2, d3, d16, d20, d32}; d3, d6 and d20 are in cluster 4; none in 2.

    The paper gives no vectors, so each cluster here is symmetric about a centre whose angle is plain to see.
    """
    names = ["d1", "d2", "d9", "d10", "d16", "d32", "d3", "d6", "d20", "d40"]
    vectors = at_angles(-30, 30, 80, 100, 120, 240, 260, 230, 310, 280)
    clusters = np.array([1, 1, 2, 2, 3, 3, 4, 4, 4, 4])
    held = [names.index(name) for name in ["d1", "d3", "d6", "d20", "d2", "d3", "d16", "d20", "d32"]]

    features = similarity_features(np.zeros(len(held), dtype=int), np.array(held), vectors, clusters, patients=2)

    assert features[0] == pytest.approx([np.cos(np.radians(30)), 0, 0.5, np.cos(np.radians(10))])
    assert features[1].tolist() == [0, 0, 0, 0]


def test_a_negative_similarity_and_a_code_without_a_vector_count_for_nothing():
    features = similarity_features(np.array([0, 1]), np.array([2, -1]), at_angles(0, 0, 180), np.array([1, 1, 1]), 2)
    assert features.tolist() == [[0], [0]]

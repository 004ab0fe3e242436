from ckd_core.reports.disclosure import count_text, hidden_parts


def test_only_counts_of_one_to_ten_are_reworded():
    assert list(map(count_text, [0, 1, 10, 11, 1200])) == ["0", "10 or fewer", "10 or fewer", "11", "1,200"]


def test_the_smallest_neighbour_protects_a_small_part():
    assert hidden_parts([500, 3, 0, 40]).tolist() == [False, True, False, True]
    assert hidden_parts([500, 1, 1, 40]).tolist() == [False, True, True, True]

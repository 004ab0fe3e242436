import numpy as np
import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linprog

from ckd_core.reports.suppression import count_text, hidden, hidden_parts, hidden_rows

COUNTS = st.sampled_from([0, 1, 2, 10, 11, 40, 300])
TABLES = arrays(int, st.tuples(st.integers(2, 4), st.integers(2, 4)), elements=COUNTS, fill=st.nothing())


def test_only_counts_of_one_to_ten_are_reworded():
    assert list(map(count_text, [0, 1, 10, 11, 1200])) == ["0", "10 or fewer", "10 or fewer", "11", "1,200"]


def test_the_smallest_neighbour_protects_a_small_part():
    assert hidden_parts([500, 3, 0, 40]).tolist() == [False, True, False, True]
    assert hidden_parts([500, 1, 1, 40]).tolist() == [False, True, True, True]


def test_a_low_tier_with_few_events_is_protected_by_the_next_and_not_the_highest():
    tiers = [[3, 1800], [150, 12000], [90, 700]]
    assert hidden_rows(tiers).tolist() == [True, False, True]
    assert hidden_rows(tiers, in_order=True).tolist() == [True, True, False]


def test_a_table_without_small_counts_is_shown_whole():
    assert not hidden(pd.DataFrame([[0, 11], [40, 300]])).any(axis=None)


@settings(max_examples=60, deadline=None)
@given(TABLES, st.sampled_from([(True, True), (True, False), (False, True)]))
@example(np.array([[6, 6, 6, 99], [6, 6, 99, 99], [99, 99, 6, 6], [99, 99, 6, 6]]), (True, True))
def test_linear_programming_recovers_no_hidden_count(values, shown):
    hide = hidden(pd.DataFrame(values), row_totals=shown[0], column_totals=shown[1]).to_numpy()
    assert hide[(values > 0) & (values <= 10)].all()
    rows, columns = values.shape
    sums = [np.kron(np.eye(rows), np.ones(columns)), np.kron(np.ones(rows), np.eye(columns))]
    lines = [each[~hidden_parts(each @ values.ravel())] for each, on in zip(sums, shown, strict=True) if on]
    known = np.vstack([np.ones(values.size), *lines, np.eye(values.size)[~hide.ravel()]])
    for target in np.eye(values.size)[(hide & (values > 0)).ravel()]:
        low, high = (sign * linprog(sign * target, A_eq=known, b_eq=known @ values.ravel()).fun for sign in (1, -1))
        assert high - low > 0.99 or values.sum() <= 10

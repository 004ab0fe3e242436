import numpy as np
import pytest

from ckd_core.clinical.results import ckd_epi_2021


def test_at_the_creatinine_knot_only_age_and_sex_count():
    inputs = np.array([0.9, 0.7]), np.array([50.0, 50.0]), np.array([1.0, 0.0])
    assert ckd_epi_2021(*inputs) == pytest.approx([142 * 0.9938**50, 142 * 0.9938**50 * 1.012])


@pytest.mark.parametrize("inputs", [(np.nan, 50, 1), (1, np.nan, 1), (0.9, 50, np.nan), (0, 50, 1), (-1, 50, 0)])
def test_a_missing_or_impossible_input_gives_no_egfr(inputs):
    assert np.isnan(ckd_epi_2021(*(np.array([value], float) for value in inputs))).all()


def test_each_sex_on_each_side_of_the_knot_matches_the_published_equation_worked_separately():
    creatinine, age, male = np.array([(0.5, 40, 0), (2, 70, 0), (0.6, 40, 1), (3, 70, 1)]).T
    assert ckd_epi_2021(creatinine, age, male) == pytest.approx([121.519, 26.380, 125.149, 21.665], abs=1e-3)

import itertools

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

from ckd_core.clinical import egfr
from ckd_core.clinical.egfr import CREATININE_2021, equations_of

INPUTS = ["creatinine_mg_dl", "cystatin_mg_l", "age", "male"]
BY_REFERENCE_NAME = {
    "ckd_epi_2021_cr": egfr.CREATININE_2021,
    "ckd_epi_2009_cr": egfr.CREATININE_2009,
    "ckd_epi_2009_cr_no_race": egfr.CREATININE_2009,
    "ckd_epi_2012_cys": egfr.CYSTATIN_2012,
    "ckd_epi_2012_cr_cys": egfr.COMBINED_2012,
    "ckd_epi_2021_cr_cys": egfr.COMBINED_2021,
}
EVERY_EQUATION = sorted(set(BY_REFERENCE_NAME.values()), key=lambda equation: equation.label)


def in_numpy(equation, rows):
    return equation(**{name: rows[name].to_numpy(float) for name in INPUTS})


def in_sql(equation, rows, through_spark=False):
    formula = equation.sql(creatinine="creatinine_mg_dl", cystatin="cystatin_mg_l", age="age + 0", male="male")
    sql = f"SELECT {formula} AS egfr FROM people"
    if through_spark:
        (sql,) = sqlglot.transpile(sql, read="duckdb", write="spark", unsupported_level=sqlglot.ErrorLevel.RAISE)
        (sql,) = sqlglot.transpile(sql, read="spark", write="duckdb")
    with duckdb.connect() as connection:
        connection.register("people", rows[INPUTS].astype(float))
        return connection.sql(sql).df()["egfr"].to_numpy(float, na_value=np.nan)


def from_creatinine(*rows):
    return pd.DataFrame(rows, columns=["creatinine_mg_dl", "age", "male"]).assign(cystatin_mg_l=np.nan)


def test_at_the_creatinine_knot_only_age_and_sex_count():
    found = in_numpy(CREATININE_2021, from_creatinine((0.9, 50, 1), (0.7, 50, 0)))
    assert found == pytest.approx([142 * 0.9938**50, 142 * 0.9938**50 * 1.012])


@pytest.mark.parametrize(
    "inputs", [(np.nan, 50, 1), (1, np.nan, 1), (0.9, 50, np.nan), (0, 50, 1), (-1, 50, 0), (0.9, 17.9, 1)]
)
def test_a_child_or_a_missing_or_impossible_input_gives_no_egfr(inputs):
    assert np.isnan(in_numpy(CREATININE_2021, from_creatinine(inputs))).all()


def test_a_marker_that_is_not_passed_is_missing():
    one = np.ones(1)
    assert np.isnan(egfr.COMBINED_2021(creatinine_mg_dl=one, age=50 * one, male=one)).all()


def test_each_sex_on_each_side_of_the_knot_matches_the_published_equation_worked_separately():
    rows = from_creatinine((0.5, 40, 0), (2, 70, 0), (0.6, 40, 1), (3, 70, 1))
    assert in_numpy(CREATININE_2021, rows) == pytest.approx([121.519, 26.380, 125.149, 21.665], abs=1e-3)


def test_an_extreme_creatinine_gives_an_egfr_within_the_plausible_range():
    assert in_numpy(egfr.CREATININE_2009, from_creatinine((0.1, 18, 1), (25, 120, 0))).tolist() == [200, 1]


@pytest.mark.parametrize("through_spark", [False, True])
@pytest.mark.parametrize("equation", EVERY_EQUATION, ids=lambda equation: equation.label)
def test_sql_gives_what_numpy_gives(equation, through_spark):
    markers = [np.nan, -1, 0, 0.1, 0.7, 0.8, 0.9, 1.7, 25]
    rows = pd.DataFrame(itertools.product(markers, markers, [np.nan, 17.9, 18, 120], [np.nan, 0, 1]), columns=INPUTS)
    np.testing.assert_allclose(in_sql(equation, rows, through_spark), in_numpy(equation, rows), rtol=1e-12)


@pytest.mark.parametrize("rendering", [in_numpy, in_sql])
@pytest.mark.parametrize("name", BY_REFERENCE_NAME)
def test_every_reference_row_without_a_race_term_is_matched(shared, name, rendering):
    further = pd.read_csv(shared("equation-values.csv"))
    inputs = pd.DataFrame([dict(pair.split("=") for pair in text.split(";")) for text in further.inputs])
    rows = pd.concat([pd.read_csv(shared("reference-values.csv")), further.join(inputs)])
    rows = rows[(rows.equation == name) & (rows.black.astype(float) != 1)]
    found = rendering(BY_REFERENCE_NAME[name], rows.assign(male=rows.sex == "male"))
    assert len(rows) >= 3
    assert np.all(abs(found - rows.expected.astype(float)) <= rows.abs_tolerance)


def test_only_the_uk_keeps_the_older_equations():
    assert (equations_of("uk").creatinine, equations_of("uk").combined) == (egfr.CREATININE_2009, egfr.COMBINED_2012)
    for region in (None, "north-america", "international"):
        assert equations_of(region) == egfr.EgfrEquations(CREATININE_2021, egfr.CYSTATIN_2012, egfr.COMBINED_2021)

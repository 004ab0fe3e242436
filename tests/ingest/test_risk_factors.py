"""The inputs of the CKD-PC equations, from a file to a cohort and a patient's state."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from ckd_core.access.actors import owner
from ckd_core.care.state.patients import state_of_records, state_of_table
from ckd_core.clinical.egfr import equations_of
from ckd_core.cohorts.cohort import baseline_cohort
from ckd_core.cohorts.risk_factors import black
from ckd_core.cohorts.snapshot import snapshots
from ckd_core.cohorts.source import Source, day_number
from ckd_core.features.columns import default_predictors
from ckd_core.ingest.columns.headers import recognise
from ckd_core.ingest.proposal import Answers
from ckd_core.records.dataset import Dataset
from ckd_core.terminology.labs import smoking_status
from ckd_core.workflows.data.importing import import_dataset

TODAY = date(2022, 6, 1)
PEOPLE = "patient_id,birth_date,sex\n" + "".join(f"{each},1960-01-01,F\n" for each in "abcd")


def table(header, *cells):
    return f"age,egfr,{header}\n" + "".join(f"{60 + row},50,{cell}\n" for row, cell in enumerate(cells))


def values(patients, name):
    return [None if pd.isna(each) else each for each in patients.reindex(columns=[name])[name]]


def as_of(result, day):
    with Source(result.dataset, TODAY) as source:
        people = np.arange(source.contents.patients)
        (cohort,) = snapshots(source, people, np.full(len(people), float(day_number(day))), 0)
        return cohort, state_of_records(source, day, equations_of("uk")).to_pandas()


@pytest.mark.parametrize(
    ("role", "headers"),
    [
        ("smoking", ["Smoking status", "smoker", "Tobacco use"]),
        ("bp_drug", ["On antihypertensives", "BP meds", "Blood pressure medication"]),
        ("coronary_disease", ["CAD", "History of CHD", "Ischaemic heart disease"]),
        ("atrial_fibrillation", ["AF", "AFib", "Atrial fibrillation"]),
        ("oral_diabetes_drug", ["Oral hypoglycaemic agents", "oral_antidiabetic", "OAD"]),
        ("insulin", ["On insulin", "Insulin use"]),
        (None, ["Insulin (pmol/L)", "Family history of CHD", "Pack years"]),
    ],
)
def test_headers(role, headers):
    assert {recognise(header) for header in headers} == {role}


@pytest.mark.parametrize(
    ("status", "texts"),
    [
        (0, ["Never", "never smoked", "Non-smoker", "Never smoked tobacco (finding)", "266919005"]),
        (1, ["Ex-smoker", "ex", "Former smoker", "Stopped smoking", "formerly smoked", "Ex-heavy smoker"]),
        (2, ["Current", "smokes", "Current every day smoker", "Smokes tobacco daily (finding)", "Smoker"]),
        (None, ["Yes", "Passive smoker", "Unknown if ever smoked", "Not current", "Smoker, current status unknown"]),
    ],
)
def test_smoking_words(status, texts):
    assert {smoking_status(text) for text in texts} == {status}


def test_smoking_is_read_from_words_or_a_legend(imported):
    assert imported(table("Smoking", "Never", "Ex-smoker", "Current", "unknown"))["smoking"] == [0, 1, 2, None]
    assert imported(table("Smoker", "no", "ex", "yes"))["smoking"] == [0, 1, 2]
    assert imported(table("Smoking (1=current; 2=former; 3=never)", 1, 2, 3))["smoking"] == [2, 1, 0]


def test_smoking_codes_are_asked(imported, proposed):
    coded = table("smoking", 1, 2, 3)
    assert [(each.key, each.answer) for each in proposed(coded).questions] == [("smoking_coding", None)]
    assert imported(coded, smoking_coding="1:current,2:never,3:former")["smoking"] == [2, 0, 1]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("smoker", ("yes", "no")),
        ("smoking", (0, 1)),
        ("smoking", ("Smoker", "Non-smoker")),
        ("smoking", (0, 12, 40)),
        ("insulin", (0, 94, 168)),
    ],
)
def test_a_column_that_says_something_else_stays_an_extra(imported, header, cells):
    stored = imported(table(header, *cells)).table
    assert f"extra:{header}" in stored
    assert not {"smoking", "insulin"} & set(stored)


def test_a_yes_to_a_drug_gives_its_class_and_a_no_does_not_rule_it_out(imported):
    cohort = baseline_cohort(imported(table("acei_arb,metformin,AF", "1,0,1", "0,1,0")).dataset)
    assert values(cohort.patients, "bp_drug") == [1, None]
    assert values(cohort.patients, "oral_diabetes_drug") == [None, 1]
    assert values(cohort.patients, "atrial_fibrillation") == [1, 0]
    assert default_predictors(cohort) == ("age", "egfr", "acei_arb", "metformin")


def test_a_drug_list_rules_a_class_out_only_if_all_of_it_is_known(imported):
    lists = ("Amlodipine 5 mg; Lantus", "gliclazide; ramipril (stopped)", "Zzyzxamab", "")
    dataset = imported(table("medications", *lists)).dataset
    patients = baseline_cohort(dataset).patients
    assert values(patients, "bp_drug") == values(patients, "insulin") == [1, 0, None, None]
    with Source(dataset, None) as source:
        assert values(state_of_table(source, TODAY, equations_of("uk")), "oral_diabetes_drug") == [0, 1, None, None]


def test_a_tables_codes_give_conditions_and_leave_its_own_columns(imported):
    result = imported(table("diabetes,codes", "0,I25.10;Z87.891;E11.9", "1,I48.0;F17.210", "0,I50.9"))
    patients = baseline_cohort(result.dataset).patients
    assert values(patients, "coronary_disease") == [1, 0, 0]
    assert values(patients, "atrial_fibrillation") == [0, 1, 0]
    assert values(patients, "cardiovascular_disease") == [1, 0, 1]
    assert values(patients, "smoking") == [1, 2, None]
    assert values(patients, "diabetes") == [0, 1, 0]


def test_race_is_black_only_where_it_says_so():
    races = ["Black or African American", "Non-Hispanic Black", "White", "Non-Black", "Unknown", "2", None]
    assert values(pd.DataFrame(black(pd.DataFrame({"race": races}))), "black") == [1, 1, 0, 0, None, None, None]


def test_records_give_them_as_of_the_day(imported):
    result = imported(
        PEOPLE,
        "patient_id,date,diagnosis_code\na,2015-01-01,F17.210\na,2022-01-01,Z87.891\na,2022-01-01,I48.0\n"
        "b,2015-01-01,F17.210\nb,2015-01-01,I25.10\n",
        "patient_id,date,drug_name,days_supply\na,2022-05-01,amlodipine,30\na,2021-05-01,insulin glargine,30\n"
        "b,2022-05-01,pioglitazone,30\nb,2021-05-01,atorvastatin,30\n",
        "patient_id,date,test_name,value,unit\nb,2022-01-01,Smoking status,Never smoker,\n"
        "c,2010-01-01,Smoking status,Never smoker,\nc,2022-01-01,BMI,31,kg/m2\nc,2022-01-01,HbA1c,7.5,%\n"
        + "".join(f"{each},2022-01-01,eGFR,70,mL/min\n" for each in "abcd"),
    )
    for patients in as_of(result, TODAY):
        assert values(patients, "smoking") == [1, 1, 0, None]
        assert values(patients, "atrial_fibrillation") == [1, 0, 0, 0]
        assert values(patients, "coronary_disease") == [0, 1, 0, 0]
        assert [values(patients, name)[:2] for name in ("bp_drug", "oral_diabetes_drug", "insulin")] == [
            [1, 0],
            [0, 1],
            [0, 0],
        ]
        assert (values(patients, "bmi")[2], values(patients, "hba1c_pct")[2]) == (31, 7.5)
    for patients in as_of(result, date(2021, 6, 1)):
        assert values(patients, "smoking") == [2, 2, 0, None]
        assert [values(patients, name)[0] for name in ("atrial_fibrillation", "bp_drug", "insulin")] == [0, 0, 1]


def test_a_long_table_shows_only_what_it_has_columns_for(imported):
    result = imported(
        "patient_id,date,birth_date,sex,egfr,smoking,CAD,insulin,BP meds\n"
        "a,2021-05-01,1960-01-01,F,70,current,0,0,0\na,2022-05-01,1960-01-01,F,65,ex,1,1,0\n"
        "b,2021-05-01,1960-01-01,M,70,,0,0,1\nb,2022-05-01,1960-01-01,M,66,,0,0,1\n"
    )
    for patients in as_of(result, TODAY):
        assert values(patients, "smoking") == [1, None]
        assert values(patients, "coronary_disease") == values(patients, "insulin") == [1, 0]
        assert values(patients, "bp_drug") == [0, 1]
        for name in ("atrial_fibrillation", "oral_diabetes_drug", "heart_failure", "acei_arb", "statin"):
            assert values(patients, name) == [None, None], name
    assert values(as_of(result, date(2021, 6, 1))[0], "smoking") == [2, None]


def test_the_next_table_is_read_as_the_last_was(saved):
    first, second = saved(
        table("smoking,insulin", "1,40", "2,0", "3,94"), table("smoking,insulin", "1,0", "2,1", "2,0")
    )
    import_dataset(owner(), [first], "list", Answers(choices={"smoking_coding": "1:never,2:former,3:current"}))
    stored = Dataset(import_dataset(owner(), [second], "list").folder).baseline()
    assert (values(stored, "smoking"), values(stored, "extra:insulin")) == ([0, 1, 1], [0, 1, 0])

"""The population-onset cohort on DE-SynPUF, against plain pandas on the raw files, patient by patient."""

from datetime import date

import pandas as pd
import pytest

from ckd_core.cohorts.source import Source
from ckd_core.cohorts.timing import scheduled
from ckd_core.studies.files import load_study
from tests.cohorts.whole import past_cohort
from tests.record_tables import imported_files

INDEX, YEAR_END = pd.Timestamp("2008-12-31"), pd.Timestamp("2009-12-31")
TREATED = ("V451", "V560", "V563", "V568", "V420", "99681")


@pytest.fixture(scope="module")
def folder(shared):
    return shared("data/synpuf-inpatient")


@pytest.fixture(scope="module")
def patients(folder):
    def read(pattern):
        return pd.concat([pd.read_csv(path, dtype=str) for path in folder.glob(pattern)], ignore_index=True)

    summary, claims = read("*2008_Beneficiary*").set_index("DESYNPUF_ID"), read("*Inpatient*")

    def having(columns, codes):
        return claims.filter(like=columns).apply(lambda column: column.str.startswith(codes, na=False)).any(axis=1)

    def first(rows, dated):
        return pd.to_datetime(claims[dated][rows]).groupby(claims["DESYNPUF_ID"]).min()

    # After the first, the procedure columns hold diagnoses, among which 5569 is colitis.
    treated = having("DGNS", TREATED) | having("PRCDR", ("3995", "5498")) | having("PRCDR_CD_1", "5569")
    ckd = having("DGNS", "585")
    return summary.assign(
        alive=summary["BENE_DEATH_DT"].isna(),
        flagged=(summary["SP_CHRNKIDN"] == "1") | (summary["BENE_ESRD_IND"] == "Y"),
        admitted=first(ckd, "CLM_ADMSN_DT"),
        discharged=first(ckd, "NCH_BENE_DSCHRG_DT"),
        treated=first(treated, "NCH_BENE_DSCHRG_DT"),
    )


def test_plain_pandas_reproduces_the_reference_counts(patients):
    free = patients[patients["alive"] & ~(patients["admitted"] <= INDEX)]
    event, flagged = free["admitted"] <= YEAR_END, free["flagged"]
    assert (len(free), event.sum(), flagged.sum()) == (95_720, 2_574, 14_823)
    assert ((~flagged).sum(), (event & ~flagged).sum()) == (80_897, 1_502)


@pytest.mark.full
def test_the_cohort_differs_only_by_dating_at_discharge_and_excluding_earlier_treatment(folder, patients, tmp_path):
    dataset = imported_files(tmp_path / "dataset", *folder.glob("*.csv.gz"))
    through = dataset.contents.complete_through
    study = scheduled(load_study("population-onset"), dataset.contents, through)
    with Source(dataset, through) as source:
        cohort = past_cohort(source, study)
    ids = cohort.patients["patient_id"]
    known = patients["flagged"] | (patients["discharged"] <= INDEX) | (patients["treated"] <= INDEX)
    expected = patients[patients["alive"] & ~known]

    assert study.index.date == date(2008, 12, 31)
    assert set(ids) == set(expected.index)
    assert set(ids[cohort.follow_up.event_by(365.25)]) == set(expected.index[expected["discharged"] <= YEAR_END])

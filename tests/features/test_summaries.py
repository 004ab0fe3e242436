"""Yearly summaries, which only the DE-SynPUF layout has."""

from datetime import date

import pytest

from ckd_core.studies.study import Outcome
from tests.cohorts.built import built, features_of, follow_up_of
from tests.cohorts.messy import STUDIES
from tests.record_tables import imported_files

STUDY = STUDIES[0].model_copy(update={"outcome": Outcome(name="ESRD", any=("esrd-flag",))})
HEADER = "DESYNPUF_ID,BENE_BIRTH_DT,BENE_DEATH_DT,BENE_SEX_IDENT_CD,BENE_ESRD_IND,SP_CHF,MEDREIMB_IP,MEDREIMB_OP"
YEARS = {
    2018: ["A,19400101,,1,0,1,900.00,50.00", "B,19400101,,2,0,2,0.00,0.00"],
    2019: ["A,19400101,,1,0,2,0.00,70.00", "B,19400101,,2,0,2,300.00,0.00"],
    2020: ["A,19400101,,1,0,2,5000.00,5000.00", "B,19400101,20200301,2,Y,1,5000.00,5000.00"],
}
CLAIMS = (
    "DESYNPUF_ID,CLM_ID,SEGMENT,CLM_ADMSN_DT,NCH_BENE_DSCHRG_DT,ICD9_DGNS_CD_1,CLM_PMT_AMT\n"
    "A,1,1,20191229,20200103,4019,5000.00\n"
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    files = tmp_path_factory.mktemp("summaries")
    for year, rows in YEARS.items():
        (files / f"DE1_0_{year}_Beneficiary_Summary_File_Sample_1.csv").write_text("\n".join([HEADER, *rows]))
    (files / "Inpatient_Claims.csv").write_text(CLAIMS)
    return imported_files(tmp_path_factory.mktemp("stored") / "dataset", files)


def test_amounts_are_the_latest_years_and_a_stay_under_way_has_no_codes_or_cost_yet(dataset):
    assert features_of(*built(dataset, STUDY)) == {
        "A": {"condition:heart-failure": 1, "summary:MEDREIMB_OP": 70, "use:admissions": 1, "use:hospital_days": 2},
        "B": {"summary:MEDREIMB_IP": 300},
    }


def test_a_summary_is_unknown_until_its_year_ends(dataset):
    assert features_of(*built(dataset, STUDY.on(date(2019, 12, 30)))) == {
        "A": {
            "condition:heart-failure": 1,
            "summary:MEDREIMB_IP": 900,
            "summary:MEDREIMB_OP": 50,
            "use:admissions": 1,
            "use:hospital_days": 1,
        },
        "B": {},
    }


def test_a_flag_in_the_year_of_death_does_not_carry_follow_up_past_the_death(dataset):
    assert follow_up_of(built(dataset, STUDY)[0])["B"] == (91, "EVENT")

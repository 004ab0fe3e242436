from datetime import date

import pandas as pd
import pytest

from ckd_core.errors import Refused

SUMMARY = "DESYNPUF_ID,BENE_BIRTH_DT,BENE_DEATH_DT,BENE_SEX_IDENT_CD,BENE_ESRD_IND,SP_CHF,SP_CHRNKIDN,MEDREIMB_IP\n"
FILES = {
    "DE1_0_2008_Beneficiary_Summary_File_Sample_1": SUMMARY + "A,19300101,,2,0,1,2,0.00\nB,19400101,,1,Y,2,2,10.00\n",
    "DE1_0_2009_Beneficiary_Summary_File_Sample_1": SUMMARY + "A,19300101,20090301,2,0,2,1,50.00\n",
    "DE1_0_2008_Beneficiary_Summary_File_Sample_2": SUMMARY + "C,19300101,,2,0,2,2,0.00\n",
    "Inpatient": "DESYNPUF_ID,CLM_ID,SEGMENT,CLM_FROM_DT,CLM_THRU_DT,CLM_PMT_AMT,CLM_ADMSN_DT,ADMTNG_ICD9_DGNS_CD,"
    "NCH_BENE_DSCHRG_DT,ICD9_DGNS_CD_1,ICD9_PRCDR_CD_1,ICD9_PRCDR_CD_2\n"
    "A,1,1,20090305,20090320,500.00,20090305,5853,20090320,0389,3995,5569\nA,1,2,,,500.00,20090205,,20090320,,,\n",
    "Carrier": "DESYNPUF_ID,CLM_ID,CLM_FROM_DT,CLM_THRU_DT,ICD9_DGNS_CD_1,HCPCS_CD_1,LINE_NCH_PMT_AMT_1,"
    "LINE_NCH_PMT_AMT_2,LINE_ICD9_DGNS_CD_1\nA,2,20090306,20090306,5849,90935,10.00,20.00,5849\n"
    "A,3,20090401,20090401,4019,,0.00,0.00,\n",
}


@pytest.fixture
def sample(tmp_path):
    for name, text in FILES.items():
        (tmp_path / f"{name}.csv").write_text(text)
    return tmp_path


def test_claims_are_dated_at_their_end_and_segments_are_one_claim(sample, imported):
    result = imported(sample)
    claims = "SELECT day(date), system, code, setting, cost FROM events WHERE encounter_id = '{}' ORDER BY term"
    assert result.query(claims.format(1)) == [
        (20, "ICD9CM", "0389", "inpatient", None),
        (20, "ICD9CM", "5853", "inpatient", None),
        (5, "LOCAL", "INPATIENT", "inpatient", 1000),
        (20, "ICD9PROC", "3995", "inpatient", None),
        (20, "LOCAL", "5569", "inpatient", None),
    ]
    assert result.query(claims.format(2)) == [
        (6, "ICD9CM", "5849", "inpatient", None),
        (6, "LOCAL", "OTHER", None, 30),
        (6, "CPT", "90935", "inpatient", None),
    ]
    assert result.set_aside == [(3, "", "A", "Dated after death")]


def test_summaries_are_known_at_the_end_of_their_year(sample, imported):
    result = imported(sample)
    assert result.query("SELECT date::TEXT, code, value FROM events WHERE kind = 'summary' AND person = 0") == [
        ("2008-12-31", "CHF", 1),
        ("2008-12-31", "MEDREIMB_IP", 0),
        ("2009-12-31", "CKD", 1),
        ("2009-12-31", "MEDREIMB_IP", 50),
    ]
    assert result.query("SELECT male, death_date FROM patients") == [(0, date(2009, 3, 31)), (1, None), (0, None)]


def test_enrolment_ends_only_where_a_later_file_of_the_sample_lacks_the_patient(sample, imported):
    spans = imported(sample).query("SELECT patient_id, year(date), end_date FROM events WHERE kind = 'enrollment'")
    assert spans == [("A", 2008, None), ("B", 2008, date(2008, 12, 31)), ("C", 2008, None)]


def test_a_summary_whose_name_has_no_year_is_refused(imported):
    with pytest.raises(Refused, match="does not give one year"):
        imported(SUMMARY + "C,19300101,,2,0,2,2,0.00\n", FILES["Inpatient"])


def test_every_claim_type_is_read(shared, imported):
    path = shared("data/synpuf-500")
    result = imported(path)
    assert (result.report.patients, result.report.rows_read, len(result.report.files)) == (500, 48_856, 7)
    counts = "count(DISTINCT person), count(DISTINCT person) FILTER (code LIKE '585%')"
    claims = pd.concat(pd.read_csv(file, dtype=str) for file in path.glob("*Claims*"))
    has_ckd = claims.set_index("DESYNPUF_ID").filter(like="DGNS").stack().droplevel(1).str.startswith("585")
    assert result.query(f"SELECT {counts} FROM events WHERE kind = 'diagnosis'") == [
        (has_ckd.index.nunique(), has_ckd[has_ckd].index.nunique())
    ]
    assert result.query("SELECT count(*), count(DISTINCT code) FROM events WHERE system = 'NDC'") == [(22_474, 20_756)]


@pytest.mark.full
def test_the_inpatient_sample_gives_its_known_counts_and_thins_out_in_2010(shared, imported):
    result = imported(shared("data/synpuf-inpatient"))
    # The known counts date a claim's codes at admission.
    assert result.query("""
        SELECT count(*), count(onset), count(*) FILTER (NOT flagged), count(onset) FILTER (NOT flagged) FROM (
            SELECT min(admitted) FILTER (kind = 'diagnosis' AND code LIKE '585%' AND year(admitted) <= 2009) AS onset,
                bool_or(system = 'CCW' AND code IN ('CKD', 'ESRD') AND year(date) = 2008) AS flagged
            FROM events JOIN patients USING (person)
            LEFT JOIN (SELECT encounter_id, date AS admitted FROM events WHERE kind = 'encounter') USING (encounter_id)
            WHERE coalesce(year(death_date), 2009) >= 2009 GROUP BY person
        ) WHERE coalesce(year(onset), 2009) = 2009
    """) == [(95_720, 2_574, 80_897, 1_502)]
    assert date(2009, 12, 31) <= result.dataset.contents.complete_through <= date(2010, 6, 30)
    assert "thin out" in result.notes

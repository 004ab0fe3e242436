import pytest

from ckd_core.ingest.columns.headers import legend, looks_like_future, recognise
from ckd_core.ingest.roles import ROLES
from ckd_core.records.baseline import VARIABLES

SPELLINGS = {
    "patient_id": ["Patient ID", "MRN", "patientId", "NHS number"],
    "age": ["Age (years)", "AGE_YRS", "Age at baseline"],
    "egfr": ["eGFR (mL/min/1.73m²)", "eGFR CKD-EPI 2021", "baseline_egfr", "egfr_ml_min_1_73m2", "eGFR_0"],
    "acr_mg_mmol": ["UACR mg/mmol", "ACR Mg Mmol", "Albumin:creatinine ratio (mg/mmol)"],
    "acr_mg_g": ["uACR (mg/g Cr)", "ACR [µg/mg]", "Urine albumin/creatinine ratio, mg/g"],
    "acr": ["ACR", "Urine ACR"],
    "acr_unit": ["ACR units"],
    "pcr_g_g": ["UPCR (g/gCr)", "PCR mg/mg"],
    "creatinine_umol_l": ["Serum creatinine (µmol/L)", "creat_umol"],
    "bicarbonate_mmol_l": ["HCO3 (mEq/L)"],
    "hba1c_pct": ["HbA1c (%)"],
    "diabetes": ["Diabetes (1=yes; 0=no)", "DM", "T2DM", "Diabetes (Y/N)"],
    "followup_months": ["Follow-up (months)", "FollowUpMonths", "time_months"],
    "followup_days": ["days_to_event", "Time to ESRD (days)"],
    "on_krt": ["On dialysis", "baseline_dialysis", "ESRD (history)"],
    "pcr": ["PCR (urine)"],
    "event": ["ESKD", "Kidney failure"],
    "code": ["dx12", "ICD9_DGNS_CD_3", "Principal diagnosis", "DIAG_01", "icd_code", "ICD-10 codes"],
    None: [
        "Albumin (mg/L)",
        "ACR (mg/L)",
        "ACR (log)",
        "Urine creatinine",
        "Creatinine (mmol/L)",
        "Age (months)",
        "Year",
        "dx1_poa",
    ],
}


@pytest.mark.parametrize(("role", "header"), [(role, h) for role, headers in SPELLINGS.items() for h in headers])
def test_a_header_gives_its_role_and_unit(role, header):
    assert recognise(header) == role


def test_every_stored_variable_is_a_role_under_its_own_name():
    assert all(name in ROLES and recognise(name) == name for name in VARIABLES)


@pytest.mark.parametrize(
    "header",
    ["eGFR at 12 months", "eGFR (12 months)", "egfr_6m", "eGFR(24M)", "ACR year 2", "Final eGFR",
     "egfr_slope", "eGFR (follow-up)", "Diabetes (at 5 years)", "Age at death", "Time to death"],
)  # fmt: skip
def test_a_later_measurement_gets_no_baseline_role_and_is_flagged(header):
    assert recognise(header) is None
    assert looks_like_future(header)


@pytest.mark.parametrize(
    "header",
    [
        "Smoking status",
        "Cystatin eGFR (mL/min/1.73 m2)",
        "Admissions in prior 12 months",
        "Last name",
        "Vitamin B12",
    ],
)
def test_what_is_known_at_baseline_is_not_flagged(header):
    assert not looks_like_future(header)


@pytest.mark.parametrize("header", ["Sex (1=male, 2=female)", "Sex [male: 1; female: 2]", "Sex 1=male 2=female"])
def test_a_legend_is_read_in_either_direction(header):
    assert (recognise(header), legend(header)) == ("sex", {"1": "male", "2": "female"})

"""A baseline table to fill in."""

_TEMPLATE = """\
patient_id,age,sex,egfr,acr_mg_g,diabetes,hypertension,albumin_g_dl,phosphate_mg_dl,bicarbonate_mmol_l,\
calcium_mg_dl,followup_days,event,death
EXAMPLE-1,70,female,45,30,no,yes,4.2,3.5,26,9.4,1825,no,no
EXAMPLE-2,60,male,20,900,yes,yes,3.6,4.5,21,9.0,600,yes,no
EXAMPLE-3,80,male,35,100,yes,no,,,,,1000,no,yes
"""


def baseline_template() -> bytes:
    """A CSV file with three made-up patients, which imports with no questions."""
    return _TEMPLATE.encode()

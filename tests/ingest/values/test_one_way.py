import pytest


@pytest.mark.parametrize(
    ("value", "unit"),
    [
        ("176.8", "µmol/L"),
        ("176.8", "UMOL/L"),
        ("176.8 umol/l", ""),
        ("176.8", ""),
        ("2", "mg/dL (calc)"),
    ],
)
def test_a_creatinine_is_stored_alike_from_a_baseline_table_and_from_labs(imported, value, unit):
    # 142 * (2 / 0.9) ** -1.2 * 0.9938 ** 60
    assert from_both(imported, 60, value, unit) == [pytest.approx([2, 37.50], abs=0.01)] * 2


def test_a_computed_egfr_stays_within_the_possible_in_both(imported):
    assert from_both(imported, 20, "0.1", "mg/dL") == [[0.1, 200]] * 2


def from_both(imported, age, value, unit):
    baseline = imported(f"id,age,sex,creatinine,creatinine_unit\nA,{age},M,{value},{unit}\n")
    records = imported(
        f"patient_id,birth_date,sex\nA,{2020 - age}-01-01,M\n",
        f"patient_id,date,name,value,unit\nA,2020-06-01,Creatinine,{value},{unit}\n",
    )
    measured = [value for (value,) in records.query("SELECT value FROM measurements ORDER BY measure")]
    return [baseline["creatinine_mg_dl"] + baseline["egfr"], measured]

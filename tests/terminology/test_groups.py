import pandas as pd
import pytest

from ckd_core.records.events import System
from ckd_core.terminology.groups import Group, ccs_category, disease_category, to_icd9, to_icd10

ICD9, ICD10 = System.ICD9, System.ICD10


@pytest.mark.parametrize(
    ("icd9", "icd10", "ccs", "category"),
    [
        ("5853", "N1831", "158", "N18"),
        ("585", "N18", "158", "N18"),
        ("4019", "I10", "98", "I10"),
        ("40390", "I129", "99", "I12"),
        ("25000", "E119", "49", "E11"),
        ("25040", "E1122", "50", "E11"),
        ("41401", "I2510", "101", "I25"),
        ("42731", "I4891", "106", "I48"),
        ("4280", "I509", "108", "I50"),
        ("V4511", "Z992", "158", "Z99"),
        ("311", "F32A", "657", "F32"),
    ],
)
def test_a_disease_keeps_its_groups_across_the_change_of_version(icd9, icd10, ccs, category):
    assert ccs_category(ICD9, icd9).key == ccs_category(ICD10, icd10).key == ccs
    assert disease_category(ICD9, icd9) == disease_category(ICD10, icd10)
    assert disease_category(ICD9, icd9).key == category


def test_groups_have_readable_labels():
    assert ccs_category(ICD9, "5853") == Group("158", "Chronic kidney disease")
    assert ccs_category(ICD9, "42731").label == "Cardiac dysrhythmias"
    assert disease_category(ICD9, "41071") == Group("I21", "Acute myocardial infarction")


def test_newer_codes_are_shortened_and_the_least_specific_equivalent_is_taken():
    assert [to_icd9(code) for code in ("N1830", "N1831", "N1832", "N18", "I10")] == ["5853"] * 3 + ["5859", "4019"]
    assert [to_icd10(code) for code in ("5853", "V4511")] == ["N183", "Z992"]


def test_the_version_decides_what_a_code_of_both_means():
    assert disease_category(ICD9, "E8881").key.startswith("W")  # a fall
    assert disease_category(ICD10, "E8881").key == "E88"


def test_what_cannot_be_mapped_is_its_own_disease_and_has_no_ccs_category():
    assert to_icd10("36570") is None
    assert disease_category(ICD9, "36570") == Group("36570", "Glaucoma stage, unspecified")
    for system in (System.SNOMED, System.UNKNOWN, ICD9, ICD10):
        assert disease_category(system, "431855005") == Group("431855005", "431855005")
        assert ccs_category(system, "431855005") is None
    assert disease_category(System.LOCAL, "") is None


def test_icd9_categories_agree_with_the_multi_level_table(shared):
    table = pd.read_csv(shared("data/terminology/ccs_multi_dx_tool_2015.csv.gz"), dtype=str)
    codes = table.iloc[:, 0].str.strip("' ")
    numbers = table.iloc[:, [4, 6, 8]].sum(axis=1).str.extract(r"\[(\d+)\.?\]")[0].dropna()
    assert len(numbers) > 13_000  # external causes carry no single-level number there
    assert [ccs_category(ICD9, code).key for code in codes[numbers.index]] == numbers.tolist()

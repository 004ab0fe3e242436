from importlib.resources import files

import pandas as pd
import pytest

from ckd_core.errors import Refused
from ckd_core.records.events import Kind, System
from ckd_core.terminology.code_sets import (
    CODE_SETS,
    CURRENT_BOOK,
    DRUG_CLASSES,
    CodeSet,
    code_set,
)
from ckd_core.terminology.codes import normalise
from ckd_core.terminology.rules import SetDefinition, rules_of
from ckd_core.terminology.tables import code_table, data_file, data_rows, procedure_names

KIDNEY = tuple(data_file("kidney"))
ENTRIES = {name: entry for file in CURRENT_BOOK.files.values() for name, entry in file.items()}


def sets_of(*term, among):
    """The sets that hold a term, asked both one by one and as a table."""
    table = pd.DataFrame([(*term, None, None)[:5]], columns=["kind", "system", "code", "name", "atc"])
    found = {name for name in among if code_set(name).contains(*term)}
    assert found == {name for name in among if code_set(name).members(table)[0]}
    return found


def simulated(name):
    with files("ckd_core.simulate").joinpath(f"data/{name}.csv").open() as file:
        return pd.read_csv(file, dtype=str)


@pytest.mark.parametrize(
    ("kind", "system", "codes", "expected"),
    [
        ("diagnosis", "ICD10CM", "N18.3 N18.30 n1831 N18.32", "ckd ckd-stage-3"),
        ("diagnosis", "ICD9CM", "585 585.9", "ckd"),
        ("diagnosis", "UNKNOWN", "585.4 N18.4 431857002", "ckd ckd-stage-4"),
        ("diagnosis", "ICD10CM", "N18.6 N18.0", "ckd esrd"),
        ("diagnosis", "SNOMED", "46177005", "ckd esrd"),
        ("diagnosis", "ICD10CM", "I12.0 I13.10 E11.22", "ckd-related"),
        ("diagnosis", "ICD9CM", "584.9", "aki"),
        ("diagnosis", "ICD9CM", "V45.11 V56.0", "dialysis"),
        ("diagnosis", "ICD10CM", "V45.11 V42.0 Z49.01 E11.21 585.3", ""),
        ("diagnosis", "ICD9CM", "V56.1 250.40 3995", ""),
        ("diagnosis", "SNOMED", "5853 4318570021", ""),
        ("procedure", "ICD9PROC", "39.95", "dialysis"),
        ("procedure", "ICD9PROC", "58.5 58.6", ""),
        ("procedure", "UNKNOWN", "3995 5A1D70Z 90935 265764009", "dialysis"),
        ("procedure", "CPT", "G0491 36821", ""),
        ("procedure", "CPT", "90951 90970 G0257 G0308 G0317 G0327", "esrd"),
        ("procedure", "CPT", "G0307 G0328", ""),
        ("diagnosis", "ICD10CM", "Z49 Z49.1 Z49.2 Y84.1 T82.4 T82.41XA", "dialysis"),
        ("diagnosis", "ICD10CM", "Z49.0 Y60.2 I77.0 T82.5", ""),
        ("procedure", "CPT", "80053 82565", "creatinine-test"),
        ("summary", "CCW", "CKD", "ckd-flag"),
        ("summary", "CCW", "ESRD", "esrd-flag"),
    ],
)
def test_kidney_codes_fall_in_their_sets_and_no_others(kind, system, codes, expected):
    for code in codes.split():
        assert sets_of(kind, system, normalise(code), among=KIDNEY) == set(expected.split()), code


@pytest.mark.parametrize(
    ("system", "code", "expected"),
    [
        ("ICD9CM", "25013", "diabetes type-1-diabetes ketoacidosis"),
        ("ICD9CM", "25000", "diabetes type-2-diabetes"),
        ("ICD9CM", "2500", "diabetes"),
        ("ICD10CM", "E149", "diabetes"),
        ("ICD10CM", "I251", "ischaemic-heart-disease coronary-disease cardiovascular-disease"),
        ("ICD10CM", "I48", "atrial-fibrillation"),
        ("ICD10CM", "I4892", ""),
        ("ICD10CM", "S72001A", "hip-fracture"),
        ("ICD10CM", "S72001D", ""),
        ("ICD10CM", "O2441", "pregnancy"),
        ("UNKNOWN", "OTHER", ""),
        ("UNKNOWN", "431855005", "ckd ckd-stage-1 ckd-diagnosed"),
    ],
)
def test_other_diagnoses_fall_in_their_sets_and_no_others(system, code, expected):
    among = set(CODE_SETS) - {*CURRENT_BOOK.esrd_causes, *data_file("study_groups")}
    assert sets_of("diagnosis", system, code, among=among) == set(expected.split())


def test_every_summary_flag_but_the_kidneys_is_one_chronic_condition():
    for flag in (
        "ALZHDMT",
        "CHF",
        "CANCER",
        "COPD",
        "DEPRESSION",
        "DIABETES",
        "IHD",
        "OSTEOPOROSIS",
        "RAOA",
        "STROKETIA",
    ):
        assert len(sets_of("summary", "CCW", flag, among=CURRENT_BOOK.chronic_conditions)) == 1
    assert not sets_of("summary", "CCW", "CKD", among=CURRENT_BOOK.chronic_conditions)


@pytest.mark.parametrize(
    ("name", "atc", "expected"),
    [
        ("LISINOPRIL10MG TAB", "", "ace-inhibitor"),
        ("Lisinopril-HCTZ 20/12.5", "", "ace-inhibitor thiazide"),
        ("sacubitril 97 MG / valsartan 103 MG Oral Tablet [Entresto]", "", "arb"),
        ("Synjardy XR", "", "sglt2-inhibitor metformin"),
        ("Nystatin oral suspension", "", ""),
        ("Imipenem-cilastatin", "", ""),
        ("Aspirin 81 MG", "", "antiplatelet"),
        ("Naproxen sodium 220 MG", "", "nsaid"),
        ("Ibuprofen 200 mg liquid gel capsule", "", "nsaid"),
        ("Voltaren Gel", "", ""),
        ("Diclofenac 1%", "M01AB05", ""),
        ("Diclofenac epolamine patch", "", ""),
        ("Ketorolac ophthalmic solution", "", ""),
        ("diclofenac", "M02AA15", ""),
        ("ketorolac", "S01BC05", ""),
        ("glucosamine", "M01AX05", ""),
        ("Ketoconazole shampoo", "", ""),
        ("Heparin flush", "", ""),
        ("Heparin in 0.45% sodium chloride", "", "anticoagulant"),
        ("Insulin pen needles", "", ""),
        ("", "C10BX15", "statin ace-inhibitor"),
        ("", "C10BA10", ""),
        ("", "C03DA05", "finerenone"),
        ("", "C09XA02", "renin-inhibitor"),
    ],
)
def test_drugs_are_classed_by_name_or_atc_code(name, atc, expected):
    assert sets_of("medication", "NDC", "00000000000", name, atc, among=DRUG_CLASSES) == set(expected.split())
    assert sets_of("medication", "ATC", atc, name, among=DRUG_CLASSES) == set(expected.split())


def test_members_follow_the_rows_whatever_the_index_or_length():
    terms = pd.DataFrame(
        {
            "kind": ["lab", "diagnosis", "procedure", "diagnosis"],
            "system": "UNKNOWN",
            "code": ["N186", None, "90960", "N186"],
        },
        index=[7, 7, 2, 0],
    )
    assert code_set("esrd").members(terms).tolist() == [False, False, True, True]
    assert code_set("esrd").members(terms.iloc[:0]).tolist() == []
    assert code_set("esrd").kinds == {Kind.DIAGNOSIS, Kind.PROCEDURE}


def test_an_unknown_set_is_refused_with_the_choices():
    with pytest.raises(Refused, match=r"'kidney'.*ckd-stage-3"):
        code_set("kidney")


def test_the_simulators_drugs_are_classed_alike_by_name_and_by_code():
    unclassed = {"thyroid hormone", "antidepressant", "inhaler", "phosphate binder", "immunosuppressant"}
    for group, code, name in simulated("drugs")[["class", "code", "name"]].to_numpy():
        by_code = sets_of("medication", "ATC", code, among=DRUG_CLASSES)
        assert by_code == sets_of("medication", "LOCAL", "", name, among=DRUG_CLASSES)
        assert len(by_code) == (group not in unclassed), name


def test_the_simulators_kidney_codes_mean_the_same_in_both_versions():
    for concept, icd9, icd10 in simulated("kidney_codes").to_numpy():
        found = sets_of("diagnosis", "ICD10CM", icd10, among=KIDNEY)
        assert bool(found) == (concept != "check-up")
        # ICD-9's 250.40 states kidney damage, but not CKD.
        assert sets_of("diagnosis", "ICD9CM", icd9, among=KIDNEY) == (set() if icd9 == "25040" else found)
    expected = {"acute dialysis": {"dialysis"}, "kidney transplant": {"transplant"}, "month of ESRD care": {"esrd"}}
    for procedure, *forms in simulated("procedures").to_numpy():
        for form in (forms[:2], forms[2:]):
            assert sets_of("procedure", *form, among=KIDNEY) == expected.get(procedure, set())


@pytest.mark.parametrize(
    ("system", "key", "code_type"), [("ICD9CM", "icd9", "ICD9DX"), ("ICD10CM", "icd10", "ICD10DX")]
)
def test_chronic_conditions_are_the_ccw_lists(shared, system, key, code_type):
    ccw = pd.read_csv(shared("data/terminology/ccw-27/CC_Codes_repaired.csv"), dtype=str)
    lists = ccw[ccw["CodeType"] == code_type].groupby("Condition")["code"].agg(tuple).drop("CHRNKDN")
    codes = sorted({*code_table(System(system)).in_order, *lists.sum()})
    terms = pd.DataFrame({"kind": "diagnosis", "system": system, "code": codes})
    names = {entry["source"].split(": ")[-1]: name for name, entry in data_file("chronic_conditions").items()}
    assert len(lists) == 26
    for condition, listed in lists.items():
        name = names[condition]
        as_stated = CodeSet(name, "", "", tuple(rules_of(SetDefinition("", "", **{key: ENTRIES[name][key]}))))
        # A listed code that has since been split stands for its parts.
        assert set(terms["code"][as_stated.members(terms)]) == {code for code in codes if code.startswith(listed)}, name


def test_every_icd_code_in_a_set_is_in_the_tables_or_is_whos():
    listed = {
        "icd9": code_table(System.ICD9).in_order,
        "icd10": code_table(System.ICD10).in_order,
        "icd9_procedures": procedure_names(System.ICD9PROC),
        "icd10_procedures": procedure_names(System.ICD10PCS),
    }
    missing = set()
    for key, codes in listed.items():
        stems = {code[:length] for code in codes for length in range(3, 8)}
        stated = {code for entry in ENTRIES.values() for code in entry.get(key, "").split() if "x" not in code}
        missing |= {code for code in stated if code.replace(".", "") not in stems}
    assert missing == {"Z49.1", "Z49.2", "Z35", "E12.1", "E14.1", "E14.5"}


def test_every_snomed_code_has_its_verhoeff_check_digit():
    step = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)
    of_sets = [f"{entry.get('snomed', '')} {entry.get('snomed_procedures', '')}".split() for entry in ENTRIES.values()]
    for codes in (*of_sets, *(entry.get("snomed", ()) for entry in data_file("labs").values())):
        for code in codes:
            check = 0
            for place, digit in enumerate(map(int, reversed(code))):
                for _ in range(place % 8):
                    digit = step[digit]
                check = (check + (digit if check < 5 else -digit)) % 5 + 5 * ((check < 5) != (digit < 5))
            assert check == 0, code


def test_each_concept_of_the_nhs_list_for_stages_3_to_5_has_the_stage_that_its_term_states():
    rows = [row for row in data_rows("concepts") if row["list"] == "CKD35"]
    stages = {code: next(filter(str.isdigit, row["term"])) for row in rows for code in row["codes"].split()}
    assert len(stages) == 54
    for code, stage in stages.items():
        found = sets_of("diagnosis", "SNOMED", code, among=[name for name in KIDNEY if name.startswith("ckd-stage")])
        assert found == {f"ckd-stage-{stage}"}, code


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("233819005", "coronary-disease"),  # stable angina
        ("703164000", "coronary-disease myocardial-infarction"),
        ("1755008", "coronary-disease"),  # an old infarction
        ("230698000", "stroke ischaemic-stroke"),  # lacunar
        ("274100004", "stroke"),  # a haemorrhage
        ("63491006", "peripheral-vascular-disease"),  # claudication
        ("417996009", "heart-failure"),
        ("4855003", "diabetes"),  # retinopathy, of no stated type
        ("282825002", "atrial-fibrillation"),
        ("236588007", "transplant"),  # its glomerulopathy
        ("276883000", "dialysis"),  # peritonitis on dialysis
        ("698306007", ""),  # awaiting a transplant
        ("736919006", ""),  # insertion of a catheter
        ("714628002", ""),  # prediabetes
    ],
)
def test_a_descendant_is_in_its_parents_set_and_a_neighbour_is_not(code, expected):
    among = "coronary-disease myocardial-infarction stroke ischaemic-stroke peripheral-vascular-disease heart-failure"
    among += " diabetes atrial-fibrillation transplant dialysis"
    assert sets_of("diagnosis", "SNOMED", code, among=among.split()) == set(expected.split())

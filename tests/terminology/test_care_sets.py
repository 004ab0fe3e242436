import re

import pandas as pd
import pytest

from ckd_core.records.events import System
from ckd_core.terminology.code_sets import CURRENT_BOOK, DRUG_CLASSES, code_set
from ckd_core.terminology.codes import normalise
from ckd_core.terminology.tables import code_table, data_file

CARE_DRUGS = tuple(data_file("care_drugs"))
CARE_CONDITIONS = tuple(data_file("care_conditions"))
KIDNEY = tuple(data_file("kidney"))


def sets_of(kind, system, code="", name="", *, among):
    """The sets that hold a term, asked both one by one and as a table."""
    table = pd.DataFrame({"kind": [kind], "system": system, "code": code, "name": name, "atc": ""})
    found = {each for each in among if code_set(each).contains(kind, system, code, name)}
    assert found == {each for each in among if code_set(each).members(table)[0]}
    return found


def test_no_set_of_the_care_rules_is_a_model_feature():
    assert not {*CARE_DRUGS, *CARE_CONDITIONS} & {*DRUG_CLASSES, *CURRENT_BOOK.chronic_conditions}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Pradaxa 110mg capsules", "dabigatran oral-anticoagulant"),
        ("Warfarin sodium; Sinthrome 1mg", "oral-anticoagulant"),
        ("Inhixa 40mg/0.4ml", "enoxaparin"),
        ("Lanoxin PG", "digoxin"),
        ("Co-amilofruse 5/40; Triamterene-HCTZ; Moduret 25", "potassium-sparing-diuretic"),
        ("Janumet 50/1000", "sitagliptin"),
        ("glyBURIDE-metFORMIN", "glibenclamide"),
        ("Co-trimoxazole 80mg/400mg; Sulfameth/Trimethoprim DS; SMX-TMP; Septrin", "co-trimoxazole trimethoprim"),
        ("Trimethoprim 200mg tablets", "trimethoprim"),
        ("Ciprofloxacin HCl; Ciprofloxacin 0.2% in dextrose", "ciprofloxacin"),
        ("Alendronic acid 70mg; Fosavance; Zoledronic acid", "bisphosphonate alendronate-zoledronate"),
        ("Risedronate sodium 35mg", "bisphosphonate"),
        ("Probenecid and colchicine", "colchicine probenecid"),
        ("Priadel 400mg; Lithium citrate oral solution; Li-Liquid", "lithium"),
        ("Co-codamol 30/500; MS Contin; Zomorph; Acetaminophen-Codeine; Nurofen Plus", "morphine-codeine"),
        ("Sando-K; Slow K 600mg; KLOR-CON M20; K-Tab; Potassium chloride 600mg; KCl 20 mEq", "potassium-supplement"),
        ("Neoral 100mg; cycloSPORINE modified; Ranexa", "p-gp-inhibitor"),
        ("Doxazosin 4mg; Cardura XL", "alpha-blocker"),
        ("Clonidine 0.1 mg/24 h transdermal patch; Moxonidine", "other-antihypertensive"),
        ("Minoxidil 5mg tablets", "other-antihypertensive oral-minoxidil"),
        ("Sodium bicarbonate 500mg capsules", "sodium-bicarbonate"),
        ("Darbepoetin alfa; Evrenzo; Methoxy polyethylene glycol-epoetin beta", "erythropoietin"),
        ("Sodium zirconium cyclosilicate; Calcium Resonium; Veltassa", "potassium-binder"),
    ],
)
def test_a_drug_is_known_by_ingredient_spelling_or_brand(names, expected):
    for name in names.split("; "):
        assert sets_of("medication", "LOCAL", name=name, among=CARE_DRUGS) == set(expected.split()), name


@pytest.mark.parametrize(
    "names",
    [
        "Losartan potassium 50mg; Diclofenac potassium; Penicillin V potassium; Losartan K tab; Vitamin K tab",
        "Macrogol 3350 / potassium chloride / sodium bicarbonate oral powder; Potassium permanganate",
        "Sodium bicarbonate 8.4%; Sodium bicarbonate ear drops; Sodium alginate / sodium bicarbonate oral suspension",
        "Lithium heparin tube; Digoxin immune Fab; Apomorphine; Dihydrocodeine; OxyContin; Hydromorph Contin",
        "Ciprofloxacin 0.3% eye drops; Ciprofloxacin otic; Cipro HC; Ciprofibrate; Polymyxin B-trimethoprim",
        "Ciclosporin 0.1% eye drops; Cyclosporine (Restasis); Minoxidil 5% foam; Gabapentin 6% gel",
        "Tamsulosin; Alfuzosin; Apraclonidine; Hydroxyzine; Levodopa; Metolazone; Heparin",
    ],
)
def test_local_forms_salts_and_look_alike_names_are_in_no_set(names):
    for name in names.split("; "):
        assert not sets_of("medication", "LOCAL", name=name, among=CARE_DRUGS), name


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("N02BF01 N03AX12 N03AX16", "gabapentinoid"),
        ("C10BA09", "rosuvastatin fenofibrate"),
        ("N02AJ06 R05DA04", "morphine-codeine"),
        ("J01EE01", "co-trimoxazole trimethoprim"),
        ("M05BB03", "bisphosphonate alendronate-zoledronate"),
        ("S01AE03 S01XA18 D11AX01 G04CA02 N04BC07 B05XA02", ""),
    ],
)
def test_a_drug_is_known_by_its_atc_code(codes, expected):
    for code in codes.split():
        assert sets_of("medication", "ATC", code, among=CARE_DRUGS) == set(expected.split()), code


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Sukkarto SR 1g; Yaltormin SR; Glucient SR", "metformin"),
        ("Komboglyze; Vipdomet", "metformin dpp4-inhibitor"),
        ("Dicloflex Retard; Tiaprofenic acid; Ponstan Forte", "nsaid"),
        ("Amias 16mg; Cozaar 50mg; Olmetec 20mg", "arb"),
        ("Cozaar-Comp; CoAprovel; Co-Diovan; Olmetec Plus", "arb thiazide"),
        ("Sevikar 40mg/10mg", "arb calcium-channel-blocker"),
        ("Sevikar HCT", "arb calcium-channel-blocker thiazide"),
        ("Innovace 5mg; Coversyl Arginine 5mg", "ace-inhibitor"),
        ("Zestoretic 20; Innozide; Coversyl Arginine Plus", "ace-inhibitor thiazide"),
        ("Co-flumactone 25/25", "steroidal-mra thiazide"),
        ("Bendrofluazide; Natrilix SR", "thiazide"),
        ("Fenbid 5% gel; Oruvail gel; Voltarol Emulgel; Universal container; Amiodarone", ""),
    ],
)
def test_uk_brands_fall_in_the_class_of_each_ingredient(names, expected):
    for name in names.split("; "):
        assert sets_of("medication", "LOCAL", name=name, among=DRUG_CLASSES) == set(expected.split()), name


@pytest.mark.parametrize(
    ("drugs", "drug_class"),
    [
        ("dabigatran apixaban rivaroxaban edoxaban enoxaparin fondaparinux oral-anticoagulant", "anticoagulant"),
        ("rosuvastatin", "statin"),
        ("glibenclamide", "sulfonylurea"),
        ("sitagliptin", "dpp4-inhibitor"),
        ("allopurinol", "urate-lowering"),
    ],
)
def test_every_name_of_a_drug_is_known_to_its_class(drugs, drug_class):
    entries = data_file("care_drugs")
    for drug in drugs.split():
        for name in f"{entries[drug]['ingredients']} {entries[drug]['brands']}".split():
            assert code_set(drug_class).contains("medication", "LOCAL", "", name), name


@pytest.mark.parametrize(
    ("system", "codes", "expected"),
    [
        ("ICD10CM", "Z51.5", "palliative-care"),
        ("SNOMED", "103735009 385763009 526631000000108 414937009", "palliative-care"),
        ("SNOMED", "1025611000000105 1095091000000103 783841000000101", ""),  # offered or declined
        ("ICD10CM", "R54", "frailty"),
        ("SNOMED", "925831000000107 925861000000102 1129391000000100", "frailty"),
        ("SNOMED", "925791000000100 1129371000000104", ""),  # mild
        ("ICD10CM", "Q61.2 Q61.5 Q87.81 E75.21 E72.04 Q85.1 N07.1", "hereditary-kidney-disease"),
        ("SNOMED", "253878003 770414008 16652001 204958008", "hereditary-kidney-disease"),
        ("ICD10CM", "N28.1 Q61.01 E75.22 Z82.71", ""),
        ("ICD10CM", "Z99.2", "dialysis-dependence"),
        ("ICD9CM", "V45.1 V45.11", "dialysis-dependence"),
        ("SNOMED", "105502003 443143006", "dialysis-dependence"),
        ("SNOMED", "714152005 236435004 428982002", "dialysis-dependence ckd-diagnosed"),
        ("SNOMED", "302497006 714749008 736919006 28281000087109", ""),  # a session, a catheter, past dialysis
        ("ICD10CM", "N18.9 I12.9 E11.22 N18.6", "ckd-diagnosed"),
        ("ICD10CM", "N17.9 N19 Z49.01", ""),
    ],
)
def test_a_state_is_known_by_its_codes_and_not_by_their_neighbours(system, codes, expected):
    for code in codes.split():
        assert sets_of("diagnosis", system, normalise(code), among=CARE_CONDITIONS) == set(expected.split()), code


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("949401000000103 949481000000108", "ckd ckd-stage-1"),
        ("949561000000100", "ckd ckd-stage-2"),
        ("949881000000106 950101000000101 324411000000105", "ckd ckd-stage-3"),
        ("950211000000107 950231000000104", "ckd ckd-stage-4"),
        ("324441000000106", "ckd ckd-stage-4 proteinuria"),
        ("721000119107", "ckd ckd-stage-4 ckd-related type-2-diabetes"),
        ("90751000119109", "ckd ckd-stage-4 ckd-related type-1-diabetes"),
        ("129161000119100", "ckd ckd-stage-5 ckd-related hypertension"),
        ("714152005", "ckd ckd-stage-5 esrd dialysis"),
        ("236435004 428982002", "ckd esrd dialysis"),
        ("105502003 443596009 238318009", "dialysis"),
        ("714153000", "ckd ckd-stage-5 transplant"),
        ("236436003", "ckd esrd transplant"),
        ("175901007 719352000 236578006", "transplant"),
        ("851951000000100 722278006", "aki"),
        ("698306007 365061000000106 239101000000109 180272001", ""),  # waiting, a donor, a catheter
    ],
)
def test_a_snomed_concept_is_in_the_set_of_each_thing_that_it_states(codes, expected):
    among = (*KIDNEY, "type-1-diabetes", "type-2-diabetes", "hypertension")
    for code in codes.split():
        assert sets_of("diagnosis", "SNOMED", code, among=among) == set(expected.split()), code


def test_no_concept_has_two_stages_or_two_types_of_diabetes():
    entries = CURRENT_BOOK.files["kidney"] | CURRENT_BOOK.files["other_conditions"]
    for names in ([f"ckd-stage-{stage}" for stage in range(1, 6)], ["type-1-diabetes", "type-2-diabetes"]):
        codes = [code for name in names for code in entries[name]["snomed"].split()]
        assert len(codes) == len(set(codes))


@pytest.mark.parametrize(
    ("system", "codes", "expected"),
    [
        ("ICD10CM", "Z33.1 Z33 Z34.0 Z3A.12 O09.90 O24.4 O24.410 O13 O20.0 O60.03 O00.111 O07.4", "pregnancy"),
        ("ICD10CM", "Z37.0 Z39.2 Z33.2 O80 O81.4 O03.9 O04.9 O00.1 O00.101 O24.430 O99.03", "pregnancy-ended"),
        ("ICD10CM", "O94 Z32.02 Z87.59 N96", ""),
        ("ICD9CM", "V22.1 642.33 640.03", "pregnancy"),
        ("ICD9CM", "V27.0 650 634.90 642.31 642.34", "pregnancy-ended"),
        ("SNOMED", "77386006 72892002 169565003 65147003 134435003", "pregnancy"),
        ("SNOMED", "17369002 169826009 11466000 57797005 169762003", "pregnancy-ended"),
        ("SNOMED", "161744009 10383002", ""),  # an earlier miscarriage, counselling
    ],
)
def test_a_pregnancy_is_told_from_its_end(system, codes, expected):
    for code in codes.split():
        found = sets_of("diagnosis", system, normalise(code), among=("pregnancy", "pregnancy-ended"))
        assert found == set(expected.split()), code


@pytest.mark.parametrize("system", [System.ICD9, System.ICD10])
def test_the_icd_titles_agree_on_whether_a_pregnancy_goes_on(system):
    titles = pd.Series(code_table(system).descriptions)
    titles = titles[titles.index.str.match(r"O|Z3|6[3-7]|V2")]
    terms = pd.DataFrame({"kind": "diagnosis", "system": str(system), "code": titles.index})
    current, ended = (code_set(name).members(terms) for name in ("pregnancy", "pregnancy-ended"))
    states_end = re.compile(
        r"(, delivered, .*|postpartum condition or complication|(ing|in) (childbirth|the puerperium))$"
    )
    states_current = re.compile(r"antepartum condition or complication$|pregnancy, \w+ trimester$")
    assert not titles[current & ended].to_dict()
    assert not titles[current & titles.map(states_end.search).notna()].to_dict()
    assert not titles[~current & titles.map(states_current.search).notna()].to_dict()

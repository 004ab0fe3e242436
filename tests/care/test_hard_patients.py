"""Made-up patients in US units. The right results are model-labelled, from NICE, KDIGO and the tables of drugs."""

from collections import namedtuple
from datetime import date

import pandas as pd
import pytest

from ckd_core.access.site import set_region
from ckd_core.scoring.care import open_clinic
from tests.care.clinics import clinic_of, results, worklist_of
from tests.record_tables import INDEX, Diagnosis, Encounter, Patient, day, written

Drug = namedtuple("medications", "patient_id date name end_date")
Case = namedtuple("Case", "rows urgencies needs must_not says never_says")
CASES = {}
QUIET = "routine none"


def case(name, urgencies, needs="", must_not="", says=(), never_says=(), *, age=65, sex="M", died=None, **record):
    """Results, `codes`, `drugs` and `visits` are by days from today. A drug may have a first and a last day."""
    rows = [Patient(name, date(INDEX.year - age, 6, 1), sex, died)]
    rows += [Diagnosis(name, day(when), code) for code, when in record.pop("codes", {}).items()]
    for drug, when in record.pop("drugs", {}).items():
        first, last = map(day, when) if isinstance(when, tuple) else (day(when), None)
        rows.append(Drug(name, first, drug, last))
    for (first, last), kind in record.pop("visits", {}).items():
        rows.append(Encounter(name, f"{name}{first}", day(first), day(last), kind))
    rows += [row for test, values in record.items() for row in results(name, test, values)]
    CASES[name] = Case(rows, urgencies.split(), set(needs.split()), set(must_not.split()), says, never_says)


def steady(value):
    return dict.fromkeys((-700, -380, -190, -10), value)


NORMAL = {"creatinine": steady(0.9), "acr": {-10: 8}}
G4 = {"creatinine": steady(2.9), "acr": steady(20)}
CKD = {"N18.4": -800}
TRANSPLANT = {"Z94.0": -2000}
NEW_GRAFT = {"Z99.2": -500, "Z94.0": -100}
BEFORE_THE_GRAFT = dict.fromkeys(range(-380, -100, 30), 8.5)

# fmt: off
case("potassium-on-brands", "today", "assess drug", "treat", ["hospital", "ACE inhibitor", "spironolactone"],
     **NORMAL, potassium={-2: 6.5}, drugs={"Zestril 20 MG Oral Tablet": -20, "Aldactone 25 mg": -20})
case("potassium-on-dialysis", "today", "assess", "refer treat plan", ["potassium 6.8"],
     creatinine={-30: 6.0, -1: 9.8}, potassium={-1: 6.8}, codes={"Z99.2": -400}, never_says=["AKI"])
case("potassium-in-hospice", "today", "assess drug", "refer treat test code",
     **G4, potassium={-1: 6.3}, codes={"Z51.5": -30}, drugs={"Klor-Con M20": -10})
case("egfr-alone-collapses", "today", "assess", "treat code", ["eGFR 75 to 19"], egfr={-200: 75, -4: 19})
case("from-over-60-to-22", "today", "assess", "treat code", egfr={-300: ">60", -100: ">60", -3: 22})
case("first-result-under-15", "today", "refer", says=["eGFR <15"], egfr={-3: "<15"})
case("injury-on-three-drugs", "today", "assess drug", "treat code", ["stage 2", "NSAID", "ARB", "loop diuretic"],
     creatinine={-200: 1.0, -90: 1.0, -1: 2.0}, drugs={"Advil 200 mg": -9, "Cozaar 50 mg": -30, "Lasix 40 mg": -30})
case("small-rise-in-two-days", "today", "assess", says=["stage 1"], creatinine={-100: 1.0, -2: 1.0, 0: 1.3})
case("injured-graft", "today", "assess refer", "treat", creatinine={-90: 1.2, -40: 1.2, -1: 1.9}, codes=TRANSPLANT)
case("injured-child", "today", "assess", "treat code", ["stage 3"], age=9, creatinine={-60: 0.4, -1: 1.3})
case("pregnant-on-an-arb", "today", "drug", "treat", ["Stop ARB", "statin"], age=31, sex="F",
     **NORMAL, codes={"Z34.01": -20}, drugs={"Amias 8mg tablets": -15, "Lipitor 20 mg": -15})
case("pregnant-with-a-graft", "today", "drug", says=["specialist", "mycophenolate"], never_says=["Stop"],
     age=29, sex="F", **NORMAL, codes=TRANSPLANT | {"Z33.1": -10}, drugs={"CellCept 500 mg": -15, "Prograf 1 mg": -15})
case("methotrexate-and-co-trimoxazole", "today", "drug", says=["methotrexate"],
     **NORMAL, drugs={"Trexall 10 mg": -25, "Bactrim DS": -2})
case("colchicine-and-clarithromycin", "today", "drug", says=["colchicine"],
     **G4, drugs={"Colcrys 0.6 mg": -5, "Klaricid 500mg tablets": -2})
case("metformin-in-a-combination", "soon", "drug", says=["Stop metformin", "sitagliptin"],
     **G4, codes=CKD | {"E11.22": -800}, drugs={"Janumet 50-1000 mg": -20})
case("small-and-old-on-dabigatran", "soon", "drug", says=["dabigatran", "CrCl 24"], age=88, sex="F",
     creatinine=steady(1.1), weight={-10: 95}, drugs={"Pradaxa 150 mg": -20})
case("nephrotic-by-pcr", "soon", "refer", says=["nephrotic", "PCR"], age=40, creatinine=steady(0.9), pcr={-5: 3500})
case("first-acr-nephrotic-under-nephrology", "soon", "assess", "refer", ["nephrotic"],
     creatinine=steady(1.8), acr={-5: 3000}, visits={(-100, -100): "nephrology"})
case("cystatin-unmasks-low-muscle", "soon", "drug", says=["Stop metformin"], age=80, sex="F",
     creatinine=steady(1.2), cystatin={-10: 3.2}, drugs={"Sukkarto SR 1000mg tablets": -20})
case("acute-dialysis-then-egfr-12", "soon today", "assess", "treat", ["dialysis"],
     egfr={-400: 50, -50: 8, -10: 12}, codes={"N17.0": -52, "Z99.2": -48}, visits={(-53, -40): "inpatient"})
case("new-kidney-failure-in-palliative-care", "soon", "assess", "refer treat plan",
     egfr={-300: 17, -150: 16, -5: 14}, codes={"Z51.5": -60})
case("lost-with-g4", "soon", "test", says=["lost to follow-up"], creatinine={-900: 3.0, -600: 3.1}, codes=CKD)
case("creatinine-after-egfrs-alone", "today", "assess", "plan", ["eGFR 76 to"], egfr={-150: 76}, creatinine={-3: 3.3})
case("new-graft-doubles", "today", "assess", says=["acute kidney injury", "transplant team"], codes=NEW_GRAFT,
     creatinine=BEFORE_THE_GRAFT | {-80: 1.3, -50: 1.25, -20: 1.25, -1: 2.6})
case("new-graft-creeps", "soon", "assess", says=["transplant team"], codes=NEW_GRAFT,
     creatinine=BEFORE_THE_GRAFT | {-90: 1.25, -70: 1.25, -50: 1.25, -20: 1.65, -1: 1.75})
case("graft-first-coded-as-it-fails", "today", "assess", egfr={-200: 55, -5: 19, -1: 18}, codes={"Z94.0": -3})
case("second-injury-after-a-long-stay", "today", "assess", "refer", visits={(-201, -185): "inpatient"},
     creatinine={-330: 1.0, **dict.fromkeys(range(-200, -185), 4.0), -120: 1.1, -60: 1.05, -2: 2.7}, acr={-60: 8})
case("relapse-below-the-first-peak", "today", "assess", says=["AKI stage 1"],
     creatinine={-300: 1.0, -200: 1.0, -50: 4.5, -30: 1.05, -1: 1.8})
case("home-after-a-severe-injury", "soon", "test", says=["Retest out of hospital: AKI"],
     creatinine={-300: 1.0, -44: 3.3, -42: 2.3, -40: 1.4}, visits={(-45, -40): "inpatient"})
case("egfr-at-odds-with-creatinine", "soon", "assess", says=["too high"], egfr={-5: 85}, creatinine={-5: 5.9})
case("potassium-off-the-scale", "today", "assess", says=["potassium >10"], **NORMAL, potassium={-1: ">10"})
case("fall-on-adding-spironolactone", "soon", "drug", says=["Review ACE inhibitor, spironolactone"],
     egfr={-190: 66, -50: 66, -5: 45}, drugs={"Ramipril 5mg": (-600, 30), "Tritace 5mg": -20, "Aldactone 25 mg": -30})
case("arb-added-to-a-refilled-ace-inhibitor", "soon", "drug", says=["Stop one"], **NORMAL,
     drugs={"Ramipril 5mg": -70, "Amias 8mg": -40, "Tritace 5mg": -14, "Candesartan 8mg": -10})

# Near misses.
case("ace-inhibitor-changed-for-an-arb", "none", **NORMAL,
     drugs={"Ramipril 5mg": -70, "Amias 8mg": -40, "Candesartan 8mg": -10})
case("steady-new-graft", QUIET, "", "assess refer plan", codes=NEW_GRAFT,
     creatinine=BEFORE_THE_GRAFT | {-80: 1.4, -50: 1.25, -20: 1.3, -1: 1.35})
case("creatinine-just-short-of-a-half-up", "none", creatinine={-360: 0.8, -2: 1.195}, acr={-10: 8}, age=45)
case("new-level-since-an-injury", "soon routine", never_says=["Assess for"],
     creatinine={-320: 1.0, -260: 1.0, -200: 3.0, -150: 2.3, -40: 2.3, -10: 2.3})
case("potassium-repeated-normal", "none", **NORMAL, potassium={-5: 6.2, -4: 4.6}, drugs={"Altace 10 mg": -20})
case("potassium-5-4", "none", **NORMAL, potassium={-5: 5.4}, drugs={"Innovace 10mg tablets": -20})
case("diclofenac-gel", QUIET, "", "drug", **G4, codes=CKD,
     drugs={"Voltaren 1% topical gel": -10, "Voltarol 1.16% Emulgel": -10, "Aspirin 81 mg": -10})
case("eye-drops", QUIET, "", "drug", **G4, codes=CKD,
     drugs={"Ciprofloxacin 0.3% eye drops": -3, "Ketorolac 0.5% ophthalmic solution": -3})
case("delivered", "none", age=33, sex="F", **NORMAL, codes={"Z34.83": -90, "Z37.0": -60}, drugs={"Vasotec 5 mg": -20})
case("miscarried", "none", age=33, sex="F", **NORMAL, codes={"Z34.01": -90, "O03.9": -70}, drugs={"Diovan 80 mg": -20})
case("pregnant-years-ago", "none", age=38, sex="F", **NORMAL, codes={"Z33.1": -700}, drugs={"Tritace 5mg": -20})
case("antibiotics-months-ago", QUIET, "", "drug", **G4, codes=CKD,
     drugs={"Macrobid 100 mg": -120, "Septra DS": -100, "Prinivil 10 mg": -10})
case("metformin-stopped", QUIET, "", "drug", **G4, codes=CKD, drugs={"Glucophage 500 mg": (-40, -8)})
case("steady-g4-under-nephrology", QUIET, "", "assess refer plan drug", **G4, codes=CKD,
     visits={(-120, -120): "nephrology"}, drugs={"Zestril 20 mg": -10, "Forxiga 10mg": -10, "Lipitor 20 mg": -10})
case("acute-dialysis-recovered", QUIET, "", "assess refer plan drug", never_says=["dialysis"],
     creatinine={-500: 1.0, -300: 6.5, -290: 3.0, -240: 1.2, -120: 1.0, -10: 1.0}, acr={-10: 8},
     codes={"N17.0": -300, "Z99.2": -295}, visits={(-302, -285): "inpatient"}, drugs={"Glucophage 500 mg": -10})
case("dialysis-swings", QUIET, "", "assess refer plan treat test",
     creatinine={-32: 9.0, -30: 3.5, -2: 4.0, 0: 9.5}, potassium={0: 5.7}, codes={"N18.6": -500, "Z99.2": -500})
case("failed-graft-long-on-dialysis", QUIET, "", "assess refer plan treat",
     creatinine={-90: 8.0, -60: 5.0, -30: 5.5, -1: 9.0}, codes=TRANSPLANT | {"Z99.2": -300})
case("steady-graft", QUIET, "", "assess refer plan", creatinine=steady(1.6), acr=steady(20), codes=TRANSPLANT)
case("well-child", "none", age=8, creatinine=steady(0.45))
case("over-60-then-over-90", "none", egfr={-700: ">90", -380: 95, -190: ">60", -100: ">60", -10: ">60"},
     drugs={"Glucophage 500 mg": -10, "Aleve 220 mg": -10})
case("over-90-then-88", "none", egfr={-380: ">90", -190: ">90", -10: 88})
case("cystatin-clears-high-muscle", "none", age=35, creatinine=steady(1.6), cystatin={-10: 0.8}, acr={-10: 5})
case("one-bad-result-long-recovered", QUIET, "", "assess refer drug code",
     egfr={-700: 80, -400: 78, -300: 45, -290: 76, -100: 79, -10: 77}, acr={-10: 5})
case("dip-on-starting-an-sglt2-inhibitor", QUIET, "", "assess refer drug", codes={"N18.31": -800}, acr=steady(20),
     egfr={-380: 55, -190: 54, -70: 55, -40: 49, -10: 49}, drugs={"Jardiance 10 mg": -60})
case("acr-raised-once-then-normal", "none", creatinine=steady(0.9), acr={-200: 90, -20: 12})
case("dead", "", **G4, potassium={-5: 7.0}, died=day(-4))
# fmt: on


@pytest.fixture(scope="module")
def worklists(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("hard"), [row for each in CASES.values() for row in each.rows]
    clinic = clinic_of(folder / "workspace", [written(folder, rows)], None, INDEX)
    found = {None: worklist_of(clinic)}
    for region in ("uk", "north-america"):
        set_region(clinic.actor, region)
        found[region] = worklist_of(open_clinic(clinic.actor, clinic.dataset))
    return found


@pytest.mark.parametrize("name", [name for name in CASES if name != "dead"])
def test_a_hard_patient_gets_the_right_actions_in_every_region(worklists, name):
    right = CASES[name]
    for region, worklist in worklists.items():
        row = worklist.loc[name]
        seen = f"{region}: {row['actions']}"
        assert row["urgency"] in right.urgencies, seen
        assert right.needs <= row["kinds"] and not right.must_not & row["kinds"], seen
        assert all(words in row["actions"] for words in right.says), seen
        assert not any(words in row["actions"] for words in right.never_says), seen


def test_the_dead_are_never_listed(worklists):
    assert all(set(CASES) - set(worklist.index) == {"dead"} for worklist in worklists.values())


@pytest.mark.parametrize("name", ["egfr-alone-collapses", "injury-on-three-drugs", "dialysis-swings", "well-child"])
def test_there_is_no_stage_or_risk_where_none_would_hold(worklists, name):
    assert pd.isna(worklists["north-america"].loc[name, ["g", "risk"]]).all()


def test_creatinine_and_cystatin_of_one_sample_give_the_combined_egfr(worklists):
    """CKD-EPI 2021: 135 × (1.6 / 0.9)^−0.544 × 0.9961^35."""
    row = worklists["north-america"].loc["cystatin-clears-high-muscle"]
    assert (row["egfr_source"], row["egfr"]) == ("combined", pytest.approx(86.1, abs=0.3))


def test_an_acr_that_was_never_measured_says_what_it_is_estimated_from(worklists):
    about_acr = [each for each in worklists["uk"].loc["nephrotic-by-pcr", "actions"].split("; ") if ": ACR " in each]
    assert about_acr and all(each.endswith("(estimated from PCR)") for each in about_acr)

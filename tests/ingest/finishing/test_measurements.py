"""Which of a day's results is kept, and which results are recognised."""

import pytest

from ckd_core.clinical.units import UNITS
from ckd_core.features.columns import default_predictors
from ckd_core.ingest.values.units import usual_unit
from ckd_core.terminology.labs import lab_of


@pytest.fixture
def measured(imported):
    def run(measure, *rows):
        labs = "patient_id,date,code,name,value,unit\n" + "".join(f"A,2024-05-02,{row}\n" for row in rows)
        result = imported("patient_id,birth_date,sex\nA,1950-01-01,M\n", labs)
        return result.query(f"SELECT round(value, 1), bound, source FROM measurements WHERE measure = '{measure}'")

    return run


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        (["48643-1,,34,", "48642-3,,28,"], (28, 0, "measured")),
        (["33914-3,eGFR if African American,24,", "33914-3,eGFR if non-African American,28,"], (28, 0, "measured")),
        (["50210-4,,20,", "98979-8,,28,"], (28, 0, "measured")),
        ([",eGFR,31,", ",GFR,28,"], (28, 0, "measured")),
        ([",eGFR,>60,", ",eGFR,75,"], (75, 0, "measured")),
        ([",eGFR,<5,", ",eGFR,20,"], (5, -1, "measured")),
        ([",eGFR (cystatin C),20,"], (20, 0, "cystatin")),
        (["1011491000000107,eGFR,20,"], (20, 0, "cystatin")),
        (["48643-1,,34,"], (34, 0, "measured")),
        (["48643-1,,41,", ",Creat,2,mg/dL"], (34.4, 0, "creatinine")),
        (["50210-4,,20,", ",Creat,2,mg/dL"], (34.4, 0, "creatinine")),
    ],
)
def test_two_egfrs_of_one_sample_are_never_averaged(measured, rows, kept):
    assert measured("egfr", *rows) == [kept]


@pytest.mark.parametrize(
    ("measure", "name", "unit", "values", "kept"),
    [
        ("potassium", "K+", "mmol/L", ["4.5", "6.8"], (6.8, 0)),
        ("potassium", "Serum K", "mmol/L", ["2.4", "4.5"], (2.4, 0)),
        ("potassium", "K", "mmol/L", ["3.1", "6.8"], (6.8, 0)),
        ("potassium", "Potassium", "mmol/L", ["4.5", ">8"], (8, 1)),
        ("potassium", "Potassium", "mmol/L", ["4.5", "9.4", "45"], (9.4, 0)),
        ("creatinine_mg_dl", "Creat", "µmol/L", ["2400", "300"], (27.1, 0)),
        ("cystatin_mg_l", "Cystatin C", "mg/L", ["1.2", "2.2"], (2.2, 0)),
        ("acr_mg_g", "ACR", "mg/g", ["<5", "40", "400"], (400, 0)),
        ("pcr_mg_g", "Urine PCR", "mg/g", ["40", "400"], (400, 0)),
        ("bicarbonate_mmol_l", "Bicarbonate", "mmol/L", ["4", "20"], (4, 0)),
        ("haemoglobin_g_dl", "Hb", "g/L", ["90", "28"], (2.8, 0)),
        ("albumin_g_dl", "Albumin", "g/L", ["8", "30"], (0.8, 0)),
        ("urine_blood", "Urine blood (dipstick)", "", ["Negative", "++"], (3, 0)),
        ("urine_blood", "Urine blood", "", ["Large", "see note"], (4, 0)),
        ("systolic_bp", "Systolic BP", "mmHg", ["130", "150"], (140, 0)),
    ],
)
def test_the_worse_result_of_a_day_is_kept_however_extreme(measured, measure, name, unit, values, kept):
    assert measured(measure, *(f",{name},{value},{unit}" for value in values)) == [(*kept, "measured")]


def test_blood_on_a_dipstick_gives_no_acr(measured):
    assert measured("acr_mg_g", "5794-3,,3+,") == []


def test_uk_codes_are_known_and_the_childrens_and_race_forms_are_not():
    assert lab_of("SNOMED", "1000731000000107") == "creatinine_mg_dl"
    assert lab_of("LOCAL", "1000651000000109", "U&E 2") == "potassium"
    assert lab_of("SNOMED", "996231000000108", "eGFR") is lab_of("LOINC", "102097-3", "eGFR") is None


@pytest.mark.parametrize(
    ("measure", "written"),
    [
        *[("egfr", f"mL/min/{area}") for area in ("1.73m*2", "1.73", "1.73 sq m", "BSA", "{1.73_m2}")],
        *[("acr_mg_g", written) for written in ("mg/{g_creat}", "mg/gm creat")],
        ("weight_kg", "kgs"),
    ],
)
def test_units_are_known_as_laboratories_spell_them(measure, written):
    assert usual_unit(measure, written) == next(iter(UNITS[measure]))


@pytest.mark.parametrize(
    ("header", "cell", "column", "stored"),
    [
        ("Cystatin C (mg/L)", "1.8", "cystatin_mg_l", 1.8),
        ("cystatin_c", "1.8", "cystatin_mg_l", 1.8),
        ("K+", "9.4", "potassium", 9.4),
        ("Weight (kg)", "82", "weight_kg", 82),
        ("Weight (lbs)", "110", "weight_kg", 49.9),
        ("Body weight", "82", "weight_kg", 82),
        ("weight", "15320", "extra:weight", 15320),
    ],
)
def test_a_baseline_table_with_one_result_imports(imported, header, cell, column, stored):
    assert imported(f"id,age,sex,{header}\nA,70,F,{cell}\n")[column] == [pytest.approx(stored, abs=0.01)]


@pytest.mark.parametrize(("test", "measure"), [("Cystatin C", "cystatin_mg_l"), ("Potassium", "potassium")])
def test_a_dump_or_a_table_of_visits_with_one_test_imports(imported, test, measure):
    dump = f"id,dob,sex,date,test,result\nA,1950-01-01,F,2024-01-05,{test},3\nA,1950-01-01,F,2024-02-05,{test},4\n"
    visits = f"id,dob,sex,date,{test}\nA,1950-01-01,F,2024-01-05,3\nA,1950-01-01,F,2024-02-05,4\n"
    assert imported(dump).dataset.contents.measures == imported(visits).dataset.contents.measures == {measure: 2}


def test_cystatin_and_weight_are_predictors_only_by_choice(imported):
    table = imported("id,age,egfr,cystatin_mg_l,weight_kg\nA,70,40,1.8,80\n").table

    class Held:
        def column(self, name):
            return table.reindex(columns=[name])[name].to_numpy(dtype=float)

    assert default_predictors(Held()) == ("age", "egfr")

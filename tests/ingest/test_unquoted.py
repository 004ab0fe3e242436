"""A scheduler mails what a command prints, so no refusal, and no unquoted note, holds a cell."""

import pytest

from ckd_core.errors import Refused
from ckd_core.ingest.roles import ROLES

NAMES = ["Ann Zzyzx", "Bo Zzyzx"]
PLANTED = ("zzyzx", "03/04/1951", "4857773456", "4,857", "18123")
PATIENTS = "patient_id,birth_date,sex\nA,1950-02-03,F\n"
HEADLESS = [
    "P0001,Ann Zzyzx,F,Dr Who\nP0002,Bo Zzyzx,M,Dr Who\n",
    "Ann Zzyzx,03/04/1951,Female,Dialysis\nBo Zzyzx,05/04/1951,Male,None\n",
    "Ann Zzyzx,Female,Dialysis,eGFR,45\nBo Zzyzx,Male,None,eGFR,30\n",
    "Ann Zzyzx,4857773456,F,North\n",
]


def assert_silent(run, *files, **answers):
    """Gives the refusal, if there is one."""
    try:
        said, refusal = " ".join(run(*files, **answers).report.unquoted_notes), ""
    except Refused as error:
        said = refusal = str(error)
    assert not [each for each in PLANTED if each in said.lower()], said
    return refusal


@pytest.mark.parametrize("text", HEADLESS)
def test_a_file_with_no_header_is_refused_as_such(imported, text):
    assert "has no header: line 1" in assert_silent(imported, text, roles={"GFR2": "egfr"})


@pytest.mark.parametrize("text", ["Ann Zzyzx,Female,Dialysis\nBo Zzyzx,Male,None\n", "name,Ann Zzyzx\nsmokes,no\n"])
def test_a_first_line_that_may_be_a_row_is_not_listed_as_columns(imported, text):
    assert "Check the header line of file1.csv" in assert_silent(imported, text, roles={"GFR2": "egfr"})


def test_a_sure_header_is_listed_and_a_near_miss_is_named(imported):
    assert "The columns are: GFR0, age, sex." in assert_silent(imported, "age,sex,GFR0\n60,F,3\n", roles={"x": "egfr"})
    assert "include: GFR0." in assert_silent(imported, "yrs,GFR0\n60,3\n", roles={"GFR": "egfr"})


@pytest.mark.parametrize(
    ("table", "role", "place"),
    [
        ("age,x\n60,Ann Zzyzx\n61,Bo Zzyzx\n62,Cy Zzyzx\n", "egfr", "line 2"),
        ("age,x\n60,Ann Zzyzx\n61,Bo Zzyzx\n", "sex", "line 3"),
        ("egfr,x\n60,\n61,03/04/1951\n", "birth_date", "line 3"),
        ("egfr,x\n60,18123\n", "egfr_date", "line 2"),
        ('egfr,x\n60,"4,857"\n', "acr_mg_g", "line 2"),
        ("patient_id,egfr,x\nA,60,0\nA,50,18123\n", "visit_time", "line 3"),
    ],
)
def test_a_refusal_gives_the_column_line_and_file_instead(imported, table, role, place):
    refusal = assert_silent(imported, table, roles={"x": role})
    assert 'Column "x"' in refusal and f"{place} of file1.csv" in refusal


def test_whoever_sent_the_file_sees_the_words_that_are_asked_about(proposed):
    proposal = proposed("age,sex\n60,hombre\n61,mujer\n")
    assert '"hombre" is on line 2 of file1.csv' in proposal.columns[1].note


def test_a_long_number_among_codes_is_not_named(imported):
    assert "holds 1, 2." in assert_silent(imported, "age,sex\n60,1\n61,2\n62,4857773456\n")


@pytest.mark.full
@pytest.mark.parametrize("role", ROLES)
def test_no_role_on_a_column_of_names_quotes_them(imported, role):
    def table(header, *rows):
        return f"{header},x\n" + "".join(f"{row},{NAMES[at % 2]}\n" for at, row in enumerate(rows))

    days = [f"A,2024-01-0{day}" for day in (1, 2, 3)]
    for files in (
        [table("patient_id,age,egfr", "A,60,30", "B,61,40", "C,62,50")],
        [table("patient_id,date,egfr", *(f"{day},{30 + at}" for at, day in enumerate(days)))],
        [PATIENTS, table("patient_id,date,name,value", *(f"{day},eGFR,30" for day in days))],
        [PATIENTS, table("patient_id,date,drug", *(f"{day},Ramipril" for day in days))],
    ):
        assert_silent(imported, *files, roles={"x": role})

import pytest

from ckd_core.errors import Refused
from tests.ingest.packing import workbook

ROWS = [
    ["id", "name", "egfr", "ratio", "scrap"],
    ["A", "Ann", 45, 1.5, "#REF!"],
    ["B", "#N/A", "#N/A", "#DIV/0!", 1],
    ["#N/A", "Cy", 30, 2.5, 1],
    ["", "", "#N/A", "#DIV/0!", ""],
]


@pytest.mark.parametrize(
    "content", [workbook(Data=ROWS), "\n".join(",".join(map(str, row)) for row in ROWS)], ids=["xlsx", "csv"]
)
def test_an_error_cell_is_missing_and_listed_where_its_column_is_used(imported, content):
    result = imported(content, roles={"scrap": "ignore"})
    assert result["patient_id"] == ["A", "B", "(row 3)"]
    assert result["name"] == ["Ann", None, "Cy"]
    assert result["egfr"] == [45, None, 30]
    assert result["extra:ratio"] == [1.5, None, 2.5]
    assert result.set_aside == [
        (3, "egfr", "#N/A", "A spreadsheet error"),
        (3, "ratio", "#DIV/0!", "A spreadsheet error"),
        (5, "", "", "Holds only spreadsheet errors"),
    ]


def test_an_error_among_yeses_and_blanks_is_not_a_no(imported):
    rows = [["id", "egfr", "event"], ["A", 20, 1], ["B", 30, None], ["C", 40, "#VALUE!"]]
    assert imported(workbook(Data=rows))["event"] == [1, 0, None]


def test_a_lookup_that_mostly_finds_nothing_does_not_stop_the_import(imported):
    rows = [["id", "egfr", "acr_mg_g"], ["A", 20, 300], *([name, 40, "#N/A"] for name in "BCDE")]
    assert imported(workbook(Data=rows))["acr_mg_g"] == [300, None, None, None, None]


PATIENTS = "patient_id,birth_date,sex\n1.23457E+18,1950-01-01,F\n1.23457E+18,1950-01-01,F\n"


@pytest.mark.parametrize(
    "contents",
    [
        ["id,egfr\n1.23457E+18,40\n1.23457E+18,20\n"],
        [PATIENTS, "patient_id,date,name,value\n1.23457E+18,2020-01-01,eGFR,40\n"],
        ["encounter_id,code\n1.23457E+18,I10\n1.23457E+18,N18.4\n"],
    ],
    ids=["baseline", "records", "discharges"],
)
def test_rounded_ids_stop_the_import_rather_than_merge_patients(imported, contents):
    with pytest.raises(Refused, match=r"rounded the ids .* as on line 2,"):
        imported(*contents)


def test_a_baseline_table_can_do_without_its_rounded_ids(imported):
    assert imported("id,egfr\n1.23457E+18,40\n1.23457E+18,20\n", roles={"id": "ignore"})["egfr"] == [40, 20]

import gzip
import io
import tempfile
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from ckd_core.errors import Refused
from ckd_core.ingest.importing import import_files
from ckd_core.ingest.proposal import Answers

CLEAN = "patient_id,name,age,egfr\n007,José Núñez,70,45.5\n7,Ann Lee,61,20.25\n"


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    packed = io.BytesIO()
    book.save(packed)
    return packed.getvalue()


SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip with clutter": zipped({"a/x.csv": CLEAN, "README.txt": "Hello", "__MACOSX/a/._x.csv": "\0\1"}),
    "title": "Renal clinic, March\n\n" + CLEAN,
    "padded title": "Renal clinic,,,\n,,,\n" + CLEAN,
    "empty rows and columns": "," + CLEAN.replace("\n", ",\n,,,,,\n,"),
    "delimiter after each data row": CLEAN.replace("5\n", "5,\n"),
    "units row": CLEAN.replace("egfr\n", "egfr\n,,years,mL/min/1.73m2\n"),
    "workbook": workbook(
        Notes=[["Exported on Monday"]],
        Data=[
            ["Clinic"],
            [],
            CLEAN.split()[0].split(","),
            ["007", "José Núñez", 70, 45.5],
            [7, "Ann Lee", 61, 20.25],
        ],
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(imported, form):
    assert imported(SAVED_AS[form]).table.drop(columns="egfr_source").to_dict("list") == {
        "patient_id": ["007", "7"],
        "name": ["José Núñez", "Ann Lee"],
        "age": [70, 61],
        "egfr": [45.5, 20.25],
    }


def test_repeated_headers_totals_and_footnotes_are_set_aside_by_line(imported):
    result = imported('id,name,age\n1,"Two\nlines",70\n\nid,name,age\n2,B,60\nTotal,,130\nSource: the clinic\n')
    assert result["age"] == [70, 60]
    assert [(line, reason) for line, _, _, reason in result.set_aside] == [
        (5, "Repeats the header"),
        (7, "A totals row"),
        (8, "A note under the table"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"id,age,egfr\n", "header but no rows"),
        (b"1,70,45\n2,60,30\n", "has no header"),
        (b"%PDF-1.7\n1 0 obj", "PDF"),
        (bytes(range(256)), "neither CSV text nor an Excel"),
        (b"id,age,egfr\n1,70,45\n2,6", "cut off: it ends in the middle of line 3"),
        (b'id,name,age\n1,"Ann,70\n2,Bo,60\n', "line 2: a quotation mark"),
        (gzip.compress(CLEAN.encode())[:-12], "cut off"),
        (workbook(Data=[["age"], [70]])[:-200], "cut off"),
        (zipped({"notes.md": "Hello"}), "no table to import"),
        (zipped({"[Content_Types].xml": "<a/>", "word/document.xml": "<a/>"}), "cannot be opened"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_by_cause_and_leaves_nothing(saved, tmp_path, monkeypatch, content, cause):
    (folder := tmp_path / "dataset").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with pytest.raises(Refused, match=cause):
        import_files(saved(content), Answers(), folder)
    assert not list(folder.iterdir())


def test_an_archive_writes_nothing_outside_its_scratch_folder_which_is_then_removed(imported, tmp_path, monkeypatch):
    (scratch := tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert imported(zipped({"../../escaped.csv": CLEAN}))["age"] == [70, 61]
    assert list((tmp_path / "a").rglob("*")) == [scratch]


def test_the_user_picks_between_sheets_that_could_each_be_the_data(proposed, imported):
    header = ["id", "age", "egfr_date"]
    book = workbook(North=[header, [1, 70, datetime(2021, 3, 4, 9)]], South=[header, [2, 60, date(2021, 4, 3)]])
    assert list(proposed(book).questions[0].options) == ["North", "South", "all"]
    south = imported(book, table="South")
    assert south["egfr_date"] == [date(2021, 4, 3)]
    assert "sheet North (1 row) was not used" in south.notes
    assert imported(book, table="all")["egfr_date"] == [date(2021, 3, 4), date(2021, 4, 3)]


def test_files_with_the_same_columns_are_one_table_without_their_overlap(imported):
    result = imported("id,age\n1,70\n2,60\n", "age,id\n60,2\n50,3\n")
    assert (result["patient_id"], result["age"]) == (["1", "2", "3"], [70, 60, 50])
    assert [file.rows_set_aside for file in result.report.files] == [0, 1]


def test_codes_in_number_cells_are_reported_by_column(imported):
    result = imported(workbook(Data=[["discharge_id", "dx1", "dx2"], [1, "585.3", 250.1]]))
    assert 'Column "dx2": a spreadsheet has turned codes into numbers' in result.notes
    assert "dx1" not in result.notes

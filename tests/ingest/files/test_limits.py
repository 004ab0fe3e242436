"""Small files that ask for too much are refused, in a process with a cap on its memory and time."""

import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from ckd_core.errors import Refused
from ckd_core.ingest import importing
from ckd_core.ingest.files import limits, workbooks
from tests.ingest.packing import CODECS, tarred, workbook, zipped

TABLE = b"id,age\n1,70\n2,60\n"
CAPPED = """
import json, resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_DATA, (1_200_000_000, 1_200_000_000))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from ckd_core.errors import Refused
from ckd_core.ingest.importing import propose
refusals = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        propose([path], scratch=Path(sys.argv[2]))
    except Refused as refusal:
        refusals[path.name] = str(refusal)
print(json.dumps(refusals))
"""


def nested(depth):
    return zipped({"inner.zip": nested(depth - 1)}) if depth > 1 else zipped({"table.csv": TABLE})


def zip_of_many(count):
    """One stored file, which the directory lists many times."""
    one = zipped({"a.csv": TABLE})
    start, end = one.index(b"PK\x01\x02"), one.index(b"PK\x05\x06")
    directory = one[start:end] * count
    return one[:start] + directory + struct.pack("<4s4H2LH", b"PK\x05\x06", 0, 0, 1, 1, len(directory), start, 0)


def one_string_in_many_cells(characters, cells):
    with zipfile.ZipFile(io.BytesIO(workbook(Data=[["x"]]))) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    parts["xl/sharedStrings.xml"] = f"<sst><si><t>{'x' * characters}</t></si></sst>"
    rows = '<row><c t="s"><v>0</v></c></row>' * cells
    parts["xl/worksheets/sheet2.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    return zipped(parts)


PAST_A_LIMIT = {
    "ratio.gz": (lambda: gzip.compress(b"1" * 10**6) * 900, "250 times"),
    "ratio.zst": (lambda: CODECS["zst"](b"1" * 10**7) * 10_000, "250 times"),
    "files.zip": (lambda: zip_of_many(1_000_000), "more than 200,000 files"),
    "depth.zip": (lambda: nested(6), "more than 5 archives"),
    "columns.csv": (lambda: b"a," * 900_000 + b"a\n1\n", "900,001 columns"),
    "line.csv": (lambda: TABLE + b"x" * 50_000_000, "line 4: the row is longer than 2,000,000"),
    "row.csv": (lambda: TABLE + b'"\n",' * 2_000_000, "line 4: the row is longer than 2,000,000"),
    "last cell.xlsx": (lambda: workbook(Data={"A1": "age", "XFD1048576": 1}), "too large a workbook"),
    "far cell.xlsx": (lambda: workbook(Data={"A1": "age", "CQ1048576": 1}), "too large a workbook"),
    "shared string.xlsx": (lambda: one_string_in_many_cells(1_000_000, 100_000), "too large a workbook"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    files, scratch = tmp_path_factory.mktemp("files"), tmp_path_factory.mktemp("scratch")
    for name, (content, _) in PAST_A_LIMIT.items():
        (files / name).write_bytes(content())
    run = subprocess.run([sys.executable, "-c", CAPPED, files, scratch], capture_output=True, timeout=120, check=True)
    assert not list(scratch.iterdir())
    return json.loads(run.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap on memory")
def test_a_file_past_a_limit_is_refused_within_the_caps(refusals):
    assert {name: refusals.get(name) for name, (_, cause) in PAST_A_LIMIT.items() if cause not in refusals[name]} == {}


def test_the_deepest_archive_allowed_is_read(imported):
    assert imported(nested(limits.DEEPEST_ARCHIVE))["age"] == [70, 60]


def test_a_long_cell_within_the_limit_is_read(imported):
    assert imported(f"id,age,note\n1,70,{'x' * 200_000}\n", roles={"note": "ignore"})["age"] == [70]


def test_a_workbook_is_stopped_at_its_memory_limit_where_the_system_sets_none(imported, monkeypatch):
    monkeypatch.setattr(workbooks, "WORKBOOK_MEMORY_BYTES", 60 * 10**6)
    with pytest.raises(Refused, match="too large a workbook"):
        imported(one_string_in_many_cells(100_000, 5_000))


@pytest.mark.parametrize(
    ("lowered", "content", "cause"),
    [
        ({"MOST_UNPACKED_BYTES": 20}, zipped({"a.csv": TABLE, "b.csv": TABLE}), "the files unpack to more than"),
        ({"SPARE_DISK_BYTES": 10**18}, gzip.compress(TABLE), "too little room"),
        ({"MOST_FILES": 2}, tarred({"a.zip": nested(1), "b.zip": nested(1)}), "more than 2 files"),
        ({"ANY_RATIO_BYTES": 0}, one_string_in_many_cells(3_000_000, 1), "250 times"),
        (
            {"ANY_RATIO_BYTES": 0},
            pd.DataFrame({"age": [70] * 2_000_000}).to_parquet(max_rows_per_page=10**6),
            "250 times",
        ),
    ],
    ids=["size", "disk", "files in all archives", "shared strings", "parquet"],
)
def test_what_is_unpacked_counts_against_one_allowance(imported, monkeypatch, lowered, content, cause):
    for name, value in lowered.items():
        monkeypatch.setattr(limits, name, value)
    with pytest.raises(Refused, match=cause):
        imported(content)


def test_running_out_of_memory_is_a_plain_refusal(imported, monkeypatch):
    monkeypatch.setattr(importing, "_MEMORY_MB", "0.1")
    with pytest.raises(Refused, match="ran out of memory"):
        imported(TABLE)

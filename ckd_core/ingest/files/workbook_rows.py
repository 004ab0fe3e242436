"""The program that `workbooks` runs: it writes a workbook's rows into a folder, as JSON lines."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from ckd_core.errors import Refused
from ckd_core.ingest.files import limits
from ckd_core.ingest.files.sheets import as_text, damaged

FINDINGS = "findings.json"


def too_large(name: str) -> Refused:
    return Refused(
        f"{name} is too large a workbook: the limits are {limits.MOST_WORKBOOK_CELLS:,} cells, counting the empty ones "
        f"up to each sheet's last, and {limits.WORKBOOK_MEMORY_BYTES // 10**9} GB of memory. "
        "Delete any stray cell far from the table, or save the table as CSV."
    )


def _write_sheets(name: str, path: Path, folder: Path) -> list[dict[str, Any]]:
    written: list[dict[str, Any]] = []
    cells = 0
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        for number, tab in enumerate(workbook.sheet_names):
            sheet = workbook.get_sheet_by_name(tab, load_merged_cells=False)
            if sheet.end:
                cells += (sheet.end[0] + 1) * (sheet.end[1] + 1)
                if cells > limits.MOST_WORKBOOK_CELLS:
                    raise too_large(name)
                numeric = _write_rows(name, sheet, folder / str(number))
                written.append({"tab": tab, "file": str(number), "numeric": sorted(numeric)})
            del sheet
    except CalamineError as error:
        raise (too_large(name) if "limit exceeded" in str(error) else damaged(name)) from error
    return [sheet for sheet in written if (folder / sheet["file"]).stat().st_size]


def _write_rows(name: str, sheet: CalamineSheet, path: Path) -> set[int]:
    """Gives the columns that hold numbers."""
    numeric: set[int] = set()
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    with path.open("w", encoding="utf_8") as file:
        for line, row in enumerate(rows, start=1):
            if row.count("") == len(row):
                continue
            numeric.update(at for at, cell in enumerate(row) if isinstance(cell, int | float))
            texts = [cell.value if isinstance(cell, CellError) else as_text(cell) for cell in row]
            if sum(map(len, texts)) > limits.LONGEST_ROW_CHARACTERS:
                raise limits.row_too_long(name, line)
            file.write(json.dumps([line, texts], ensure_ascii=False) + "\n")
    return numeric


def main(name: str, path: str, folder: str) -> None:
    findings: dict[str, object]
    try:
        findings = {"sheets": _write_sheets(name, Path(path), Path(folder))}
    except Refused as refusal:
        findings = {"refusal": str(refusal)}
    except MemoryError:
        findings = {"refusal": str(too_large(name))}
    (Path(folder) / FINDINGS).write_text(json.dumps(findings))


if __name__ == "__main__":
    main(*sys.argv[1:])

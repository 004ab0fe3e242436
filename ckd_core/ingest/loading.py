"""Every table in some files, loaded into the ledger, with an account of the files that held none."""

from collections.abc import Sequence
from pathlib import Path

from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted, first_few
from ckd_core.ingest.files.opening import open_sheets
from ckd_core.ingest.files.sheets import NotData, Sheet
from ckd_core.ingest.files.tables import Table, load_table
from ckd_core.ingest.formats.fhir.documents import load_documents
from ckd_core.ingest.ledger import Ledger

_MOST_NAMED = 40


def load_tables(paths: Sequence[Path], scratch: Path, ledger: Ledger, most_rows: int | None) -> list[Table]:
    """The tables that have rows. Other files are named in a note or, if there is nothing else, in a refusal."""
    ignored: list[NotData] = []
    documents: list[Sheet] = []
    tables, rowless = [], []
    for sheet in open_sheets(paths, scratch, ignored):
        if sheet.json_path:
            documents.append(sheet)
            continue
        try:
            table = load_table(sheet, ledger, most_rows)
        except NotData as file:
            ignored.append(file)
            continue
        if ledger.rows_read[table.name]:
            tables.append(table)
        else:
            rowless.append(table.name)
    tables += load_documents(documents, ledger, most_rows)
    names = [file.name for file in ignored] + [f"{name} (no rows)" for name in rowless]
    if not tables:
        if rowless:
            raise Refused(f"{rowless[0]} has a header but no rows. Export the table again, with its rows.")
        if len(ignored) == 1 and not documents:
            raise ignored[0]
        names += [sheet.name for sheet in documents]
        raise Refused(
            f"There is no table to import{f' in {first_few(names, _MOST_NAMED)}' if names else ''}. "
            "Give CSV, Excel, Parquet, SAS, SPSS, Stata or FHIR files, or a folder or archive of them."
        )
    if names:
        ledger.ignored.update(rowless)
        ledger.note(f"Ignored {counted(len(names), 'file')} with nothing to import: {first_few(names, _MOST_NAMED)}.")
    return tables

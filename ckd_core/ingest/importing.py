"""Propose how to read some files, and import them into a dataset's folder."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from ckd_core import disk
from ckd_core.errors import Refused
from ckd_core.ingest.accounts import Opened, proposal_of, report_of, write_set_aside
from ckd_core.ingest.cells import counted, first_few
from ckd_core.ingest.columns.deprivation import settle_deprivation
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.columns.spreadsheet_damage import check_ids, clear_errors, list_errors
from ckd_core.ingest.files.opening import open_sheets
from ckd_core.ingest.files.sheets import NotData, Sheet
from ckd_core.ingest.files.tables import FileTable, load_table
from ckd_core.ingest.finishing.finish import finish
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.formats.fhir.documents import load_documents
from ckd_core.ingest.formats.fhir.reader import FHIR
from ckd_core.ingest.formats.meds import MEDS
from ckd_core.ingest.formats.mimic import MIMIC
from ckd_core.ingest.formats.omop import OMOP
from ckd_core.ingest.formats.synpuf import SYNPUF
from ckd_core.ingest.formats.synthea import SYNTHEA
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.proposal import NO_ANSWERS, Answers, Proposal
from ckd_core.ingest.readers.baseline.reader import BASELINE
from ckd_core.ingest.readers.discharges import DISCHARGES
from ckd_core.ingest.readers.joins import JOIN, joined, matched_apart, place_joined_cells
from ckd_core.ingest.readers.long_table.reader import LONG_TABLE
from ckd_core.ingest.readers.names import with_carers
from ckd_core.ingest.readers.patient_ids import ID_COLUMN, with_patient_ids
from ckd_core.ingest.readers.reader import Reader, with_merged_rows
from ckd_core.ingest.readers.record_tables import RECORD_TABLES, extends_records
from ckd_core.ingest.readers.redcap import unfolded
from ckd_core.ingest.report import ImportReport, read_answers, write_answers, write_report
from ckd_core.progress import Progress, silent
from ckd_core.records.dataset import Dataset, Shape, connect

_PUBLISHED = (FHIR, OMOP, MEDS, MIMIC, SYNTHEA, SYNPUF)
READERS = (*_PUBLISHED, RECORD_TABLES, LONG_TABLE, DISCHARGES, BASELINE)
"""The first that fits reads the files; the last fits anything."""

_SAMPLE_ROWS = 1000
# A third of what DuckDB would take of this machine or container, within bounds.
_MEMORY_MB = "least(4000, greatest(2000, parse_formatted_bytes(current_setting('memory_limit')) // 3000000))"
# Each thread needs its share of the memory.
_MOST_THREADS = 8
_MOST_NAMED = 40
_TEMPLATE = """\
patient_id,age,sex,egfr,acr_mg_g,diabetes,hypertension,albumin_g_dl,phosphate_mg_dl,bicarbonate_mmol_l,\
calcium_mg_dl,followup_days,event,death
EXAMPLE-1,70,female,45,30,no,yes,4.2,3.5,26,9.4,1825,no,no
EXAMPLE-2,60,male,20,900,yes,yes,3.6,4.5,21,9.0,600,yes,no
EXAMPLE-3,80,male,35,100,yes,no,,,,,1000,no,yes
"""


def propose(
    paths: Sequence[Path], answers: Answers = NO_ANSWERS, earlier: Dataset | None = None, scratch: Path | None = None
) -> Proposal:
    """How the files would be imported, and what has still to be settled. Nothing is stored.

    Temporary files hold patient data, so `scratch` should be a private folder; without it they go in the system's.
    """
    with _opened(paths, answers, silent, earlier, scratch, _SAMPLE_ROWS) as opened:
        ledger = opened.ledger
        # Records are too many to read twice, unless their first rows leave something in doubt.
        in_doubt = opened.shape is not Shape.RECORDS or ledger.questions or ledger.problems or ledger.needs_all_rows
        if not (in_doubt and _SAMPLE_ROWS in ledger.rows_read.values()):
            return proposal_of(opened)
    with _opened(paths, answers, silent, earlier, scratch) as opened:
        return proposal_of(opened)


def import_files(
    paths: Sequence[Path],
    answers: Answers,
    folder: Path,
    progress: Progress = silent,
    earlier: Dataset | None = None,
    scratch: Path | None = None,
) -> ImportReport:
    """Write the dataset and its report into `folder`, which exists and is empty. It includes any `earlier` records.

    It must end up beside `earlier`'s folder, on which it rests. Temporary files go in `scratch`, or else in `folder`.
    """
    with _opened(paths, answers, progress, earlier, scratch or folder) as opened:
        ledger = opened.ledger
        obstacles = [f"{problem} (--column ROLE=HEADER)" for problem in ledger.problems]
        obstacles += [q.for_a_terminal() for q in ledger.questions.values() if q.answer is None]
        if obstacles:
            raise Refused("\n".join(obstacles))
        progress(0.3, "Storing the tables")
        dataset = Dataset(folder)
        contents = settle_deprivation(dataset, opened.reading.write(dataset), ledger)
        dataset.write_contents(contents)
        list_errors(opened.reading.tables, ledger)
        place_joined_cells(ledger)
        write_set_aside(dataset, ledger)
        report = with_merged_rows(report_of(opened, contents.patients), ledger)
        write_report(dataset, report)
        write_answers(dataset, ledger.kept)
        progress(1, "Imported")
        return report


def finish_again(dataset: Dataset, folder: Path) -> None:
    """Write the `DERIVED_FILES` of a version of records into an empty folder, from its staged rows."""
    with open_ledger(Answers(kept=read_answers(dataset) or {}), silent, dataset, folder) as (ledger, _):
        finish(Staging(ledger)).write(Dataset(folder))


@contextmanager
def open_ledger(
    answers: Answers, progress: Progress, earlier: Dataset | None, scratch: Path | None
) -> Iterator[tuple[ImportLog, Path]]:
    """With a folder for temporary files."""
    with (
        _within_the_machine(),
        disk.temporary_folder(scratch, "ckd-import-") as temporary,
        connect() as connection,
    ):
        ledger = ImportLog(connection, temporary, answers, progress, earlier)
        # What does not fit in memory would otherwise spill into the working directory.
        ledger.execute("SET temp_directory = ?", str(temporary / "spill"))
        ledger.execute(f"SET memory_limit = {_MEMORY_MB} || 'MB'")
        ledger.execute(f"SET threads = least(current_setting('threads'), {_MOST_THREADS})")
        # A checkpoint would spend seconds compressing tables that are about to be dropped.
        ledger.execute("SET checkpoint_threshold = '1TB'")
        yield ledger, temporary


@contextmanager
def _opened(
    paths: Sequence[Path],
    answers: Answers,
    progress: Progress,
    earlier: Dataset | None,
    scratch: Path | None,
    most_rows: int | None = None,
) -> Iterator[Opened]:
    with open_ledger(answers, progress, earlier, scratch) as (ledger, temporary):
        progress(0, "Reading the files")
        tables = load_tables(paths, temporary, ledger, most_rows)
        progress(0.15, "Checking the values")
        matched = matched_apart(tables, ledger)
        for each in matched:
            clear_errors(each, ledger)
        matched, parts = _arranged(matched, ledger)
        reader = _extending(matched) if earlier else next(reader for reader in READERS if reader.fits(matched))
        reading = reader.read(matched, ledger, parts)
        check_ids([*reading.tables, *parts[1:]], ledger)
        yield Opened(reader.shape, matched, reading, ledger)


def _arranged(tables: list[Matched], ledger: ImportLog) -> tuple[list[Matched], list[Matched]]:
    """A site's own tables, with ids found and each patient's facts together; and the tables that were joined."""
    if any(reader.fits(tables) for reader in _PUBLISHED):
        if given := [key for key in (ID_COLUMN, JOIN) if key in ledger.answers.choices]:
            raise Refused(f"These files are in a standard format, which fixes their ids. Leave out {given[0]}.")
        return tables, []
    identified = with_patient_ids(tables, ledger)
    return joined([unfolded(with_carers(matched, ledger), ledger) for matched in identified], ledger)


@contextmanager
def _within_the_machine() -> Iterator[None]:
    try:
        yield
    except (MemoryError, duckdb.OutOfMemoryException, duckdb.IOException, OSError) as error:
        is_full = getattr(error, "errno", None) == errno.ENOSPC or "No space left" in str(error)
        if isinstance(error, duckdb.IOException | OSError) and not is_full:
            raise
        raise Refused(
            "The import ran out of memory, or of room on the workspace's disk. Nothing was stored. "
            "Free some space, or leave out the tables and columns that are not needed."
        ) from error


class NotRecords(Refused):
    """Files of another shape were to be added to dated records."""


def _extending(tables: Sequence[Matched]) -> Reader:
    if published := next((reader for reader in _PUBLISHED if reader.fits(tables)), None):
        return published
    if extends_records(tables):
        return RECORD_TABLES
    if LONG_TABLE.fits(tables):
        return LONG_TABLE
    raise NotRecords(
        "These files are not record tables, so they cannot be added to a dataset of dated records. "
        "Give them another name, or replace the dataset."
    )


def load_tables(paths: Sequence[Path], scratch: Path, ledger: ImportLog, most_rows: int | None) -> list[FileTable]:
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
            ledger.folders[table.name] = sheet.folder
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


def baseline_template() -> bytes:
    """A CSV file with three made-up patients, which imports with no questions."""
    return _TEMPLATE.encode()

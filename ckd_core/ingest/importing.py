"""Propose how to read some files, and import them into a dataset's folder."""

import errno
import hashlib
import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow.parquet as pq

from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.ingest.columns.matching import Matched, match_tables
from ckd_core.ingest.formats.fhir.reader import FHIR
from ckd_core.ingest.formats.meds import MEDS
from ckd_core.ingest.formats.mimic import MIMIC
from ckd_core.ingest.formats.omop import OMOP
from ckd_core.ingest.formats.synpuf import SYNPUF
from ckd_core.ingest.formats.synthea import SYNTHEA
from ckd_core.ingest.ledger import Column, Ledger
from ckd_core.ingest.loading import load_tables
from ckd_core.ingest.proposal import NO_ANSWERS, Answers, ColumnProposal, Proposal, Question
from ckd_core.ingest.readers.baseline.reader import BASELINE
from ckd_core.ingest.readers.discharges import DISCHARGES
from ckd_core.ingest.readers.long_table.reader import LONG_TABLE
from ckd_core.ingest.readers.reader import Reader, Reading
from ckd_core.ingest.readers.record_tables import RECORD_TABLES, extends_records
from ckd_core.ingest.report import (
    SET_ASIDE,
    ColumnReport,
    FileReport,
    ImportReport,
    set_aside_path,
    write_report,
)
from ckd_core.ingest.roles import IGNORE, ROLES
from ckd_core.progress import Progress, silent
from ckd_core.records.dataset import Dataset, Shape, connect

_PUBLISHED = (FHIR, OMOP, MEDS, MIMIC, SYNTHEA, SYNPUF)
READERS = (*_PUBLISHED, RECORD_TABLES, LONG_TABLE, DISCHARGES, BASELINE)
"""The first that fits reads the files; the last fits anything."""

_EXAMPLES = 3
_SAMPLE_ROWS = 1000
# A third of what DuckDB would take of this machine or container, within bounds.
_MEMORY_MB = "least(4000, greatest(2000, parse_formatted_bytes(current_setting('memory_limit')) // 3000000))"
# Each thread needs its share of the memory.
_MOST_THREADS = 8


@dataclass(frozen=True)
class _Opened:
    shape: Shape
    tables: list[Matched]
    reading: Reading
    ledger: Ledger

    @property
    def unused(self) -> list[Matched]:
        """The tables that were neither read nor stacked under one that was."""
        used = {matched.table.relation for matched in self.reading.tables}
        return [
            matched
            for matched in self.tables
            if matched.table.relation not in used
            and self.ledger.execute(f"SELECT 1 FROM {matched.table.relation} LIMIT 1")
        ]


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
            return _proposal(opened)
    with _opened(paths, answers, silent, earlier, scratch) as opened:
        return _proposal(opened)


def _proposal(opened: _Opened) -> Proposal:
    ledger = opened.ledger
    columns = [_proposed(matched, column, ledger) for matched in opened.reading.tables for column in matched.columns]
    listed = {column.header for column in columns}
    columns += [
        ColumnProposal(matched.table.name, c.header, IGNORE, _examples(c, ledger), "This table is not used.")
        for matched in opened.unused
        for c in matched.columns
        if c.header not in listed
    ]
    headers = sorted({tuple(sorted(matched.table.headers)) for matched in opened.tables})
    return Proposal(
        shape=opened.shape,
        signature=hashlib.sha256(json.dumps(headers).encode()).hexdigest(),
        columns=tuple(columns),
        questions=tuple(ledger.questions.values()),
        roles=dict(ROLES),
        outcome=opened.reading.outcome,
        problems=tuple(ledger.problems),
    )


def import_files(
    paths: Sequence[Path],
    answers: Answers,
    folder: Path,
    progress: Progress = silent,
    earlier: Dataset | None = None,
    scratch: Path | None = None,
) -> ImportReport:
    """Write the dataset and its report into `folder`, which exists and is empty. It includes any `earlier` records.

    Temporary files go in `scratch` or, without it, in `folder`.
    """
    with _opened(paths, answers, progress, earlier, scratch or folder) as opened:
        ledger = opened.ledger
        obstacles = [f"{problem} (--column ROLE=HEADER)" for problem in ledger.problems]
        obstacles += [_how_to_answer(q) for q in ledger.questions.values() if q.answer is None]
        if obstacles:
            raise Refused("\n".join(obstacles))
        progress(0.3, "Storing the tables")
        dataset = Dataset(folder)
        contents = opened.reading.write(dataset)
        dataset.write_contents(contents)
        _write_set_aside(dataset, ledger)
        report = _report(opened, contents.patients)
        write_report(dataset, report)
        progress(1, "Imported")
        return report


@contextmanager
def _opened(
    paths: Sequence[Path],
    answers: Answers,
    progress: Progress,
    earlier: Dataset | None,
    scratch: Path | None,
    most_rows: int | None = None,
) -> Iterator[_Opened]:
    with (
        _within_the_machine(),
        TemporaryDirectory(prefix="ckd-import-", dir=scratch) as temporary,
        connect() as connection,
    ):
        ledger = Ledger(connection, answers, progress, earlier)
        # What does not fit in memory would otherwise spill into the working directory.
        ledger.execute("SET temp_directory = ?", str(Path(temporary) / "spill"))
        ledger.execute(f"SET memory_limit = {_MEMORY_MB} || 'MB'")
        ledger.execute(f"SET threads = least(current_setting('threads'), {_MOST_THREADS})")
        # A checkpoint would spend seconds compressing tables that are about to be dropped.
        ledger.execute("SET checkpoint_threshold = '1TB'")
        progress(0, "Reading the files")
        tables = load_tables(paths, Path(temporary), ledger, most_rows)
        progress(0.15, "Checking the values")
        matched = match_tables(tables, ledger)
        reader = _extending(matched) if earlier else next(reader for reader in READERS if reader.fits(matched))
        yield _Opened(reader.shape, matched, reader.read(matched, ledger), ledger)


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


def _extending(tables: Sequence[Matched]) -> Reader:
    if published := next((reader for reader in _PUBLISHED if reader.fits(tables)), None):
        return published
    if extends_records(tables):
        return RECORD_TABLES
    if LONG_TABLE.fits(tables):
        return LONG_TABLE
    raise Refused(
        "These files are not record tables, so they cannot be added to a dataset of dated records. "
        "Give them another name, or replace the dataset."
    )


def _proposed(matched: Matched, column: Column, ledger: Ledger) -> ColumnProposal:
    note = " ".join(ledger.column_notes[column.place])
    return ColumnProposal(matched.table.name, column.header, column.role, _examples(column, ledger), note)


def _examples(column: Column, ledger: Ledger) -> tuple[str, ...]:
    return tuple(text[:60] for text in dict.fromkeys(ledger.sample(column)))[:_EXAMPLES]


def _how_to_answer(question: Question) -> str:
    ways = [f"--answer {shlex.quote(f'{question.key}={key}')} ({label})" for key, label in question.options.items()]
    return f"{question.text} Choose {' or '.join(ways)}."


def _write_set_aside(dataset: Dataset, ledger: Ledger) -> None:
    listed = ledger.connection.sql('SELECT * FROM set_aside ORDER BY file, line, "column"')
    with pq.ParquetWriter(set_aside_path(dataset), SET_ASIDE) as writer:
        for batch in listed.to_arrow_reader():
            writer.write_batch(batch.cast(SET_ASIDE))


def _report(opened: _Opened, patients: int) -> ImportReport:
    ledger = opened.ledger
    unused = [matched.table.name for matched in opened.unused]
    for name in unused:
        ledger.note(f"{name} ({counted(ledger.rows_read[name], 'row')}) was not used.")
    rows = " UNION ALL ".join(f"SELECT file FROM {matched.table.relation}" for matched in opened.reading.tables)
    kept = dict(ledger.execute(f"SELECT file, count(*) FROM ({rows}) GROUP BY file"))
    aside = dict(ledger.execute("""SELECT file, count(*) FROM set_aside WHERE "column" = '' GROUP BY file"""))
    left_out = {*unused, *ledger.ignored}
    files = tuple(
        FileReport(name, read, kept.get(name, 0), aside.get(name, 0))
        for name, read in ledger.rows_read.items()
        if name not in left_out
    )
    ((values_set_aside,),) = ledger.execute('SELECT count(*) FROM set_aside WHERE "column" <> ?', "")
    return ImportReport(
        files=files,
        rows_read=sum(file.rows_read for file in files),
        rows_kept=sum(file.rows_kept for file in files),
        rows_set_aside=sum(file.rows_set_aside for file in files),
        values_set_aside=values_set_aside,
        patients=patients,
        columns=tuple(
            ColumnReport(column.header, column.role, ROLES[column.role], missing)
            for matched in opened.reading.tables
            for column, missing in zip(matched.columns, _missing(matched, ledger), strict=True)
        ),
        notes=tuple(ledger.notes),
    )


def _missing(matched: Matched, ledger: Ledger) -> list[int]:
    counts = ", ".join(f"count(*) - count({column.field})" for column in matched.columns)
    (blanks,) = ledger.execute(f"SELECT {counts} FROM {matched.table.relation}")
    return [ledger.missing.get(column.place, count) for column, count in zip(matched.columns, blanks, strict=True)]

"""Read what is already stored by a site's codes, without its files."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ckd_core import disk
from ckd_core.ingest.cells import counted
from ckd_core.ingest.finishing.finish import finish
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.importing import open_ledger
from ckd_core.ingest.proposal import Answers, KeptAnswers
from ckd_core.ingest.report import read_report, set_aside_path, write_answers, write_report
from ckd_core.ingest.roles import DRUG_LIST
from ckd_core.ingest.site_codes.meanings import SiteCodes, SiteTerm, codes_in, drug_name
from ckd_core.progress import Progress
from ckd_core.records.dataset import RESTORES, Dataset, Shape, connect
from ckd_core.records.events import EVENTS, Kind, System

LISTED_DRUG = re.compile(r"[^;|\n,\s](?:[^;|\n,]|,\d)*")
"""One of the drugs in a cell."""
_AS_WRITTEN = ".as_written"
_NOTE = "Read again by the site's codes, with no new file. The other notes and the rows are those of the last import."
_UNUSABLE = "Of the site's own tests,"


def read_again(earlier: Dataset, kept: KeptAnswers, dataset: Dataset, scratch: Path, progress: Progress) -> None:
    """Fill an empty folder with `earlier`, as read by the codes in `kept`. Records gain an extract of no rows."""
    notes = [_NOTE]
    if earlier.contents.shape is Shape.RECORDS:
        with open_ledger(Answers(kept=kept), progress, earlier, scratch) as (ledger, _):
            dataset.write_contents(finish(Staging(ledger)).write(dataset))
            ((unusable,),) = ledger.execute(
                "SELECT count(*) FROM results WHERE (standard IS NULL OR standard NOT BETWEEN lowest AND highest) "
                "AND id IN (SELECT id FROM placed JOIN spellings USING (spelling) "
                "SEMI JOIN site_tests ON written = loinc AND named = test_name)"
            )
        if unusable:
            notes.append(f"{_UNUSABLE} {counted(unusable, 'result')} cannot be used: blank, unreadable or impossible.")
        shutil.copy(set_aside_path(earlier), set_aside_path(dataset))
    else:
        shutil.copytree(earlier.folder, dataset.folder, ignore=shutil.ignore_patterns(RESTORES), dirs_exist_ok=True)
        translate_table(dataset, codes_in(kept))
    report = read_report(earlier)

    def noted(said: tuple[str, ...]) -> tuple[str, ...]:
        return (*notes, *(each for each in said if not each.startswith((_NOTE, _UNUSABLE))))

    unquoted = None if report.unquoted_notes is None else noted(report.unquoted_notes)
    write_report(dataset, replace(report, notes=noted(report.notes), unquoted_notes=unquoted))
    write_answers(dataset, kept)


def translate_table(dataset: Dataset, codes: SiteCodes) -> None:
    """The diagnosis codes and lists of drugs of a baseline table or of discharges.

    These have no staged rows, so a file that changes is also kept as it was written, and is read from there next time.
    """
    for path, translate in ((dataset.events_path, _diagnoses), (dataset.baseline_path, _drug_lists)):
        if (as_written := path.with_suffix(_AS_WRITTEN)).exists():
            disk.move(as_written, path)
        if codes and path.exists() and (translated := translate(path, codes)) is not None:
            disk.move(path, as_written)
            pq.write_table(translated, path)


def _diagnoses(path: Path, codes: SiteCodes) -> pa.Table | None:
    with connect() as connection:
        connection.read_parquet(str(path), file_row_number=True).create_view("events")
        found = [
            {"system": system, "code": code, "standard": meaning.standards[0]}
            for system, code in connection.sql("SELECT DISTINCT system, code FROM events").fetchall()
            if (meaning := codes.get(SiteTerm.of(Kind.DIAGNOSIS, system, code, "")))
        ]
        if not found:
            return None
        connection.register("found", pa.Table.from_pylist(found))
        events = connection.sql(f"""
            SELECT events.* EXCLUDE (file_row_number)
                REPLACE (if(standard IS NULL, system, '{System.ICD10}') AS system, coalesce(standard, code) AS code)
            FROM events LEFT JOIN found USING (system, code) ORDER BY file_row_number""").to_arrow_table()
    return events.cast(pa.schema(map(EVENTS.field, events.column_names)))


def _drug_lists(path: Path, codes: SiteCodes) -> pa.Table | None:
    if DRUG_LIST not in pq.read_schema(path).names:
        return None
    table = pq.read_table(path)
    cells = table[DRUG_LIST].combine_chunks().dictionary_encode()
    texts = cells.dictionary.to_pylist()
    names = {
        item: drug_name(item.strip(), meaning)
        for item in {item for text in texts for item in LISTED_DRUG.findall(text)}
        if (meaning := codes.get(SiteTerm.of(Kind.MEDICATION, System.UNKNOWN, "", item)))
    }
    if not names:
        return None
    translated = pa.array([LISTED_DRUG.sub(lambda found: names.get(found[0], found[0]), text) for text in texts])
    return table.set_column(table.column_names.index(DRUG_LIST), DRUG_LIST, translated.take(cells.indices))

"""JSON files, streamed into the table `fhir_resources`, and shown as one table for each type of record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from ckd_core.errors import Refused
from ckd_core.ingest.cells import first_few
from ckd_core.ingest.files.sheets import Sheet
from ckd_core.ingest.files.tables import FileTable
from ckd_core.ingest.formats.fhir.bundles import Bundles
from ckd_core.ingest.formats.fhir.elements import every, number, text
from ckd_core.ingest.formats.fhir.resources import LOOKED_UP, RECORDS, ResourceRow, conditional_references
from ckd_core.ingest.formats.fhir.streaming import BundleEntry, read_entries
from ckd_core.ingest.ledger import LINE_BITS, ImportLog

_BATCH_ROWS = 10_000
_SAMPLED_FILES = 10
_NAMED = 12
_NO_RESOURCE = "with no resource"
_TEXT, _NUMBER, _DAY = pa.string(), pa.float64(), pa.date32()
_ITEM = pa.struct(
    {"system": _TEXT, "code": _TEXT, "name": _TEXT, "value": _NUMBER, "bound": pa.int8()}
    | {"typed": _TEXT, "unit": _TEXT, "abnormal": pa.bool_()}
)
_TYPES = {
    **dict.fromkeys(("id", "line", "source"), pa.int64()),
    **dict.fromkeys(("earliest", "latest", "ended"), _DAY),
    **dict.fromkeys(("version", "supply_days", "male"), _NUMBER),
    **dict.fromkeys(("withdrawn", "tentative", "deleted", "deceased"), pa.bool_()),
    "aliases": pa.list_(_TEXT),
    **dict.fromkeys(("items", "reasons"), pa.list_(_ITEM)),
    "links": pa.list_(pa.struct({"target": _TEXT, "rank": _NUMBER, "kind": _TEXT})),
}
_OWN_FIELDS = ("id", "file", "line", "source", "type", "own_id", "url", "aliases", "updated", "version")
_SCHEMA = pa.schema({name: _TYPES.get(name, _TEXT) for name in (*_OWN_FIELDS, *ResourceRow._fields)})

_DATED = {"subject": "subject", "date": "latest"}
_CODED = _DATED | {"encounter": "encounter", "code": "coalesce(items[1].code, items[1].name, drug)"}
SHOWN = {
    "Patient": {
        "id": "own_id",
        "birthDate": "earliest",
        "gender": "['female', 'male'][male::INT + 1]",
        "deceased": "ended",
    },
    "Encounter": _DATED | {"end": "ended", "class": "setting"},
    "Condition": _CODED,
    "Procedure": _CODED,
    "Observation": _CODED | {"value": "coalesce(items[1].typed, items[1].value::TEXT)", "unit": "items[1].unit"},
    "MedicationRequest": _CODED | {"supply": "supply_days"},
    "MedicationStatement": _CODED,
    "Coverage": {"beneficiary": "subject", "start": "earliest", "end": "ended"},
}
"""The columns that the user sees, each under a header such as `Condition.code`."""


@dataclass
class _Loader:
    ledger: ImportLog
    rows: list[tuple[object, ...]] = field(default_factory=list)
    read: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)
    not_fhir: list[str] = field(default_factory=list)
    bundles: Bundles = field(default_factory=Bundles)

    def load(self, source: int, name: str, path: Path, most_rows: int | None) -> None:
        account, is_fhir, seen = "", False, Counter[str]()
        self.bundles.begin_file(source, name)
        entries = map(self.bundles.take, read_entries(name, path, self.bundles.close))
        for count, entry in enumerate(entries, start=1):
            kind = text(entry.resource, "resourceType")
            if kind in RECORDS:
                account = account or self.ledger.add_file(name)
                self.ledger.rows_read[account] += 1
                self._add(source, account, kind, entry, RECORDS[kind](entry.resource))
            elif kind in LOOKED_UP:
                self._add(source, name, kind, entry, LOOKED_UP[kind](entry.resource))
            elif text(entry.request, "method") == "DELETE":
                seen["deletions of other types, or by a search"] += 1
                is_fhir = True
            else:
                seen[kind or _NO_RESOURCE] += 1
            is_fhir |= bool(kind)
            inside = (text(each, "resourceType") for each in every(entry.resource, "contained"))
            seen.update(f"contained {each}" for each in inside if each in RECORDS)
            if count == most_rows:
                self.bundles.end_sample()
                break
        if is_fhir:
            self.unread += seen
        elif seen:
            self.not_fhir.append(name)

    def _add(self, source: int, file: str, kind: str, entry: BundleEntry, row: ResourceRow) -> None:
        resource, url = entry.resource, text(entry.url)
        # A resource that is yet to be posted has no id but its entry's.
        own_id = text(resource, "id") or (url or f"{file}, {entry.number}").removeprefix("urn:uuid:")
        row_id = (len(self.ledger.rows_read) << LINE_BITS) + entry.number
        aliases = conditional_references(resource, kind)
        version = text(resource, "meta", "lastUpdated"), number(resource, "meta", "versionId")
        self.rows.append((row_id, file, entry.number, source, kind, own_id, url, aliases, *version, *row))
        self.read[kind] += 1
        if len(self.rows) >= _BATCH_ROWS:
            self.store()

    def store(self) -> None:
        if self.rows:
            batch = pa.RecordBatch.from_struct_array(pa.array(self.rows, pa.struct(_SCHEMA)))
            self.ledger.connection.from_arrow(pa.Table.from_batches([batch])).insert_into("fhir_resources")
            self.rows.clear()


def load_documents(documents: Sequence[Sheet], ledger: ImportLog, most_rows: int | None) -> list[FileTable]:
    """Call once the other files are loaded. `most_rows` takes the start of each file, until there is enough to show."""
    if not documents:
        return []
    ledger.create("fhir_resources", _SCHEMA.empty_table())
    loader, sampled = _Loader(ledger), False
    for source, sheet in enumerate(documents):
        records = sum(loader.read[kind] for kind in RECORDS)
        if most_rows and records >= _SAMPLED_FILES * most_rows:
            sampled = True
            break
        ledger.progress(0.4 * source / len(documents), "Reading the files")
        before = loader.read.total() + loader.unread.total()
        if sheet.json_path:
            loader.load(source, sheet.name, sheet.json_path, most_rows)
        sampled |= bool(most_rows and loader.read.total() + loader.unread.total() - before >= most_rows)
    loader.store()
    tables = [_shown(kind, ledger) for kind in RECORDS if loader.read[kind]]
    if most_rows and sampled:
        if not ledger.rows_read:
            ledger.execute("DROP TABLE fhir_resources")
            return load_documents(documents, ledger, None)
        # A proposal knows that it has only a sample by a file with just that many rows.
        ledger.rows_read[next(reversed(ledger.rows_read))] = most_rows
    if not ledger.rows_read:
        raise _nothing_to_read(loader, documents[0].name)
    loader.bundles.settle(ledger, sampled)
    _note_unread(loader, ledger)
    return tables


def _shown(kind: str, ledger: ImportLog) -> FileTable:
    shown, relation = SHOWN[kind], f"fhir_{kind.lower()}"
    cells = ", ".join(f"({sql})::TEXT AS c{at}" for at, sql in enumerate(shown.values()))
    ledger.execute(
        f"CREATE TABLE {relation} AS SELECT id, file, line, {len(shown)} AS cells, {cells} "
        f"FROM fhir_resources WHERE type = '{kind}'"
    )
    return FileTable(f"FHIR {kind}", relation, tuple(f"{kind}.{name}" for name in shown), len(shown))


def _note_unread(loader: _Loader, ledger: ImportLog) -> None:
    if loader.unread:
        counts = [f"{kind[:40]} ({count:,})" for kind, count in loader.unread.most_common()]
        ledger.note(f"FHIR entries of other types were not read: {first_few(counts, _NAMED)}.")
    if loader.not_fhir:
        ledger.note(f"Ignored, as JSON that is not FHIR: {first_few(loader.not_fhir, _NAMED)}.")


def _nothing_to_read(loader: _Loader, first: str) -> Refused:
    if loader.not_fhir and not loader.read and not loader.unread:
        return Refused(
            f"{loader.not_fhir[0]} is JSON, but not FHIR: nothing in it has a resourceType. "
            "Give FHIR R4 bundles or NDJSON, or save the table as CSV."
        )
    return Refused(f"{first} holds no FHIR resource that can be read. Export these types: {', '.join(RECORDS)}.")

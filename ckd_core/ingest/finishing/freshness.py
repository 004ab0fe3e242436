"""How fresh each file is, by the data's own dates, so that the order in which extracts are loaded does not matter."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import pyarrow as pa

from ckd_core.ingest.extracts import ChainLink, StagedFile
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.finishing.volume import are_shifted, measure_volume
from ckd_core.ingest.ledger import LINE_BITS, ImportLog
from ckd_core.records.events import Kind

_CONTACTS = {Kind.DIAGNOSIS, Kind.PROCEDURE, Kind.ENCOUNTER}


@dataclass(frozen=True)
class DatedFiles:
    files: tuple[StagedFile, ...]
    last_date: date | None
    own_calendars: bool


@dataclass(frozen=True)
class _Rows:
    """What some files hold."""

    days: Counter[date]
    kinds: set[str]
    has_patients: bool

    @property
    def last_date(self) -> date | None:
        """Without strays, or dates that have yet to come."""
        tomorrow = date.today() + timedelta(1)
        days = {day: count for day, count in self.days.items() if day <= tomorrow} or self.days
        return measure_volume(dict(days)).last_date if days else None

    @property
    def shows_its_date(self) -> bool:
        """A table of drugs or visits alone may correct records of any age, and so counts as the newest."""
        return Kind.LAB in self.kinds or (self.has_patients and bool(self.kinds & _CONTACTS))


def date_files(staging: Staging, chain: Sequence[ChainLink]) -> DatedFiles:
    """A folder with both patients and records is dated by its own, and any other file by the whole extract's.

    Call before earlier events are carried in.
    """
    ledger, offset = staging.ledger, files_before(chain)
    counts = ledger.execute(
        f"SELECT id >> {LINE_BITS}, kind::TEXT, date, listed, count(*) FROM staged_events "
        "WHERE kind NOT IN ('enrollment', 'summary') GROUP BY ALL"
    )
    listing = {source for (source,) in ledger.execute(f"SELECT DISTINCT id >> {LINE_BITS} FROM staged_patients")}
    names = dict(enumerate(ledger.rows_read, start=1))

    def rows_of(sources: set[int]) -> _Rows:
        rows = _Rows(Counter(), set(), bool(sources & listing))
        for source, kind, day, _, count in counts:
            if source in sources and day:
                rows.days[day] += count
                rows.kinds.add(kind)
        return rows

    whole, earlier = rows_of(set(names)), ledger.earlier
    own_calendars = staging.own_calendars or (earlier.contents.own_calendars if earlier else are_shifted(whole.days))
    day = last_date = whole.last_date
    if not whole.shows_its_date:
        day = max(filter(None, [day, *(file.day for link in chain for file in link.stored.files)]), default=None)
    batches = dict.fromkeys(names, (0, day))
    for sources in _by_folder(names, ledger.folders):
        if sources & listing and len(sources) < len(names) and (rows := rows_of(sources)).shows_its_date:
            batches |= dict.fromkeys(sources, (min(sources), rows.last_date))
    lists = {source for source, _, _, listed, _ in counts if listed}
    files = [StagedFile(offset + at, name, *batches[at], at in lists) for at, name in names.items()]
    return DatedFiles(tuple(replace(f, day=None) if own_calendars else f for f in files), last_date, own_calendars)


def _by_folder(names: Mapping[int, str], folders: Mapping[str, str]) -> list[set[int]]:
    grouped = defaultdict(set)
    for source, name in names.items():
        grouped[folders.get(name)].add(source)
    return list(grouped.values())


def files_before(chain: Sequence[ChainLink]) -> int:
    """What is taken from a stored file's number while it is worked on, so that new files count from 1."""
    return max((file.source for link in chain for file in link.stored.files), default=0)


def list_files(chain: Sequence[ChainLink], own: Sequence[StagedFile], ledger: ImportLog) -> None:
    """Make `files`. Each `freshness` is a rank: by day, and on one day by the order of loading.

    `file` is its name in this import's report, and `label` that in the stored events, which never changes. Macros such
    as `freshness_of(source)` read it without a join, which DuckDB plans badly beside others.
    """
    files = [(number, file) for number, link in enumerate(chain, start=1) for file in link.stored.files]
    files += [(len(chain) + 1, file) for file in own]
    files.sort(key=lambda each: (each[1].day or date.min, each[0], each[1].batch, each[1].source))
    offset, rows = files_before(chain), list[tuple[Any, ...]]()
    batches: dict[tuple[int, int], int] = {}
    for rank, (number, file) in enumerate(files):
        placed = f"{file.name} (extract {number})"
        names = file.name if number > len(chain) else placed, placed if number > 1 else file.name
        batch = batches.setdefault((number, file.batch), rank)
        rows.append((file.source - offset, *names, number, rank, batch, file.day, file.lists_drugs))
    ranks = dict.fromkeys(("extract", "freshness", "batch_freshness"), pa.int32())
    texts = dict.fromkeys(("file", "label"), pa.string())
    ledger.tabulate("files", rows, source=pa.int64(), **texts, **ranks, day=pa.date32(), lists_drugs=pa.bool_())
    for column in (*ranks, "day"):
        ledger.execute(f"""
            SET VARIABLE {column}s = (SELECT list({column} ORDER BY source) FROM files);
            CREATE MACRO {column}_of(source) AS getvariable('{column}s')[source - {min(row[0] for row in rows)} + 1]
        """)

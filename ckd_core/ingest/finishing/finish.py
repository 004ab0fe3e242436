"""Finish what a reader has staged, whatever the format that it came in."""

from collections.abc import Callable, Sequence

import numpy as np

from ckd_core.errors import Refused
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.finishing import carrying, people, timeline
from ckd_core.ingest.finishing.courses import settle_courses
from ckd_core.ingest.finishing.measurements import settle_labs, write_measurements
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.finishing.terms import settle_terms, write_terms
from ckd_core.ingest.finishing.volume import are_shifted, measure_volume, volume_notes, without_calendar
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.readers.reader import Reader, Reading
from ckd_core.records.dataset import Contents, Dataset, Shape
from ckd_core.records.events import Kind
from ckd_core.records.identity import write_identities


def records_reader(
    fits: Callable[[Sequence[Matched]], bool], stage: Callable[[Sequence[Matched], Staging], None]
) -> Reader:
    """The reader of a layout of dated records, which has only to stage its tables."""

    def read(tables: Sequence[Matched], ledger: ImportLog) -> Reading:
        staging = Staging(ledger)
        stage(tables, staging)
        return finish(staging)

    return Reader(Shape.RECORDS, fits, read)


def finish(staging: Staging) -> Reading:
    """Ask what the staged rows leave open. The reading's `write` stores them."""
    ledger = staging.ledger
    has_diagnoses = staging.count(Kind.DIAGNOSIS) > 0
    carrying.carry_in(staging)
    settle_labs(ledger)
    extras = people.read_extras(staging)

    def write(dataset: Dataset) -> Contents:
        patients = people.merge_patients(staging)
        carrying.store_staged(dataset, staging)
        ledger.progress(0.38, "Placing the events in each patient's life")
        timeline.place_events(ledger)
        terms = settle_terms(ledger)
        ledger.progress(0.5, "Looking for repeats")
        timeline.keep_events(ledger)
        carrying.store_unkept(dataset, ledger)
        _set_aside_rows(staging.tables, ledger)
        timeline.merge_spans(ledger)
        ledger.execute("CREATE TABLE tally AS SELECT settled, date, listed, count(*) AS count FROM merged GROUP BY ALL")
        write_terms(dataset, terms, dict(ledger.execute("SELECT settled, sum(count) FROM tally GROUP BY 1")), ledger)
        days = ledger.execute(
            "SELECT date, sum(count) FROM tally JOIN terms USING (settled) "
            "WHERE kind NOT IN ('enrollment', 'summary') AND listed IS NULL GROUP BY 1"
        )
        if not days:
            raise _nothing_left(ledger)
        carried = ledger.earlier is not None and ledger.earlier.contents.own_calendars
        own_calendars = staging.own_calendars or carried or are_shifted(dict(days))
        volume = (without_calendar if own_calendars else measure_volume)(dict(days))
        ledger.notes[:0] = volume_notes(volume)
        timeline.find_last_days(None if own_calendars else volume.last_date, ledger)
        settle_courses(terms, ledger)
        ledger.progress(0.7, "Storing the events")
        timeline.write_events(dataset, ledger)
        ledger.progress(0.9, "Storing the lab results")
        kinds = dict(ledger.execute("SELECT kind, sum(events) FROM terms GROUP BY 1 ORDER BY 1"))
        extra_columns = people.write_patients(dataset, staging, extras)
        write_identities(dataset, np.ones(patients, dtype=bool))
        return Contents(
            Shape.RECORDS,
            patients,
            diagnoses=kinds.get(Kind.DIAGNOSIS, 0),
            extra_columns=extra_columns,
            kinds=kinds,
            measures=write_measurements(dataset, ledger),
            first_date=volume.first_date,
            last_date=volume.last_date,
            complete_through=volume.complete_through,
            monthly=volume.monthly,
            own_calendars=own_calendars,
            egfrs_averaged=False,
            unrecorded=_unrecorded(staging, has_diagnoses),
        )

    return Reading((*staging.tables, *staging.lookups), write)


def _unrecorded(staging: Staging, has_diagnoses: bool) -> tuple[str, ...]:
    """The conditions that no extract had a place for. One of drugs or results alone has none for any."""
    if not staging.ledger.earlier:
        return staging.unrecorded
    earlier = staging.ledger.earlier.contents.unrecorded
    return tuple(n for n in staging.unrecorded if n in earlier) if staging.unrecorded or has_diagnoses else earlier


def _set_aside_rows(tables: Sequence[Matched], ledger: ImportLog) -> None:
    """Take out of its table each row of which nothing was kept."""
    rows = " UNION ALL ".join(f"SELECT id FROM {matched.table.relation}" for matched in tables)
    ledger.execute(f"""
        -- With a bit for each row, the join fits in memory.
        CREATE TABLE kept_bits AS
        SELECT id >> 5 AS word, bit_or(1::BIGINT << (id & 31)) AS bits FROM (
            SELECT id FROM kept UNION ALL SELECT original FROM patient_firsts UNION ALL SELECT id FROM staged_drugs
        ) GROUP BY word;

        CREATE TABLE unkept AS
        SELECT id, coalesce(min(reason), 'Has no code or name') AS reason,
            coalesce(arg_min(is_repeat, dropped.reason), false) AS is_repeat FROM (
            SELECT id FROM ({rows}) LEFT JOIN kept_bits ON word = id >> 5 WHERE (coalesce(bits, 0) >> (id & 31)) & 1 = 0
        ) LEFT JOIN dropped USING (id) GROUP BY id
    """)
    for matched in tables:
        ledger.set_aside_rows(matched.table.relation, "FROM unkept", matched.first("patient_id", "code"))
    timeline.note_dropped(ledger)


def _nothing_left(ledger: ImportLog) -> Refused:
    reasons = ledger.execute(
        "SELECT reason FROM placed WHERE reason NOT NULL GROUP BY 1 ORDER BY count(*) DESC LIMIT 1"
    )
    if not reasons:
        return Refused("The files hold no diagnosis, procedure, medication, lab or encounter. Export them again.")
    return Refused(
        f"No diagnosis, procedure, medication, lab or encounter can be used. The commonest reason: {reasons[0][0]}. "
        "Check the dates, and that every table has the same patient ids, with any leading zeros."
    )

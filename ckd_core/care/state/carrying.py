"""After an extract, work out again only the patients whose state can have changed. For the rest, days have passed."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.care.state.on_record import STANDS_FOR, have_left, outline
from ckd_core.care.state.patients import facts_of, with_names
from ckd_core.clinical.egfr import EgfrEquations
from ckd_core.cohorts.snapshot import ages
from ckd_core.cohorts.source import PARTS_AT_ONCE, Source, day_number
from ckd_core.cohorts.tallies import load_cohort
from ckd_core.statistics.arrays import BoolArray, IntArray

MOST_REDONE = 0.25
"""Past this share of the patients, it is as quick to work out everyone, and takes less memory."""


def are_read_alike(now: Source, before: Source) -> bool:
    """Whether a patient with the same records in two versions has the same state in both, on any day."""
    new, old = (each.terms.drop(columns=["term", "events"]) for each in (now, before))
    terms_kept = len(old.merge(new)) >= len(old)
    return terms_kept and not now.contents.own_calendars and outline(now) == outline(before)


def carried_state(
    source: Source,
    day: date,
    equations: EgfrEquations,
    until: date | None,
    earlier: pa.Table,
    earlier_day: date,
    earlier_rows: IntArray,
) -> pa.Table | None:
    """The same table as `state_of_records`, updated from an earlier one; None if starting afresh is as quick.

    `earlier` is the state of a version that is read alike, and `earlier_rows` each patient's row in it, or −1 if their
    records differ.
    """
    passed = (day - earlier_day).days
    redone = np.flatnonzero((earlier_rows < 0) | _moved_by_time(source, day, earlier, earlier_day, earlier_rows))
    if passed < 0 or len(redone) > MOST_REDONE * len(earlier_rows):
        return None
    with source.among(redone) as few:
        fresh = facts_of(few, redone, day, equations, until)
    rows = earlier_rows.copy()
    rows[redone] = len(earlier) + np.arange(len(redone))

    def column(name: str) -> pa.Array:
        # Only the visits to a kidney clinic can be absent, where nobody had one.
        old = earlier[name] if name in earlier.column_names else np.full(len(earlier), np.inf, dtype=np.float32)
        if name == "index_date":
            old = np.full(len(earlier), day, dtype="datetime64[ns]")
        elif name.endswith("_days") or name == STANDS_FOR:
            old = pc.add(old, pa.scalar(-passed if name == STANDS_FOR else passed, pa.float32()))
        both = pa.concat_tables([pa.table({name: old}), fresh.select([name])], promote_options="default")[name]
        taken = pa.concat_arrays(both.chunks).take(rows)
        return pa.nulls(len(taken)) if taken.type == pa.string() and taken.null_count == len(taken) else taken

    with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
        return with_names(source, dict(zip(fresh.column_names, pool.map(column, fresh.column_names), strict=True)))


def _moved_by_time(source: Source, day: date, earlier: pa.Table, earlier_day: date, rows: IntArray) -> BoolArray:
    """Who has had a birthday, has left, has a record that no longer counts, or one that lay ahead then."""
    today = np.full(len(rows), float(day_number(day)))
    age = ages(source.lives["born"].to_numpy(), today)
    moved = ~np.isnan(age) & (age != np.asarray(earlier["age"])[rows])
    if STANDS_FOR in earlier.column_names:
        moved |= np.asarray(earlier[STANDS_FOR])[rows] <= (day - earlier_day).days
    if "left" in earlier.column_names:
        load_cohort(source, np.arange(len(rows)), today)
        moved |= have_left(source, len(rows)) != np.asarray(earlier["left"])[rows]
    ahead = source.query(f"""
        SELECT person FROM events WHERE date > DATE '{earlier_day}'
        UNION SELECT person FROM events WHERE kind = 'procedure' AND end_date > DATE '{earlier_day}'""")
    moved[ahead["person"]] = True
    return np.asarray(moved)

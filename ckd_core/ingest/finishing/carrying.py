"""Carry a version's staged rows into the next, so that adding an extract gives what importing all files would.

The stored events cannot serve: they have lost bounds, spellings and the drug table. Carried rows get ids below the
new files', so wherever a later file wins, the new extract does.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from ckd_core.ingest.cells import counted
from ckd_core.ingest.finishing.staging import Staging
from ckd_core.ingest.ledger import GROUPED_REASON, LINE_BITS, ImportLog
from ckd_core.records.dataset import Dataset
from ckd_core.records.events import PATIENTS

_CARRIED = f"id < {1 << LINE_BITS}"


@dataclass(frozen=True)
class _Carried:
    extract: int
    files: dict[int, str]
    extra_fields: dict[str, str]
    unit_answers: dict[str, str]


_ABOUT = TypeAdapter(_Carried)


def carry_in(staging: Staging) -> None:
    ledger = staging.ledger
    if ledger.earlier is None:
        return
    about = _about(ledger.earlier)
    shift = max(about.files)
    for source, file in about.files.items():
        name = f"{file} (extract {about.extract})" if source > 0 else file
        ledger.execute("INSERT INTO files VALUES (?, ?)", source - shift, name)
    ledger.answers = replace(ledger.answers, choices=about.unit_answers | ledger.answers.choices)
    extras = [f"{field} AS {staging.extra_field(header)}" for header, field in about.extra_fields.items()]
    moved = f"id - {shift << LINE_BITS} AS id"
    people, events, unkept, drugs = (_path(ledger.earlier, name) for name in ("people", "events", "unkept", "drugs"))
    fields = ", ".join([moved, "patient", *PATIENTS.names[2:], *extras])
    ledger.execute(f"INSERT INTO staged_patients BY NAME SELECT {fields} FROM read_parquet(?)", people)
    ledger.execute(
        f"INSERT INTO staged_events BY NAME SELECT * REPLACE ({moved}) "
        "FROM read_parquet(?) AS events ANTI JOIN read_parquet(?) AS unkept USING (id)",
        events,
        unkept,
    )
    ledger.execute(
        f"INSERT INTO staged_drugs BY NAME SELECT * REPLACE ({moved}) FROM read_parquet(?) "
        "ANTI JOIN staged_drugs USING (code)",
        drugs,
    )
    if Path(sources := _path(ledger.earlier, "sources")).exists():
        ledger.execute(f"INSERT INTO staged_sources SELECT {moved}, source, false FROM read_parquet(?)", sources)
        _replace_resent(ledger)
    _give_way(ledger)
    _carry_drug_list(staging, ledger.earlier)


def _carry_drug_list(staging: Staging, earlier: Dataset) -> None:
    """Until another replaces it, a list keeps the day of its own extract, so that a later stop ends a drug on it."""
    ledger, listed = staging.ledger, f"{_CARRIED} AND listed"
    if staging.has_drug_list:
        ((count,),) = ledger.execute(f"DELETE FROM staged_events WHERE {listed}")
        if count:
            ledger.note(f"This list of current drugs replaces the earlier one, of {counted(count, 'row')}.")
    elif not earlier.contents.own_calendars:
        ledger.execute(f"UPDATE staged_events SET date = ? WHERE {listed} AND date IS NULL", earlier.contents.last_date)


def _replace_resent(ledger: ImportLog) -> None:
    """A result that comes again may have been corrected, and any record withdrawn."""
    replaced = f"staged_sources WHERE {_CARRIED} AND source IN (SELECT source FROM staged_sources WHERE replaces)"
    ledger.execute(f"DELETE FROM staged_events WHERE id IN (SELECT id FROM {replaced})")
    ((count,),) = ledger.execute(f"DELETE FROM {replaced}")
    if count:
        ledger.note(f"This extract sends again, corrects or withdraws {counted(count, 'record')} of earlier ones.")


def _give_way(ledger: ImportLog) -> None:
    """The new extract corrects a birth date or sex, and takes over an enrolment from where it first overlaps it."""
    for field in ("birth_date", "male"):
        ledger.execute(f"""
            UPDATE staged_patients AS carried SET {field} = NULL WHERE {_CARRIED} AND EXISTS (
                FROM staged_patients WHERE NOT {_CARRIED} AND patient = carried.patient AND {field} <> carried.{field}
            )""")
    ledger.execute(f"""
        CREATE TABLE overtaken AS
        WITH spans AS (
            SELECT id, patient, date, coalesce(end_date, DATE '9999-01-01') AS until
            FROM staged_events WHERE kind = 'enrollment' AND until >= date
        )
        SELECT carried.id, min(later.date) AS since
        FROM (FROM spans WHERE {_CARRIED}) AS carried JOIN (FROM spans WHERE NOT {_CARRIED}) AS later USING (patient)
        WHERE later.date <= carried.until AND later.until >= carried.date GROUP BY 1;

        UPDATE staged_events SET end_date = since - 1 FROM overtaken
        WHERE staged_events.id = overtaken.id AND kind = 'enrollment';
        DELETE FROM staged_events WHERE {_CARRIED} AND kind = 'enrollment' AND end_date < date
    """)


def store_staged(dataset: Dataset, staging: Staging) -> None:
    """Call once `people` is made, and before the staged events are placed."""
    ledger = staging.ledger
    (dataset.folder / "staged").mkdir()
    for name, table in (("people", "people"), ("events", "staged_events"), ("drugs", "staged_drugs")):
        ledger.connection.table(table).write_parquet(_path(dataset, name))
    ledger.connection.sql("FROM staged_sources SEMI JOIN staged_events USING (id)").write_parquet(
        _path(dataset, "sources")
    )
    about = _Carried(
        _about(ledger.earlier).extract + 1 if ledger.earlier else 1,
        dict(ledger.execute("SELECT source, file FROM files")),
        staging.extra_fields,
        {key: asked.answer for key, asked in ledger.questions.items() if asked.answer and key.endswith("_unit")},
    )
    Path(_path(dataset, "about.json")).write_bytes(_ABOUT.dump_json(about))


def store_unkept(dataset: Dataset, ledger: ImportLog) -> None:
    """Call once `kept` is made. What was set aside is not carried, and what was carried is not lost unreported."""
    ledger.execute("""
        CREATE TABLE not_carried AS SELECT id, min(reason) AS reason, arg_min(is_repeat, dropped.reason) AS is_repeat
        FROM dropped SEMI JOIN placed USING (id) ANTI JOIN kept USING (id) GROUP BY id
    """)
    ledger.connection.sql("SELECT id FROM not_carried").write_parquet(_path(dataset, "unkept"))
    if ledger.earlier:
        ledger.note(
            f"Added to the earlier version's records of {counted(ledger.earlier.contents.patients, 'patient')}."
        )
        for reason, count in ledger.execute(
            f"SELECT {GROUPED_REASON}, count(*) FROM not_carried WHERE {_CARRIED} GROUP BY 1 ORDER BY 1"
        ):
            ledger.note(f"Left out {counted(count, 'row')} of earlier extracts: {reason[0].lower()}{reason[1:]}.")


def _about(dataset: Dataset) -> _Carried:
    return _ABOUT.validate_json(Path(_path(dataset, "about.json")).read_bytes())


def _path(dataset: Dataset, name: str) -> str:
    # With no suffix, these Parquet files stay out of a model's data digest: their row order is not fixed.
    return str(dataset.folder / "staged" / name)

"""The reader for a baseline table: one row per patient, with or without outcomes and diagnosis codes."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted, is_missing
from ckd_core.ingest.columns.headers import looks_like_future
from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.readers import diagnoses
from ckd_core.ingest.readers.baseline import baseline_codes, measurements, outcomes
from ckd_core.ingest.readers.baseline.outcomes import add_modalities
from ckd_core.ingest.readers.baseline.patient_rows import Patients, one_row_at_worst, one_row_each, set_aside_conflicts
from ckd_core.ingest.readers.names import with_whole_name
from ckd_core.ingest.readers.reader import Reader, Reading, pick_table
from ckd_core.ingest.roles import (
    CARE_FLAGS,
    CODE_ROLES,
    DRUG_LIST,
    EXTRA,
    KIDNEY_TESTS,
    RECORD_ROLES,
    ROLES,
    TEXT_ROLES,
    VARIABLE_ROLES,
    family,
)
from ckd_core.ingest.values.categories import read_dipstick, read_flag, read_sex, read_smoking
from ckd_core.ingest.values.units import stored_name
from ckd_core.records.baseline import EXTRA_PREFIX, KIDNEY_FAILURE, VARIABLES
from ckd_core.records.dataset import Contents, Dataset, ExtraColumn, Shape
from ckd_core.records.identity import write_identities

_FLAGS = [name for name, variable in VARIABLES.items() if variable.yes_no and name != "male"] + [*CARE_FLAGS]
_KRT_KINDS = ("dialysis", "transplant")
_TYPED = {"egfr": "egfr_typed", "acr_mg_g": "acr_typed"}


def is_patient_table(matched: Matched) -> bool:
    """Discharge records have an age and a sex too, and often an outcome of the stay."""
    if not matched.first("code"):
        return any(column.role in (*VARIABLE_ROLES, "event") for column in matched.columns)
    has_outcome = any(c.chosen or "status" not in c.header.lower() for c in matched.all("event"))
    return bool(matched.first(*KIDNEY_TESTS) or (has_outcome and not matched.first("encounter_id")))


def _read(tables: Sequence[Matched], ledger: ImportLog) -> Reading:
    candidates = [table for table in tables if is_patient_table(table)] or tables[:1]
    matched = pick_table(candidates, "table", "the patients", ledger)
    if ledger.ignored and matched.first("birth_date") and not matched.first(*KIDNEY_TESTS, "event"):
        # These are the patients of some records whose export failed.
        raise Refused(f"{min(ledger.ignored)} has a header but no rows. Export the table again, with its rows.")
    matched = with_whole_name(outcomes.without_idle_outcomes(matched, ledger), ledger)
    matched = matched.with_role(matched.all(*RECORD_ROLES), EXTRA)
    if not matched.first("code"):
        matched = matched.with_role(matched.all(*CODE_ROLES), EXTRA)
    rows = one_row_each(matched, ledger)
    outcome = outcomes.outcome_name(matched, ledger)
    index_dates = rows.dates("index_date")
    table = _patient_table(rows, outcome, index_dates)
    table, extras = _with_extras(table, rows)
    _check_usable(table, rows)
    table = _one_row_each(table, rows, outcome)
    patients = replace(rows, ids=rows.ids[table.index], real_id=rows.real_id[table.index])
    index_dates = index_dates[table.index]

    used = [matched]
    code_parts = [baseline_codes.own_codes(patients, index_dates)] if matched.first("code") else []
    if code_tables := [other for other in tables if other.first("code") and not is_patient_table(other)]:
        used.append(diagnoses.only_code_roles(pick_table(code_tables, "codes_table", "the diagnoses", ledger)))
        code_parts += filter(None, [baseline_codes.joined_codes(used[1], patients, index_dates)])

    def write(dataset: Dataset) -> Contents:
        pq.write_table(_typed(table), dataset.baseline_path)
        count = 0
        if code_parts:
            # Each patient's codes are one record. The day stays only until it has settled the ICD version.
            records = f"SELECT * REPLACE (patient AS record) FROM ({' UNION ALL BY NAME '.join(code_parts)})"
            count = diagnoses.write_events(records, dataset.events_path, ledger, dated=False)
            ledger.note(f"Read {counted(count, 'diagnosis code')}, as known at baseline.")
        set_aside_conflicts(rows)
        write_identities(dataset, patients.real_id.to_numpy())
        return Contents(Shape.BASELINE, len(table), count, outcome, extras)

    return Reading(tuple(used), write, outcome)


def _patient_table(patients: Patients, outcome: str | None, index_dates: pd.Series) -> pd.DataFrame:
    table = pd.DataFrame({"patient_id": patients.ids})
    _add_characteristics(table, patients)
    if outcome:
        table = table.join(outcomes.read_outcomes(patients, index_dates))
        patients.ledger.note(f'The outcome is named "{outcome}".')
    elif (deaths := outcomes.read_deaths(patients)) is not None:
        table["death"] = deaths
    if not outcome:
        add_modalities(table, patients)
    if "prevalent" in table and (prevalent := table.pop("prevalent")).any() and outcome == KIDNEY_FAILURE:
        table["on_krt"] = table.get("on_krt", prevalent.astype(float)).mask(prevalent, 1)
    measurements.add_age(table, patients, index_dates)
    measurements.add_egfr(table, patients.ledger)
    measurements.add_acr(table, patients.ledger)
    return table


def _one_row_each(table: pd.DataFrame, patients: Patients, outcome: str | None) -> pd.DataFrame:
    """With the reason that a patient cannot be scored."""
    table, ledger = one_row_at_worst(table), patients.ledger
    conflicts = patients.conflicts[table.index]
    if count := conflicts.count():
        ledger.note(
            f"{counted(count, 'patient')} with conflicting rows cannot be scored. What the rows agree on is kept, "
            "and the care rules use the worse of their results."
        )
    unusable = conflicts.where(conflicts.notna(), patients.unusable)
    if "death" in table and not outcome and (died := table["death"].eq(1)).any():
        ledger.note(f"The table gives a death for {counted(died.sum(), 'patient')}: not listed, and not scored.")
        unusable = unusable.mask(died, "Has died")
    if unusable.notna().any():
        table["unusable_reason"] = unusable
    return table


def _add_characteristics(table: pd.DataFrame, patients: Patients) -> None:
    ledger = patients.ledger
    for column in patients.matched.oldest_first(patients.matched.columns):
        role, stored = column.role, stored_name(column.role)
        if role in (*TEXT_ROLES, DRUG_LIST):
            texts = patients.texts(column)
            # Na and Null are names too.
            known = [text for text in ledger.texts(column) if role == "name" or not is_missing(text)]
            table[role] = patients.counted(column, texts.where(texts.isin(known), None))
        elif role in ("egfr_date", "acr_date"):
            table[role] = patients.dates(role)
        elif role == EXTRA or not ledger.has_values(column):
            continue
        elif family(role) == "sex":
            table["male"] = patients.counted(column, patients.decoded(column, read_sex(column, ledger)))
        elif role == "dipstick":
            table[role] = patients.counted(column, patients.decoded(column, read_dipstick(column, ledger)))
        elif role == "smoking":
            table[role] = patients.counted(column, patients.decoded(column, read_smoking(column, ledger)))
        elif role in _FLAGS:
            flags = patients.counted(column, patients.flags(column, read_flag(column, ledger)))
            table[role] = outcomes.any_of([table[role], flags]) if role in table else flags
            if role == "on_krt" and len(named := [k for k in _KRT_KINDS if k in column.header.lower()]) == 1:
                table[named[0]] = flags
        elif stored in VARIABLES:
            measured = measurements.read_measurement(patients, column)
            unfilled = table.get(stored, patients.blank()).isna()
            table.loc[unfilled, stored] = measured["value"]
            if stored == "acr_mg_g":
                table.loc[unfilled & measured["value"].notna(), "acr_unit"] = measured["unit"]
            if stored in _TYPED and measured["typed"][unfilled].notna().any():
                earlier = table.get(_TYPED[stored])
                table[_TYPED[stored]] = measured["typed"].where(unfilled, earlier)


def _with_extras(table: pd.DataFrame, patients: Patients) -> tuple[pd.DataFrame, tuple[ExtraColumn, ...]]:
    extras, values = [], {}
    for column in patients.matched.all(EXTRA):
        if not patients.ledger.has_values(column):
            continue
        extras.append(ExtraColumn(column.header, looks_like_future(column.header)))
        values[EXTRA_PREFIX + column.header] = measurements.read_extra(patients, column)
        if extras[-1].looks_like_future:
            patients.ledger.note("Looks like the future or the outcome, so it is no fair predictor.", column)
    return pd.concat([table, pd.DataFrame(values, table.index)], axis=1), tuple(extras)


def _check_usable(table: pd.DataFrame, patients: Patients) -> None:
    """A column that is mostly unreadable has the wrong role or unit, and would quietly empty the model."""
    ledger = patients.ledger
    unusable = patients.conflicts.where(patients.conflicts.notna(), patients.unusable)
    if unusable.notna().all():
        ledger.problems.append(
            f"No row of {patients.matched.table.name} can be used. {unusable.iloc[0]}. "
            "Correct the file, or check which column has the role patient_id."
        )
    elif not table.filter([*VARIABLES, "event"]).notna().any(axis=None):
        ledger.problems.append(
            f"{patients.matched.table.name} has nothing that can be used: no age, sex, eGFR, creatinine, "
            "ACR, PCR, dipstick, other known test or condition, outcome or diagnosis code. "
            "Give its columns their roles."
        )
    for column in patients.matched.columns:
        if column.role == EXTRA or column.place not in ledger.missing:
            continue
        ((count, file, line, reason),) = ledger.execute(
            'SELECT count(*), arg_min(file, line), min(line), arg_min(reason, line) FROM set_aside WHERE "column" = ?',
            column.header,
        )
        usable = len(table) - ledger.missing[column.place]
        awaited = any(q.answer is None and q.header == column.header for q in ledger.questions.values())
        if count >= 3 and count > usable and not awaited:
            ledger.problems.append(
                f'Column "{column.header}" does not read as {ROLES[column.role]}: {counted(count, "value")} '
                f"cannot be used, the first on line {line} of {file} ({reason[0].lower()}{reason[1:]}). "
                "Give it another role or unit."
            )


def _typed(table: pd.DataFrame) -> pa.Table:
    kinds = {"f": pa.float64(), "M": pa.date32(), "O": pa.string()}
    return pa.table(
        {name: pa.array(values, from_pandas=True).cast(kinds[values.dtype.kind]) for name, values in table.items()}
    )


BASELINE = Reader(Shape.BASELINE, lambda tables: True, _read)

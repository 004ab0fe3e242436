"""Which lab each result is of, and the unit that it is in: stated, shown by its median, or asked."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from ckd_core.clinical.units import UNITS
from ckd_core.ingest.cells import counted
from ckd_core.ingest.finishing.staging import located
from ckd_core.ingest.ledger import Column, Ledger, table_of_rows
from ckd_core.ingest.values.categories import read_dipstick
from ckd_core.ingest.values.units import ask_unit, unit_by_median, usual_unit
from ckd_core.records.events import System
from ckd_core.terminology.labs import LABS, lab_of

_ASSAYS = pa.schema(
    [(name, pa.string()) for name in ("stated", "written", "named", "written_unit", "measure", "given_unit")]
    + [(name, pa.float64()) for name in ("factor", "shift", "lowest", "highest")]
)


@dataclass(frozen=True)
class _Assay:
    """The results that share a code, a name and a unit as written."""

    key: tuple[str, str, str, str]
    measure: str
    unit: str | None
    results: int
    median: float | None


def settle_labs(ledger: Ledger) -> None:
    """Make `assays`, which converts each recognised lab (`factor` is null if it cannot), and `grades` for dipsticks."""
    rows = ledger.execute(
        "SELECT coalesce(system, ''), coalesce(code, ''), coalesce(name, ''), coalesce(unit, ''), count(value), "
        "median(value) FILTER (unit IS NULL) FROM staged_events WHERE kind = 'lab' GROUP BY ALL ORDER BY ALL"
    )
    assays = [
        _Assay((stated, code, name, unit), measure, usual_unit(measure, unit, name), results, median)
        for stated, code, name, unit, results, median in rows
        if (measure := lab_of(stated or System.UNKNOWN, code, name))
    ]
    with_unit: Counter[str] = Counter()
    for assay in assays:
        with_unit[assay.measure] += assay.results if assay.unit else -assay.results
    conversions: list[tuple[object, ...]] = []
    for assay in assays:
        unit = assay.unit or _unstated_unit(assay, with_unit[assay.measure] > 0, ledger)
        conversion = UNITS.get(assay.measure, {}).get(unit or "")
        scale = (conversion.factor, conversion.offset) if conversion else (None, None)
        conversions.append((*assay.key, assay.measure, unit, *scale, *LABS[assay.measure].plausible))
    ledger.create("assays", table_of_rows(conversions, _ASSAYS))
    _grade_dipsticks(ledger)


def _unstated_unit(assay: _Assay, others_have_one: bool, ledger: Ledger) -> str | None:
    units, lab = UNITS.get(assay.measure), LABS[assay.measure]
    if not units or assay.median is None:
        return None
    if len(set(units.values())) == 1:
        return lab.unit
    # Whether results without a unit need a question shows only in the whole table.
    ledger.needs_all_rows = True
    if unit := unit_by_median(assay.measure, assay.median):
        ledger.note(
            f"{lab.label}: read {counted(assay.results, 'result')} with no unit as {unit}, "
            f"the only unit that fits a median of {assay.median:.3g}."
        )
        return unit
    if others_have_one:
        return None
    text = f"{lab.label} results have no unit, and their median is {assay.median:,.4g}. Which unit are they in?"
    return ask_unit(assay.measure, text, ledger)


def _grade_dipsticks(ledger: Ledger) -> None:
    results = (
        "SELECT id, coalesce(typed, value::TEXT) AS result FROM staged_events SEMI JOIN assays "
        "ON measure = 'dipstick' AND written = coalesce(code, '') AND named = coalesce(name, '') WHERE kind = 'lab'"
    )
    ledger.execute(f"CREATE TABLE dipsticks AS FROM {located(results)}")
    grades = read_dipstick(Column("dipsticks", "result", LABS["dipstick"].label, "dipstick"), ledger)
    ledger.create(
        "grades", pa.table({"result": pa.array(grades, pa.string()), "grade": pa.array(grades.values(), pa.int8())})
    )

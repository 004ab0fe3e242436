"""Lab results: which test and unit each is in, and then as measurements, plausible, one a day and with eGFR derived."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from ckd_core.clinical.results import ACR_FLOOR_MG_G, ADULT_AGE, acr_from_dipstick, acr_from_pcr, egfr_from_creatinine
from ckd_core.ingest.cells import counted, is_missing
from ckd_core.ingest.extracts import ChainLink
from ckd_core.ingest.finishing.staging import CARRIED, list_recurring, list_values, located
from ckd_core.ingest.ledger import LINE_BITS, Column, ImportLog
from ckd_core.ingest.roles import family
from ckd_core.ingest.values.categories import blood_grade, read_dipstick
from ckd_core.ingest.values.stand_ins import NINES, number_key, numbers_for_none
from ckd_core.ingest.values.units import (
    CONVERSIONS,
    LOWEST_EGFR_MEDIAN,
    USUAL_UNITS,
    ask_unit,
    ask_written_unit,
    is_unreadable,
    note_disagreement,
    unit_by_median,
    unit_options,
    unit_question,
    usual_unit,
    written_unit_question,
)
from ckd_core.records.dataset import Dataset
from ckd_core.records.events import System
from ckd_core.statistics.arrays import FloatArray
from ckd_core.terminology.labs import GRADED, LABS, lab_of, smoking_status, variant_of

_ASSAYS = {
    **dict.fromkeys(("stated", "written", "named", "written_unit", "measure", "variant", "given_unit"), pa.string()),
    **dict.fromkeys(("factor", "shift", "lowest", "highest"), pa.float64()),
    "unitless_in": pa.int32(),
}
_UNITLESS_IN = f"if(unit IS NULL, extract_of(id >> {LINE_BITS}), 0)"
_ASSAY = f"coalesce(system, ''), coalesce(code, ''), coalesce(name, ''), coalesce(unit, ''), {_UNITLESS_IN}"
_DERIVED = {
    "creatinine": "eGFR was computed from creatinine (CKD-EPI 2021)",
    "pcr": "ACR was estimated from PCR (Sumida 2020)",
    "dipstick": "ACR was estimated from the dipstick (Sumida 2020)",
}
_WITH_STAND_INS = ("egfr", "creatinine_mg_dl", "acr_mg_g", "pcr_mg_g")
_GRADED = f"measure IN {GRADED}"
_SAME_DAY = "hash(person, date, measure, inpatient)"
_AGE = (
    "year(date) - year(birth_date) - (month(date) * 100 + day(date) < month(birth_date) * 100 + day(birth_date))::INT"
)


@dataclass(frozen=True)
class _Assay:
    """The results that share a code, a name and a unit as written. Those with no unit share an extract too."""

    key: tuple[str, str, str, str]
    extract: int
    measure: str
    unit: str | None
    results: int
    median: float | None
    first_row: int
    """The id of its first row, which is of an earlier extract if any is."""


def settle_labs(chain: Sequence[ChainLink], ledger: ImportLog) -> dict[str, str]:
    """Make `assays`, which converts each recognised lab (`factor` is null if it cannot), and `grades` for dipsticks.

    Returns how each was read, from every extract's results.
    """
    rows = ledger.execute(
        f"SELECT {_ASSAY}, sum(results), min(id) FROM every_spelling WHERE kind = 'lab' GROUP BY ALL ORDER BY ALL"
    )
    known = [(row, measure) for row in rows if (measure := lab_of(row[0] or System.UNKNOWN, row[1], row[2]))]
    medians = _medians([row for row, _ in known if row[4] and row[5]], ledger)
    assays = [
        _Assay(row[:4], row[4], measure, usual_unit(measure, row[3], row[2]), row[5], medians.get(row[:5]), row[6])
        for row, measure in known
    ]
    with_unit: Counter[str] = Counter()
    for assay in assays:
        with_unit[assay.measure] += assay.results if assay.unit else -assay.results
    answers = [*(link.stored.unit_answers for link in chain), ledger.answers.choices]
    conversions: list[tuple[object, ...]] = []
    for _, alike in groupby(assays, lambda assay: assay.key):
        for assay, unit in _with_units(list(alike), answers, with_unit, ledger):
            conversion = CONVERSIONS.get(assay.measure, {}).get(unit or "")
            scale = (conversion.factor, conversion.offset) if conversion else (None, None)
            variant = variant_of(assay.key[0] or System.UNKNOWN, *assay.key[1:3])
            about = assay.measure, variant, unit, *scale, *LABS[assay.measure].plausible
            conversions.append((*assay.key, *about, assay.extract))
    ledger.tabulate("assays", conversions, **_ASSAYS)
    _grade_dipsticks(ledger)
    readings = {f"assay {row[:4]} {row[-1]}": str(row[6]) for row in conversions}
    readings |= {f"stand-in {each}": "missing" for each in _settle_stand_ins(ledger)}
    return readings | {f"grade {row[:2]}": str(row[2]) for row in ledger.execute("FROM grades")}


def _medians(unitless: Sequence[tuple[object, ...]], ledger: ImportLog) -> dict[tuple[object, ...], float]:
    """By `_ASSAY`. Only these need the results themselves to be read."""
    if not unitless:
        return {}
    rows = ledger.execute(
        f"SELECT {_ASSAY}, median(value) FROM every_event WHERE kind = 'lab' AND unit IS NULL "
        "AND coalesce(code, '') IN ? AND coalesce(name, '') IN ? GROUP BY ALL",
        *(list({row[at] for row in unitless}) for at in (1, 2)),
    )
    return {row[:-1]: row[-1] for row in rows}


def _with_units(
    alike: Sequence[_Assay], answers: Sequence[Mapping[str, str]], with_unit: Counter[str], ledger: ImportLog
) -> list[tuple[_Assay, str | None]]:
    """An answer holds from its own extract on, so that a change of unit leaves earlier results as they were read.

    `answers` has those in force at each extract. The results that came before any are judged together.
    """
    measure = alike[0].measure
    units, key = USUAL_UNITS.get(measure), unit_question(measure)
    if units and is_unreadable(measure, alike[0].unit):
        return [(assay, _named_unit(assay, ledger)) for assay in alike]
    if alike[0].unit or not units:
        return [(assay, assay.unit) for assay in alike]
    if len(set(units.values())) == 1:
        return [(assay, _only_unit(assay, answers, ledger)) for assay in alike]
    # Whether results without a unit need a question shows only in the whole table.
    ledger.needs_all_rows = True
    unanswered = [each for each in alike if each.results and key not in answers[each.extract - 1]]
    median = _pooled_median(unanswered) if unanswered else None
    usual = None if median is None else unit_by_median(measure, median)

    def unit_of(assay: _Assay) -> str | None:
        is_own, label = assay.extract == len(answers), LABS[measure].label
        if assay in unanswered and usual and is_own:
            ledger.note(
                f"{label}: read {counted(assay.results, 'result')} with no unit as {usual}, "
                f"the only unit that fits a median of {median:.3g}."
            )
        if not assay.results or (assay in unanswered and (usual or with_unit[measure] > 0)):
            return usual
        if earlier := next((each[key] for each in answers[assay.extract - 1 : -1] if key in each), None):
            return unit_options(measure).get(earlier)
        question = f"{label} results have no unit, and their median is {assay.median:,.4g}. Which unit are they in?"
        return ask_unit(measure, question, ledger)

    return [(assay, unit_of(assay)) for assay in alike]


def _only_unit(assay: _Assay, answers: Sequence[Mapping[str, str]], ledger: ImportLog) -> str | None:
    """The unit of results with none, for a test that has one usual unit. Tiny eGFRs may be in mL/s."""
    measure, is_own = assay.measure, assay.extract == len(answers)
    given = answers[assay.extract - 1].get(unit_question(measure))
    if is_own and measure == "egfr" and 0 < (assay.median or 0) < LOWEST_EGFR_MEDIAN:
        question = f"eGFR results have no unit, and their median is {assay.median:.3g}. Which unit are they in?"
        return ask_unit(measure, question, ledger)
    return unit_options(measure).get(given or "", LABS[measure].unit)


def _named_unit(assay: _Assay, ledger: ImportLog) -> str | None:
    """A unit that cannot be read is asked about when it first comes. Until it is named, its results are not used."""
    written = assay.unit or ""
    is_answered = ledger.answers.choice(written_unit_question(assay.measure, written))
    if not assay.results or not (is_answered or assay.first_row >> LINE_BITS > 0):
        return written
    first = ledger.execute(f"SELECT line, file FROM {located(f'SELECT {assay.first_row}::BIGINT AS id')}")
    place = "line {} of {}".format(*first[0]) if first else "a line of an earlier extract"
    return ask_written_unit(assay.measure, written, place, ledger) or written


def _settle_stand_ins(ledger: ImportLog) -> list[tuple[str, float]]:
    """Make `stand_ins`: each value that means no result for a test. The answer holds for every extract's results."""
    counts: dict[str, dict[float, int]] = {}
    for measure, value, count in ledger.execute(f"""
        SELECT measure, value, count(*) FROM staged_events JOIN (
            SELECT DISTINCT stated, written, named, measure FROM assays WHERE measure IN {_WITH_STAND_INS}
        ) ON stated = coalesce(system, '') AND written = coalesce(code, '') AND named = coalesce(name, '')
        WHERE kind = 'lab' AND value NOT NULL AND coalesce(bound, 0) = 0 GROUP BY ALL ORDER BY ALL"""):
        counts.setdefault(measure, {})[value] = count
    none = []
    for measure in _WITH_STAND_INS:
        name = family(measure)
        numbers_for_none(name, LABS[measure].label, counts.get(measure, {}), ledger)
        kept = ledger.kept.get("", {})
        none += [(measure, each) for each in (0, *NINES) if kept.get(number_key(name, each)) == "missing"]
    # Whether there are any shows only in the whole table.
    ledger.needs_all_rows |= "acr_mg_g" in counts or "pcr_mg_g" in counts
    ledger.tabulate("stand_ins", none, of_measure=pa.string(), stand_in=pa.float64())
    return none


def _pooled_median(assays: Sequence[_Assay]) -> float:
    """The median of their medians, each weighted by its results."""
    medians, weights = [each.median or 0 for each in assays], [each.results for each in assays]
    return float(np.quantile(medians, 0.5, weights=weights, method="inverted_cdf"))


def _grade_dipsticks(ledger: ImportLog) -> None:
    is_any = bool(ledger.execute(f"FROM assays WHERE {_GRADED} LIMIT 1"))
    ledger.execute(f"""
        CREATE OR REPLACE TABLE to_grade AS SELECT id, measure, coalesce(typed, value::TEXT) AS result
        FROM every_event JOIN (SELECT DISTINCT measure, written, named FROM assays WHERE {_GRADED})
        ON written = coalesce(code, '') AND named = coalesce(name, '') WHERE kind = 'lab' AND {is_any}""")
    results = "SELECT id, result FROM to_grade WHERE measure = '{}'"
    ledger.execute(f"CREATE TABLE dipsticks AS FROM {located(results.format('dipstick'))}")
    protein = read_dipstick(Column("dipsticks", "result", LABS["dipstick"].label, "dipstick"), ledger)
    blood = ledger.execute(f"SELECT DISTINCT result FROM ({results.format('urine_blood')}) WHERE result NOT NULL")
    grades: list[tuple[str, str, int | None]] = [("dipstick", *graded) for graded in protein.items()]
    grades += [("urine_blood", text, blood_grade(text)) for (text,) in blood]
    smoking = ledger.execute(f"SELECT DISTINCT result FROM ({results.format('smoking')}) WHERE result NOT NULL")
    grades += [("smoking", text, smoking_status(text.removesuffix(".0"))) for (text,) in smoking]
    ledger.tabulate("grades", grades, graded=pa.string(), result=pa.string(), grade=pa.int8())
    for test in GRADED:
        if ungraded := [text for of, text, grade in grades if of == test and grade is None and not is_missing(text)]:
            ledger.note(f"{LABS[test].label}: not used, for want of a grade", quoting=sorted(ungraded))


def write_measurements(dataset: Dataset, ledger: ImportLog) -> dict[str, int]:
    """Store the measurements, and count those of each lab."""
    _convert(ledger)
    normals = [(lab.name, *lab.normal, lab.worse) for lab in LABS.values()]
    ledger.tabulate("normals", normals, measure=pa.string(), low=pa.float64(), high=pa.float64(), worse=pa.string())
    ledger.execute("ALTER TABLE normals ALTER measure TYPE measure")
    _keep_one_a_day(ledger)
    _derive(ledger)
    spliced = "UNION ALL BY NAME SELECT * REPLACE (measure::measure AS measure) FROM spliced_measurements"
    ledger.connection.sql(f"""
        SELECT person, date, measure, if(measure = 'acr_mg_g', greatest(value, {ACR_FLOOR_MG_G}), value) AS value,
            bound::TINYINT AS bound, source, given_unit, inpatient, coalesce(abnormal, CASE bound
                WHEN 1 THEN value >= high WHEN -1 THEN value <= low ELSE value NOT BETWEEN low AND high END) AS abnormal
        FROM daily JOIN normals USING (measure) {spliced if ledger.earlier else ""}
        ORDER BY person, date, measure, inpatient
    """).write_parquet(str(dataset.measurements_path))
    dataset.show_in(ledger.connection, "new_")
    counts = ledger.execute("SELECT measure, source, count(*) FROM new_measurements GROUP BY ALL ORDER BY ALL")
    measures: Counter[str] = Counter()
    for measure, source, count in counts:
        measures[measure] += count
        if source in _DERIVED:
            ledger.note(f"{_DERIVED[source]} for {counted(count, 'day')} on which it was not measured.")
    _note_conversions(ledger)
    return dict(measures)


def _keep_one_a_day(ledger: ImportLog) -> None:
    """Make `daily`. An exact result says more than a bound, unless the bound shows that the truth is worse."""
    ledger.execute("CREATE VIEW plausible AS FROM results WHERE standard BETWEEN lowest AND highest")
    list_recurring("busy_days", [f"SELECT {_SAME_DAY} FROM plausible"], ledger)
    ledger.execute(f"""
        CREATE TABLE daily AS
        SELECT *, if(variant = 'cystatin', 'cystatin'::source, 'measured'::source) AS source FROM (
        SELECT person, date, measure, inpatient, bound, standard AS value, given_unit, abnormal, variant
        FROM plausible ANTI JOIN busy_days ON hash = {_SAME_DAY}
        UNION ALL
        SELECT person, date, measure, inpatient, bound, value, given_unit, abnormal, variant
        FROM (
            SELECT person, date, measure, inpatient, bound, variant, bool_or(abnormal) AS abnormal,
                CASE worse WHEN 'higher' THEN 1 WHEN 'lower' THEN -1 WHEN '' THEN 0
                    ELSE if(max(standard) <= high AND min(standard) < low, -1, 1) END AS worse_way,
                CASE worse_way WHEN 1 THEN max(standard) WHEN -1 THEN min(standard) ELSE avg(standard) END AS value,
                CASE worse_way WHEN 1 THEN arg_max(given_unit, standard) WHEN -1 THEN arg_min(given_unit, standard)
                    ELSE min(given_unit) END AS given_unit
            FROM plausible JOIN normals USING (measure) SEMI JOIN busy_days ON hash = {_SAME_DAY}
            GROUP BY person, date, measure, inpatient, bound, variant, worse, low, high
        ) QUALIFY row_number() OVER (
            PARTITION BY person, date, measure, inpatient
            ORDER BY variant = 'race', variant = 'cystatin', bound NOT IN (0, worse_way), worse_way * value DESC,
                abs(bound) DESC, bound
        ) = 1)
    """)


def _convert(ledger: ImportLog) -> None:
    """Make `results`, and list those of them that cannot be used."""
    ledger.execute(f"""
        CREATE TYPE measure AS ENUM {tuple(sorted(LABS))};
        CREATE TYPE source AS ENUM {("measured", "cystatin", *_DERIVED)};
        CREATE TYPE egfr_variant AS ENUM ('', 'cystatin', 'race');
        CREATE TYPE given_unit AS
        ENUM (SELECT given_unit FROM assays WHERE given_unit NOT NULL UNION SELECT '' ORDER BY 1);

        CREATE TABLE spelt_assays AS
        SELECT spelling, unitless_in, measure::measure AS measure, variant::egfr_variant AS variant,
            given_unit::given_unit AS given_unit, factor, shift, lowest, highest, {_GRADED} AS is_graded
        FROM (SELECT *, coalesce(read_unit::TEXT, '') AS written_unit FROM spellings WHERE kind = 'lab')
        JOIN assays USING (stated, written, named, written_unit);

        CREATE TABLE results AS
        SELECT id, person, date, measure, variant, value, typed, abnormal, given_unit, factor, lowest, highest,
            coalesce(setting IN ('inpatient', 'emergency'), false) AS inpatient, if(is_graded, 0, bound) AS bound,
            if(is_graded, grade, if(stand_in IS NULL, value * factor + shift, NULL)) AS standard,
            stand_in NOT NULL AS stands_in, is_graded
        FROM (SELECT *, {_UNITLESS_IN} AS unitless_in FROM kept WHERE kind = 'lab')
        JOIN spelt_assays USING (spelling, unitless_in)
        LEFT JOIN stand_ins ON of_measure::measure = measure AND stand_in = if(bound = 0, value, NULL)
        LEFT JOIN grades ON graded::measure = measure AND result = if(is_graded, coalesce(typed, value::TEXT), NULL)
    """)
    words = ledger.execute("SELECT DISTINCT typed FROM results WHERE value IS NULL AND typed NOT NULL")
    ledger.tabulate("unreadable", [row for row in words if not is_missing(row[0])], typed=pa.string())
    unusable = (
        "NOT is_graded AND (standard IS NULL OR standard NOT BETWEEN lowest AND highest) "
        f"AND (value NOT NULL OR typed IN (FROM unreadable)) AND NOT {CARRIED}"
    )
    for (measure,) in ledger.execute(f"SELECT DISTINCT measure FROM results WHERE {unusable} ORDER BY 1"):
        lab = LABS[measure]
        count = list_values(
            f"""SELECT id, coalesce(typed, concat_ws(' ', format('{{:.10g}}', value), given_unit)) AS shown, CASE
                WHEN value IS NULL THEN 'Not a number'
                WHEN stands_in THEN 'Stands for no result'
                WHEN given_unit IS NULL THEN 'Has no unit'
                WHEN factor IS NULL THEN 'The unit cannot be converted to {lab.unit}'
                ELSE 'Outside {lab.plausible[0]:g} to {lab.plausible[1]:g} {lab.unit}' END AS reason,
                value NOT NULL AND given_unit NOT NULL AND factor NOT NULL AND NOT stands_in AS implausible
            FROM results WHERE measure = '{measure}' AND {unusable}""",
            lab.label,
            ledger,
        )
        ledger.note(f"{lab.label}: set aside {counted(count, 'result')} as impossible, unreadable or in no known unit.")


def _derive(ledger: ImportLog) -> None:
    adults = (
        f"JOIN people USING (person) WHERE measure = 'creatinine_mg_dl' AND male NOT NULL AND {_AGE} >= {ADULT_AGE}"
    )
    _compute(egfr_from_creatinine, f"value, {_AGE} AS age, male FROM daily {adults}", ledger)
    ((ratio,),) = ledger.execute(
        "SELECT median(daily.value / computed.value) FROM daily JOIN computed USING (person, date, inpatient) "
        "WHERE measure = 'egfr' AND variant = '' AND daily.bound = 0 AND computed.bound = 0"
    )
    if ratio:
        note_disagreement(ratio, ledger)
    # More creatinine means less filtration, so a bound turns round.
    ledger.execute("UPDATE computed SET bound = -bound")
    ledger.execute("""
        DELETE FROM daily WHERE variant <> '' AND EXISTS (
            FROM computed WHERE (person, date, inpatient) = (daily.person, daily.date, daily.inpatient)
        )""")
    _add_computed("egfr", "creatinine", ledger)
    for source, measure, equation in (("pcr", "pcr_mg_g", acr_from_pcr), ("dipstick", "dipstick", acr_from_dipstick)):
        _compute(equation, f"value FROM daily WHERE measure = '{measure}'", ledger)
        _add_computed("acr_mg_g", source, ledger)


def _compute(equation: Callable[..., FloatArray], inputs_sql: str, ledger: ImportLog) -> None:
    """Make `computed`, with the equation's value for each row of its inputs, a batch at a time."""
    ledger.execute(
        "CREATE OR REPLACE TABLE computed AS SELECT person, date, inpatient, bound, value FROM daily LIMIT 0"
    )
    with ledger.connection.cursor() as reading:
        for batch in reading.sql(f"SELECT person, date, inpatient, bound, {inputs_sql}").to_arrow_reader():
            values = equation(*(column.to_numpy().astype(float) for column in batch.columns[4:]))
            ledger.create("computed_batch", pa.table([*batch.columns[:4], values], batch.schema.names[:5]))
            ledger.execute("INSERT INTO computed FROM computed_batch")


def _add_computed(measure: str, source: str, ledger: ImportLog) -> None:
    ledger.execute(
        "INSERT INTO daily BY NAME SELECT *, $1::measure AS measure, $2::source AS source FROM computed "
        "ANTI JOIN (SELECT person, date FROM daily WHERE measure = $1::measure) USING (person, date)",
        measure,
        source,
    )


def _note_conversions(ledger: ImportLog) -> None:
    """Of this extract's own results."""
    for measure, unit, count in ledger.execute(
        f"SELECT measure, given_unit, count(value) FROM results WHERE factor <> 1 AND NOT {CARRIED} "
        "GROUP BY ALL ORDER BY ALL"
    ):
        ledger.note(f"{LABS[measure].label}: converted {counted(count, 'result')} from {unit} to {LABS[measure].unit}.")
    ((known, bounds),) = ledger.execute(
        f"SELECT count(*), count(*) FILTER (bound <> 0) FROM results WHERE NOT {CARRIED}"
    )
    ((labs,),) = ledger.execute(f"SELECT count(*) FROM kept WHERE kind = 'lab' AND NOT {CARRIED}")
    if labs:
        ledger.note(f"Of {counted(labs, 'lab result')}, {known:,} are of recognised tests.")
    if bounds:
        ledger.note(f"Kept {counted(bounds, 'result')} typed like >60 or <3 as bounds.")

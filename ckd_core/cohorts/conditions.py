"""The day on which each patient was first known to have a condition.

A condition that needs confirming dates from the confirming record, so it never depends on a later one.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np

from ckd_core.cohorts.source import Source
from ckd_core.errors import Refused
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import FloatArray
from ckd_core.terminology.code_sets import CODE_SETS

SUSTAINED_DAYS = 90
_MAINTENANCE_DAYS = (30, 90)
_TWICE = "-twice"
_EGFR = re.compile(r"egfr-(once-)?under-([1-9][0-9]{0,2})")


def onset(source: Source, conditions: Iterable[str]) -> FloatArray:
    """Each person's first day with any of the conditions; NaN if never."""
    never = np.full(source.contents.patients, np.nan)
    return np.asarray(np.fmin.reduce([never, *(_finder(name)(source) for name in conditions)]))


def egfr_fall(source: Source, limit: int, sustained: bool) -> FloatArray:
    """As `egfr-under-N`, but counting only results after each person's day in the table `indexed`."""
    later = "(SELECT results.* FROM results JOIN indexed USING (person) WHERE day > index_day) AS later"
    return _egfr_under(source, limit, SUSTAINED_DAYS if sustained else 0, later)


def condition_labels() -> dict[str, str]:
    """The conditions to choose from in a form, by name. A file may also give any other eGFR limit."""
    by_results = {f"egfr-under-{limit}": f"eGFR under {limit}, sustained" for limit in (90, 60, 45, 30, 15)}
    defined = {
        "kidney-failure": "Kidney failure",
        "albuminuria": "Albuminuria, sustained",
        "ckd-by-labs": "CKD by results",
        "ckd-twice": "CKD, coded on two days",
    }
    return defined | by_results | {name: each.label for name, each in CODE_SETS.items()}


def kinds_of(condition: str) -> frozenset[str]:
    """The kinds of event that can show the condition. Refuses an unknown one."""
    _finder(condition)
    if (coded := condition.removesuffix(_TWICE)) in CODE_SETS:
        return frozenset(CODE_SETS[coded].kinds)
    return frozenset({Kind.DIAGNOSIS, Kind.PROCEDURE} if condition == "kidney-failure" else {Kind.LAB})


def _finder(name: str) -> Callable[[Source], FloatArray]:
    if name in _DEFINED:
        return _DEFINED[name]
    if name in CODE_SETS:
        return lambda source: _first_code(source, name)
    if name.removesuffix(_TWICE) in CODE_SETS:
        return lambda source: _second_day(source, name.removesuffix(_TWICE))
    if match := _EGFR.fullmatch(name):
        return lambda source: _egfr_under(source, int(match[2]), 0 if match[1] else SUSTAINED_DAYS)
    raise Refused(
        f"There is no condition called '{name}'. Use a code set, SET-twice, egfr-under-N, egfr-once-under-N, "
        f"or one of: {', '.join(_DEFINED)}."
    )


def _first_code(source: Source, *sets: str) -> FloatArray:
    source.load_concepts([np.flatnonzero(source.members(*sets))])
    return source.by_person("SELECT person, min(day) AS value FROM facts JOIN concepts USING (term) GROUP BY person")


def _second_day(source: Source, name: str) -> FloatArray:
    source.load_concepts([np.flatnonzero(source.members(name))])
    return source.by_person("""
        SELECT person, min(day) AS value FROM (
            SELECT person, day, min(day) OVER (PARTITION BY person) AS first_day FROM facts JOIN concepts USING (term)
        ) AS coded WHERE day > first_day GROUP BY person""")


def _maintenance_dialysis(source: Source) -> FloatArray:
    """Dialysis outside hospital, repeated 30 to 90 days later at another encounter. One acute stay never is."""
    source.load_concepts([np.flatnonzero(source.members("dialysis"))])
    return source.by_person(f"""
        WITH sessions AS (
            SELECT DISTINCT person, day, encounter_id FROM facts JOIN concepts USING (term)
            WHERE coalesce(setting, '') NOT IN ('inpatient', 'emergency')
        )
        SELECT later.person, min(later.day) AS value
        FROM sessions AS later JOIN sessions AS earlier ON later.person = earlier.person
        WHERE later.day - earlier.day BETWEEN {_MAINTENANCE_DAYS[0]} AND {_MAINTENANCE_DAYS[1]}
          AND coalesce(later.encounter_id <> earlier.encounter_id, TRUE)
        GROUP BY later.person""")


def _kidney_failure(source: Source) -> FloatArray:
    return np.asarray(np.fmin(_first_code(source, "esrd", "transplant"), _maintenance_dialysis(source)))


def _sustained(source: Source, tests: str, abnormal: str, normal: str, days: int, table: str = "results") -> FloatArray:
    """Abnormal outpatient results `days` apart with no normal one between. A bound may be neither."""
    return source.by_person(f"""
        WITH runs AS (
            SELECT person, day, {abnormal} AS is_abnormal,
                   count(CASE WHEN {normal} THEN 1 END) OVER (PARTITION BY person ORDER BY day) AS run
            FROM {table} WHERE {tests} AND NOT inpatient
                AND person IN (SELECT person FROM results WHERE {tests} AND {abnormal})
        ), spans AS (
            SELECT person, day, day - min(day) OVER (PARTITION BY person, run) AS lasted FROM runs WHERE is_abnormal
        )
        SELECT person, min(day) AS value FROM spans WHERE lasted >= {days} GROUP BY person""")


def _egfr_under(source: Source, limit: int, days: int = SUSTAINED_DAYS, table: str = "results") -> FloatArray:
    under = f"((value < {limit} AND bound <= 0) OR (value = {limit} AND bound < 0))"
    return _sustained(source, "measure = 'egfr'", under, f"value >= {limit} AND bound >= 0", days, table)


def _albuminuria(source: Source) -> FloatArray:
    limit = "CASE WHEN given_unit = 'mg/mmol' THEN 26.519 ELSE 30 END"  # KDIGO's 3 mg/mmol, or its 30 mg/g
    tests = "measure = 'acr_mg_g' AND source = 'measured'"
    normal = f"(value < {limit} AND bound = 0) OR bound < 0"  # "<" is below what the assay can detect
    return _sustained(source, tests, f"(value >= {limit} AND bound >= 0)", normal, SUSTAINED_DAYS)


_DEFINED: dict[str, Callable[[Source], FloatArray]] = {
    "kidney-failure": _kidney_failure,
    "albuminuria": _albuminuria,
    "ckd-by-labs": lambda source: np.fmin(_egfr_under(source, 60), _albuminuria(source)),
}

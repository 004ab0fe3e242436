"""The state on past days, of only the patients whom a measure of quality could count, and how far back records go."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.care.quality import SIGNS
from ckd_core.care.rules import CODED
from ckd_core.care.state.patients import state_on_days
from ckd_core.clinical.egfr import EgfrEquations
from ckd_core.cohorts.conditions import ALBUMINURIA_LIMIT, egfrs_by
from ckd_core.cohorts.source import Source, date_of, day_number
from ckd_core.progress import in_parts
from ckd_core.statistics.arrays import FloatArray

_ROWS_AT_ONCE = 500_000
_STRAYS_ONE_IN = 100
_YEAR_DAYS = 365


def record_starts(source: Source) -> dict[str, date]:
    """The day on which each kind of record begins, leaving out the earliest hundredth as strays."""
    begun = source.query(f"""
        SELECT kind, min(day) AS day FROM (
            SELECT kind, day, sum(events) OVER (PARTITION BY kind ORDER BY day) AS so_far,
                sum(events) OVER (PARTITION BY kind) AS in_all
            FROM (SELECT kind, day, count(*) AS events FROM facts GROUP BY kind, day) AS daily
        ) AS running WHERE so_far * {_STRAYS_ONE_IN} > in_all GROUP BY kind ORDER BY kind""").dropna()
    return {str(kind): date_of(day) for kind, day in zip(begun["kind"], begun["day"], strict=True)}


def past_states(source: Source, days: Sequence[date], equations: EgfrEquations) -> Iterator[pd.DataFrame]:
    """The state on each of the days, which must be in order, a part at a time. A row is one `person` on one day.

    A patient's days are worked out together, so that their records are read once. The dead stay for a year.
    """
    cutoffs = np.array([day_number(day) for day in days], dtype=float)
    died = source.lives["died"].to_numpy()
    wanted = (_first_signs(source, equations)[:, None] <= cutoffs) & ~(died[:, None] <= cutoffs - _YEAR_DAYS)
    people, which = np.nonzero(wanted)
    for start in in_parts(range(0, len(people), _ROWS_AT_ONCE)):
        part, on = people[start : start + _ROWS_AT_ONCE], cutoffs[which[start : start + _ROWS_AT_ONCE]]
        state = state_on_days(source, part, on, equations)
        yield pd.DataFrame(dict(state.items()) | {"person": part, "died": died[part] <= on}, copy=False)


def _first_signs(source: Source, equations: EgfrEquations) -> FloatArray:
    sets = [each for name in SIGNS["coded"] for each in CODED[name].sets]
    source.load_concepts([np.flatnonzero(source.members(*sets, *(each.replace("_", "-") for each in SIGNS["drugs"])))])
    return source.by_person(f"""
        SELECT person, min(day) AS value FROM (
            SELECT person, day FROM facts JOIN concepts USING (term)
            UNION ALL SELECT person, day FROM facts WHERE setting = 'dialysis'
            UNION ALL SELECT person, day FROM results
            WHERE measure = 'egfr' AND value <= 60 AND bound <= 0
                OR measure = 'acr_mg_g' AND value >= {ALBUMINURIA_LIMIT} OR measure = 'cystatin_mg_l'
            UNION ALL SELECT person, day FROM {egfrs_by(equations.creatinine)} WHERE value <= 60
        ) AS signs GROUP BY person""")

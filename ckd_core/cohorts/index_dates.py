"""The day from which each patient of a past cohort is followed."""

import numpy as np
import pandas as pd

from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.source import Source, day_number
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.study import Study


def index_days(source: Source, study: Study) -> FloatArray:
    """For every person in the dataset; NaN where there is none."""
    design = study.retrospective
    if design and design.lead_days:
        return (_like_cases(source, study) if design.dated_by else _last_day(source, study)) - design.lead_days
    if not study.index.first and source.contents.own_calendars:
        first = source.by_person("SELECT person, min(day) AS value FROM facts GROUP BY person")
        return first + max(study.population.history_days, study.features.gap_days)
    if not study.index.first:
        assert study.index.date, "the study has not been scheduled"
        return np.full(source.contents.patients, float(day_number(study.index.date)))
    first = onset(source, [study.index.first])
    index = first + study.index.offset_days
    if design and design.at_last_visit:
        return np.asarray(np.fmax(first, visits(source, first, index)[1]))
    return index


def visits(source: Source, first: FloatArray, last: FloatArray) -> tuple[FloatArray, FloatArray]:
    """On how many days of a span each person had an outpatient visit, and the last of them.

    Without a table of encounters, a diagnosis or a test result shows a visit.
    """
    people = np.flatnonzero(~np.isnan(first + last))
    source.load("spans", pd.DataFrame({"person": people, "from_day": first[people], "to_day": last[people]}))
    kinds = "'encounter'" if source.kinds.get(Kind.ENCOUNTER) else "'diagnosis', 'lab'"
    found = source.query(f"""
        SELECT person, count(DISTINCT day) AS days, max(day) AS last_day FROM facts JOIN spans USING (person)
        WHERE kind IN ({kinds}) AND coalesce(setting, '') NOT IN ('inpatient', 'emergency')
          AND day BETWEEN from_day AND to_day
        GROUP BY person""")
    found = found.set_index("person").reindex(range(len(first))).astype(float)
    return found["days"].to_numpy(), found["last_day"].to_numpy()


def _last_day(source: Source, study: Study) -> FloatArray:
    """The day of each patient's outcome or, without one, of their last diagnosis or prescription."""
    end, outcome = source.last_days, onset(source, study.outcome.any)
    last = source.by_person(f"""
        SELECT person, max(day) AS value FROM facts
        WHERE kind IN ('diagnosis', 'medication') AND day <= {day_number(source.complete_through)} GROUP BY person""")
    return np.where(outcome <= end, outcome, last)


def _like_cases(source: Source, study: Study) -> FloatArray:
    """A case's first sign of the outcome. Whoever never shows one gets the day of a case drawn at random."""
    assert study.retrospective
    end = source.last_days
    case, first = onset(source, study.outcome.any) <= end, onset(source, study.retrospective.dated_by)
    if not case.any():
        return np.full(len(case), np.nan)
    drawn = np.random.default_rng(0).choice(first[case], len(case))
    return np.where(case, first, np.where(first <= end, np.nan, drawn))

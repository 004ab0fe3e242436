"""One patient's course over time, as a clinician reads it."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.clinical.egfr import EgfrEquations
from ckd_core.cohorts.conditions import egfrs_by
from ckd_core.cohorts.source import Source, date_of, day_number
from ckd_core.cohorts.tallies import USUAL_SUPPLY_DAYS, drugs_taken, load_cohort
from ckd_core.features.evidence import describe_facts, facts_of
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.terminology.code_sets import code_set

KIDNEY_DRUGS = (
    "ace-inhibitor",
    "arb",
    "sglt2-inhibitor",
    "finerenone",
    "steroidal-mra",
    "glp1-agonist",
    "loop-diuretic",
    "thiazide",
    "nsaid",
)
SLOPE_DAYS = 1096
"""The slope of eGFR is fitted to the three years up to the newest result."""
_RESTART_GAP_DAYS = 180
# An injury is coded again at each visit that follows it up.
_AKI_EPISODE_DAYS = 30
_KINDS = {"lab": "Test", "encounter": "Visit or stay", "enrollment": "Enrolment", "summary": "Yearly summary"}


@dataclass(frozen=True)
class Admission:
    start: date
    end: date | None
    """None while the stay is under way."""


@dataclass(frozen=True)
class DrugStart:
    day: date
    drug_class: str


@dataclass(frozen=True, eq=False)
class History:
    """What was known on `until`. All but the timeline run from oldest to newest."""

    until: date
    results: pd.DataFrame
    """`date, measure, value, bound, source, inpatient`, where `measure` is `egfr` or `acr_mg_g`."""
    admissions: tuple[Admission, ...]
    aki: tuple[date, ...]
    """The first coded day of each episode."""
    drug_starts: tuple[DrugStart, ...]
    taking: tuple[str, ...]
    timeline: pd.DataFrame
    """`Date, Kind, Record, Value, Setting`, newest first."""

    def results_of(self, measure: str) -> pd.DataFrame:
        return self.results[self.results["measure"] == measure]


@dataclass(frozen=True, eq=False)
class KidneyCourse:
    """The part of a `History` that a letter needs: its eGFR results, and the drugs being taken."""

    egfr: pd.DataFrame
    taking: tuple[str, ...]


def kidney_courses(
    source: Source, people: IntArray, last_days: FloatArray, equations: EgfrEquations
) -> list[KidneyCourse]:
    """For many patients, in the same few queries as for one. The source must hold dated records."""
    results = _results(source, people, int(last_days.max()), equations)
    known = results["day"] <= results["person"].map(dict(zip(people, last_days, strict=True)))
    egfr = _dated(results[known & (results["measure"] == "egfr")])
    used = source.query(f"SELECT DISTINCT term FROM facts WHERE kind = 'medication' AND {_one_of(people)}")
    places, taking = egfr.groupby("person").indices, _taking(source, people, last_days, source.terms.iloc[used["term"]])
    return [
        KidneyCourse(egfr.iloc[places.get(person, [])], drugs) for person, drugs in zip(people, taking, strict=True)
    ]


def patient_history(source: Source, person: int, until: date, equations: EgfrEquations) -> History:
    """The source must hold dated records."""
    last_day = day_number(until)
    people = np.array([person])
    results = _dated(_results(source, people, last_day, equations)).drop(columns="person")
    facts = facts_of(source, person, last_day)
    # Matching this patient's few terms is far quicker than matching the dataset's.
    terms = source.terms.iloc[facts["term"].unique()].reset_index(drop=True)

    def coded(name: str) -> pd.DataFrame:
        return facts[facts["term"].isin(terms["term"][code_set(name).members(terms)])].iloc[::-1]

    stays = facts[(facts["kind"] == "encounter") & (facts["setting"] == "inpatient")].iloc[::-1]
    injuries = coded("aki")["day"]
    starts = [DrugStart(day, code_set(name).label) for name in KIDNEY_DRUGS for day in _starts(coded(name))]
    return History(
        until,
        results,
        tuple(
            Admission(date_of(stay.day), date_of(stay.end_day) if stay.end_day <= last_day else None)
            for stay in stays.itertuples()
        ),
        tuple(map(date_of, injuries[~(injuries.diff() <= _AKI_EPISODE_DAYS)])),
        tuple(sorted(starts, key=lambda start: start.day)),
        _taking(source, people, np.array([last_day]), terms)[0],
        _timeline(source, facts, last_day),
    )


def _one_of(people: IntArray) -> str:
    return f"person IN ({', '.join(str(int(person)) for person in people)})"


def _dated(results: pd.DataFrame) -> pd.DataFrame:
    dated = results.drop(columns="day")
    dated.insert(0, "date", pd.Series([date_of(day) for day in results["day"]], results.index, object))
    return dated


def _results(source: Source, people: IntArray, last_day: int, equations: EgfrEquations) -> pd.DataFrame:
    """An eGFR that was not supplied is worked out by these equations, from creatinine and from cystatin C."""
    computed = (
        f"SELECT person, day, measure, value, bound, '{{}}' AS source, inpatient FROM {{}} WHERE {_one_of(people)}"
    )
    return source.query(f"""
        WITH given AS (
            SELECT person, day, measure, value, bound, source, inpatient FROM results
            WHERE {_one_of(people)} AND measure IN ('egfr', 'acr_mg_g') AND source <> 'creatinine'
        )
        SELECT * FROM (
            SELECT * FROM given
            UNION ALL {computed.format("creatinine", egfrs_by(equations.creatinine))}
                AND NOT EXISTS (
                    SELECT 1 FROM given
                    WHERE given.measure = 'egfr' AND given.person = computed.person AND given.day = computed.day
                )
            UNION ALL {computed.format("cystatin", egfrs_by(equations.cystatin))}
        ) AS every WHERE day <= {last_day} AND value IS NOT NULL ORDER BY day, measure, inpatient, source""")


def _taking(source: Source, people: IntArray, last_days: FloatArray, terms: pd.DataFrame) -> list[tuple[str, ...]]:
    """As the prescriptions name them. A short course may be over, so each says when it was last prescribed."""
    drugs = terms[terms["kind"] == Kind.MEDICATION]
    load_cohort(source, people, last_days)
    taken = drugs_taken(source, [([term], USUAL_SUPPLY_DAYS) for term in drugs["term"]])
    names = drugs["name"].where(drugs["name"] != "", drugs["code"]).iloc[taken["concept"]]
    found: list[tuple[str, ...]] = [()] * len(people)
    for (place, name), day in taken["last_day"].groupby([taken["place"], names.to_numpy()]).max().items():
        found[place] += (f"{name} ({(last := date_of(day)).day} {last:%b %Y})",)
    return found


def _starts(fills: pd.DataFrame) -> list[date]:
    """The first fill on record, and any that comes long after all earlier supplies ran out."""
    supplied_until = (fills["day"] + fills["value"].fillna(USUAL_SUPPLY_DAYS)).cummax().shift()
    return [date_of(day) for day in fills["day"][~(fills["day"] - supplied_until <= _RESTART_GAP_DAYS)]]


def _timeline(source: Source, facts: pd.DataFrame, last_day: int) -> pd.DataFrame:
    timeline = describe_facts(source, facts)
    timeline.insert(1, "Kind", [_KINDS.get(kind, kind.capitalize()) for kind in facts["kind"]])
    spans = facts[facts["kind"].isin(["encounter", "enrollment"]) & (facts["end_day"] != facts["day"])]
    for row, end_day in spans["end_day"].items():
        timeline.loc[row, "Value"] = f"until {date_of(end_day)}" if end_day <= last_day else "ongoing"
    timeline.loc[facts["kind"] == "enrollment", "Record"] = "Enrolled"
    return timeline

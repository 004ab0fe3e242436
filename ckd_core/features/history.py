"""One patient's course over time, as a clinician reads it."""

from dataclasses import dataclass
from datetime import date

import pandas as pd

from ckd_core.cohorts.source import Source, date_of, day_number
from ckd_core.cohorts.tallies import USUAL_SUPPLY_DAYS
from ckd_core.features.evidence import describe_facts, facts_of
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
    timeline: pd.DataFrame
    """`Date, Kind, Record, Value, Setting`, newest first."""

    def results_of(self, measure: str) -> pd.DataFrame:
        return self.results[self.results["measure"] == measure]


def patient_history(source: Source, person: int, until: date) -> History:
    """The source must hold dated records."""
    last_day = day_number(until)
    results = source.query(f"""
        SELECT day, measure, value, bound, source, inpatient FROM results
        WHERE person = {int(person)} AND day <= {last_day} AND measure IN ('egfr', 'acr_mg_g')
        ORDER BY day, measure, inpatient""")
    results.insert(0, "date", pd.Series([date_of(day) for day in results.pop("day")], dtype=object))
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
        _timeline(source, facts, last_day),
    )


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

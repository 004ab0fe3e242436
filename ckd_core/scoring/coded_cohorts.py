"""Patients together with the diagnosis codes that they had at baseline, for the research pages."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import contents
from ckd_core.clinical.ckdpc import DECLINE
from ckd_core.clinical.egfr import ADULT_AGE
from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.falls import FALL_OF_40_PERCENT, FALLS
from ckd_core.cohorts.records import timeline_at
from ckd_core.cohorts.source import day_numbers
from ckd_core.cohorts.timing import UnmetNeed
from ckd_core.errors import Refused
from ckd_core.features.blocks.recent_codes import comorbidities
from ckd_core.features.blocks.registry import load_at_cutoff
from ckd_core.models.sufficiency import default_horizons
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.scoring.cohorts import StudyCohort, horizons_with_patients, longest_cohort, table_cohort
from ckd_core.scoring.sources import PatientSource, source_of
from ckd_core.scoring.view import require_patients
from ckd_core.statistics.follow_up import FollowUp, Status
from ckd_core.studies.files import DEFAULT, load_study
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS, Horizon
from ckd_core.studies.study import Features, Study
from ckd_core.workspace.cache import cached
from ckd_core.workspace.shelf import Artefact

# Claims often span only two or three years, too few for the longer ones.
_HORIZONS = (Horizon(6), Horizon(12), TWO_YEARS, FIVE_YEARS)


class ClusterOutcome(StrEnum):
    """What clusters can be tested against, as a page offers it."""

    KIDNEY_FAILURE = "Kidney failure"
    FALL = "A 40% fall in eGFR"
    NEW_CKD = "New CKD"
    DEATH = "Death"
    TABLES_OWN = "The table's outcome"
    """Of a baseline table whose outcome is not kidney failure."""


_NO_FAILURE = "no record of kidney failure (end-stage renal disease, a transplant or maintenance dialysis)"
_WITH_CKD = f"CKD (by codes, results or an outpatient eGFR under 60) and {_NO_FAILURE}."
_POPULATIONS = {
    ClusterOutcome.KIDNEY_FAILURE: ("adults with CKD", _WITH_CKD),
    ClusterOutcome.FALL: (
        "adults with an outpatient eGFR",
        f"an outpatient eGFR in the past two years and {_NO_FAILURE}. A fall was {FALLS[FALL_OF_40_PERCENT].label}.",
    ),
    ClusterOutcome.NEW_CKD: (
        "adults without CKD",
        "no CKD, dialysis or transplant on record and no outpatient eGFR under 60. New CKD was a diagnosis of it or, "
        "where there were results, an outpatient eGFR under 60 or albuminuria that lasted 90 days.",
    ),
    ClusterOutcome.DEATH: ("adults with CKD", f"{_WITH_CKD} Deaths after a later kidney failure counted."),
}
"""Who is at risk of each outcome in dated records: in a few words, and as what they had at baseline."""


@dataclass(frozen=True, eq=False)
class CodedCohort:
    cohort: Cohort
    codes: pd.DataFrame
    """`place` (the patient's row), `system` and `code`."""
    horizon: Horizon
    population: str
    """In a few words: "adults with CKD"."""
    who: str
    """Sentences that define the cohort."""


def coded_source(actor: Actor, dataset: Artefact) -> PatientSource:
    """Refuses a dataset without both patients and diagnoses."""
    require_patients(actor, dataset)
    require_codes(actor, dataset)
    return source_of(actor, dataset)


def baseline_codes(spec: StudyCohort, earlier_records: int | None) -> pd.DataFrame:
    return codes_of(spec.source, spec.cohort, spec.study.features, earlier_records)


def require_codes(actor: Actor, dataset: Artefact) -> None:
    if not contents(actor, dataset).diagnoses:
        raise Refused(f"'{dataset.name}' has no diagnosis codes.")


@cached
def why_not_offered(source: PatientSource) -> dict[ClusterOutcome, str]:
    """For each outcome, why these data cannot support it, or "". It builds no cohort of records."""
    if not source.dated:
        return _why_not_in_table(table_cohort(source.dataset))
    reasons = {}
    for outcome in _POPULATIONS:
        try:
            source.scheduled(_study(outcome).with_horizons(_HORIZONS[:1]))
            reasons[outcome] = ""
        except UnmetNeed as unmet:
            reasons[outcome] = f"it needs {unmet.need}"
    if not source.files.contents.measures.get("egfr"):
        reasons[ClusterOutcome.FALL] = "these data have no eGFR or creatinine results"
    with source.open() as opened:
        if opened.lives["died"].isna().all():
            reasons[ClusterOutcome.DEATH] = "these data record no deaths"
    return reasons


def settled_outcome(source: PatientSource, outcome: ClusterOutcome | None) -> ClusterOutcome:
    """With no outcome, the first that the data support. Refuses one that they do not."""
    reasons = why_not_offered(source)
    outcome = outcome or min(reasons, key=lambda each: bool(reasons[each]))
    if reason := reasons.get(outcome, "these data do not record it"):
        raise Refused(f"{outcome} cannot be studied: {reason}.")
    return outcome


@cached
def coded_cohort(source: PatientSource, outcome: ClusterOutcome) -> CodedCohort:
    """Those at risk of an outcome from `settled_outcome`, followed as far ahead as the data reach."""
    if not source.dated:
        return _of_table(source, outcome)
    study, (population, had) = _study(outcome), _POPULATIONS[outcome]
    try:
        horizons = horizons_with_patients(source, study)
    except Refused as refusal:
        raise Refused(f"{outcome} is studied in {population}, and none here has a year of history.") from refusal
    sample = longest_cohort(source, study.with_horizons(horizons))
    cohort, study = _followed_to_death(sample) if outcome is ClusterOutcome.DEATH else sample.cohort, sample.study
    baseline = f" ({study.index.date.day} {study.index.date:%B %Y})" if study.index.date else ""
    who = (
        f"The cohort was every patient who at baseline{baseline} was aged {study.population.min_age} or more and had "
        f"{study.population.history_days} days of history, {had} Every diagnosis up to baseline counted."
    )
    return CodedCohort(cohort, codes_of(source, cohort), study.horizons[-1], population, who)


def _study(outcome: ClusterOutcome) -> Study:
    study = load_study(DEFAULT)
    if outcome is ClusterOutcome.FALL:
        fall = {"name": DECLINE.outcome, "any": [FALL_OF_40_PERCENT, *study.outcome.any]}
        study = study.varied({"population": {"include": []}, "outcome": fall})
    elif outcome is ClusterOutcome.NEW_CKD:
        onset = {"population": {"min_age": ADULT_AGE}, "outcome": {"name": "new CKD"}}
        study = load_study("population-onset").varied(onset | {"validation": {"later_period": False}})
    return study.with_horizons(_HORIZONS)


def _followed_to_death(sample: StudyCohort) -> Cohort:
    """The study's own follow-up ends at its outcome, and so would miss the deaths on dialysis."""
    people, index = sample.cohort.patients["person"].to_numpy(), day_numbers(sample.cohort.patients["index_date"])
    with sample.open() as source:
        everyones = np.full(source.contents.patients, np.nan)
        everyones[people] = index
        timeline = timeline_at(source, sample.study, everyones)
        death, lost = timeline.death[people], np.fmin(timeline.observed_to, source.last_days)[people]
    status = np.where(death <= lost, Status.EVENT, Status.CENSORED)
    follow_up = FollowUp(np.fmin(death, lost) - index, status, deaths_known=False)
    return replace(sample.cohort, outcome="death", follow_up=follow_up)


def _why_not_in_table(cohort: Cohort) -> dict[ClusterOutcome, str]:
    if cohort.follow_up is None or not cohort.follow_up.timed:
        return dict.fromkeys(_POPULATIONS, "this table has no follow-up times and outcomes")
    own = ClusterOutcome.KIDNEY_FAILURE if cohort.outcome == KIDNEY_FAILURE else ClusterOutcome.TABLES_OWN
    reasons = {own: ""} | {each: f"this table's outcome is {cohort.outcome}" for each in _POPULATIONS if each != own}
    died = (cohort.follow_up.status == Status.DEATH).any()
    return reasons | {ClusterOutcome.DEATH: "" if died else "this table records no deaths beside its outcome"}


def _of_table(source: PatientSource, outcome: ClusterOutcome) -> CodedCohort:
    cohort = table_cohort(source.dataset)
    follow_up, who = cohort.follow_up, "The cohort was every patient in the table whose follow-up was known"
    assert follow_up is not None
    if cohort.outcome == KIDNEY_FAILURE and (treated := cohort.column("on_krt") == 1).any():
        follow_up = replace(follow_up, days=np.where(treated, np.nan, follow_up.days))
        who += ", except those on dialysis or with a transplant at baseline"
    if outcome is ClusterOutcome.DEATH:
        status = np.where(follow_up.status == Status.DEATH, Status.EVENT, Status.CENSORED)
        follow_up = FollowUp(follow_up.days, status, deaths_known=False)
        who += f". The table's follow-up ends at {cohort.outcome}, so later deaths were not seen"
        cohort = replace(cohort, outcome=f"death before {cohort.outcome}")
    cohort = replace(cohort, follow_up=follow_up)
    horizon = default_horizons(follow_up[cohort.followed])[-1]
    return CodedCohort(cohort, codes_of(source, cohort), horizon, "the cohort", f"{who}.")


def codes_of(
    source: PatientSource, cohort: Cohort, study: Features | None = None, earlier_records: int | None = None
) -> pd.DataFrame:
    """Without a study's settings, every diagnosis up to the index date."""
    gap_days, ignored = (study.gap_days, study.ignored_codes) if study else (0, ())
    with source.open() as opened:
        load_at_cutoff(opened, cohort, gap_days)
        return comorbidities(opened, earlier_records, ignored)[["place", "system", "code"]]

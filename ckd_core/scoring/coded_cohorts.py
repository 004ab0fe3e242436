"""Patients together with the diagnosis codes that they had at baseline, for the research pages."""

from dataclasses import dataclass

import pandas as pd

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import contents
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.features.blocks.recent_codes import comorbidities
from ckd_core.features.blocks.registry import load_at_cutoff
from ckd_core.models.sufficiency import default_horizons
from ckd_core.scoring.cohorts import StudyCohort, horizons_with_patients, longest_cohort, table_cohort
from ckd_core.scoring.sources import PatientSource, source_of
from ckd_core.scoring.view import require_patients
from ckd_core.studies.files import DEFAULT, load_study
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Features, Study
from ckd_core.workspace.cache import cached
from ckd_core.workspace.shelf import Artefact

# Claims often span only two or three years, too few for the study's own horizons.
_SHORTER = (Horizon(6), Horizon(12))


@dataclass(frozen=True, eq=False)
class CodedCohort:
    cohort: Cohort
    codes: pd.DataFrame
    """`place` (the patient's row), `system` and `code`."""
    horizon: Horizon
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
def coded_cohort(source: PatientSource) -> CodedCohort:
    """For records, the kidney-failure study's cohort, as far ahead as they reach; else the table's own."""
    if source.dated:
        study = load_study(DEFAULT)
        horizons = horizons_with_patients(source, study.with_horizons((*_SHORTER, *study.horizons)))
        sample = longest_cohort(source, study.with_horizons(horizons))
        cohort, horizon, who = sample.cohort, sample.study.horizons[-1], _who(sample.study)
    else:
        cohort = table_cohort(source.dataset)
        if cohort.follow_up is None or not cohort.follow_up.timed:
            raise Refused("This table has no follow-up times and outcomes to relate the clusters to.")
        horizon = default_horizons(cohort.follow_up[cohort.followed])[-1]
        who = "The cohort was every patient in the table whose follow-up was known."
    return CodedCohort(cohort, codes_of(source, cohort), horizon, who)


def _who(study: Study) -> str:
    baseline = f" ({study.index.date.day} {study.index.date:%B %Y})" if study.index.date else ""
    return (
        f"The cohort was every patient who at baseline{baseline} was aged {study.population.min_age} or more, had "
        f"{study.population.history_days} days of history and CKD (by codes, results or an outpatient eGFR under 60), "
        "and had no record of kidney failure: end-stage renal disease, a transplant or maintenance dialysis. "
        "Every diagnosis up to baseline counted."
    )


def codes_of(
    source: PatientSource, cohort: Cohort, study: Features | None = None, earlier_records: int | None = None
) -> pd.DataFrame:
    """Without a study's settings, every diagnosis up to the index date."""
    gap_days, ignored = (study.gap_days, study.ignored_codes) if study else (0, ())
    with source.open() as opened:
        load_at_cutoff(opened, cohort, gap_days)
        return comorbidities(opened, earlier_records, ignored)[["place", "system", "code"]]

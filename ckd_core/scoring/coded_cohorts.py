"""Patients together with the diagnosis codes that they had at baseline, for the research pages."""

from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from ckd_core.access.actors import Action, Actor
from ckd_core.access.datasets import contents, open_dataset
from ckd_core.access.patients import require_patient
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.features.blocks.recent_codes import comorbidities
from ckd_core.features.blocks.registry import load_at_cutoff
from ckd_core.models.sufficiency import default_horizons
from ckd_core.scoring.cohorts import Sample, horizons_with_patients, longest_sample
from ckd_core.scoring.sources import Records, records_of
from ckd_core.scoring.view import View, require_patients, table_cohort
from ckd_core.studies.files import DEFAULT, load_study
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Study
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


def coded_cohort(actor: Actor, dataset: Artefact) -> CodedCohort:
    """For records, the kidney-failure study's cohort, as far ahead as they reach; else the table's own."""
    require_patients(actor, dataset)
    _require_codes(actor, dataset)
    return _coded_cohort(records_of(actor, dataset))


def codes_of(view: View) -> pd.DataFrame:
    """Every diagnosis up to the index date, for the patients that the model is judged by."""
    _require_codes(view.actor, view.dataset)
    return _codes(view.scoring.records, view.judged.cohort, 0, None)


def baseline_codes(sample: Sample, earlier_records: int | None) -> pd.DataFrame:
    features = sample.study.features
    return _codes(sample.records, sample.cohort, features.gap_days, earlier_records, features.ignored_codes)


def patient_codes(actor: Actor, dataset: Artefact, patient_id: str) -> pd.DataFrame:
    """The `system` and `code` of each diagnosis that the patient ever had."""
    require_patient(actor, dataset, patient_id.strip())
    _require_codes(actor, dataset)
    with open_dataset(actor, dataset).connect() as connection:
        query = "SELECT DISTINCT system, code FROM events WHERE kind = 'diagnosis' AND patient_id = ? ORDER BY ALL"
        codes = pd.DataFrame(connection.execute(query, [patient_id.strip()]).fetchall(), columns=["system", "code"])
    if codes.empty:
        raise Refused("No patient with that id has a diagnosis in this dataset.")
    actor.record(Action.PATIENT, "On the disease map", dataset.name, patient_id.strip())
    return codes


def _require_codes(actor: Actor, dataset: Artefact) -> None:
    if not contents(actor, dataset).diagnoses:
        raise Refused(f"'{dataset.name}' has no diagnosis codes.")


@lru_cache(maxsize=4)
def _coded_cohort(records: Records) -> CodedCohort:
    if records.through:
        study = load_study(DEFAULT)
        horizons = horizons_with_patients(records, study.with_horizons((*_SHORTER, *study.horizons)))
        sample = longest_sample(records, study.with_horizons(horizons))
        cohort, horizon, who = sample.cohort, sample.study.horizons[-1], _who(sample.study)
    else:
        cohort = table_cohort(records.dataset)
        if cohort.follow_up is None or not cohort.follow_up.timed:
            raise Refused("This table has no follow-up times and outcomes to relate the clusters to.")
        horizon = default_horizons(cohort.follow_up[cohort.followed])[-1]
        who = "The cohort was every patient in the table whose follow-up was known."
    return CodedCohort(cohort, _codes(records, cohort, 0, None), horizon, who)


def _who(study: Study) -> str:
    baseline = f" ({study.index.date.day} {study.index.date:%B %Y})" if study.index.date else ""
    return (
        f"The cohort was every patient who at baseline{baseline} was aged {study.population.min_age} or more, had "
        f"{study.population.history_days} days of history and CKD (by codes, results or an outpatient eGFR under 60), "
        "and had no record of kidney failure: end-stage renal disease, a transplant or maintenance dialysis. "
        "Every diagnosis up to baseline counted."
    )


@lru_cache(maxsize=4)
def _codes(
    records: Records, cohort: Cohort, gap_days: int, earlier_records: int | None, ignored: tuple[str, ...] = ()
) -> pd.DataFrame:
    with records.open() as source:
        load_at_cutoff(source, cohort, gap_days)
        return comorbidities(source, earlier_records, ignored)[["place", "system", "code"]]

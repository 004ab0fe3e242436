"""A study's cohorts and features from a records dataset, built once and then kept."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd

import ckd_core
from ckd_core.cohorts import timing
from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.conditions import kinds_of
from ckd_core.cohorts.records import past_cohort, todays_cohort
from ckd_core.cohorts.source import Source
from ckd_core.errors import Refused
from ckd_core.features.blocks.registry import event_blocks, event_features
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.learners.registry import learner_named
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.statistics.follow_up import Status
from ckd_core.studies.study import Study
from ckd_core.workflows.actors import Actor, Permission
from ckd_core.workflows.datasets import complete_through, contents, find_dataset
from ckd_core.workspace import cohorts
from ckd_core.workspace.shelf import Artefact
from ckd_core.workspace.workspace import Workspace


@dataclass(frozen=True)
class Records:
    """A version of a records dataset, and the day after which its records are not trusted."""

    workspace: Workspace
    dataset: Artefact
    through: date

    def open(self) -> Source:
        return Source(Dataset(self.dataset.folder), self.through)


@dataclass(frozen=True)
class Sample:
    """A study's past cohort or, with `as_of`, the patients present on that day."""

    records: Records
    study: Study
    as_of: date | None = None

    @property
    def cohort(self) -> Cohort:
        return _cohort(self)

    @property
    def events(self) -> FeatureMatrix | None:
        return _events(self) if event_blocks(self.study.features) else None


def records_of(actor: Actor, dataset: Artefact) -> Records:
    through = complete_through(actor, dataset)
    if contents(actor, dataset).shape is not Shape.RECORDS or through is None:
        raise Refused(
            f"A study needs dated records, and '{dataset.name}' has none. Import a patients table together with "
            "dated diagnoses, procedures, drugs, labs or encounters."
        )
    return Records(actor.workspace, dataset, through)


def past_sample(records: Records, study: Study) -> Sample:
    """Refuses a study that names something unknown, or that the records cannot support."""
    event_blocks(study.features)
    for name in study.conditions:
        kinds_of(name)
    for name in study.learners:
        learner_named(name)
    return Sample(records, timing.scheduled(study, Dataset(records.dataset.folder).contents, records.through))


def later_sample(past: Sample) -> Sample | None:
    """The study's later period. It is only evaluated, so it may run into months that are not yet complete."""
    held = Dataset(past.records.dataset.folder).contents
    index = timing.later_period(past.study, held)
    if index is None or held.last_date is None:
        return None
    complete = (past.records.through - index).days >= int(past.study.horizons[-1].days)
    through = past.records.through if complete else held.last_date
    return Sample(Records(past.records.workspace, past.records.dataset, through), past.study.on(index))


def study_cohort(actor: Actor, dataset: str, study: Study) -> Sample:
    return past_sample(records_of(actor, find_dataset(actor, dataset)), study)


def cohort_table(actor: Actor, sample: Sample) -> pd.DataFrame:
    """`patient_id, index_date, followup_days, event, death`."""
    actor.require(Permission.EXPORT)
    patients, follow_up = sample.cohort.patients, sample.cohort.follow_up
    assert follow_up is not None
    return patients[["patient_id", "index_date"]].assign(
        followup_days=follow_up.days.astype(int),
        event=(follow_up.status == Status.EVENT).astype(int),
        death=(follow_up.status == Status.DEATH).astype(int),
    )


@lru_cache(maxsize=6)
def _cohort(sample: Sample) -> Cohort:
    def write(folder: Path) -> None:
        with sample.records.open() as source:
            built = (
                todays_cohort(source, sample.study, sample.as_of) if sample.as_of else past_cohort(source, sample.study)
            )
        cohorts.write_cohort(folder, built)

    return cohorts.read_cohort(_kept(sample, sample.study.features.gap_days, write))


@lru_cache(maxsize=4)
def _events(sample: Sample) -> FeatureMatrix:
    def write(folder: Path) -> None:
        with sample.records.open() as source:
            cohorts.write_features(folder, event_features(source, sample.cohort, sample.study.features))

    return cohorts.read_features(_kept(sample, sample.study.features, write))


def _kept(sample: Sample, settings: object, write: Callable[[Path], None]) -> Path:
    study, records = sample.study, sample.records
    index = study.on(None).index if sample.as_of else study.index
    key = repr(
        (
            _rules_digest(),
            records.dataset.id,
            records.through,
            sample.as_of,
            study.population,
            index,
            study.outcome,
            settings,
        )
    )
    shelf = records.workspace.cache
    return (shelf.versions(key) or [shelf.add(key, write, source=records.dataset)])[0].folder


@cache
def _rules_digest() -> str:
    """Changes with the code and code sets that define cohorts and features, so that nothing stale is reused."""
    digest = hashlib.sha256()
    for package in ("cohorts", "features", "terminology"):
        for path in sorted((Path(ckd_core.__file__).parent / package).rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                digest.update(path.read_bytes())
    return digest.hexdigest()

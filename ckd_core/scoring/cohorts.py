"""A study's cohorts and features from a records dataset, built once and then kept."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from pathlib import Path

import pandas as pd

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact, find_dataset
from ckd_core.access.patients import among
from ckd_core.cohorts import timing
from ckd_core.cohorts.baseline import baseline_cohort
from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.conditions import kinds_of
from ckd_core.cohorts.records import past_cohort, past_members, todays_cohort
from ckd_core.cohorts.retrospective import cases_and_controls
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.learning import learn_embedding
from ckd_core.errors import Refused
from ckd_core.features.blocks.block import Block, Learning
from ckd_core.features.blocks.registry import BLOCKS, event_blocks, event_features, load_at_cutoff
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.learners.registry import learner_named
from ckd_core.records.dataset import Contents, Dataset, Shape
from ckd_core.records.events import Kind
from ckd_core.scoring.sources import Records, records_of
from ckd_core.statistics.follow_up import Status
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Features, Study
from ckd_core.workspace import cohorts


@dataclass(frozen=True)
class Sample:
    """A study's past cohort or, with `as_of`, the patients present on that day."""

    records: Records
    study: Study
    as_of: date | None = None
    learnt: "Path | Sample | None" = None
    """Where blocks that learn, such as the clusters, get what they learnt: a model's folder, or another sample."""

    @property
    def cohort(self) -> Cohort:
        return _cohort(self.records, _cohort_rules(self), self.as_of)

    @property
    def members(self) -> Cohort:
        """The past cohort, for those who need only who is in it, from when, and what became of them."""
        if self.study.retrospective or self.records.through is None:
            return self.cohort
        return _members(self.records, _cohort_rules(self))

    @property
    def events(self) -> FeatureMatrix | None:
        # Learners and selection leave the matrix as it is, so variants that differ only in them share one.
        features = self.study.features.model_copy(update={"top_codes": None, "boruta": False})
        rules = _cohort_rules(self).model_copy(update={"features": features})
        return _events(replace(self, study=rules)) if event_blocks(features) else None

    @property
    def cohort_key(self) -> object:
        """All that decides the cohort, for keeping what is worked out from it."""
        return _cohort_rules(self), self.as_of

    def learnt_by(self, name: str) -> Path:
        if isinstance(self.learnt, Path):
            return self.learnt / name
        return self.learnt.learnt_by(name) if self.learnt else _learnt(self, BLOCKS[name])


def past_sample(records: Records, study: Study) -> Sample:
    """Refuses a study that names something unknown, or that the records cannot support."""
    event_blocks(study.features)
    for name in study.conditions:
        kinds_of(name)
    for name in study.learners:
        learner_named(name)
    held = Dataset(records.dataset.folder).contents
    if records.through:
        try:
            return Sample(records, timing.scheduled(study, held, records.through))
        except Refused as refusal:
            raise Refused(" ".join([str(refusal), *absent_features(study, held)])) from refusal
    if held.shape is not Shape.BASELINE or not held.diagnoses or not held.outcome:
        raise Refused(
            "A study needs dated records, or a baseline table with outcomes and diagnosis codes; "
            f"'{records.dataset.name}' is neither. Import a patients table together with dated diagnoses, "
            "procedures, drugs, labs or encounters."
        )
    if held.outcome != study.outcome.name:
        raise Refused(
            f"Study '{study.name}' predicts {study.outcome.name}, but this table's outcome is {held.outcome}."
        )
    return Sample(records, study.undated())


def absent_features(study: Study, held: Contents) -> list[str]:
    """A sentence, if the data lack tables that the study's features are made from."""
    read = {kind for block in event_blocks(study.features) for kind in block.kinds} - {Kind.SUMMARY}
    absent = [table for kind, table in timing.TABLES.items() if kind in read and not held.kinds.get(kind)]
    dated = held.shape is Shape.RECORDS
    return [f"These data have no {' or '.join(absent)}, which the study's features would use."] * bool(absent and dated)


def longest_sample(records: Records, study: Study) -> Sample:
    """With as many of the study's horizons as the records can follow patients for."""
    for count in range(len(study.horizons), 1, -1):
        with suppress(Refused):
            return past_sample(records, study.with_horizons(study.horizons[:count]))
    return past_sample(records, study.with_horizons(study.horizons[:1]))


def horizons_with_patients(records: Records, study: Study) -> tuple[Horizon, ...]:
    """Without the longest, where making room for them puts the index date before anyone is eligible."""
    for count in range(len(study.horizons), 0, -1):
        if len(longest_sample(records, study.with_horizons(study.horizons[:count])).members):
            return study.horizons[:count]
    raise Refused(f"No patient is eligible for the study '{study.title or study.name}'.")


def starting_horizons(actor: Actor, dataset: Artefact, study: Study) -> tuple[Horizon, ...]:
    """For a form: those with patients, or none if the dataset cannot serve the study."""
    records = records_of(actor, find_dataset(actor, dataset.name))
    try:
        return horizons_with_patients(records, study)
    except Refused:
        return ()


def later_sample(past: Sample) -> Sample | None:
    """The study's later period. It is only evaluated, so it may run into months that are not yet complete."""
    held = Dataset(past.records.dataset.folder).contents
    index = timing.later_period(past.study, held)
    if index is None or held.last_date is None or past.records.through is None:
        return None
    complete = (past.records.through - index).days >= int(past.study.horizons[-1].days)
    through = past.records.through if complete else held.last_date
    return Sample(replace(past.records, through=through), past.study.on(index), learnt=past)


def study_cohort(actor: Actor, dataset: str, study: Study) -> Sample:
    """At as many of the study's horizons as the records allow."""
    return longest_sample(records_of(actor, find_dataset(actor, dataset)), study)


def cohort_table(actor: Actor, sample: Sample) -> pd.DataFrame:
    """`patient_id, index_date, followup_days, event, death`."""
    actor.require(Permission.EXPORT)
    patients, follow_up = sample.members.patients, sample.members.follow_up
    assert follow_up is not None
    return patients.reindex(columns=["patient_id", "index_date"]).assign(
        followup_days=follow_up.days.astype(int) if sample.records.through else follow_up.days,
        event=(follow_up.status == Status.EVENT).astype(int),
        death=(follow_up.status == Status.DEATH).astype(int),
    )[among(actor, sample.records.dataset, patients["patient_id"])]


def _cohort_rules(sample: Sample) -> Study:
    """The study without what leaves its cohort unchanged, so that variants share one."""
    study = sample.study.on(None) if sample.as_of else sample.study
    return Study(
        name="",
        horizons=study.horizons[-1:] if study.retrospective else (Horizon(1),),
        population=study.population,
        index=study.index,
        outcome=study.outcome,
        features=Features(blocks=("demographics",), gap_days=study.features.gap_days),
        retrospective=study.retrospective,
    )


@lru_cache(maxsize=6)
def _cohort(records: Records, study: Study, as_of: date | None) -> Cohort:
    if study.retrospective and not as_of:
        # Whatever their horizons and matching, designs choose from the same eligible patients.
        unmatched = study.retrospective.model_copy(update={"matched_controls": None})
        eligible = _eligible(records, study.model_copy(update={"horizons": (), "retrospective": unmatched}), None)
        with records.open() as source:
            return cases_and_controls(source, eligible, study)
    return _eligible(records, study, as_of)


@lru_cache(maxsize=4)
def _members(records: Records, study: Study) -> Cohort:
    with records.open() as source:
        return past_members(source, study)


@lru_cache(maxsize=2)
def _eligible(records: Records, study: Study, as_of: date | None) -> Cohort:
    def build() -> Cohort:
        with records.open() as source:
            if as_of:
                return todays_cohort(source, study, as_of)
            return past_cohort(source, study) if source.dated else baseline_cohort(Dataset(records.dataset.folder))

    if records.through is None:
        return build()
    return records.recalled((study, as_of), build, cohorts.write_cohort, cohorts.read_cohort)


@lru_cache(maxsize=4)
def _events(sample: Sample) -> FeatureMatrix:
    settings = sample.study.features

    def build() -> FeatureMatrix:
        with sample.records.open() as source:
            return event_features(source, sample.cohort, settings, sample.learnt_by)

    # A folder's path can be used again after a deletion, but not its time.
    folders = [sample.learnt_by(block.name) for block in event_blocks(settings) if block.learn]
    key = (sample.cohort_key, settings, [(folder, folder.stat().st_mtime_ns) for folder in folders])
    return sample.records.recalled(key, build, cohorts.write_features, cohorts.read_features)


def _learnt(sample: Sample, block: Block) -> Path:
    settings = sample.study.features

    def write(folder: Path) -> None:
        assert block.learn
        with sample.records.open() as source:
            load_at_cutoff(source, sample.cohort, settings.gap_days)
            block.learn(Learning(source, settings, lambda: Embedding.load(_vectors(sample))), folder / block.name)

    vectors = _vectors(sample) if settings.clusters.vectors else None
    return (
        sample.records.kept((_cohort_rules(sample), block.name, block.learning_depends_on(settings), vectors), write)
        / block.name
    )


def _vectors(sample: Sample) -> Path:
    """Another dataset's disease map, or else vectors learnt from records up to the index dates."""
    records, name = sample.records, sample.study.features.clusters.vectors
    if name:
        maps = [
            each for each in records.workspace.embeddings.versions(name) if each.synthetic == records.dataset.synthetic
        ]
        if not maps:
            raise Refused(f"The study takes its vectors from '{name}', which has no disease map. Build that first.")
        return maps[-1].folder
    # Retrospective arms draw on the prospective cohort, so its index dates serve them too.
    everyone = replace(sample, study=sample.study.varied({"retrospective": None, "population": {"earlier_records": 0}}))

    def write(folder: Path) -> None:
        until = None
        if records.through:
            patients = everyone.cohort.patients
            last = patients["index_date"] - pd.Timedelta(days=sample.study.features.gap_days)
            until = pd.DataFrame({"person": patients["person"], "date": last.dt.date})
        learn_embedding(Dataset(records.dataset.folder), until=until, with_map=False).save(folder)

    return records.kept((_cohort_rules(everyone), "vectors"), write)

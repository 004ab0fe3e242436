"""A dataset seen through one model at one horizon: what every page and command starts from."""

from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache, partial

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import contents, find_dataset
from ckd_core.cohorts.baseline import baseline_cohort
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.predictions import Predictions, predict
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.scoring.catalogue import ModelRef, find_model, lacks, load_model
from ckd_core.scoring.cohorts import Sample, longest_sample
from ckd_core.scoring.sources import Records, records_of
from ckd_core.scoring.spark import risks_on_spark
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.studies.files import DEFAULT, load_study
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Features, Study
from ckd_core.workspace import cohorts
from ckd_core.workspace.models import LEARNT
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class Scoring:
    """All that decides a set of risks, and so the key of every cache of them. Users share what it gives."""

    records: Records
    model: ModelRef
    as_of: date | None = None
    """The day of today's patients; a baseline table has none."""
    hindsight: bool = True
    """Whether a patient as of an earlier day is scored by a fit that never saw what became of them."""

    @property
    def dataset(self) -> Artefact:
        return self.records.dataset

    @property
    def listed(self) -> Predictions:
        """The patients to look through: today's, or a baseline table's whatever they are."""
        if self.model.study and self.model.study.retrospective:
            raise Refused(RETROSPECTIVE)
        return _predictions(self, today=self.as_of is not None)

    @property
    def judged(self) -> Predictions:
        """The patients to judge the model by: past ones where there are any."""
        return _predictions(self, today=False)

    @property
    def common_day(self) -> date | None:
        """`as_of`, unless each patient is taken at their own last contact."""
        return None if Dataset(self.dataset.folder).contents.own_calendars else self.as_of

    @property
    def own_data(self) -> bool:
        return self.model.run is not None and self.model.run.dataset_name == self.dataset.name

    @property
    def study(self) -> Study:
        """A model with no study of its own predicts kidney failure from the latest results, and needs no history."""
        if self.model.study and self.model.is_equation:
            return self.model.study.varied({"features": {"blocks": ["clinical"]}, "population": {"history_days": 0}})
        if self.model.study:
            return self.model.study if self.own_data else self.model.study.on(None)
        update = {"features": Features(blocks=("clinical",)), "horizons": self.model.horizons}
        return load_study(DEFAULT).varied({"population": {"history_days": 0}}).model_copy(update=update)

    @property
    def today(self) -> Sample:
        return self.sample(self.study, self.as_of)

    def past(self) -> Sample:
        return self.sample(longest_sample(self.records, self.study).study)

    def sample(self, study: Study, as_of: date | None = None) -> Sample:
        return Sample(self.records, study, as_of, self.model.run.folder / LEARNT if self.model.run else None)


@dataclass(frozen=True)
class View:
    """Made by `open_view`, which has checked that the actor may see all of it."""

    actor: Actor
    scoring: Scoring
    horizon: Horizon

    @property
    def dataset(self) -> Artefact:
        return self.scoring.dataset

    @property
    def model(self) -> ModelRef:
        return self.scoring.model

    @property
    def listed(self) -> Predictions:
        return self.scoring.listed

    @property
    def judged(self) -> Predictions:
        return self.scoring.judged

    @property
    def question(self) -> str:
        """What is predicted, as it reads in a sentence: "kidney failure within 5 years"."""
        return f"{self.model.outcome} {self.horizon.within}"


def open_view(
    actor: Actor, dataset: str | Artefact, model: str, horizon: Horizon | None = None, as_of: date | None = None
) -> View:
    """A dataset's name stands for its newest version. With no horizon, the model's longest."""
    stored = find_dataset(actor, dataset) if isinstance(dataset, str) else dataset
    listing = find_model(actor, model)
    require_patients(actor, stored)
    if listing.synthetic and not stored.synthetic:
        raise Refused("A model trained on synthetic data cannot score uploaded patients.")
    if horizon and horizon not in listing.horizons:
        keys = ", ".join(each.key for each in listing.horizons)
        raise Refused(f"{listing.label} gives no risk at {horizon.key}. Its horizons are: {keys}.")
    if lacking := lacks(actor, stored, listing):
        raise Refused(
            f"{listing.label} needs what '{stored.name}' lacks: {', '.join(lacking)}. "
            "Import the data again with it, or choose another model."
        )
    held = contents(actor, stored)
    records = records_of(actor, stored)
    if as_of and not (held.first_date and records.through):
        raise Refused(f"'{stored.name}' has no dated records, so it cannot be scored as of a date.")
    if as_of and held.own_calendars:
        raise Refused(f"The patients of '{stored.name}' share no calendar, so it cannot be scored as of a date.")
    if as_of and held.first_date and records.through and not held.first_date <= as_of <= records.through:
        raise Refused(
            f"The records are complete from {held.first_date} to {records.through}. Choose a date in that span."
        )
    scoring = Scoring(records, listing, as_of or records.through)
    return View(actor, scoring, horizon or listing.horizons[-1])


def require_patients(actor: Actor, dataset: Artefact) -> None:
    if contents(actor, dataset).shape is Shape.DISCHARGES:
        raise Refused(f"'{dataset.name}' holds discharge diagnoses, which make a disease map but give no risks.")


@lru_cache(maxsize=4)
def table_cohort(dataset: Artefact) -> Cohort:
    return baseline_cohort(Dataset(dataset.folder))


@lru_cache(maxsize=12)
def _predictions(scoring: Scoring, today: bool) -> Predictions:
    model, spark = load_model(scoring.model), scoring.records.spark
    risks_by = partial(risks_on_spark, spark, scoring.dataset.folder, scoring.model) if spark else None
    retrospective = scoring.model.study is not None and scoring.model.study.retrospective is not None
    if retrospective and not scoring.own_data:
        raise Refused(RETROSPECTIVE)
    if scoring.as_of is None and not scoring.model.kinds and not retrospective:
        return predict(model, table_cohort(scoring.dataset), None, risks_by)
    try:
        sample = scoring.today if today or not scoring.as_of else scoring.past()
    except Refused as refusal:
        listed = scoring.listed
        return replace(listed, cohort=replace(listed.cohort, why_no_past=str(refusal)))
    cohort = sample.cohort if scoring.hindsight else replace(sample.cohort, in_retrospect=False)
    settings = (scoring.model.key, sample.study, sample.as_of, scoring.hindsight)

    def kept(matrix: FeatureMatrix, rows: IntArray, folds: IntArray) -> FloatArray:
        build = partial(risks_by or model.risks, matrix, rows, folds)
        return scoring.records.recalled(settings, build, cohorts.write_risks, cohorts.read_risks)

    return predict(model, cohort, sample.events, kept if scoring.model.run else risks_by)

"""A dataset seen through one model at one horizon: what every page and command starts from."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property, partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import contents, find_dataset, in_clinics
from ckd_core.care.state.unsettled import without_unsettled
from ckd_core.clinical.ckdpc import DECLINE, ONSET
from ckd_core.clinical.egfr import ADULT_AGE, CREATININE_2009
from ckd_core.cohorts.falls import FALL_OF_40_PERCENT, FALL_UNDER_60
from ckd_core.errors import Refused
from ckd_core.models.model import predict
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.dataset import Shape
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.scoring.catalogue import ModelRef, card_of, find_model, lacks, load_model
from ckd_core.scoring.cohorts import CohortSpec, StudyCohort, TodaysCohort, longest_cohort
from ckd_core.scoring.populations import PastCohort, ScoredPatients, TodaysPatients, VisiblePatients, scores_table
from ckd_core.scoring.sources import PatientSource, source_of
from ckd_core.scoring.spark import risks_on_spark
from ckd_core.statistics.arrays import BoolArray
from ckd_core.studies.files import DEFAULT, load_study
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Features, Outcome, Population, Study
from ckd_core.workspace.cache import cached, stored
from ckd_core.workspace.cohorts import read_table, write_table
from ckd_core.workspace.shelf import Artefact

_Population = TypeVar("_Population", bound=ScoredPatients)

_CKD_PC_OUTCOMES = {
    DECLINE.name: Outcome(name=DECLINE.outcome, any=(FALL_OF_40_PERCENT, "kidney-failure")),
    ONSET.name: Outcome(name=ONSET.outcome, any=(FALL_UNDER_60, "kidney-failure")),
}


@cache
def _all_adults() -> Study:
    """Today's patients for both CKD-PC equations, which so share one cohort."""
    return Study(
        name="all-adults",
        horizons=(Horizon(1),),
        population=Population(min_age=ADULT_AGE, history_days=0, exclude=load_study(DEFAULT).population.exclude),
        outcome=Outcome(name=KIDNEY_FAILURE, any=("kidney-failure",)),
        features=Features(blocks=("clinical",)),
    )


@dataclass(frozen=True)
class Scoring:
    """All that decides a set of risks. Users share what it gives, which names everyone: workflows go by `View`."""

    source: PatientSource
    model: ModelRef
    hindsight: bool = True
    """Whether a patient as of an earlier day is scored by a fit that never saw what became of them."""

    @property
    def dataset(self) -> Artefact:
        return self.source.dataset

    @property
    def today(self) -> TodaysPatients:
        return _today(self)

    @property
    def past(self) -> PastCohort | None:
        """None where `why_no_past` gives a reason."""
        return None if self.why_no_past else _past(self)

    @property
    def why_no_past(self) -> str | None:
        """Why the risks cannot be set against what happened, if they cannot."""
        return _why_no_past(self)

    @property
    def own_data(self) -> bool:
        return self.model.run is not None and self.model.run.dataset_name == self.dataset.name

    @property
    def is_retrospective(self) -> bool:
        return self.model.study is not None and self.model.study.retrospective is not None

    @cached_property
    def study(self) -> Study:
        """A model with no study of its own predicts from the latest results, and needs no history."""
        if outcome := _CKD_PC_OUTCOMES.get(self.model.candidate):
            own_parts = {"name": self.model.candidate, "horizons": self.model.horizons, "outcome": outcome}
            return _all_adults().model_copy(update=own_parts)
        if self.model.study and self.model.is_equation:
            own = self.model.study.varied({"features": {"blocks": ["clinical"]}, "population": {"history_days": 0}})
            return self._by_own_egfr(own)
        if self.model.study:
            return self.model.study if self.own_data else self.model.study.on(None)
        update = {"features": Features(blocks=("clinical",)), "horizons": self.model.horizons}
        study = load_study(DEFAULT).varied({"population": {"history_days": 0}}).model_copy(update=update)
        return self._by_own_egfr(study) if self.model.equation else study

    def _by_own_egfr(self, study: Study) -> Study:
        """A rule that admits whoever has had an eGFR under 60 also goes by the eGFR that the equation is fed."""
        measures, equation = self.source.files.contents.measures, load_model(self.model).equation
        assert equation
        more = ["egfr-cystatin-once-under-60"] if measures.get("cystatin_mg_l") else []
        if measures.get("creatinine_mg_dl") and equation.from_creatinine == CREATININE_2009:
            more.append("egfr-2009-once-under-60")
        include = [
            {"label": rule.label, "any": [*rule.any, *more] if "egfr-once-under-60" in rule.any else rule.any}
            for rule in study.population.include
        ]
        return study.varied({"population": {"include": include}}) if more else study

    @property
    def todays_cohort(self) -> TodaysCohort:
        if self.is_retrospective:
            raise Refused(RETROSPECTIVE)
        study = _all_adults() if self.model.candidate in _CKD_PC_OUTCOMES else self.study.on(None)
        run = self.model.run
        # A table is its own population, unless the model was trained for a study's.
        if not self.source.dated and not (run and self.model.study and card_of(run).rules_apply_to_tables):
            study = study.of_everyone()
        return TodaysCohort(self.source, study, run)

    @property
    def study_cohort(self) -> StudyCohort:
        """Refused where the data cannot support the model's study."""
        return longest_cohort(self.source, self.study, self.model.run)

    def on_cohort(self, cohort: StudyCohort) -> PastCohort:
        """The model on any past cohort of these data, such as the later period."""
        model = replace(self.model, fills_gaps=self.fills_past_gaps)
        return _scored(PastCohort, replace(self, source=self.source.latest, model=model), cohort)

    @property
    def fills_past_gaps(self) -> bool:
        """Whether past patients' missing lesser inputs count as average. Today's patients' never do."""
        return self.source.dated and self.model.candidate in _CKD_PC_OUTCOMES


@dataclass(frozen=True)
class View:
    """From `open_view`. `today` and `past` name nobody, and `patients` only those whom the actor may see."""

    actor: Actor
    scoring: Scoring
    horizon: Horizon

    @property
    def source(self) -> PatientSource:
        return self.scoring.source

    @property
    def dataset(self) -> Artefact:
        return self.scoring.dataset

    @property
    def model(self) -> ModelRef:
        return self.scoring.model

    @cached_property
    def today(self) -> TodaysPatients:
        return self.scoring.today.anonymous()

    @cached_property
    def past(self) -> PastCohort | None:
        return past.anonymous() if (past := self.scoring.past) else None

    @property
    def why_no_past(self) -> str | None:
        return self.scoring.why_no_past

    @property
    def patients(self) -> VisiblePatients:
        """Refuses an actor who may see none, by their roles at this moment."""
        clinics = self.actor.require(Permission.SEE_PATIENTS).clinics
        self.dataset.require_stored()
        return VisiblePatients(self.scoring.today.stored.patients, visible_rows(self.scoring, clinics))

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
    source = source_of(actor, stored)
    return View(actor, Scoring(source.on(as_of) if as_of else source, listing), horizon or listing.horizons[-1])


def require_patients(actor: Actor, dataset: Artefact) -> None:
    if contents(actor, dataset).shape is Shape.DISCHARGES:
        raise Refused(f"'{dataset.name}' holds discharge diagnoses, which make a disease map but give no risks.")


@cached
def visible_rows(scoring: Scoring, clinics: frozenset[str] | None) -> BoolArray:
    """Which of today's patients are in these clinics; with None, all."""
    if clinics is None:
        return np.ones(scoring.today.size, dtype=bool)
    return in_clinics(scoring.today.placement, clinics)


@dataclass(frozen=True)
class _Scores:
    scoring: Scoring
    cohort: CohortSpec

    @property
    def source(self) -> PatientSource:
        return self.scoring.source


@stored(write_table, read_table)
def _scores(spec: _Scores) -> pa.Table:
    model, source = spec.scoring.model, spec.source
    patients = spec.cohort.table.cohort(columns=("person", "index_date", *load_model(model).reads))
    if source.dated and isinstance(spec.cohort, TodaysCohort) and model.equation:
        with source.open() as records:
            patients = without_unsettled(records, patients)
    predictions = predict(
        load_model(model),
        patients if spec.scoring.hindsight else replace(patients, in_retrospect=False),
        spec.cohort.stored_events if model.kinds else None,
        partial(risks_on_spark, source.spark, source.dataset.folder, model) if source.spark else None,
    )
    return scores_table(predictions)


def _scored(kind: type[_Population], scoring: Scoring, cohort: CohortSpec) -> _Population:
    events = cohort.stored_events if scoring.model.kinds else None
    # A model is given a version's name when it is trained again, which changes none of its risks.
    unnamed = replace(scoring, model=replace(scoring.model, name="", label=""))
    return kind(scoring.model, cohort.table, events, _scores(_Scores(unnamed, cohort)))


@cached
def _today(scoring: Scoring) -> TodaysPatients:
    return _scored(TodaysPatients, scoring, scoring.todays_cohort)


@cached
def _past(scoring: Scoring) -> PastCohort:
    if scoring.source.dated or scoring.is_retrospective:
        return scoring.on_cohort(scoring.study_cohort)
    return _scored(PastCohort, scoring, scoring.todays_cohort)


@cached
def _why_no_past(scoring: Scoring) -> str | None:
    if scoring.is_retrospective and not scoring.own_data:
        raise Refused(RETROSPECTIVE)
    if not (scoring.source.dated or scoring.is_retrospective):
        return scoring.today.why_no_outcomes
    try:
        longest_cohort(scoring.source, scoring.study)
    except Refused as refusal:
        return str(refusal)
    return None

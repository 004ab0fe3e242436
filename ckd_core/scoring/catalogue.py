"""The models on offer: the published equations, and each learner of each training run."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import open_dataset
from ckd_core.access.site import region
from ckd_core.clinical.kfre import EQUATIONS, Kfre
from ckd_core.cohorts.snapshot import snapshot_columns
from ckd_core.cohorts.timing import TABLES
from ckd_core.errors import Refused
from ckd_core.evaluation.comparison import candidate_label
from ckd_core.features.columns import column_label
from ckd_core.models.equations import KFRE_HORIZONS, equation_model
from ckd_core.models.model import Model
from ckd_core.models.recalibration import corrected
from ckd_core.records.baseline import KIDNEY_FAILURE, VARIABLES
from ckd_core.records.dataset import Contents, Shape
from ckd_core.records.events import Kind
from ckd_core.studies.files import DEFAULT
from ckd_core.studies.horizons import OVERALL, Horizon
from ckd_core.studies.study import Study
from ckd_core.workspace import services
from ckd_core.workspace.models import DEATH, Recalibration, read_card, read_model, read_recalibration, read_roster
from ckd_core.workspace.models import Card as Card
from ckd_core.workspace.shelf import Artefact

_DEMO_REGION = "north-america"


@dataclass(frozen=True)
class Listing:
    """A model as users choose it. `name` is what commands take: `kfre-4-uk`, or `RUN/LEARNER[@VERSION]`."""

    name: str
    label: str
    candidate: str
    outcome: str
    horizons: tuple[Horizon, ...]
    predictors: tuple[str, ...]
    run: Artefact | None = None
    study: Study | None = None
    kinds: tuple[str, ...] = ()
    dated: bool = False
    recommended: bool = field(default=False, compare=False)
    recalibration: Artefact | None = None
    """With it, `run` and `candidate` are those of the original."""
    in_service: bool = field(default=False, compare=False)

    @property
    def is_equation(self) -> bool:
        """As published, and not recalibrated."""
        return self.candidate in EQUATIONS and self.recalibration is None

    @property
    def synthetic(self) -> bool:
        """Whether it learnt anything from synthetic patients."""
        return not self.is_equation and any(made.synthetic for made in (self.run, self.recalibration) if made)

    @property
    def key(self) -> str:
        """Stands for these very risks: training again under one name makes a new key."""
        if self.recalibration:
            return self.recalibration.id
        return self.candidate if self.run is None or self.is_equation else f"{self.run.id}/{self.candidate}"


def runs_on(actor: Actor, dataset: Artefact) -> list[Artefact]:
    """The training runs made from any version of the dataset, newest first."""
    return [run for run in actor.visible(actor.workspace.models) if run.dataset_name == dataset.name]


@lru_cache(maxsize=256)
def card_of(run: Artefact) -> Card:
    return read_card(run.folder)


def find_model(actor: Actor, name: str) -> Listing:
    """An equation, a run's chosen model, one learner of any version of a run, or a recalibration."""
    if name in EQUATIONS:
        return _equation(EQUATIONS[name])
    runs = actor.visible(actor.workspace.models)
    for run in runs:
        card = card_of(run)
        for candidate in (card.chosen, *card.learners):
            if name in (run.name, f"{run.name}/{candidate}"):
                return _candidate(run, candidate)
    for listing in _trained(actor).values():
        if listing.run and name == f"{listing.run.name}/{listing.candidate}@{listing.run.version}":
            return listing
    for listing in _recalibrated(actor):
        if name == listing.name:
            return listing
    raise Refused(
        f"There is no model called '{name}'. Choose from: {', '.join([*(run.name for run in runs), *EQUATIONS])}."
    )


def model_with_key(actor: Actor, key: str) -> Listing | None:
    """None once it has been deleted with the dataset that it learnt from."""
    if key in EQUATIONS:
        return _equation(EQUATIONS[key])
    return _trained(actor).get(key) or next((each for each in _recalibrated(actor) if each.key == key), None)


def original_of(actor: Actor, listing: Listing) -> Listing:
    """The model before any recalibration."""
    if listing.recalibration is None:
        return listing
    return model_with_key(actor, _recalibration(listing.recalibration).original) or listing


def models_for(actor: Actor, dataset: Artefact) -> list[Listing]:
    """The models that can score the dataset, the one to start with first."""
    held = _held(actor, dataset)
    decided = services.latest(actor.workspace.database, dataset.name)
    chosen = (model_with_key(actor, decision.model) for decision in decided.values() if decision.model)
    serving = [replace(listing, in_service=True) for listing in chosen if listing]
    own = sorted(runs_on(actor, dataset), key=lambda run: card_of(run).outcome != KIDNEY_FAILURE)
    others = [
        run for run in actor.visible(actor.workspace.models) if run not in own and run.synthetic == dataset.synthetic
    ]
    listings = [*serving]
    research: list[Listing] = []
    for run in own:
        card = card_of(run)
        first = replace(_candidate(run, card.chosen), recommended=card.chosen == card.comparison.recommended)
        # Trying another study must not change who is on the worklist, or who raises an alert.
        among = research if (card.study and card.study.name != DEFAULT) or not card.may_stand_in else listings
        among.extend([first, *(_candidate(run, learner) for learner in card.learners)])
    equations = [_equation(equation) for equation in equations_for(actor, dataset)]
    # Kidney failure comes first, by KFRE where nothing has been trained for it.
    listings = sorted([*listings, *equations, *research], key=lambda listing: listing.outcome != KIDNEY_FAILURE)
    listings += [_candidate(run, learner) for run in others for learner in card_of(run).learners]
    listings += [each for each in _recalibrated(actor) if each.synthetic == dataset.synthetic]
    retired = {outcome for outcome, decision in decided.items() if decision.model is None}
    listings.sort(key=lambda listing: listing.outcome in retired)
    by_name: dict[str, Listing] = {}
    for listing in listings:
        if not _lacking(held, listing) and not (listing.study and listing.study.retrospective):
            by_name.setdefault(listing.name, listing)
    return list(by_name.values())


def may_stand_in(listing: Listing) -> bool:
    """Whether it may raise alerts while nobody has put a model in service."""
    return listing.recalibration is None and (listing.run is None or card_of(listing.run).may_stand_in)


def lacks(actor: Actor, dataset: Artefact, listing: Listing) -> list[str]:
    """The columns and tables that the model needs and the dataset does not have."""
    return _lacking(_held(actor, dataset), listing)


def equations_for(actor: Actor, dataset: Artefact) -> list[Kfre]:
    """The site's region's equations; none until it is chosen. The demo has them all."""
    if dataset.synthetic:
        return sorted(EQUATIONS.values(), key=lambda equation: equation.region != _DEMO_REGION)
    chosen = region(actor)
    return [equation for equation in EQUATIONS.values() if equation.region == chosen]


def kfre_lacks(actor: Actor, dataset: Artefact) -> list[str]:
    """The inputs of the simplest KFRE that the dataset does not have."""
    return lacks(actor, dataset, _equation(EQUATIONS["kfre-4-uk"]))


def death_model(actor: Actor, dataset: Artefact, listing: Listing) -> Model | None:
    """Of dying before the model's outcome: from its own run or, for an equation, the dataset's latest."""
    runs = [listing.run] if listing.run else runs_on(actor, dataset)
    found = [run for run in runs if card_of(run).outcome == listing.outcome and (run.folder / DEATH).exists()]
    return _death_model(found[0]) if found else None


def models_for_one_patient(actor: Actor, synthetic: bool) -> list[Listing]:
    """Those that need nothing but values that can be typed in: the equations, and some trained models."""
    chosen = region(actor)
    equations = sorted(EQUATIONS.values(), key=lambda equation: equation.region != (chosen or _DEMO_REGION))
    runs = [run for run in actor.visible(actor.workspace.models) if run.synthetic == synthetic]
    trained = [_candidate(run, learner) for run in runs for learner in card_of(run).learners]
    trained += [each for each in _recalibrated(actor) if each.synthetic == synthetic]
    typed = [
        each
        for each in trained
        if not each.kinds and set(each.predictors) <= set(VARIABLES) and not (each.study and each.study.retrospective)
    ]
    return [*map(_equation, equations), *typed]


@lru_cache(maxsize=8)
def _death_model(run: Artefact) -> Model:
    return read_model(run.folder, DEATH)


@lru_cache(maxsize=16)
def load_model(listing: Listing) -> Model:
    run, stored = listing.run, listing.recalibration
    if run is None or listing.is_equation:
        model = equation_model(EQUATIONS[listing.candidate])
    else:
        model = read_model(run.folder, listing.candidate)
    if stored is None:
        return model
    return corrected(model, _recalibration(stored).correction, read_roster(stored.folder, model.predictors))


@lru_cache(maxsize=256)
def _recalibration(stored: Artefact) -> Recalibration:
    return read_recalibration(stored.folder)


def _trained(actor: Actor) -> dict[str, Listing]:
    """Each learner of every version of every run, by key. One that has been trained again bears its version."""
    runs = [run for run in actor.workspace.models.everything() if actor.sees(run.synthetic)]
    newest, found = {run.name: run for run in runs}, {}
    for run in runs:
        for learner in card_of(run).learners:
            listing = _candidate(run, learner)
            if run != newest[run.name]:
                label = f"{candidate_label(learner)} ({run.name}, version {run.version})"
                listing = replace(listing, name=f"{listing.name}@{run.version}", label=label)
            found[listing.key] = listing
    return found


def _recalibrated(actor: Actor) -> list[Listing]:
    """Newest first."""
    visible = [each for each in actor.workspace.recalibrations.everything() if actor.sees(each.synthetic)]
    if not visible:
        return []
    originals = _trained(actor) | {name: _equation(equation) for name, equation in EQUATIONS.items()}
    return [
        replace(
            original,
            name=f"{stored.name}@{stored.version}",
            label=f"{original.label}, recalibration {stored.version} to {stored.dataset_name}",
            horizons=_recalibration(stored).correction.horizons,
            recalibration=stored,
        )
        for stored in sorted(visible, key=lambda each: each.created, reverse=True)
        if (original := originals.get(_recalibration(stored).original))
    ]


def _held(actor: Actor, dataset: Artefact) -> tuple[Contents, set[str]]:
    opened = open_dataset(actor, dataset)
    contents = opened.contents
    return contents, snapshot_columns(contents) if contents.shape is Shape.RECORDS else set(opened.baseline_columns())


def _lacking(held: tuple[Contents, set[str]], listing: Listing) -> list[str]:
    contents, columns = held
    lacking = [column_label(column) for column in listing.predictors if column not in columns]
    dated = contents.shape is Shape.RECORDS
    if listing.dated:
        lacking += [f"dated {TABLES[Kind(kind)]}" for kind in listing.kinds if not (dated and contents.kinds.get(kind))]
    elif listing.kinds and (dated or not contents.diagnoses):
        lacking.append("a baseline table with diagnosis codes")
    elif dated and (listing.outcome != KIDNEY_FAILURE or OVERALL in listing.horizons):
        lacking.append(f"a baseline table with the outcome {listing.outcome}")
    return lacking


def _equation(equation: Kfre) -> Listing:
    return Listing(equation.name, equation.label, equation.name, KIDNEY_FAILURE, KFRE_HORIZONS, equation.inputs)


def _candidate(run: Artefact, candidate: str) -> Listing:
    if candidate in EQUATIONS:
        return replace(_equation(EQUATIONS[candidate]), run=run, study=card_of(run).study)
    card = card_of(run)
    label = f"{candidate_label(candidate)} ({run.name})"
    return Listing(
        f"{run.name}/{candidate}",
        label,
        candidate,
        card.outcome,
        card.horizons,
        card.predictors,
        run,
        card.study,
        card.kinds,
        card.dated,
    )

"""The models on offer: the published equations, and each learner of each training run."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from ckd_core.clinical.kfre import EQUATIONS, Kfre
from ckd_core.errors import Refused
from ckd_core.evaluation.comparison import candidate_label
from ckd_core.features.columns import column_label
from ckd_core.models.equations import KFRE_HORIZONS, equation_model
from ckd_core.models.model import Model
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.dataset import Dataset
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.actors import Actor
from ckd_core.workflows.datasets import open_dataset
from ckd_core.workflows.region import region
from ckd_core.workspace.models import Card as Card
from ckd_core.workspace.models import read_card, read_model
from ckd_core.workspace.shelf import Artefact

_DEMO_REGION = "north-america"


@dataclass(frozen=True)
class Listing:
    """A model as users choose it. `name` is what commands take: `kfre-4-uk`, or `RUN/LEARNER`."""

    name: str
    label: str
    candidate: str
    outcome: str
    horizons: tuple[Horizon, ...]
    predictors: tuple[str, ...]
    run: Artefact | None = None
    recommended: bool = field(default=False, compare=False)

    @property
    def is_equation(self) -> bool:
        return self.candidate in EQUATIONS

    @property
    def key(self) -> str:
        """Stands for these very risks: training again under one name makes a new key."""
        return self.candidate if self.run is None or self.is_equation else f"{self.run.id}/{self.candidate}"


def runs_on(actor: Actor, dataset: Artefact) -> list[Artefact]:
    """The training runs made from any version of the dataset, newest first."""
    return [run for run in actor.visible(actor.workspace.models) if run.dataset_name == dataset.name]


@lru_cache(maxsize=256)
def card_of(run: Artefact) -> Card:
    return read_card(run.folder)


def find_model(actor: Actor, name: str) -> Listing:
    """An equation, a run's chosen model, or one learner of a run."""
    if name in EQUATIONS:
        return _equation(EQUATIONS[name])
    runs = actor.visible(actor.workspace.models)
    for run in runs:
        card = card_of(run)
        for candidate in (card.chosen, *card.learners):
            if name in (run.name, f"{run.name}/{candidate}"):
                return _candidate(run, candidate)
    raise Refused(
        f"There is no model called '{name}'. Choose from: {', '.join([*(run.name for run in runs), *EQUATIONS])}."
    )


def models_for(actor: Actor, dataset: Artefact) -> list[Listing]:
    """The models that can score the dataset, the one to start with first."""
    own = runs_on(actor, dataset)
    others = [
        run for run in actor.visible(actor.workspace.models) if run not in own and run.synthetic == dataset.synthetic
    ]
    listings = [replace(_candidate(run, card_of(run).chosen), recommended=_earned(card_of(run))) for run in own[:1]]
    listings += [_candidate(run, learner) for run in own for learner in card_of(run).learners]
    listings += map(_equation, equations_for(actor, dataset))
    listings += [_candidate(run, learner) for run in others for learner in card_of(run).learners]
    columns = _columns(open_dataset(actor, dataset))
    by_name: dict[str, Listing] = {}
    for listing in listings:
        if columns.issuperset(listing.predictors):
            by_name.setdefault(listing.name, listing)
    return list(by_name.values())


def equations_for(actor: Actor, dataset: Artefact) -> list[Kfre]:
    """The site's region's equations; none until it is chosen. The demo has them all."""
    if dataset.synthetic:
        return sorted(EQUATIONS.values(), key=lambda equation: equation.region != _DEMO_REGION)
    chosen = region(actor)
    return [equation for equation in EQUATIONS.values() if equation.region == chosen]


def kfre_lacks(actor: Actor, dataset: Artefact) -> list[str]:
    """The inputs of the simplest KFRE that the dataset does not have."""
    held = _columns(open_dataset(actor, dataset))
    return [column_label(name) for name in EQUATIONS["kfre-4-uk"].inputs if name not in held]


@lru_cache(maxsize=16)
def load_model(listing: Listing) -> Model:
    if listing.run is None or listing.is_equation:
        return equation_model(EQUATIONS[listing.candidate])
    return read_model(listing.run.folder, listing.candidate)


def _columns(dataset: Dataset) -> set[str]:
    return set(dataset.baseline_columns())


def _earned(card: Card) -> bool:
    return card.chosen == card.comparison.recommended


def _equation(equation: Kfre) -> Listing:
    return Listing(equation.name, equation.label, equation.name, KIDNEY_FAILURE, KFRE_HORIZONS, equation.inputs)


def _candidate(run: Artefact, candidate: str) -> Listing:
    if candidate in EQUATIONS:
        return replace(_equation(EQUATIONS[candidate]), run=run)
    card = card_of(run)
    label = f"{candidate_label(candidate)} ({run.name})"
    return Listing(f"{run.name}/{candidate}", label, candidate, card.outcome, card.horizons, card.predictors, run)

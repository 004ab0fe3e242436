"""A dataset seen through one model at one horizon: what every page and command starts from."""

from dataclasses import dataclass
from functools import lru_cache

from ckd_core.cohorts.baseline import baseline_cohort
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.features.columns import column_features, column_label
from ckd_core.models.predictions import Predictions, predict
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.actors import Actor
from ckd_core.workflows.catalogue import Listing, find_model, load_model
from ckd_core.workflows.datasets import contents, find_dataset
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class View:
    """Made by `open_view`, which has checked that the actor may see all of it."""

    actor: Actor
    dataset: Artefact
    model: Listing
    horizon: Horizon

    @property
    def question(self) -> str:
        """What is predicted, as it reads in a sentence: "kidney failure within 5 years"."""
        return f"{self.model.outcome} {self.horizon.within}"

    @property
    def predictions(self) -> Predictions:
        return predictions_of(self.dataset, self.model)


def open_view(actor: Actor, dataset: str | Artefact, model: str, horizon: Horizon | None = None) -> View:
    """A dataset's name stands for its newest version. With no horizon, the model's longest."""
    stored = find_dataset(actor, dataset) if isinstance(dataset, str) else dataset
    listing = find_model(actor, model)
    require_patients(actor, stored)
    if listing.run and listing.run.synthetic and not listing.is_equation and not stored.synthetic:
        raise Refused("A model trained on synthetic data cannot score uploaded patients.")
    if horizon and horizon not in listing.horizons:
        keys = ", ".join(each.key for each in listing.horizons)
        raise Refused(f"{listing.label} gives no risk at {horizon.key}. Its horizons are: {keys}.")
    held = Dataset(stored.folder).baseline_columns()
    if lacking := [column_label(column) for column in listing.predictors if column not in held]:
        raise Refused(
            f"{listing.label} needs a column that '{stored.name}' lacks: {', '.join(lacking)}. "
            "Import the file again with it, or choose another model."
        )
    return View(actor, stored, listing, horizon or listing.horizons[-1])


def require_patients(actor: Actor, dataset: Artefact) -> None:
    if contents(actor, dataset).shape is Shape.DISCHARGES:
        raise Refused(f"'{dataset.name}' holds discharge diagnoses, which make a disease map but give no risks.")


@lru_cache(maxsize=4)
def cohort_of(dataset: Artefact) -> Cohort:
    return baseline_cohort(Dataset(dataset.folder))


@lru_cache(maxsize=8)
def predictions_of(dataset: Artefact, listing: Listing) -> Predictions:
    """Shared by every user of the process, so nobody changes what it returns."""
    model, cohort = load_model(listing), cohort_of(dataset)
    same_ids = listing.run is not None and listing.run.dataset_name == dataset.name
    return predict(model, cohort, column_features(cohort, model.predictors, model.levels), same_ids)

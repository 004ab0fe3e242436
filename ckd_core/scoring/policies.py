"""The cutoffs in force for a view."""

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import Artefact, open_dataset
from ckd_core.scoring.catalogue import ModelRef, card_of
from ckd_core.scoring.view import View
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs, default_cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.workspace import policies


def policy_history(view: View) -> list[Policy]:
    """Newest first, ending with the default."""
    return _history(view.actor, view.model, view.horizon, view.dataset)


def current_policy(view: View) -> Policy:
    return policy_history(view)[0]


def policy_for(actor: Actor, model: ModelRef, horizon: Horizon, dataset: Artefact | None) -> Policy:
    """The dataset's current policy, whether or not the model can score it. With no dataset, the default."""
    if dataset:
        open_dataset(actor, dataset)
    return _history(actor, model, horizon, dataset)[0]


def _history(actor: Actor, model: ModelRef, horizon: Horizon, dataset: Artefact | None) -> list[Policy]:
    overall_risk = None
    if model.run and not model.is_equation:
        results = card_of(model.run).comparison.results
        overall_risk = next(result.performance.observed for result in results if result.horizon == horizon)
    default = default_cutoffs(model.outcome, horizon, overall_risk)
    if model.study and model.study.tiers and horizon == model.study.horizons[-1]:
        default = Cutoffs.of(model.study.tiers)
    if dataset is None:
        return [Policy(default)]
    subject = policies.Subject(dataset.name, model.key, horizon.key)
    return [*policies.history(actor.workspace.database, subject), Policy(default)]


def subject_of(view: View) -> policies.Subject:
    """For publishing. A page can outlive its dataset, and must leave no policy for the next of that name."""
    view.dataset.require_stored()
    return policies.Subject(view.dataset.name, view.model.key, view.horizon.key)

"""What drives a model's risks across a dataset's patients."""

from ckd_core.access.actors import Permission
from ckd_core.access.datasets import sees_everyone
from ckd_core.explain.cohort import SAMPLE, Drivers, cohort_drivers
from ckd_core.models.model import sample_rows
from ckd_core.scoring.view import Scoring, View
from ckd_core.workspace.cache import cached


def drivers_of(view: View) -> Drivers:
    """With as much of each sampled patient's values as the actor may see."""
    found = _drivers(view.scoring)
    if sees_everyone(view.actor):
        return found
    return found.anonymised() if view.actor.may(Permission.SEE_PSEUDONYMS) else found.in_aggregate()


@cached
def _drivers(scoring: Scoring) -> Drivers:
    population = scoring.past or scoring.today
    return cohort_drivers(population.predictions(sample_rows(population.scored, SAMPLE)))

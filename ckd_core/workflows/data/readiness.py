"""After a new version of a large dataset, store what its pages open with, so that no first visit waits for it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import contents
from ckd_core.errors import Refused
from ckd_core.progress import Progress, portion, silent
from ckd_core.scoring.in_service import views_in_service
from ckd_core.scoring.preparing import prepare_dataset
from ckd_core.scoring.sources import origin_of
from ckd_core.workflows.data.quality import review_dataset
from ckd_core.workflows.data.site_codes import terms_unrecognised
from ckd_core.workflows.models.monitoring import monitor_service
from ckd_core.workflows.models.performance import accuracy, drivers_of
from ckd_core.workflows.population.planning import forecast
from ckd_core.workspace.shelf import Artefact

LEAST_PATIENTS = 100_000
"""With fewer, each of these results takes under a second, and is left until it is asked for."""


def prepare_pages(actor: Actor, dataset: Artefact, progress: Progress = silent) -> None:
    """A refusal is left for the page to report."""
    if contents(actor, dataset).patients < LEAST_PATIENTS:
        prepare_dataset(actor, dataset, progress)
        return
    prepare_dataset(actor, dataset, portion(progress, 0, 0.8))
    steps = list(_steps(actor, dataset))
    for done, (label, step) in enumerate(steps):
        progress(0.8 + 0.2 * done / len(steps), label)
        with suppress(Refused):
            step()


def _steps(actor: Actor, dataset: Artefact) -> Iterator[tuple[str, Callable[[], object]]]:
    yield "Checking the data", partial(review_dataset, actor, dataset)
    yield "Looking for unrecognised terms", partial(terms_unrecognised, origin_of(actor, dataset))
    yield "Checking the models in service", partial(monitor_service, actor, dataset)
    with suppress(Refused):
        for view in views_in_service(actor, dataset):
            yield "Measuring the models' accuracy", partial(accuracy, view)
            yield "Explaining a sample of patients", partial(drivers_of, view)
        for view in views_in_service(actor, dataset, alongside=True):
            yield "Forecasting", partial(forecast, view)

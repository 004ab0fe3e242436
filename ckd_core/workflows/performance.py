"""How well a model's risks match what happened to a dataset's patients."""

import pandas as pd

from ckd_core.errors import Refused
from ckd_core.evaluation.performance import Performance, measure
from ckd_core.evaluation.validation import LaterPeriod
from ckd_core.statistics.arrays import IntArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.metrics import calibration_bins
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.actors import Actor
from ckd_core.workflows.catalogue import card_of, find_model
from ckd_core.workflows.datasets import versions
from ckd_core.workflows.view import View, open_view


def evaluation_view(actor: Actor, model: str, dataset: str | None = None) -> View:
    """The model on the named dataset, or else on the version that it was trained on."""
    if dataset is None:
        listing = find_model(actor, model)
        run = listing.recalibration or listing.run
        if run is None:
            raise Refused("An equation has no data of its own. Name a dataset with outcomes: --on DATASET.")
        return open_view(
            actor, next(each for each in versions(actor, run.dataset_name) if each.id == run.dataset_id), model
        )
    return open_view(actor, dataset, model)


def evaluate(view: View) -> dict[Horizon, Performance]:
    rows, follow_up = _past(view)
    return {h: measure(view.judged.risk(h)[rows], follow_up, h) for h in view.model.horizons}


def later_period(view: View) -> LaterPeriod | None:
    """The validation that the model's own study made on these data, if any."""
    as_trained = view.scoring.own_data and not view.model.recalibration
    return card_of(view.model.run).later if view.model.run and as_trained else None


def calibration(view: View) -> pd.DataFrame:
    rows, follow_up = _past(view)
    return calibration_bins(view.judged.risk(view.horizon)[rows], follow_up, view.horizon.days)


def _past(view: View) -> tuple[IntArray, FollowUp]:
    rows, follow_up = view.judged.past()
    if follow_up is None:
        raise Refused(f"Performance cannot be measured. {view.judged.why_no_outcomes}")
    if not len(rows):
        raise Refused("Performance cannot be measured: no patient here has both a risk and a known outcome.")
    return rows, follow_up

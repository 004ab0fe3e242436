"""Bring a model's risks into line with local outcomes, without changing how it ranks patients."""

from dataclasses import dataclass, replace

import numpy as np

from ckd_core.errors import Refused
from ckd_core.models.fit import Calibrator, Fit, fit_calibrator
from ckd_core.models.model import Model, Predictions
from ckd_core.models.roster import FINAL, Roster, first_rows
from ckd_core.models.runner import FOLDS, assign_folds
from ckd_core.models.sufficiency import LEAST_EVENT_FREE, LEAST_EVENTS, LEAST_EVENTS_AT_EARLIER_HORIZON, reaches
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import Horizon


@dataclass(frozen=True)
class Correction:
    """Calibrators of a model's linear predictor at its longest horizon: from everyone, and without each fold."""

    horizons: tuple[Horizon, ...]
    final: Calibrator
    without_fold: tuple[Calibrator, ...]


def fit_correction(predictions: Predictions) -> tuple[Correction, Roster]:
    """Fit a new intercept and slope to local outcomes. The roster says which patient was in which fold.

    A patient whom the model learnt from keeps their fold.
    """
    model, (rows, follow_up) = predictions.model, predictions.past()
    if follow_up is None:
        raise Refused(f"The model cannot be recalibrated here. {predictions.why_no_outcomes}")
    horizons = _supported(model, follow_up)
    patients = predictions.cohort.patients.iloc[rows]
    dealt = assign_folds(follow_up, horizons, 0)[first_rows(patients)]
    folds = np.where(predictions.folds[rows] == FINAL, dealt, predictions.folds[rows])
    # From the scores, since a risk that has rounded to 1 has no linear predictor.
    linear = np.empty(len(rows))
    for fold in np.unique(predictions.folds[rows]):
        fit, own = model.fit_of(fold), predictions.folds[rows] == fold
        scores = fit.scores(predictions.matrix, rows[own])
        linear[own] = fit.calibrator.intercepts[-1] + fit.calibrator.slope * scores
    final, *others = (
        fit_calibrator(linear[folds != fold], follow_up[folds != fold], horizons) for fold in range(FINAL, FOLDS)
    )
    return Correction(horizons, final, tuple(others)), Roster.of(patients, model.predictors, folds)


def corrected(model: Model, correction: Correction, fitted_to: Roster) -> Model:
    return replace(
        model,
        horizons=correction.horizons,
        final=_composed(model.final, correction.final),
        fold_fits=tuple(map(_composed, model.fold_fits or (model.final,) * FOLDS, correction.without_fold)),
        learnt_from=fitted_to + model.learnt_from if model.learnt_from else fitted_to,
    )


def _composed(fit: Fit, outer: Calibrator) -> Fit:
    """The fit with `outer` applied after its own calibrator.

    Both are straight lines, so they make one, and contributions still add up to the risk.
    """
    intercepts = tuple(intercept + outer.slope * fit.calibrator.intercepts[-1] for intercept in outer.intercepts)
    return replace(fit, calibrator=Calibrator(intercepts, outer.slope * fit.calibrator.slope, outer.link))


def _supported(model: Model, follow_up: FollowUp) -> tuple[Horizon, ...]:
    events = {each: int(follow_up.event_by(each.days).sum()) for each in model.horizons if reaches(follow_up, each)}
    if not events:
        raise Refused(
            f"Too little follow-up to recalibrate: fewer than {LEAST_EVENT_FREE} patients are known to be free of "
            f"{model.outcome} {model.horizons[0].within}. Wait for more outcomes."
        )
    if (most := max(events.values())) < LEAST_EVENTS:
        raise Refused(
            f"Too few events to recalibrate: {most} of {len(follow_up):,} patients had {model.outcome}, "
            f"and at least {LEAST_EVENTS} are needed. Wait for more outcomes."
        )
    return tuple(horizon for horizon, count in events.items() if count >= LEAST_EVENTS_AT_EARLIER_HORIZON)

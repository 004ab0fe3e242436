"""Ridge-penalised logistic and cause-specific Cox regression, whose score is a sum of one spline for each feature."""

import threading
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from ckd_core.errors import Refused
from ckd_core.features.matrix import Scale
from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import FloatArray

_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
_LEAST_DISTINCT_FOR_SPLINE = 15
_MISSING_SHARE_WITH_OWN_TERM = 0.05
# A bend's column is this much smaller than a straight line's, so one ridge penalty straightens curves first.
_BEND_SCALE = 0.3
# Scaled by the events, so that the smaller fits which calibrate a fit are shrunk as much as it is.
_PENALTIES_PER_EVENT = (3.0, 0.5, 0.1, 0.03, 0.01, 0.003)
# Catching warnings changes the whole process, so fits take turns.
LIFELINES_LOCK = threading.Lock()


@dataclass(frozen=True)
class Spline:
    """One feature's smooth curve: a restricted cubic spline (Harrell 2015, 2.4.5), flat beyond the values seen."""

    scale: Scale
    low: float
    high: float
    median: float
    knots: tuple[float, ...]
    missing_term: bool
    coefficients: tuple[float, ...] = ()
    mean: float = 0.0

    def terms(self, values: FloatArray) -> FloatArray:
        missing = np.isnan(values)
        x = transformed(np.clip(np.where(missing, self.median, values), self.low, self.high), self.scale)
        columns = [x]
        if self.knots:
            *inner, penultimate, last = self.knots
            tail, end = np.maximum(x - penultimate, 0) ** 3, np.maximum(x - last, 0) ** 3
            for knot in inner:
                linear_tail = (tail * (last - knot) - end * (penultimate - knot)) / (last - penultimate)
                columns.append((np.maximum(x - knot, 0) ** 3 - linear_tail) / (last - inner[0]) ** 2)
        if self.missing_term:
            columns.append(missing.astype(float))
        return np.column_stack(columns)


@dataclass(frozen=True)
class AdditiveScorer:
    curves: tuple[Spline, ...]
    intercept: float

    def score(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.intercept + self.contributions(values).sum(axis=1))

    def contributions(self, values: FloatArray) -> FloatArray:
        """In an additive model a feature's SHAP value is its own term less that term's mean."""
        return np.column_stack(
            [
                curve.terms(column) @ curve.coefficients - curve.mean
                for curve, column in zip(self.curves, by_column(values), strict=True)
            ]
        )

    def save(self, folder: Path) -> None:
        (folder / "curves.json").write_bytes(TypeAdapter(AdditiveScorer).dump_json(self))


def load(folder: Path) -> AdditiveScorer:
    return TypeAdapter(AdditiveScorer).validate_json((folder / "curves.json").read_bytes())


class Design:
    """The regression columns for some examples: each feature's terms, centred and made orthogonal."""

    def __init__(self, examples: Examples) -> None:
        self._curves, self._means, self._typical, self._rotations, blocks = [], [], [], [], []
        for feature, values in zip(examples.features, by_column(examples.values), strict=True):
            curve = _place_curve(values, feature.scale)
            terms = curve.terms(values)
            centred = terms - terms.mean(axis=0)
            rotation = _orthogonalising(centred, bends=max(len(curve.knots) - 2, 0))
            self._curves.append(curve)
            self._means.append(terms.mean(axis=0))
            self._typical.append(examples.typical(terms))
            self._rotations.append(rotation)
            blocks.append(centred @ rotation)
        self.columns: FloatArray = np.hstack(blocks)

    def scorer(self, coefficients: FloatArray, intercept: float = 0.0) -> AdditiveScorer:
        """The scorer with the given coefficient for each of `columns`."""
        parts = np.split(coefficients, np.cumsum([rotation.shape[1] for rotation in self._rotations])[:-1])
        curves = []
        for curve, means, typical, rotation, part in zip(
            self._curves, self._means, self._typical, self._rotations, parts, strict=True
        ):
            on_terms = rotation @ part
            # A sample's own mean patient is sicker than the typical one, from whom explanations start.
            intercept += float((typical - means) @ on_terms)
            curves.append(replace(curve, coefficients=tuple(on_terms.tolist()), mean=float(typical @ on_terms)))
        return AdditiveScorer(tuple(curves), intercept)


def by_column(values: FloatArray) -> FloatArray:
    """The transpose, with each feature's values together in memory, where they are many times quicker to read."""
    return np.ascontiguousarray(values.T)


def transformed(values: FloatArray, scale: Scale) -> FloatArray:
    if scale is Scale.LOG:
        return np.log(np.maximum(values, 0.01))
    return np.log1p(np.maximum(values, 0)) if scale is Scale.COUNT else values


def _place_curve(values: FloatArray, scale: Scale) -> Spline:
    seen = values[~np.isnan(values)]
    if not len(seen):
        return Spline(Scale.LINEAR, 0, 0, 0, (), missing_term=False)
    knots = np.unique(np.quantile(transformed(seen, scale), _KNOT_QUANTILES))
    bends = len(knots) >= 3 and len(np.unique(seen)) >= _LEAST_DISTINCT_FOR_SPLINE
    return Spline(
        scale,
        low=float(seen.min()),
        high=float(seen.max()),
        median=float(np.median(seen)),
        knots=tuple(knots.tolist()) if bends else (),
        missing_term=len(seen) <= (1 - _MISSING_SHARE_WITH_OWN_TERM) * len(values),
    )


def _orthogonalising(centred: FloatArray, bends: int) -> FloatArray:
    """The matrix that turns a feature's terms into uncorrelated columns, leaving out constant terms."""
    varying = np.flatnonzero(centred.std(axis=0) > 1e-9)
    rotation = np.zeros((centred.shape[1], len(varying)))
    if len(varying):
        triangle = np.linalg.qr(centred[:, varying], mode="r") / np.sqrt(len(centred))
        rotation[varying] = np.linalg.pinv(triangle)
    return rotation * np.where((varying >= 1) & (varying <= bends), _BEND_SCALE, 1.0)


def fit_logistic(examples: Examples) -> list[AdditiveScorer]:
    """A ridge logistic regression of the outcome by the horizon, weighted for censoring, for each penalty."""
    from sklearn.linear_model import LogisticRegression

    design, weights = Design(examples), examples.weights
    if not design.columns.size:
        return [design.scorer(np.empty(0))] * len(_PENALTIES_PER_EVENT)
    known = weights > 0
    columns, events = design.columns[known], examples.events[known]
    regression = LogisticRegression(solver="newton-cholesky", warm_start=True)
    scorers = []
    for penalty in _PENALTIES_PER_EVENT:
        regression.set_params(C=1 / (penalty * events.sum())).fit(columns, events, sample_weight=weights[known])
        scorers.append(design.scorer(regression.coef_[0], float(regression.intercept_[0])))
    return scorers


def fit_cox(examples: Examples) -> list[AdditiveScorer]:
    """A ridge Cox regression in which death censors. Its score is the log cumulative hazard by the horizon."""
    from lifelines import CoxPHFitter
    from sklearn.linear_model import LogisticRegression

    design, events, days = Design(examples), examples.events, examples.follow_up.days
    if not design.columns.size:
        return [design.scorer(np.empty(0))]
    # Only the order of times matters. Moving each to the last event time at or before it keeps every risk
    # set as it was, and spares lifelines a step for each distinct censoring time.
    order = np.searchsorted(np.unique(days[events]), days, side="right")
    table = pd.DataFrame(design.columns).add_prefix("x").assign(event=events, order=order, weight=examples.stands_for)
    # A prior under which the features together explain a log-hazard variance of 2.
    precision = len(examples.features) / 2
    # lifelines has no line search, and from zero its first step overshoots when events are rare.
    regression = LogisticRegression(C=1 / precision, solver="newton-cholesky")
    start = regression.fit(design.columns, events, sample_weight=examples.stands_for).coef_[0]
    # It standardises the columns and multiplies its penalty by the number of rows; both are undone here.
    spread = design.columns.std(axis=0, ddof=1)
    cox = CoxPHFitter(penalizer=precision / spread**2 / len(table))
    with LIFELINES_LOCK, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cox.fit(
            table, "order", "event", weights_col="weight", initial_point=start * spread, fit_options={"step_size": 0.5}
        )
    if any("failed to converge" in str(warning.message) for warning in caught):
        raise Refused("Cox regression did not converge. Leave out a predictor, or choose another learner.")
    return [design.scorer(cox.params_.to_numpy(), float(np.log(cox.baseline_cumulative_hazard_.iloc[-1, 0])))]

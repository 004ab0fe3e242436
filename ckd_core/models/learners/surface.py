"""A penalised logistic regression on linear splines, with interactions of age, eGFR and ACR, that can start from KFRE.

logit(risk) = KFRE's linear predictor + Σ coefficient × term. Every coefficient has a normal prior around zero, so a
few events move the equation a little, and many replace it. The prior is the same for every site, and nothing is tuned.
"""

from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from scipy.special import expit

from ckd_core.clinical.kfre import EQUATIONS, Kfre
from ckd_core.features.matrix import Feature, Scale
from ckd_core.models.learners.additive import by_column, transformed
from ckd_core.models.learners.learner import Examples
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import censoring_weights

_CORE = ("age", "egfr", "acr_mg_g")
_KNOT_QUANTILES = (0.2, 0.5, 0.8)
_LEAST_DISTINCT_FOR_BENDS = 15
_MOST_FEATURES_WITH_BENDS = 40
# Standard deviations of the priors, in log odds for each standard deviation of a value, or for a flag.
_LEVEL, _SLOPE, _BEND, _INTERACTION, _OTHER, _ACR_MISSING = 0.3, 0.35, 0.25, 0.1, 0.25, 1.0
_UNKNOWN_LEVEL = 10.0
_WIDER_WITHOUT_EQUATION = 3.0
# Past this many, the other features share the variance that this many would have.
_OTHERS_AT_FULL_PRIOR = 20
_KFRE_EGFR_LIMIT = 60.0
_ROWS_AT_ONCE = 2_000


@dataclass(frozen=True)
class LinearSpline:
    """One feature's terms: a line, a bend at each knot, and a flag for a missing value. Flat beyond the values seen."""

    scale: Scale
    low: float
    high: float
    median: float
    centre: float
    spread: float
    knots: tuple[float, ...]
    missing_term: bool

    def filled(self, values: FloatArray) -> FloatArray:
        return np.where(np.isnan(values), self.median, values)

    def position(self, values: FloatArray) -> FloatArray:
        return (transformed(np.clip(self.filled(values), self.low, self.high), self.scale) - self.centre) / self.spread

    def terms(self, values: FloatArray) -> FloatArray:
        """The feature's columns: its line, its bends, and any flag for a missing value.

        Each bend opens away from the centre, so that none moves the risk of the central patients, who are the most.
        """
        at = self.position(values)
        knots = self.position(np.array(self.knots)) if self.knots else ()
        bends = [np.maximum((at - knot) * np.copysign(1, knot), 0) for knot in knots]
        return np.array([at, *bends, *([np.isnan(values)] if self.missing_term else [])]).T


@dataclass(frozen=True)
class Basis:
    """The regression's columns: a constant, each feature's terms, and the products of the `core` features."""

    curves: tuple[LinearSpline, ...]
    core: tuple[int, ...]
    equation: str | None = None
    inputs: tuple[int, ...] = ()
    """The places of the equation's inputs among the features."""
    intercept: float = 0.0

    def blocks(self, values: FloatArray) -> list[FloatArray]:
        return [curve.terms(column) for curve, column in zip(self.curves, by_column(values), strict=True)]

    def columns(self, values: FloatArray) -> FloatArray:
        blocks = self.blocks(values)
        products = [blocks[one][:, 0] * blocks[other][:, 0] for one, other in combinations(self.core, 2)]
        return np.vstack([np.ones(len(values)), *(block.T for block in blocks), *products]).T

    def published(self, values: FloatArray) -> FloatArray:
        """KFRE's term for each of its `inputs`. It was not made for an eGFR over 60, so that is taken as 60."""
        if self.equation is None:
            return np.zeros((len(values), 0))
        equation = EQUATIONS[self.equation]
        filled = [self.curves[place].filled(values[:, place]) for place in self.inputs]
        patients = pd.DataFrame(dict(zip(equation.inputs, filled, strict=True)))
        return equation.terms(patients.assign(egfr=patients["egfr"].clip(upper=_KFRE_EGFR_LIMIT)))

    def offset(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.intercept + self.published(values).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Surface:
    """The fitted regression. `typical` and `typical_published` are training means: of its columns, and of KFRE's."""

    basis: Basis
    coefficients: FloatArray
    covariance: FloatArray
    typical: FloatArray
    typical_published: FloatArray

    def score(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.basis.offset(values) + self.basis.columns(values) @ self.coefficients)

    def standard_error(self, values: FloatArray) -> FloatArray:
        columns = self.basis.columns(values)
        return np.asarray(np.sqrt(((columns @ self.covariance) * columns).sum(axis=1)))

    def contributions(self, values: FloatArray) -> FloatArray:
        """Each feature's SHAP value: its own terms less their means, and its share of each interaction.

        Of a product c·x·y, x's Shapley value is c·(x·y − mean(x·y) + x·mean(y) − y·mean(x))/2.
        """
        basis, blocks = self.basis, self.basis.blocks(values)
        starts = np.cumsum([1, *(block.shape[1] for block in blocks)])
        own = slice(1, starts[-1])
        found = np.add.reduceat((np.hstack(blocks) - self.typical[own]) * self.coefficients[own], starts[:-1] - 1, 1)
        found[:, list(basis.inputs)] += basis.published(values) - self.typical_published
        for place, pair in enumerate(combinations(basis.core, 2), starts[-1]):
            for one, other in (pair, pair[::-1]):
                x, y = blocks[one][:, 0], blocks[other][:, 0]
                crossed = x * self.typical[starts[other]] - y * self.typical[starts[one]]
                found[:, one] += self.coefficients[place] * (x * y - self.typical[place] + crossed) / 2
        return np.asarray(found)

    def save(self, folder: Path) -> None:
        (folder / "basis.json").write_bytes(TypeAdapter(Basis).dump_json(self.basis))
        np.savez(folder / "surface.npz", **{name: array for name, array in vars(self).items() if name != "basis"})

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "surface.npz") as stored:
            return cls(TypeAdapter(Basis).validate_json((folder / "basis.json").read_bytes()), **stored)


def fit_surface(examples: Examples, equations: tuple[Kfre, ...]) -> Surface:
    """Fit the regression, starting from whichever of the equations fits best, or from the overall odds if none."""
    values, features = examples.values, examples.features
    basis = _basis(examples)
    if equations:
        starts = [_starting_from(each, basis, examples) for each in equations]
        basis = min(starts, key=lambda each: _log_loss(each.offset(values), examples.events, examples.weights))
    else:
        basis = replace(basis, intercept=float(np.log(examples.odds)))
    columns = basis.columns(values)
    coefficients, inverse_hessian, covariance = _posterior(
        columns, basis.offset(values), _priors(basis, examples), examples
    )
    coefficients = _nearest_monotone(coefficients, inverse_hessian, *_steps_that_raise_risk(basis, features))
    return Surface(basis, coefficients, covariance, *map(examples.typical, (columns, basis.published(values))))


def _basis(examples: Examples) -> Basis:
    features, events = examples.features, examples.events
    # Cases are few and unlike the rest, so centres and knots are placed as if they were half of all patients.
    others = examples.stands_for * ~events
    balanced = np.where(events, 1 / max(events.sum(), 1), others / max(others.sum(), 1))
    may_bend = len([each for each in features if each.scale is not Scale.FLAG]) <= _MOST_FEATURES_WITH_BENDS
    curves = tuple(
        _curve(feature, column, balanced, bends=may_bend or feature.name in _CORE)
        for feature, column in zip(features, by_column(examples.values), strict=True)
    )
    return Basis(curves, tuple(place for place, feature in enumerate(features) if feature.name in _CORE))


def _curve(feature: Feature, values: FloatArray, weights: FloatArray, bends: bool) -> LinearSpline:
    known = ~np.isnan(values)
    if not known.any():
        return LinearSpline(Scale.LINEAR, 0, 0, 0, 0, 1, (), missing_term=False)
    seen, weights = values[known], weights[known]
    scaled = transformed(seen, feature.scale)
    centre, spread, knots = float(np.average(scaled, weights=weights)), 1.0, np.empty(0)
    if feature.scale not in (Scale.FLAG, Scale.COUNT):
        spread = float(np.sqrt(np.average((scaled - centre) ** 2, weights=weights))) if np.ptp(seen) else 1.0
        if bends and len(np.unique(seen)) >= _LEAST_DISTINCT_FOR_BENDS:
            knots = np.unique(np.quantile(seen, _KNOT_QUANTILES, weights=weights, method="inverted_cdf"))
    ends = float(seen.min()), float(seen.max()), float(np.median(seen))
    return LinearSpline(feature.scale, *ends, centre, spread, tuple(knots.tolist()), missing_term=not known.all())


def _starting_from(equation: Kfre, basis: Basis, examples: Examples) -> Basis:
    names = [feature.name for feature in examples.features]
    intercept = equation.intercept_at(examples.horizon_days) if examples.follow_up.timed else equation.intercept(60)
    return replace(basis, equation=equation.name, inputs=tuple(map(names.index, equation.inputs)), intercept=intercept)


def _priors(basis: Basis, examples: Examples) -> FloatArray:
    """The standard deviation of each column's coefficient."""
    share = min(1, np.sqrt(_OTHERS_AT_FULL_PRIOR / max(len(basis.curves) - len(basis.core), 1)))
    priors = []
    for place, (curve, feature) in enumerate(zip(basis.curves, examples.features, strict=True)):
        slope, bend = (_SLOPE, _BEND) if place in basis.core else (_OTHER * share, _OTHER * share / 2)
        priors += [slope, *[bend] * len(curve.knots)]
        if curve.missing_term:
            priors.append(_ACR_MISSING if feature.name == "acr_mg_g" else slope)
    priors += [_INTERACTION for _ in combinations(basis.core, 2)]
    if basis.equation is None:
        return np.array([_UNKNOWN_LEVEL, *(_WIDER_WITHOUT_EQUATION * each for each in priors)])
    return np.array([_LEVEL if examples.follow_up.timed else _UNKNOWN_LEVEL, *priors])


def _log_loss(scores: FloatArray, events: np.ndarray, weights: FloatArray) -> float:
    return float(np.sum(weights * (np.logaddexp(0, scores) - events * scores)))


def _posterior(
    columns: FloatArray, offset: FloatArray, priors: FloatArray, examples: Examples
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The most likely coefficients, the inverse of the curvature there, and their sandwich covariance.

    The outcome at half the horizon counts as much as that at its end, with an intercept of its own, so that an early
    event says more than a late one. A yes/no outcome is the same at both.
    """
    from scipy.optimize import minimize

    follow_up, end = examples.follow_up, examples.horizon_days
    times = (end, end / 2 if follow_up.timed else end)
    events = np.column_stack([follow_up.event_by(days) for days in times])
    weights = np.column_stack([censoring_weights(follow_up, days, examples.stands_for) for days in times])
    weights *= examples.stands_for[:, None] / len(times)
    precision = np.append(priors, _UNKNOWN_LEVEL) ** -2.0

    def scores(parameters: FloatArray) -> FloatArray:
        return np.add.outer(offset + columns @ parameters[:-1], [0, parameters[-1]])

    def loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        linear = scores(parameters)
        residuals = weights * (expit(linear) - events)
        gradient = np.append(residuals.sum(axis=1) @ columns, residuals[:, 1].sum()) + precision * parameters
        return _log_loss(linear, events, weights) + precision @ parameters**2 / 2, gradient

    def with_prior(both: FloatArray, crossed: FloatArray, earlier: FloatArray) -> FloatArray:
        """The prior's precision plus a sum over patients, with their weights for each part of the matrix."""
        matrix = np.diag(precision)
        for start in range(0, len(columns), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            # NumPy does only half of the work for a matrix times its own transpose.
            weighted = columns[rows].T * np.sqrt(both[rows])
            matrix[:-1, :-1] += weighted @ weighted.T
        matrix[-1, :-1] = matrix[:-1, -1] = crossed @ columns
        matrix[-1, -1] += earlier.sum()
        return matrix

    def curvature(parameters: FloatArray) -> FloatArray:
        risks = expit(scores(parameters))
        variances = weights * risks * (1 - risks)
        return with_prior(variances.sum(axis=1), variances[:, 1], variances[:, 1])

    best = minimize(loss, np.zeros(len(precision)), jac=True, hess=curvature, method="trust-exact").x
    residuals = weights * (expit(scores(best)) - events)
    total, earlier = residuals.sum(axis=1), residuals[:, 1]
    inverse = np.linalg.inv(curvature(best))
    covariance = inverse @ with_prior(total**2, total * earlier, earlier**2) @ inverse
    return best[:-1], np.asarray(inverse[:-1, :-1], dtype=float), covariance[:-1, :-1]


def _steps_that_raise_risk(basis: Basis, features: tuple[Feature, ...]) -> tuple[FloatArray, FloatArray]:
    """How the columns and the offset change over each step that must not lower the risk.

    The score is linear between knots, and in each other core feature's position, so those steps at the others'
    extremes cover every patient.
    """
    middle = np.array([curve.median for curve in basis.curves])
    columns, offsets = [np.empty((0, basis.columns(middle[None]).shape[1]))], [np.empty(0)]
    for place, (curve, feature) in enumerate(zip(basis.curves, features, strict=True)):
        if not feature.direction:
            continue
        bends = [*curve.knots, _KFRE_EGFR_LIMIT] if feature.name == "egfr" else list(curve.knots)
        stops = np.unique(np.clip([curve.low, *bends, curve.high], curve.low, curve.high))[:: feature.direction]
        others = [other for other in basis.core if other != place]
        for extremes in product(*((basis.curves[other].low, basis.curves[other].high) for other in others)):
            patients = np.tile(middle, (len(stops), 1))
            patients[:, others], patients[:, place] = extremes, stops
            columns.append(np.diff(basis.columns(patients), axis=0))
            offsets.append(np.diff(basis.offset(patients)))
    return np.vstack(columns), np.concatenate(offsets)


def _nearest_monotone(
    best: FloatArray, inverse_hessian: FloatArray, steps: FloatArray, offsets: FloatArray
) -> FloatArray:
    """The likeliest coefficients with steps @ coefficients + offsets ≥ 0, from that quadratic programme's dual."""
    from scipy.optimize import nnls

    shortfall = -(steps @ best + offsets)
    if not (shortfall > 0).any():
        return best
    # The steps are not independent of one another, so their matrix needs a trace of a ridge.
    root = np.linalg.cholesky(steps @ inverse_hessian @ steps.T + 1e-10 * np.eye(len(steps)))
    multipliers = nnls(root.T, np.linalg.solve(root, shortfall + 1e-6), maxiter=100 * len(steps))[0]
    return np.asarray(best + inverse_hessian @ steps.T @ multipliers)

"""Cause-specific hazard ratios for many variables at once, with the reason wherever there is none."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.models.learners.additive import LIFELINES_LOCK
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.significance import Z_95

NOT_ESTIMABLE = "Not estimable"
FALSE_DISCOVERY_RATE = 0.05
LEAST_PATIENTS = 10
# Wald's interval is too narrow with fewer events than this on either side of a comparison.
LEAST_EVENTS = 5
# For a joint model (Vittinghoff and McCulloch 2007).
_EVENTS_PER_VARIABLE = 5
# A standard error above this, per standard deviation, marks a coefficient on its way to infinity.
_WIDEST_ERROR = 5


@dataclass(frozen=True)
class _RiskSets:
    """Only the order of times matters, so each is the number of event times that the patient reached."""

    order: IntArray
    event: BoolArray


def hazard_ratios(
    values: FloatArray,
    labels: Sequence[str],
    follow_up: FollowUp,
    horizon_days: float,
    adjust: FloatArray | None = None,
    jointly: bool = True,
    count_others: bool = False,
) -> pd.DataFrame:
    """Cox regression with Efron's ties, censored at death and at the horizon: a row for each column of `values`.

    `jointly` fits one model of every variable and `adjust`. Otherwise each variable has a model of its own with
    `adjust` and, if `count_others`, the number of other variables that the patient has.

    The columns are label, patients and events (among those whose value is not 0), log_hazard_ratio and
    hazard_ratio (per unit), low and high (95%), p (Wald), q (Benjamini-Hochberg), why_not and note. Patients
    with unknown follow-up are left out, and a missing value takes its column's median.
    """
    from scipy.stats import false_discovery_control, norm

    known = ~np.isnan(follow_up.days)
    follow_up, missing = follow_up[known], np.isnan(values[known])
    values = _filled(values[known])
    event, has = follow_up.event_by(horizon_days), (values != 0) & ~missing
    sets = _RiskSets(np.searchsorted(np.unique(follow_up.days[event]), follow_up.days, side="right"), event)
    why = [_why_not(column, event) if follow_up.timed else "there are no follow-up times" for column in values.T]
    base = values[:, :0] if adjust is None else _filled(adjust[known])
    base = base[:, [_bounded(column, event) for column in base.T]]
    usable = [number for number, reason in enumerate(why) if not reason]
    beta, error = np.full((2, len(labels)), np.nan)
    for group in [usable] if jointly else [[number] for number in usable]:
        beside = base
        if count_others and not jointly:
            beside = np.column_stack([base, has.sum(axis=1) - has[:, group[0]]])
        for number, found in zip(group, _estimates(values[:, group], beside, sets, jointly), strict=True):
            if isinstance(found, str):
                why[number] = found
            else:
                beta[number], error[number] = found
    p = 2 * norm.sf(np.abs(beta / error))
    # Having enough events depends on the outcome, so variables that lack them still count as tests.
    q = np.where(np.isnan(p), np.nan, false_discovery_control(np.nan_to_num(p, nan=1)))
    return pd.DataFrame(
        {
            "label": list(labels),
            "patients": has.sum(axis=0),
            "events": has[event].sum(axis=0),
            "log_hazard_ratio": beta,
            "hazard_ratio": np.exp(beta),
            "low": np.exp(beta - Z_95 * error),
            "high": np.exp(beta + Z_95 * error),
            "p": p,
            "q": q,
            "why_not": why,
            "note": [
                f"{NOT_ESTIMABLE}: {reason}" if reason else f"{gaps:,} missing, set to the median" if gaps else ""
                for reason, gaps in zip(why, missing.sum(axis=0), strict=True)
            ],
        }
    )


def ratio_text(ratio: float, low: float, high: float) -> str:
    return NOT_ESTIMABLE if np.isnan(ratio) else f"{ratio:.2f} ({low:.2f} to {high:.2f})"


def _filled(values: FloatArray) -> FloatArray:
    table = pd.DataFrame(values, dtype=float)
    return np.asarray(table.fillna(table.median()).fillna(0), dtype=float)


def _why_not(column: FloatArray, event: BoolArray) -> str:
    if not column.any():
        return "no patient has it"
    if not np.ptp(column):
        return "it is the same for every patient"
    has = column != 0
    for side, rows in {"with": has, "without": ~has}.items():
        # A measurement is compared along its scale, however few of its values are 0.
        if side == "without" and len(np.unique(column)) > 2:
            continue
        if 0 < rows.sum() < LEAST_PATIENTS:
            return f"fewer than {LEAST_PATIENTS} patients {side} it"
        if rows.any() and (events := event[rows].sum()) < LEAST_EVENTS:
            return f"{f'fewer than {LEAST_EVENTS}' if events else 'no'} events in patients {side} it"
    return "" if _bounded(column, event) else "every event is at one end of its range"


def _bounded(column: FloatArray, event: BoolArray) -> bool:
    """If every event has the column's least value, or its greatest, the best coefficient is infinite."""
    return bool(event.any() and column[event].max() > column.min() and column[event].min() < column.max())


def _estimates(
    values: FloatArray, adjust: FloatArray, sets: _RiskSets, jointly: bool
) -> list[tuple[float, float] | str]:
    """From one model: each variable's coefficient and standard error, or why it has none."""
    if not values.shape[1]:
        return []
    # Those who left before the first event are in no risk set.
    rows = sets.order > 0
    design = np.column_stack([adjust, values])[rows]
    spread = design.std(axis=0, ddof=1)
    design = (design - design.mean(axis=0)) / np.where(spread > 0, spread, 1)
    kept, events = _independent(design), int(sets.event.sum())
    if jointly and events < (needed := _EVENTS_PER_VARIABLE * len(kept)):
        return [f"one model of {len(kept)} variables needs {needed:,} events, and there are {events:,}"] * len(values.T)
    found: list[tuple[float, float] | str] = ["other variables in the model determine it"] * len(spread)
    if kept and kept[-1] >= adjust.shape[1]:
        beta, error = _cox(design[:, kept], _RiskSets(sets.order[rows], sets.event[rows]))
        for column, size, width in zip(kept, beta, error, strict=True):
            settled = width < _WIDEST_ERROR
            found[column] = (size / spread[column], width / spread[column]) if settled else "the fit did not converge"
    return found[adjust.shape[1] :]


def _independent(design: FloatArray) -> list[int]:
    """The standardised columns that those before them do not explain."""
    left = design.T @ design / len(design)
    kept = []
    for column in range(len(left)):
        if left[column, column] > 1e-6:
            kept.append(column)
            left = left - np.outer(left[column], left[column]) / left[column, column]
    return kept


def _cox(design: FloatArray, sets: _RiskSets) -> tuple[FloatArray, FloatArray]:
    """Coefficients and standard errors of standardised columns; NaN if the fit fails."""
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError
    from sklearn.linear_model import PoissonRegressor

    table = pd.DataFrame(design).add_prefix("x").assign(event=sets.event, order=sets.order)
    # lifelines has no line search, and from zero it overshoots. Poisson regression with the Nelson-Aalen
    # hazard as exposure starts it close to the answer, where full steps are safe.
    at_risk = np.cumsum(np.bincount(sets.order)[::-1])[::-1]
    exposure = np.cumsum(np.bincount(sets.order, sets.event) / at_risk)[sets.order]
    with LIFELINES_LOCK, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = PoissonRegressor(alpha=1e-4, solver="newton-cholesky").fit(design, sets.event / exposure, exposure)
        for step in (1.0, 0.25):
            caught.clear()
            try:
                cox = CoxPHFitter().fit(
                    table, "order", "event", initial_point=start.coef_.copy(), fit_options={"step_size": step}
                )
            except ConvergenceError:
                continue
            if not any("failed to converge" in str(warning.message) for warning in caught):
                return cox.params_.to_numpy(), cox.standard_errors_.to_numpy()
    return np.full(len(design.T), np.nan), np.full(len(design.T), np.nan)

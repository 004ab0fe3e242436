"""Cause-specific hazard ratios for many variables at once, with the reason wherever there is none."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.cox import RiskSets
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

_Estimate = tuple[float, float] | str
"""A coefficient and its standard error, or why there is none."""


def hazard_ratios(
    values: FloatArray | BoolArray,
    labels: Sequence[str],
    follow_up: FollowUp,
    horizon_days: float,
    adjust: FloatArray | None = None,
    jointly: bool = True,
    count_others: bool = False,
) -> pd.DataFrame:
    """How many times faster the outcome comes for each unit of a variable: a row for each column of `values`.

    Each is exp(β) from a Cox regression with Efron's ties, censored at death and at the horizon.

    `jointly` fits one model of every variable and `adjust`. Otherwise each variable has a model of its own with
    `adjust` and, if `count_others`, the number of other variables that the patient has.

    The columns are label, patients and events (among those whose value is not 0), log_hazard_ratio and hazard_ratio
    (per unit), low and high (95%), p (Wald), q (Benjamini-Hochberg), why_not and note. Patients with unknown follow-up
    are left out, and a missing value takes its column's median.
    """
    from scipy.stats import false_discovery_control, norm

    known = ~np.isnan(follow_up.days)
    follow_up, values = follow_up[known], values[known].copy(order="F")
    missing = pd.isna(values)
    event, has = follow_up.event_by(horizon_days), (values != 0) & ~missing
    values = _filled(values) if missing.any() else values
    why = [
        _why_not(column.astype(float), event) if follow_up.timed else "there are no follow-up times"
        for column in values.T
    ]
    beta, error = np.full((2, len(labels)), np.nan)
    if usable := [number for number, reason in enumerate(why) if not reason]:
        sets = RiskSets.of(follow_up.days, event)
        base = np.empty((len(event), 0)) if adjust is None else _filled(adjust[known])
        base = base[:, [_bounded(column, event) for column in base.T]]
        if jointly:
            estimates = _together(values[:, usable], base, sets)
        else:
            estimates = list(_one_by_one(values[:, usable], base, sets, has.sum(axis=1) if count_others else None))
        for number, found in zip(usable, estimates, strict=True):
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


def _filled(values: FloatArray | BoolArray) -> FloatArray:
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
        if side == "without" and np.ptp(column[has]):
            continue
        if 0 < rows.sum() < LEAST_PATIENTS:
            return f"fewer than {LEAST_PATIENTS} patients {side} it"
        if rows.any() and (events := event[rows].sum()) < LEAST_EVENTS:
            return f"{f'fewer than {LEAST_EVENTS}' if events else 'no'} events in patients {side} it"
    return "" if _bounded(column, event) else "every event is at one end of its range"


def _bounded(column: FloatArray, event: BoolArray) -> bool:
    """Whether the column's coefficient is finite. It is not if every event has its least value, or its greatest."""
    return bool(event.any() and column[event].max() > column.min() and column[event].min() < column.max())


def _together(values: FloatArray | BoolArray, adjust: FloatArray, sets: RiskSets) -> list[_Estimate]:
    design, spread = _standardised(np.column_stack([adjust, values]), sets)
    kept, events = _independent(design), len(sets.events)
    if events < (needed := _EVENTS_PER_VARIABLE * len(kept)):
        return [f"one model of {len(kept)} variables needs {needed:,} events, and there are {events:,}"] * len(values.T)
    return _estimates(design, spread, sets, np.zeros(len(design)))[adjust.shape[1] :]


def _one_by_one(
    values: FloatArray | BoolArray, adjust: FloatArray, sets: RiskSets, held: IntArray | None
) -> Iterator[_Estimate]:
    """Each variable's estimate from a model of its own. `held` is the number of the variables that each patient has.

    Every fit starts from the model of only the terms that they share, which saves steps.
    """
    shared = adjust if held is None else np.column_stack([adjust, held])
    design, spread = _standardised(np.column_stack([shared, values[:, 0]]), sets)
    start = np.zeros(len(design))
    if kept := _independent(design[:-1]):
        beta, error = sets.fit(design[kept])
        start[kept] = np.where(error < _WIDEST_ERROR, beta, 0)
    own = slice(adjust.shape[1], None)
    for column in values.T:
        others = [] if held is None else [held - (column != 0)]
        design[own], spread[own] = _standardised(np.array([*others, column]).T, sets)
        yield _estimates(design, spread, sets, start)[-1]


def _standardised(columns: FloatArray, sets: RiskSets) -> tuple[FloatArray, FloatArray]:
    """The columns as a design for `sets`, with mean 0 and variance 1; and their standard deviations before that."""
    design = np.ascontiguousarray(columns.T.take(sets.patients, axis=1), dtype=float)
    spread = design.std(axis=1)
    return (design - design.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)[:, None], spread


def _estimates(design: FloatArray, spread: FloatArray, sets: RiskSets, start: FloatArray) -> list[_Estimate]:
    """Fit one model. Each variable gets its coefficient and error in its own units, or the reason for none."""
    found: list[_Estimate] = ["other variables in the model determine it"] * len(design)
    if kept := _independent(design):
        for row, size, width in zip(kept, *sets.fit(design[kept], start[kept]), strict=True):
            settled = width < _WIDEST_ERROR
            found[row] = (size / spread[row], width / spread[row]) if settled else "the fit did not converge"
    return found


def _independent(design: FloatArray) -> list[int]:
    """The standardised variables that those before them do not explain."""
    left = design @ design.T / design.shape[1]
    kept = []
    for row in range(len(left)):
        if left[row, row] > 1e-6:
            kept.append(row)
            left = left - np.outer(left[row], left[row]) / left[row, row]
    return kept

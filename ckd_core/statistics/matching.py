"""Propensity-score matching, and how alike it leaves cases and controls."""

import math
from bisect import bisect_left

import numpy as np

from ckd_core.statistics.arrays import BoolArray, FloatArray

# In standard deviations of the score's logit (Austin 2011).
CALIPER = 0.2


def matched(covariates: FloatArray, case: BoolArray, controls_per_case: int) -> BoolArray:
    """Who is kept: each case with its full set of nearest controls within the caliper, none used twice.

    Cases choose in a random order, and a patient who lacks a covariate is never matched.
    """
    from sklearn.linear_model import LogisticRegression

    kept, usable = np.zeros(len(case), dtype=bool), ~np.isnan(covariates).any(axis=1)
    if not ((usable & case).any() and (usable & ~case).any()):
        return kept
    score = np.full(len(case), np.nan)
    propensity = LogisticRegression(C=1e4, solver="newton-cholesky").fit(covariates[usable], case[usable])
    score[usable] = propensity.decision_function(covariates[usable])
    random, reach = np.random.default_rng(0), CALIPER * np.nanstd(score)
    controls = random.permutation(np.flatnonzero(usable & ~case))
    free = controls[np.argsort(score[controls], kind="stable")].tolist()
    for patient in random.permutation(np.flatnonzero(usable & case)):
        middle = bisect_left(free, score[patient], key=score.__getitem__)
        around = range(max(middle - controls_per_case, 0), min(middle + controls_per_case, len(free)))
        nearest = sorted((abs(score[free[place]] - score[patient]), place) for place in around)[:controls_per_case]
        if len(nearest) == controls_per_case and nearest[-1][0] <= reach:
            chosen = [free.pop(place) for place in sorted((place for _, place in nearest), reverse=True)]
            kept[[patient, *chosen]] = True
    return kept


def standardised_difference(values: FloatArray, case: BoolArray) -> float:
    """How far apart cases and controls are, in standard deviations; 0 if they are alike.

    It is (the cases' mean − the controls' mean) / √((the cases' variance + the controls' variance) / 2).
    """
    groups = [values[who & ~np.isnan(values)] for who in (case, ~case)]
    if min(map(len, groups)) < 2:
        return math.nan
    spread = math.sqrt(sum(each.var(ddof=1) for each in groups) / 2)
    return float(groups[0].mean() - groups[1].mean()) / spread if spread else 0.0

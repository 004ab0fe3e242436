"""Each test's last value, mean, slope and number of abnormal results in the look-back."""

import numpy as np

from ckd_core.cohorts.tallies import within
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.feature import Feature, Scale
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.records.events import Kind
from ckd_core.terminology.labs import LABS

SLOPE_SPAN_DAYS = 90
_SKEWED = {"acr_mg_g", "pcr_mg_g", "creatinine_mg_dl"}
_SUMMARIES = ("last", "mean", "slope", "abnormal")


def _build(context: Context) -> FeatureMatrix:
    """Values are outpatient ones, since those in hospital reflect the acute illness; a bound is in no slope."""
    days = context.settings.lookback_days
    found = context.source.query(f"""
        WITH recent AS (
            SELECT place, measure, abnormal, value, inpatient, day - cutoff AS day,
                   CASE WHEN NOT inpatient AND bound = 0 THEN day - cutoff END AS exact_day
            FROM results JOIN cohort USING (person) WHERE {within(days)}
        )
        SELECT place, measure,
            arg_max(value, CASE WHEN NOT inpatient THEN day END) AS "last",
            round(avg(CASE WHEN NOT inpatient THEN value END), 6) AS mean,
            CASE WHEN max(exact_day) - min(exact_day) >= {SLOPE_SPAN_DAYS}
                 THEN round(365.25 * regr_slope(value, exact_day), 6) END AS slope,
            nullif(count(CASE WHEN abnormal THEN 1 END), 0) AS abnormal
        FROM recent GROUP BY place, measure""")
    measure, measures = found["measure"].factorize(sort=True)
    values = found[list(_SUMMARIES)].to_numpy(dtype=float, na_value=np.nan)
    rows, summary = np.nonzero(~np.isnan(values))
    features = [_feature(name, each, context) for name in measures for each in _SUMMARIES]
    columns = measure[rows] * len(_SUMMARIES) + summary
    return FeatureMatrix.from_entries(
        features, len(context.cohort), found["place"].to_numpy()[rows], columns, values[rows, summary]
    )


def _feature(measure: str, summary: str, context: Context) -> Feature:
    lab, level = LABS[measure], Scale.LOG if measure in _SKEWED else Scale.LINEAR
    label, unit, scale = {
        "last": (f"{lab.label}, latest", lab.unit, level),
        "mean": (f"{lab.label}, average {context.window}", lab.unit, level),
        "slope": (f"{lab.label}, trend", f"{lab.unit} a year", Scale.LINEAR),
        "abnormal": (lab.label, f"abnormal result(s) {context.window}", Scale.COUNT),
    }[summary]
    return Feature(
        f"lab:{measure}:{summary}",
        label,
        unit,
        scale,
        sparse=scale is Scale.COUNT,
        concept=f"lab:{measure}",
        window_days=context.settings.lookback_days,
    )


LAB_RESULTS = Block("labs", "Test results", _build, (Kind.LAB,))

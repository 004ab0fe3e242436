"""The adjusted hazard of each disease cluster."""

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.hazard_ratios import hazard_ratios
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.studies.horizons import Horizon

# Below what assays report, and a result of 0 has no logarithm.
_LEAST_ACR_MG_G = 1.0


def cluster_hazard_ratios(cohort: Cohort, present: BoolArray, horizon: Horizon) -> pd.DataFrame:
    """By cluster, from 1. `present` has a row for each patient whose follow-up is known."""
    assert cohort.follow_up is not None
    k, columns, follow_up = present.shape[1], list(covariates_of(cohort).values()), cohort.follow_up[cohort.followed]
    # A test that was not done says something too, so its absence is a term of its own.
    adjust = np.column_stack([*columns, *map(np.isnan, columns)]) if columns else None
    table = hazard_ratios(
        present.astype(float), [""] * k, follow_up, horizon.days, adjust, jointly=False, count_others=True
    )
    return table.assign(prevalence=present.mean(axis=0)).set_axis(pd.RangeIndex(1, k + 1, name="cluster"))


def covariates_of(cohort: Cohort) -> dict[str, FloatArray]:
    columns = {
        "age": cohort.column("age"),
        "sex": cohort.column("male"),
        "eGFR": cohort.column("egfr"),
        "log ACR": np.log(np.maximum(cohort.column("acr_mg_g"), _LEAST_ACR_MG_G)),
    }
    followed = {name: values[cohort.followed] for name, values in columns.items()}
    return {name: values for name, values in followed.items() if not np.isnan(values).all()}

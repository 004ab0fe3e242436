"""Baseline tables whose true risks are known."""

import numpy as np
import pandas as pd

from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.cohorts.cohort import Cohort
from ckd_core.records.identity import identify
from ckd_core.statistics.follow_up import FollowUp


def registry(patients=1500, seed=0, frailty_effect=1.5, death_rate=0.05, loss_rate=0.08):
    """Kidney failure follows the North American KFRE, times a hazard ratio for `heart_failure` that KFRE cannot see."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "patient_id": [f"P{number:05}" for number in range(patients)],
            "age": random.integers(30, 90, patients).astype(float),
            "male": random.integers(0, 2, patients).astype(float),
            "egfr": random.uniform(12, 59, patients).round(1),
            "acr_mg_g": np.exp(random.normal(4.5, 1.5, patients)).clip(1, 9000).round(1),
            "heart_failure": (random.random(patients) < 0.3).astype(float),
        }
    )
    hazard = -np.log1p(-EQUATIONS["kfre-4-north-america"].risk(table, 60)) / 5
    hazard = hazard * np.exp(frailty_effect * table["heart_failure"].to_numpy())
    years = np.column_stack([random.exponential(1 / rate, patients) for rate in (loss_rate, hazard, death_rate)])
    years[:, 0] = np.minimum(years[:, 0], 7)
    table["followup_days"] = np.ceil(years.min(axis=1) * 365.25)
    table["event"], table["death"] = (years.argmin(axis=1) == 1) * 1.0, (years.argmin(axis=1) == 2) * 1.0
    table.attrs["true_risk_5y"] = list(hazard / (hazard + death_rate) * -np.expm1(-5 * (hazard + death_rate)))
    return table


def cohort(table, real_ids=True, dataset=1):
    status = (table["event"] + 2 * table["death"]).to_numpy(dtype=np.int64)
    patients = table.reset_index(drop=True)
    patients.attrs = {}
    patients = patients.join(identify(patients, np.full(len(table), real_ids))).assign(dataset_key=dataset)
    return Cohort(patients, "kidney failure", FollowUp(table["followup_days"].to_numpy(), status))

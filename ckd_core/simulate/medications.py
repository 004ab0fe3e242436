"""Pharmacy fills, with gaps in care: some never get a drug they need, and some keep one they should stop."""

import numpy as np
import pyarrow as pa

from ckd_core.simulate.families import FamilyHistories, data_table
from ckd_core.simulate.health import Health
from ckd_core.simulate.history import TrueCourse
from ckd_core.simulate.members import Members, dates, has_arrived
from ckd_core.statistics.arrays import BoolArray, FloatArray

_FINERENONE_FROM = 39  # October 2021
_REFILLED = 0.85


def _shares_treated(health: Health, comorbidities: FamilyHistories) -> dict[str, FloatArray | BoolArray]:
    having = comorbidities.of
    vascular = having("coronary disease") | having("stroke") | having("peripheral artery disease")
    diabetic_ckd = health.diabetes & health.ckd_coded & (health.albuminuria > 0) & (health.egfr > 25)
    return {
        "ACE inhibitor or ARB": health.on_acei_arb,
        "SGLT2 inhibitor": health.on_sglt2_inhibitor,
        "finerenone": 0.06 * (diabetic_ckd & health.on_acei_arb & (health.quarter >= _FINERENONE_FROM)),
        "statin": np.select([vascular, health.diabetes | health.ckd_coded], [0.6, 0.42], 0.03),
        "metformin": health.diabetes * ~health.on_dialysis * np.where(health.egfr < 30, 0.12, 0.48),
        "insulin": health.diabetes * (0.1 + 0.08 * health.impairment),
        "other antihypertensive": health.hypertension * (0.1 + 0.08 * health.impairment),
        "beta blocker": 0.35 * health.heart_failure,
        "loop diuretic": 0.35 * health.heart_failure + 0.2 * (health.egfr < 25),
        "NSAID": (having("osteoarthritis") | having("back pain")) * np.where(health.ckd_coded, 0.12, 0.2),
        "anticoagulant": 0.25 * having("arrhythmia"),
        "urate lowering": 0.3 * having("gout"),
        "thyroid hormone": 0.3 * having("thyroid disease"),
        "antidepressant": 0.25 * having("depression and anxiety"),
        "acid suppressant": 0.25 * having("upper digestive disease"),
        "inhaler": 0.25 * having("chronic lung disease"),
        "phosphate binder": 0.6 * health.on_dialysis,
        "immunosuppressant": health.transplanted,
    }


def medications_table(
    members: Members, history: TrueCourse, comorbidities: FamilyHistories, rng: np.random.Generator
) -> pa.Table:
    """A patient keeps to one drug of a class, and collects 90 days of it on the same day of most quarters."""
    patient, patients, known = history.health.patient, len(members.numbers), data_table("drugs")
    fills = []
    for drug_class, share in _shares_treated(history.health, comorbidities).items():
        rows = np.flatnonzero(rng.random(patients)[patient] < share)
        own_drug = rng.choice(np.flatnonzero(known["class"] == drug_class), patients)
        days_in = rng.integers(0, 90, patients)[patient[rows]]
        day = history.first_day[rows] + days_in
        filled = (days_in < history.days[rows]) & (rng.random(len(rows)) < _REFILLED) & has_arrived(day, rng)
        fills.append(np.stack([patient[rows], day, own_drug[patient[rows]]])[:, filled])
    every = np.concatenate(fills, axis=1)
    patient, day, drug = every[:, np.lexsort((every[1], every[0]))]
    return pa.table(
        {
            "patient_id": members.ids.take(patient),
            "date": dates(day),
            "code": pa.array(known["code"]).take(drug),
            "system": pa.repeat("ATC", len(drug)),
            "name": pa.array(known["name"]).take(drug),
            "days_supply": np.full(len(drug), 90),
            "cost": np.round(known["cost_per_fill"].to_numpy()[drug] * rng.lognormal(0, 0.15, len(drug)), 2),
        }
    )

"""Pharmacy fills, with gaps in care: some never get a drug they need, and some keep one they should stop."""

import numpy as np
import pandas as pd
import pyarrow as pa

from ckd_core.simulate.families import FamilyHistories, data_table
from ckd_core.simulate.health import Health
from ckd_core.simulate.history import NEVER, TrueCourse
from ckd_core.simulate.members import Members, dates, has_arrived
from ckd_core.simulate.stories import PREGNANCY_DAYS, Stories
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

_FINERENONE_FROM = 39  # October 2021
_REFILLED = 0.85
_STOPPED_IN_PREGNANCY = ("ACE inhibitor or ARB", "SGLT2 inhibitor", "finerenone", "statin", "NSAID", "anticoagulant")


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
    members: Members, history: TrueCourse, comorbidities: FamilyHistories, stories: Stories, rng: np.random.Generator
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
    patient, day, drug = every = every[:, np.lexsort((every[1], every[0]))]
    price = rng.lognormal(0, 0.15, len(drug))

    days_pregnant = day - stories.conception_day[row := history.row_on(patient, day)]
    stopped = (days_pregnant > 40) & (days_pregnant < PREGNANCY_DAYS) & (history.lot(stories.rng)[row] < 0.6)
    stopped &= known["class"].isin(_STOPPED_IN_PREGNANCY).to_numpy()[drug]
    anticoagulated = patient[(known["class"] == "anticoagulant").to_numpy()[drug]]
    further = _story_fills(history, stories, anticoagulated)
    further[2] += len(known)
    every = np.concatenate([every[:, ~stopped], further], axis=1)
    price = np.concatenate([price[~stopped], stories.rng.lognormal(0, 0.15, further.shape[1])])
    order = np.argsort(every[0] * NEVER + every[1], kind="stable")
    patient, day, drug = every[:, order]
    known = pd.concat([known.assign(days_supply=90), data_table("story_drugs")], ignore_index=True)
    return pa.table(
        {
            "patient_id": members.ids.take(patient),
            "date": dates(day),
            "code": pa.array(known["code"]).take(drug),
            "system": pa.repeat("ATC", len(drug)),
            "name": pa.array(known["name"]).take(drug),
            "days_supply": known["days_supply"].to_numpy()[drug],
            "cost": np.round(known["cost_per_fill"].to_numpy()[drug] * price[order], 2),
        }
    )


def _story_fills(history: TrueCourse, stories: Stories, anticoagulated: IntArray) -> IntArray:
    """The patient, day and row of `story_drugs.csv` of each fill. No one gets a second anticoagulant."""
    fills = []
    for drug, (name, prescribed) in enumerate(stories.prescribed.items()):
        rows = np.flatnonzero(prescribed)
        patient = history.health.patient[rows]
        day = history.first_day[rows] + stories.fill_days_in[patient]
        filled = history.is_recorded(patient, day, stories.rng)
        if name == "dabigatran":
            filled &= ~np.isin(patient, anticoagulated)
        fills.append(np.stack([patient, day, np.full(len(day), drug)])[:, filled])
    return np.concatenate(fills, axis=1)

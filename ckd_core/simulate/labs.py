"""Laboratory results and vital signs. Who is tested depends on how ill they are known to be."""

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from ckd_core.simulate.encounters import Encounters, VisitPlace, VisitReason
from ckd_core.simulate.families import data_table
from ckd_core.simulate.health import Health
from ckd_core.simulate.history import TrueCourse
from ckd_core.simulate.members import Members, dates
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray


def creatinine_mg_dl(egfr: FloatArray, age: FloatArray, male: BoolArray) -> FloatArray:
    """The creatinine at which CKD-EPI 2021 gives this eGFR."""
    ratio = egfr / (142 * 0.9938**age * np.where(male, 1, 1.012))
    exponent = np.where(ratio < 1, -1.2, np.where(male, -0.302, -0.241))
    return np.asarray(np.where(male, 0.9, 0.7) * ratio ** (1 / exponent))


def _results(health: Health, injury: FloatArray, own: FloatArray, rng: np.random.Generator) -> dict[str, FloatArray]:
    """What each test would show. `injury` divides eGFR; `own` holds lasting personal deviations."""
    count = len(injury)
    traits = iter(own)

    def spread(between_patients: float, between_tests: float) -> FloatArray:
        return np.asarray(between_patients * next(traits) + rng.normal(0, between_tests, count))

    # A given error in creatinine moves a high eGFR less than a low one.
    egfr = health.egfr / injury * rng.lognormal(0, np.where(health.egfr < 90, 0.075, 0.03))
    egfr = np.clip(egfr, 3, 165 * 0.9938**health.age)
    stages = np.maximum(60 - egfr, 0) / 15
    pressure = spread(9, 10) + 12 * health.hypertension - 5 * health.on_acei_arb + 1.5 * health.albuminuria
    ldl = np.maximum(118 + spread(26, 14) - 14 * health.diabetes, 25)
    hdl = np.maximum(58 + spread(11, 4) - 9 * health.male - 5 * health.diabetes, 18)
    triglycerides = np.exp(4.75 + spread(0.35, 0.2) + 0.25 * health.diabetes)
    return {
        "Creatinine": creatinine_mg_dl(egfr, health.age, health.male),
        "eGFR": egfr,
        "Urine albumin/creatinine ratio": np.exp(health.log_acr + rng.normal(0, 0.4, count)),
        "HbA1c": np.where(health.diabetes, 7.3, 5.5) * np.exp(spread(0.04, 0.02) * (1 + 2 * health.diabetes)),
        "Potassium": 4.2 + spread(0.22, 0.28) + 0.16 * stages + 0.15 * health.on_acei_arb,
        "Bicarbonate": 26.8 + spread(1.5, 1.7) - 0.38 * stages**2,
        "Albumin": 4.2 + spread(0.2, 0.18) - 0.08 * health.albuminuria - 0.35 * health.liver_disease,
        "Phosphate": 3.45 + spread(0.3, 0.35) + 0.13 * stages**2,
        "Calcium": 9.5 + spread(0.28, 0.25) - 0.05 * stages**2,
        "Haemoglobin": 13.4 + spread(0.9, 0.5) + 1.3 * health.male - 0.85 * stages,
        "Total cholesterol": ldl + hdl + triglycerides / 5,
        "LDL cholesterol": ldl,
        "HDL cholesterol": hdl,
        "Triglycerides": triglycerides,
        "Systolic blood pressure": 124 + pressure + 0.2 * (health.age - 65),
        "Diastolic blood pressure": 73 + 0.4 * pressure + spread(4, 5) - 0.15 * (health.age - 65),
        "Body mass index": np.exp(3.28 + spread(0.16, 0.02) + 0.12 * health.diabetes),
    }


def _ordered(
    health: Health, admitted: BoolArray, specialist: BoolArray, rng: np.random.Generator
) -> dict[str, BoolArray]:
    def panel(at_check_up: ArrayLike, by_specialist: float, in_hospital: float) -> BoolArray:
        chance = np.select([admitted, specialist], [in_hospital, by_specialist], at_check_up)
        return rng.random(len(admitted)) < chance

    suspected = health.ckd_coded | (health.egfr < 62)
    kidney = panel(0.65 + 0.3 * suspected, 1, 1)
    electrolytes = kidney & panel(0.1 + 0.3 * suspected, 0.9, 0.3)
    minerals = electrolytes & panel(0.55 * suspected, 0.8, 0.1)
    urine = kidney & panel(0.05 + 0.3 * health.diabetes + 0.58 * suspected, 0.7, 0) & ~health.on_dialysis
    lipids = panel(0.1 + 0.08 * health.diabetes, 0.03, 0)
    pressure = panel(0.3 + 0.2 * health.hypertension, 0.6, 0)
    return {
        **dict.fromkeys(["Creatinine", "eGFR"], kidney),
        **dict.fromkeys(["Potassium", "Bicarbonate"], electrolytes),
        **dict.fromkeys(["Albumin", "Phosphate", "Calcium"], minerals),
        **dict.fromkeys(["Total cholesterol", "LDL cholesterol", "HDL cholesterol", "Triglycerides"], lipids),
        **dict.fromkeys(["Systolic blood pressure", "Diastolic blood pressure"], pressure),
        "Urine albumin/creatinine ratio": urine,
        "HbA1c": panel(0.04 + 0.65 * health.diabetes, 0.05, 0),
        "Haemoglobin": panel(0.1 + 0.1 * suspected, 0.6, 0.3),
        "Body mass index": pressure & panel(0.5, 0.2, 0),
    }


def _samples(encounters: Encounters, rng: np.random.Generator) -> tuple[IntArray, IntArray, FloatArray]:
    """The encounter, day and depth of injury of each occasion for tests."""
    aki = encounters.held_for(VisitReason.AKI, VisitReason.AKI_WITH_DIALYSIS)
    admitted = encounters.setting == VisitPlace.INPATIENT
    draws = rng.random(len(aki))
    tested = (
        encounters.held_for(VisitReason.CHECK_UP, VisitReason.FIRST_CKD_CODE, VisitReason.KIDNEY_CLINIC)
        | (encounters.held_for(VisitReason.DIALYSIS) & (draws < 0.2))
        | admitted
    )
    peak = np.where(aki, 1.6, 1.0) + rng.exponential(np.where(aki, 0.7, 0.1)) * admitted
    peak += 2 * encounters.held_for(VisitReason.AKI_WITH_DIALYSIS)
    first, again = np.flatnonzero(tested), np.flatnonzero(aki & (encounters.end_day > encounters.day))
    return (
        np.concatenate([first, again]),
        np.concatenate([encounters.day[first], encounters.end_day[again]]),
        np.concatenate([peak[first], peak[again] ** 0.25]),
    )


def labs_table(members: Members, history: TrueCourse, encounters: Encounters, rng: np.random.Generator) -> pa.Table:
    encounter, day, injury = _samples(encounters, rng)
    order = np.lexsort((day, encounters.patient[encounter]))
    encounter, day, injury = encounter[order], day[order], injury[order]
    health, setting = history.health.take(encounters.row[encounter]), encounters.setting[encounter]
    known = data_table("labs")
    own = rng.standard_normal((len(known), len(members.numbers)))[:, health.patient]
    results = _results(health, injury, own, rng)
    ordered = _ordered(health, setting == VisitPlace.INPATIENT, setting == VisitPlace.NEPHROLOGY, rng)

    sample, lab = np.nonzero(np.column_stack([ordered[name] for name in known["name"]]))
    value = np.column_stack(
        [results[lab.name].clip(lab.least, lab.most).round(lab.decimals) for lab in known.itertuples()]
    )[sample, lab]
    abnormal = (value < known["normal_from"].to_numpy()[lab]) | (value > known["normal_to"].to_numpy()[lab])
    return pa.table(
        {
            "patient_id": members.ids.take(health.patient[sample]),
            "date": dates(day[sample]),
            "code": pa.array(known["code"]).take(lab),
            "name": pa.array(known["name"]).take(lab),
            "value": value,
            "unit": pa.array(known["unit"]).take(lab),
            "abnormal": abnormal.astype(np.int8),
        }
    )

"""Laboratory results and vital signs. Who is tested depends on how ill they are known to be."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from ckd_core.simulate.encounters import Encounters, VisitPlace, VisitReason
from ckd_core.simulate.families import data_table
from ckd_core.simulate.health import LOG_NEPHROTIC, Health, chance_of_aki, logistic
from ckd_core.simulate.history import NEVER, TrueCourse
from ckd_core.simulate.members import Members, dates, has_arrived
from ckd_core.simulate.stories import Stories
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

_TRAITS = 17  # Enough for `_results`. Another number would shift the random stream.
_CYSTATIN_FROM = 24  # 2018


@dataclass(frozen=True)
class _Samples:
    """Occasions for tests: by test, what each would show and whether it was ordered."""

    row: IntArray
    day: IntArray
    results: dict[str, FloatArray]
    ordered: dict[str, BoolArray]

    def joined(self, other: Self) -> Self:
        """A test that `other` lacks was not ordered there."""
        absent = np.zeros(len(other.row), dtype=bool)
        return type(self)(
            np.append(self.row, other.row),
            np.append(self.day, other.day),
            {name: np.append(own, other.results.get(name, absent)) for name, own in self.results.items()},
            {name: np.append(own, other.ordered.get(name, absent)) for name, own in self.ordered.items()},
        )


def creatinine_mg_dl(egfr: FloatArray, age: FloatArray, male: BoolArray) -> FloatArray:
    """The creatinine at which CKD-EPI 2021 gives this eGFR."""
    ratio = egfr / (142 * 0.9938**age * np.where(male, 1, 1.012))
    exponent = np.where(ratio < 1, -1.2, np.where(male, -0.302, -0.241))
    return np.asarray(np.where(male, 0.9, 0.7) * ratio ** (1 / exponent))


def cystatin_mg_l(egfr: FloatArray, age: FloatArray, male: BoolArray) -> FloatArray:
    """The cystatin C at which CKD-EPI 2012 gives this eGFR."""
    ratio = egfr / (133 * 0.996**age * np.where(male, 1, 0.932))
    return np.asarray(0.8 * ratio ** (1 / np.where(ratio < 1, -1.328, -0.499)))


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


def _unscheduled_samples(
    history: TrueCourse, encounters: Encounters, stories: Stories
) -> tuple[IntArray, IntArray, FloatArray]:
    """The patient, day and depth of injury of kidney tests outside any encounter.

    They show AKI in the community, which leaves no lasting loss, and check on drugs that raise potassium.
    Of these only the retests after AKI arrive late, as claims do, so that the records end with some trouble open.
    """
    health, rng = history.health, stories.rng
    at_home = ~history.aki & (health.egfr > 25)
    rows = np.flatnonzero(at_home & (rng.random(len(at_home)) < 0.5 * chance_of_aki(health)))
    ill, day, peak = health.patient[rows], history.some_day(rows, rng), 1.7 + rng.exponential(0.5, len(rows))
    stays = np.flatnonzero(encounters.held_for(VisitReason.AKI))
    treated = np.flatnonzero(stories.prescribed["trimethoprim"] & (health.on_acei_arb | health.ckd_coded))
    started = history.first_day[treated] + stories.fill_days_in[health.patient[treated]]
    watched = np.flatnonzero(stories.prescribed["spironolactone"])
    retest = day + rng.integers(2, 15, len(rows))
    review = encounters.end_day[stays] + rng.integers(7, 60, len(stays))
    occasions: list[tuple[ArrayLike, ...]] = [
        (ill, day, peak, 1.0),
        (ill, retest, peak**0.1, 0.9 * has_arrived(retest, rng)),
        (encounters.patient[stays], review, 1.0, 0.7 * has_arrived(review, rng)),
        (health.patient[treated], started + 4, 1.1, 0.3),
        (health.patient[watched], history.some_day(watched, rng), 1.0, 0.4),
    ]
    patient, day, injury, chance = np.concatenate([np.broadcast_arrays(*each) for each in occasions], axis=1)
    patient, day = patient.astype(np.int64), day.astype(np.int64)
    done = (rng.random(len(day)) < chance) & (day <= history.last_day[patient])
    return patient[done], day[done], injury[done]


def _with_stories(samples: _Samples, history: TrueCourse, stories: Stories) -> _Samples:
    """Add bouts of high potassium, the low albumin of the nephrotic, cystatin C and weight."""
    row, results, ordered, rng = samples.row, samples.results, samples.ordered, stories.rng
    health, count = history.health.take(row), len(row)
    days_in = samples.day - history.first_day[row] - stories.fill_days_in[health.patient]
    sparing = 1.0 * stories.prescribed["spironolactone"][row]
    sparing += stories.prescribed["trimethoprim"][row] & (days_in > 0) & (days_in <= 7)
    stages = np.maximum(60 - results["eGFR"], 0) / 15
    bout = rng.random(count) < logistic(-5.0 + 0.65 * stages + 0.7 * health.on_acei_arb + 1.1 * sparing)
    nephrotic = logistic((health.log_acr - LOG_NEPHROTIC) / 0.2)
    height_m = 1.62 + 0.14 * health.male + 0.06 * rng.standard_normal(len(history.last_day))[health.patient]
    # Creatinine depends on muscle and cystatin C does not, so the two disagree in the same way each time.
    discord = (0.75 + 0.4 * history.lot(rng)[row]) * rng.lognormal(0, 0.05, count)
    doubtful = (results["eGFR"] > 25) & (results["eGFR"] < 60) & (health.quarter >= _CYSTATIN_FROM)
    heavy = ordered["Urine albumin/creatinine ratio"] & (rng.random(count) < nephrotic)
    results = results | {
        "Potassium": results["Potassium"] + 0.25 * sparing + bout * (0.7 + rng.exponential(0.45, count)),
        "Albumin": results["Albumin"] - 1.2 * nephrotic,
        "Cystatin C": cystatin_mg_l(results["eGFR"] * discord, health.age, health.male),
        "Weight": results["Body mass index"] * height_m**2,
    }
    ordered = ordered | {
        "Albumin": ordered["Albumin"] | heavy,
        "Cystatin C": ordered["Urine albumin/creatinine ratio"] & doubtful & (rng.random(count) < 0.1),
        "Weight": ordered["Body mass index"],
    }
    return _Samples(row, samples.day, results, ordered)


def _potassium_repeats(samples: _Samples, history: TrueCourse, rng: np.random.Generator) -> _Samples:
    """A high potassium is nearly always measured again, the sooner the higher, and has come down."""
    potassium = samples.results["Potassium"].round(1)
    high = np.flatnonzero(samples.ordered["Potassium"] & (potassium >= 5.5))
    patient, severe = history.health.patient[samples.row[high]], potassium[high] >= 6
    day = samples.day[high] + rng.integers(1, np.where(severe, 4, 15))
    done = (rng.random(len(high)) < np.where(severe, 0.97, 0.85)) & history.is_recorded(patient, day, rng)
    settled = rng.normal(4.8, 0.25, len(high)).clip(max=5.4)
    row = history.row_on(patient[done], day[done])
    return _Samples(row, day[done], {"Potassium": settled[done]}, {"Potassium": done[done]})


def labs_table(
    members: Members, history: TrueCourse, encounters: Encounters, stories: Stories, rng: np.random.Generator
) -> pa.Table:
    encounter, day, injury = _samples(encounters, rng)
    order = np.lexsort((day, encounters.patient[encounter]))
    encounter, day, injury = encounter[order], day[order], injury[order]
    row, setting = encounters.row[encounter], encounters.setting[encounter]
    health, own = history.health.take(row), rng.standard_normal((_TRAITS, len(members.numbers)))
    results = _results(health, injury * stories.graft_injury[row], own[:, health.patient], rng)
    ordered = _ordered(health, setting == VisitPlace.INPATIENT, setting == VisitPlace.NEPHROLOGY, rng)
    attended = ~stories.missed[encounter]
    samples = _Samples(row, day, results, {name: asked & attended for name, asked in ordered.items()})

    patient, day, injury = _unscheduled_samples(history, encounters, stories)
    row = history.row_on(patient, day)
    results = _results(history.health.take(row), injury * stories.graft_injury[row], own[:, patient], stories.rng)
    ordered = dict.fromkeys(["Creatinine", "eGFR", "Potassium"], np.ones(len(row), dtype=bool))
    samples = _with_stories(samples.joined(_Samples(row, day, results, ordered)), history, stories)
    return _table(members, history, samples.joined(_potassium_repeats(samples, history, stories.rng)))


def _table(members: Members, history: TrueCourse, samples: _Samples) -> pa.Table:
    known, patient = data_table("labs"), history.health.patient[samples.row]
    order = np.argsort(patient * NEVER + samples.day, kind="stable")
    sample, lab = np.nonzero(np.column_stack([samples.ordered[name] for name in known["name"]])[order])
    sample = order[sample]
    value = np.column_stack(
        [samples.results[lab.name].clip(lab.least, lab.most).round(lab.decimals) for lab in known.itertuples()]
    )[sample, lab]
    abnormal = (value < known["normal_from"].to_numpy()[lab]) | (value > known["normal_to"].to_numpy()[lab])
    return pa.table(
        {
            "patient_id": members.ids.take(patient[sample]),
            "date": dates(samples.day[sample]),
            "code": pa.array(known["code"]).take(lab),
            "name": pa.array(known["name"]).take(lab),
            "value": value,
            "unit": pa.array(known["unit"]).take(lab),
            "abnormal": abnormal.astype(np.int8),
        }
    )

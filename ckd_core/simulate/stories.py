"""What a clinic meets besides the slow course of CKD: missed care, pregnancy, failing grafts and risky drugs.

Each follows from the hidden state, and none changes it. They are drawn from a random stream of their own, so
changing one leaves every patient's course and outcome as it was.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.simulate.encounters import NO_FAMILY, Encounters, VisitPlace, VisitReason
from ckd_core.simulate.families import FamilyHistories, data_table
from ckd_core.simulate.health import LOG_NEPHROTIC
from ckd_core.simulate.history import NEVER, TrueCourse
from ckd_core.simulate.members import Members
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

PREGNANCY_DAYS = 266
_ANTENATAL_DAYS = (40, 70, 110, 150, 190, 230)
_UNADJUSTED = 0.25  # The share of prescribers who carry on below a drug's limit of eGFR.


@dataclass(frozen=True)
class Stories:
    """For one batch of patients."""

    rng: np.random.Generator
    missed: BoolArray
    """By encounter: the patient had stopped coming, so it left no record."""
    visits: Encounters
    """Further encounters: in pregnancy, and after an urgent referral."""
    fill_days_in: IntArray
    """By patient: the day of the quarter on which they collect the drugs of `prescribed`."""

    # By row of the history.
    conception_day: IntArray
    """Of the latest pregnancy so far; long ago if there was none."""
    graft_injury: FloatArray
    """What chronic rejection divides the eGFR by."""
    prescribed: dict[str, BoolArray]
    """For each drug of `story_drugs.csv`, in its order."""


def draw_stories(
    members: Members,
    history: TrueCourse,
    comorbidities: FamilyHistories,
    encounters: Encounters,
    rng: np.random.Generator,
) -> Stories:
    missed = _missed(history, encounters, rng)
    conceives = _conceptions(history, rng)
    conceived = np.where(conceives, history.first_day + rng.integers(0, 90, len(conceives)), -NEVER)
    mother, conception = history.health.patient[conceives], conceived[conceives]
    planned = [
        (*_referrals(history, encounters, missed, rng), VisitReason.URGENT_REFERRAL, VisitPlace.NEPHROLOGY),
        *[(mother, conception + days, VisitReason.ANTENATAL, VisitPlace.OUTPATIENT) for days in _ANTENATAL_DAYS],
        (mother, conception + PREGNANCY_DAYS, VisitReason.DELIVERY, VisitPlace.INPATIENT),
    ]
    every = np.concatenate([np.stack(np.broadcast_arrays(*visits)) for visits in planned], axis=1)
    return Stories(
        rng=rng,
        missed=missed,
        visits=_visits(members, history, encounters, every[:, history.is_recorded(every[0], every[1], rng)]),
        fill_days_in=rng.integers(0, 90, len(members.numbers)),
        conception_day=pd.Series(conceived).groupby(history.health.patient).cummax().to_numpy(),
        graft_injury=_graft_injury(history, rng),
        prescribed=_prescribed(history, comorbidities, rng),
    )


def _missed(history: TrueCourse, encounters: Encounters, rng: np.random.Generator) -> BoolArray:
    """Any visit to the kidney clinic may be the last until symptoms come. Some then miss their check-ups too."""
    patient, day = encounters.patient, encounters.day
    clinic = encounters.held_for(VisitReason.KIDNEY_CLINIC)
    last = clinic & (rng.random(len(day)) < 0.025)
    last_visit_day = np.full(len(history.last_day), NEVER)
    np.minimum.at(last_visit_day, patient[last], day[last])
    check_up = encounters.held_for(VisitReason.CHECK_UP) & (history.lot(rng)[encounters.row] < 0.4)
    symptomless = (history.health.egfr[encounters.row] > 14) & (day < history.failure_day[patient])
    return np.asarray((clinic | check_up) & (day > last_visit_day[patient]) & symptomless)


def _referrals(
    history: TrueCourse, encounters: Encounters, missed: BoolArray, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Who is seen by a nephrologist, and when, because a check-up found kidneys near failure or nephrotic."""
    health, row, patient = history.health, encounters.row, encounters.patient
    specialist = np.where((encounters.setting == VisitPlace.NEPHROLOGY) & ~missed, encounters.day, -NEVER)
    unseen = encounters.day - pd.Series(specialist).groupby(patient).cummax().to_numpy() > 270
    alarming = (health.egfr[row] < 17) | (health.log_acr[row] > LOG_NEPHROTIC)
    checked = encounters.held_for(VisitReason.CHECK_UP, VisitReason.FIRST_CKD_CODE) & ~missed
    found = np.flatnonzero(checked & alarming & unseen & (rng.random(len(row)) < 0.8))
    found = found[np.unique(row[found], return_index=True)[1]]
    day = encounters.day[found] + rng.integers(3, 28, len(found))
    in_time = day < history.failure_day[patient[found]]
    return patient[found][in_time], day[in_time]


def _conceptions(history: TrueCourse, rng: np.random.Generator) -> BoolArray:
    health = history.health
    able = ~health.male & (health.age < 44) & (health.egfr > 25) & ~health.kidney_failure
    rows = np.flatnonzero(able)
    women = health.take(rows)
    # Few young women have CKD or a RAS blocker. At a true rate, most demos would end with none of them pregnant.
    rows = rows[rng.random(len(rows)) < np.where(women.ckd_coded | women.on_acei_arb, 0.08, 0.018)]
    spaced = (np.diff(rows, prepend=-NEVER) > 4) | (np.diff(health.patient[rows], prepend=-1) > 0)
    return np.bincount(rows[spaced], minlength=len(able)) > 0


def _visits(members: Members, history: TrueCourse, encounters: Encounters, planned: IntArray) -> Encounters:
    patient, day, reason, setting = planned[:, np.lexsort((planned[1], planned[0]))]
    others = np.bincount(encounters.patient, minlength=len(members.numbers))[patient]
    ordinal = others + np.arange(len(day)) - np.searchsorted(patient, patient) + 1
    return Encounters(
        ids=pc.binary_join_element_wise(members.ids.take(patient), pa.array(ordinal).cast(pa.string()), "-"),
        row=history.row_on(patient, day),
        patient=patient,
        day=day,
        end_day=np.minimum(day + 2 * (setting == VisitPlace.INPATIENT), history.last_day[patient]),
        reason=reason,
        setting=setting,
        family=np.full(len(day), NO_FAMILY),
    )


def _graft_injury(history: TrueCourse, rng: np.random.Generator) -> FloatArray:
    """From a time of its own a graft loses a quarter a year. It stops short of dialysis, which none returns to."""
    good_days = rng.exponential(14 * 365, len(history.last_day)) + 180
    years = (history.first_day - (history.transplant_day + good_days)[history.health.patient]) / 365.25
    return np.asarray(np.clip(np.exp(0.29 * years.clip(0)), 1, np.maximum(history.health.egfr / 18, 1)))


def _prescribed(history: TrueCourse, comorbidities: FamilyHistories, rng: np.random.Generator) -> dict[str, BoolArray]:
    health, prescribed = history.health, {}
    heedless = history.lot(rng) < _UNADJUSTED
    proneness = np.where(health.male, 0.25, 1)  # To urinary infection, which the drugs of no family treat.
    for drug in data_table("story_drugs").itertuples():
        if pd.isna(drug.family):
            wanted = rng.random(len(heedless)) < drug.share * proneness
        else:
            wanted = comorbidities.of(drug.family) & (history.lot(rng) < drug.share)
        allowed = (health.egfr >= drug.avoid_under_egfr) | heedless
        prescribed[drug.name] = wanted & allowed & (health.age >= drug.from_age) & ~health.kidney_failure
    return prescribed

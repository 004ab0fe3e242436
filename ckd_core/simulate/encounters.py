"""When patients are seen, where and why, and the procedures billed. The sick are seen more often."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.simulate.families import FamilyHistories, data_table, families
from ckd_core.simulate.health import logistic
from ckd_core.simulate.history import TrueCourse
from ckd_core.simulate.members import ICD10_FROM, Members, dates, has_arrived
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

NO_FAMILY = -1


class VisitReason(IntEnum):
    """Why an encounter took place."""

    CHECK_UP = 0
    FIRST_CKD_CODE = 1
    COMORBIDITY = 2
    KIDNEY_CLINIC = 3
    AKI = 4
    AKI_WITH_DIALYSIS = 5
    DIALYSIS = 6
    TRANSPLANT = 7
    URGENT_REFERRAL = 8
    ANTENATAL = 9
    DELIVERY = 10


class VisitPlace(IntEnum):
    """Where it took place; in lower case, its `type`."""

    OUTPATIENT = 0
    NEPHROLOGY = 1
    EMERGENCY = 2
    INPATIENT = 3


@dataclass(frozen=True)
class Encounters:
    """In order of patient and day."""

    ids: pa.Array
    row: IntArray
    """The row of the history that each falls in."""
    patient: IntArray
    day: IntArray
    end_day: IntArray
    reason: IntArray
    setting: IntArray
    family: IntArray

    def held_for(self, *reasons: VisitReason) -> BoolArray:
        return np.isin(self.reason, reasons)


def draw_encounters(
    members: Members, history: TrueCourse, comorbidities: FamilyHistories, rng: np.random.Generator
) -> Encounters:
    health = history.health
    parts: list[IntArray] = []

    def add(
        rows: IntArray,
        reason: VisitReason | IntArray,
        setting: VisitPlace | IntArray,
        day: IntArray | None = None,
        family: int | IntArray = NO_FAMILY,
    ) -> None:
        day = history.some_day(rows, rng) if day is None else day
        parts.append(np.stack(np.broadcast_arrays(rows, day, reason, setting, family)))

    years = history.days / 365.25
    check_ups = 0.22 + 0.3 * health.diabetes + 0.12 * health.hypertension + 0.2 * health.ckd_coded
    check_ups += 0.65 * logistic((64 - health.egfr) / 3)
    check_ups *= np.exp(0.3 * health.diligence) * ~health.on_dialysis
    add(np.repeat(np.arange(len(years)), rng.poisson(check_ups * years)), VisitReason.CHECK_UP, VisitPlace.OUTPATIENT)

    rows, family = np.nonzero(comorbidities.present)
    seen = rng.random(len(rows)) < families()["visits_per_year"].to_numpy()[family] * years[rows]
    rows, family = rows[seen], family[seen]
    # As many go to the emergency department as are admitted.
    severity = rng.random(len(rows))
    admitted = families()["inpatient_share"].to_numpy()[family]
    setting = np.select(
        [severity < admitted, severity < 2 * admitted],
        [VisitPlace.INPATIENT, VisitPlace.EMERGENCY],
        VisitPlace.OUTPATIENT,
    )
    add(rows, VisitReason.COMORBIDITY, setting, family=family)

    need = logistic((27 - health.egfr) / 7 + 0.4 * health.albuminuria)
    referred = health.ckd_coded & (rng.random(len(members.numbers))[health.patient] < 0.85 * need)
    visits = (referred & ~health.kidney_failure) * (0.5 + 0.6 * health.impairment) + 3 * health.transplanted
    add(np.flatnonzero(rng.random(len(years)) < visits * years), VisitReason.KIDNEY_CLINIC, VisitPlace.NEPHROLOGY)

    rows = np.flatnonzero(history.aki)
    dialysed = rng.random(len(rows)) < 0.05 + 0.03 * health.impairment[rows]
    add(rows, np.where(dialysed, VisitReason.AKI_WITH_DIALYSIS, VisitReason.AKI), VisitPlace.INPATIENT)

    rows = history.rows_holding(history.first_code_day)
    add(rows, VisitReason.FIRST_CKD_CODE, VisitPlace.OUTPATIENT, history.first_code_day[health.patient[rows]])

    rows = history.rows_holding(history.failure_day)
    sudden = health.egfr[rows] >= 15
    add(
        rows,
        np.where(sudden, VisitReason.AKI_WITH_DIALYSIS, VisitReason.DIALYSIS),
        np.where(sudden, VisitPlace.INPATIENT, VisitPlace.NEPHROLOGY),
        history.failure_day[health.patient[rows]],
    )

    # Maintenance dialysis is billed by the month.
    for days_in in (27, 58, 88):
        day = history.first_day + days_in
        due = (day > history.failure_day[health.patient]) & (day < history.transplant_day[health.patient])
        rows = np.flatnonzero(due & (days_in < history.days))
        add(rows, VisitReason.DIALYSIS, VisitPlace.NEPHROLOGY, day[rows])

    rows = history.rows_holding(history.transplant_day)
    add(rows, VisitReason.TRANSPLANT, VisitPlace.INPATIENT, history.transplant_day[health.patient[rows]])

    every = np.concatenate(parts, axis=1)
    every = every[:, has_arrived(every[1], rng)]
    rows, day, reason, setting, family = every[:, np.lexsort((every[1], every[0]))]
    patient = health.patient[rows]
    nights = (setting == VisitPlace.INPATIENT) * (1 + rng.poisson(3, len(rows)))
    nights += 7 * (reason == VisitReason.AKI_WITH_DIALYSIS)
    ordinal = np.arange(len(rows)) - np.searchsorted(patient, patient) + 1
    return Encounters(
        ids=pc.binary_join_element_wise(members.ids.take(patient), pa.array(ordinal).cast(pa.string()), "-"),
        row=rows,
        patient=patient,
        day=day,
        end_day=np.minimum(day + nights, history.last_day[patient]),
        reason=reason,
        setting=setting,
        family=family,
    )


def encounters_table(members: Members, encounters: Encounters, rng: np.random.Generator) -> pa.Table:
    usual_cost = np.select(
        [
            encounters.reason == VisitReason.TRANSPLANT,
            encounters.reason == VisitReason.DIALYSIS,
            encounters.setting == VisitPlace.INPATIENT,
            encounters.setting == VisitPlace.EMERGENCY,
            encounters.setting == VisitPlace.NEPHROLOGY,
        ],
        [110_000, 6_500, 4_000 + 1_900 * (encounters.end_day - encounters.day), 1_200, 240],
        150,
    )
    return pa.table(
        {
            "patient_id": members.ids.take(encounters.patient),
            "encounter_id": encounters.ids,
            "date": dates(encounters.day),
            "end_date": dates(encounters.end_day),
            "type": pa.array([setting.name.lower() for setting in VisitPlace]).take(encounters.setting),
            "cost": np.round(usual_cost * rng.lognormal(0, 0.3, len(usual_cost)), 2),
        }
    )


def _chances(history: TrueCourse, encounters: Encounters) -> dict[str, FloatArray | BoolArray]:
    def visit_for(*names: str) -> BoolArray:
        return np.isin(encounters.family, np.flatnonzero(families()["family"].isin(names)))

    health, row = history.health, encounters.row
    admitted = encounters.setting == VisitPlace.INPATIENT
    clinic = encounters.held_for(VisitReason.KIDNEY_CLINIC) & ~health.kidney_failure[row]
    return {
        "acute dialysis": encounters.held_for(VisitReason.AKI_WITH_DIALYSIS),
        "dialysis catheter": encounters.held_for(VisitReason.AKI_WITH_DIALYSIS),
        "kidney transplant": encounters.held_for(VisitReason.TRANSPLANT),
        "transfusion": admitted * (0.03 + 0.5 * visit_for("anaemia")),
        "ventilation": 0.12 * (admitted & visit_for("pneumonia and sepsis", "chronic lung disease")),
        "heart catheterisation": 0.5 * (admitted & visit_for("coronary disease", "valve disease")),
        "month of ESRD care": encounters.held_for(VisitReason.DIALYSIS),
        "fistula": 0.15 * (clinic & (health.egfr[row] < 16)),
        "kidney ultrasound": 0.08 * clinic + 0.2 * encounters.held_for(VisitReason.FIRST_CKD_CODE, VisitReason.AKI),
        "kidney biopsy": 0.03 * (clinic & (health.albuminuria[row] > 3)),
        "urinalysis": 0.4 * clinic + 0.08 * encounters.held_for(VisitReason.CHECK_UP),
        "electrocardiogram": 0.5 * visit_for("arrhythmia", "coronary disease", "hypertension"),
        "echocardiogram": 0.4 * visit_for("heart failure", "valve disease"),
        "abdominal ultrasound": 0.25 * visit_for("liver disease"),
        "spirometry": 0.3 * visit_for("chronic lung disease"),
        "joint injection": 0.2 * visit_for("osteoarthritis", "gout"),
        "bone density scan": 0.3 * visit_for("osteoporosis"),
        "upper endoscopy": 0.25 * visit_for("upper digestive disease"),
    }


def procedures_table(
    members: Members, history: TrueCourse, encounters: Encounters, missed: BoolArray, rng: np.random.Generator
) -> pa.Table:
    chances, known = _chances(history, encounters), data_table("procedures", as_text=True)
    done = np.column_stack([rng.random(len(encounters.day)) < chances[name] for name in known["procedure"]])
    encounter, procedure = np.nonzero(done & ~missed[:, None])
    day = encounters.day[encounter]
    form = procedure + len(known) * (day >= ICD10_FROM)
    return pa.table(
        {
            "patient_id": members.ids.take(encounters.patient[encounter]),
            "date": dates(day),
            "code": pa.array([*known["icd9_era_code"], *known["icd10_era_code"]]).take(form),
            "system": pa.array([*known["icd9_era_system"], *known["icd10_era_system"]]).take(form),
            "encounter_id": encounters.ids.take(encounter),
            "position": np.arange(len(day)) - np.searchsorted(encounter, encounter) + 1,
        }
    )

"""The procedures billed at each encounter."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from ckd_core.simulate.encounters import Encounters, VisitPlace, VisitReason
from ckd_core.simulate.families import DATA, families
from ckd_core.simulate.history import TrueCourse
from ckd_core.simulate.members import Members, dates
from ckd_core.simulate.quarters import ICD10_FROM
from ckd_core.statistics.arrays import BoolArray, FloatArray


@cache
def _procedures() -> pd.DataFrame:
    return pd.read_csv(DATA / "procedures.csv", dtype=str)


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
    members: Members, history: TrueCourse, encounters: Encounters, rng: np.random.Generator
) -> pa.Table:
    chances, known = _chances(history, encounters), _procedures()
    done = np.column_stack([rng.random(len(encounters.day)) < chances[name] for name in known["procedure"]])
    encounter, procedure = np.nonzero(done)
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

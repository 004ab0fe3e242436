"""The diagnosis codes written at each encounter."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from ckd_core.simulate.encounters import NO_FAMILY, Encounters, VisitPlace, VisitReason
from ckd_core.simulate.families import FamilyHistories, data_table, families, family_codes
from ckd_core.simulate.health import chance_of_death, logistic
from ckd_core.simulate.history import TrueCourse
from ckd_core.simulate.members import ICD10_FROM, STAGE_3_SPLIT_FROM, Members, dates
from ckd_core.simulate.stories import Stories
from ckd_core.statistics.arrays import BoolArray, IntArray

Mentions = tuple[IntArray, IntArray]
"""Encounters, and for each a row of `_codes()`."""


@cache
def _codes() -> pd.DataFrame:
    """The families' codes, at their own row numbers, and then the rest."""
    others = [data_table(name, as_text=True) for name in ("kidney_codes", "story_codes")]
    return pd.concat([family_codes(), *others], ignore_index=True)


@cache
def _code(concept: str) -> int:
    return list(_codes()["concept"]).index(concept)


def _where(written: BoolArray, code: int | IntArray) -> Mentions:
    return np.flatnonzero(written), np.broadcast_to(code, written.shape)[written]


def _stage_code(history: TrueCourse, encounters: Encounters, rng: np.random.Generator) -> IntArray:
    count = len(encounters.day)
    egfr = history.health.egfr[encounters.row] * rng.lognormal(0, 0.05, count)
    split = encounters.day >= STAGE_3_SPLIT_FROM
    stages = {
        "ESRD": encounters.day >= history.failure_day[encounters.patient],
        "unstaged": (rng.random(count) < 0.18) & (encounters.setting != VisitPlace.NEPHROLOGY),
        "stage 1": egfr >= 90,
        "stage 2": egfr >= 62,
        "stage 3": (egfr >= 30) & ~split,
        "stage 3 unspecified": (egfr >= 30) & (rng.random(count) < 0.35),
        "stage 3a": egfr >= 45,
        "stage 3b": egfr >= 30,
        "stage 4": egfr >= 15,
    }
    return np.select(list(stages.values()), [_code(stage) for stage in stages], _code("stage 5"))


def _kidney_mentions(
    history: TrueCourse, encounters: Encounters, general: BoolArray, rng: np.random.Generator
) -> list[Mentions]:
    health, row, patient, day = history.health, encounters.row, encounters.patient, encounters.day
    draws = rng.random((4, len(day)))
    failed, grafted = day >= history.failure_day[patient], day > history.transplant_day[patient]
    certain = encounters.held_for(VisitReason.FIRST_CKD_CODE, VisitReason.KIDNEY_CLINIC) | failed
    known = (day >= history.first_code_day[patient]) | failed
    ckd = general & known & ~grafted & (certain | (draws[0] < 0.55))
    stage = _stage_code(history, encounters, rng)
    end_stage = np.isin(stage, [_code("stage 5"), _code("ESRD")])
    hypertensive = np.where(end_stage, _code("hypertensive stage 5 or ESRD"), _code("hypertensive CKD"))
    grafted_ckd = grafted & encounters.held_for(VisitReason.FIRST_CKD_CODE)
    return [
        _where(encounters.held_for(VisitReason.AKI), _code("AKI")),
        _where(encounters.held_for(VisitReason.AKI_WITH_DIALYSIS), _code("tubular necrosis")),
        _where(ckd, stage),
        _where(general & grafted, _code("transplant")),
        _where(grafted_ckd, _code("unstaged")),
        _where(encounters.held_for(VisitReason.DIALYSIS), _code("on dialysis")),
        _where(ckd & health.hypertension[row] & (draws[1] < 0.35), hypertensive),
        _where(ckd & health.diabetes[row] & (draws[2] < 0.35), _code("diabetic CKD")),
        _where(general & ~failed & (draws[3] < 0.06 * health.albuminuria[row]), _code("proteinuria")),
    ]


def _family_mentions(
    encounter: IntArray, family: IntArray, slot: IntArray, patient: IntArray, comorbidities: FamilyHistories
) -> Mentions:
    return encounter, comorbidities.own_codes[patient[encounter], family, slot]


def _main_mentions(encounters: Encounters, comorbidities: FamilyHistories, rng: np.random.Generator) -> Mentions:
    """Several codes of the family that an encounter was for."""
    chosen = rng.random((len(encounters.day), comorbidities.own_codes.shape[2])) < 0.5
    chosen[~chosen.any(axis=1), 0] = True
    encounter, slot = np.nonzero(chosen & (encounters.family != NO_FAMILY)[:, None])
    shuffled = rng.permutation(len(slot))
    encounter, slot = encounter[shuffled], slot[shuffled]
    return _family_mentions(encounter, encounters.family[encounter], slot, encounters.patient, comorbidities)


def _passing_mentions(
    encounters: Encounters, comorbidities: FamilyHistories, general: BoolArray, rng: np.random.Generator
) -> Mentions:
    """A code or two for the patient's other conditions.

    A neutral family is mentioned only in a quarter when it has a visit of its own, and then always. Were it
    mentioned by chance like the rest, the often seen would collect more of it, and it would predict.
    """
    encounter, family = np.nonzero(comorbidities.present[encounters.row] & general[:, None])
    visited = np.zeros_like(comorbidities.present)
    own = encounters.family != NO_FAMILY
    visited[encounters.row[own], encounters.family[own]] = True
    thoroughness = np.select(
        [encounters.setting == VisitPlace.INPATIENT, own | encounters.held_for(VisitReason.DIALYSIS)], [2, 0.4], 1
    )
    share = families()["mention_share"].to_numpy()[family] * thoroughness[encounter]
    neutral = (families()["effect"] == "neutral").to_numpy()[family]
    mentioned = np.where(neutral, visited[encounters.row[encounter], family], rng.random(len(share)) < share)
    chosen = rng.random((len(share), comorbidities.own_codes.shape[2])) < 0.07
    chosen[:, 0] = True
    pair, slot = np.nonzero(chosen & mentioned[:, None])
    return _family_mentions(encounter[pair], family[pair], slot, encounters.patient, comorbidities)


def _story_mentions(
    history: TrueCourse, encounters: Encounters, general: BoolArray, stories: Stories
) -> list[Mentions]:
    """Lasting conditions. Each is coded at a share of the visits of those who have it."""
    health, rng = history.health.take(encounters.row), stories.rng
    known = encounters.day >= history.first_code_day[encounters.patient]
    graft_injury, dying = stories.graft_injury[encounters.row], chance_of_death(health)
    prevalence_and_share = {
        "polycystic kidneys": (known * 0.025 * health.own_loss, 0.6),
        "haematuria": ((0.006 + 0.025 * health.albuminuria) * ~health.kidney_failure, 0.25),
        "frailty": ((health.age > 70) * 0.6 * logistic(2.5 * np.log(dying / 0.04)), 0.3),
        "palliative care": (0.6 * logistic(4 * np.log(dying / 0.11)), 0.5),
        "failing graft": ((graft_injury > 1) & (health.egfr / graft_injury < 25), 0.5),
    }
    mentions = []
    for concept, (prevalence, share) in prevalence_and_share.items():
        has = rng.random(len(history.last_day))[encounters.patient] < prevalence
        mentions.append(_where(general & has & (rng.random(len(has)) < share), _code(concept)))
    return mentions


def visit_diagnoses_table(members: Members, visits: Encounters) -> pa.Table:
    """One code for each of `Stories.visits`. None is for CKD, which would bring the first such code forward."""
    code = np.select(
        [visits.held_for(VisitReason.ANTENATAL), visits.held_for(VisitReason.DELIVERY)],
        [_code("pregnancy"), _code("delivery")],
        _code("abnormal kidney function"),
    )
    return _table(members, visits, np.arange(len(code)), code)


def diagnoses_table(
    members: Members,
    history: TrueCourse,
    comorbidities: FamilyHistories,
    encounters: Encounters,
    stories: Stories,
    rng: np.random.Generator,
) -> pa.Table:
    # A neutral family's own visits record nothing else, so that having it brings no other code forward.
    general = ~np.isin(encounters.family, np.flatnonzero(families()["effect"] == "neutral"))
    mentions = [
        _main_mentions(encounters, comorbidities, rng),
        *_kidney_mentions(history, encounters, general, rng),
        _passing_mentions(encounters, comorbidities, general, rng),
    ]
    uncoded = np.ones(len(general), dtype=bool)
    uncoded[np.concatenate([encounter for encounter, _ in mentions])] = False
    mentions += [_where(uncoded, _code("check-up")), *_story_mentions(history, encounters, general, stories)]
    encounter, code = np.concatenate(mentions, axis=1)

    _, first = np.unique(encounter * len(_codes()) + code, return_index=True)
    first = first[np.lexsort((first, encounter[first]))]
    first = first[~stories.missed[encounter[first]]]
    return _table(members, encounters, encounter[first], code[first])


def _table(members: Members, encounters: Encounters, encounter: IntArray, code: IntArray) -> pa.Table:
    icd10 = (encounters.day[encounter] >= ICD10_FROM).astype(np.int64)
    return pa.table(
        {
            "patient_id": members.ids.take(encounters.patient[encounter]),
            "date": dates(encounters.day[encounter]),
            "code": pa.array([*_codes()["icd9"], *_codes()["icd10"]]).take(code + icd10 * len(_codes())),
            "system": pa.array(["ICD9CM", "ICD10CM"]).take(icd10),
            "encounter_id": encounters.ids.take(encounter),
            "position": np.arange(len(code)) - np.searchsorted(encounter, encounter) + 1,
        }
    )

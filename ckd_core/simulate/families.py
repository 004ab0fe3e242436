"""Comorbidity families: their codes, and who has each when. `data/README.md` explains the two files."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.simulate.health import Health
from ckd_core.statistics.arrays import BoolArray, IntArray

DATA = Path(__file__).parent / "data"
_CODES_PER_PATIENT = 5


@cache
def families() -> pd.DataFrame:
    return pd.read_csv(DATA / "families.csv")


@cache
def family_codes() -> pd.DataFrame:
    return pd.read_csv(DATA / "family_codes.csv", dtype=str)


@dataclass(frozen=True)
class FamilyHistories:
    """The families of a batch of patients, numbered as in `families()`."""

    present: BoolArray
    """By row of the history and family."""
    own_codes: IntArray
    """By patient, family and slot: the rows of `family_codes()` that keep recurring in this patient."""

    def of(self, family: str) -> BoolArray:
        return self.present[:, list(families()["family"]).index(family)]


def draw_comorbidities(health: Health, patients: int, rng: np.random.Generator) -> FamilyHistories:
    """A patient has a family once their log odds of it pass a threshold of their own, so it stays."""
    present = np.empty((len(health.age), len(families())), dtype=bool)
    own_codes = np.empty((patients, len(families()), _CODES_PER_PATIENT), dtype=np.int64)
    decades, impairment = (health.age - 65) / 10, health.impairment
    for number, family in enumerate(families().itertuples()):
        if pd.notna(family.hidden_state):
            present[:, number] = getattr(health, family.hidden_state)
        else:
            log_odds = (
                np.log(family.prevalence / (1 - family.prevalence))
                + family.per_decade * decades
                + family.male * health.male
                + family.diabetes * health.diabetes
                + family.hypertension * health.hypertension
                + family.per_ckd_stage * impairment
            )
            present[:, number] = rng.logistic(size=patients)[health.patient] < log_odds
        codes = np.flatnonzero(family_codes()["family"] == family.family)
        weights = 1 / np.arange(1, len(codes) + 1)
        own_codes[:, number] = rng.choice(codes, (patients, _CODES_PER_PATIENT), p=weights / weights.sum())
        own_codes[:, number, 0] = codes[0]
    return FamilyHistories(present, own_codes)

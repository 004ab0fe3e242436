"""Comorbidity families: their codes, and who has each when. `data/README.md` explains the two files."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.simulate.health import Health
from ckd_core.statistics.arrays import BoolArray, IntArray

_CODES_PER_PATIENT = 5


@cache
def data_table(name: str, as_text: bool = False) -> pd.DataFrame:
    """One of the files in `data/`. Codes need `as_text`, to keep their leading zeros."""
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv", dtype=str if as_text else None)


def families() -> pd.DataFrame:
    return data_table("families")


def family_codes() -> pd.DataFrame:
    return data_table("family_codes", as_text=True)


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
    present = np.empty((len(health.age), len(families())), dtype=bool, order="F")
    own_codes = np.empty((patients, len(families()), _CODES_PER_PATIENT), dtype=np.int64)
    decades, impairment = (health.age - 65) / 10, health.impairment
    male, diabetes, hypertension = 1.0 * health.male, 1.0 * health.diabetes, 1.0 * health.hypertension
    for number, family in enumerate(families().itertuples()):
        if pd.notna(family.hidden_state):
            present[:, number] = getattr(health, family.hidden_state)
        else:
            log_odds = (
                np.log(family.prevalence / (1 - family.prevalence))
                + family.per_decade * decades
                + family.male * male
                + family.diabetes * diabetes
                + family.hypertension * hypertension
                + family.per_ckd_stage * impairment
            )
            present[:, number] = rng.logistic(size=patients)[health.patient] < log_odds
        codes = np.flatnonzero(family_codes()["family"] == family.family)
        weights = 1 / np.arange(1, len(codes) + 1)
        own_codes[:, number] = rng.choice(codes, (patients, _CODES_PER_PATIENT), p=weights / weights.sum())
        own_codes[:, number, 0] = codes[0]
    return FamilyHistories(present, own_codes)

"""What no record shows: each code's family, and each patient's true kidney function and risks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ckd_core.simulate.families import families, family_codes
from ckd_core.simulate.health import (
    Health,
    chance_of_ckd_code,
    chance_of_death,
    chance_of_kidney_failure,
    next_quarter,
)
from ckd_core.simulate.history import NEVER, TrueCourse
from ckd_core.simulate.members import QUARTER_START, Members, dates
from ckd_core.statistics.arrays import BoolArray, FloatArray

_FUTURES_AT_ONCE = 16_000  # Small enough to stay in the processor's cache.


def families_table() -> pa.Table:
    codes = family_codes().merge(families()[["family", "effect"]], on="family")
    forms = [
        codes.assign(system="ICD9CM", code=codes["icd9"]),
        codes.assign(system="ICD10CM", code=codes["icd10"]),
    ]
    return pa.Table.from_pandas(pd.concat(forms)[["system", "code", "family", "effect"]], preserve_index=False)


def kidney_failure_table(members: Members, history: TrueCourse) -> pa.Table:
    return pa.table(
        {"patient_id": members.ids, "date": dates(history.failure_day, missing=history.failure_day == NEVER)}
    )


def _first_code_within_a_year(health: Health, rng: np.random.Generator) -> FloatArray:
    waiting, risk = np.ones(len(health.age)), np.zeros(len(health.age))
    for _ in range(4):
        # Kidney failure brings an ESRD code with it.
        uncoded = (1 - chance_of_ckd_code(health)) * (1 - chance_of_kidney_failure(health))
        risk += waiting * (1 - uncoded)
        waiting *= uncoded * (1 - chance_of_death(health))
        health, _aki = next_quarter(health, rng)
    return risk[:, None]


def _failure_within_2_and_5_years(health: Health, rng: np.random.Generator) -> FloatArray:
    waiting, risks = np.ones(len(health.age)), [np.zeros(len(health.age))]
    for _ in range(20):
        fails = chance_of_kidney_failure(health)
        risks.append(risks[-1] + waiting * fails)
        waiting *= (1 - fails) * (1 - chance_of_death(health))
        # A code changes treatment, and so what follows.
        coded = health.ckd_coded | (rng.random(len(fails)) < chance_of_ckd_code(health))
        health = replace(next_quarter(health, rng)[0], ckd_coded=coded)
    return np.column_stack([risks[8], risks[20]])


def _average_into(
    risks: FloatArray,
    future: Callable[[Health, np.random.Generator], FloatArray],
    health: Health,
    chosen: BoolArray,
    futures: int,
    rng: np.random.Generator,
) -> None:
    """Each future adds up its own chances of the outcome, not a 0 or 1, so that few are needed."""
    rows, step = np.flatnonzero(chosen), _FUTURES_AT_ONCE // futures
    for start in range(0, len(rows), step):
        batch = rows[start : start + step]
        outcomes = future(health.take(np.repeat(batch, futures)), rng)
        risks[batch] = outcomes.reshape(len(batch), futures, -1).mean(axis=1)


def risks_table(members: Members, history: TrueCourse, rng: np.random.Generator) -> pa.Table:
    """True risks at each year's end, were the patient to stay enrolled; null after the outcome."""
    health = history.year_ends.take(np.argsort(history.year_ends.patient, kind="stable"))
    code, failure = np.full((len(health.age), 1), np.nan), np.full((len(health.age), 2), np.nan)
    _average_into(code, _first_code_within_a_year, health, ~health.ckd_coded, 12, rng)
    # Futures differ most where failure is within reach.
    for low, high, futures in ((0, 45, 64), (45, 65, 16), (65, np.inf, 4)):
        chosen = ~health.kidney_failure & (health.egfr >= low) & (health.egfr < high)
        _average_into(failure, _failure_within_2_and_5_years, health, chosen, futures, rng)
    return pa.table(
        {
            "patient_id": members.ids.take(health.patient),
            "date": dates(QUARTER_START[health.quarter] - 1),
            "egfr": health.egfr,
            "acr_mg_g": np.exp(health.log_acr),
            "ckd_code_1y": pa.array(code[:, 0], from_pandas=True),
            "kidney_failure_2y": pa.array(failure[:, 0], from_pandas=True),
            "kidney_failure_5y": pa.array(failure[:, 1], from_pandas=True),
        }
    )

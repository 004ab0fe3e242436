"""Cohorts, features, risks and care facts, kept so that a restart need not query the records again."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from scipy import sparse

from ckd_core.cohorts.cohort import Cohort, Step
from ckd_core.features.feature import Feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp

_ABOUT = TypeAdapter(tuple[str | None, tuple[Step, ...], bool, bool])
_FEATURES = TypeAdapter(tuple[Feature, ...])


def write_cohort(folder: Path, cohort: Cohort) -> None:
    cohort.patients.to_parquet(folder / "patients.parquet", index=False)
    if cohort.follow_up is not None:
        np.savez(folder / "follow_up.npz", days=cohort.follow_up.days, status=cohort.follow_up.status)
    deaths_known = cohort.follow_up is not None and cohort.follow_up.deaths_known
    about = (cohort.outcome, cohort.attrition, deaths_known, cohort.in_retrospect)
    (folder / "about.json").write_bytes(_ABOUT.dump_json(about))


def read_cohort(folder: Path) -> Cohort:
    outcome, attrition, deaths_known, in_retrospect = _ABOUT.validate_json((folder / "about.json").read_bytes())
    follow_up = None
    if outcome:
        with np.load(folder / "follow_up.npz") as arrays:
            follow_up = FollowUp(arrays["days"], arrays["status"], deaths_known)
    return Cohort(pd.read_parquet(folder / "patients.parquet"), outcome, follow_up, attrition, in_retrospect)


def write_features(folder: Path, matrix: FeatureMatrix) -> None:
    (folder / "features.json").write_bytes(_FEATURES.dump_json(matrix.features))
    sparse.save_npz(folder / "values.npz", matrix.values, compressed=False)


def read_features(folder: Path) -> FeatureMatrix:
    features = _FEATURES.validate_json((folder / "features.json").read_bytes())
    return FeatureMatrix(features, sparse.load_npz(folder / "values.npz"))


def write_risks(folder: Path, risks: FloatArray) -> None:
    np.save(folder / "risks.npy", risks)


def read_risks(folder: Path) -> FloatArray:
    return np.asarray(np.load(folder / "risks.npy"))


def write_facts(folder: Path, facts: pd.DataFrame) -> None:
    facts.to_parquet(folder / "facts.parquet", index=True)


def read_facts(folder: Path) -> pd.DataFrame:
    return pd.read_parquet(folder / "facts.parquet")

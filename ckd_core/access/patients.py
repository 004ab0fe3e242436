"""Which patients an actor may see by name."""

from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import open_dataset
from ckd_core.records.dataset import Dataset
from ckd_core.statistics.arrays import BoolArray
from ckd_core.workspace.shelf import Artefact


def among(actor: Actor, dataset: Artefact, ids: pd.Series) -> BoolArray:
    """Which of these patients. Refuses an actor who may see none; one limited to clinics sees nobody who has none."""
    clinics = actor.require(Permission.SEE_PATIENTS).clinics
    open_dataset(actor, dataset)
    return np.ones(len(ids), dtype=bool) if clinics is None else _in_clinics(dataset, clinics).get_indexer(ids) >= 0


def sees_everyone(actor: Actor) -> bool:
    """Whether they may be shown what could name a patient of any clinic."""
    return actor.may(Permission.SEE_PATIENTS) and actor.clinics is None


def require_patient(actor: Actor, dataset: Artefact, patient_id: str) -> None:
    """An id that nobody has is refused in the same words, so that asking reveals nothing."""
    if not among(actor, dataset, pd.Series([patient_id]))[0]:
        actor.refuse(
            "see a patient outside their clinics", f"No patient of your clinics in '{dataset.name}' has that id."
        )


@lru_cache(maxsize=16)
def _in_clinics(stored: Artefact, clinics: frozenset[str]) -> pd.Index:
    patients, wanted = Dataset(stored.folder).clinics(), {each.casefold() for each in clinics}
    return pd.Index(patients["patient_id"][patients["clinic"].astype("string").str.casefold().isin(wanted)])

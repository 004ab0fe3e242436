"""Which patients an actor may see by name."""

import numpy as np
import pandas as pd

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import open_dataset
from ckd_core.records.dataset import Dataset
from ckd_core.statistics.arrays import BoolArray
from ckd_core.workspace.cache import cached
from ckd_core.workspace.shelf import Artefact


def among(actor: Actor, dataset: Artefact, ids: pd.Series) -> BoolArray:
    """Which of these patients. Refuses an actor who may see none; one limited to clinics sees nobody who has none."""
    clinics = actor.require(Permission.SEE_PATIENTS).clinics
    open_dataset(actor, dataset)
    return np.ones(len(ids), dtype=bool) if clinics is None else _ids_in(dataset, clinics).get_indexer(ids) >= 0


def sees_everyone(actor: Actor) -> bool:
    """Whether they may be shown what could name a patient of any clinic."""
    return actor.may(Permission.SEE_PATIENTS) and actor.clinics is None


def require_patient(actor: Actor, dataset: Artefact, patient_id: str) -> None:
    """An id that nobody has is refused in the same words, so that asking reveals nothing."""
    if not among(actor, dataset, pd.Series([patient_id]))[0]:
        actor.refuse(
            "see a patient outside their clinics", f"No patient of your clinics in '{dataset.name}' has that id."
        )


def in_clinics(patients: pd.DataFrame, clinics: frozenset[str]) -> BoolArray:
    """Names match in any case. A patient who has no clinic is in none."""
    names, wanted = patients.reindex(columns=["clinic"])["clinic"], {each.casefold() for each in clinics}
    return np.asarray(names.isin([each for each in names.dropna().unique() if each.casefold() in wanted]), dtype=bool)


@cached
def _ids_in(stored: Artefact, clinics: frozenset[str]) -> pd.Index:
    patients = Dataset(stored.folder).clinics()
    return pd.Index(patients["patient_id"][in_clinics(patients, clinics)])

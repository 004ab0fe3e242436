"""Find a patient by id or name: among the living, and among those who have left the dataset's list."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ckd_core.access.actors import Action, Permission
from ckd_core.access.datasets import in_clinics, lineage, open_dataset, restores
from ckd_core.errors import Refused
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.records.identity import real_ids
from ckd_core.scoring.care import Clinic
from ckd_core.scoring.populations import VisiblePatients
from ckd_core.workflows.clinic.marks import Mark, history_of
from ckd_core.workspace.cache import cached
from ckd_core.workspace.shelf import Artefact

_DETAILS = ("patient_id", "name", "age", "male", "provider", "clinic")
_COLUMNS = [*_DETAILS, "last_listed", "version"]


@dataclass(frozen=True, eq=False)
class Matches:
    """`shown` has the patients' details and `last_listed`, a date only for one who has left."""

    shown: pd.DataFrame
    count: int


@dataclass(frozen=True, eq=False)
class FormerPatient:
    """As the last version that listed them had them. Their history is newest first."""

    details: pd.Series
    last_listed: date
    version: int
    history: list[Mark]

    @property
    def name(self) -> str:
        name = self.details["name"]
        return name if isinstance(name, str) and name else f"Patient {self.details['patient_id']}"


def find_patients(clinic: Clinic, text: str, most: int = 10) -> Matches:
    """Of those whom the actor may see. A whole id comes first, and then the listed before those who have left."""
    text, found, count = text.strip(), [], 0
    for patients in (clinic.patients, _visible_former(clinic)):
        rows = patients.matching(text).nonzero()[0]
        count += len(rows)
        found += [patients.frame(each, _COLUMNS) for each in (patients.rows_of([text]), rows[:most]) if len(each)]
    table = pd.concat(found or [pd.DataFrame()]).reindex(columns=_COLUMNS).drop_duplicates("patient_id")
    shown = table.sort_values("patient_id", key=lambda ids: ids != text, kind="stable").head(most)
    clinic.actor.record_list(Action.LIST, "Search", clinic.dataset.name, shown["patient_id"])
    return Matches(shown, count)


def names_of(clinic: Clinic, patient_ids: Iterable[str]) -> dict[str, str]:
    """By id, the names of those whom the actor may see, even if they have since died or left the list."""
    ids, names = list(patient_ids), dict[str, str]()
    for patients in (_visible_former(clinic), clinic.visible(with_dead=True)):
        found = patients.frame(patients.rows_of(ids), ["patient_id", "name"]).reindex(columns=["patient_id", "name"])
        names |= dict(found.dropna().to_numpy())
    return names


def former_patient(clinic: Clinic, patient_id: str) -> FormerPatient | None:
    """None unless they have left. They are for those who may see the clinic that they were last in."""
    if len(clinic.patients.rows_of([patient_id])):
        return None
    former = _visible_former(clinic)
    if not len(rows := former.rows_of([patient_id])):
        return None
    details = former.frame(rows).iloc[0]
    last = next(each for each in lineage(clinic.actor, clinic.dataset) if each.version == details["version"])
    clinic.actor.record(Action.PATIENT, dataset=last.name, patient_id=patient_id)
    return FormerPatient(details, last.created.date(), last.version, history_of(clinic.actor, last, patient_id))


def _visible_former(clinic: Clinic) -> VisiblePatients:
    clinics, earlier = clinic.actor.require(Permission.SEE_PATIENTS).clinics, []
    for version in lineage(clinic.actor, clinic.dataset)[:-1]:
        # One damaged version must not hide those whom the others list.
        with suppress(Refused):
            if not restores(version) and open_dataset(clinic.actor, version).contents.shape is Shape.BASELINE:
                earlier.append(version)
    former = _former(clinic.dataset, tuple(earlier))
    visible = pd.Series(True, former.index).to_numpy() if clinics is None else in_clinics(former, clinics)
    return VisiblePatients(pa.Table.from_pandas(former, preserve_index=False), visible)


@cached
def _former(dataset: Artefact, earlier: tuple[Artefact, ...]) -> pd.DataFrame:
    newest = Dataset(dataset.folder)
    path = newest.patients_path if newest.patients_path.exists() else newest.baseline_path
    known, found = pd.Index(pd.read_parquet(path, columns=["patient_id"])["patient_id"] if earlier else []), []
    for version in reversed(earlier):
        files = Dataset(version.folder)
        table = pq.read_table(files.baseline_path, columns=[c for c in _DETAILS if c in files.baseline_columns()])
        listed = table.to_pandas()[real_ids(files)]
        if len(left := listed[~listed["patient_id"].isin(known)]):
            known = known.append(pd.Index(left["patient_id"]))
            found.append(left.assign(last_listed=version.created.date(), version=version.version))
    table = pd.concat(found or [pd.DataFrame()], ignore_index=True).reindex(columns=_COLUMNS)
    return table.astype({"patient_id": "string"})

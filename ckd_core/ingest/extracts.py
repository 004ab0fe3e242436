"""The extracts that make up a version of dated records.

Each version's `staged/` holds the rows that its own extract was the first to bring, as they were read, and names the
version that it builds on. Nothing in it is ever judged or changed, so any version can be finished again from them.

| File | Holds |
|---|---|
| `extract.json` | A `StoredExtract` |
| `events`, `people` | The staged rows, each with an `entry` that no other row of the dataset has |
| `repeated` | For each row that has come more than once so far: the last file, and the freshest, that held it |
| `withdrawn` | The identities of records that this extract withdraws, if any |
| `links` | What its patients' records say of others, if anything: see `finishing/merging.py` |
| `drugs` | The whole table of ingredients, if this extract changed it |
| `reader_*` | What a format's reader needs again: see `readers/carried_over.py` |

They are Parquet. With no suffix, they stay out of a model's data digest, since their row order is not fixed.
The first release stored every row so far in each version, with `about.json`. Such a version begins a chain.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from ckd_core.records.dataset import EXTRACT_PATIENTS, RESTORES, UNCHANGED, Dataset
from ckd_core.statistics.arrays import IntArray

_MOSTLY = 0.6
_GIVEN = ("patient", "birth_date", "born_about")


@dataclass(frozen=True)
class StagedFile:
    source: int
    """Its number among all the dataset's files, as in its rows' ids."""
    name: str
    batch: int
    """Files that were exported together share it."""
    day: date | None
    """How fresh its batch is. None where patients share no calendar."""
    lists_drugs: bool = False


@dataclass(frozen=True)
class StoredExtract:
    builds_on: str | None
    """The folder of the version that it was added to, beside its own."""
    files: tuple[StagedFile, ...]
    last_date: date | None
    """That of its own newest record."""
    extra_fields: dict[str, str]
    unit_answers: dict[str, str]
    """These two are for every extract so far."""


@dataclass(frozen=True)
class ChainLink:
    """One extract of a chain."""

    folder: Path
    stored: StoredExtract
    is_first_format: bool = False


@dataclass(frozen=True)
class Extract:
    """What a version's own extract held, for judging it before it is taken."""

    last_date: date | None
    patients: pd.DataFrame
    """`patient_id`; `listed` in its table of patients; its number of `records`; `known` before it."""


@dataclass(frozen=True)
class PatientChanges:
    """Whose rows differ from those in the version that an extract was added to. Terms may be numbered anew."""

    builds_on: str
    """The name of that version's folder, which in a workspace is its number."""
    earlier_person: IntArray
    """For each `person`, their number in that version, or −1 if they are new or any row of theirs may differ."""

    @property
    def persons(self) -> IntArray:
        """Those who are new or may differ, in order."""
        return np.flatnonzero(self.earlier_person < 0)


_STORED = TypeAdapter(StoredExtract)
_NAME, _FIRST_NAME = "extract.json", "about.json"


def staged_folder(dataset: Dataset) -> Path:
    return dataset.folder / "staged"


def write_extract(dataset: Dataset, stored: StoredExtract) -> None:
    (staged_folder(dataset) / _NAME).write_bytes(_STORED.dump_json(stored))


def is_first_format(dataset: Dataset) -> bool:
    return (staged_folder(dataset) / _FIRST_NAME).exists()


def chain_files(dataset: Dataset) -> list[str]:
    """The files that a later version may need of this one."""
    rows = [f"staged/{name}" for name in ("events", "people", "drugs")]
    if is_first_format(dataset):
        return [f"staged/{_FIRST_NAME}", *rows]
    lookups = (path.name for path in staged_folder(dataset).glob("reader_*"))
    return [RESTORES, *rows, *(f"staged/{name}" for name in (_NAME, "repeated", "withdrawn", "links", *lookups))]


def chain_of(dataset: Dataset | None, check: Callable[[Path], None] = lambda _: None) -> list[ChainLink]:
    """Oldest first. A version that restores another has that one's chain. Each folder is checked before it is read."""
    links: list[ChainLink] = []
    while dataset:
        check(dataset.folder)
        earlier = dataset.restores
        if earlier is None:
            links.append(_link(dataset))
        name = links[-1].stored.builds_on if earlier is None else str(earlier)
        dataset = Dataset(dataset.folder.with_name(name)) if name else None
    return links[::-1]


def extract_of(dataset: Dataset) -> Extract | None:
    """None unless the version adds an extract to earlier records, and has its finished tables."""
    if dataset.restores or not (path := dataset.folder / EXTRACT_PATIENTS).exists():
        return None
    stored = _link(dataset).stored
    return Extract(stored.last_date, pd.read_parquet(path)) if stored.builds_on else None


def patient_changes(dataset: Dataset) -> PatientChanges | None:
    """None if everyone was finished afresh, as in a first import, or the version restores another or is compacted."""
    if dataset.restores or not (path := dataset.folder / UNCHANGED).exists() or not len(same := pq.read_table(path)):
        return None
    earlier_person = np.full(dataset.contents.patients, -1)
    earlier_person[np.asarray(same["person"])] = same["earlier_person"]
    return PatientChanges(_link(dataset).stored.builds_on or "", earlier_person)


def only_repeats(dataset: Dataset) -> bool:
    """Whether its own extract was added to others, and has no row that they lack."""
    rows = (path for path in staged_folder(dataset).iterdir() if path.name not in (_NAME, "repeated"))
    return bool(_link(dataset).stored.builds_on) and not any(pq.read_metadata(path).num_rows for path in rows)


def _link(dataset: Dataset) -> ChainLink:
    folder = staged_folder(dataset)
    if not is_first_format(dataset):
        return ChainLink(folder, _STORED.validate_json((folder / _NAME).read_bytes()))
    about, held = json.loads((folder / _FIRST_NAME).read_bytes()), dataset.contents
    day = None if held.own_calendars else held.last_date
    files = [StagedFile(int(source), name, 0, day) for source, name in about["files"].items()]
    files.sort(key=lambda file: file.source)
    stored = StoredExtract(None, (), held.last_date, about["extra_fields"], about["unit_answers"])
    return ChainLink(folder, replace(stored, files=tuple(files)), is_first_format=True)


def given_births(dataset: Dataset, people: IntArray) -> pd.Series:
    """For these rows of dated records. NaT where it was worked out from an age, a year or a month, or is shifted."""
    everyone = pq.read_table(dataset.patients_path, columns=["patient_id", "birth_date"])
    wanted = everyone.take(people).to_pandas(date_as_object=False)
    in_doubt = wanted["patient_id"].isin(_from_ages(dataset, wanted["patient_id"])) | dataset.contents.own_calendars
    if _stand_ins(everyone["birth_date"].drop_null().to_pandas(date_as_object=False)).mean() > _MOSTLY:
        in_doubt |= _stand_ins(wanted["birth_date"])
    return wanted["birth_date"].mask(in_doubt).set_axis(people)


def _stand_ins(births: pd.Series) -> pd.Series:
    """Whether each is on a day that a reader takes for a bare year or month."""
    month, day = births.dt.month, births.dt.day
    return day.between(14, 16) | ((month == 1) & (day == 1)) | ((month == 7) & (day <= 2))


def _from_ages(dataset: Dataset, ids: pd.Series) -> list[str]:
    """Those for whom some extract gave an age, and none a date."""
    paths = (link.folder / "people" for link in chain_of(dataset))
    tables = [
        pd.read_parquet(path, columns=list(_GIVEN), filters=[("patient", "in", ids.tolist())]).set_index("patient")
        for path in paths
        if path.exists() and set(_GIVEN) <= set(pq.read_schema(path).names)
    ]
    if not tables:
        return []
    known = pd.concat(table.notna() for table in tables).groupby("patient").any()
    return list(known.index[known["born_about"] & ~known["birth_date"]])

"""Write a synthetic population as record tables, a batch of patients at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from ckd_core import disk
from ckd_core.errors import Refused
from ckd_core.progress import Progress, silent
from ckd_core.simulate.diagnoses import diagnoses_table, visit_diagnoses_table
from ckd_core.simulate.encounters import draw_encounters, encounters_table, procedures_table
from ckd_core.simulate.families import draw_comorbidities
from ckd_core.simulate.history import live
from ckd_core.simulate.labs import labs_table
from ckd_core.simulate.medications import medications_table
from ckd_core.simulate.members import draw_members, enrollment_table, patients_table
from ckd_core.simulate.practices import draw_practices
from ckd_core.simulate.stories import draw_stories
from ckd_core.simulate.truth import families_table, kidney_failure_table, risks_table

TABLES = ("patients", "enrollment", "encounters", "diagnoses", "procedures", "labs", "medications")
_TRUTH_TABLES = ("families", "kidney_failure", "risks")
_BATCH = 5_000  # Each batch has its own random stream: another size would give another population.


def write_population(
    folder: Path,
    patients: int,
    seed: int = 0,
    *,
    file_format: Literal["csv", "parquet"] = "csv",
    truth: Path | None = None,
    progress: Progress = silent,
) -> None:
    """Write the record tables into `folder`, and what only the simulator knows into `truth`, if given.

    The records are the same with or without the truth. No existing file is replaced, and files appear
    only once all are complete.
    """
    if patients < 1:
        raise Refused(f"A synthetic population needs at least one patient, not {patients}.")
    if seed < 0:
        raise Refused(f"The seed must be 0 or more, not {seed}.")
    paths = {name: folder / f"{name}.{file_format}" for name in TABLES}
    if truth is not None:
        if truth.resolve().is_relative_to(folder.resolve()):
            raise Refused("The truth would be imported with the records. Choose a folder outside theirs.")
        paths |= {name: truth / f"{name}.parquet" for name in _TRUTH_TABLES}
    try:
        if taken := [path for path in paths.values() if path.exists()]:
            raise Refused(f"{taken[0]} already exists. Choose an empty folder.")
        _write(_tables(patients, seed, truth is not None, progress), paths)
    except OSError as error:
        raise Refused(f"The synthetic population could not be written: {error}") from error
    progress(1.0, "Simulated the patients")


def _tables(patients: int, seed: int, with_truth: bool, progress: Progress) -> Iterator[tuple[str, pa.Table]]:
    if with_truth:
        yield "families", families_table()
    for start in range(0, patients, _BATCH):
        progress(start / patients, "Simulating patients")
        rng = np.random.default_rng([seed, start])
        members = draw_members(np.arange(start, min(start + _BATCH, patients)) + 1, rng)
        history = live(members, rng)
        comorbidities = draw_comorbidities(history.health, len(members.numbers), rng)
        encounters = draw_encounters(members, history, comorbidities, rng)
        stories = draw_stories(members, history, comorbidities, encounters, np.random.default_rng([seed, start, 1]))
        attended = encounters_table(members, encounters, rng).filter(~stories.missed)
        records = {
            "enrollment": enrollment_table(members, history.last_day),
            "encounters": pa.concat_tables([attended, encounters_table(members, stories.visits, stories.rng)]),
            "diagnoses": pa.concat_tables(
                [
                    diagnoses_table(members, history, comorbidities, encounters, stories, rng),
                    visit_diagnoses_table(members, stories.visits),
                ]
            ),
            "procedures": procedures_table(members, history, encounters, stories.missed, rng),
            "labs": labs_table(members, history, encounters, stories, rng),
            "medications": medications_table(members, history, comorbidities, stories, rng),
        }
        practices = draw_practices(members, history, records, np.random.default_rng([seed, start, 2]))
        yield "patients", patients_table(members, history.last_day, history.died, practices)
        yield from records.items()
        if with_truth:
            yield "kidney_failure", kidney_failure_table(members, history)
            yield "risks", risks_table(members, history, rng)


def _write(tables: Iterator[tuple[str, pa.Table]], paths: dict[str, Path]) -> None:
    with ExitStack() as drafts:
        draft_folders = {}
        for folder in {path.parent for path in paths.values()}:
            folder.mkdir(parents=True, exist_ok=True)
            draft_folders[folder] = drafts.enter_context(disk.temporary_folder(folder, "."))
        draft = {name: draft_folders[path.parent] / path.name for name, path in paths.items()}
        with ExitStack() as open_files:
            writers = {}
            for name, table in tables:
                if name not in writers:
                    writer = CSVWriter if paths[name].suffix == ".csv" else ParquetWriter
                    # Closing a CSV writer leaves its file open, and Windows will not rename an open file.
                    file = open_files.enter_context(pa.OSFile(str(draft[name]), "w"))
                    writers[name] = open_files.enter_context(writer(file, table.schema))
                writers[name].write_table(table)
        for name, path in paths.items():
            disk.move(draft[name], path)

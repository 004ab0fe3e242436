"""A records dataset from a few rows, through the real importer."""

import csv
from collections import defaultdict, namedtuple
from datetime import date, timedelta

from ckd_core.access.actors import owner
from ckd_core.ingest.importing import import_files
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.records.dataset import Dataset
from ckd_core.workflows.data.importing import import_dataset

INDEX = date(2019, 12, 31)

Patient = namedtuple("patients", "patient_id birth_date sex death_date", defaults=(date(1950, 6, 1), "F", None))
Diagnosis = namedtuple("diagnoses", "patient_id date code system encounter_id", defaults=("ICD10CM", None))
Procedure = namedtuple("procedures", "patient_id date code system encounter_id", defaults=("CPT", None))
Medication = namedtuple("medications", "patient_id date name days_supply cost", defaults=(None, None))
Lab = namedtuple("labs", "patient_id date name value unit")
Encounter = namedtuple("encounters", "patient_id encounter_id date end_date type cost", defaults=(None,))
Enrollment = namedtuple("enrollment", "patient_id start_date end_date", defaults=(None,))


def day(offset):
    """So many days after the index date."""
    return INDEX + timedelta(offset)


def egfr(patient, offset, value):
    return Lab(patient, day(offset), "eGFR", value, "mL/min/1.73m2")


def imported(folder, rows):
    return imported_files(folder / "dataset", written(folder, rows))


def imported_workspace(folder, rows, name, complete_through):
    """The same, as the next version of a dataset in the test's workspace."""
    return import_dataset(owner(), [written(folder, rows)], name, complete_through=complete_through)


def written(folder, rows):
    """Each row goes in the table of its type. A patient who has no row of their own is given one."""
    tables = defaultdict(list)
    listed = {row.patient_id for row in rows if isinstance(row, Patient)}
    for row in [*rows, *map(Patient, sorted({row.patient_id for row in rows} - listed))]:
        tables[type(row)].append(row)
    (folder / "files").mkdir(parents=True)
    for table, held in tables.items():
        with (folder / "files" / f"{table.__name__}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([table._fields, *held])
    return folder / "files"


def imported_files(folder, *paths):
    folder.mkdir()
    import_files(paths, NO_ANSWERS, folder)
    return Dataset(folder)

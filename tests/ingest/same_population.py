"""One simulated population, to be written in each format and compared with its record tables."""

from functools import cache

import numpy as np
import pandas as pd

from ckd_core.access.actors import owner
from ckd_core.scoring import cohorts
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study
from ckd_core.terminology.code_sets import code_set
from ckd_core.workflows import scripting
from ckd_core.workflows.data.demo import export_demo
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models.training import TrainingRequest, train_model

PATIENTS = 1500
_STUDY = {"horizons": ["5y"], "learners": ["ridge"], "tiers": [], "validation": {"later_period": False}}


@cache
def _reference(base):
    """The record tables, a workspace that holds them as the dataset `tables`, and a model trained on them."""
    folder, actor = base / "population", owner(base / "population-workspace")
    export_demo(actor, folder, PATIENTS, 0)
    tables = {path.stem: pd.read_csv(path, dtype=str) for path in folder.iterdir()}
    # Some formats take only whole numbers as ids, and none has a place for the deprivation index.
    for name, table in tables.items():
        for column in table.columns.intersection(["patient_id", "encounter_id"]):
            table[column] = table[column].str.replace(r"^\D*0*", "", regex=True)
        tables[name] = table.drop(columns="deprivation_index", errors="ignore")
        tables[name].to_csv(folder / f"{name}.csv", index=False)
    import_dataset(actor, [folder], "tables")
    blocks = {
        "features": {"blocks": ["demographics", "clinical", "conditions", "codes", "drugs", "labs"], "screened": []}
    }
    study = load_study("population-onset").varied(_STUDY | blocks)
    train_model(actor, TrainingRequest("tables", "ours", study=study))
    return tables, actor


def record_tables(tmp_path_factory):
    """By table name, with every cell as text. Do not change them."""
    return _reference(tmp_path_factory.getbasetemp())[0]


def assert_same_cohort_and_risks(tmp_path_factory, paths, name):
    """`paths` hold `record_tables` in another format."""
    actor = _reference(tmp_path_factory.getbasetemp())[1]
    import_dataset(actor, paths, name)
    for study in ("kidney-failure", "population-onset"):
        samples = (cohorts.study_cohort(actor, each, load_study(study)) for each in ("tables", name))
        expected, found = (_by_id(scripting.cohort(actor, sample).rows) for sample in samples)
        assert expected["event"].any()
        pd.testing.assert_frame_equal(found, expected)
    for model in ("kfre-4-north-america", "ours/ridge"):
        listed = (open_view(actor, each, model).scoring.today.predictions() for each in ("tables", name))
        expected, found = (
            _by_id(each.cohort.patients[["patient_id"]].assign(risk=each.risks[:, -1])) for each in listed
        )
        assert np.isfinite(expected["risk"]).sum() > 30
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)


def patients_with(imported, name):
    """How many patients have a code of that set."""
    events = pd.DataFrame(imported.events("person, kind, system, code"), columns=["person", "kind", "system", "code"])
    return events["person"][code_set(name).members(events)].nunique()


def _by_id(table):
    return table.sort_values("patient_id", ignore_index=True)

"""A training run reads records by the code sets that it learnt from."""

import hashlib
from copy import deepcopy

import numpy as np

from ckd_core.access.actors import owner
from ckd_core.scoring.cohorts import TodaysCohort
from ckd_core.scoring.sources import source_of
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import DEFAULT, load_study
from ckd_core.studies.study import validated
from ckd_core.terminology.code_sets import CURRENT_BOOK, FIRST_BOOK_PATH, CodeBook
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workspace.models import read_code_book
from ckd_core.workspace.shelf import reseal
from tests.cohorts.built import features_of
from tests.record_tables import INDEX, Diagnosis, Medication, imported_workspace
from tests.workspace.stored.make import STUDY, write_records


def test_the_first_book_is_never_edited():
    assert hashlib.sha256(FIRST_BOOK_PATH.read_text("utf-8").encode()).hexdigest().startswith("144a92a728c9d842")
    assert "dialysis-dependence" not in CodeBook.load(FIRST_BOOK_PATH).sets


def test_a_run_stores_its_book_and_one_without_has_the_first(tmp_path):
    write_records(tmp_path / "records")
    dataset = import_dataset(owner(), [tmp_path / "records"], "records")
    run = train_model(owner(), TrainingRequest("records", "run", "logistic", study=validated(STUDY)))
    assert read_code_book(run.folder) == CURRENT_BOOK
    assert read_code_book(tmp_path) == CodeBook.load(FIRST_BOOK_PATH) != CURRENT_BOOK

    files = deepcopy(CURRENT_BOOK.files)
    files["chronic_conditions"]["diabetes"] = {"label": "Diabetes", "source": "", "icd10": "Q99"}
    CodeBook.of(files).save(run.folder / "code_sets.json")
    reseal(run, ["code_sets.json"])
    scoring = open_view(owner(), dataset, "run").scoring
    assert scoring.today.frame()["diabetes"].sum() == scoring.past.frame()["diabetes"].sum() == 0
    assert np.any(source_of(owner(), dataset).today(scoring.study).column("diabetes"))


def test_a_set_that_is_added_or_extended_gives_an_earlier_book_no_feature_and_takes_none(tmp_path):
    files = deepcopy(CURRENT_BOOK.files)
    files["drugs"]["penicillin"] = {"label": "Penicillin", "source": "", "atc": "J01C", "ingredients": "amoxicillin"}
    files["chronic_conditions"]["colds"] = {"label": "Colds", "source": "", "icd10": "J00"}
    files["chronic_conditions"]["copd"]["icd10"] += " J00"
    rows = [Medication("one", INDEX, "amoxicillin"), Diagnosis("one", INDEX, "J00")]
    source = source_of(owner(), imported_workspace(tmp_path, rows, "records", None))
    study = load_study(DEFAULT).varied({"features": {"blocks": ["conditions", "drugs"]}})
    before, after = (TodaysCohort(source, study, own_book=book) for book in (CURRENT_BOOK, CodeBook.of(files)))

    assert set(features_of(before.table.cohort(), before.events)["one"]) == {"drug:amoxicillin"}
    grown = {"drug-class:penicillin", "condition:colds", "condition:copd"}
    assert set(features_of(after.table.cohort(), after.events)["one"]) == grown

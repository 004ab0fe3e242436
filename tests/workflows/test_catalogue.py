import shutil

from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.scoring import catalogue
from ckd_core.scoring.in_service import standings
from ckd_core.studies.files import load_study
from ckd_core.workflows.models.training import TrainingRequest, train_model


def test_trying_another_study_leaves_the_clinics_model_where_it_is(demo_workspace, workspace_folder):
    shutil.copytree(demo_workspace, workspace_folder)
    demo = datasets.find_dataset(owner(), "demo")
    before = [each.model.key for each in standings(owner(), demo)]
    study = load_study("kidney-failure").varied({"name": "trial", "learners": ["logistic"]})
    train_model(owner(), TrainingRequest("demo", "trial", study=study))
    assert [each.model.key for each in standings(owner(), demo)] == before
    assert "trial/logistic" in [each.name for each in catalogue.models_for(owner(), demo)]

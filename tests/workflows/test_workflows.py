import numpy as np
import pytest

from ckd_core.access import datasets, site
from ckd_core.access.actors import guest, holder_of, owner
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import Answers
from ckd_core.scoring import catalogue
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.view import open_view
from ckd_core.studies.horizons import TWO_YEARS
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.clinic import worklist
from ckd_core.workflows.clinic.worklist import Filters
from ckd_core.workflows.data import importing
from ckd_core.workflows.data.datasets import delete_dataset, dependants_of, set_aside
from ckd_core.workflows.data.demo import make_demo
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.jobs.faults import LOG, plain_message
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.population import cutoffs
from ckd_core.workflows.research.disease_maps import build_disease_map
from ckd_core.workflows.site.audit import Search, search_log
from tests import made_up


@pytest.fixture
def clinic(tmp_path):
    made_up.registry(400).to_csv(tmp_path / "clinic.csv", index=False)
    return importing.import_dataset(owner(), [tmp_path / "clinic.csv"], "clinic")


def test_only_the_secret_makes_an_owner():
    secret = owner().workspace.secret()
    assert [holder_of(given).name for given in (secret, secret[:-1], "", None, "é")] == ["owner", *["guest"] * 4]


def test_a_guest_sees_nothing_uploaded(clinic):
    train_model(owner(), TrainingRequest("clinic", "ours", "logistic"))
    make_demo(owner(), 300)
    assert [dataset.name for dataset in datasets.list_datasets(guest())] == ["demo"]
    with pytest.raises(Refused, match=r"Choose from: demo\.$"):
        open_view(guest(), "clinic", "kfre-4-uk")
    with pytest.raises(Refused, match=r"no model called 'ours'\. Choose from: kfre"):
        open_view(guest(), "demo", "ours")
    with pytest.raises(Refused, match="guest"):
        datasets.import_report(guest(), clinic)


def test_a_guest_stores_nothing(tmp_path):
    make_demo(owner(), 300)
    actor, view = guest(), open_view(guest(), "demo", "kfre-4-uk")
    attempts = [
        lambda: importing.import_dataset(actor, [tmp_path], "x"),
        lambda: jobs.start_import(actor, [], "x", Answers()),
        lambda: train_model(actor, TrainingRequest("demo", "x")),
        lambda: jobs.start_training(actor, TrainingRequest("demo", "x")),
        lambda: build_disease_map(actor, "demo"),
        lambda: jobs.start_disease_map(actor, "demo"),
        lambda: cutoffs.publish_policy(view, Policy(Cutoffs.of([0.1])), 0, "Capacity"),
        lambda: site.set_region(actor, "uk"),
        lambda: delete_dataset(actor, "demo"),
        lambda: make_demo(actor),
    ]
    for attempt in attempts:
        with pytest.raises(Refused, match="A guest cannot"):
            attempt()


def test_a_policy_belongs_to_one_model_and_horizon_and_the_demo_has_its_own(clinic):
    make_demo(owner(), 300)
    cutoffs.publish_policy(open_view(owner(), "clinic", "kfre-4-uk"), Policy(Cutoffs.of([0.07, 0.29])), 0, "Capacity")
    views = [
        ("clinic", "kfre-4-uk"),
        ("clinic", "kfre-4-uk", TWO_YEARS),
        ("clinic", "kfre-4-international"),
        ("demo", "kfre-4-uk"),
    ]
    found = [current_policy(open_view(owner(), *view)).cutoffs.values for view in views]
    assert found == [(0.07, 0.29), (0.1, 0.4), (0.03, 0.05), (0.03, 0.05)]


def test_no_kfre_is_offered_until_the_region_is_chosen(clinic):
    anywhere = ["ckdpc-decline", "ckdpc-onset"]
    assert [model.name for model in catalogue.models_for(owner(), clinic)] == anywhere
    site.set_region(owner(), "international")
    assert [model.name for model in catalogue.models_for(owner(), clinic)] == ["kfre-4-international", *anywhere]


def test_an_uploads_name_never_leads_out_of_its_folder(tmp_path):
    (path,) = importing.write_uploads([importing.Upload("../../a.csv", b"age")], tmp_path)
    assert path.resolve().is_relative_to(tmp_path)


def test_the_list_is_ranked_searchable_and_filtered_by_tier(clinic):
    view = open_view(owner(), "clinic", "kfre-4-uk")
    opened = open_clinic(owner(), clinic, view)

    def listed(**filters):
        found = worklist.open_worklist(opened, Filters(**filters))
        return worklist.describe_rows(opened, found.rows, found.marks)

    everyone = listed(order=worklist.SortOrder.RISK)
    assert len(everyone) == np.sum(made_up.registry(400)["death"] == 0) and everyone["risk"].is_monotonic_decreasing
    assert set(listed(search="p0039")["patient_id"].str[:5]) == {"P0039"}
    assert listed(search=".*").empty
    assert len(listed(tiers=("High",))) == np.sum(everyone["risk"] >= 0.05)


def test_deleting_a_dataset_takes_its_models_too(clinic, workspace_folder):
    train_model(owner(), TrainingRequest("clinic", "ours", "logistic"))
    default = "its place as the site's default dataset, which no other takes unasked"
    assert dependants_of(owner(), "clinic").in_words == [default, "model ours"]
    delete_dataset(owner(), "clinic")
    assert list(workspace_folder.rglob("*.parquet")) == []


def test_an_unexpected_fault_is_logged_without_its_text(workspace_folder):
    try:
        int("patient " + "P" + "00042")
    except ValueError as error:
        message = plain_message(error)
    log = (workspace_folder / LOG).read_text()
    assert "ValueError" in log
    assert "P00042" not in log + message


def test_a_search_of_the_log_finds_the_rows_set_aside_that_named_a_patient(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("patient_id,age,sex,egfr\nann,60,F,50\nann,60,F,50\nbob,70,M,40\n")
    dataset = import_dataset(owner(), [path], "clinic")
    assert set_aside(owner(), dataset)["value"].tolist() == ["ann"]
    assert [search_log(owner(), Search("set aside"), each)[0] for each in ("ann", "bob")] == [1, 0]

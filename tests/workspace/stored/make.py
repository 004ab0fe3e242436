"""Make a stored workspace of synthetic patients: `python -m tests.workspace.stored.make NAME [LEARNER...]`.

With learners, it holds only a table and their models.

A stored workspace is never remade, and nor are the risks beside it: they are the evidence that what an earlier
release wrote still opens. When a release stores something new, add it here and store another under a new name.
"""

import json
import lzma
import os
import sys
import tarfile
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.access.site import opening_dataset, set_region
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.scoring import catalogue
from ckd_core.scoring.in_service import current_policy, policy_history, views_in_service
from ckd_core.scoring.view import open_view
from ckd_core.studies.study import validated
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows.data.demo import make_demo
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.data.updates import import_and_alert
from ckd_core.workflows.models import service
from ckd_core.workflows.models.recalibration import recalibrate
from ckd_core.workflows.models.scores import score_table
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.population.cutoffs import publish_policy
from ckd_core.workflows.research import disease_maps
from ckd_core.workflows.research.reporting import run_study
from ckd_core.workspace import alerts, backup_taking
from tests import made_up
from tests.marks import write_note
from tests.workspace.stored import daily_work

HERE = Path(__file__).parent
SEQUENCES = ("cnn", "bilstm")
CODES = """I10 I110 I2510 I480 I5022 I639 I739 E119 E1122 E785 E669 E039 N1831 N184 N179 N390 D631 D509 J449 J189 K219
K5900 M109 M545 F329 G4733"""
STUDY = {
    "name": "stored",
    "horizons": ["1y", "2y"],
    "learners": ["logistic"],
    "outcome": {"name": "eGFR under 60", "egfr_falls_under": 60, "sustained": False},
    "population": {"history_days": 365},
    "features": {"blocks": ["demographics", "clinical"]},
}


def write_records(folder, patients=200):
    """Two visits a year for five years, each with three diagnoses and an eGFR that falls at the patient's own pace."""
    random, ids = np.random.default_rng(0), [f"R{number:03}" for number in range(patients)]
    folder.mkdir()
    born = [f"{year}-06-01" for year in random.integers(1940, 1975, patients)]
    sex = random.choice(["F", "M"], patients)
    pd.DataFrame({"patient_id": ids, "birth_date": born, "sex": sex}).to_csv(folder / "patients.csv", index=False)
    labs, diagnoses = [], []
    for patient in ids:
        # Each has the codes of one family, which gives the map its clusters and says how fast the eGFR falls.
        family = random.integers(4)
        start, pace = random.uniform(65, 100), random.uniform(0, 2) + family
        own = random.choice(np.array_split(CODES.split(), 4)[family], 4, False)
        for visit in range(10):
            day = pd.Timestamp("2018-01-01") + pd.Timedelta(days=183 * visit + int(random.integers(180)))
            labs.append((patient, day.date(), "62238-1", round(start - pace * visit), "mL/min/1.73m2"))
            diagnoses += [(patient, day.date(), code, "ICD10CM") for code in random.choice(own, 3, False)]
    pd.DataFrame(labs, columns=["patient_id", "date", "code", "value", "unit"]).to_csv(folder / "labs.csv", index=False)
    table = pd.DataFrame(diagnoses, columns=["patient_id", "date", "code", "system"])
    table.to_csv(folder / "diagnoses.csv", index=False)


def basics(actor, folder, learners):
    """Gives each dataset's models."""
    table = made_up.registry(220)
    table[:200].to_csv(folder / "first.csv", index=False)
    table.assign(egfr=(table["egfr"] * 0.7).round(1)).to_csv(folder / "second.csv", index=False)
    set_region(actor, "north-america")
    clinic = import_dataset(actor, [folder / "first.csv"], "clinic")
    for learner in learners:
        train_model(actor, TrainingRequest("clinic", learner, learner))
    recalibrated = recalibrate(open_view(actor, clinic, "kfre-4-north-america"))
    service.put_in_service(open_view(actor, clinic, "logistic"), Cutoffs.of([0.1, 0.3]), "Fits our patients", 0, 0)
    write_note(actor, clinic, "P00001", "Letter sent")
    import_and_alert(actor, [folder / "second.csv"], "clinic", NO_ANSWERS, False)
    # A table with outcomes is history, and raises none of its own.
    question = "kidney failure within 5 years"
    rise = alerts.News("P00002", "", None, None, question, "High", True, 0.4, 0.2, "Logistic regression")
    alerts.add(actor.workspace.database, "clinic", 2, [rise])
    return {"clinic": [*learners, recalibrated.name, "kfre-4-north-america"]}


def the_rest(actor, folder):
    from ckd_core.access import sign_ins
    from ckd_core.access.actors import Role
    from ckd_core.workflows.jobs import jobs
    from ckd_core.workflows.site import people

    write_records(folder / "records")
    import_dataset(actor, [folder / "records"], "records")
    staged = validated(STUDY | {"stages": {"thresholds": [60], "horizons": ["2y"]}})
    run_study(actor, TrainingRequest("records", "staged", study=staged))
    history = {"blocks": ["demographics", "diagnosis-history"], "periods": 2}
    for learner in SEQUENCES:
        train_model(actor, TrainingRequest("records", learner, learner, study=validated(STUDY | {"features": history})))
    disease_maps.build_disease_map(actor, "records")
    disease_maps.rename_cluster(disease_maps.open_map(actor, "records"), 1, "Our own name")
    job = jobs.start_disease_map(actor, "records")
    while jobs.find_job(actor, job.id).state is jobs.JobState.RUNNING:
        time.sleep(0.2)
    claims = {"is_logged_in": True, "iss": "https://idp.example", "sub": "1", "iat": time.time(), "name": "Test user"}
    sign_ins.signed_in(claims, sign_ins.Rules())
    people.set_roles(actor, people.find_person(actor, "1"), people.Roles((Role.CLINICIAN,), ("North",)))
    return {"records": ["staged", *SEQUENCES]}


def publish(actor, dataset, model, cutoffs, reason, provider=None):
    view = open_view(actor, dataset, model)
    now = current_policy(view)
    draft = now.with_cutoffs(("provider", provider) if provider else None, Cutoffs.of(cutoffs))
    publish_policy(view, draft, now.version, reason)


def undecided(actor, folder):
    """Datasets for which nobody has put a model in service, so that the equation serves."""
    make_demo(actor, 150)
    publish(actor, "demo", "kfre-4-north-america", [0.01, 0.5], "Trying the demo")
    table = made_up.registry(260, seed=1)
    table.drop(columns="patient_id").to_csv(folder / "unnumbered.csv", index=False)
    import_dataset(actor, [folder / "unnumbered.csv"], "unnumbered")
    for cutoffs in ([0.2, 0.4], [0.15, 0.45]):
        train_model(actor, TrainingRequest("unnumbered", "twice", "logistic"))
        publish(actor, "unnumbered", "twice/logistic", cutoffs, "Fits this version")
    today = made_up.registry(60, seed=2).drop(columns=["followup_days", "event", "death"])
    today = today.rename(columns={"acr_mg_g": "ACR"}).assign(provider=["East", "West"] * 30)
    for name, unit, ratio in (("metric", "mg/mmol", 8.84), ("customary", "mg/g", 1)):
        today.assign(ACR=(today["ACR"] / ratio).round(2)).to_csv(folder / f"{name}.csv", index=False)
        import_dataset(actor, [folder / f"{name}.csv"], name, Answers({}, {"acr_unit": unit}))
    publish(actor, "metric", "kfre-4-north-america", [0.04, 0.2], "Fits our places")
    publish(actor, "metric", "kfre-4-north-america", [0.02, 0.1], "East has more places", "East")
    return {"unnumbered": ["twice/logistic@1", "twice/logistic"]}


def clinics(actor, scored=lambda dataset: True):
    """What pages open on: the datasets, default first, each with its first model and its models in service."""
    return {
        dataset.name: {
            "opens_with": catalogue.models_for(actor, dataset)[0].name,
            "in_service": {
                view.model.name: clinic(view, scored(dataset.name)) for view in views_in_service(actor, dataset)
            },
        }
        for dataset in sorted(datasets.list_datasets(actor), key=lambda each: each != opening_dataset(actor))
    }


def while_complete(view):
    """As of the complete-through date, where the first releases stopped."""
    return open_view(view.actor, view.dataset, view.model.name, view.horizon, view.source.complete_day)


def released_scores(view):
    """The columns that every release has given."""
    return score_table(while_complete(view)).drop(columns=["risk_low", "risk_high"], errors="ignore")


def clinic(view, scored):
    policies = [[each.version, list(each.cutoffs.values), each.reason] for each in policy_history(view)]
    scores = json.loads(released_scores(view).to_json(orient="split", index=False)) if scored else None
    return {"policies": policies, "scores": scores}


def risks(actor, dataset, model):
    """Of every tenth patient in the newest version, which has some that the model never saw."""
    table = released_scores(open_view(actor, dataset, model)).set_index("patient_id")
    return table.filter(like="risk_")[::-10]


def stage_risks(actor):
    from ckd_core.workflows.clinic.stages import next_stages

    view = open_view(actor, "records", "staged")
    scored = score_table(view).dropna(subset="tier")["patient_id"][:3]
    return {patient: np.ravel(next_stages(view, patient).risks).tolist() for patient in scored}


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(name, *only):
    archive = HERE / f"{name}.tar.xz"
    if archive.exists():
        sys.exit(f"{archive.name} exists, and is never remade. Choose a new name.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ.update(CKD_WORKSPACE=str(folder / "workspace"), CKD_DATABASE_URL="")
        actor = replace(owner(), via="command line")
        learners = [each for each in LEARNERS if each not in ("catboost", *SEQUENCES)]
        models, expected = basics(actor, folder, ["logistic", *only] if only else learners), {}
        if not only:
            models |= the_rest(actor, folder) | undecided(actor, folder)
            daily_work.fill(actor, folder)
            expected = {"stages": stage_risks(actor), "clinics": clinics(actor)}
            expected["daily work"] = daily_work.read_back(actor)
        expected["risks"] = {
            dataset: {model: json.loads(risks(actor, dataset, model).to_json()) for model in names}
            for dataset, names in models.items()
        }
        backup_taking.take(actor.workspace, folder / "backup.zip", lambda *_: None)
        with tarfile.open(archive, "w:xz", preset=9 | lzma.PRESET_EXTREME) as packed:
            for each in ("workspace", "backup.zip"):
                packed.add(folder / each, each, filter=anonymous)
    (HERE / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

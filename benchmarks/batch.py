"""Benchmarks of work that nobody waits on a page for."""

import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import CKD, Figure, beside, measured, ours, peer
from benchmarks.populations import DATASET, STATE_PATIENTS, STATE_YEARS, Population

# The simulator gives a patient about 90 events, and `population-onset` scores about 45% of them.
TWENTY_MILLION_EVENTS = 223_000


def cohort(folder: Path, scale: float) -> Iterator[Figure]:
    population = Population(folder, round(TWENTY_MILLION_EVENTS * scale))
    population.imported()
    with TemporaryDirectory(dir=folder) as out:
        ours("for_aces", out, workspace=population.workspace)
        our, theirs = ours("cohort", out, workspace=population.workspace), peer("aces_cohort.py", out, folder=folder)
    agreement = f"{theirs.said['same']:,} patients and labels agree, and {theirs.said['different']:,} differ"
    yield beside(f"Cohort from {population.events:,} events", our, "ACES", theirs, agreement)


def features(folder: Path, scale: float) -> Iterator[Figure]:
    population = Population(folder, round(TWENTY_MILLION_EVENTS * scale))
    population.imported()
    with TemporaryDirectory(dir=folder) as out:
        ours("for_pandas", out, workspace=population.workspace)
        our = ours("features", out, workspace=population.workspace)
        theirs = peer("pandas_features.py", out, folder=folder)
    same = our.said["entries"] == theirs.said["entries"] and math.isclose(our.said["total"], theirs.said["total"])
    agreement = f"the number and sum of values {'agree' if same else 'DIFFER'}"
    yield beside(f"Features from {population.events:,} events", our, "pandas", theirs, agreement)


def explanation(folder: Path, scale: float) -> Iterator[Figure]:
    population = Population(folder, round(TWENTY_MILLION_EVENTS * scale))
    population.steps()
    with TemporaryDirectory(dir=folder) as out:
        our = ours("explanation", out, workspace=population.workspace)
        theirs = peer("first_explanation.py", out, folder=folder)
    same = math.isclose(our.said["total"], theirs.said["total"], rel_tol=1e-4)
    agreement = f"the patient's absolute SHAP values {'have the same sum' if same else 'DIFFER'}"
    agreement += f"; reading our stored cohort, features and risks took {our.said['loading']:.2f} s before that"
    yield beside(f"First explanation, {our.said['patients']:,} scored", our, "explainerdashboard", theirs, agreement)


def pipeline(folder: Path, scale: float) -> Iterator[Figure]:
    for patients in (STATE_PATIENTS / 10, STATE_PATIENTS):
        population = Population(folder, round(patients * scale), STATE_YEARS)
        steps = population.steps()
        seconds, gigabytes = sum(c.seconds for c in steps.values()), max(c.gigabytes for c in steps.values())
        yield Figure(
            f"Files to worklist: {population.patients:,} patients, {population.events:,} events",
            f"{seconds:,.0f} s, {gigabytes:.2f} GB",
            remark="; ".join(f"{step} {cost}" for step, cost in steps.items()),
        )


def state(folder: Path, scale: float) -> Iterator[Figure]:
    population = Population(folder, round(STATE_PATIENTS * scale), STATE_YEARS)
    population.imported()
    cost = ours("state", folder, workspace=population.workspace)
    remark = f"the state took {cost.said['state']:.0f} s of that; {cost.said['urgent']:,} are for today or soon"
    yield Figure(f"State and actions of {cost.said['patients']:,} patients", str(cost), remark=remark)
    with TemporaryDirectory(dir=folder) as out:
        cost = measured(CKD, "worklist", DATASET, "--out", Path(out) / "list.csv", workspace=population.workspace)
    yield Figure(f"`ckd worklist`, {population.patients:,} patients", str(cost))


def update(folder: Path, scale: float) -> Iterator[Figure]:
    """The second week is the usual case: the first has also to score the version that was imported."""
    patients = round(STATE_PATIENTS / 10 * scale)
    with TemporaryDirectory(dir=folder) as out:
        files, workspace = Path(out) / "files", Path(out) / "workspace"
        measured(CKD, "demo", "--patients", patients, "--out", files, workspace=workspace)
        ours("last_years", files, STATE_YEARS, workspace=workspace)
        ours("hold_back", files, 2, workspace=workspace)
        measured(CKD, "site", "--region", "uk", workspace=workspace)
        first = measured(CKD, "import", files, "--name", DATASET, workspace=workspace)
        measured(CKD, "update", files.with_name("week1"), "--name", DATASET, workspace=workspace)
        stored = ours("storing", files, workspace=workspace)
        added = ours("storing", files.with_name("week2"), DATASET, workspace=workspace)
        week = measured(CKD, "update", files.with_name("week2"), "--name", DATASET, workspace=workspace)
    for work, cost, whole in (("`ckd update`", week, first), ("Reading and storing", added, stored)):
        remark = f"{cost.seconds / whole.seconds:.2f} of the first import's {whole}"
        yield Figure(f"{work}: a week's records, {patients:,} patients", str(cost), remark=remark)


def embedding(folder: Path, scale: float) -> Iterator[Figure]:
    for records in (round(1_000_000 * scale), round(10_000_000 * scale)):
        with TemporaryDirectory(dir=folder) as out:
            workspace = Path(out) / "workspace"
            ours("discharges", out, records, workspace=workspace)
            measured(CKD, "import", Path(out) / "discharges.csv", "--name", DATASET, workspace=workspace)
            epochs = ours("for_gensim", out, workspace=workspace).said["epochs"]
            our, theirs = (
                ours("embedding", out, workspace=workspace),
                peer("bare_gensim.py", out, epochs, folder=folder),
            )
        yield beside(f"Embedding {records:,} records", our, "gensim", theirs, f"{epochs} passes")

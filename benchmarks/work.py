"""The product's side of each comparison, and the inputs of its peers. Each runs in a process of its own."""

import json
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.populations import DATASET, MODEL
from ckd_core.access.actors import owner
from ckd_core.cohorts.records import past_members
from ckd_core.cohorts.source import day_numbers
from ckd_core.features.blocks.registry import event_features
from ckd_core.features.concepts import family_concepts
from ckd_core.records.dataset import Dataset, connect
from ckd_core.scoring.cohorts import StudyCohort, study_cohort
from ckd_core.statistics.follow_up import Status
from ckd_core.studies.files import load_study
from ckd_core.studies.study import Features, Study

Said = dict[str, float]
_FEATURES = Features(blocks=("codes", "labs"), lookback_days=365)


def _sample(study: Study) -> StudyCohort:
    return study_cohort(owner(), DATASET, study)


def _after_diabetes() -> StudyCohort:
    """A study that ACES can state too: CKD within a year of the first record of diabetes."""
    rules = {
        "index": {"first": "diabetes"},
        "population": {"history_days": 0},
        "outcome": {"name": "CKD", "any": ["ckd"]},
    }
    return _sample(Study(name="after-diabetes", horizons=("1y",), features=_FEATURES, **rules))


def demo(_: Path) -> Said:
    from ckd_core.workflows.data.demo import complete_demo, make_demo

    make_demo(owner(), 6000)
    complete_demo(owner())
    return {}


def first_start(_: Path) -> Said:
    from ckd_core.workflows.data.demo import complete_demo

    complete_demo(owner())
    return {}


def cut(files: Path, years: str, days: str) -> Said:
    """Keep the last calendar years, or all for 0, and move each of the last days into an extract beside the rest."""
    with connect() as connection:
        ((end,),) = connection.read_csv(files / "labs.csv").max("date").fetchall()
        first_year, held_from = end.year - int(years) + 1 if int(years) else 1000, end - timedelta(int(days) - 1)
        for table in ("encounters", "diagnoses", "procedures", "labs", "medications"):
            rows = connection.read_csv(files / f"{table}.csv", all_varchar=True)
            late = connection.from_arrow(rows.filter(f"date >= '{held_from}'").to_arrow_table())
            for day in range(int(days)):
                (folder := files.with_name(f"day{day + 1}")).mkdir(exist_ok=True)
                late.filter(f"date = '{held_from + timedelta(day)}'").write_csv(str(folder / f"{table}.csv"))
            rows.filter(f"date >= '{first_year}' AND date < '{held_from}'").write_csv(str(files / "cut"))
            (files / "cut").replace(files / f"{table}.csv")
    return {}


def vary(files: Path, codes: str, practices: str) -> Said:
    """Add a real code, most often a rare one, beside every second diagnosis, and deal the patients among practices."""
    from ckd_core.records.events import System
    from ckd_core.terminology.tables import code_table

    random = np.random.default_rng(0)
    # Kidney codes and those for dialysis would change who is ill.
    pool = [code for code in code_table(System.ICD10).in_order if code[0] in "ABCDFGHJKLMRS"]
    pool, weights = random.choice(pool, int(codes), replace=False), 1 / np.arange(50, 50 + int(codes))
    added = pd.read_csv(files / "diagnoses.csv", dtype=str).query("system == 'ICD10CM'").iloc[::2]
    added = added.assign(code=random.choice(pool, len(added), p=weights / weights.sum()), position=9)
    added.to_csv(files / "diagnoses.csv", mode="a", header=False, index=False)
    patients = pd.read_csv(files / "patients.csv", dtype=str)
    patients["clinic"] = [f"Practice {number}" for number in random.integers(int(practices), size=len(patients))]
    patients.to_csv(files / "patients.csv", index=False)
    return {}


def update(files: Path) -> Said:
    """As `ckd update`. `to_alerts` is the time from the start of the process until the alerts are in the inboxes."""
    from ckd_core.workflows.data.updates import update_dataset

    began, reached = psutil.Process().create_time(), dict[str, float]()

    def progress(_: float, step: str) -> None:
        reached.setdefault(step, time.time() - began)

    assert update_dataset(owner(), [files], DATASET, progress=progress).imported
    return {"to_alerts": reached["Sending digests"], "stored": reached["Looking for alerts"]}


def excel(worklist: Path, rows: str) -> Said:
    from ckd_core.reports.workbook import excel_bytes

    table, began = pd.read_csv(worklist, nrows=int(rows), low_memory=False), time.perf_counter()
    excel_bytes(table)
    return {"seconds": time.perf_counter() - began, "columns": table.shape[1]}


def cohort(out: Path) -> Said:
    sample, began = _after_diabetes(), time.perf_counter()
    with sample.source.open() as source:
        built = past_members(source, sample.study)
    seconds = time.perf_counter() - began
    assert built.follow_up
    label = (built.follow_up.status == Status.EVENT) & (built.follow_up.days <= 365)
    built.patients[["person"]].assign(label=label).to_csv(out / "ours.csv", index=False)
    return {"seconds": seconds}


def for_aces(out: Path) -> Said:
    """Every event as one MEDS file, and the codes of the two conditions."""
    records = _after_diabetes().source
    with records.open() as source:
        codes = source.terms["system"] + "//" + source.terms["code"]
        sets = {name: codes[source.members(name)].tolist() for name in ("diabetes", "ckd")}
    (out / "codes.json").write_text(json.dumps(sets | {"through": str(records.through)}))
    with Dataset(records.dataset.folder).connect() as connection:
        connection.sql(f"""
            SELECT CAST(person AS BIGINT) AS subject_id, CAST(date AS TIMESTAMP) AS time, code,
                   CAST(value AS FLOAT) AS numeric_value
            FROM (SELECT person, date, system || '//' || code AS code, value FROM events
                  UNION ALL SELECT person, death_date, 'MEDS_DEATH', NULL FROM patients)
            WHERE date <= DATE '{records.through}' ORDER BY 1, 2""").write_parquet(str(out / "meds.parquet"))
    return {}


def for_pandas(out: Path) -> Said:
    """The cohort, and which terms make up each code's feature."""
    sample = _sample(load_study("population-onset"))
    patients = sample.cohort.patients
    patients[["person"]].assign(cutoff=day_numbers(patients["index_date"])).to_parquet(out / "cohort.parquet")
    with sample.source.open() as source:
        concepts = [*family_concepts(source, "diagnosis"), *family_concepts(source, "procedure")]
    pairs = [(term, number) for number, concept in enumerate(concepts) for term in concept.terms]
    pd.DataFrame(pairs, columns=["term", "concept"]).to_parquet(out / "concepts.parquet")
    (out / "dataset").symlink_to(sample.source.dataset.folder)
    return {}


def features(_: Path) -> Said:
    sample = _sample(load_study("population-onset"))
    with sample.source.open() as source:
        # Loads the tables of codes. The peer is given their result.
        family_concepts(source, "diagnosis")
    patients, began = sample.cohort, time.perf_counter()
    with sample.source.open() as source:
        values = event_features(source, patients, _FEATURES).values
    return {"seconds": time.perf_counter() - began, "entries": values.nnz, "total": float(values.sum())}


def explanation(out: Path) -> Said:
    """Like the peer, it starts from the model's file and features in memory. It leaves both for the peer."""
    # The peer's imports are not timed either.
    import shap  # noqa: F401
    import xgboost  # noqa: F401

    from ckd_core.scoring.view import open_view
    from ckd_core.workflows.clinic import patients

    began = time.perf_counter()
    view = open_view(owner(), DATASET, f"{MODEL}/xgboost")
    today = view.scoring.today
    loaded = time.perf_counter()
    patients.explain(view, today.frame(["patient_id"], today.ranking[:1])["patient_id"].item())
    seconds, loading = time.perf_counter() - loaded, loaded - began
    listed = today.predictions()
    fit, rows = listed.model.final, today.ranking[: today.scored.sum()]
    fit.scorer.save(out)
    values = listed.matrix.dense(rows, fit.features).astype(np.float32)
    values[(values == 0) & [feature.sparse for feature in fit.features]] = np.nan
    np.save(out / "values.npy", values)
    first = fit.scorer.contributions(listed.matrix.dense(rows[:1], fit.features))
    return {"seconds": seconds, "loading": loading, "patients": len(rows), "total": float(np.abs(first).sum())}


def discharges(out: Path, records: str) -> Said:
    """Records of two to six real codes each, drawn around a random centre so that there is something to learn."""
    from ckd_core.simulate import population

    codes = pd.read_csv(Path(population.__file__).parent / "data" / "family_codes.csv", dtype=str)["icd10"]
    codes, rng = codes.dropna().unique(), np.random.default_rng(0)
    with (out / "discharges.csv").open("w") as file:
        file.write("dx1,dx2,dx3,dx4,dx5,dx6\n")
        for start in range(0, int(records), 100_000):
            size = min(100_000, int(records) - start)
            drawn = codes[(rng.integers(len(codes), size=(size, 1)) + rng.integers(30, size=(size, 6))) % len(codes)]
            drawn[np.arange(6) >= rng.integers(2, 7, size=(size, 1))] = ""
            pd.DataFrame(drawn).to_csv(file, header=False, index=False)
    return {}


def embedding(_: Path) -> Said:
    import gensim  # noqa: F401

    from ckd_core.access.datasets import find_dataset
    from ckd_core.embeddings.learning import learn_embedding
    from ckd_core.embeddings.method import MapMethod

    dataset, began = Dataset(find_dataset(owner(), DATASET).folder), time.perf_counter()
    learn_embedding(dataset, method=MapMethod.PAPER, with_map=False)
    return {"seconds": time.perf_counter() - began}


def for_gensim(out: Path) -> Said:
    from ckd_core.access.datasets import find_dataset
    from ckd_core.embeddings.corpus import write_corpus
    from ckd_core.embeddings.learning import epochs_for

    corpus = write_corpus(Dataset(find_dataset(owner(), DATASET).folder), out)
    corpus.path.rename(out / "corpus.txt")
    return {"epochs": epochs_for(corpus.tokens)}


if __name__ == "__main__":
    work: Callable[..., Said] = globals()[sys.argv[1]]
    print(json.dumps(work(Path(sys.argv[2]), *sys.argv[3:])))

"""Benchmarks beside other tools that do the same work. Neither side's imports of libraries are timed."""

import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import CKD, Figure, beside, measured, ours, peer
from benchmarks.populations import DATASET, Population

# The simulator gives a patient about 90 events, and `population-onset` scores about 45% of them.
TWENTY_MILLION_EVENTS = 223_000


def cohort(folder: Path, scale: float) -> Iterator[Figure]:
    """CKD within a year of the first record of diabetes. Each side reads Parquet in its own layout."""
    population = Population(folder, round(TWENTY_MILLION_EVENTS * scale))
    population.imported()
    with TemporaryDirectory(dir=folder) as out:
        ours("for_aces", out, workspace=population.workspace)
        our, theirs = ours("cohort", out, workspace=population.workspace), peer("aces_cohort.py", out, folder=folder)
    agreement = f"{theirs.said['same']:,} patients and labels agree, and {theirs.said['different']:,} differ"
    yield beside(f"Cohort from {population.events:,} events", our, "ACES", theirs, agreement)


def features(folder: Path, scale: float) -> Iterator[Figure]:
    """The `codes` and `labs` blocks.

    The peer reads the product's own Parquet, in which codes are already numbers and units are standard, so the target
    is out of reach. Our two queries alone take longer than it allows, and the libraries and the cohort fill its memory.
    Storing each year apart would let the queries skip most rows, but would slow the reading of one patient.
    """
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
    """Both sides start from the same trees on disk and features in memory. The peer explains everyone first."""
    population = Population(folder, round(TWENTY_MILLION_EVENTS * scale))
    population.steps()
    with TemporaryDirectory(dir=folder) as out:
        our = ours("explanation", out, workspace=population.workspace)
        theirs = peer("first_explanation.py", out, folder=folder)
    same = math.isclose(our.said["total"], theirs.said["total"], rel_tol=1e-4)
    agreement = f"the patient's absolute SHAP values {'have the same sum' if same else 'DIFFER'}"
    agreement += f"; reading our stored cohort, features and risks took {our.said['loading']:.2f} s before that"
    yield beside(f"First explanation, {our.said['patients']:,} scored", our, "explainerdashboard", theirs, agreement)


def embedding(folder: Path, scale: float) -> Iterator[Figure]:
    """By the paper's method. Ours includes gathering, shuffling and clustering; gensim is given its records ready."""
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

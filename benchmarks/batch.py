"""Benchmarks of the long commands, most of them beside the first release on the same input."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.measuring import (
    CKD,
    FIRST_RELEASE,
    ROOT,
    Cost,
    Figure,
    beside,
    first_release,
    formerly,
    in_all,
    measured,
    ours,
)
from benchmarks.populations import CODES, DATASET, MODEL, PRACTICES, STATE_PATIENTS, STATE_YEARS, TRAIN, Population
from benchmarks.wide import write_wide_table

EXCEL_ROWS = 200_000
WIDE_ROWS = 5_000


def pipeline(folder: Path, scale: float) -> Iterator[Figure]:
    """The first release has no actions, and ends with `ckd score`. Its study is today's arm `codes-only`."""
    population = _state(folder, scale)
    steps = population.steps()
    with TemporaryDirectory(dir=folder) as out:
        commands = {
            "import": ("import", population.files, "--name", DATASET),
            "train": TRAIN,
            "score": ("score", DATASET, "--model", MODEL, "--out", Path(out) / "scores.csv"),
        }
        former = {
            step: measured(CKD, *command, workspace=Path(out) / "workspace", code=first_release(folder))
            for step, command in commands.items()
        }
    remark = f"{_by_step(steps)}. {FIRST_RELEASE}: {_by_step(former)}"
    yield beside(_files_to_worklist(population), in_all(steps.values()), FIRST_RELEASE, in_all(former.values()), remark)


def sizes(folder: Path, scale: float) -> Iterator[Figure]:
    """Files to worklist at three sizes, with the arm `codes-only` of `population-onset` as the model.

    No one step dominates. A model learns from a sample, but everyone's features are built and scored, so memory grows.
    The estimate for twenty million patients in docs/benchmarks.md extends the growth from 1.4 to 5 million.
    """
    for patients in (STATE_PATIENTS / 10, STATE_PATIENTS, 5_000_000):
        population = Population(folder, round(patients * scale), STATE_YEARS)
        steps = population.steps()
        stored = sum(path.stat().st_size for path in population.workspace.rglob("*")) / 1e9
        remark = f"{_by_step(steps)}; the workspace takes {stored:.1f} GB"
        yield Figure(_files_to_worklist(population), str(in_all(steps.values())), remark=remark)


def update(folder: Path, scale: float) -> Iterator[Figure]:
    population = _state(folder, scale)
    first = population.steps()["import"]
    for day in ("day1", "day2"):
        cost = population.kept(
            day, lambda day=day: ours("update", population.home / day, workspace=population.workspace)
        )
        stored, alerts = cost.said["stored"], cost.said["to_alerts"]
        remark = f"stored after {stored:.1f} s; alerts after {alerts:.1f} s, {alerts / first.seconds:.2f} of the import"
        yield Figure(f"A day's records ({day}), {population.patients:,} patients", str(cost), remark=remark)


def excel(folder: Path, scale: float) -> Iterator[Figure]:
    population, rows = _state(folder, scale), round(EXCEL_ROWS * scale)
    population.steps()
    our = ours("excel", population.worklist, rows, workspace=population.workspace)
    former = formerly("excel", population.worklist, rows, workspace=folder / "unused", folder=folder)
    yield beside(f"Excel export of {rows:,} rows by {our.said['columns']} columns", our, FIRST_RELEASE, former)


def wide(folder: Path, scale: float) -> Iterator[Figure]:
    """Each release trains its own default learners."""
    with TemporaryDirectory(dir=folder) as out:
        names = write_wide_table(table := Path(out) / "wide.csv", round(WIDE_ROWS * scale))
        commands = {
            "Import": ("import", table, "--name", "wide"),
            "Train on": ("train", "wide", "--name", "wide", *(f"--predictor={name}" for name in names)),
        }
        for work, command in commands.items():
            our = measured(CKD, *command, workspace=Path(out) / "workspace")
            former = measured(CKD, *command, workspace=Path(out) / "former", code=first_release(folder))
            yield beside(f"{work} {len(names)} predictors", our, FIRST_RELEASE, former)


def varied(folder: Path, scale: float) -> Iterator[Figure]:
    population = Population(folder, round(STATE_PATIENTS / 10 * scale), STATE_YEARS, varied=True)
    steps, kind = population.steps(), f"{CODES:,} more codes and {PRACTICES} practices"
    yield Figure(f"{_files_to_worklist(population)}, {kind}", str(in_all(steps.values())), remark=_by_step(steps))
    for command in ("quality", "embed"):
        cost = measured(CKD, command, DATASET, "--out", population.home / "out.csv", workspace=population.workspace)
        yield Figure(f"`ckd {command}`, {kind}", str(cost))


def studies(folder: Path, scale: float) -> Iterator[Figure]:
    """Each release has its own demo."""
    costs: dict[str, list[Cost]] = {"temporal-onset": [], "egfr-thresholds": []}
    for code in (ROOT, first_release(folder)):
        with TemporaryDirectory(dir=folder) as out:
            workspace = Path(out) / "workspace"
            measured(CKD, "demo", "--patients", round(30_000 * scale), workspace=workspace, code=code)
            for study, found in costs.items():
                command = ("study", "demo", "--study", study, "--out", Path(out) / f"{study}.html")
                found.append(measured(CKD, *command, workspace=workspace, code=code))
    for study, (our, former) in costs.items():
        yield beside(f"`{study}` on the demo", our, FIRST_RELEASE, former)


def first_start(folder: Path, _: float) -> Iterator[Figure]:
    """As on a new installation, Numba has compiled nothing."""
    with TemporaryDirectory(dir=folder) as out:
        with patch.dict(os.environ, NUMBA_CACHE_DIR=f"{out}/compiled"):
            our = ours("first_start", out, workspace=Path(out) / "workspace")
        with patch.dict(os.environ, NUMBA_CACHE_DIR=f"{out}/compiled-formerly"):
            former = formerly("first_start", workspace=Path(out) / "former", folder=folder)
    yield beside("A first start, until the whole demo is ready", our, FIRST_RELEASE, former)


def _state(folder: Path, scale: float) -> Population:
    return Population(folder, round(STATE_PATIENTS * scale), STATE_YEARS)


def _files_to_worklist(population: Population) -> str:
    return f"Files to worklist: {population.patients:,} patients, {population.events:,} events"


def _by_step(steps: dict[str, Cost]) -> str:
    return "; ".join(f"{step} {cost}" for step, cost in steps.items())

"""A study's experiment as the paper would print it: one table for each measure, with its variants across."""

from collections.abc import Sequence

import pandas as pd

from ckd_core.replication.results import MEASURES, CellResult, paired_p_value
from ckd_core.reports.document import Note, Part, Section, Table, Text
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.studies.study import Experiment

NOT_RUN = "Not everything could be run. The reasons may hold small counts, so see them inside the product."
MARKS = "ᵃᵇᶜᵈ"


def cautions(results: Sequence[CellResult], exported: bool) -> list[Part]:
    """That a design is retrospective, and why each variant that could not be run could not."""
    reasons = [f"{each.cell.label}: {each.why_not}" for each in results if each.why_not]
    notes = [RETROSPECTIVE] * any(each.cell.study.retrospective is not None for each in results)
    return list(map(Note, notes + ([NOT_RUN] if exported and reasons else reasons)))


def split_method(experiment: Experiment) -> Text:
    return Text(
        f"Each was tuned and calibrated by {experiment.folds}-fold cross-validation on the rest of its patients, "
        f"and tested once on {experiment.test_share:.0%} of them."
    )


def experiment_section(experiment: Experiment, results: Sequence[CellResult], exported: bool = False) -> Section:
    parts: list[Part] = [Note(RETROSPECTIVE)] if any(each.cell.study.retrospective for each in results) else []
    ran = [each for each in results if each.by_fold is not None]
    reasons = list(dict.fromkeys(each.why_not for each in results if each.why_not))
    if exported and reasons:
        reasons = [NOT_RUN]
    if not ran:
        return Section(experiment.title, (*parts, *map(Note, reasons[:3])))
    parts.append(Text(_how_to_read(experiment, ran, exported)))
    for measure in experiment.measures:
        for table in dict.fromkeys(each.cell.table for each in results):
            own = [each for each in results if each.cell.table == table]
            caption = ", ".join(filter(None, [MEASURES[measure], table]))
            parts.append(Table(_table(experiment, own, measure), caption))
    counts = {each.cell.column: f"{each.features:,}" for each in ran if each.cell.table == ran[0].cell.table}
    parts.append(Table(pd.DataFrame([{"": "Features", **counts}]), "Features on offer to each, in its last row"))
    return Section(experiment.title, (*parts, *map(Note, reasons[:3])))


def _how_to_read(experiment: Experiment, ran: Sequence[CellResult], exported: bool) -> str:
    folds = " to ".join(
        map(str, sorted({f(len(each.by_fold) for each in ran if each.by_fold is not None) for f in (min, max)}))
    )
    sizes = {(each.patients, each.events) for each in ran}
    size = "{:,} patients, {:,} with the outcome. ".format(*sizes.pop()) if len(sizes) == 1 and not exported else ""
    marks = "; ".join(
        f"{mark} differs from “{name}”" for mark, name in zip(MARKS, experiment.compare_with, strict=False)
    )
    tests = f" {marks} (p < 0.05, by a paired t-test corrected for overlapping folds)." if marks else ""
    majority = " “Majority” is the accuracy of giving everyone the commoner answer." * (
        "accuracy" in experiment.measures
    )
    return f"{size}Mean ± standard deviation over {folds} shared folds.{tests}{majority}"


def _table(experiment: Experiment, results: Sequence[CellResult], measure: str) -> pd.DataFrame:
    rows = []
    for label in dict.fromkeys(each.cell.row for each in results):
        cells = {each.cell.column: each for each in results if each.cell.row == label}
        references = [cells[name].by_fold for name in experiment.compare_with]
        row = {"": label or MEASURES[measure]} | {
            name: _cell(each, references, measure) for name, each in cells.items()
        }
        if measure == "accuracy":
            folds = [each.by_fold for each in cells.values() if each.by_fold is not None]
            row["Majority"] = f"{folds[0]['majority'].mean():.3f}" if folds else "–"
        rows.append(row)
    return pd.DataFrame(rows)


def _cell(result: CellResult, references: Sequence[pd.DataFrame | None], measure: str) -> str:
    if result.by_fold is None:
        return result.why_not_in_brief
    values = result.by_fold[measure]
    marks = "".join(
        mark
        for mark, reference in zip(MARKS, references, strict=False)
        if reference is not None and paired_p_value(values.to_numpy(), reference[measure].to_numpy()) < 0.05
    )
    return f"{values.mean():.3f} ± {values.std():.3f} {marks}".strip()

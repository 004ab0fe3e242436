"""Experiments laid out as the papers print them, with variants across: by folds, on test patients, or as a curve."""

from collections.abc import Iterator, Sequence

import pandas as pd

from ckd_core.charts.accuracy import learning_curve
from ckd_core.errors import TooFewEvents
from ckd_core.evaluation.accuracy import TOO_FEW, Interval, why_unmeasurable
from ckd_core.replication.results import (
    MEASURES,
    TOO_FEW_EVENTS,
    CellResult,
    Selection,
    cautions,
    paired_p_value,
    split_method,
)
from ckd_core.reports.disclosure import Disclosure
from ckd_core.reports.document import Chart, Part, Section, Table, Text
from ckd_core.statistics.influence import Figure, auc_figure
from ckd_core.statistics.significance import LEAST_EVENTS
from ckd_core.studies.study import Experiment

_MARKS = "ᵃᵇᶜᵈ"
_MOST_CAUTIONS = 4


def by_folds(experiment: Experiment, results: Sequence[CellResult], disclosure: Disclosure) -> Iterator[Section]:
    """One table for each measure."""
    parts: list[Part] = [*cautions(results, disclosure.exported)[:_MOST_CAUTIONS]]
    if ran := [each for each in results if each.by_fold is not None]:
        parts.append(Text(_how_to_read(experiment, ran, disclosure.exported)))
        for measure in experiment.measures:
            for table in dict.fromkeys(each.cell.table for each in results):
                own = [each for each in results if each.cell.table == table]
                caption = ", ".join(filter(None, [MEASURES[measure], table]))
                parts.append(Table(_fold_table(experiment, own, measure), caption))
        counts = {each.cell.column: f"{each.features:,}" for each in ran if each.cell.table == ran[0].cell.table}
        parts.append(Table(pd.DataFrame([{"": "Features", **counts}]), "Features on offer to each, in its last row"))
    yield Section(experiment.title, parts)


def auc_grid(experiment: Experiment, results: Sequence[CellResult], disclosure: Disclosure) -> Iterator[Section]:
    """AUCs on common test patients, with paired tests, and what Boruta picked."""
    how = f"Each cell is one model's AUC, and needs {LEAST_EVENTS} test patients with the outcome."
    how += _key(experiment, "p < 0.05 by DeLong's paired test, not corrected for the number of cells")
    # The cells themselves say where events were too few.
    unexplained = [each for each in results if not isinstance(each.why_not, TooFewEvents)]
    parts: list[Part] = [
        split_method(experiment),
        Text(how),
        *cautions(unexplained, disclosure.exported)[:_MOST_CAUTIONS],
    ]
    by_place = {(each.cell.table, each.cell.row, each.cell.column): each for each in results}
    for number, table in enumerate(experiment.tables):
        earlier = list(experiment.tables)[:number]
        rivals = {mark: name for mark, name in zip(_MARKS, experiment.compare_with, strict=False) if name in earlier}
        rows = [
            {"": row}
            | {
                column: _cell(by_place[table, row, column], {k: by_place[v, row, column] for k, v in rivals.items()})
                for column in experiment.columns
            }
            for row in experiment.rows
        ]
        parts.append(Table(pd.DataFrame(rows), table))
    yield Section(experiment.title, parts)
    if any(each.selection for each in results):
        yield Section(f"{experiment.title}: what Boruta picks", _picks(results))


def curve(experiment: Experiment, results: Sequence[CellResult], disclosure: Disclosure) -> Iterator[Section]:
    """One learner with more and more to learn from. The name of its one row, if any, says what the columns measure."""
    parts: list[Part] = [split_method(experiment), *cautions(results, disclosure.exported)]
    points, texts, patients = {}, {}, "On test patients"
    for each in results:
        if isinstance(area := _auc(each), str):
            texts[each.cell.column] = area
            continue
        point = points[each.cell.column] = Interval(*area.share_interval())
        texts[each.cell.column] = point.text(3)
        if each.tested and not disclosure.exported:
            patients = f"{len(each.tested.risk):,} test patients; up to {len(each.tested.training_risk):,} for training"
    across = results[0].cell.row or "Variant"
    if points:
        how = "Where the line flattens, more adds little. Bars are 95% intervals, all on the same test patients."
        parts.append(Chart(learning_curve(experiment.title, across, points, patients), how))
    parts.append(Table(pd.DataFrame({across: list(texts), "AUC (95% interval)": list(texts.values())})))
    yield Section(experiment.title, parts)


def _key(experiment: Experiment, test: str) -> str:
    marks = [f"{mark} differs from “{name}”" for mark, name in zip(_MARKS, experiment.compare_with, strict=False)]
    return f" {'; '.join(marks)} ({test})." if marks else ""


def _how_to_read(experiment: Experiment, ran: Sequence[CellResult], exported: bool) -> str:
    counts = [len(each.by_fold) for each in ran if each.by_fold is not None]
    folds = " to ".join(map(str, sorted({min(counts), max(counts)})))
    sizes = {(each.patients, each.events) for each in ran}
    how = "{:,} patients, {:,} with the outcome. ".format(*sizes.pop()) if len(sizes) == 1 and not exported else ""
    how += f"Mean ± standard deviation over {folds} shared folds."
    how += _key(experiment, "p < 0.05, by a paired t-test corrected for overlapping folds")
    if "accuracy" in experiment.measures:
        how += " “Majority” is the accuracy of giving everyone the commoner answer."
    return how


def _fold_table(experiment: Experiment, results: Sequence[CellResult], measure: str) -> pd.DataFrame:
    rows = []
    for label in dict.fromkeys(each.cell.row for each in results):
        cells = {each.cell.column: each for each in results if each.cell.row == label}
        references = [cells[name].by_fold for name in experiment.compare_with]
        row = {"": label or MEASURES[measure]} | {
            name: _fold_cell(each, references, measure) for name, each in cells.items()
        }
        if measure == "accuracy":
            folds = [each.by_fold for each in cells.values() if each.by_fold is not None]
            row["Majority"] = f"{folds[0]['majority'].mean():.3f}" if folds else "–"
        rows.append(row)
    return pd.DataFrame(rows)


def _fold_cell(result: CellResult, references: Sequence[pd.DataFrame | None], measure: str) -> str:
    if result.by_fold is None:
        return result.why_not_in_brief
    values = result.by_fold[measure]
    marks = "".join(
        mark
        for mark, reference in zip(_MARKS, references, strict=False)
        if reference is not None and paired_p_value(values.to_numpy(), reference[measure].to_numpy()) < 0.05
    )
    return f"{values.mean():.3f} ± {values.std():.3f} {marks}".strip()


def _auc(result: CellResult) -> Figure | str:
    """The AUC on the test patients, or the reason that there is none."""
    tested, horizon = result.tested, result.cell.study.horizons[-1]
    if tested is None:
        return result.why_not_in_brief
    why = why_unmeasurable(tested.follow_up, horizon)
    return (TOO_FEW_EVENTS if why == TOO_FEW else why) or auc_figure(tested.risk, tested.follow_up, horizon.days)


def _cell(result: CellResult, rivals: dict[str, CellResult]) -> str:
    if isinstance(own := _auc(result), str):
        return own
    marks = "".join(
        mark
        for mark, rival in rivals.items()
        if isinstance(other := _auc(rival), Figure) and _same_patients(result, rival) and (own - other).p_value < 0.05
    )
    return f"{own.value:.3f} {marks}".strip()


def _same_patients(first: CellResult, second: CellResult) -> bool:
    assert first.tested and second.tested
    return bool(first.tested.patients["patient_id"].equals(second.tested.patients["patient_id"]))


def _picks(results: Sequence[CellResult]) -> list[Part]:
    runs: dict[str, list[Selection]] = {}
    for each in results:
        if each.selection and each.selection not in runs.setdefault(each.cell.row, []):
            runs[each.cell.row].append(each.selection)
    everything = [run for own in runs.values() for run in own]
    rows = [
        {"Variable": feature.label}
        | {
            row: f"{sum(feature in run.picked for run in own)} of {len(own)}"
            for row, own in (runs | {"In all": everything}).items()
        }
        for feature in sorted(
            dict.fromkeys(feature for run in everything for feature in run.offered),
            key=lambda feature: -sum(feature in run.picked for run in everything),
        )
    ]
    caption = "Runs of Boruta, on training patients only, that kept each variable."
    return [Table(pd.DataFrame(rows), caption)]

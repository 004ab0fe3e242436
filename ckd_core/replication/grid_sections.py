"""An experiment as grids of AUCs on common test patients, with paired tests, and what Boruta picked."""

from collections.abc import Iterator, Sequence

import pandas as pd

from ckd_core.evaluation.accuracy import TOO_FEW, why_unmeasurable
from ckd_core.replication.experiment_sections import MARKS, cautions, split_method
from ckd_core.replication.results import TOO_FEW_EVENTS, CellResult, Selection
from ckd_core.reports.document import Part, Section, Table, Text
from ckd_core.statistics.influence import Figure, auc_figure
from ckd_core.statistics.proportions import LEAST_EVENTS
from ckd_core.studies.study import Experiment

_MOST_CAUTIONS = 4


def grid_sections(experiment: Experiment, results: Sequence[CellResult], exported: bool) -> Iterator[Section]:
    marks = "; ".join(
        f"{mark} differs from “{name}”" for mark, name in zip(MARKS, experiment.compare_with, strict=False)
    )
    how = (
        f"Each cell is one model's AUC, and needs {LEAST_EVENTS} test patients with the outcome. "
        + f"{marks} (p < 0.05 by DeLong's paired test, not corrected for the number of cells)." * bool(marks)
    )
    # The cells themselves say where events were too few.
    unexplained = [each for each in results if each.why_not_in_brief != TOO_FEW_EVENTS]
    parts: list[Part] = [split_method(experiment), Text(how), *cautions(unexplained, exported)[:_MOST_CAUTIONS]]
    by_place = {(each.cell.table, each.cell.row, each.cell.column): each for each in results}
    for number, table in enumerate(experiment.tables):
        earlier = list(experiment.tables)[:number]
        rivals = {mark: name for mark, name in zip(MARKS, experiment.compare_with, strict=False) if name in earlier}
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


def _auc(result: CellResult) -> Figure | str:
    """Or why there is none."""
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

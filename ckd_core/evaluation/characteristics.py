"""Who the patients are, group by group: Table 1, and each tier's clinical profile."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.cohorts.cohort import HISTORY
from ckd_core.evaluation.strata import OLDER_YEARS, by_ckd_stage, by_g_stage, by_text
from ckd_core.features.feature import figure
from ckd_core.records.baseline import VARIABLES, Variable
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.significance import Significance, chi_square, kruskal_wallis, p_value_text

HOW_TO_READ = "Figures are median (quartiles) or n (%), among the patients for whom the item is recorded."
HOW_TESTED = (
    "P values compare the groups by the Kruskal-Wallis test or, with rare categories pooled, the chi-square test. "
    "They do not allow for the number of tests."
)
_BOUNDS = {"egfr": "egfr_typed", "acr_mg_g": "acr_typed"}
_DIPSTICK_1_PLUS = 2


Screen = Callable[[list[str], IntArray], list[str]]
"""Given a cell for each group and the counts behind it, a row for each group, returns the cells to print."""


def characteristics(
    patients: pd.DataFrame,
    groups: Mapping[str, BoolArray],
    p_values: bool = False,
    screen: Screen = lambda cells, _: cells,
) -> pd.DataFrame:
    """A column of text for each group, headed with its size. What is recorded for nobody has no row.

    The tests need groups that share no patient.
    """
    if p_values and (np.sum(list(groups.values()), axis=0) > 1).any():
        raise ValueError("P values need groups that share no patient.")
    columns = _Columns(tuple(np.flatnonzero(members) for members in groups.values()), p_values, screen)
    rows: list[list[str]] = []
    for variable in (VARIABLES | HISTORY).values():
        rows += columns.of_variable(patients, variable)
        if variable.name == "male":
            rows += columns.of_categories("Race", by_text(patients, "race"))
    headers = [f"{name} (n={len(members):,})" for name, members in zip(groups, columns.groups, strict=True)]
    table = pd.DataFrame(rows, columns=["Characteristic", *headers, "P value"], dtype=object)
    return table if p_values else table.drop(columns="P value")


@dataclass(frozen=True)
class _Columns:
    """Makes rows: a label, a cell for each group, and a P value."""

    groups: tuple[IntArray, ...]
    tested: bool
    screen: Screen

    def of_variable(self, patients: pd.DataFrame, variable: Variable) -> Iterator[list[str]]:
        name, label, values = variable.name, variable.label, numbers(patients, variable.name)
        missing = np.isnan(values)
        if all(missing[group].all() for group in self.groups):
            return
        if name == "ckd_stage":
            yield from self.of_categories("CKD stage", by_ckd_stage(patients))
            return
        if name == "male":
            yield self._of_flag("Female", values == 0, missing)
        elif name == "dipstick":
            yield self._of_flag(f"{label} 1+ or more", values >= _DIPSTICK_1_PLUS, missing)
        elif variable.yes_no:
            yield self._of_flag(label, values == 1, missing)
        else:
            yield self._of_measure(f"{label}, {variable.unit}" if variable.unit else label, values, missing)
        if name == "age":
            yield self._of_flag(f"Aged {OLDER_YEARS} or more", values >= OLDER_YEARS, missing)
        if _BOUNDS.get(name, "") in patients:
            yield from self._of_gap(f"{label}: only a bound, taken at its limit", patients[_BOUNDS[name]].notna())
        yield from self._of_gap(f"{label}: not recorded", missing)
        if name == "egfr":
            yield from self.of_categories("G stage", by_g_stage(patients), gap="")

    def of_categories(self, label: str, found: pd.Categorical, gap: str = "not recorded") -> Iterator[list[str]]:
        codes = found.codes.astype(np.int64) + 1
        counts = np.array([np.bincount(codes[group], minlength=len(found.categories) + 1)[1:] for group in self.groups])
        if not counts.any():
            return
        for place, category in enumerate(found.categories):
            cells = [_count(group[place], group.sum()) for group in counts]
            yield self._row(f"{label}: {category}", cells, counts, "" if place else self._p_of_counts(counts))
        if gap:
            yield from self._of_gap(f"{label}: {gap}", codes == 0)

    def _of_measure(self, label: str, values: FloatArray, missing: BoolArray) -> list[str]:
        recorded = [values[group[~missing[group]]] for group in self.groups]
        varied = sum(len(each) > 0 for each in recorded) > 1 and np.ptp(np.concatenate(recorded))
        cells = self.screen(list(map(_quartiles, recorded)), np.array([[len(each)] for each in recorded]))
        return [label, *cells, _p(kruskal_wallis(recorded)) if self.tested and varied else "–"]

    def _of_flag(self, label: str, yes: BoolArray, missing: BoolArray) -> list[str]:
        no = ~yes & ~missing
        counts = np.array([(yes[group].sum(), no[group].sum()) for group in self.groups])
        return self._row(label, [_count(group[0], group.sum()) for group in counts], counts, self._p_of_counts(counts))

    def _of_gap(self, label: str, rows: BoolArray) -> Iterator[list[str]]:
        counts = [int(np.asarray(rows)[group].sum()) for group in self.groups]
        if any(counts):
            yield self._row(label, list(map(_count, counts, map(len, self.groups))), np.array(counts)[:, None], "")

    def _row(self, label: str, cells: list[str], counts: IntArray, p: str) -> list[str]:
        rest = np.array([len(group) for group in self.groups]) - counts.sum(axis=1)
        shown = self.screen(cells, np.column_stack([counts, rest]))
        # A test of counts could be solved for the one that is hidden.
        return [label, *shown, p if shown == cells else ""]

    def _p_of_counts(self, counts: IntArray) -> str:
        varied = min(counts.any(axis=0).sum(), counts.any(axis=1).sum()) > 1
        return _p(chi_square(counts)) if self.tested and varied else "–"


def _p(test: Significance | None) -> str:
    return p_value_text(test.p_value) if test else "too few"


def _count(count: int, total: int) -> str:
    if not total:
        return "–"
    share = f"{count / total:.1%}"
    if 0 < count < total:
        share = {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(share, share)
    return f"{count:,} ({share})"


def _quartiles(values: FloatArray) -> str:
    if not len(values):
        return "–"
    lower, median, upper = map(figure, np.quantile(values, [0.25, 0.5, 0.75]))
    return f"{median} ({lower} to {upper})"

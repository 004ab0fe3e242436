"""Who the patients are, group by group: Table 1, and each tier's clinical profile."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.clinical.units import UNITS, unit_in
from ckd_core.cohorts.cohort import HISTORY
from ckd_core.evaluation.subgroups import OLDER_YEARS, by_ckd_stage, by_g_stage, by_text
from ckd_core.features.matrix import figure
from ckd_core.records.baseline import VARIABLES, Variable
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.significance import Significance, chi_square, kruskal_wallis, p_value_text
from ckd_core.terminology.labs import SMOKING_WORDS

HOW_TO_READ = "Figures are median (quartiles) or n (%), among the patients for whom the item is recorded."
HOW_TESTED = (
    "P values compare the groups by the Kruskal-Wallis test or, with rare categories pooled, the chi-square test. "
    "They do not allow for the number of tests."
)
_BOUNDS = {"egfr": "egfr_typed", "acr_mg_g": "acr_typed"}
_DIPSTICK_1_PLUS = 2
_Row = list[str | None]


def characteristics(
    patients: pd.DataFrame,
    groups: Mapping[str, BoolArray],
    p_values: bool = False,
    may_count: Callable[..., bool] = lambda *members: True,
    least_described: int = 1,
    si: bool = False,
) -> pd.DataFrame:
    """A column of text for each group, headed with its size. What is recorded for nobody has no row.

    The tests need groups that share no patient. A cell is None where `may_count` refuses the patients that it would
    count, or where its quartiles would be of fewer than `least_described`. With `si`, results are in SI units.
    """
    if p_values and (np.sum(list(groups.values()), axis=0) > 1).any():
        raise ValueError("P values need groups that share no patient.")
    columns = _Columns(tuple(groups.values()), p_values, may_count, least_described, si)
    rows: list[_Row] = []
    for variable in (VARIABLES | HISTORY).values():
        rows += columns.of_variable(patients, variable)
        if variable.name == "male":
            rows += columns.of_categories("Race", by_text(patients, "race"))
    headers = [f"{name} (n={members.sum():,})" for name, members in groups.items()]
    table = pd.DataFrame(rows, columns=["Characteristic", *headers, "P value"], dtype=object)
    return table if p_values else table.drop(columns="P value")


@dataclass(frozen=True)
class _Columns:
    """Makes rows: a label, a cell for each group, and a P value."""

    groups: tuple[BoolArray, ...]
    tested: bool
    may_count: Callable[..., bool]
    least_described: int
    si: bool

    def of_variable(self, patients: pd.DataFrame, variable: Variable) -> Iterator[_Row]:
        name, label, values = variable.name, variable.label, numbers(patients, variable.name)
        missing = np.isnan(values)
        if all(missing[group].all() for group in self.groups):
            return
        # A class of drugs that is only implied by one member is never known to be absent, and would read as 100%.
        if name in ("bp_drug", "oral_diabetes_drug") and not (values == 0).any():
            return
        if name == "ckd_stage":
            yield from self.of_categories("CKD stage", by_ckd_stage(patients))
            return
        if name == "male":
            yield self._of_flag("Female", values == 0, missing)
        elif name == "dipstick":
            yield self._of_flag(f"{label} 1+ or more", values >= _DIPSTICK_1_PLUS, missing)
        elif name == "smoking":
            kinds = [values == code for code in range(len(SMOKING_WORDS))]
            yield from self._of_kinds([f"{label}: {word}" for word in SMOKING_WORDS], kinds)
        elif variable.yes_no:
            yield self._of_flag(label, values == 1, missing)
        elif name in UNITS:
            unit = unit_in(name, self.si)
            yield self._of_measure(f"{label}, {unit}", UNITS[name][unit].undo(values), missing)
        else:
            yield self._of_measure(label, values, missing)
        if name == "age":
            yield self._of_flag(f"Aged {OLDER_YEARS} or more", values >= OLDER_YEARS, missing)
        if _BOUNDS.get(name, "") in patients:
            yield from self._of_gap(f"{label}: only a bound, taken at its limit", patients[_BOUNDS[name]].notna())
        yield from self._of_gap(f"{label}: not recorded", missing)
        if name == "egfr":
            yield from self.of_categories("G stage", by_g_stage(patients), gap="")

    def of_categories(self, label: str, found: pd.Categorical, gap: str = "not recorded") -> Iterator[_Row]:
        if not any((found.codes[group] >= 0).any() for group in self.groups):
            return
        labels = [f"{label}: {category}" for category in found.categories]
        yield from self._of_kinds(labels, [found.codes == code for code in range(len(labels))])
        if gap:
            yield from self._of_gap(f"{label}: {gap}", found.codes < 0)

    def _of_measure(self, label: str, values: FloatArray, missing: BoolArray) -> _Row:
        recorded = [values[group & ~missing] for group in self.groups]
        varied = sum(len(each) > 0 for each in recorded) > 1 and np.ptp(np.concatenate(recorded))
        cells = [None if 0 < len(each) < self.least_described else _quartiles(each) for each in recorded]
        return [label, *cells, _p(kruskal_wallis(recorded)) if self.tested and varied else "–"]

    def _of_flag(self, label: str, yes: BoolArray, missing: BoolArray) -> _Row:
        return next(self._of_kinds([label], [yes, ~yes & ~missing]))

    def _of_gap(self, label: str, rows: BoolArray) -> Iterator[_Row]:
        rows = np.asarray(rows)
        if any(rows[group].any() for group in self.groups):
            yield from self._of_kinds([label], [rows, ~rows], tested=False)

    def _of_kinds(self, labels: list[str], kinds: list[BoolArray], tested: bool = True) -> Iterator[_Row]:
        """A row for each kind that has a label. Its share is of the patients of all the kinds."""
        members = [[group & kind for kind in kinds] for group in self.groups]
        counts = np.array([list(map(np.count_nonzero, each)) for each in members])
        shown = [self.may_count(*each) for each in members]
        # A test of counts could be solved for the one that is hidden.
        p = self._p_of_counts(counts) if tested and all(shown) else ""
        for place, label in enumerate(labels):
            cells = (_count(each[place], each.sum()) if may else None for each, may in zip(counts, shown, strict=True))
            yield [label, *cells, "" if place else p]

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

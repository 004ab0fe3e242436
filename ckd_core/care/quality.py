"""The measures of `data/quality.toml`: who counts for each, who meets it, and what it needs of the data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from ckd_core.care.actions import advised
from ckd_core.care.findings import UNSURE, YES, Findings
from ckd_core.care.rules import RULES, Condition, data_file
from ckd_core.cohorts.timing import START_SLACK, TABLES
from ckd_core.records.events import Kind

NOT_COUNTED, DENOMINATOR_ONLY, NUMERATOR = 0, 1, 2
Standings = NDArray[np.int8]
_RULES = {rule.name: rule for rule in RULES}
_DAYS_PER_MONTH = 30.4


@dataclass(frozen=True)
class DataNeed:
    """Something that the data must hold before a measure is reported. `data/quality.toml` explains the keys."""

    what: str
    shown_by: Condition
    records: Sequence[str] = ()
    days: int = 0
    current: bool = False


@dataclass(frozen=True)
class QualityMeasure:
    """The share of some patients who have had some care.

    - `label`, `among` and `gap` word the measure, its denominator and its shortfall. `modelled_on` is its source.
    - `when` and `numerator` are the conditions for being counted and for meeting it, written as for a care rule.
    - `rule` names a care rule. Whatever holds back its action takes a patient out of the count.
    - `advises` is a flag, such as a drug, that replaces both conditions. It is the numerator, and the denominator is
      everyone whom `rule` would advise if they lacked it.
    - `lower_is_better` makes the numerator the gap.
    - `needs` names entries of `NEEDS`.
    """

    name: str
    label: str
    among: str
    gap: str
    modelled_on: str
    needs: Sequence[str]
    rule: str | None = None
    advises: str | None = None
    when: Condition = ()
    numerator: Condition = ()
    lower_is_better: bool = False

    @property
    def in_gap(self) -> int:
        """The standing of a patient whose care falls short."""
        return NUMERATOR if self.lower_is_better else DENOMINATOR_ONLY


_FILE = data_file("quality")
MEASURES: Mapping[str, QualityMeasure] = {
    name: QualityMeasure(name, **each) for name, each in _FILE["measures"].items()
}
NEEDS: Mapping[str, DataNeed] = {name: DataNeed(**each) for name, each in _FILE["needs"].items()}
SIGNS: Mapping[str, Sequence[str]] = _FILE["signs"]


def standings(measure: QualityMeasure, patients: Findings) -> Standings:
    """Whether each patient is not counted, is in the denominator only, or is in the numerator.

    A patient is not counted if the rule's action is held back for them, or if their record cannot settle the numerator.
    """
    met = patients.answer([measure.advises] if measure.advises else measure.numerator)
    if measure.rule is None:
        counted = patients.holds(*measure.when)
    elif measure.advises:
        facts = patients.facts.copy(deep=False)
        facts[measure.advises] = False
        counted = advised(_RULES[measure.rule], Findings(facts, patients.region))
    else:
        counted = advised(_RULES[measure.rule], patients, measure.when)
    counted &= met != UNSURE
    return np.asarray(counted.view(np.int8) + (counted & (met == YES)))


def needs_met(patients: Findings) -> set[str]:
    return {name for name, need in NEEDS.items() if patients.holds(*need.shown_by).any()}


def why_unsupported(
    measure: QualityMeasure, met: Collection[str], starts: Mapping[str, date], day: date | None, is_today: bool
) -> str | None:
    """What the data lack for the measure on this day. `starts` has the day on which each kind of record begins."""
    if absent := [NEEDS[name].what for name in measure.needs if name not in met]:
        return f"It needs {', and '.join(absent)}, which these data lack."
    for need in (NEEDS[name] for name in measure.needs):
        kind = next((kind for kind in need.records if kind in starts), None)
        if day and kind and not (is_today and need.current) and starts[kind] - START_SLACK > day - timedelta(need.days):
            months = round(need.days / _DAYS_PER_MONTH)
            return f"It needs {months} months of {TABLES[Kind(kind)]}, and these begin in {starts[kind]:%B %Y}."
    return None

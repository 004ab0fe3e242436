"""The care rules, as `rules.toml` states them, and whether a condition holds: yes, no, or the data cannot say."""

import operator
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from importlib.resources import files

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers, possible_range
from ckd_core.clinical.units import MG_G_PER_MG_MMOL
from ckd_core.statistics.arrays import BoolArray, FloatArray

Condition = Sequence[str]
"""Alternatives, any one of which is enough. Each is one or more tests joined by "and"."""


@dataclass(frozen=True)
class CareRule:
    """docs/care-rules.md explains each key."""

    title: str
    advice: str
    source: str
    who: Condition
    shows: Sequence[str]
    when: Condition = ()
    needs: Sequence[str] = ()
    in_place: Condition = ()
    open_unless_known: bool = False
    contraindications: Mapping[str, Condition] = field(default_factory=dict)
    cautions: Mapping[str, Condition] = field(default_factory=dict)


_FILE = tomllib.loads(files("ckd_core.care").joinpath("rules.toml").read_text(encoding="utf-8"))

RULES: Mapping[str, CareRule] = {name: CareRule(**entry) for name, entry in _FILE["rules"].items()}
"""Most urgent first."""
EXCLUDED: Condition = _FILE["excluded"]
TERMS: Mapping[str, Condition] = _FILE["terms"]
REFERRAL_CRITERIA: Mapping[str, str] = _FILE["referral_criteria"]
TESTS_A_YEAR: Mapping[str, Sequence[int]] = _FILE["tests_a_year"]


# In this order "and" is the least of its parts, "or" the greatest, and "not" one minus the answer.
NO, UNSURE, YES = 0.0, 0.5, 1.0
RESULT_COLUMNS = {"egfr": "egfr", "acr": "acr_mg_g"}
_YEAR_DAYS = 365
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_G_CONDITIONS = ("egfr < 90", "egfr < 60", "egfr < 45", "egfr < 30", "egfr < 15")
_A_CONDITIONS = ("acr >= 30", "acr > 300")


class Findings:
    """What `facts` say on the day `on`. An absent column reads as missing for everyone."""

    def __init__(self, facts: pd.DataFrame, on: date | None) -> None:
        self.facts = facts
        self.on = on
        self._today = pd.to_datetime(facts.get("index_date", on or pd.NaT))
        """Patients from records each have a day of their own."""
        self._answers: dict[str, FloatArray] = {}
        self._ranges: dict[str, tuple[FloatArray, FloatArray]] = {}

    def answer(self, condition: Condition) -> FloatArray:
        """NO, UNSURE or YES for each patient."""
        answer = np.full(len(self.facts), NO)
        for alternative in condition:
            answer = np.maximum(answer, np.minimum.reduce([self._test(test) for test in alternative.split(" and ")]))
        return answer

    def holds(self, *condition: str) -> BoolArray:
        return np.asarray(self.answer(condition) == YES)

    def missing(self, name: str) -> BoolArray:
        return np.asarray(np.isnan(self._range(name)[0]))

    def last_tested(self, test: str) -> pd.Series:
        """Records give the day of any test; a spreadsheet at most that of its result."""
        column = next((name for name in (f"{test}_tested", f"{test}_date") if name in self.facts), None)
        if column is None:
            return pd.Series(pd.NaT, self.facts.index, dtype="datetime64[ns]")
        dates = pd.to_datetime(self.facts[column])
        return dates.mask(self._is("acr_source", "dipstick")) if column == "acr_date" else dates

    def lacks(self, test: str) -> BoolArray:
        """No result, and no sign of a test in the past year, in data that would show one."""
        return np.asarray(self._no_result(test) & ~(self._days_since(self.last_tested(test)) <= _YEAR_DAYS))

    def can_show(self, test: str) -> bool:
        return RESULT_COLUMNS[test] in self.facts or f"{test}_tested" in self.facts

    @cached_property
    def excluded(self) -> BoolArray:
        """Those to whom no rule applies."""
        unusable = self.facts["unusable_reason"].notna().to_numpy() if "unusable_reason" in self.facts else False
        return np.asarray(self.holds(*EXCLUDED) | unusable)

    @property
    def has_old_result(self) -> BoolArray:
        """Whose eGFR or ACR is known to be over a year old."""
        dates = self.facts.reindex(columns=[f"{test}_date" for test in RESULT_COLUMNS])
        ages_days = np.array([self._days_since(pd.to_datetime(dates[each])) for each in dates])
        return np.asarray((ages_days > _YEAR_DAYS).any(axis=0))

    @cached_property
    def tests_a_year(self) -> FloatArray:
        g, a = (np.sum([self.holds(test) for test in tests], axis=0) for tests in (_G_CONDITIONS, _A_CONDITIONS))
        return np.asarray(np.array(list(TESTS_A_YEAR.values()), dtype=float)[g, a])

    def _no_result(self, test: str) -> BoolArray:
        # A dipstick is no ACR test.
        return np.asarray((self.missing(test) | self._is(f"{test}_source", "dipstick")) & self.can_show(test))

    def _days_since(self, dates: pd.Series) -> FloatArray:
        return np.asarray((self._today - dates).dt.days, dtype=float)

    def _overdue(self, test: str) -> FloatArray:
        if self.on is None:
            return np.zeros(len(self.facts))
        days = self._days_since(self.last_tested(test))
        undated = np.where(self._no_result(test), 1.0, np.nan)
        return np.where(np.isnan(days), undated, days > _YEAR_DAYS / self.tests_a_year)

    def _is(self, column: str, text: str) -> BoolArray:
        if column not in self.facts:
            return np.zeros(len(self.facts), dtype=bool)
        return np.asarray(self.facts[column].isin([text]), dtype=bool)

    def _test(self, test: str) -> FloatArray:
        if test not in self._answers:
            self._answers[test] = self._work_out(test)
        return self._answers[test]

    def _work_out(self, test: str) -> FloatArray:
        match test.split():
            case ["not", name]:
                return YES - self._test(name)
            case ["missing", name]:
                return self.missing(name).astype(float)
            case [name]:
                return self.answer(TERMS[name]) if name in TERMS else self._test(f"{name} > 0")
            case [name, sign, limit]:
                # A bound such as ">60" settles a comparison only if both its ends agree.
                ends = [_COMPARISONS[sign](end, float(limit)) for end in self._range(name)]
                return np.where(self.missing(name), UNSURE, np.mean(ends, axis=0))
        raise ValueError(f"'{test}' is not a test that a care rule can make")

    def _range(self, name: str) -> tuple[FloatArray, FloatArray]:
        if name not in self._ranges:
            self._ranges[name] = self._read(name)
        return self._ranges[name]

    def _read(self, name: str) -> tuple[FloatArray, FloatArray]:
        match name:
            case "egfr":
                return possible_range(self.facts, "egfr", "egfr_typed")
            case "acr" | "acr_mg_mmol":
                mg_g = numbers(self.facts, "acr_mg_g")
                mg_mmol = mg_g / MG_G_PER_MG_MMOL
                acr = np.where(self._is("acr_unit", "mg/mmol"), mg_mmol * 10, mg_g) if name == "acr" else mg_mmol
                # Rounded, so that a result on a limit is still on it after a change of unit and back.
                return possible_range(self.facts.filter(["acr_typed"]).assign(acr=acr.round(6)), "acr", "acr_typed")
            case "today":
                values = np.full(len(self.facts), float(self.on is not None))
            case "egfr_overdue" | "acr_overdue":
                values = self._overdue(name.removesuffix("_overdue"))
            case "pregnancy":
                recorded = numbers(self.facts, name)
                values = np.where(np.isnan(recorded) & self.holds("male", "age >= 60"), 0.0, recorded)
            case _:
                values = numbers(self.facts, name)
        return values, values

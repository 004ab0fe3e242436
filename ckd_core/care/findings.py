"""Whether a condition holds for each patient: yes, no, or the data cannot say."""

import operator
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ckd_core.care.rules import COUNTS, RESULTS, TERMS, TESTS_A_YEAR, Condition
from ckd_core.clinical.results import numbers, possible_range
from ckd_core.clinical.units import MG_G_PER_MG_MMOL, UMOL_L_PER_MG_DL, reports_in_si
from ckd_core.statistics.arrays import BoolArray, FloatArray

# In this order "and" is the least of its parts, "or" the greatest, and "not" YES minus the answer.
NO, UNSURE, YES = 0, 1, 2
Truth = NDArray[np.int8]

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_G_LIMITS = (90, 60, 45, 30, 15)
ON_DIALYSIS_EGFR = 5
KDIGO_MG_G_PER_MG_MMOL = 10
"""KDIGO's limits of ACR are round figures in both units: 30 mg/g is taken as 3 mg/mmol."""
_FALLEN_FROM = {"egfr_fall": "egfr_before", "egfr_fall_lately": "egfr_lately", "egfr_fall_since_visit": "egfr_at_visit"}


def _truth(holds: BoolArray) -> Truth:
    return holds * np.int8(YES)


class Findings:
    """Tests conditions on patients' states, for a site in this region. An absent column is missing for everyone."""

    def __init__(self, facts: pd.DataFrame, region: str | None) -> None:
        self.facts, self.region = facts, region
        self._answers: dict[str, Truth] = {}
        self._ranges: dict[str, tuple[FloatArray, FloatArray]] = {}

    def __len__(self) -> int:
        return len(self.facts)

    def answer(self, condition: Condition) -> Truth:
        answer = np.full(len(self), NO, dtype=np.int8)
        for alternative in condition:
            answer = np.maximum(answer, reduce(np.minimum, map(self._test, alternative.split(" and "))))
        return answer

    def holds(self, *condition: str) -> BoolArray:
        return np.asarray(self.answer(condition) == YES)

    def value(self, name: str) -> FloatArray:
        """Each patient's value. A result such as ">60" gives its limit, 60."""
        return numbers(self.facts, RESULTS[name].column) if name in RESULTS else self._range(name)[1]

    def is_text(self, column: str, text: str) -> BoolArray:
        if column not in self.facts:
            return np.zeros(len(self), dtype=bool)
        return np.asarray(self.facts[column].isin([text]), dtype=bool)

    @cached_property
    def in_si_units(self) -> BoolArray:
        """Whether to show SI units: by the region or, until there is one, as each patient's results were given."""
        if self.region:
            return np.full(len(self), reports_in_si(self.region))
        return self.is_text("acr_unit", "mg/mmol") | self.is_text("creatinine_unit", "µmol/L")

    def _test(self, test: str) -> Truth:
        if test not in self._answers:
            self._answers[test] = self._work_out(test)
        return self._answers[test]

    def _work_out(self, test: str) -> Truth:
        match test.split():
            case ["not", *rest]:
                return np.int8(YES) - self._test(" ".join(rest))
            case ["unless", *rest]:
                return _truth(self._test(" ".join(rest)) != YES)
            case ["missing", name]:
                return _truth(np.isnan(self._range(name)[0]))
            case [name] if name in TERMS:
                return self.answer(TERMS[name])
            case [name] if name in self.facts and self.facts[name].dtype == bool:
                return _truth(self.facts[name].to_numpy())
            case [name]:
                values = self._read(name)[0]
                return _truth(values > 0) + np.isnan(values)
            case [name, sign, other]:
                limit = self._range(other)[0] if other[0].isalpha() else float(other)
                least, most = self._range(name)
                # A bound such as ">60" settles a comparison only if both its ends agree.
                agreed = _COMPARISONS[sign](least, limit).view(np.int8) + _COMPARISONS[sign](most, limit)
                return np.asarray(np.maximum(agreed, np.isnan(least) | np.isnan(limit)))
        raise ValueError(f"'{test}' is not a test that a care rule can make")

    def _range(self, name: str) -> tuple[FloatArray, FloatArray]:
        if name not in self._ranges:
            self._ranges[name] = self._read(name)
        return self._ranges[name]

    def _read(self, name: str) -> tuple[FloatArray, FloatArray]:
        """The least and the most that a value can be."""
        if name == "egfr":
            return possible_range(self.facts, "egfr", "egfr_typed")
        if name in ("acr", "acr_mg_mmol"):
            # A dipstick does not count as an ACR.
            mg_g = np.where(self.is_text("acr_source", "dipstick"), np.nan, self.value("acr"))
            acr = mg_g / MG_G_PER_MG_MMOL
            acr = (
                np.where(self.is_text("acr_unit", "mg/mmol"), acr * KDIGO_MG_G_PER_MG_MMOL, mg_g)
                if name == "acr"
                else acr
            )
            return possible_range(self.facts.filter(["acr_typed"]).assign(acr=acr.round(6)), "acr", "acr_typed")
        # Rounded, so that a result on a limit is still on it after a change of unit and back.
        values = np.round(self._derived(name), 6)
        return values, values

    def _count(self, *tests: str) -> FloatArray:
        return np.asarray(np.sum([self.holds(test) for test in tests], axis=0), dtype=float)

    def _derived(self, name: str) -> FloatArray:
        value, facts = self.value, self.facts
        match name:
            case "nice" | "kdigo":
                return np.full(len(self), (self.region == "uk") == (name == "nice") if self.region else np.nan, float)
            case "unusable":
                return np.asarray(facts.reindex(columns=["unusable_reason"]).notna().all(axis=1), float)
            case "dosing_egfr":
                egfr = np.where(np.isinf(most := self._range("egfr")[1]), np.nan, most - 1e-6 * (most < value("egfr")))
                return np.where(self.holds("dialysis"), np.fmin(egfr, ON_DIALYSIS_EGFR), egfr)
            case "crcl":
                by_weight = ~np.isnan(value("cockcroft_gault")) & ~self.holds("dialysis")
                return np.where(by_weight, value("cockcroft_gault"), value("dosing_egfr"))
            case "cockcroft_gault":
                # Creatinine clearance in mL/min, from age in years, weight in kg and creatinine in mg/dL.
                by_sex = 1 - 0.15 * (1 - numbers(facts, "male"))
                return (140 - numbers(facts, "age")) * value("weight") / (72 * value("creatinine")) * by_sex
            case "creatinine_umol_l":
                return value("creatinine") * UMOL_L_PER_MG_DL
            case "pcr_mg_mmol":
                superseded = self.holds("pcr_days > acr_days") & ~self.is_text("acr_source", "dipstick")
                return np.where(superseded, np.nan, value("pcr") / MG_G_PER_MG_MMOL)
            case "dipstick_acr_mg_mmol":
                return np.where(self.is_text("acr_source", "dipstick"), value("acr") / MG_G_PER_MG_MMOL, np.nan)
            case "acr_before_mg_mmol":
                return numbers(facts, "acr_before_mg_g") / MG_G_PER_MG_MMOL
            case "acr_rise":
                return value("acr") / numbers(facts, "acr_before_mg_g")
            case "creatinine_shortfall":
                return 1 - numbers(facts, "egfr_by_creatinine") / value("egfr")
            case "egfr_fall" | "egfr_fall_lately" | "egfr_fall_since_visit":
                before = numbers(facts, _FALLEN_FROM[name])
                exact = np.isfinite(self._range("egfr")[1])
                return np.where(exact, 1 - numbers(facts, "egfr_in_series") / before, np.nan)
            case "sustained_fall_1y" | "sustained_fall_3y":
                return 1 - numbers(facts, "egfr_sustained") / numbers(facts, f"egfr_baseline_{name[-2:]}")
            case "categories_fallen":
                now, then = (
                    np.digitize(numbers(facts, each), _G_LIMITS) for each in ("egfr_sustained", "egfr_baseline_1y")
                )
                return np.asarray(now - then, float)
            case "antihypertensives" | "apixaban_criteria":
                return self._count(*COUNTS[name])
            case "stone_history_days":
                first = numbers(facts, "kidney_stone_first_days")
                return np.where(np.isfinite(first), first, np.nan) - numbers(facts, "kidney_stone_days")
            case "days_between_tests":
                g = self._count(*(f"egfr < {limit}" for limit in _G_LIMITS)).astype(int)
                a = self._count("acr >= 30", "acr > 300").astype(int)
                grid = TESTS_A_YEAR["nice" if self.region == "uk" else "kdigo"]
                return np.asarray(365 / np.array(list(grid.values()), dtype=float)[g, a])
        if (test := name.removesuffix("_days")) in RESULTS and test != name:
            return np.where(np.isnan(value(test)), np.nan, np.nan_to_num(numbers(facts, name)))
        return value(name) if name in RESULTS else numbers(facts, name)

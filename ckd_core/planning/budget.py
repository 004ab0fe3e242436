"""What a policy would cost: tests for those at raised risk, and specialist visits for those referred."""

import math
from dataclasses import dataclass

import numpy as np

from ckd_core.errors import Refused
from ckd_core.statistics.arrays import BoolArray, FloatArray

LABELS = {
    "test_cost": "Cost of a test",
    "visit_cost": "Cost of a visit",
    "dialysis_cost": "Cost of a dialysis start",
    "tests_each": "Tests per patient tested",
    "visits_each": "Visits per patient seen",
    "uptake_pct": "Uptake (%)",
    "effect_pct": "Cases prevented if seen (%)",
    "dialysis_pct": "Cases on dialysis (%)",
}


@dataclass(frozen=True)
class Assumptions:
    """The defaults are placeholders, from no source. Tests and visits are totals over the horizon."""

    currency: str = ""
    test_cost: float = 20
    visit_cost: float = 200
    dialysis_cost: float = 50_000
    tests_each: float = 4
    visits_each: float = 2
    uptake_pct: float = 70
    effect_pct: float = 20
    dialysis_pct: float = 90

    def __post_init__(self) -> None:
        for name, label in LABELS.items():
            value, is_share = getattr(self, name), name.endswith("_pct")
            if not math.isfinite(value) or value < 0 or (is_share and value > 100):
                raise Refused(f"{label} must be {'from 0 to 100' if is_share else '0 or more'}; {value:g} is not.")

    @property
    def placeholders(self) -> bool:
        return self == Assumptions()


@dataclass(frozen=True)
class Budget:
    """`offered_tests` includes `offered_visits`. The dialysis figures are None for any other outcome."""

    policy: str
    scored: int
    offered_tests: int
    offered_visits: int
    tests: float
    visits: float
    cases_found: float
    cases: float
    dialysis_starts: float | None
    programme_cost: float
    dialysis_cost: float | None

    @property
    def cost_per_case_found(self) -> float | None:
        return self.programme_cost / self.cases_found if self.cases_found else None

    @property
    def total_cost(self) -> float:
        return self.programme_cost + (self.dialysis_cost or 0)


def budget(
    policy: str, risk: FloatArray, tested: BoolArray, seen: BoolArray, assumed: Assumptions, dialysis: bool
) -> Budget:
    """A case is found if the patient was offered tests and took them up."""
    uptake = assumed.uptake_pct / 100
    offered_tests, offered_visits = int(np.sum(tested)), int(np.sum(seen))
    tests, visits = offered_tests * uptake * assumed.tests_each, offered_visits * uptake * assumed.visits_each
    cases = float(risk.sum() - risk[seen].sum() * uptake * assumed.effect_pct / 100)
    starts = cases * assumed.dialysis_pct / 100 if dialysis else None
    return Budget(
        policy,
        len(risk),
        offered_tests,
        offered_visits,
        tests,
        visits,
        cases_found=float(risk[tested].sum() * uptake),
        cases=cases,
        dialysis_starts=starts,
        programme_cost=tests * assumed.test_cost + visits * assumed.visit_cost,
        dialysis_cost=None if starts is None else starts * assumed.dialysis_cost,
    )

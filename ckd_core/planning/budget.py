"""What a policy would cost: tests for those at raised risk, and specialist visits for those referred."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ckd_core.errors import Refused
from ckd_core.planning.prevention import Prevented
from ckd_core.statistics.arrays import BoolArray, FloatArray

LABELS = {
    "test_cost": "Cost of a test",
    "visit_cost": "Cost of a visit",
    "dialysis_cost": "Cost of a dialysis start",
    "tests_each": "Tests per patient tested",
    "visits_each": "Visits per patient seen",
    "uptake_pct": "Uptake (%)",
    "dialysis_pct": "Cases on dialysis (%)",
}
# Version 0.2 saved these prices, and an `effect_pct`, for a site that had typed none.
_OLD_PRICES = {"test_cost": 20, "visit_cost": 200, "dialysis_cost": 50_000}


@dataclass(frozen=True)
class Assumptions:
    """The prices and rates behind a budget. Tests and visits are totals over the horizon.

    A price is None until the site gives it. The other defaults are placeholders, from no source.
    """

    currency: str = ""
    test_cost: float | None = None
    visit_cost: float | None = None
    dialysis_cost: float | None = None
    tests_each: float = 4
    visits_each: float = 2
    uptake_pct: float = 70
    dialysis_pct: float = 90

    def __post_init__(self) -> None:
        for name, label in LABELS.items():
            value, is_share = getattr(self, name), name.endswith("_pct")
            if value is not None and (not math.isfinite(value) or value < 0 or (is_share and value > 100)):
                raise Refused(f"{label} must be {'from 0 to 100' if is_share else '0 or more'}; {value:g} is not.")

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "Assumptions":
        made_up = {"effect_pct": saved["effect_pct"], **_OLD_PRICES} if "effect_pct" in saved else {}
        return cls(**{name: value for name, value in saved.items() if (name, value) not in made_up.items()})

    @property
    def unpriced(self) -> list[str]:
        return [name for name in LABELS if getattr(self, name) is None]

    @property
    def placeholders(self) -> list[str]:
        """The names of the assumptions that still have their default value."""
        return [name for name in LABELS if getattr(self, name) == getattr(Assumptions, name) is not None]


def assumptions_used(dialysis: bool) -> list[str]:
    return [name for name in LABELS if dialysis or not name.startswith("dialysis")]


@dataclass(frozen=True)
class Budget:
    """One policy's tests, visits, cases and costs. A cost is None unless all of its prices are known.

    Tests = patients offered them × uptake × tests each, and visits likewise. `offered_tests` includes `offered_visits`.
    """

    policy: str
    assumed: Assumptions
    dialysis: bool
    """Whether cases lead to it."""
    scored: int
    offered_tests: int
    offered_visits: int
    cases_found: float
    expected: float
    prevented: Prevented | None
    """After uptake. None where it cannot be estimated."""

    @property
    def tests(self) -> float:
        return self.offered_tests * self.assumed.uptake_pct / 100 * self.assumed.tests_each

    @property
    def visits(self) -> float:
        return self.offered_visits * self.assumed.uptake_pct / 100 * self.assumed.visits_each

    @property
    def cases(self) -> float:
        return self.expected - (self.prevented.cases if self.prevented else 0)

    @property
    def dialysis_starts(self) -> float | None:
        return self.cases * self.assumed.dialysis_pct / 100 if self.dialysis else None

    @property
    def programme_cost(self) -> float | None:
        test, visit = self.assumed.test_cost, self.assumed.visit_cost
        return None if test is None or visit is None else self.tests * test + self.visits * visit

    @property
    def dialysis_cost(self) -> float | None:
        starts, price = self.dialysis_starts, self.assumed.dialysis_cost
        return None if starts is None or price is None else starts * price

    @property
    def cost_per_case_found(self) -> float | None:
        return None if self.programme_cost is None or not self.cases_found else self.programme_cost / self.cases_found

    @property
    def total_cost(self) -> float | None:
        programme, dialysis = self.programme_cost, self.dialysis_cost if self.dialysis else 0
        return None if programme is None or dialysis is None else programme + dialysis


def budget(
    policy: str,
    risk: FloatArray,
    tested: BoolArray,
    seen: BoolArray,
    assumed: Assumptions,
    dialysis: bool,
    preventable: Prevented | None = None,
) -> Budget:
    """The budget for offering tests to those `tested`, and visits to those `seen`.

    Expected cases = Σ risk. Cases found = uptake × Σ risk of those tested. `preventable` is among those seen, before
    uptake.
    """
    uptake, prevented = assumed.uptake_pct / 100, None
    if each := preventable:
        prevented = Prevented(each.patients, each.expected, each.cases * uptake, each.low * uptake, each.high * uptake)
    return Budget(
        policy,
        assumed,
        dialysis,
        len(risk),
        int(np.sum(tested)),
        int(np.sum(seen)),
        cases_found=float(risk[tested].sum() * uptake),
        expected=float(risk.sum()),
        prevented=prevented,
    )

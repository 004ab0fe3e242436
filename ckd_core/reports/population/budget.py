"""Two policies' budgets side by side. With `public`, small counts are hidden, and so is whatever would reveal them."""

import pandas as pd

from ckd_core.charts.theme import sentence
from ckd_core.planning.budget import LABELS, Assumptions, Budget
from ckd_core.reports.document import Note, Part, Section, Table, Text
from ckd_core.reports.suppression import HIDDEN, any_small

_PLACEHOLDERS = "The prices, uptake and effect are placeholders from no source. Type your own."
_UNPRICED = "No costs are given, because the site's own prices have not been entered."
_METHOD = (
    "Visits go to those who would be referred: the top tier and anyone who meets a guideline's criterion, unless "
    "already under nephrology. Tests go to them and to every tier above the lowest. A case is found if the patient "
    "was tested beforehand, and only visits prevent cases. Figures are totals for the whole period and for these "
    "patients alone; they rest on assumptions, are not discounted, and carry the forecast's uncertainty."
)


def budget_section(
    question: str, first: Budget, second: Budget, assumed: Assumptions, public: bool, priced: bool = True
) -> Section:
    """Unless `priced`, no money is shown. A policy that is compared with itself gets one column."""
    # Two policies that differ by a few patients reveal those patients.
    close = any_small(*(abs(a - b) for a in _offered(first) for b in _offered(second)))
    columns = {sentence(first.policy): _column(first, assumed.currency, public, priced, hide_people=False)}
    if second != first:
        columns[sentence(second.policy)] = _column(second, assumed.currency, public, priced, public and close)
    parts: list[Part] = [Table(pd.DataFrame(columns).reset_index(names=sentence(question)))]
    if assumed.placeholders:
        parts.insert(0, Note(_PLACEHOLDERS if priced else _UNPRICED))
    parts.append(Text(_METHOD))
    if public:
        unused: set[str] = set() if priced else {"test_cost", "visit_cost", "dialysis_cost"}
        if first.dialysis_starts is None:
            unused |= {"dialysis_cost", "dialysis_pct"}
        used = {label: getattr(assumed, name) for name, label in LABELS.items() if name not in unused}
        said = "; ".join(f"{label}: {value:,.10g}" for label, value in used.items())
        parts.append(Text(f"Assumed{' (placeholders)' if assumed.placeholders else ''}. {said}."))
    return Section(f"Budget for {question}", parts)


def _offered(budget: Budget) -> tuple[int, int]:
    return budget.offered_tests, budget.offered_visits


def _column(budget: Budget, currency: str, public: bool, priced: bool, hide_people: bool) -> dict[str, str]:
    def small(*counts: float | None) -> bool:
        return public and any_small([round(count or 0) for count in counts])

    tested, seen = _offered(budget)
    people = hide_people or small(seen, tested - seen, budget.scored - tested, budget.tests, budget.visits)
    found = small(budget.cases_found, budget.cases)
    cases = small(budget.cases, budget.dialysis_starts)
    costs = {
        "Cost of tests and visits": (budget.programme_cost, people),
        "Cost per case found": (budget.cost_per_case_found, people or found),
    }
    counts = {
        "Patients offered tests": (tested, people),
        "Patients offered visits": (seen, people),
        "Tests": (budget.tests, people),
        "Visits": (budget.visits, people),
        "Cases found in advance": (budget.cases_found, found),
        "Cases, after those prevented": (budget.cases, cases),
    }
    if budget.dialysis_starts is not None:
        counts["Dialysis starts"] = (budget.dialysis_starts, cases)
        costs["Cost of dialysis starts"] = (budget.dialysis_cost, cases)
        costs["Total cost"] = (budget.total_cost, people or cases)
    money = f" ({currency})" if currency else ""
    rows = {name + money: cell for name, cell in costs.items() if priced} | counts
    return {name: HIDDEN if hide else "–" if value is None else f"{value:,.0f}" for name, (value, hide) in rows.items()}

"""Forecasts, budgets and the board report. With `public`, small counts are hidden, and whatever would reveal them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ckd_core.charts.cohort import expected_by_group
from ckd_core.charts.theme import sentence
from ckd_core.planning.budget import LABELS, Budget, assumptions_used
from ckd_core.planning.forecast import CLINIC, REGION, Expected, Forecast, Level, Outlook, Tally
from ckd_core.planning.mortality import Mortality
from ckd_core.reports.disclosure import HIDDEN, SMALL, WHAT_IS_HIDDEN, any_small, count_text, hidden_parts
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text, html
from ckd_core.reports.population.prevention import is_few, prevented_text
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.statistics.arrays import BoolArray
from ckd_core.studies.horizons import Horizon

_METHOD = (
    "Visits are for the top tier and for anyone whom the guideline refers, unless already under nephrology. Tests "
    "are for them and for every tier above the lowest. A case is found in advance if the patient was tested first. "
    "Cases are prevented when those who are seen start the drugs advised for them, which work as they did in trials. "
    "Drugs are not costed. Totals cover the whole period, for these patients only. They are not discounted, and are "
    "no surer than the forecast and your assumptions."
)
_FEW_PREVENTED = (
    f"Under at least one policy, treating those who are seen would prevent {SMALL} or fewer cases. So that this number "
    "cannot be worked out, no prevented case is taken off."
)


def budget_section(question: str, first: Budget, second: Budget, public: bool) -> Section:
    """Both have the same assumptions. A policy that is compared with itself gets one column."""
    notes: list[Part] = []
    if public and any(each.prevented and is_few(each.prevented.cases) for each in (first, second)):
        first, second, notes = replace(first, prevented=None), replace(second, prevented=None), [Text(_FEW_PREVENTED)]
    # Two policies that differ by a few patients reveal those patients.
    close = any_small(*(abs(a - b) for a in _offered(first) for b in _offered(second)))
    columns = {sentence(first.policy): _column(first, public, hide_people=False)}
    if second != first:
        columns[sentence(second.policy)] = _column(second, public, public and close)
    table = Table(pd.DataFrame(columns).fillna("–").reset_index(names=sentence(question)))
    parts = [*map(Note, _not_given(first)), table, *notes, Text(_METHOD)]
    if public:
        assumed = first.assumed
        said = "; ".join(
            f"{LABELS[name]}: {getattr(assumed, name):,.10g}{' (placeholder)' if name in assumed.placeholders else ''}"
            for name in assumptions_used(first.dialysis)
            if name not in assumed.unpriced
        )
        parts.append(Text(f"Assumed. {said}."))
    return Section(f"Budget for {question}", parts)


def _not_given(budget: Budget) -> list[str]:
    """One caution, or none if the site has given every assumption."""

    def listed(names: list[str]) -> str:
        return "; ".join(LABELS[name].lower() for name in assumptions_used(budget.dialysis) if name in names)

    said = []
    if unpriced := listed(budget.assumed.unpriced):
        said.append(f"Costs need your own prices for: {unpriced}.")
    if placeholders := listed(budget.assumed.placeholders):
        said.append(f"These are only guesses until you change them: {placeholders}.")
    return [" ".join(said)] if said else []


def _offered(budget: Budget) -> tuple[int, int]:
    return budget.offered_tests, budget.offered_visits


def _column(budget: Budget, public: bool, hide_people: bool) -> dict[str, str]:
    def small(*counts: float | None) -> bool:
        return public and any_small([round(count or 0) for count in counts])

    tested, seen = _offered(budget)
    people = hide_people or small(seen, tested - seen, budget.scored - tested, budget.tests, budget.visits)
    found = small(budget.cases_found, budget.cases)
    cases = small(budget.cases, budget.dialysis_starts)
    costs = {
        "Cost of tests and visits": (budget.programme_cost, people),
        "Cost per case found": (budget.cost_per_case_found, people or found),
        "Cost of dialysis starts": (budget.dialysis_cost, cases),
        "Total cost": (budget.total_cost if budget.dialysis else None, people or cases),
    }
    money = f" ({budget.assumed.currency})" if budget.assumed.currency else ""
    figures = {name + money: cell for name, cell in costs.items()} | {
        "Patients offered tests": (tested, people),
        "Patients offered visits": (seen, people),
        "Tests": (budget.tests, people),
        "Visits": (budget.visits, people),
        "Cases found in advance": (budget.cases_found, found),
        "Dialysis starts": (budget.dialysis_starts, cases),
        "Cases, after those prevented" if budget.prevented else "Cases": (budget.cases, cases),
    }
    rows = {name: HIDDEN if hide else f"{value:,.0f}" for name, (value, hide) in figures.items() if value is not None}
    if budget.prevented:
        rows["Cases prevented (95% interval)"] = HIDDEN if cases else prevented_text(budget.prevented, public)
    return rows


_MOST_BARS = 20
_FEW_DEATHS = 0.8


def report(subtitle: str, synthetic: bool, outlook: Outlook, sections: Sequence[Section]) -> str:
    """`sections` come between the summary and the forecasts' details."""
    summary: list[Part] = [Note(SYNTHETIC)] if synthetic else []
    summary += [Text(_headline(each)) for each in outlook.forecasts]
    summary += [*map(Note, outlook.lacking), Text(WHAT_IS_HIDDEN)]
    details = [forecast_section(each, each.splits, public=True) for each in outlook.forecasts]
    return html("Kidney care: board report", subtitle, [Section("Summary", summary), *sections, *details])


def among_whom(forecast: Forecast) -> str:
    lacking = f"; {forecast.estimated:,} with a value missing" if forecast.estimated else ""
    return f"Among {forecast.counted.total.count:,.0f} patients{lacking}"


def grounds(levels: Mapping[Horizon, Level | None]) -> tuple[list[str], list[str]]:
    """How a model's level was checked, and a caution where it could not be."""
    basis = [
        f"In past patients, cases {horizon.within} were {level.observed_to_expected:.2f} times the number expected."
        for horizon, level in levels.items()
        if level
    ]
    if basis:
        basis.append("The intervals allow for that.")
    cautions = []
    if unchecked := " or ".join(horizon.label for horizon, level in levels.items() if not level):
        cautions.append(
            f"These data have too few outcomes to check the model at {unchecked}. "
            "The intervals assume that it is right within a factor of two."
        )
    return basis, cautions


def allowance_for_death(mortality: Mortality) -> str:
    table = f"{mortality.table.name} ({mortality.table.terms})"
    if mortality.local is None:
        return (
            f"KFRE is lowered for the risk of dying first by {table}, as these data have too few deaths to go by. "
            "People with CKD die sooner than a general table says, so the forecast may still be somewhat high."
        )
    ratio = round(mortality.local.ratio, 1)
    said = (
        "KFRE is lowered for the risk of dying first, by past patients' deaths in these data, for each age, sex and "
        f"eGFR. They died at {ratio} times the rate of {table}."
    )
    return f"{said} That is low for people with CKD, so some deaths may be unrecorded." if ratio < _FEW_DEATHS else said


def forecast_section(forecast: Forecast, splits: list[str], public: bool) -> Section:
    parts: list[Part] = [*map(Note, forecast.cautions)]
    if forecast.estimated:
        parts.append(Text(_estimated(forecast.estimated, public)))
    horizon, cases = forecast.new[-1]
    for split in splits:
        parts.append(Table(_table(forecast, split, public), f"By {split.lower()}, with 95% intervals"))
        if bars := _bars(forecast, cases, split, public):
            title = f"{sentence(forecast.outcome)} {horizon.within}, by {split.lower()}"
            figure = expected_by_group(bars, title, f"Patients counted: {_text(forecast.counted.total.count, public)}")
            reading = "Bars are expected cases, and lines 95% intervals."
            if len(bars) < len(cases.groups[split]):
                reading += " Some groups in the table are not drawn."
            parts.append(Chart(figure, reading))
    parts += [Text(_not_covered(forecast, public)), Text(" ".join([f"Model: {forecast.model}.", *forecast.basis]))]
    parts += map(Text, forecast.no_prevalence)
    if forecast.prevalent:
        parts.append(
            Text(
                "Living with it counts today's cases and the new ones who will still be alive. It assumes that they "
                "live as long as recent patients of their age in these records."
            )
        )
    return Section(f"Forecast of {forecast.outcome}", parts)


def _table(forecast: Forecast, split: str, public: bool) -> pd.DataFrame:
    def column(tally: Tally, interval: bool) -> list[str]:
        whole, groups = tally.total, tally.groups[split]
        hide = _hidden(forecast, tally, split) if public else np.zeros(len(groups), dtype=bool)
        cells = zip([whole, *groups.values()], [public and any_small(round(whole.count)), *hide], strict=True)
        return [
            HIDDEN if hidden else _with_interval(each, public) if interval else f"{each.count:,.0f}"
            for each, hidden in cells
        ]

    columns = {split: ["All", *forecast.counted.groups[split]]}
    columns["Patients"] = column(forecast.counted, interval=False)
    columns |= {f"New {horizon.within}": column(each, interval=True) for horizon, each in forecast.new}
    if forecast.has_it:
        columns["Have it now"] = column(forecast.has_it, interval=False)
    for horizon, each in forecast.prevalent:
        columns[f"Living with it in {horizon.label}"] = column(each, interval=True)
    return pd.DataFrame(columns)


def _hidden(forecast: Forecast, tally: Tally, split: str) -> BoolArray:
    """Clinics add up to their regions as well as to the whole, so each region's are protected in turn."""
    groups = tally.groups[split]
    counts = np.round([each.count for each in groups.values()])
    hide = hidden_parts(counts)
    if split == CLINIC and REGION in tally.groups:
        for region, region_hidden in zip(tally.groups[REGION], _hidden(forecast, tally, REGION), strict=True):
            clinics = np.isin(list(groups), forecast.clinics_of[region])
            hide[clinics] |= region_hidden | hidden_parts(counts[clinics])
    return hide


def _bars(forecast: Forecast, tally: Tally, split: str, public: bool) -> Mapping[str, Expected]:
    groups = tally.groups[split]
    if public:
        groups = {
            name: replace(each, low=0) if any_small(each.low) else each
            for (name, each), hide in zip(groups.items(), _hidden(forecast, tally, split), strict=True)
            if not hide and each.count > SMALL
        }
    largest = sorted(groups, key=lambda name: -groups[name].count)[:_MOST_BARS]
    return {name: each for name, each in groups.items() if name in largest}


def _text(count: float, public: bool) -> str:
    return count_text(round(count)) if public else f"{count:,.0f}"


def _with_interval(expected: Expected, public: bool) -> str:
    if public and any_small(expected.low, expected.high):
        return f"{_text(expected.count, public)} (up to {max(expected.high, SMALL + 1):,})"
    return f"{_text(expected.count, public)} ({expected.low:,} to {expected.high:,})"


def _headline(forecast: Forecast) -> str:
    def said(expected: Expected) -> str:
        return f"{SMALL} or fewer" if round(expected.count) <= SMALL else _with_interval(expected, public=True)

    new = "; ".join(f"{horizon.within}, {said(each.total)}" for horizon, each in forecast.new)
    living = "; ".join(f"in {horizon.label}, {said(each.total)}" for horizon, each in forecast.prevalent)
    return f"{sentence(forecast.outcome)}, by {forecast.model}. New cases expected, with 95% intervals: {new}." + (
        f" Living with it: {living}." if living else ""
    )


def _estimated(patients: int, public: bool) -> str:
    """A file rounds their number, which would give that of the other patients by subtraction."""
    rounded = f"About {round(patients, -2):,}" if patients >= 100 else "Under 100"
    return (
        f"{rounded if public else f'{patients:,}'} of the patients counted have a value missing, such as a urine "
        "ACR. Their risk is averaged over its likely values, and the intervals are wider for that."
    )


def _not_covered(forecast: Forecast, public: bool) -> str:
    left_out, share = forecast.left_out, np.divide(forecast.left_out, forecast.patients)
    # An exact count would give the number of patients, and so a hidden count, by subtraction.
    who = "today's patients who have no risk" if public else f"{left_out:,} patients who have no risk"
    if public and left_out > SMALL and share >= 0.05:
        who += f" (about {round(share, 1):.0%} of all)"
    why = "because the model does not apply to them or a value is missing"
    return (
        f"Not covered: {f'{who}, {why}, and ' if left_out else ''}"
        "anyone who joins later. Their cases come on top of these. Patients who will leave are still counted."
    )

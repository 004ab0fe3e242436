"""The parts of a report that describe a training run: its cohort, features and comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from ckd_core.charts.cohort import attrition
from ckd_core.charts.drivers import importance
from ckd_core.charts.theme import sentence
from ckd_core.cohorts.cohort import Cohort, Step
from ckd_core.cohorts.retrospective import narrowed
from ckd_core.evaluation.accuracy import TOO_FEW, Interval
from ckd_core.evaluation.characteristics import characteristics
from ckd_core.evaluation.comparison import EXTREMES, Comparison, GroupCalibration, LaterPeriod, Result, candidate_label
from ckd_core.evaluation.performance import Performance
from ckd_core.explain.cohort import Drivers
from ckd_core.reports.disclosure import EXACT, HIDDEN, LEFT_OUT, SMALL, Disclosure, any_small, starred
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text
from ckd_core.reports.wording import RETROSPECTIVE, decimal
from ckd_core.statistics.follow_up import Status
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Study

_WITHHELD = "This model has cautions that may hold small counts. Read them inside the product before relying on it."
_NOT_JUDGED = "No follow-up, or no risk from the model"
_ONLY_THE_JUDGED = (
    "This section counts as eligible only those who have a risk and a follow-up, as the results do. "
    "Figures for the others would reveal a small count."
)
_HOW_TO_READ = (
    "AUC is how well patients are ranked: 0.5 is chance and 1 is perfect. IPA is the share of prediction "
    "error removed, and log loss the error itself. Observed / expected near 1 means that risks are the right size."
)


def cohort_in_brief(cohort: Cohort, horizons: Sequence[Horizon], disclosure: Disclosure = EXACT) -> str:
    follow_up = cohort.follow_up
    if follow_up is None or not len(cohort):
        return "No patient is eligible."
    gate = disclosure.among(cohort.patients)
    if not gate.sizes(gate.everyone):
        return LEFT_OUT
    when = ""
    if "index_date" in cohort.patients:
        first, last = cohort.patients["index_date"].agg(["min", "max"])
        when = f" on {first:%Y-%m-%d}" if first == last else f", with index dates from {first:%Y} to {last:%Y}"
    said = f"{len(cohort):,} patients are eligible{when}."
    had = {horizon: follow_up.event_by(horizon.days) for horizon in horizons}
    if events := [f"{rows.sum():,} {horizon.within}" for horizon, rows in had.items() if gate.sizes(rows)]:
        said += f" {sentence(cohort.outcome or '')}: {'; '.join(events)}."
    ended = cohort.followed & ~follow_up.followed_to(horizons[-1].days)
    died, lost = (ended & (follow_up.status == status) for status in (Status.DEATH, Status.CENSORED))
    if events and gate.sizes(died, lost):
        deaths = f"{died.sum():,} died first" if follow_up.deaths_known else "deaths are unknown"
        said += f" Of the others, {lost.sum():,} were lost to follow-up sooner, and {deaths}."
    return said


def cohort_section(
    cohort: Cohort,
    horizons: Sequence[Horizon],
    disclosure: Disclosure = EXACT,
    judged: pd.Series | None = None,
    si: bool = False,
) -> Section:
    """`judged` has the ids of those whom the file's results are for. With `si`, Table 1 is in SI units.

    Where the difference between them and the whole cohort would be a small count, the section describes them.
    """
    gate, opening = disclosure.among(cohort.patients), []
    if judged is not None and cohort.follow_up is not None and disclosure.exported:
        shows_total = gate.sizes(gate.everyone)
        kept = cohort.patients["patient_id"].isin(judged).to_numpy()
        if not (kept.all() or (shows_total and gate.sizes(cohort.follow_up.event_by(horizons[-1].days)))):
            cohort, opening = narrowed(cohort, kept, _NOT_JUDGED), [Text(_ONLY_THE_JUDGED)]
            if not shows_total:
                *earlier, one, other = cohort.attrition
                cohort = replace(cohort, attrition=(*earlier, _joined(one, other)) if earlier else ())
    return Section("Cohort", (*opening, *_cohort_parts(cohort, horizons, disclosure, si)))


def _cohort_parts(cohort: Cohort, horizons: Sequence[Horizon], disclosure: Disclosure, si: bool) -> Iterator[Part]:
    gate, exported = disclosure.among(cohort.patients), disclosure.exported
    if not gate.sizes(gate.everyone):
        yield Note(LEFT_OUT)
        return
    yield Text(cohort_in_brief(cohort, horizons, disclosure))
    if steps := _pooled(cohort.attrition) if exported else cohort.attrition:
        how = "Rules apply in order; a patient counts under the first that removes them."
        yield Chart(
            attrition(steps), f"{how} One that removed few shares a bar with its neighbour." if exported else how
        )
    if cohort.follow_up is None or not len(cohort):
        return
    had = cohort.follow_up.event_by(horizons[-1].days)
    groups, caption = {"Everyone": gate.everyone}, "Table 1. Patients at baseline"
    if gate.sizes(had):
        groups |= {f"With {cohort.outcome}": had, "The others": ~had}
        caption += f", by outcome {horizons[-1].within}"
    table = characteristics(cohort.patients, groups, False, gate.sizes, SMALL + 1 if exported else 1, si)
    yield Table(table.fillna(HIDDEN), caption)


def _pooled(steps: Sequence[Step]) -> list[Step]:
    """Join steps until none removes a small number. Nothing is left if together they do."""
    pooled = list(steps)
    while small := [place for place, step in enumerate(pooled) if place and any_small(step.removed)]:
        if len(pooled) == 2:
            return []
        place = min(small[0], len(pooled) - 2)
        pooled[place : place + 2] = [_joined(*pooled[place : place + 2])]
    return pooled


def _joined(one: Step, other: Step) -> Step:
    return Step(f"{one.rule}; {other.rule}", one.removed + other.removed, other.remaining)


def features_section(
    steps: Sequence[tuple[str, int]], drivers: Drivers | None = None, exported: bool = False
) -> Section:
    parts: list[Table | Chart] = []
    if steps:
        counts = pd.DataFrame({"Step": step, "Features": f"{count:,}"} for step, count in steps)
        parts.append(Table(counts, "For the final fit. Each fold's fit chose its own features from its own patients."))
    if drivers:
        how = "A longer bar means that the factor moves risks more, on average."
        parts.append(Chart(importance(drivers, counted=not exported), how))
    return Section("Features", tuple(parts))


def exported_notes(notes: Sequence[str], without_counts: Mapping[str, str] | None, study: Study | None) -> list[str]:
    """A card of the first release does not say which of its notes hold counts, so only its study's own may leave."""
    if without_counts is not None:
        return [without_counts.get(note, note) for note in notes]
    safe = {RETROSPECTIVE, study.caution if study else ""}
    return list(dict.fromkeys(note if note in safe else _WITHHELD for note in notes))


def comparison_section(
    comparison: Comparison, outcome: str, horizons: Sequence[Horizon], notes: Sequence[str], exported: bool = False
) -> Section:
    """For each horizon one table, or two where the equations can score only some of the patients."""
    parts: list[Part] = [Text(comparison.worded(exported)), *map(Note, notes)]
    for horizon in reversed(horizons):
        everyone, beside = (
            _by_label(each, horizon, comparison.recommended)
            for each in (comparison.results, comparison.beside_equations)
        )
        tables = {"On those KFRE can score": beside, "On everyone": everyone}
        if everyone.items() <= beside.items() or len(beside) <= len(everyone):
            tables = {"Model": max(everyone, beside, key=len)}
        caption = sentence(f"{outcome} {horizon.within}, on held-out patients")
        parts += [Table(performance_table(heading, rows, exported), caption) for heading, rows in tables.items()]
    if comparison.at_extremes and not exported:
        parts.append(_extremes_table(comparison.at_extremes, horizons[-1]))
    return Section("Models compared", (*parts, Text(_HOW_TO_READ)))


def _extremes_table(found: Sequence[GroupCalibration], horizon: Horizon) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for each in found:
        row = rows.setdefault(
            each.candidate, {"Model": candidate_label(each.candidate)} | dict.fromkeys(EXTREMES, TOO_FEW)
        )
        row[each.group] = Interval(each.ratio, each.low, each.high).text(2) + (", off" if each.clearly_off else "")
    caption = f"Observed / expected {horizon.within} at the extremes, with 95% intervals. Above 1, risks are too low"
    return Table(pd.DataFrame(rows.values()), caption)


def later_section(later: LaterPeriod, exported: bool = False) -> Section:
    tables = [
        Table(
            performance_table("Model", _by_label(later.results, each), exported),
            f"From {later.index_date}, {each.within}",
        )
        for each in sorted({result.horizon for result in later.results}, reverse=True)
    ]
    how = Text("The same rules at a later date. Each patient is scored by a fit that never saw them, at either date.")
    return Section("The later period", (how, *map(Note, later.cautions), *tables))


def performance_table(heading: str, results: Mapping[str, Performance], exported: bool = False) -> pd.DataFrame:
    """An export has no counts: models score different patients, so theirs could be subtracted."""
    rows = []
    for name, each in results.items():
        counts = {} if exported else {"Patients": f"{each.n:,}", "Events": f"{each.events:,}"}
        figures = {
            "AUC": decimal(each.auc, 3),
            "IPA": decimal(each.ipa, 3),
            "Log loss": decimal(each.log_loss, 4),
            "Observed / expected": decimal(each.observed_over_expected, 2),
        }
        rows.append(
            {heading: name} | counts | starred(figures, exported and any_small(each.events, each.n - each.events))
        )
    return pd.DataFrame(rows)


def _by_label(results: Sequence[Result], horizon: Horizon, recommended: str = "") -> dict[str, Performance]:
    return {
        candidate_label(each.candidate) + (" (recommended)" if each.candidate == recommended else ""): each.performance
        for each in results
        if each.horizon == horizon
    }

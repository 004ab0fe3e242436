"""The parts of a report that describe a training run: its cohort, features and comparisons."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ckd_core.charts.attrition import attrition
from ckd_core.charts.drivers import importance
from ckd_core.charts.theme import sentence
from ckd_core.cohorts.cohort import Cohort, Step
from ckd_core.evaluation.characteristics import characteristics
from ckd_core.evaluation.comparison import Comparison, candidate_label
from ckd_core.evaluation.validation import LaterPeriod
from ckd_core.explain.cohort import Drivers
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text
from ckd_core.reports.models.performance import HOW_TO_READ, comparison_tables, performance_table
from ckd_core.reports.suppression import LEFT_OUT, any_small, count_text, masked, screened, small_in_any
from ckd_core.statistics.follow_up import FollowUp, Status
from ckd_core.studies.horizons import Horizon


def cohort_in_brief(cohort: Cohort, horizons: Sequence[Horizon], exported: bool = False) -> str:
    follow_up = cohort.follow_up
    if follow_up is None or not len(cohort):
        return "No patient is eligible."
    when = ""
    if "index_date" in cohort.patients:
        first, last = cohort.patients["index_date"].agg(["min", "max"])
        when = f" on {first:%Y-%m-%d}" if first == last else f", with index dates from {first:%Y} to {last:%Y}"
    events = "; ".join(f"{follow_up.event_by(horizon.days).sum():,} {horizon.within}" for horizon in horizons)
    ended = cohort.followed & ~follow_up.followed_to(horizons[-1].days)
    died, lost = (np.sum(ended & (follow_up.status == status)) for status in (Status.DEATH, Status.CENSORED))
    seen = [int(follow_up.event_by(horizon.days).sum()) for horizon in horizons]
    if exported and any_small(np.diff([0, *seen]), died, lost, len(cohort) - seen[-1] - died - lost):
        eligible = f"{count_text(len(cohort))} patients are eligible."
        if any_small(seen[-1], len(cohort) - seen[-1]):
            return eligible
        return f"{eligible} {sentence(cohort.outcome or '')}: {seen[-1]:,} {horizons[-1].within}."
    deaths = f"{died:,} died first" if follow_up.deaths_known else "no deaths are recorded"
    return (
        f"{len(cohort):,} patients are eligible{when}. {sentence(cohort.outcome or '')}: {events}. "
        f"Of the others, {lost:,} were lost to follow-up sooner, and {deaths}."
    )


def cohort_section(cohort: Cohort, horizons: Sequence[Horizon]) -> Section:
    parts: list[Text | Chart | Table] = [Text(cohort_in_brief(cohort, horizons))]
    if cohort.attrition:
        parts.append(
            Chart(
                attrition(cohort.attrition), "Rules apply in order; a patient counts under the first that removes them."
            )
        )
    if cohort.follow_up is not None and len(cohort):
        had = cohort.follow_up.event_by(horizons[-1].days)
        groups = {"Everyone": np.ones(len(cohort), dtype=bool), f"With {cohort.outcome}": had, "The others": ~had}
        parts.append(
            Table(
                characteristics(cohort.patients, groups),
                f"Table 1. Patients at baseline, by outcome {horizons[-1].within}",
            )
        )
    return Section("Cohort", tuple(parts))


def exported_cohort_section(cohort: Cohort, horizons: Sequence[Horizon], judged: FollowUp | None = None) -> Section:
    """`judged` is of the patients that later sections count, who may be a few short of the cohort."""
    if judged is not None and cohort.follow_up is not None:
        days = horizons[-1].days
        events = cohort.follow_up.event_by(days).sum() - judged.event_by(days).sum()
        if any_small(events, len(cohort) - len(judged) - events):
            return Section("Cohort", (Note(LEFT_OUT),))
    parts: list[Part] = [Text(cohort_in_brief(cohort, horizons, exported=True))]
    if any_small(len(cohort)):
        return Section("Cohort", (*parts, Note(LEFT_OUT)))
    if len(steps := _pooled(cohort.attrition)) > 1:
        reading = "Rules apply in order. One that removed few patients shares a bar with its neighbour."
        parts.append(Chart(attrition(steps), reading))
    if cohort.follow_up is not None and len(cohort):
        had = cohort.follow_up.event_by(horizons[-1].days)
        if any_small(had.sum(), (~had).sum()):
            return Section("Cohort", (*parts, Note(f"Table 1: {LEFT_OUT}")))
        table = characteristics(cohort.patients, {f"With {cohort.outcome}": had, "The others": ~had}, screen=screened)
        parts.append(Table(table, f"Table 1. Patients at baseline, by outcome {horizons[-1].within}"))
    return Section("Cohort", tuple(parts))


def _pooled(steps: Sequence[Step]) -> list[Step]:
    """Join steps until none removes a small number. Nothing is left if together they do."""
    pooled = list(steps)
    while small := [place for place, step in enumerate(pooled) if place and any_small(step.removed)]:
        if len(pooled) == 2:
            return []
        place = min(small[0], len(pooled) - 2)
        one, other = pooled[place : place + 2]
        pooled[place : place + 2] = [Step(f"{one.rule}; {other.rule}", one.removed + other.removed, other.remaining)]
    return pooled


def without_counts(section: Section) -> Section:
    """A comparison of models, for export. They score different patients, so their counts could be subtracted."""
    parts: list[Part] = []
    for part in section.parts:
        if isinstance(part, Table) and "Events" in part.rows:
            patients, events = (part.rows[name].str.replace(",", "").astype(int) for name in ("Patients", "Events"))
            rows = masked(part.rows, small_in_any(events, patients - events), part.rows.columns[1:])
            parts.append(Table(rows.drop(columns=["Patients", "Events"]), part.caption))
        elif isinstance(part, Text | Note):
            parts.append(replace(part, text=without_numbers(part.text)))
        else:
            parts.append(part)
    return Section(section.title, parts)


def without_numbers(text: str) -> str:
    text = re.sub(r"^[\d,]+ of the patients", "Some patients", text)
    return re.sub(r"[\d,]+ of the [\d,]+ patients", "some of the patients", text)


def features_section(steps: Sequence[tuple[str, int]], drivers: Drivers | None = None) -> Section:
    parts: list[Table | Chart] = []
    if steps:
        counts = pd.DataFrame({"Step": step, "Features": f"{count:,}"} for step, count in steps)
        parts.append(Table(counts, "For the final fit. Each fold's fit chose its own features from its own patients."))
    if drivers:
        parts.append(Chart(importance(drivers), "A longer bar means that the factor moves risks more, on average."))
    return Section("Features", tuple(parts))


def comparison_section(
    comparison: Comparison, outcome: str, horizons: Sequence[Horizon], notes: Sequence[str]
) -> Section:
    tables = [
        Table(table, sentence(f"{outcome} {horizon.within}, on held-out patients"))
        for horizon in reversed(horizons)
        for table in comparison_tables(comparison, horizon)
    ]
    return Section("Models compared", (Text(comparison.reason), *map(Note, notes), *tables, Text(HOW_TO_READ)))


def later_section(later: LaterPeriod) -> Section:
    tables = [
        Table(
            performance_table(
                "Model", {candidate_label(r.candidate): r.performance for r in later.results if r.horizon == horizon}
            ),
            f"From {later.index_date}, {horizon.within}",
        )
        for horizon in sorted({result.horizon for result in later.results}, reverse=True)
    ]
    how = Text("The same rules at a later date. Each patient is scored by a fit that never saw them, at either date.")
    return Section("The later period", (how, *map(Note, later.cautions), *tables))

"""The parts of a report that describe a training run: its cohort, features and comparisons."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ckd_core.charts.attrition import attrition
from ckd_core.charts.drivers import importance
from ckd_core.charts.theme import sentence
from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.characteristics import characteristics
from ckd_core.evaluation.comparison import Comparison, candidate_label
from ckd_core.evaluation.validation import LaterPeriod
from ckd_core.explain.cohort import Drivers
from ckd_core.reports.document import Chart, Note, Section, Table, Text
from ckd_core.reports.performance import HOW_TO_READ, comparison_tables, performance_table
from ckd_core.statistics.follow_up import Status
from ckd_core.studies.horizons import Horizon


def cohort_in_brief(cohort: Cohort, horizons: Sequence[Horizon]) -> str:
    follow_up = cohort.follow_up
    if follow_up is None or not len(cohort):
        return "No patient is eligible."
    when = ""
    if "index_date" in cohort.patients:
        first, last = cohort.patients["index_date"].agg(["min", "max"])
        when = (
            f" on {first:%Y-%m-%d}" if first == last else f", with index dates from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
        )
    events = "; ".join(f"{follow_up.event_by(horizon.days).sum():,} {horizon.within}" for horizon in horizons)
    ended = cohort.followed & ~follow_up.followed_to(horizons[-1].days)
    died, lost = (np.sum(ended & (follow_up.status == status)) for status in (Status.DEATH, Status.CENSORED))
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

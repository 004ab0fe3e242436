"""The parts of a study's report that describe its cohorts: hazard ratios, comorbidities, balance and importance."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from ckd_core.charts.clusters import HOW_TO_READ, forest_plot
from ckd_core.charts.drivers import importance_bars
from ckd_core.charts.theme import patient_count
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.evaluation.comorbidities import commonest_comorbidities
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE, hazard_ratios, ratio_text
from ckd_core.features.columns import levels_of, study_predictors
from ckd_core.features.screening import gains
from ckd_core.models.model import all_features
from ckd_core.models.sufficiency import require_enough
from ckd_core.replication.results import NOT_RUN, WriteUp
from ckd_core.reports.disclosure import LEFT_OUT, SMALL, Disclosure, starred
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text
from ckd_core.reports.research.tables import without_reasons
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.scoring.coded_cohorts import baseline_codes
from ckd_core.scoring.cohorts import past_cohort_of
from ckd_core.scoring.sources import PatientSource
from ckd_core.statistics.arrays import BoolArray
from ckd_core.statistics.matching import standardised_difference
from ckd_core.statistics.significance import p_value_text
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Study

_MOST_IMPORTANT = 15
_Parts = Callable[[Disclosure], Iterable[Part]]


def run_associations(records: PatientSource, study: Study, seed: int) -> Iterator[WriteUp]:
    """Models of whole cohorts. They describe associations, and score nobody."""
    for title, overrides in study.importance_by_sex.items():
        yield _of_variant(partial(_importance_by_sex, seed=seed), records, study.varied(overrides), title)
    for title, overrides in study.hazard_ratios.items():
        yield _of_variant(_hazard_ratios, records, study.varied(overrides), title)
    if study.hazard_ratios:
        sample = past_cohort_of(records, study)
        yield partial(comorbidities, sample.cohort, baseline_codes(sample, 0), study.horizons[-1])


def _hazard_ratios(records: PatientSource, study: Study, title: str) -> _Parts:
    sample = past_cohort_of(records, study)
    cohort, columns = sample.cohort, study_predictors(sample.cohort, study.features)
    matrix = all_features(cohort, columns, levels_of(cohort, columns), sample.events)
    values = matrix.dense(np.arange(len(cohort)), matrix.features)
    complete = cohort.followed & ~np.isnan(values).any(axis=1)
    assert cohort.follow_up is not None
    labels = [{"male": "Male sex", "age": "Age, each year"}.get(each.name, each.label) for each in matrix.features]
    table = hazard_ratios(values[complete], labels, cohort.follow_up[complete], study.horizons[-1].days)
    return partial(hazard_ratio_parts, title, table)


def _importance_by_sex(records: PatientSource, study: Study, title: str, seed: int) -> _Parts:
    sample, horizon = past_cohort_of(records, study), study.horizons[-1]
    cohort, columns = sample.cohort, study_predictors(sample.cohort, study.features)
    matrix = all_features(cohort, columns, levels_of(cohort, columns), sample.events).totals
    assert cohort.follow_up is not None
    known, events = ~cohort.follow_up.lost_before(horizon.days), cohort.follow_up.event_by(horizon.days)
    shares, groups = {}, {}
    for sex, male in (("Women", 0), ("Men", 1)):
        groups[sex] = known & (cohort.column("male") == male)
        rows = np.flatnonzero(groups[sex])
        require_enough(cohort.follow_up[rows], [horizon], f"{study.outcome.name} ({sex.lower()})")
        shares[sex] = gains(matrix.compact(rows, matrix.features), events[rows], seed)
    return partial(_importance_parts, pd.DataFrame(shares, [each.label for each in matrix.features]), cohort, groups)


def _of_variant(
    analysis: Callable[[PatientSource, Study, str], _Parts], records: PatientSource, variant: Study, title: str
) -> WriteUp:
    notes = [Note(RETROSPECTIVE)] if variant.retrospective else []
    try:
        parts = analysis(records, variant, title)
    except Refused as refusal:
        why = str(refusal)
        return lambda disclosure: [Section(title, (*notes, Note(NOT_RUN if disclosure.exported else why)))]
    return lambda disclosure: [Section(title, (*notes, *parts(disclosure)))]


def _importance_parts(
    shares: pd.DataFrame, cohort: Cohort, groups: dict[str, BoolArray], disclosure: Disclosure
) -> list[Part]:
    """`shares` has a row for each feature, and a column of its share of the gain for each group."""
    top = shares.iloc[np.argsort(-shares.max(axis=1).to_numpy(), kind="stable")[:_MOST_IMPORTANT]]
    counted = disclosure.among(cohort.patients).sizes(*groups.values())
    subtitle = " and ".join(f"{rows.sum():,} {group.lower()}" for group, rows in groups.items()) if counted else ""
    how = "One LightGBM model for each sex. A longer bar did more to tell cases from the rest; it is no cause."
    table = top.map("{:.1%}".format).rename_axis("Feature").reset_index()
    return [Chart(importance_bars(top, subtitle), how), Table(table, "The same, as figures")]


def hazard_ratio_parts(title: str, table: pd.DataFrame, disclosure: Disclosure) -> list[Part]:
    """For a table from `hazard_ratios`. An export has no counts, as a variable's levels would reveal each other's."""
    if disclosure.exported:
        table = without_reasons(table)
    estimable = table.hazard_ratio.notna()
    if not estimable.any():
        reasons = [f"{note} ({count} of {len(table)})." for note, count in table.note.value_counts().items()]
        return [Note(" ".join(["No variable has a hazard ratio.", *reasons]))]
    ranked = table.sort_values("p", kind="stable")
    rows = pd.DataFrame(
        {
            "Variable": ranked.label,
            "Patients": ranked.patients.map("{:,}".format),
            "Events": ranked.events.map("{:,}".format),
            "Log hazard ratio": ranked.log_hazard_ratio.map("{:.3f}".format, na_action="ignore"),
            "Hazard ratio (95% interval)": list(map(ratio_text, ranked.hazard_ratio, ranked.low, ranked.high)),
            "p": ranked.p.map(p_value_text, na_action="ignore"),
            "q": ranked.q.map(p_value_text, na_action="ignore"),
            "Note": ranked.note,
        }
    ).fillna("–")
    summary = (
        f"Of {len(table)} variables, {estimable.sum()} could be estimated, and {(table.q < FALSE_DISCOVERY_RATE).sum()}"
        " went with the outcome at a false discovery rate of 5% (q < 0.05). These are associations, not causes."
    )
    figure, caption = forest_plot(table, title), "Cause-specific Cox regression, per unit of each variable."
    if disclosure.exported:
        figure.update_traces(hovertext=None, hoverinfo="skip")
        rows = rows.drop(columns=["Patients", "Events"])
    else:
        caption += " Patients and events count those who have it."
    return [Text(summary), Chart(figure, HOW_TO_READ), Table(rows, caption)]


def comorbidities(cohort: Cohort, codes: pd.DataFrame, horizon: Horizon, disclosure: Disclosure) -> list[Section]:
    """`codes` has the `place` in the cohort, `system` and `code` of each diagnosis known at baseline."""
    title = "Commonest comorbidities"
    if cohort.follow_up is None or codes.empty:
        return [Section(title, [Note("Comparing comorbidities needs both outcomes and diagnosis codes.")])]
    found = commonest_comorbidities(codes, cohort.follow_up, horizon.days)
    gate, rows = disclosure.among(cohort.patients, found.had), []
    if not gate.sizes(found.had, found.free):
        return [Section(title, [Note(LEFT_OUT)])]
    for each in found.commonest:
        cells = {
            f"{name} the outcome (n = {side.sum():,})": (
                f"{each.members[side].sum():,} ({each.members[side].mean():.1%})" if side.any() else "–"
            )
            for name, side in (("With", found.had), ("Without", found.free))
        }
        # Naming a diagnosis that only a few patients have would say more than their count.
        if not disclosure.exported or each.members.sum() > SMALL:
            rows.append(
                {"Diagnosis": each.description, "Code": each.code} | starred(cells, not gate.outcomes(each.members))
            )
    caption = (
        f"The commonest of {found.distinct:,} diagnoses at baseline, in patients with and without {cohort.outcome} "
        f"{horizon.within}. Where both ICD versions occur, a disease is counted under its ICD-9 code."
    )
    parts: list[Part] = [Table(pd.DataFrame(rows), caption) if rows else Note(LEFT_OUT)]
    if not disclosure.exported and (unknown := int(np.sum(~found.had & ~found.free))):
        parts.append(Text(f"Left out, as their outcome is unknown: {patient_count(unknown)}."))
    return [Section(title, parts)]


def balance(before: Cohort, after: Cohort, horizon: Horizon, disclosure: Disclosure) -> list[Section]:
    rows: list[dict[str, str]] = []
    for label, cohort in (("After matching", after), ("Before matching", before)):
        assert cohort.follow_up is not None
        case, age, male = cohort.follow_up.event_by(horizon.days), cohort.column("age"), cohort.column("male")
        cells = {
            "Cases": f"{case.sum():,}",
            "Controls": f"{(~case).sum():,}",
            "Mean age, cases / controls": f"{np.nanmean(age[case]):.1f} / {np.nanmean(age[~case]):.1f}",
            "Difference in age": f"{standardised_difference(age, case):.3f}",
            "Men, cases / controls": f"{np.nanmean(male[case]):.1%} / {np.nanmean(male[~case]):.1%}",
            "Difference in sex": f"{standardised_difference(male, case):.3f}",
        }
        gate = disclosure.among(cohort.patients, case)
        rows.insert(0, {"": label} | starred(cells, not gate.outcomes(gate.everyone, male == 0, male == 1)))
    caption = "Differences are standardised; under 0.1 either way counts as balanced."
    return [Section(f"Balance of cases and controls, {horizon.label} ahead", (Table(pd.DataFrame(rows), caption),))]

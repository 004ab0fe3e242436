"""What goes with the outcome: hazard ratios, and the commonest comorbidities."""

import numpy as np
import pandas as pd

from ckd_core.charts.experiments import importance_bars
from ckd_core.charts.hazard_ratios import HOW_TO_READ, forest_plot
from ckd_core.charts.theme import patient_count
from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.comorbidities import commonest_comorbidities
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE, ratio_text
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text
from ckd_core.reports.research.downloads import without_reasons
from ckd_core.reports.suppression import LEFT_OUT, SMALL, any_small, masked, small_in_any
from ckd_core.statistics.matching import standardised_difference
from ckd_core.statistics.significance import p_value_text
from ckd_core.studies.horizons import Horizon

_MOST_IMPORTANT = 15


def hazard_ratio_section(title: str, table: pd.DataFrame, exported: bool = False) -> Section:
    """For a table from `hazard_ratios`. An export has no counts, as a variable's levels would reveal each other's."""
    if exported:
        table = without_reasons(table)
    estimable = table.hazard_ratio.notna()
    if not estimable.any():
        reasons = [f"{note} ({count} of {len(table)})." for note, count in table.note.value_counts().items()]
        return Section(title, [Note(" ".join(["No variable has a hazard ratio.", *reasons]))])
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
    if exported:
        figure.update_traces(hovertext=None, hoverinfo="skip")
        rows = rows.drop(columns=["Patients", "Events"])
    else:
        caption += " Patients and events count those who have it."
    return Section(title, [Text(summary), Chart(figure, HOW_TO_READ), Table(rows, caption)])


def comorbidities_section(cohort: Cohort, codes: pd.DataFrame, horizon: Horizon, exported: bool = False) -> Section:
    """`codes` has the `place` in the cohort, `system` and `code` of each diagnosis known at baseline."""
    title = "Commonest comorbidities"
    if cohort.follow_up is None or codes.empty:
        return Section(title, [Note("Comparing comorbidities needs both outcomes and diagnosis codes.")])
    found = commonest_comorbidities(codes, cohort.follow_up, horizon.days)
    if exported and any_small(found.with_outcome, found.without_outcome):
        return Section(title, [Note(LEFT_OUT)])
    rows = pd.DataFrame({"Diagnosis": found.table.description, "Code": found.table.code})
    for side, size in (("with", found.with_outcome), ("without", found.without_outcome)):
        rows[f"{side.capitalize()} the outcome (n = {size:,})"] = [
            f"{count:,} ({count / size:.1%})" if size else "–" for count in found.table[f"{side}_outcome"]
        ]
    if exported:
        had, free = found.table.with_outcome, found.table.without_outcome
        hide = small_in_any(had, free, found.with_outcome - had, found.without_outcome - free)
        # Naming a diagnosis that only a few patients have would say more than their count.
        rows = masked(rows, hide, rows.columns[2:])[(had + free > SMALL).to_numpy()]
    caption = (
        f"The commonest of {found.distinct:,} diagnoses at baseline, in patients with and without {cohort.outcome} "
        f"{horizon.within}. Where both ICD versions occur, a disease is counted under its ICD-9 code."
    )
    parts: list[Part] = [Table(rows, caption)]
    if found.unknown and not exported:
        parts.append(Text(f"Left out, as their outcome is unknown: {patient_count(found.unknown)}."))
    return Section(title, parts)


def balance_section(before: Cohort, after: Cohort, horizon: Horizon, exported: bool = False) -> Section:
    rows, sizes = [], []
    for label, cohort in (("Before matching", before), ("After matching", after)):
        assert cohort.follow_up is not None
        case, age, male = cohort.follow_up.event_by(horizon.days), cohort.column("age"), cohort.column("male")
        sizes.append([np.sum(who & (male == sex)) for who in (case, ~case) for sex in (0, 1)])
        rows.append(
            {
                "": label,
                "Cases": f"{case.sum():,}",
                "Controls": f"{(~case).sum():,}",
                "Mean age, cases / controls": f"{np.nanmean(age[case]):.1f} / {np.nanmean(age[~case]):.1f}",
                "Difference in age": f"{standardised_difference(age, case):.3f}",
                "Men, cases / controls": f"{np.nanmean(male[case]):.1%} / {np.nanmean(male[~case]):.1%}",
                "Difference in sex": f"{standardised_difference(male, case):.3f}",
            }
        )
    table = pd.DataFrame(rows)
    if exported:
        hide = any_small(sizes[1])
        table = masked(table, [hide or any_small(sizes[0], np.subtract(sizes[0], sizes[1])), hide], table.columns[1:])
    caption = "Differences are standardised; under 0.1 either way counts as balanced."
    return Section(f"Balance of cases and controls, {horizon.label} ahead", (Table(table, caption),))


def importance_section(title: str, shares: pd.DataFrame, patients: dict[str, int]) -> Section:
    """`shares` has a row for each feature, and a column of its share of the gain for each group."""
    top = shares.iloc[np.argsort(-shares.max(axis=1).to_numpy(), kind="stable")[:_MOST_IMPORTANT]]
    subtitle = " and ".join(f"{count:,} {group.lower()}" for group, count in patients.items())
    how = "One LightGBM model for each sex. A longer bar did more to tell cases from the rest; it is no cause."
    table = top.map("{:.1%}".format).rename_axis("Feature").reset_index()
    return Section(title, (Chart(importance_bars(top, subtitle), how), Table(table, "The same, as figures")))

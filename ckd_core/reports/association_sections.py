"""What goes with the outcome: hazard ratios, and the commonest comorbidities."""

import pandas as pd

from ckd_core.charts.hazard_ratios import HOW_TO_READ, forest_plot
from ckd_core.charts.theme import patient_count
from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.comorbidities import commonest_comorbidities
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE, ratio_text
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text
from ckd_core.statistics.significance import p_value_text
from ckd_core.studies.horizons import Horizon


def hazard_ratio_section(title: str, table: pd.DataFrame) -> Section:
    """For a table from `hazard_ratios`."""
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
    caption = "Cause-specific Cox regression, per unit of each variable. Patients and events count those who have it."
    return Section(title, [Text(summary), Chart(forest_plot(table, title), HOW_TO_READ), Table(rows, caption)])


def comorbidities_section(cohort: Cohort, codes: pd.DataFrame, horizon: Horizon) -> Section:
    """`codes` has the `place` in the cohort, `system` and `code` of each diagnosis known at baseline."""
    title = "Commonest comorbidities"
    if cohort.follow_up is None or codes.empty:
        return Section(title, [Note("Comparing comorbidities needs both outcomes and diagnosis codes.")])
    found = commonest_comorbidities(codes, cohort.follow_up, horizon.days)
    rows = pd.DataFrame({"Diagnosis": found.table.description, "Code": found.table.code})
    for side, size in (("with", found.with_outcome), ("without", found.without_outcome)):
        rows[f"{side.capitalize()} the outcome (n = {size:,})"] = [
            f"{count:,} ({count / size:.1%})" if size else "–" for count in found.table[f"{side}_outcome"]
        ]
    caption = (
        f"The commonest of {found.distinct:,} diagnoses at baseline, in patients with and without {cohort.outcome} "
        f"{horizon.within}. Where both ICD versions occur, a disease is counted under its ICD-9 code."
    )
    parts: list[Part] = [Table(rows, caption)]
    if found.unknown:
        parts.append(Text(f"Left out, as their outcome is unknown: {patient_count(found.unknown)}."))
    return Section(title, parts)

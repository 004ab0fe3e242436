"""Each analysis of a model's risks, worded once for the pages and the reports."""

from collections.abc import Iterator

import pandas as pd

from ckd_core.charts.curves import curves_by_tier
from ckd_core.charts.errors import error_groups
from ckd_core.charts.lead_time import lead_time_distribution
from ckd_core.charts.ppv_score import share_at_or_above
from ckd_core.charts.subgroups import forest, roc
from ckd_core.evaluation.characteristics import HOW_TESTED, HOW_TO_READ, Screen, characteristics
from ckd_core.evaluation.errors import error_breakdown
from ckd_core.evaluation.strata import AGE, CHRONIC_DISEASE, NOT_RECORDED
from ckd_core.evaluation.subgroups import EVERYONE, by_subgroup
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text
from ckd_core.reports.models.accuracy import error_table, outcome_table, subgroup_table
from ckd_core.reports.models.evidence import Evidence as Evidence
from ckd_core.reports.population.tiers import ppv_tier_table, threshold_table, tier_table
from ckd_core.reports.wording import NO_CURVES, share
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.statistics.proportions import LEAST_EVENTS
from ckd_core.statistics.significance import Significance, p_value_text
from ckd_core.tiers import lead_time as timing
from ckd_core.tiers.policy import exact_percent
from ckd_core.tiers.ppv_score import ppv_mapping, ppv_tiers
from ckd_core.tiers.summary import TierCurves, by_cutoff, summarise
from ckd_core.tiers.usual_cutoffs import usual_cutoffs

_NOBODY = "No patient here has a risk, so there is nothing to show."
_NO_OUTCOMES = "This needs to know what became of each patient, and these patients have no recorded outcomes."


def subgroups(evidence: Evidence) -> Section:
    title, outcome, horizon = "Accuracy by subgroup", evidence.outcome, evidence.horizon
    if evidence.follow_up is None or _why_not(evidence):
        return Section(title, (Text(_why_not(evidence)),))
    results = by_subgroup(evidence.patients, evidence.risk, evidence.follow_up, horizon)
    parts: list[Part] = []
    if overall := results[0].auc:
        chosen = [
            each for each in results if each.family in (EVERYONE, AGE, CHRONIC_DISEASE) and each.label != NOT_RECORDED
        ]
        parts += [
            Text(
                f"For {evidence.question}, the AUC (c-statistic) is {overall.text(3)}: 0.5 is chance and 1 is perfect "
                "ranking. It is often lower within a subgroup, whose patients are more alike."
            ),
            Chart(
                forest(results, outcome, horizon),
                "Left: further right ranks patients better; the dotted line is everyone's AUC. "
                "Right: above 1, the model understates the subgroup's risk; below 1, it overstates it.",
            ),
            Chart(roc(chosen, outcome, horizon), "The nearer to the top left, the better. The diagonal is chance."),
        ]
    caption = (
        f"An AUC needs {LEAST_EVENTS} patients with the outcome and {LEAST_EVENTS} without; a ratio needs "
        f"{LEAST_EVENTS} outcomes, seen or expected. Both allow for loss to follow-up."
    )
    return Section(title, (*parts, Table(subgroup_table(results), caption)))


def tier_outcomes(evidence: Evidence) -> Section:
    title = "Outcomes by tier"
    if not len(evidence.risk):
        return Section(title, (Text(_NOBODY),))
    summary = summarise(evidence.basis, evidence.cutoffs)
    caption = f"Risks are of {evidence.question}."
    if overall := evidence.basis.overall:
        caption += f" The whole cohort's observed risk is {share(overall.risk)}."
    table = Table(tier_table(summary), caption)
    if evidence.follow_up is None:
        return Section(title, (table, Text("These patients have no recorded outcomes, so there are no curves.")))
    if summary.curves is None:
        return Section(title, (table, Text(NO_CURVES)))
    readings = {False: "with the outcome if nobody died first", True: "who had the outcome before death"}
    charts = (
        Chart(
            curves_by_tier(summary, evidence.outcome, competing),
            f"Each line is the share of a tier {reading}; the band is its 95% interval.",
        )
        for competing, reading in readings.items()
        if summary.curves.deaths_known or not competing
    )
    return Section(title, (table, *charts, *_tests_of_tiers(evidence, evidence.follow_up, summary.curves)))


def tests_of_tiers(evidence: Evidence) -> Section:
    curves, follow_up = summarise(evidence.basis, evidence.cutoffs).curves, evidence.follow_up
    parts = [Text(NO_CURVES)] if curves is None or follow_up is None else _tests_of_tiers(evidence, follow_up, curves)
    return Section("Do the tiers differ?", tuple(parts))


def accuracy_by_cutoff(evidence: Evidence) -> Section:
    title = "Accuracy by cutoff"
    if why := _why_not(evidence, estimating=True):
        return Section(title, (Text(why),))
    cutoffs = sorted({*usual_cutoffs(evidence.basis), *evidence.cutoffs.values})
    caption = (
        f"For {evidence.question}, allowing for loss to follow-up. Sensitivity is the share of cases flagged, and "
        "specificity the share of other patients not flagged. PPV is the share of flagged patients who were cases, "
        f"and NPV the share of the rest who were not. In use: {', '.join(map(exact_percent, evidence.cutoffs.values))}."
    )
    return Section(title, (Table(threshold_table(by_cutoff(evidence.basis, cutoffs)), caption),))


def tier_profiles(evidence: Evidence, screen: Screen = lambda cells, _: cells) -> Section:
    title = "Clinical profile of each tier"
    if not len(evidence.risk):
        return Section(title, (Text(_NOBODY),))
    tier = evidence.cutoffs.assign(evidence.risk)
    groups = {name: tier == number for number, name in enumerate(evidence.cutoffs.names)}
    table = characteristics(evidence.patients, groups, p_values=True, screen=screen)
    if table.empty:
        return Section(title, (Text("These data have no recognised clinical columns to describe the tiers by."),))
    return Section(title, (Table(table, f"{HOW_TO_READ} {HOW_TESTED} Tiers differ by design in what the model uses."),))


def errors(evidence: Evidence) -> Section:
    title, cutoffs, horizon = "False positives and false negatives", evidence.cutoffs, evidence.horizon
    if evidence.follow_up is None or _why_not(evidence):
        return Section(title, (Text(_why_not(evidence)),))
    found = error_breakdown(evidence.patients, evidence.risk, evidence.follow_up, horizon, cutoffs.values[-1])
    meaning = (
        f"A false positive was in the {cutoffs.names[-1]} tier ({cutoffs.ranges[-1]}) and did not have "
        f"{evidence.question}. A false negative had it, and was in a lower tier."
    )
    if found.false_positives_who_died:
        meaning += f" Of the {found.false_positives:,} false positives, {found.false_positives_who_died:,} died first."
    parts: list[Part] = [Text(meaning), Table(outcome_table(found))]
    if lost := found.lost_flagged + found.lost_not_flagged:
        parts.append(
            Note(
                f"Lost to follow-up before {horizon.label}, and so neither right nor wrong: {lost:,}. These are plain "
                "counts, so take sensitivity and PPV from the table by cutoff, which allows for the lost."
            )
        )
    if found.false_positive_groups or found.false_negative_groups:
        caption = (
            "Signs of kidney disease are an eGFR under 60, albuminuria (A2 or A3) or a recorded CKD stage. "
            "What is not recorded counts as absent."
        )
        parts.append(Chart(error_groups(found), "Each patient is counted once, in the first group that fits."))
        parts.append(Table(error_table(found), caption))
    elif found.false_positives or found.false_negatives:
        parts.append(Text("These data have no age, conditions or results by which to group the errors."))
    return Section(title, tuple(parts))


def lead_time(evidence: Evidence) -> Section:
    title, horizon, top = "Lead time", evidence.horizon, evidence.cutoffs.names[-1]
    if evidence.follow_up is None or _why_not(evidence):
        return Section(title, (Text(_why_not(evidence)),))
    if not evidence.follow_up.timed:
        return Section(title, (Text("These data record whether the outcome happened, not when: no lead time."),))
    lead = timing.lead_time(evidence.risk, evidence.follow_up, horizon, evidence.cutoffs)
    if lead is None:
        events = summarise(evidence.basis, evidence.cutoffs).tiers[-1].events or 0
        few = f"Outcomes in the {top} tier are too few to describe: {events} of the {LEAST_EVENTS} needed."
        short = f"Nobody in the {top} tier was followed for {horizon.label}. Choose a shorter horizon."
        return Section(title, (Text(few if events < LEAST_EVENTS else short),))
    finding = (
        f"Of the {lead.patients:,} patients in the {top} tier, {lead.events:,} were seen to have {evidence.question}. "
        f"It came a median of {lead.median_days:,.0f} days after the prediction (quartiles "
        f"{lead.quartile_days[0]:,.0f} to {lead.quartile_days[1]:,.0f})."
    )
    if lead.share_6_months_ahead is not None:
        finding += f" Of the outcomes, {share(lead.share_6_months_ahead)} were flagged 6 months or more ahead."
    reading = "Bars further right gave more warning. The figures allow for loss to follow-up."
    caution = (
        f"Lead time runs from the one date on which the risk was worked out, and cannot exceed {horizon.label}. "
        "It shows when outcomes came, and is no measure of accuracy."
    )
    return Section(
        title, (Text(finding), Chart(lead_time_distribution(lead, evidence.outcome), reading), Note(caution))
    )


def ppv_score(evidence: Evidence, learnt_on: Evidence | None = None) -> Section:
    """With `learnt_on`, the mapping comes from those patients and is put to the test on these, as in the paper."""
    title, source = "Tiers by share of cases", learnt_on or evidence
    why = _why_not(evidence) or _why_not(source, estimating=True)
    mapping = None if why else ppv_mapping(source.basis)
    if mapping is None:
        return Section(title, (Text(why),))
    tiers = ppv_tiers(evidence.basis, mapping)
    parts: list[Part] = [
        Text(
            "Hao and colleagues (2017) replace each risk with the share of patients at or above it who had the "
            f"outcome, here {evidence.question}, and cut that scale at 0.5% and 5%. The share describes a group that "
            "includes everyone at higher risk. It is not one patient's risk, which is usually lower."
        ),
        Chart(
            share_at_or_above(mapping, source.outcome, source.horizon),
            "A tier begins where the line first reaches a dotted cutoff. "
            f"The line ends where fewer than {LEAST_EVENTS} cases remain.",
        ),
        Table(ppv_tier_table(tiers), "Relative to cohort is the tier's observed risk over that of all these patients."),
        *(Text(f"The {tier.name} tier is empty: {tier.why_empty}.") for tier in tiers if tier.why_empty),
    ]
    if learnt_on is None:
        parts.append(Note("These same patients set where the tiers begin, so the table is no test of the cutoffs."))
    else:
        parts.append(Text("The chart, and where each tier begins, come from the cohort used to develop the model."))
    return Section(title, tuple(parts))


def _why_not(evidence: Evidence, estimating: bool = False) -> str:
    """Empty where there are outcomes to analyse and, if `estimating`, enough to give rates at the horizon."""
    if not len(evidence.risk):
        return _NOBODY
    if evidence.follow_up is None:
        return _NO_OUTCOMES
    if not estimating:
        return ""
    if evidence.basis.overall is None:
        return f"Nobody was followed for {evidence.horizon.label}. Choose a shorter horizon."
    events = int(evidence.follow_up.event_by(evidence.horizon.days).sum())
    return f"Outcomes are too few for this: {events} of the {LEAST_EVENTS} needed." * (events < LEAST_EVENTS)


def _tests_of_tiers(evidence: Evidence, follow_up: FollowUp, curves: TierCurves) -> Iterator[Part]:
    if sum(counts.patients > 0 for counts in curves.counts) < 2:
        yield Text("Every patient is in one tier, so there is nothing to compare.")
        return
    times = timing.times_by_tier(evidence.risk, follow_up, evidence.horizon, evidence.cutoffs)
    enough = sum(int(counts.events.sum()) for counts in curves.counts) >= LEAST_EVENTS
    tests: dict[str, Significance | None] = {
        "Log-rank": curves.log_rank if enough else None,
        "Kruskal-Wallis": times.test,
    }
    rows = pd.DataFrame(
        {
            "Test": name,
            "Chi-square": f"{test.statistic:,.1f}" if test else "–",
            "Degrees of freedom": str(test.degrees) if test else "–",
            "P value": p_value_text(test.p_value) if test else "too few",
        }
        for name, test in tests.items()
    )
    caption = (
        "The log-rank test compares the tiers' rates over all follow-up, with death and loss as censoring. The "
        f"Kruskal-Wallis test ranks {times.compared:,} patients by days to {evidence.question}, with all who did not "
        "have it tied in last place."
    )
    if times.lost:
        caption += (
            f" It cannot allow for censoring, and leaves out the {times.lost:,} lost earlier: prefer the log-rank."
        )
    yield Table(rows, caption)

"""What dividing patients by their risks does: each tier's outcomes, its patients, and whom a cutoff gets wrong."""

from collections.abc import Container, Iterator

import numpy as np
import pandas as pd

from ckd_core.charts.curves import coarse_curves, curves_by_tier, how_to_read
from ckd_core.charts.theme import tier_colours
from ckd_core.charts.tiers import error_groups, lead_time_distribution, share_at_or_above
from ckd_core.evaluation.characteristics import HOW_TESTED, HOW_TO_READ, characteristics
from ckd_core.evaluation.errors import ErrorBreakdown, error_breakdown
from ckd_core.reports.disclosure import HIDDEN, LEFT_OUT, NO_CHART, SMALL, any_small, starred
from ckd_core.reports.document import Chart, Note, Part, Table, Text
from ckd_core.reports.models.evidence import Evidence, analysis
from ckd_core.reports.wording import NO_CURVES, decimal, share
from ckd_core.statistics.arrays import BoolArray
from ckd_core.statistics.curves import Counts, Estimate, risk_at
from ckd_core.statistics.follow_up import Status
from ckd_core.statistics.significance import LEAST_EVENTS, p_value_text
from ckd_core.tiers import lead_time as timing
from ckd_core.tiers.goals import usual_cutoffs
from ckd_core.tiers.policy import exact_percent
from ckd_core.tiers.ppv_score import ppv_mapping, ppv_tiers
from ckd_core.tiers.summary import TierCurves, TierSummary, by_cutoff, summarise

_CURVE_POINTS = 10


def tier_table(summary: TierSummary, no_outcomes: Container[str] = (), no_size: Container[str] = ()) -> pd.DataFrame:
    """The tiers named have those figures hidden."""
    rows = []
    for tier in summary.tiers:
        size = {"Patients": f"{tier.patients:,}", "Mean predicted": share(tier.mean_risk)}
        row = {"Tier": tier.name, "Risk": tier.range} | starred(size, tier.name in no_size)
        if tier.events is not None:
            observed = tier.observed, tier.observed_low, tier.observed_high
            row |= starred(_outcome_cells(tier.events, tier.relative_risk, *observed), tier.name in no_outcomes)
        rows.append(row)
    return pd.DataFrame(rows)


@analysis("Outcomes by tier", needs_outcomes=False)
def tier_outcomes(evidence: Evidence) -> Iterator[Part]:
    summary, tiers = summarise(evidence.basis, evidence.cutoffs), _tiers(evidence)
    # The highest tier matters most, so a lower one protects it.
    no_outcomes = [name for name in reversed(tiers) if not evidence.gate.outcomes(tiers[name])]
    no_size = [name for name in no_outcomes if not evidence.gate.sizes(tiers[name])]
    caption = f"Risks are of {evidence.question}."
    if overall := evidence.basis.overall:
        caption += f" The whole cohort's observed risk is {share(overall.risk)}."
    yield Table(tier_table(summary, no_outcomes, no_size), caption)
    if summary.curves is None:
        yield Text(
            NO_CURVES if evidence.follow_up else "These patients have no recorded outcomes, so there are no curves."
        )
        return
    if evidence.exported:
        yield _coarse_chart(evidence, summary.curves, no_outcomes)
    else:
        yield Chart(curves_by_tier(summary, evidence.outcome), how_to_read(summary.curves.deaths_known))
    yield _tests(evidence, summary.curves)


@analysis("Accuracy by cutoff")
def accuracy_by_cutoff(evidence: Evidence) -> Iterator[Part]:
    if why := _why_no_rates(evidence):
        yield Text(why)
        return
    rows = []
    for each in by_cutoff(evidence.basis, sorted({*usual_cutoffs(evidence.basis), *evidence.cutoffs.values})):
        rates = {"Sensitivity": each.sensitivity, "Specificity": each.specificity, "PPV": each.ppv, "NPV": each.npv}
        cells = {"Patients flagged": f"{each.flagged:,}"} | {name: _rate(value) for name, value in rates.items()}
        hide = not evidence.gate.outcomes(evidence.risk >= each.cutoff)
        rows.append({"Flag at": f"{exact_percent(each.cutoff)} or more"} | starred(cells, hide))
    caption = (
        f"For {evidence.question}, allowing for loss to follow-up. Sensitivity is the share of cases flagged, and "
        "specificity the share of other patients not flagged. PPV is the share of flagged patients who were cases, "
        f"and NPV the share of the rest who were not. In use: {', '.join(map(exact_percent, evidence.cutoffs.values))}."
    )
    yield Table(pd.DataFrame(rows), caption)


@analysis("Clinical profile of each tier", needs_outcomes=False)
def tier_profiles(evidence: Evidence, p_values: bool = True, si: bool = False) -> Iterator[Part]:
    tiers, gate = _tiers(evidence), evidence.gate
    if not gate.sizes(*tiers.values()):
        yield Note(LEFT_OUT)
        return
    least = SMALL + 1 if evidence.exported else 1
    table = characteristics(evidence.patients, tiers, p_values, gate.sizes, least, si)
    if table.empty:
        yield Text("These data have no recognised clinical columns to describe the tiers by.")
    else:
        how = f"{HOW_TO_READ} {HOW_TESTED}" if p_values else HOW_TO_READ
        yield Table(table.fillna(HIDDEN), f"{how} The tiers are bound to differ in whatever the model uses.")


@analysis("False positives and false negatives")
def errors(evidence: Evidence) -> Iterator[Part]:
    cutoffs, horizon, follow_up, gate = evidence.cutoffs, evidence.horizon, evidence.outcomes, evidence.gate
    flagged, lost = evidence.risk >= cutoffs.values[-1], follow_up.lost_before(horizon.days)
    if not gate.outcomes(flagged, flagged & lost, lost):
        yield Note(LEFT_OUT)
        return
    found = error_breakdown(evidence.patients, evidence.risk, follow_up, horizon, cutoffs.values[-1])
    meaning = (
        f"A false positive was in the {cutoffs.names[-1]} tier ({cutoffs.ranges[-1]}) and did not have "
        f"{evidence.question}. A false negative had it, and was in a lower tier."
    )
    died = (follow_up.status == Status.DEATH) & (follow_up.days <= horizon.days)
    if found.false_positives_who_died and gate.sizes(flagged & died):
        meaning += f" Of the {found.false_positives:,} false positives, {found.false_positives_who_died:,} died first."
    yield Text(meaning)
    table = {
        "Patients": ["Flagged", "Not flagged"],
        "Had the outcome": [f"{found.true_positives:,}", f"{found.false_negatives:,}"],
        "Did not": [f"{found.false_positives:,}", f"{found.true_negatives:,}"],
    }
    if lost.any():
        table["Lost earlier"] = [f"{found.lost_flagged:,}", f"{found.lost_not_flagged:,}"]
    yield Table(pd.DataFrame(table))
    if lost.any():
        yield Note(
            f"Lost to follow-up before {horizon.label}, and so neither right nor wrong: {lost.sum():,}. These are "
            "plain counts, so take sensitivity and PPV from the table by cutoff, which allows for the lost."
        )
    if found.false_positive_groups or found.false_negative_groups:
        yield from _error_groups(evidence, found)
    elif found.false_positives or found.false_negatives:
        yield Text("These data have no age, conditions or results by which to group the errors.")


@analysis("Lead time")
def lead_time(evidence: Evidence) -> Iterator[Part]:
    horizon, follow_up, gate, top = evidence.horizon, evidence.outcomes, evidence.gate, evidence.cutoffs.names[-1]
    flagged = evidence.risk >= evidence.cutoffs.values[-1]
    if not follow_up.timed:
        yield Text("These data record whether the outcome happened, not when: no lead time.")
    elif not gate.outcomes(flagged):
        yield Note(LEFT_OUT)
    elif (events := np.sum(flagged & gate.had)) < LEAST_EVENTS:
        yield Text(f"Outcomes in the {top} tier are too few to describe: {events} of the {LEAST_EVENTS} needed.")
    elif (lead := timing.lead_time(evidence.risk, follow_up, horizon, evidence.cutoffs)) is None:
        yield Text(f"Nobody in the {top} tier was followed for {horizon.label}. Choose a shorter horizon.")
    else:
        finding = (
            f"Of the {lead.patients:,} patients in the {top} tier, {lead.events:,} were seen to have "
            f"{evidence.question}. It came a median of {lead.median_days:,.0f} days after the prediction (quartiles "
            f"{lead.quartile_days[0]:,.0f} to {lead.quartile_days[1]:,.0f})."
        )
        if lead.share_6_months_ahead is not None and not evidence.exported:
            finding += f" Of the outcomes, {share(lead.share_6_months_ahead)} were flagged 6 months or more ahead."
        yield Text(finding)
        how = "Bars further right gave more warning. The figures allow for loss to follow-up."
        yield Text(NO_CHART) if evidence.exported else Chart(lead_time_distribution(lead, evidence.outcome), how)
        yield Note(
            f"Lead time runs from the one date on which the risk was worked out, and cannot exceed {horizon.label}. "
            "It shows when outcomes came, and is no measure of accuracy."
        )


@analysis("Tiers by share of cases")
def ppv_score(evidence: Evidence, learnt_on: Evidence | None = None) -> Iterator[Part]:
    """With `learnt_on`, the mapping comes from those patients and is put to the test on these, as in the paper."""
    source = learnt_on or evidence
    why = _why_no_rates(source)
    if why or (mapping := ppv_mapping(source.basis)) is None:
        yield Text(why) if source.gate.outcomes(source.gate.everyone) else Note(LEFT_OUT)
        return
    yield Text(
        "Hao and colleagues (2017) replace each risk with the share of patients at or above it who had the "
        f"outcome, here {evidence.question}, and cut that scale at 0.5% and 5%. The share describes a group that "
        "includes everyone at higher risk. It is not one patient's risk, which is usually lower."
    )
    how = (
        "A tier begins where the line first reaches a dotted cutoff. "
        f"The line ends where fewer than {LEAST_EVENTS} cases remain."
    )
    yield (
        Text(NO_CHART) if evidence.exported else Chart(share_at_or_above(mapping, source.outcome, source.horizon), how)
    )
    tiers, rows = ppv_tiers(evidence.basis, mapping), []
    places = np.searchsorted(mapping.begins_at, evidence.risk, side="right")
    hidden = [place for place in reversed(range(len(tiers))) if not evidence.gate.outcomes(places == place)]
    for place, tier in enumerate(tiers):
        cells = {"Patients": f"{tier.patients:,}"}
        cells |= _outcome_cells(tier.events, tier.relative_risk, tier.observed, tier.observed_low, tier.observed_high)
        row = {
            "Tier": tier.name,
            "Share of cases at or above": tier.range,
            "Begins at a risk of": share(tier.begins_at),
        }
        rows.append(row | starred(cells, place in hidden))
    yield Table(pd.DataFrame(rows), "Relative to cohort is the tier's observed risk over that of all these patients.")
    yield from (Text(f"The {tier.name} tier is empty: {tier.why_empty}.") for tier in tiers if tier.why_empty)
    if learnt_on is None:
        yield Note("These same patients set where the tiers begin, so the table is no test of the cutoffs.")
    else:
        yield Text("The chart, and where each tier begins, come from the cohort used to develop the model.")


def _tiers(evidence: Evidence) -> dict[str, BoolArray]:
    tier = evidence.cutoffs.assign(evidence.risk)
    return {name: tier == number for number, name in enumerate(evidence.cutoffs.names)}


def _why_no_rates(evidence: Evidence) -> str:
    """Empty where there are enough outcomes to give rates at the horizon."""
    if evidence.basis.overall is None:
        return f"Nobody was followed for {evidence.horizon.label}. Choose a shorter horizon."
    events = evidence.gate.had.sum()
    return f"Outcomes are too few for this: {events} of the {LEAST_EVENTS} needed." if events < LEAST_EVENTS else ""


def _coarse_chart(evidence: Evidence, curves: TierCurves, hidden: Container[str]) -> Part:
    tiers, observed, if_none_died = _tiers(evidence), {}, {}
    for name, counts, curve in zip(tiers, curves.counts, curves.kaplan_meier, strict=True):
        if counts.patients and name not in hidden:
            observed[name] = _points(evidence, tiers[name], counts)
            # The gap between the two lines tells of the deaths, so those must not be few either.
            deaths = {day: counts.leaving[counts.days <= day, Status.DEATH].sum() for day in observed[name]}
            if_none_died[name] = {day: curve.at(day).risk for day, died in deaths.items() if not any_small(died)}
    if not observed:
        return Text(NO_CHART)
    colours = dict(zip(tiers, tier_colours(len(tiers)), strict=True))
    return Chart(
        coarse_curves(observed, if_none_died if curves.deaths_known else None, colours, evidence.outcome),
        f"{how_to_read(curves.deaths_known)} Points are far enough apart to hide single outcomes; bars are 95% "
        "intervals. Hidden tiers are not drawn.",
    )


def _points(evidence: Evidence, members: BoolArray, counts: Counts) -> dict[float, Estimate]:
    """A tier's risk on those of a few days, up to the horizon, on which it may be shown."""
    return {
        day: estimate
        for day in np.linspace(0, evidence.horizon.days, _CURVE_POINTS + 1)[1:].tolist()
        if (estimate := risk_at(counts, day)) and evidence.gate.sizes(members & evidence.outcomes.event_by(day))
    }


def _tests(evidence: Evidence, curves: TierCurves) -> Part:
    if sum(counts.patients > 0 for counts in curves.counts) < 2:
        return Text("Every patient is in one tier, so there is nothing to compare.")
    times = timing.times_by_tier(evidence.risk, evidence.outcomes, evidence.horizon, evidence.cutoffs)
    enough = sum(int(counts.events.sum()) for counts in curves.counts) >= LEAST_EVENTS
    tests = {"Log-rank": curves.log_rank if enough else None, "Kruskal-Wallis": times.test}
    rows = pd.DataFrame(
        {
            "Test": name,
            "Chi-square": f"{test.statistic:,.1f}" if test else "–",
            "Degrees of freedom": str(test.degrees) if test else "–",
            "P value": p_value_text(test.p_value) if test else "too few",
        }
        for name, test in tests.items()
    )
    ranked, lost = ("", "those") if evidence.exported else (f"{times.compared:,} ", f"the {times.lost:,}")
    caption = (
        "The log-rank test compares the tiers' rates over all follow-up, with death and loss as censoring. The "
        f"Kruskal-Wallis test ranks {ranked}patients by days to {evidence.question}, with all who did not "
        "have it tied in last place."
    )
    if times.lost:
        caption += f" It cannot allow for censoring, and leaves out {lost} lost earlier: prefer the log-rank."
    return Table(rows, caption)


def _error_groups(evidence: Evidence, found: ErrorBreakdown) -> Iterator[Part]:
    kinds = {"False positives": found.false_positive_groups, "False negatives": found.false_negative_groups}
    groups = {(kind, group.label): group for kind, groups in kinds.items() for group in groups}
    hidden = evidence.gate.refused({key: group.members for key, group in groups.items()})
    if not hidden:
        yield Chart(error_groups(found), "Each patient is counted once, in the first group that fits.")
    rows = pd.DataFrame(
        {"Error": kind, "Group": label}
        | starred({"Patients": f"{group.patients:,}", "Share": share(group.share)}, (kind, label) in hidden)
        for (kind, label), group in groups.items()
    )
    yield Table(
        rows,
        "Signs of kidney disease are an eGFR under 60, albuminuria (A2 or A3) or a recorded CKD stage. "
        "What is not recorded counts as absent.",
    )


def _outcome_cells(
    events: int, relative: float | None, risk: float | None = None, low: float | None = None, high: float | None = None
) -> dict[str, str]:
    return {
        "Events": f"{events:,}",
        "Observed (95% interval)": share(risk) if low is None else f"{share(risk)} ({share(low)} to {share(high)})",
        "Relative to cohort": "–" if relative is None else f"{decimal(relative, 2 if relative < 1 else 1)} ×",
    }


def _rate(value: float | None) -> str:
    if value is None:
        return "–"
    return ">99.9%" if 0.9995 <= value < 1 else "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"

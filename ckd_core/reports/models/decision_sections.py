"""Whether acting on a model's risks would do more good than simpler rules."""

from collections.abc import Mapping

import numpy as np

from ckd_core.charts.accuracy import decision_curves
from ckd_core.charts.theme import patient_count, sentence
from ckd_core.clinical.results import numbers
from ckd_core.evaluation.accuracy import why_unmeasurable
from ckd_core.reports.document import Chart, Note, Part, Section, Text
from ckd_core.reports.models.evidence import Evidence
from ckd_core.reports.models.performance_sections import safe_cuts
from ckd_core.reports.suppression import LEFT_OUT, any_small
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.flagging import Flagging

_MODEL = "This model"
_REFERRAL_EGFR = 30
_EGFR_RULE = f"eGFR under {_REFERRAL_EGFR}"
_THRESHOLDS = 100
_MEANING = (
    "Net benefit is the outcomes caught, less the false alarms, each counted at the odds of the risk at which you "
    "would act. To act at 10% is to accept 9 false alarms for one outcome caught."
)
_READING = "At the risk where you would act, the highest line is the best rule. Below zero, a rule does net harm."


def decision_section(
    evidence: Evidence, rivals: Mapping[str, FloatArray], by_egfr: bool, exported: bool = False
) -> Section:
    """A chart of everyone and, where a rival (NaN) or the eGFR rule cannot judge everyone, one of those it can."""
    title, follow_up, horizon = "Decision curves", evidence.follow_up, evidence.horizon
    assert follow_up is not None
    if why_not := why_unmeasurable(follow_up, horizon):
        return Section(title, (Text(f"There are no decision curves for these patients: {why_not}."),))
    rules, egfr = {_MODEL: evidence.risk, **rivals}, numbers(evidence.patients, "egfr")
    if by_egfr:
        # As risks of 0 and 1, the rule flags the same patients at every threshold.
        rules[_EGFR_RULE] = np.where(np.isnan(egfr), np.nan, egfr < _REFERRAL_EGFR)
    parts: list[Part] = [Text(_MEANING)]
    for label in list(rules):
        if why_not := why_unmeasurable(follow_up[~np.isnan(rules[label])], horizon):
            parts.append(Text(f"{label} is not drawn. The patients it can judge are {why_not}."))
            del rules[label]
    complete = {label: risk for label, risk in rules.items() if not np.isnan(risk).any()}
    parts.append(_chart(evidence, complete, np.ones(len(follow_up), dtype=bool), exported))
    shared = ~np.isnan(np.sum(list(rules.values()), axis=0))
    if not shared.all():
        lacking = " and ".join(label for label in rules if label not in complete)
        parts.append(Text(f"Not everyone can be judged by {lacking}. Below, every line is for those who can."))
        parts.append(_chart(evidence, rules, shared, exported))
    return Section(title, tuple(parts))


def _chart(evidence: Evidence, rules: Mapping[str, FloatArray], rows: BoolArray, exported: bool) -> Part:
    assert evidence.follow_up is not None
    follow_up, days = evidence.follow_up[rows], evidence.horizon.days
    if why_not := why_unmeasurable(follow_up, evidence.horizon):
        return Text(f"They are {why_not}.")
    risks = {label: risk[rows] for label, risk in rules.items()}
    flagging = {label: Flagging.of(risk, follow_up, days) for label, risk in risks.items()}
    overall = flagging[_MODEL].precision[-1]
    # Far enough to pass the overall risk, where treating all stops paying, and every cutoff in use.
    last = min(max(3 * overall, 1.5 * evidence.cutoffs.values[-1]), 0.95)
    thresholds = np.linspace(0, last, _THRESHOLDS + 1)[1:]
    if exported:
        had, others = follow_up.event_by(days), evidence.follow_up[~rows].event_by(days)
        thresholds = np.array(safe_cuts(list(risks.values()), had, thresholds, evidence.cutoffs.values))
        if len(thresholds) < 2 or any_small(others.sum(), (~others).sum()):
            return Note(LEFT_OUT)
    benefits = {label: each.net_benefit(thresholds) for label, each in flagging.items()}
    treat_all = overall - (1 - overall) * thresholds / (1 - thresholds)
    subtitle = f"{sentence(evidence.question)}; {patient_count(len(follow_up))}"
    return Chart(decision_curves(thresholds, benefits, treat_all, subtitle), _READING)

"""An assessment in words, for the page, the printed summary and FHIR."""

from collections.abc import Iterator
from datetime import date

import pandas as pd

from ckd_core.care.assessment import Assessment, Change, HorizonRisk
from ckd_core.care.findings import REFERRAL_CRITERIA
from ckd_core.care.flags import ReferralAdvice, Verdict
from ckd_core.care.plan import CareAction, CareState
from ckd_core.care.values import NO_EGFR_FOR_A_CHILD, acr_origin, acr_text, egfr_text, is_child
from ckd_core.charts.theme import sentence
from ckd_core.clinical.staging import KDIGO_RISK
from ckd_core.explain.patient import UnrecordedReason
from ckd_core.features.history import History
from ckd_core.reports.clinic import patients as words
from ckd_core.reports.clinic.referral import Referral, referral_html, risk_assessment
from ckd_core.reports.document import Section, Table, Text
from ckd_core.reports.wording import KFRE_IGNORES_DEATH, in_people
from ckd_core.tiers.policy import percent

MAY_APPLY = "May apply, but the data cannot say"
_OLD_DAYS = 365
_REASONS_PRINTED = 5
_SHIFTS_SHOWN = 6


def name_of(assessment: Assessment) -> str:
    name = assessment.facts.get("name")
    return name if isinstance(name, str) and name else f"Patient {assessment.facts['patient_id']}".strip()


def risk_lines(risk: HorizonRisk) -> list[str]:
    lines = [sentence(in_people(risk.risk))]
    if risk.relative is not None:
        times = f"{risk.relative:.0f}" if risk.relative >= 9.95 else f"{risk.relative:.2g}"
        lines[0] += f"; {times if risk.relative >= 0.01 else 'under 0.01'} times this cohort's average"
    if (low := percent(risk.range.low)) != (high := percent(risk.range.high)):
        lines.append(f"Could be {low} to {high} ({risk.range.meaning})")
    return lines + ([f"Risk of dying first: {percent(risk.death)}"] if risk.death is not None else [])


def referral_line(advice: ReferralAdvice) -> str:
    """What lies behind the verdict."""
    if advice.criteria:
        return f"Meets: {advice.criteria}"
    if advice.verdict is Verdict.UNKNOWN:
        return "A result or the risk is missing, so a criterion could not be checked"
    return f"Checked: {'; '.join(REFERRAL_CRITERIA.values())}"


def change_section(change: Change, risk_now: float) -> Section:
    if pd.isna(change.risk):
        said = "This patient was not scored then."
    elif percent(change.risk) == percent(risk_now):
        said = "The risk has not changed."
    else:
        said = f"The risk went from {percent(change.risk)} to {percent(risk_now)}."
    shifts = pd.DataFrame(
        {"Then": each.before, "Now": each.after, "Effect": "Raises the risk" if each.effect > 0 else "Lowers the risk"}
        for each in change.shifts[:_SHIFTS_SHOWN]
    )
    title = f"Since {change.since:%d %b %Y}" if change.since else "Since the last extract"
    return Section(title, [Text(said), Table(shifts)] if change.shifts else [Text(said)])


def stage_line(assessment: Assessment) -> str:
    facts = assessment.facts
    grade = KDIGO_RISK.get((facts["g"], facts["a"]))
    return (words.kdigo_text(facts) or "No category") + (f", {grade} risk" if grade else "")


def data_notes(assessment: Assessment) -> list[str]:
    """Each kidney test's value and age, and what is missing or estimated."""
    facts, notes = assessment.facts, []
    computed = "computed from creatinine" if str(facts.get("egfr_source")) == "creatinine" else ""
    tests = (
        ("eGFR", "egfr", egfr_text(facts), computed),
        ("ACR", "acr", acr_text(facts, both_units=True), acr_origin(facts)),
    )
    for label, short, text, origin in tests:
        if not text and short == "egfr" and is_child(facts):
            notes.append(NO_EGFR_FOR_A_CHILD)
            continue
        if not text:
            notes.append(f"No {label} in the past two years" if "person" in facts else f"No {label}")
            continue
        parts = [f"{label} {text}", origin]
        if assessment.risks and pd.notna(facts.get(f"{short}_typed")):
            parts.append("taken as that limit")
        if pd.notna(taken := facts.get(f"{short}_date")):
            days = (assessment.on - pd.Timestamp(taken).date()).days if assessment.on else 0
            age = " (over a year old)" if days > _OLD_DAYS else f" ({days // 30} months old)" if days >= 60 else ""
            parts.append(f"{pd.Timestamp(taken):%d %b %Y}{age}")
        elif facts.get("patient_id"):
            parts.append("date not given")
        notes.append(", ".join(filter(None, parts)))
    reasons = assessment.explanation.contributions if assessment.explanation else ()
    unrecorded = [each for each in reasons if isinstance(each, UnrecordedReason)]
    if missing := [each.label for each in unrecorded if each.feature not in ("egfr", "acr_mg_g")]:
        more = f", and {len(missing) - 4} more" if len(missing) > 4 else ""
        notes.append(f"Scored without: {', '.join(missing[:4])}{more}")
    return notes


def action_words(action: CareAction) -> tuple[str, str]:
    """What to do, and then the patient's values. Advice to start something is never given against a caution."""
    values = action.values and f"{action.values.rstrip('.')}."
    if action.state in (CareState.CONTRAINDICATED, CareState.IN_PLACE):
        return " ".join(action.cautions), values
    return action.advice, " ".join([values, *action.cautions]).strip()


def summary_html(assessment: Assessment, history: History | None, note: str = "") -> str:
    risks = [
        f"{sentence(assessment.outcome)} {each.horizon.within}: {each.cutoffs.percent(each.risk)}, "
        f"{each.cutoffs.names[each.tier]} tier. {'. '.join(risk_lines(each))}."
        for each in sorted(assessment.headline_risks, key=lambda each: each.horizon != assessment.horizon)
    ] or [f"Not scored, which does not mean low risk. {assessment.not_scored}."]
    if assessment.equation_risks:
        both = "; ".join(f"{percent(risk)} {horizon.within}" for horizon, risk in assessment.equation_risks)
        risks.append(f"{assessment.equation}: {both}.")
    policy = f", {assessment.risks[-1].policy}" if assessment.risks else ""
    kfre = assessment.is_equation or assessment.equation_risks
    reasons = assessment.explanation.contributions[:_REASONS_PRINTED] if assessment.explanation else ()
    referral = Referral(
        name=name_of(assessment),
        identity=words.identity(assessment.facts),
        as_of=assessment.on,
        synthetic=assessment.synthetic,
        risks=tuple(risks),
        provenance=f"{assessment.model}{policy}." + (f" {KFRE_IGNORES_DEATH}" if kfre else ""),
        stage=stage_line(assessment),
        data_notes=tuple(data_notes(assessment)),
        reasons=tuple((reason.text, reason.contribution) for reason in reasons),
        actions=tuple(_printed_actions(assessment.actions)),
        history=history,
        note=note,
    )
    return referral_html(referral)


def _printed_actions(actions: tuple[CareAction, ...]) -> Iterator[tuple[str, str, str]]:
    """A rule that could not be checked is only named: on paper its advice would read as if it applied."""
    for action in actions:
        if action.pressing:
            title = action.title if action.state is CareState.CONSIDER else f"{action.title} ({action.state.value})"
            yield title, " ".join(action_words(action)), action.source
    if unknown := [action.title for action in actions if action.state is CareState.UNKNOWN]:
        yield MAY_APPLY, "; ".join(unknown) + ".", ""


def fhir_json(assessment: Assessment) -> bytes:
    reasons = assessment.explanation.contributions[:_REASONS_PRINTED] if assessment.explanation else ()
    return risk_assessment(
        patient_id=assessment.facts["patient_id"],
        outcome=assessment.outcome,
        risks={each.horizon: each.risk for each in assessment.risks},
        tiers={each.horizon: f"{each.cutoffs.names[each.tier]} ({each.policy})" for each in assessment.risks},
        method=assessment.model,
        rationale="; ".join(
            f"{each.text} ({'raises' if each.contribution > 0 else 'lowers'} the risk)" for each in reasons
        ),
        on=assessment.on or date.today(),
        relative_risks={each.horizon: each.relative for each in assessment.risks if each.relative is not None},
        synthetic=assessment.synthetic,
    )

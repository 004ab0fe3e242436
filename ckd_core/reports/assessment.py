"""An assessment in words, for the page, the printed summary and FHIR."""

from datetime import date

import pandas as pd

from ckd_core.care.assessment import Assessment, HorizonRisk
from ckd_core.care.plan import Action, State
from ckd_core.charts.theme import sentence
from ckd_core.clinical.staging import KDIGO_RISK
from ckd_core.features.history import History
from ckd_core.reports import patients as words
from ckd_core.reports.fhir import risk_assessment
from ckd_core.reports.referral import Referral, referral_html
from ckd_core.reports.wording import KFRE_IGNORES_DEATH, in_people
from ckd_core.tiers.policy import percent

_ESTIMATES = {
    "creatinine": "computed from creatinine",
    "pcr": "estimated from PCR",
    "dipstick": "estimated from a dipstick",
}
_OLD_DAYS = 365
_REASONS_PRINTED = 5


def name_of(assessment: Assessment) -> str:
    name = assessment.facts.get("name")
    return name if isinstance(name, str) and name else f"Patient {assessment.facts['patient_id']}".strip()


def risk_lines(risk: HorizonRisk) -> list[str]:
    lines = [
        sentence(in_people(risk.risk)),
        f"{percent(risk.range.low)} to {percent(risk.range.high)} ({risk.range.meaning})",
    ]
    if risk.relative is not None:
        times = f"{risk.relative:.0f}" if risk.relative >= 9.95 else f"{risk.relative:.2g}"
        lines[1] += f"; {times if risk.relative >= 0.01 else 'under 0.01'} times the average here"
    return lines + ([f"Risk of dying first: {percent(risk.death)}"] if risk.death is not None else [])


def stage_line(assessment: Assessment) -> str:
    facts = assessment.facts
    grade = KDIGO_RISK.get((facts["g"], facts["a"]))
    return (words.kdigo_text(facts) or "No category") + (f", {grade} risk" if grade else "")


def data_notes(assessment: Assessment) -> list[str]:
    """Each kidney test's value and age, and what is missing or estimated."""
    facts, notes = assessment.facts, []
    for label, short, text in (("eGFR", "egfr", words.egfr_text(facts)), ("ACR", "acr", words.acr_with_units(facts))):
        if not text:
            notes.append(f"No {label}" + " in the past two years" * ("person" in facts))
            continue
        parts = [f"{label} {text}", _ESTIMATES.get(facts.get(f"{short}_source"))]
        if pd.notna(taken := facts.get(f"{short}_date")):
            days = (assessment.on - pd.Timestamp(taken).date()).days if assessment.on else 0
            parts.append(f"{pd.Timestamp(taken):%d %b %Y}" + f" ({days // 30} months old)" * (days >= 60))
            parts.append("over a year old" * (days > _OLD_DAYS))
        elif facts.get("patient_id"):
            parts.append("date not given")
        notes.append(", ".join(filter(None, parts)))
    reasons = assessment.explanation.contributions if assessment.explanation else ()
    if missing := [
        r.label for r in reasons if r.text.endswith("not recorded") and r.feature not in ("egfr", "acr_mg_g")
    ]:
        notes.append(
            f"The model lacks: {', '.join(missing[:4])}" + f", and {len(missing) - 4} more" * (len(missing) > 4)
        )
    return notes


def action_words(action: Action) -> tuple[str, str]:
    """What to do, and then the patient's values. Advice to start something is never given against a caution."""
    values = action.values and f"{action.values.rstrip('.')}."
    if action.state in (State.CONTRAINDICATED, State.IN_PLACE):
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
        provenance=f"{assessment.model}{policy}." + f" {KFRE_IGNORES_DEATH}" * bool(kfre),
        stage=stage_line(assessment),
        data_notes=tuple(data_notes(assessment)),
        reasons=tuple((reason.text, reason.contribution) for reason in reasons),
        actions=tuple(
            (f"{action.title} ({action.state.value})", " ".join(action_words(action)), action.source)
            for action in assessment.actions
            if action.state is not State.IN_PLACE
        ),
        history=history,
        note=note,
    )
    return referral_html(referral)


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

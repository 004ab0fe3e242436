"""An assessment in words, for the page, the printed summary and FHIR."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.care.actions import CareAction
from ckd_core.care.assessment import Assessment, Change, HorizonRisk, ModelRisks, OutcomeRisk, PossibleRisks
from ckd_core.care.findings import Findings
from ckd_core.care.rules import RESULTS
from ckd_core.care.values import ESTIMATED_FROM, day_text, described
from ckd_core.charts.theme import sentence
from ckd_core.clinical.ckdpc import DECLINE
from ckd_core.clinical.egfr import equations_of
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.clinical.staging import KDIGO_RISK
from ckd_core.errors import Refused
from ckd_core.explain.patient import UnrecordedReason
from ckd_core.features.history import History
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.clinic import patients as words
from ckd_core.reports.clinic.summary import OutcomeEstimate, PrintedSummary, risk_assessment, summary_page
from ckd_core.reports.clinic.worklist import ALREADY_CKD, plain_reason, range_text
from ckd_core.reports.document import Section, Table, Text
from ckd_core.reports.wording import KFRE_IGNORES_DEATH, in_people
from ckd_core.tiers.policy import percent

_REASONS_PRINTED = 5
_SHIFTS_SHOWN = 6
STATUSES = {
    "On dialysis": "dialysis and unless dialysis_uncoded",
    "Probably on dialysis": "dialysis_uncoded",
    "Kidney transplant": "transplant",
    "Dialysis or transplant": "on_krt and unless dialysis and unless transplant",
    "Pregnant": "pregnant",
    "Palliative care": "palliative",
    "Frailty or dementia": "frail_or_demented",
    "Under a kidney team": "followed",
    "No longer seen by the kidney team": "nephrology_days < 100000 and not followed",
    "No longer enrolled": "left",
    "Lost to follow-up": "any_sign_of_ckd and egfr_tested_days > 730 and unless missing egfr",
}
_NO_STAGE = {
    "No stage: on dialysis": "dialysis",
    "No stage while results are unstable": "unstable",
    "No stage: the adult equations do not hold for a child": "child",
}
_NO_RISK = {
    "Unstable results": "Unstable results: a risk holds only once they are steady. This does not mean low risk.",
    "Needs an ACR": "Needs an ACR: order a urine test to get a risk. This does not mean low risk.",
    "Dialysis or transplant": "Dialysis or transplant: these risks are for patients who have had neither.",
    "No CKD on record": "No CKD on record, and this risk is for patients who have it.",
}


def name_of(assessment: Assessment) -> str:
    name = assessment.facts.get("name")
    return name if isinstance(name, str) and name else f"Patient {assessment.facts['patient_id']}".strip()


def statuses(assessment: Assessment) -> list[str]:
    return [status for status, condition in STATUSES.items() if assessment.holds(condition)]


def tier_text(assessment: Assessment, risk: HorizonRisk) -> str:
    """Empty where a missing input could change the tier, and for the lowest where it would reassure wrongly."""
    named = len(risk.tiers) == 1 and (risk.tier or assessment.may_reassure)
    return f"{risk.cutoffs.names[risk.tier]} tier" if named else ""


def risk_headline(assessment: Assessment, outcome: str, risk: HorizonRisk) -> str:
    figure = ", ".join(filter(None, [risk.cutoffs.percent(risk.risk), tier_text(assessment, risk)]))
    return f"{sentence(outcome)} {risk.horizon.within}: {figure}"


def range_headline(outcome: str, ranged: PossibleRisks) -> str:
    """A range has no tier."""
    return f"{sentence(outcome)} {ranged.horizon.within}: {range_text(ranged.low, ranged.high, ranged.cutoffs)}"


def narrowing_line(ranged: PossibleRisks) -> str:
    return f"{sentence(ranged.test)} would narrow this most."


def understated_line(assessment: Assessment, risk: OutcomeRisk) -> str:
    """A fall or kidney failure within three years cannot be less likely than kidney failure within two."""
    if risk.outcome != DECLINE.outcome or assessment.holds("missing kfre_2y"):
        return ""
    most = risk.scored.chosen.risk if risk.scored else risk.ranged.high if risk.ranged else 1
    failure = assessment.facts["kfre_2y"]
    if failure <= most or percent(failure) == percent(most):
        return ""
    return f"This may be too low: KFRE gives {percent(failure)} for kidney failure alone within 2 years."


def range_basis(ranged: PossibleRisks) -> str:
    return f"By {ranged.model}. It is a range because the record lacks {ranged.missing}."


def no_risk_line(assessment: Assessment) -> str:
    """For a patient who has no risk of any outcome."""
    reason = str(assessment.not_scored)
    said = _NO_RISK.get(reason, f"{plain_reason(reason)}. This does not mean low risk.")
    others = [each for each in assessment.risks if each.why_none != reason]
    return f"{said} {_not_given(assessment, others)}".strip()


def not_given_line(assessment: Assessment) -> str:
    """For a patient who has some risks: the outcomes that have none, and why."""
    return _not_given(assessment, [each for each in assessment.risks if not each.is_given])


def _not_given(assessment: Assessment, risks: Sequence[OutcomeRisk]) -> str:
    """A threshold that the eGFR has passed goes without saying, and so does new CKD in a patient who has it."""
    risks = [each for each in risks if each.why_none != ALREADY_CKD]
    ahead = (each for each in risks if not (each.falls_under and assessment.holds(f"egfr < {each.falls_under}")))
    said = "; ".join(f"{each.outcome} ({_mid_sentence(plain_reason(str(each.why_none)))})" for each in ahead)
    return f"Not estimated: {said}." if said else ""


def _mid_sentence(text: str) -> str:
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]


def range_reasons(ranged: PossibleRisks) -> list[str]:
    """The largest of those that raise it, and of those that lower it."""
    lines = []
    for verb, sign in (("Raised", 1), ("Lowered", -1)):
        if found := [each.text for each in ranged.reasons[:_REASONS_PRINTED] if each.contribution * sign > 0]:
            lines.append(f"{verb} most by: {'; '.join(found)}.")
    return lines


def no_action_line(assessment: Assessment) -> str:
    said, held = "No action is open, so far as these data show.", assessment.plan.held
    reasons = dict.fromkeys(reason for action in held for reason in action.held_by)
    return f"{said} Some are not advised, given {'; '.join(reasons)}." if held else said


def _could_be(possible: PossibleRisks) -> str:
    return (
        f"With no {possible.missing} on record, it could be {range_text(possible.low, possible.high, possible.cutoffs)}"
    )


def risk_lines(risk: HorizonRisk) -> list[str]:
    lines = [sentence(in_people(risk.risk))]
    if risk.possible:
        lines.append(_could_be(risk.possible))
    if risk.range and (low := percent(risk.range.low)) != (high := percent(risk.range.high)):
        lines.append(f"Could be {low} to {high} ({risk.range.meaning})")
    return lines + ([f"Risk of dying first: {percent(risk.death)}"] if risk.death is not None else [])


def kfre_beside(assessment: Assessment) -> str:
    """The site's KFRE, on which guidelines refer, unless that is the model shown or gives no number."""
    region, failure = assessment.patient.region, _kidney_failure(assessment)
    if region is None or assessment.holds("missing kfre_5y"):
        return ""
    label, facts = EQUATIONS[f"kfre-4-{region}"].label, assessment.facts
    if failure and failure.scored and failure.scored.model == label:
        return ""
    return f"{label}: {percent(facts['kfre_5y'])} within 5 years, {percent(facts['kfre_2y'])} within 2."


def _kidney_failure(assessment: Assessment) -> OutcomeRisk | None:
    return next((each for each in assessment.risks if each.outcome == KIDNEY_FAILURE), None)


def death_note(assessment: Assessment) -> str:
    """Wherever a figure is KFRE's."""
    failure = _kidney_failure(assessment)
    by_kfre = failure and (failure.scored.is_equation if failure.scored else failure.ranged or kfre_beside(assessment))
    return KFRE_IGNORES_DEATH if by_kfre else ""


def change_section(change: Change, now: HorizonRisk) -> Section:
    was, is_now = now.cutoffs.percent(change.risk), now.cutoffs.percent(now.risk)
    if pd.isna(change.risk):
        said = "The risk was not estimated then."
    elif was == is_now:
        said = "The risk has not changed."
    else:
        said = f"The risk went from {was} to {is_now}."
    shifts = pd.DataFrame(
        {"Then": each.before, "Now": each.after, "Effect": "Raises the risk" if each.effect > 0 else "Lowers the risk"}
        for each in change.shifts[:_SHIFTS_SHOWN]
    )
    title = f"Since {day_text(change.since)}" if change.since else "Since the last extract"
    return Section(title, [Text(said), Table(shifts)] if change.shifts else [Text(said)])


def stage_texts(patients: Findings) -> list[str]:
    """Each patient's KDIGO categories and whether they are confirmed, or why there are none."""
    why_not = np.select([patients.holds(each) for each in _NO_STAGE.values()], list(_NO_STAGE), "")
    confirmed = np.where(patients.holds("ckd_confirmed"), ", confirmed", ", not confirmed by a repeat")
    ends = np.where(patients.holds("abnormal"), confirmed, "")
    stages = (" ".join(filter(pd.notna, pair)) for pair in zip(patients.facts["g"], patients.facts["a"], strict=True))
    return [
        str(why or (stage + end if stage else "No stage"))
        for why, stage, end in zip(why_not, stages, ends, strict=True)
    ]


def stage_line(assessment: Assessment) -> str:
    """With KDIGO's grade of risk, whose "low" is said only where nothing belies it."""
    facts, stage = assessment.facts, stage_texts(assessment.patient)[0]
    if assessment.holds("no_stage"):
        return stage
    grade = KDIGO_RISK.get((facts["g"], facts["a"]))
    unsaid = grade == "low" and (not assessment.may_reassure or assessment.holds("egfr_days > 730", "acr_days > 730"))
    return stage if grade is None or unsaid else f"{stage}; {grade} risk by KDIGO"


def result_remarks(name: str, patients: Findings) -> list[str]:
    """For each patient's newest result: how it was worked out, and whether it was taken in hospital or long ago."""
    equations = equations_of(patients.region)
    by = {"creatinine": equations.creatinine, "cystatin": equations.cystatin, "combined": equations.combined}
    origins = {
        "egfr": {source: f"by {equation.label}" for source, equation in by.items()},
        "acr": {source: f"estimated from {words}" for source, words in ESTIMATED_FROM.items()},
    }
    remarks = {words: patients.is_text(f"{name}_source", source) for source, words in origins.get(name, {}).items()}
    remarks["in hospital"] = patients.holds("egfr_inpatient") & (name == "egfr")
    remarks["over a year old"] = patients.holds(f"{name}_days > 365")
    return [", ".join(words for words, holds in remarks.items() if holds[at]) for at in range(len(patients))]


def data_notes(assessment: Assessment) -> list[str]:
    """The newest of each result, the slope, and what the risk rests on where that differs."""
    patient = assessment.patient
    notes = []
    for name in RESULTS:
        if pd.notna(patient.value(name)[0]) and name != "diastolic_bp":
            text = described("blood_pressure" if name == "systolic_bp" else name, patient).iloc[0]
            said = [text if name == "egfr" else sentence(text), result_remarks(name, patient)[0]]
            notes.append(", ".join(filter(None, said)))
        elif name in ("egfr", "acr"):
            notes.append(f"No {RESULTS[name].label}")
    if (slope := described("slope", patient).iloc[0]) and not assessment.holds("no_stage"):
        notes.append(f"eGFR change over three years (95% interval): {slope}")
    for scored in assessment.explained:
        if pd.notna(scored.inputs.get("egfr_typed")) or pd.notna(scored.inputs.get("acr_typed")):
            notes.append("The risk takes a result such as <3 to be 3")
        if assumed := _assumed(scored):
            notes.append(f"For {scored.outcome}: {_mid_sentence(assumed)}")
        unrecorded = [each for each in scored.explanation.contributions if isinstance(each, UnrecordedReason)]
        if missing := [each.label for each in unrecorded if each.feature not in ("egfr", "acr_mg_g")]:
            more = f", and {len(missing) - 4} more" if len(missing) > 4 else ""
            notes.append(f"The risk is estimated without: {', '.join(missing[:4])}{more}")
    return list(dict.fromkeys(notes))


def _assumed(scored: ModelRisks) -> str | None:
    equation = scored.predictions.model.equation
    assumed = equation.assumed(scored.predictions.cohort.patients) if equation else None
    return None if assumed is None else assumed.iloc[0]


def basis_line(assessment: Assessment, scored: ModelRisks) -> str:
    """What goes under the figure: how far a missing input could move it, or else what it means."""
    if possible := scored.chosen.possible:
        return f"{_could_be(possible)}."
    if assessment.is_urgent and not scored.chosen.tier:
        return "This figure does not allow for the urgent problem."
    return f"{risk_lines(scored.chosen)[0]}."


def provenance(assessment: Assessment, scored: ModelRisks) -> str:
    """Which model gave the risk, and from which eGFR if that is not the one shown."""
    said, egfr = f"{scored.model}, {scored.chosen.policy}.", scored.inputs.get("egfr")
    if scored.inputs.get("egfr_source") == "cystatin":
        return f"{said} There is no creatinine, so it uses the eGFR from cystatin C."
    if pd.notna(egfr) and not abs(egfr - assessment.facts["egfr"]) < 0.5:
        return f"{said} It uses eGFR {egfr:.0f}: the latest outpatient result, by the model's own formula."
    return said


def action_words(action: CareAction) -> str:
    """What goes with the action's text. Advice to do something is never given beside the reason not to."""
    if action.held_by:
        return f"Not advised, given {'; '.join(action.held_by)}."
    cautions = f"Bear in mind: {'; '.join(action.cautions)}." if action.cautions else ""
    return f"{action.rule.advice} {cautions}".strip()


def unchecked_line(assessment: Assessment) -> str:
    return f"Not checked: {'; '.join(assessment.plan.unchecked)}." if assessment.plan.unchecked else ""


def summary_html(assessment: Assessment, history: History | None) -> str:
    explained, risks = assessment.explained, []
    reasons = explained[0].explanation.contributions[:_REASONS_PRINTED] if explained else ()
    for each in assessment.risks:
        doubt = understated_line(assessment, each)
        if scored := each.scored:
            chosen, *other = scored.headline
            more = [*risk_lines(chosen), *(risk_headline(assessment, each.outcome, one) for one in other)]
            basis = f"{'. '.join(more)}. {provenance(assessment, scored)}"
            risks.append((risk_headline(assessment, each.outcome, chosen), f"{doubt} {basis}".strip()))
        elif ranged := each.ranged:
            more = [narrowing_line(ranged), range_basis(ranged), *([] if explained else range_reasons(ranged))]
            risks.append((range_headline(each.outcome, ranged), " ".join([doubt, *more]).strip()))
    notes = [not_given_line(assessment) if risks else "", kfre_beside(assessment), death_note(assessment)]
    summary = PrintedSummary(
        name=name_of(assessment),
        identity=" · ".join([words.identity(assessment.facts), *statuses(assessment)]),
        as_of=assessment.on,
        synthetic=assessment.synthetic,
        risks=tuple(risks or [(f"The risk is not estimated. {no_risk_line(assessment)}", "")]),
        provenance=" ".join(filter(None, notes)),
        stage=stage_line(assessment),
        data_notes=(
            *data_notes(assessment),
            *([f"Taking: {'; '.join(history.taking)}"] if history and history.taking else ()),
        ),
        reasons=tuple((reason.text, reason.contribution) for reason in reasons),
        reasons_for=explained[0].outcome if explained else "",
        actions=tuple(
            (each.rule.urgency.word.capitalize(), each.text, action_words(each), each.rule.source)
            for each in assessment.plan.open
        ),
        unchecked=unchecked_line(assessment),
        history=history,
    )
    return summary_page(summary)


def fhir_json(assessment: Assessment) -> bytes:
    """The outcomes that have a number."""
    estimates = [_estimate(assessment, each.scored) for each in assessment.risks if each.scored]
    if not estimates:
        raise Refused("This patient was not scored, so there is no risk to export.")
    patient_id = assessment.facts["patient_id"]
    return risk_assessment(patient_id, estimates, assessment.on or date.today(), assessment.synthetic)


def _estimate(assessment: Assessment, scored: ModelRisks) -> OutcomeEstimate:
    named = [each for each in scored.risks if tier_text(assessment, each)]
    return OutcomeEstimate(
        outcome=scored.outcome,
        risks={each.horizon: each.risk for each in scored.risks},
        tiers={each.horizon: f"{each.cutoffs.names[each.tier]} ({each.policy})" for each in named},
        method=scored.model,
        rationale="; ".join(
            f"{each.text} ({'raises' if each.contribution > 0 else 'lowers'} the risk)"
            for each in scored.explanation.contributions[:_REASONS_PRINTED]
        ),
    )

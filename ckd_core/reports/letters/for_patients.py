"""What a letter to the patient says between its opening and its closing, in plain language."""

import math
from collections.abc import Iterator

from ckd_core.care.rules import ACR_TEST, ActionKind, CareRule, Urgency
from ckd_core.reports.letters.layout import LetterPart, LetterStyle, Passage
from ckd_core.reports.letters.subjects import LetterRisk, LetterSubject

_STEPS = {
    ActionKind.ASSESS: "Book an appointment with us to go over your results.",
    ActionKind.REFER: "Talk with us about seeing a kidney specialist.",
    ActionKind.PLAN: "Talk with your doctor or kidney team about your choices if your kidneys get weaker.",
    ActionKind.DRUG: "Ask us to check your medicines. One or more may need to change.",
    ActionKind.TREAT: "Ask us about treatment that can protect your kidneys and your heart.",
    ActionKind.TEST: "Book a blood test.",
    ActionKind.CODE: "Book an appointment with us to go over your results.",
}
_REFERRED = "We are referring you to a kidney specialist. Tell us if you do not hear from them."
_FALLING = {"rapid_decline", "accelerated"}
# Under it, NICE NG203 (1.5.5) does not refer for the risk alone.
LOW_RISK = 0.05
_URINE_TEST = "Give a urine sample, to check for protein."
_MEANINGS = {
    "egfr": ("Blood test (eGFR)", "This shows how well your kidneys clean your blood. A higher number is better."),
    "acr": ("Urine test (ACR)", "This shows how much protein leaks into your urine. A lower number is better."),
}
_IF_UNWELL = (
    "Get medical help the same day if you pass much less urine than usual, cannot keep fluids down, are short of "
    "breath, or have new swelling or confusion."
)


def patients_warning(patient: LetterSubject) -> Iterator[Passage]:
    """Nobody who needs care today is written to."""
    if patient.urgency >= Urgency.SOON:
        lead = "Please telephone us as soon as you get this letter."
        yield Passage("Something in your records needs attention within two weeks.", LetterStyle.WARNING, lead)


def patient_parts(patient: LetterSubject) -> Iterator[LetterPart]:
    yield Passage("What your tests show", LetterStyle.HEADING)
    yield Passage(_finding(patient))
    if patient.terms & _FALLING:
        yield Passage("Your kidney function has been falling faster than we would expect.")
    for name, (test, meaning) in _MEANINGS.items():
        if result := patient.results.get(name):
            value = result.value.split()[0] if name == "egfr" else result.value
            value = value.replace(">", "over ").replace("<", "under ")
            about = "about " if "estimated" in result.remark else ""
            day = f" on {result.day}" if result.day else ""
            yield Passage(meaning, LetterStyle.BULLET, f"{test}: {about}{value}{day}.")
    if "ckd" in patient.terms:
        yield Passage("Your chance of kidney failure", LetterStyle.HEADING)
        yield from _chance(patient, patient.risks[0])
    yield Passage("What to do next", LetterStyle.HEADING)
    steps = dict.fromkeys(_step(each.rule, patient) for each in patient.actions) or [
        "Keep going to your usual check-ups."
    ]
    yield from (Passage(step, LetterStyle.BULLET) for step in steps)
    yield Passage(f"Do not stop or start any medicine without asking us. {_IF_UNWELL}")


def in_100(risk: float) -> str:
    if risk < 0.01:
        return "fewer than 1"
    return "more than 99" if risk > 0.99 else f"about {risk * 100:.0f}"


def range_in_100(low: float, high: float) -> str:
    """Rounded outwards, so that it never claims more than is known."""
    least, most = math.floor(round(low * 100, 6)), math.ceil(round(high * 100, 6))
    if high < 0.01 or low > 0.99 or least == most:
        return in_100(high)
    return f"between {least} and {most}" if least else f"up to {most}"


def _step(rule: CareRule, patient: LetterSubject) -> str:
    if rule.kind is ActionKind.REFER and "referred" in patient.terms:
        return _REFERRED
    return _URINE_TEST if rule.topic == ACR_TEST else _STEPS[rule.kind]


def _finding(patient: LetterSubject) -> str:
    """It never says that the kidneys are well: the records may not show enough."""
    if patient.terms & {"ckd_confirmed", "ckd_coded"}:
        return (
            "Your records show chronic kidney disease (CKD). This means that your kidneys are damaged, or do not work "
            "as well as they should, and that this is long-term. Treatment and check-ups can slow it down."
        )
    if "hereditary" in patient.terms:
        return "Your records show a long-term kidney condition that can run in families. It needs regular check-ups."
    if patient.terms & {"abnormal", "ckd"}:
        return (
            "Your records show signs of a kidney problem. "
            "More tests may be needed to tell whether it is long-term, and what it means for you."
        )
    return "Your records do not tell us everything about your kidneys. Tests can find a problem early."


def _chance(patient: LetterSubject, risk: LetterRisk) -> Iterator[Passage]:
    """The risk knows nothing of a fall or a recent injury, and a low one must not belie a call to act."""
    must_act = patient.urgency >= Urgency.SOON or any(each.rule.kind is ActionKind.REFER for each in patient.actions)
    is_low = risk.risk < LOW_RISK or risk.high < LOW_RISK
    if not risk.text or patient.terms & {"recent_injury", *_FALLING} or (must_act and is_low):
        yield Passage(
            "We cannot give you a figure in this letter. That does not mean the chance is low. Please ask us."
        )
        return
    yield Passage(
        "Kidney failure means that the kidneys have nearly stopped, so that dialysis or a transplant is needed."
    )
    ranged = math.isnan(risk.risk)
    count = range_in_100(risk.low, risk.high) if ranged else in_100(risk.risk)
    if ranged:
        more = "We give a range because a test result is missing. That test would give a clearer answer."
    else:
        more = f"The {'rest' if 'about' not in count else f'other {100 - int(count.split()[1])}'} would not."
    said = f"{count.capitalize()} in 100 people with results like yours would have kidney failure {risk.within}."
    yield Passage(more, lead=said)
    limits = "This is an estimate. It cannot say what will happen to you, and it leaves out some things that matter."
    yield Passage(
        f"{limits} It tends to be too high for people who are old or frail." if risk.ignores_death else limits
    )

"""Who is not sent a letter of each kind, and why. The reasons are model-labelled, with no clinical review."""

from dataclasses import dataclass

import numpy as np

from ckd_core.care.findings import Findings
from ckd_core.reports.letters.wording import LetterKind

NEEDS_CARE_TODAY = "Needs care today: telephone instead"
MARKED = "Marked as done, declined or snoozed"
NOT_DUE = {
    LetterKind.REFERRAL: "No referral is open",
    LetterKind.GP: "No action is open",
    LetterKind.PATIENT: "No sign of kidney disease, and no action is open",
}
"""Why a list passes over a patient. Someone who asks for that patient by name has the letter."""


@dataclass(frozen=True)
class Bar:
    """`always` holds even for a patient who is asked for by name."""

    reason: str
    when: tuple[str, ...]
    always: bool = False


_UNUSABLE = Bar("The record cannot be trusted: check it first", ("unusable",))
BARS = {
    LetterKind.REFERRAL: (_UNUSABLE,),
    LetterKind.GP: (),
    LetterKind.PATIENT: (
        Bar("Under 18: speak to the family", ("child",), always=True),
        Bar("Results are unstable: telephone instead", ("unstable",), always=True),
        Bar("On dialysis or has a transplant: their kidney team writes to them", ("on_krt",), always=True),
        Bar("Palliative care: talk in person", ("palliative",), always=True),
        Bar("Pregnant: talk in person", ("pregnant",), always=True),
        Bar(_UNUSABLE.reason, _UNUSABLE.when, always=True),
        Bar(
            "Near kidney failure, with no kidney team: talk in person", ("egfr < 15 and unless followed",), always=True
        ),
        Bar("Dementia: involve a carer", ("dementia",)),
        Bar("No longer enrolled", ("left",)),
        Bar("Near kidney failure: talk in person first", ("egfr < 20", "kfre_2y > 0.4", "model_2y > 0.4")),
    ),
}


def barred(patients: Findings, kind: LetterKind, by_name: bool) -> np.ndarray:
    """The first reason that each patient has for no such letter; empty where there is none."""
    reasons = np.full(len(patients), "", dtype=object)
    for bar in reversed(BARS[kind]):
        if bar.always or not by_name:
            reasons[patients.holds(*bar.when)] = bar.reason
    return reasons

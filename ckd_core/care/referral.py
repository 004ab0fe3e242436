"""Whether guidelines suggest a referral to nephrology, and by which of their criteria."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import compress

import numpy as np
import pandas as pd

from ckd_core.care.findings import UNSURE, Findings
from ckd_core.care.rules import REFERRAL_CRITERIA
from ckd_core.statistics.arrays import BoolArray

# At an eGFR of 60 or more, the lack of a risk is no gap in the data.
_LEFT_OPEN_BY = ("heavy_albuminuria", "low_egfr", "referral_risk and egfr < 60")


class Verdict(StrEnum):
    CONSIDER = "Consider referral"
    SEEN = "Under nephrology"
    UNKNOWN = "Cannot tell"
    NOT_MET = "No criterion met"


@dataclass(frozen=True)
class ReferralAdvice:
    verdict: Verdict
    criteria: str
    """Those that are met, in words."""


def suggested(facts: pd.DataFrame) -> BoolArray:
    """Who meets a criterion, and is not known to be under nephrology."""
    findings = Findings(facts, None)
    return np.asarray(findings.holds(*REFERRAL_CRITERIA) & ~findings.excluded & ~findings.holds("under_nephrology"))


def criteria_met(facts: pd.DataFrame) -> list[str]:
    """For each patient, in words; empty if none."""
    findings = Findings(facts, None)
    met = np.column_stack([findings.holds(term) & ~findings.holds("on_krt") for term in REFERRAL_CRITERIA])
    return ["; ".join(compress(REFERRAL_CRITERIA.values(), patient)) for patient in met]


def referral_advice(patient: pd.DataFrame) -> ReferralAdvice | None:
    """`patient` holds one row. None for a patient to whom no rule applies."""
    findings = Findings(patient, None)
    if findings.excluded[0]:
        return None
    (criteria,) = criteria_met(patient)
    if findings.holds("under_nephrology")[0]:
        return ReferralAdvice(Verdict.SEEN, criteria)
    if criteria:
        return ReferralAdvice(Verdict.CONSIDER, criteria)
    return ReferralAdvice(Verdict.UNKNOWN if findings.answer(_LEFT_OPEN_BY)[0] == UNSURE else Verdict.NOT_MET, "")

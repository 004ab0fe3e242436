"""Who needs attention: the facts behind the worklist's views, and the guidelines' criteria for referral.

A flag is raised only on evidence, and never on dialysis or a transplant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from itertools import compress

import numpy as np
import pandas as pd

from ckd_core.care.findings import REFERRAL_CRITERIA, RESULT_COLUMNS, UNSURE, Findings
from ckd_core.statistics.arrays import BoolArray

Flag = Callable[[pd.DataFrame, date | None], BoolArray]

RESULT_DETAILS = ("egfr", "egfr_typed", "acr_mg_g", "acr_typed", "acr_unit", "acr_source", "pcr_mg_g", "on_krt")
"""All that `meets_referral_criterion` reads."""


def meets_referral_criterion(facts: pd.DataFrame, on: date | None) -> BoolArray:
    """Heavy albuminuria or an eGFR under 30, whatever the predicted risk."""
    return _raised(Findings(facts, on), "heavy_albuminuria", "low_egfr")


def rapid_decline(facts: pd.DataFrame, on: date | None) -> BoolArray:
    return _raised(Findings(facts, on), "rapid_decline")


def undiagnosed(facts: pd.DataFrame, on: date | None) -> BoolArray:
    """Results that have shown CKD for three months, and no diagnosis of it."""
    return _raised(Findings(facts, on), "ckd_by_labs and not ckd_coded")


def needs_screening(facts: pd.DataFrame, on: date | None) -> BoolArray:
    """At risk of CKD or known to have it, and lacking an eGFR or an ACR."""
    findings = Findings(facts, on)
    return np.asarray(_raised(findings, "at_risk_of_ckd") & (findings.lacks("egfr") | findings.lacks("acr")))


def possible(flag: Flag, facts: pd.DataFrame) -> bool:
    """Whether these columns could raise the flag for anyone."""
    return all(any(column in facts for column in columns) for columns in _COLUMNS[flag])


def _raised(findings: Findings, *condition: str) -> BoolArray:
    return np.asarray(findings.holds(*condition) & ~findings.holds("on_krt"))


_RESULTS = tuple(RESULT_COLUMNS.values())
_RISK_FACTORS = ("diabetes", "hypertension", "cardiovascular_disease", "heart_failure", "earlier_aki", "ckd_coded")
# A flag needs one column from each group. One abnormal result is itself a reason for the other test.
_COLUMNS: dict[Flag, tuple[tuple[str, ...], ...]] = {
    meets_referral_criterion: (_RESULTS,),
    rapid_decline: (("egfr_slope",),),
    undiagnosed: (("ckd_by_labs",), ("ckd_coded",)),
    needs_screening: (
        (*_RESULTS, "egfr_tested", "acr_tested"),
        (*_RISK_FACTORS, "egfr", "egfr_tested"),
        (*_RISK_FACTORS, "acr_mg_g", "acr_tested"),
    ),
}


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

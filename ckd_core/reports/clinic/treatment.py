"""What each drug would do to one patient's risks, in words."""

import math
from collections.abc import Iterable

import pandas as pd

from ckd_core.care.assessment import Assessment
from ckd_core.charts.theme import sentence
from ckd_core.clinical.treatments import TrialResult
from ckd_core.planning.prevention import GAP_RULES, TreatmentEffect, effects_for
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.clinic.assessment import understated_line
from ckd_core.reports.document import Part, Section, Table, Text
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import percent

TITLE = "What treatment would prevent"
_ALONE = "Each row is for that drug alone: the effects cannot be added or multiplied. Harms are not shown."
_NO_DRUGS = "No estimate is given: these data do not say which drugs the patient takes."
_BY_KFRE = "Kidney failure is by KFRE, which ignores death, and so overstates risk and benefit in the old and frail."
_MOST_TO_TREAT = 1000


def treatment_section(assessment: Assessment) -> Section | None:
    """The first part is the answer, and the others are its basis. None where no drug is advised."""
    effects = effects_for(assessment)
    if not effects:
        return Section(TITLE, [Text(said)]) if (said := _why_none(assessment)) else None
    notes = [_ALONE, follow_up_line((each.result, each.horizon) for each in effects)]
    notes += [
        said.replace("This", "The risk of a fall")
        for each in effects
        if (said := understated_line(assessment, each.risk))
    ]
    if any(each.risk.outcome == KIDNEY_FAILURE and _is_by_equation(each) for each in effects):
        notes.append(_BY_KFRE)
    notes += [
        f"Not on record, so there is a range: {each.risk.ranged.missing}." for each in effects if each.risk.ranged
    ]
    if assessment.synthetic:
        notes.append(SYNTHETIC)
    parts: list[Part] = [Table(pd.DataFrame(map(_row, effects))), Text(" ".join(filter(None, dict.fromkeys(notes))))]
    return Section(TITLE, [*parts, *(Text(evidence_line(each.result, each.horizon)) for each in effects)])


def evidence_line(result: TrialResult, horizon: Horizon) -> str:
    said = (
        f"{result.drug.label}: {result.name} ({result.source}), in people with {result.who}. "
        f"{sentence(result.kind)} ratio {result.ratio:.2f} ({result.low:.2f} to {result.high:.2f}) "
        f"for {result.measured}."
    )
    if result.years is None:
        said += f" The effect is assumed to last for {horizon.label}, which may be beyond the trials' follow-up."
    elif _is_beyond(result, horizon):
        said += f" The effect is assumed to last for {horizon.label}, beyond the trial's median of {result.years:g}."
    return f"{said} {result.note}".strip()


def follow_up_line(used: Iterable[tuple[TrialResult, Horizon]]) -> str:
    if any(result.years is None or _is_beyond(result, horizon) for result, horizon in used):
        return "Effects are assumed to last, even beyond the trials' follow-up."
    return ""


def to_treat(needed: float) -> str:
    """Rounded up, as is usual."""
    return f"over {_MOST_TO_TREAT:,}" if needed > _MOST_TO_TREAT else f"{math.ceil(round(needed, 6)):,}"


def _is_beyond(result: TrialResult, horizon: Horizon) -> bool:
    return result.years is not None and horizon.months > 12 * result.years


def _is_by_equation(effect: TreatmentEffect) -> bool:
    return effect.risk.scored is None or effect.risk.scored.is_equation


def _span(texts: Iterable[str]) -> str:
    return " to ".join(dict.fromkeys(texts))


def _row(effect: TreatmentEffect) -> dict[str, str]:
    result, gains = effect.result, (effect.untreated - effect.treated)[::-1]
    needed = _span(to_treat(1 / gain if gain > 0 else math.inf) for gain in gains)
    follow_up = f", which ran {result.years:g} years" if _is_beyond(result, effect.horizon) else ""
    return {
        "Drug": result.drug.label,
        "Risk of": sentence(f"{result.outcome} {effect.horizon.within}"),
        "Without it": _span(map(percent, effect.untreated)),
        "With it (95% interval)": f"{_span(map(percent, effect.treated))} ({_span(map(percent, effect.interval))})",
        "Number needed to treat": needed if result.high < 1 else "No benefit was proved",
        "Source": result.name + follow_up,
    }


def _why_none(assessment: Assessment) -> str:
    if assessment.holds("no_risk") or not assessment.holds("ckd"):
        return ""
    if assessment.holds("missing acei_arb and missing sglt2_inhibitor"):
        return _NO_DRUGS
    if not any(action.rule.name in GAP_RULES for action in assessment.plan.open):
        return ""
    if not any(each.is_given for each in assessment.risks):
        return "No estimate is given, because this patient's risk is not estimated."
    lacks = [
        name for name, test in (("urine ACR", "acr"), ("potassium", "potassium")) if assessment.holds(f"missing {test}")
    ]
    return (
        "No estimate is given: the record does not show that the patient would have been eligible for a trial of "
        "these outcomes. That does not mean that treatment would not help."
        + (f" Not on record: {' and '.join(lacks)}." if lacks else "")
    )

"""One patient's assessment, as the Patient page and the Calculator both show it."""

import numpy as np
import streamlit as st

from ckd_core.care.assessment import Assessment
from ckd_core.care.plan import CareAction, CareState
from ckd_core.care.values import is_child
from ckd_core.charts.patient import waterfall
from ckd_core.charts.theme import sentence, tier_colours
from ckd_core.clinical.staging import A_CATEGORIES, G_CATEGORIES, KDIGO_RISK
from ckd_core.clinical.units import PLAUSIBLE, UNITS, convert
from ckd_core.cohorts.cohort import DIED
from ckd_core.errors import Refused
from ckd_core.explain.changes import measured_inputs, what_if
from ckd_core.models.model import Predictions
from ckd_core.reports.clinic.assessment import (
    MAY_APPLY,
    action_words,
    data_notes,
    referral_line,
    risk_lines,
)
from ckd_core.reports.clinic.patients import kdigo_text
from ckd_core.reports.wording import KFRE_IGNORES_DEATH, in_people
from ckd_core.tiers.policy import percent
from pages.widgets.text import Card, cards, inform, plain, show, warn

_BADGES = {
    CareState.CONSIDER: "orange",
    CareState.UNKNOWN: "blue",
    CareState.CONTRAINDICATED: "red",
    CareState.IN_PLACE: "green",
}


def first_screen(assessment: Assessment) -> None:
    if assessment.not_scored:
        why = f"Not scored by {assessment.model}. {assessment.not_scored}. This does not mean low risk."
        why = "This patient has died." if assessment.not_scored == DIED else why
        warn(why)
    cards(
        [
            Card(
                sentence(f"{assessment.outcome} {each.horizon.within}"),
                each.cutoffs.percent(each.risk),
                f"{each.cutoffs.names[each.tier]} tier ({each.cutoffs.ranges[each.tier]})",
                [*risk_lines(each), f"{assessment.model}; {each.policy}"],
                tier_colours(len(each.cutoffs.names))[each.tier],
            )
            for each in assessment.headline_risks
        ]
    )
    stage = kdigo_text(assessment.facts) or "No category"
    grade = KDIGO_RISK.get((assessment.facts["g"], assessment.facts["a"]))
    advice, graded = assessment.referral, f"{grade} risk" if grade else ""
    row = [Card("Referral, by KDIGO and NICE", advice.verdict, lines=[referral_line(advice)])] if advice else []
    row.append(Card("KDIGO category", stage, graded, data_notes(assessment), picture=_grid(assessment)))
    if assessment.equation and assessment.equation_risks:
        (early, first), (late, last) = assessment.equation_risks
        lines = [f"{percent(first)} {early.within}", KFRE_IGNORES_DEATH]
        row.append(Card(f"Kidney failure by {assessment.equation}", percent(last), late.within, lines))
    cards(row)
    if assessment.is_equation and assessment.risks:
        st.caption(KFRE_IGNORES_DEATH)


def _grid(assessment: Assessment) -> str:
    """KDIGO's grid, with this patient's cell ringed."""
    own = (assessment.facts["g"], assessment.facts["a"])
    head = "".join(f"<th>{a}</th>" for a in ("", *A_CATEGORIES))
    rows = (
        f"<tr><th>{g}</th>"
        + "".join(
            f'<td class="{KDIGO_RISK[g, a].replace(" ", "-")}">{"●" if (g, a) == own else ""}</td>'
            for a in A_CATEGORIES
        )
        + "</tr>"
        for g in G_CATEGORIES
    )
    return f'<table class="kdigo" aria-hidden="true"><tr>{head}</tr>{"".join(rows)}</table>'


def reasons(assessment: Assessment) -> None:
    if assessment.explanation is None:
        st.write("This patient is not scored, so there are no reasons to show.")
        return
    (cutoffs,) = (each.cutoffs for each in assessment.risks if each.horizon == assessment.horizon)
    show(
        waterfall(assessment.explanation, cutoffs, f"{assessment.outcome} {assessment.horizon.within}"),
        "Each bar is how far one factor moves the estimate (its SHAP value). It is not the effect of treating it.",
    )


def actions(assessment: Assessment) -> None:
    if is_child(assessment.facts):
        st.write("These guidelines are for adults, so nothing was checked for this child.")
        return
    pressing = [action for action in assessment.actions if action.pressing]
    if not pressing:
        st.write("Guidelines suggest nothing for this patient, so far as these data show.")
    for action in pressing:
        _action(action)
    for state, label in ((CareState.UNKNOWN, MAY_APPLY), (CareState.IN_PLACE, "Already in place")):
        if folded := [action for action in assessment.actions if action.state is state and not action.pressing]:
            with st.expander(plain(f"{label}: {'; '.join(action.title for action in folded)}")):
                for action in folded:
                    _action(action)
    st.caption("These are suggestions from guidelines. You decide; nothing is ordered.")


def _action(action: CareAction) -> None:
    with st.container(border=True, gap="xsmall"):
        badge = f":{_BADGES[action.state]}-badge[{sentence(action.state.value)}]"
        advice, values = action_words(action)
        st.markdown(f"{badge} **{plain(action.title)}.** {plain(advice)}")
        st.caption(plain(f"{values} Source: {action.source.rstrip('.')}."))


def what_if_form(assessment: Assessment, predictions: Predictions, row: int, key: str) -> None:
    inputs = measured_inputs(predictions, row) if assessment.risks else []
    if not inputs:
        st.write("This model has no measured input for this patient that could be varied.")
        return
    changed = {}
    with st.container(horizontal=True):
        for each in inputs[:10]:
            # An ACR is varied in the unit that it was given in.
            given = assessment.facts.get("acr_unit") if each.test == "acr_mg_g" else None
            unit = given if given in UNITS[each.test] else next(iter(UNITS[each.test]))
            factor = float(convert(each.test, np.ones(1), unit)[0])
            low, high = (limit / factor for limit in PLAUSIBLE[each.test])
            start = min(max(float(f"{each.value / factor:.4g}"), low), high)
            typed = st.number_input(
                f"{each.feature.label} ({unit})",
                float(low),
                float(high),
                start,
                1.0,
                "%g",
                key=f"{key}:{each.test}:{each.value}",
                width=220,
            )
            if typed != start:
                changed[each.test] = typed * factor
    if not changed:
        st.write("Change a value to see what the model would say of a patient who had it instead.")
        return
    try:
        risk = what_if(predictions, row, assessment.horizon, changed)
    except Refused as refusal:
        inform(refusal)
        return
    now = percent(float(predictions.risk(assessment.horizon)[row]))
    title = f"For such a patient, the model would say: {assessment.outcome} {assessment.horizon.within}"
    cards([Card(title, percent(risk), f"where this patient has {now}", [sentence(in_people(risk, "that"))])])
    st.caption("This compares two different patients. It is not what treatment would achieve for this one.")


@st.dialog("Referral summary", width="large")
def print_summary(page: str) -> None:
    st.iframe(page, height=560)

"""One patient's assessment, as the Patient page and the Calculator both show it."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pandas as pd
import streamlit as st

from ckd_core.care.actions import CareAction
from ckd_core.care.assessment import Assessment
from ckd_core.charts.patient import waterfall
from ckd_core.charts.theme import sentence, tier_colours
from ckd_core.charts.trajectory import egfr_graph
from ckd_core.clinical.staging import A_CATEGORIES, G_CATEGORIES, KDIGO_RISK
from ckd_core.clinical.units import PLAUSIBLE, UNITS, unit_in
from ckd_core.errors import Refused
from ckd_core.explain.changes import measured_inputs, what_if
from ckd_core.features.history import History
from ckd_core.models.model import Predictions
from ckd_core.reports.clinic import assessment as words
from ckd_core.reports.wording import KFRE_IGNORES_DEATH, in_people
from ckd_core.tiers.policy import percent
from pages.widgets.text import CHART_CONFIG, Card, cards, inform, plain, show

_FIRST_ACTIONS = 4
_SHAP = "Each bar is how far one factor moves the estimate (its SHAP value). It is not the effect of treating it."
_TAKING = "Drugs prescribed lately, and not stopped"
_EGFR = "Lower is worse. Results taken in hospital reflect the acute illness."


def who(said: str, flags: Sequence[str]) -> None:
    """Who the patient is, and what must be borne in mind about them."""
    badges = "".join(f'<span class="flag">{escape(flag)}</span>' for flag in flags)
    st.html(f'<div class="who">{escape(said)}{badges}</div>')


def first_screen(assessment: Assessment, history: History | None = None) -> None:
    """What to do; and below it the risk with its reasons, beside kidney function over time."""
    _what_to_do(assessment)
    notes, figure = words.data_notes(assessment), history and egfr_graph(history, slope_of(assessment))
    risk, kidneys = st.columns(2)
    with risk, st.container(gap="xxsmall" if assessment.scored else "small"):
        _risk(assessment)
        if figure and history and not assessment.scored:
            cards([Card("Other results", "", lines=notes[1:])])
            if history.taking:
                cards([Card(_TAKING, "", lines=["; ".join(history.taking)])])
    with kidneys, st.container(gap="xxsmall" if figure else "small"):
        _headline(words.stage_line(assessment), notes[0])
        if figure:
            st.plotly_chart(figure, config=CHART_CONFIG, alt=_EGFR)
        else:
            cards([Card("Other results", "", lines=notes[1:], picture=_grid(assessment))])


def slope_of(assessment: Assessment) -> float | None:
    slope = assessment.facts.get("egfr_slope")
    return None if pd.isna(slope) or assessment.holds("no_stage") else float(slope)


def _what_to_do(assessment: Assessment) -> None:
    every, shown = assessment.plan.open, assessment.plan.first(_FIRST_ACTIONS)
    rows = [f"{_badge(each)}{escape(each.text)}" for each in shown]
    if shown and shown[0].cautions:
        rows[0] += f" <small>· Bear in mind: {escape('; '.join(shown[0].cautions))}</small>"
    if len(every) > len(shown):
        rows[-1] += f" <small>· {len(every) - len(shown)} more in the action plan below</small>"
    listed = "".join(f"<li>{row}</li>" for row in rows) or f"<li>{escape(words.no_action_line(assessment))}</li>"
    unchecked = f'<div class="card-line">{escape(words.unchecked_line(assessment))}</div>'
    urgency = assessment.plan.urgency.word
    st.html(f'<section class="to-do {urgency}" aria-label="What to do"><ul>{listed}</ul>{unchecked}</section>')


def _badge(action: CareAction) -> str:
    word = action.rule.urgency.word
    return f'<span class="urgency {word}">{word.capitalize()}</span>'


def _headline(said: str, more: str, colour: str | None = None) -> None:
    style = f' style="--colour:{colour}"' if colour else ""
    st.html(f'<div class="headline"{style}><b>{escape(said)}</b><div class="card-line">{escape(more)}</div></div>')


def _risk(assessment: Assessment) -> None:
    if not (scored := assessment.scored):
        _headline("No risk is given", f"{words.no_risk_line(assessment)} {words.kfre_beside(assessment)}")
        return
    risk, question = scored.chosen, f"{scored.outcome} {scored.horizon.within}"
    tier = words.tier_text(assessment, risk)
    said = f"{sentence(question)}: {risk.cutoffs.percent(risk.risk)}" + (f", {tier}" if tier else "")
    more = words.risk_lines(risk)[0] if tier else "This is a long-term risk. It does not weigh what is urgent above."
    _headline(said, more, tier_colours(len(risk.cutoffs.names))[risk.tier] if tier else None)
    st.plotly_chart(waterfall(scored.explanation, risk.cutoffs, question, compact=True), config=CHART_CONFIG, alt=_SHAP)
    st.caption(plain(f"{words.provenance(assessment)} {words.kfre_beside(assessment)}"))


def _grid(assessment: Assessment) -> str:
    """KDIGO's grid, with this patient's cell ringed. It has no green while anything urgent is open."""
    own = (assessment.facts["g"], assessment.facts["a"])
    if own not in KDIGO_RISK or (assessment.is_urgent and KDIGO_RISK[own] == "low"):
        return ""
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
    style = "kdigo urgent" if assessment.is_urgent else "kdigo"
    return f'<table class="{style}" aria-hidden="true"><tr>{head}</tr>{"".join(rows)}</table>'


def results(assessment: Assessment, history: History | None) -> None:
    row = [Card("Newest results", "", lines=words.data_notes(assessment), picture=_grid(assessment))]
    if history and history.taking:
        row.append(Card(_TAKING, "", lines=history.taking))
    cards(row)


def reasons(assessment: Assessment) -> None:
    if not (scored := assessment.scored):
        return
    row = []
    for each in sorted(scored.headline, key=lambda each: each.horizon):
        tier = words.tier_text(assessment, each)
        colour = tier_colours(len(each.cutoffs.names))[each.tier] if tier else None
        title, named = (
            sentence(f"{scored.outcome} {each.horizon.within}"),
            tier and f"{tier} ({each.cutoffs.ranges[each.tier]})",
        )
        row.append(Card(title, each.cutoffs.percent(each.risk), named, words.risk_lines(each), colour))
    cards(row)
    if (beside := words.kfre_beside(assessment)) or scored.is_equation:
        st.caption(plain(f"{beside} {KFRE_IGNORES_DEATH}"))
    show(waterfall(scored.explanation, scored.chosen.cutoffs, f"{scored.outcome} {scored.horizon.within}"), _SHAP)


def actions(assessment: Assessment) -> None:
    plan = assessment.plan
    if not plan.open:
        st.write(plain(f"{words.no_action_line(assessment)} {words.unchecked_line(assessment)}"))
    _actions(plan.open)
    if plan.held:
        with st.expander(f"Would apply, but held back ({len(plan.held)})", expanded=not plan.open):
            _actions(plan.held)
    st.caption("These are suggestions from guidelines. You decide; nothing is ordered.")


def _actions(listed: tuple[CareAction, ...]) -> None:
    rows = (
        f"<li>{'' if each.held_by else _badge(each)}<b>{escape(each.text)}.</b> {escape(words.action_words(each))}"
        f'<div class="card-line">Source: {escape(each.rule.source)}.</div></li>'
        for each in listed
    )
    if listed:
        st.html(f'<div class="plan"><ul>{"".join(rows)}</ul></div>')


def what_if_form(
    assessment: Assessment, predictions: Predictions, key: str, typed_units: Mapping[str, str] | None = None
) -> None:
    """A result that was typed in is varied in the unit that it was typed in."""
    inputs = measured_inputs(predictions, 0)
    if not (inputs and assessment.scored):
        st.write("This model has no measured input for this patient that could be varied.")
        return
    changed, horizon = {}, assessment.scored.horizon
    with st.container(horizontal=True):
        for each in inputs[:10]:
            unit = (typed_units or {}).get(each.test) or unit_in(each.test, bool(assessment.patient.in_si_units[0]))
            conversion = UNITS[each.test][unit]
            low, high, now = conversion.undo(np.array([*PLAUSIBLE[each.test], each.value]))
            start = min(max(float(f"{now:.4g}"), low), high)
            typed = st.number_input(
                f"{each.feature.label} ({unit})",
                float(low),
                float(high),
                start,
                1.0,
                "%g",
                key=f"{key}:{each.test}:{each.value}:{unit}",
                width=220,
            )
            if typed != start:
                changed[each.test] = float(conversion(np.array(typed)))
    if not changed:
        st.write("Change a value to see what the model would say of a patient who had it instead.")
        return
    try:
        risk = what_if(predictions, 0, horizon, changed)
    except Refused as refusal:
        inform(refusal)
        return
    own = percent(float(predictions.risk(horizon)[0]))
    title = f"For such a patient, the model would say: {assessment.scored.outcome} {horizon.within}"
    cards([Card(title, percent(risk), f"where this patient has {own}", [sentence(in_people(risk, "that"))])])
    st.caption("This compares two different patients. It is not what treatment would achieve for this one.")


@st.dialog("Summary", width="large")
def print_summary(page: str) -> None:
    st.iframe(page, height=560)

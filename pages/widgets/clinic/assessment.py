"""One patient's assessment, as the Patient page and the Calculator both show it."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pandas as pd
import streamlit as st

from ckd_core.care.actions import CareAction
from ckd_core.care.assessment import Assessment, HorizonRisk, ModelRisks
from ckd_core.charts.layout import COMPACT_PX
from ckd_core.charts.patient import waterfall
from ckd_core.charts.theme import sentence, tier_colours
from ckd_core.charts.trajectory import egfr_graph
from ckd_core.clinical.staging import A_CATEGORIES, G_CATEGORIES, KDIGO_RISK
from ckd_core.clinical.units import PLAUSIBLE, UNITS, unit_in
from ckd_core.errors import Refused
from ckd_core.explain.changes import measured_inputs, what_if
from ckd_core.features.history import History
from ckd_core.models.model import Predictions
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.clinic import assessment as words
from ckd_core.reports.wording import in_people
from ckd_core.tiers.policy import percent
from ckd_core.workflows.clinic.marking import OpenTask, first_actions, task_of
from pages.widgets.numbers import number_field
from pages.widgets.text import CHART_CONFIG, Card, cards, inform, plain, show

_FIRST_ACTIONS = 4
_MOST_WITH_A_CHART, _HEADLINE_PX = 3, 30
_SHAP = "Each bar shows how far one factor moves the risk (its SHAP value). It is not the effect of treating it."
_TAKING = "Current drugs, as last prescribed"
_EGFR = "Lower is worse. Results taken in hospital reflect the acute illness."


def who(said: str, flags: Sequence[str]) -> None:
    """Who the patient is, and what must be borne in mind about them."""
    badges = "".join(f'<span class="flag">{escape(flag)}</span>' for flag in flags)
    st.html(f'<div class="who">{escape(said)}{badges}</div>')


def first_screen(assessment: Assessment, history: History | None = None, tasks: Sequence[OpenTask] = ()) -> None:
    """What to do; and below it the risks with their reasons, beside kidney function over time."""
    _what_to_do(assessment, tasks)
    notes, figure = words.data_notes(assessment), history and egfr_graph(history, slope_of(assessment))
    risk, kidneys = st.columns(2)
    given = any(each.is_given for each in assessment.risks)
    with risk, st.container(gap="xxsmall" if assessment.explained else "small"):
        if given:
            _risks(assessment)
        else:
            _headline("Risk not estimated", f"{words.no_risk_line(assessment)} {words.kfre_beside(assessment)}")
        if figure and history and not assessment.explained:
            cards([Card("Other results", "", lines=notes[1:])])
            if history.taking and not given:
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


def _what_to_do(assessment: Assessment, tasks: Sequence[OpenTask]) -> None:
    every, shown = assessment.plan.open, first_actions(assessment.plan, tasks, _FIRST_ACTIONS)
    rows = [f"{_badge(each)}{_mark(each, tasks)}{escape(each.text)}" for each in shown]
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


def _mark(action: CareAction, tasks: Sequence[OpenTask]) -> str:
    task = task_of(action.rule, tasks)
    # Beside "Send to hospital now", a glance must not take "Back: declined" for a refusal that stands.
    said = task.label.replace("Back: ", "Open again, was ") if task else ""
    return f'<span class="marked">{escape(said)}</span> ' if said else ""


def _headline(said: str, more: str, colour: str | None = None, by: str = "") -> None:
    style = f' style="--colour:{colour}"' if colour else ""
    line = f'<div class="card-line">{escape(more)} <small>{escape(by)}</small></div>'
    st.html(f'<div class="headline"{style}><b>{escape(said)}</b>{line}</div>')


def _risks(assessment: Assessment) -> None:
    """Each outcome's own line, and in what room is left the reasons for the first that is raised."""
    given = [each for each in assessment.risks if each.is_given]
    for each in given:
        doubt = words.understated_line(assessment, each)
        if scored := each.scored:
            risk = scored.chosen
            more = doubt or words.basis_line(assessment, scored)
            by = words.provenance(assessment, scored) if scored is assessment.scored else scored.model
            said = words.risk_headline(assessment, each.outcome, risk)
            _headline(said, more, _colour(assessment, scored, risk), by)
        elif ranged := each.ranged:
            more = doubt or words.narrowing_line(ranged)
            _headline(words.range_headline(each.outcome, ranged), more, by=ranged.model)
    if assessment.explained and len(given) <= _MOST_WITH_A_CHART:
        scored = assessment.explained[0]
        figure = waterfall(scored.explanation, scored.chosen.cutoffs, _question(scored), compact=True)
        figure.update_layout(height=COMPACT_PX - _HEADLINE_PX * (len(given) - 1))
        st.plotly_chart(figure, config=CHART_CONFIG, alt=_SHAP)
    beside = "" if any(each.outcome == KIDNEY_FAILURE for each in given) else words.kfre_beside(assessment)
    if notes := f"{words.not_given_line(assessment)} {beside}".strip():
        st.caption(plain(notes))


def _question(scored: ModelRisks) -> str:
    return f"{scored.outcome} {scored.horizon.within}"


def _colour(assessment: Assessment, scored: ModelRisks, risk: HorizonRisk) -> str | None:
    """Only the first outcome's tiers are coloured, so that one colour never stands for two outcomes."""
    if scored is not assessment.scored or not words.tier_text(assessment, risk):
        return None
    return tier_colours(len(risk.cutoffs.names))[risk.tier]


def _grid(assessment: Assessment) -> str:
    """KDIGO's grid, with this patient's cell ringed. It has no green where that would reassure."""
    own = (assessment.facts["g"], assessment.facts["a"])
    if own not in KDIGO_RISK or (not assessment.may_reassure and KDIGO_RISK[own] == "low"):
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
    style = "kdigo" if assessment.may_reassure else "kdigo urgent"
    return f'<table class="{style}" aria-hidden="true"><tr>{head}</tr>{"".join(rows)}</table>'


def results(assessment: Assessment, history: History | None) -> None:
    row = [Card("Newest results", "", lines=words.data_notes(assessment), picture=_grid(assessment))]
    if history and history.taking:
        row.append(Card(_TAKING, "", lines=history.taking))
    cards(row)


def choose_outcome(assessment: Assessment) -> ModelRisks | None:
    """For the tabs that are about one risk. None if the patient has no number."""
    explained = {sentence(each.outcome): each for each in assessment.explained}
    first = next(iter(explained), "")
    if len(explained) < 2:
        return explained.get(first)
    key = f"outcome:{list(explained)}"
    chosen = st.radio(
        "Outcome", list(explained), key=key, horizontal=True, label_visibility="collapsed", format_func=plain
    )
    return explained[chosen]


def reasons(assessment: Assessment, scored: ModelRisks | None = None) -> None:
    """For one outcome that has a number, which the user chooses unless it is given; and then for each range."""
    if scored := scored or choose_outcome(assessment):
        row = []
        for each in sorted(scored.headline, key=lambda each: each.horizon):
            title, tier = sentence(f"{scored.outcome} {each.horizon.within}"), words.tier_text(assessment, each)
            named, colour = tier and f"{tier} ({each.cutoffs.ranges[each.tier]})", _colour(assessment, scored, each)
            row.append(Card(title, each.cutoffs.percent(each.risk), named, words.risk_lines(each), colour))
        cards(row)
        notes = [words.provenance(assessment, scored)]
        if scored.outcome == KIDNEY_FAILURE:
            notes += [words.kfre_beside(assessment), words.death_note(assessment)]
        st.caption(plain(" ".join(notes)))
        show(waterfall(scored.explanation, scored.chosen.cutoffs, _question(scored)), _SHAP)
    for one in assessment.risks:
        if ranged := one.ranged:
            lines = [*words.range_reasons(ranged), f"{words.range_basis(ranged)} {words.narrowing_line(ranged)}"]
            if one.outcome == KIDNEY_FAILURE:
                lines.append(words.death_note(assessment))
            cards([Card(words.range_headline(one.outcome, ranged), "", lines=lines)])


def actions(assessment: Assessment, tasks: Sequence[OpenTask] = ()) -> None:
    plan = assessment.plan
    if not plan.open:
        st.write(plain(f"{words.no_action_line(assessment)} {words.unchecked_line(assessment)}"))
    _actions(plan.open, tasks)
    if plan.held:
        with st.expander(f"Not advised for this patient ({len(plan.held)})", expanded=not plan.open):
            _actions(plan.held)
    st.caption("These are suggestions from guidelines. You decide; nothing is ordered.")


def _actions(listed: tuple[CareAction, ...], tasks: Sequence[OpenTask] = ()) -> None:
    rows = (
        f"<li>{'' if each.held_by else _badge(each)}{_mark(each, tasks)}"
        f"<b>{escape(each.text)}.</b> {escape(words.action_words(each))}"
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
    scored = next((each for each in assessment.explained if each.outcome == predictions.model.outcome), None)
    if not (inputs and scored):
        st.write("This risk uses no result that could be changed here.")
        return
    changed, horizon = {}, scored.horizon
    with st.container(horizontal=True):
        for each in inputs[:10]:
            unit = (typed_units or {}).get(each.test) or unit_in(each.test, bool(assessment.patient.in_si_units[0]))
            conversion = UNITS[each.test][unit]
            low, high, now = conversion.undo(np.array([*PLAUSIBLE[each.test], each.value]))
            start = float(min(max(float(f"{now:.4g}"), low), high))
            label, own_key = f"{each.feature.label} ({unit})", f"{key}:{each.test}:{each.value}:{unit}"
            typed = number_field(label, start, float(low), float(high), key=own_key, width=220)
            if typed != start:
                changed[each.test] = float(conversion(np.array(typed)))
    if not changed:
        st.write("Type another value to see the risk for a patient who had that result.")
        return
    try:
        risk = what_if(predictions, 0, horizon, changed)
    except Refused as refusal:
        inform(refusal)
        return
    own = scored.chosen.cutoffs.percent(scored.chosen.risk)
    title = f"For such a patient, the model would say: {_question(scored)}"
    cards([Card(title, percent(risk), f"(this patient: {own})", [sentence(in_people(risk, "that"))])])
    st.caption("This compares two different patients. It is not what treatment would achieve for this one.")


@st.dialog("Summary", width="large")
def print_summary(page: str) -> None:
    st.iframe(page, height=560)

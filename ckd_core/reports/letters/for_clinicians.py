"""What a referral, and a note to the patient's own doctor, say between their opening and their closing."""

from collections.abc import Iterator

import pandas as pd

from ckd_core.care.actions import CareAction
from ckd_core.care.rules import ActionKind, Urgency
from ckd_core.care.values import as_reported, day_text
from ckd_core.charts.egfr_picture import egfr_picture
from ckd_core.charts.theme import sentence
from ckd_core.charts.trajectory import EGFR_UNIT
from ckd_core.reports.clinic.assessment import action_words
from ckd_core.reports.letters.layout import LetterPart, LetterPicture, LetterStyle, LetterTable, Passage
from ckd_core.reports.letters.subjects import LetterSubject, ResultLine
from ckd_core.reports.wording import KFRE_IGNORES_DEATH
from ckd_core.tiers.policy import percent

_WHEN = {Urgency.TODAY: "Today", Urgency.SOON: "Within two weeks", Urgency.ROUTINE: "Routine"}
_LATEST_RESULTS = 6
_NO_ACTION = "These records call for no new action. Routine actions that are done, declined or snoozed are left out."
_NO_CRITERION = "These records meet no criterion for referral. [Give the reason for referral.]"


def clinicians_warning(patient: LetterSubject) -> Iterator[Passage]:
    """It goes above the site's own words, which may be those of a routine letter."""
    urgent = "; ".join(each.text for each in patient.actions if each.rule.urgency is patient.urgency)
    if patient.urgency is Urgency.TODAY:
        lead = "Needs care today. Telephone: do not rely on this letter."
        yield Passage(f"{urgent}.", LetterStyle.WARNING, lead)
    elif patient.urgency is Urgency.SOON:
        yield Passage("See the actions marked below.", LetterStyle.WARNING, "Needs attention within two weeks.")
    if "child" in patient.terms:
        yield Passage("Adult equations and criteria do not apply.", LetterStyle.WARNING, "This patient is a child.")


def referral_parts(patient: LetterSubject) -> Iterator[LetterPart]:
    criteria = [each for each in patient.actions if each.rule.kind is ActionKind.REFER]
    yield Passage("Criteria met", LetterStyle.HEADING)
    for each in criteria:
        # The referral is as urgent as its first criterion, and must not also be called routine.
        yield _action(each, with_urgency=each is criteria[0])
    if not criteria:
        yield Passage(_NO_CRITERION)
    yield from _risks(patient)
    yield from _results(patient)
    yield from _graph(patient)
    yield from _background(patient)
    if others := [each for each in patient.actions if each not in criteria]:
        yield Passage("Other actions that the records call for", LetterStyle.HEADING)
        for each in others:
            cautions = f" Bear in mind: {'; '.join(each.cautions)}." if each.cautions else ""
            yield Passage(f"{each.text}.{cautions}", LetterStyle.BULLET, f"{_WHEN[each.rule.urgency]}.")
    yield _limits(patient)


def gp_parts(patient: LetterSubject) -> Iterator[LetterPart]:
    yield Passage("Suggested actions", LetterStyle.HEADING)
    yield from map(_action, patient.actions)
    if not patient.actions:
        yield Passage(_NO_ACTION)
    elif "referred" in patient.terms:
        yield Passage("The referral to nephrology is marked as made.")
    yield from _risks(patient)
    yield from _results(patient)
    yield from _background(patient)
    yield _limits(patient)


def _action(action: CareAction, with_urgency: bool = True) -> Passage:
    when = f"{_WHEN[action.rule.urgency]}. " if with_urgency else ""
    return Passage(action_words(action), LetterStyle.BULLET, f"{when}{action.text}.", f"({action.rule.source})")


def _risks(patient: LetterSubject) -> Iterator[Passage]:
    failure, facts = patient.risks[0], patient.facts
    yield Passage("Stage and risk", LetterStyle.HEADING)
    slope = f"eGFR change over three years (95% interval): {patient.slope}." if patient.slope else ""
    yield Passage(slope, LetterStyle.BULLET, f"{patient.stage}.")
    if not failure.text:
        lead = "The risk of kidney failure is not estimated."
        yield Passage(f"{failure.why_none}. This does not mean low risk.", LetterStyle.BULLET, lead)
    for each in patient.risks:
        if each.text:
            ranged = "It is a range because a result is missing. " if pd.notna(each.low) else ""
            if pd.notna(each.low) and pd.notna(each.risk):
                ranged = f"A result is missing, so it could be {percent(each.low)} to {percent(each.high)}. "
            lead = f"{sentence(each.outcome)} {each.within}: {each.text}."
            yield Passage(f"{ranged}By {each.model}.", LetterStyle.BULLET, lead)
    # Where KFRE is in service, its five-year risk is given above.
    years = (2,) if failure.model.startswith("KFRE 4") and failure.text else (2, 5)
    if kfre := [f"{percent(facts[key])} within {each} years" for each in years if (key := f"kfre_{each}y") in facts]:
        yield Passage(f"By the four-variable KFRE: {', '.join(kfre)}.", LetterStyle.BULLET)
    notes = [KFRE_IGNORES_DEATH] if kfre or (failure.text and failure.ignores_death) else []
    if patient.urgency >= Urgency.SOON and any(each.text for each in patient.risks):
        notes.insert(0, "These figures do not allow for the urgent problem.")
    if kfre and "egfr_inpatient" in patient.terms:
        notes.append("It uses the latest outpatient eGFR.")
    if notes:
        yield Passage(" ".join(notes), LetterStyle.SMALL)


def _results(patient: LetterSubject) -> Iterator[LetterPart]:
    absent = {name: ResultLine(test, "None on record", "", "") for name, test in (("egfr", "eGFR"), ("acr", "ACR"))}
    rows = [(each.test, each.value, each.day, each.remark) for each in (absent | dict(patient.results)).values()]
    yield Passage("Newest results", LetterStyle.HEADING)
    yield LetterTable([("Test", "Result", "Date", "Note"), *rows], (0.19, 0.26, 0.16, 0.39))


def _graph(patient: LetterSubject) -> Iterator[LetterPart]:
    if not (patient.course and patient.on) or (results := patient.course.egfr).empty:
        return
    newest = results.iloc[::-1][:_LATEST_RESULTS]
    latest = "; ".join(
        f"{'>' if row.bound > 0 else '<' if row.bound < 0 else ''}{value:g} ({day_text(row.date)}"
        f"{', in hospital' if row.inpatient else ''}{', cystatin C' if row.source == 'cystatin' else ''})"
        for row, value in zip(newest.itertuples(), as_reported(newest["value"].to_numpy()), strict=True)
    )
    key = "Dots are outpatient results."
    key += " Diamonds were taken in hospital." if results["inpatient"].any() else ""
    key += " Triangles were reported as a limit, such as >90." if results["bound"].any() else ""
    yield Passage(f"eGFR over time, {EGFR_UNIT}", LetterStyle.HEADING)
    yield LetterPicture(egfr_picture(results, patient.on), f"A graph of eGFR on the G categories. Latest: {latest}.")
    yield Passage(f"{key} Lower is worse. Latest: {latest}.", LetterStyle.SMALL)


def _background(patient: LetterSubject) -> Iterator[Passage]:
    yield Passage("Drugs and history", LetterStyle.HEADING)
    if patient.drugs:
        dated = patient.course and patient.course.taking
        yield Passage(f"{'; '.join(patient.drugs)}.", lead="Drugs, as last prescribed:" if dated else "Drugs:")
    else:
        yield Passage("not in these data." if patient.drugs is None else "none on record.", lead="Drugs:")
    if patient.conditions:
        yield Passage(f"{'; '.join(patient.conditions)}.", lead="On record:")


def _limits(patient: LetterSubject) -> Passage:
    unchecked = f"Not checked: {'; '.join(patient.unchecked)}. " if patient.unchecked else ""
    return Passage(
        f"{unchecked}Confirm drugs, doses and allergies with the patient. The criteria and risks are decision "
        "support, made from the records by software. The clinician decides, and nothing has been ordered.",
        LetterStyle.SMALL,
    )

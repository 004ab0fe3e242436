"""Care gaps for a cohort and the action plan for a patient, from one evaluation of the rules."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import numpy as np
import pandas as pd

from ckd_core.care.findings import NO, RULES, UNSURE, YES, CareRule, Findings
from ckd_core.care.values import described
from ckd_core.statistics.arrays import IntArray


class CareState(StrEnum):
    """In the order of a plan."""

    CONSIDER = "consider"
    UNKNOWN = "unknown"
    CONTRAINDICATED = "contraindicated"
    IN_PLACE = "in place"


_STATES = tuple(CareState)
_NOT_APPLICABLE = -1


@dataclass(frozen=True)
class CareAction:
    """Advice for a clinician to weigh. `rule` is its key in `RULES`."""

    rule: str
    title: str
    advice: str
    state: CareState
    values: str
    cautions: tuple[str, ...]
    source: str

    @property
    def pressing(self) -> bool:
        """Whether it asks something of the clinician now: it is open, barred, or in place against a caution."""
        return bool(self.cautions) if self.state is CareState.IN_PLACE else self.state is not CareState.UNKNOWN


def gaps(facts: pd.DataFrame, on: date | None) -> pd.DataFrame:
    """A column for each rule: its action is known to be open, and no contraindication is on record."""
    states = _states(Findings(facts, on))
    return pd.DataFrame(
        {name: state == _STATES.index(CareState.CONSIDER) for name, state in states.items()}, facts.index
    )


def action_plan(facts: pd.DataFrame, row: int, on: date | None) -> tuple[CareAction, ...]:
    """For the patient at position `row`: open actions first, and within each state the most urgent."""
    patient = Findings(facts.iloc[[row]], on)
    actions = [
        _action(name, _STATES[state[0]], patient)
        for name, state in _states(patient).items()
        if state[0] != _NOT_APPLICABLE
    ]
    return tuple(sorted(actions, key=lambda action: _STATES.index(action.state)))


def _states(findings: Findings) -> dict[str, IntArray]:
    return {name: np.where(findings.excluded, _NOT_APPLICABLE, _state(rule, findings)) for name, rule in RULES.items()}


def _state(rule: CareRule, findings: Findings) -> IntArray:
    when = findings.answer(rule.when or rule.who)
    in_place = findings.answer(rule.in_place)
    unsure = (when == UNSURE) | findings.holds(*(f"missing {name}" for name in rule.needs))
    if not rule.open_unless_known:
        unsure |= in_place == UNSURE
    barred = findings.holds(*(each for condition in rule.contraindications.values() for each in condition))
    return np.select(
        [~findings.holds(*rule.who) | (when == NO), in_place == YES, barred, unsure],
        [_NOT_APPLICABLE, *map(_STATES.index, (CareState.IN_PLACE, CareState.CONTRAINDICATED, CareState.UNKNOWN))],
        _STATES.index(CareState.CONSIDER),
    )


def _action(name: str, state: CareState, patient: Findings) -> CareAction:
    rule = RULES[name]
    answers = {label: patient.answer(condition)[0] for label, condition in rule.contraindications.items()}
    found, unchecked = (", ".join(label for label in answers if answers[label] == answer) for answer in (YES, UNSURE))
    cautions = []
    if found:
        cautions.append(f"{'Review, given' if state is CareState.IN_PLACE else 'On record'}: {found}.")
    if state is not CareState.IN_PLACE:
        cautions += [f"{text}." for text, condition in rule.cautions.items() if patient.holds(*condition)[0]]
    if unchecked and state in (CareState.CONSIDER, CareState.UNKNOWN):
        cautions.append(f"Could not be checked: {unchecked}.")
    values = "; ".join(described(shown, patient) for shown in rule.shows)
    return CareAction(name, rule.title, rule.advice, state, values, tuple(cautions), rule.source)

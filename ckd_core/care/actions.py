"""Which rules are open for each patient, for a whole population or one patient, from the same evaluation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ckd_core.care.findings import Findings
from ckd_core.care.rules import REASONS, RESULTS, RULES, UNCHECKED, ActionKind, CareRule, Condition, Urgency
from ckd_core.care.values import described, drugs_text
from ckd_core.clinical.staging import kdigo_categories
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

URGENCIES = np.array([*(rule.urgency for rule in RULES), Urgency.NONE], dtype=np.int8)
"""Each rule's urgency, by its place in `RULES`. The last entry serves the index −1, which means no rule."""

MARKED_HAZARD_RATIO = 2
MARKED_RISK_GAIN = 0.15

CRITERIA_READ = (
    "egfr",
    "egfr_typed",
    "acr_mg_g",
    "acr_typed",
    "acr_unit",
    "acr_source",
    "on_krt",
    "diabetes",
    "acei_arb",
)

# The result behind each value that an action's words can show.
BEHIND = {name: name for name in (*RESULTS, "stage")} | {"injury": "creatinine"}
BEHIND |= dict.fromkeys(("dosing_egfr", "crcl", "fall", "fall_since_visit", "fall_1y", "fall_3y"), "egfr")


@dataclass(frozen=True)
class CareAction:
    """One rule's advice for one patient. `text` starts with a verb, and carries the value and its date."""

    rule: CareRule
    text: str
    cautions: tuple[str, ...]
    held_by: tuple[str, ...] = ()
    """Why it is not advised although its rule applies; empty for an open action."""


@dataclass(frozen=True)
class CarePlan:
    open: tuple[CareAction, ...]
    held: tuple[CareAction, ...]
    unchecked: tuple[str, ...]
    """What the data lack, so that nobody takes the absence of an action for the absence of a problem."""

    @property
    def urgency(self) -> Urgency:
        return self.open[0].rule.urgency if self.open else Urgency.NONE

    def first(self, most: int) -> list[CareAction]:
        """Every action for today, and then others up to `most` in all. Those others include no second referral."""
        chosen: list[CareAction] = []
        for each in self.open:
            repeats = each.rule.kind is ActionKind.REFER and any(one.rule.kind is each.rule.kind for one in chosen)
            if each.rule.urgency is Urgency.TODAY or (len(chosen) < most and not repeats):
                chosen.append(each)
        return chosen


def open_rules(patients: Findings, only: ActionKind | None = None) -> BoolArray:
    """Which rules are open, as a row for each patient and a column for each rule. Only one on a topic is open."""
    found = np.zeros((len(patients), len(RULES)), dtype=bool, order="F")
    settled: dict[str, BoolArray] = {}
    for at, rule in enumerate(RULES):
        if only and rule.kind is not only:
            continue
        taken = settled.setdefault(rule.topic, np.zeros(len(patients), dtype=bool))
        found[:, at] = advised(rule, patients) & ~taken
        taken |= found[:, at]
    return found


def advised(rule: CareRule, patients: Findings, when: Condition | None = None) -> BoolArray:
    """Whether the rule applies to each patient, with nothing to hold it back. `when` replaces its condition."""
    return _applies(replace(rule, when=when) if when else rule, patients) & ~patients.holds(*rule.held_by)


def next_rules(opened: BoolArray) -> IntArray:
    """Each patient's first open rule, or −1."""
    first = np.full(len(opened), -1)
    for at in np.flatnonzero(opened.any(axis=0))[::-1]:
        first[opened[:, at]] = at
    return first


def of_kind(opened: BoolArray, kind: ActionKind) -> BoolArray:
    return np.asarray(opened[:, [rule.kind is kind for rule in RULES]].any(axis=1))


def worded(patients: Findings, opened: BoolArray) -> Iterator[tuple[CareRule, IntArray, pd.Series]]:
    """Each rule that is open for anyone, with those patients' positions and its words for each."""
    for at in np.flatnonzero(opened.any(axis=0)):
        rows = np.flatnonzero(opened[:, at])
        yield RULES[at], rows, _text(RULES[at], Findings(patients.facts.iloc[rows], patients.region))


def care_plan(patient: Findings) -> CarePlan:
    """The open and held-back actions of one patient, and what could not be checked."""

    def reasons(terms: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(REASONS[term] for term in terms if patient.holds(term)[0]))

    opened = [rule for rule, is_open in zip(RULES, open_rules(patient)[0], strict=True) if is_open]
    held: dict[str, CareRule] = {}
    for rule in RULES:
        if rule.topic not in {each.topic for each in opened} and _applies(rule, patient)[0]:
            held.setdefault(rule.topic, rule)
    return CarePlan(
        tuple(CareAction(rule, _text(rule, patient).iloc[0], reasons(rule.cautions)) for rule in opened),
        tuple(CareAction(rule, _text(rule, patient).iloc[0], (), reasons(rule.held_by)) for rule in held.values()),
        tuple(words for words, condition in UNCHECKED.items() if patient.holds(*condition)[0]),
    )


def stages(patients: Findings) -> pd.DataFrame:
    """KDIGO's `g` and `a`. There is no stage while results are unstable, on dialysis or for a child."""
    return kdigo_categories(patients.facts).mask(
        pd.Series(patients.holds("no_stage"), patients.facts.index), None, axis=0
    )


def referred_by_results(results: pd.DataFrame, region: str | None) -> BoolArray:
    """Who meets a criterion for referral by the columns `CRITERIA_READ` alone, whatever their risk or history."""
    return of_kind(open_rules(Findings(results, region), ActionKind.REFER), ActionKind.REFER)


def news(now: Findings, opened: BoolArray, before: Findings, was_open: BoolArray) -> BoolArray:
    """Of the actions open now, those that call for an alert. Rows are the same patients in two versions.

    They are an action for today or soon that is new or more urgent, one whose value is markedly worse, and a first
    referral. What has only fallen due is none of these.
    """
    worse = {name: markedly_worse(name, now, before) for name in RESULTS}
    worse["stage"] = now.value("injury_stage") > before.value("injury_stage")
    found, was_referred = np.zeros_like(opened), of_kind(was_open, ActionKind.REFER)
    for at, rule in enumerate(RULES):
        # Among a topic's actions for today, one that comes earlier is graver: "to hospital" after "retest".
        as_urgent = [
            each.topic == rule.topic
            and (place <= at if rule.urgency is Urgency.TODAY else each.urgency >= rule.urgency)
            for place, each in enumerate(RULES)
        ]
        is_referral = rule.kind is ActionKind.REFER
        fresh = ~was_open[:, as_urgent].any(axis=1) if rule.urgency >= Urgency.SOON else ~was_referred
        if (rule.urgency >= Urgency.SOON or is_referral) and not rule.falls_due:
            behind = [worse[BEHIND[shown]] for shown in rule.shows if shown in BEHIND]
            found[:, at] = opened[:, at] & np.any([fresh, *behind], axis=0)
    return found


def markedly_worse(name: str, now: Findings, before: Findings) -> BoolArray:
    result, new, old = RESULTS[name], now.value(name), before.value(name)
    if result.ratio:
        return np.asarray(np.round((new / old) ** result.worse, 6) >= result.ratio)
    return np.asarray(np.round((new - old) * result.worse, 6) >= (result.step or np.inf))


def markedly_higher(risk: FloatArray, before: FloatArray) -> BoolArray:
    """Whether a risk has risen enough for an alert: by a ratio of the cumulative hazard, −ln(1 − risk), or a gain."""
    return np.asarray((1 - risk <= (1 - before) ** MARKED_HAZARD_RATIO) | (risk - before >= MARKED_RISK_GAIN))


def _applies(rule: CareRule, patients: Findings) -> BoolArray:
    applies = patients.holds(*rule.when) & ~patients.holds("died")
    if rule.drugs:
        applies &= patients.holds(*rule.drugs)
    return applies if rule.children else applies & ~patients.holds("child")


def _text(rule: CareRule, patients: Findings) -> pd.Series:
    text = np.full(len(patients), "", dtype=object)
    for at, part in enumerate(re.split(r"\{(\w+)\}", rule.do)):
        if at % 2 == 0:
            text += part
        else:
            words = drugs_text(rule.drugs, patients) if part == "drugs" else described(part, patients)
            text += words.to_numpy(object)
    return pd.Series(text, patients.facts.index, object)

"""The care rules, as the files in `data/` state them.

`urgent.toml`, `referral.toml` and `prevention.toml` have one entry for each rule, with the keys of `CareRule`.
`drugs.toml` has the drugs, their limits and their combinations, and `terms.toml` the terms that conditions use.
After changing any of them, run `python -m scripts.rules` to bring docs/rules.md up to date.

A condition is a list of alternatives, such as `["egfr < 60", "ckd and not statin"]`. Each is one or more tests joined
by `and`. A test is a term, a flag of the patient's state, a comparison (`<`, `<=`, `>`, `>=`) or `missing x`.
`not x` needs `x` to be known false, and `unless x` also holds when the data cannot say. A result such as ">60"
settles a comparison only if every value that it allows agrees.
"""

import math
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from importlib.resources import files
from typing import Any

from ckd_core.cohorts.tallies import USUAL_SUPPLY_DAYS

Condition = Sequence[str]
"""Alternatives, any one of which is enough. Each is one or more tests joined by "and"."""
ACR_TEST = "acr_test"
"""The topic of the rules that ask for a urine ACR."""


class Urgency(IntEnum):
    NONE = 0
    ROUTINE = 1
    SOON = 2
    """Within two weeks."""
    TODAY = 3

    @property
    def word(self) -> str:
        return self.name.lower()


class ActionKind(StrEnum):
    ASSESS = "assess"
    REFER = "refer"
    PLAN = "plan"
    DRUG = "drug"
    TREAT = "treat"
    TEST = "test"
    CODE = "code"


@dataclass(frozen=True)
class CareRule:
    """One action, and when it is advised.

    - `do` is the action, with values such as `{potassium}` that `care/values.py` fills in. `advice` goes with it.
    - `when` is the condition, which must be known to hold.
    - `drugs`, if given, are those of which the patient must take one. `{drugs}` names the ones that they take.
    - `topic` joins rules of which only the most urgent is open. It is the rule's name unless given.
    - `held_by` are the terms that withhold the action. Those of its kind are added, unless the file says `safety`.
    - `cautions` are terms that are mentioned beside the action.
    - `children` makes it apply under 18 too.
    - `falls_due` marks an action that opens merely as time passes, and so raises no alert.
    """

    name: str
    kind: ActionKind
    urgency: Urgency
    do: str
    source: str
    when: Condition
    topic: str
    advice: str = ""
    drugs: Sequence[str] = ()
    held_by: Sequence[str] = ()
    cautions: Sequence[str] = ()
    children: bool = False
    falls_due: bool = False

    @property
    def shows(self) -> list[str]:
        """The values that `do` names."""
        return re.findall(r"\{(\w+)\}", self.do)


@dataclass(frozen=True)
class CareResult:
    """`worse` is 1 if a higher value is worse, else −1. A marked worsening is by `step`, or by a factor of `ratio`."""

    column: str
    label: str
    worse: int = 1
    step: float | None = None
    ratio: float | None = None


@dataclass(frozen=True)
class CodedCondition:
    """A flag that any code of these sets raises. If `dated`, the state also has the days since it was recorded."""

    sets: Sequence[str]
    counts_for_days: float = math.inf
    dated: bool = False


@dataclass(frozen=True)
class CareDrug:
    label: str
    usual_days: int = USUAL_SUPPLY_DAYS


def data_file(name: str) -> dict[str, Any]:
    return tomllib.loads(files("ckd_core.care").joinpath("data", f"{name}.toml").read_text(encoding="utf-8"))


_TERMS, _DRUGS = data_file("terms"), data_file("drugs")

RESULTS: Mapping[str, CareResult] = {name: CareResult(**entry) for name, entry in _TERMS["results"].items()}
CODED: Mapping[str, CodedCondition] = {name: CodedCondition(**entry) for name, entry in _TERMS["coded"].items()}
DRUGS: Mapping[str, CareDrug] = {name: CareDrug(**entry) for name, entry in _DRUGS["drugs"].items()}
TERMS: Mapping[str, Condition] = _TERMS["terms"]
COUNTS: Mapping[str, Sequence[str]] = _TERMS["counts"]
"""Values that are the number of these tests that hold."""
REASONS: Mapping[str, str] = _TERMS["reasons"]
"""The words for each term that can hold an action back, or is a caution."""
UNCHECKED: Mapping[str, Condition] = _TERMS["unchecked"]
TESTS_A_YEAR: Mapping[str, Mapping[str, Sequence[int]]] = _TERMS["tests_a_year"]


def _rule(name: str, entry: dict[str, Any]) -> CareRule:
    kind, safety = ActionKind(entry["kind"]), entry.pop("safety", False)
    rule = CareRule(
        **{"topic": name, **entry, "name": name, "kind": kind, "urgency": Urgency[entry["urgency"].upper()]}
    )
    return rule if safety else replace(rule, held_by=(*rule.held_by, *_TERMS["held_by_kind"].get(kind, ())))


def _dosing(drug: str, entry: dict[str, Any]) -> Iterator[CareRule]:
    """A drug's line in the table of doses gives a rule for avoiding it, and one for checking its dose."""
    measure, label = entry.get("by", "dosing_egfr"), DRUGS[drug].label
    avoid = f"Review {label} with the prescriber" if entry.get("taper") else f"Stop {label}"
    levels = {"avoid": ("soon", avoid)} | dict.fromkeys(
        ("reduce", "reduce_from"), ("routine", f"Check the dose of {label}")
    )
    for level, (urgency, verb) in levels.items():
        if limit := entry.get(level):
            rule = {"kind": "drug", "urgency": urgency, "do": f"{verb}: {{{measure}}}", "source": entry["source"]}
            advice = _DRUGS["advice"]["taper" if level == "avoid" and entry.get("taper") else level]
            when = [f"{drug} and {measure} {'<=' if level == 'reduce_from' else '<'} {limit}"]
            name = f"{drug}_{level.removesuffix('_from')}"
            yield _rule(name, rule | {"when": when, "topic": drug, "advice": advice.format(limit=limit)})


_ALL = [
    *(_rule(name, entry) for name, entry in data_file("urgent").items()),
    *(_rule(name, entry) for name, entry in data_file("referral").items()),
    *(_rule(name, entry) for name, entry in _DRUGS["rules"].items()),
    *(rule for drug, entry in _DRUGS["doses"].items() for rule in _dosing(drug, entry)),
    *(_rule(name, entry) for name, entry in data_file("prevention").items()),
]
RULES: tuple[CareRule, ...] = tuple(
    sorted(_ALL, key=lambda rule: (-rule.urgency, rule.urgency is Urgency.SOON and rule.kind is ActionKind.TEST))
)
"""A patient's next action is the first that is open: by urgency, then as the files have them, but urgent tests last."""

"""When a mark on an action stops standing: the patient is worse, or the data show what became of the action.

A *task* is what one mark is about. It is a rule's topic, except that all the reasons to refer are one task.
"""

from collections.abc import Collection
from datetime import date, timedelta

import numpy as np
import pandas as pd

from ckd_core.care import actions
from ckd_core.care.findings import Findings
from ckd_core.care.rules import ACR_TEST, DRUGS, RESULTS, RULES, ActionKind, CareRule, Urgency
from ckd_core.care.values import day_text, described
from ckd_core.statistics.arrays import BoolArray, FloatArray

REFERRAL = "refer"
TASKS = np.array([REFERRAL if rule.kind is ActionKind.REFER else rule.topic for rule in RULES], dtype=object)
"""Each rule's task, by its place in `RULES`."""
RULE_NAMED = {rule.name: rule for rule in RULES}
UNSEEN_DAYS = 56
"""How long a referral waits for its visit before it is reopened. This is the product's own choice."""
DONE_LASTS_DAYS = 90
DONE_TODAY_LASTS_DAYS = 14
"""Care that was needed today, and that the data still call for, cannot wait a quarter for a second look."""
SEEN_LASTS_DAYS = 456
"""As long as the rules take a kidney team to follow a patient whom it has seen."""
Covered = dict[str, tuple[int, str]]
"""By topic, an open action's urgency and, if it is for today, its words."""

_EPOCH = date(1970, 1, 1)
_WATCHED = [name for name, result in RESULTS.items() if result.step or result.ratio]
_TESTS = {ACR_TEST: "acr", "potassium": "potassium", "bloods_after_starting": "potassium"}
_STARTED = {
    "ras_blocker": ("acei_arb", "an ACE inhibitor or ARB"),
    "sglt2_inhibitor": ("sglt2_inhibitor", "an SGLT2 inhibitor"),
    "finerenone": ("finerenone", "finerenone"),
    "statin": ("statin", "a statin"),
}
# Data that end longer than this before a mark are on a calendar of their own, as shifted or simulated dates are.
_SAME_CALENDAR_DAYS = 183


def task_name(rule: CareRule) -> str:
    """The action's name without any patient's values, such as "Start a statin"."""
    if rule.kind is ActionKind.REFER:
        return "Refer to nephrology"
    return rule.do.partition(":")[0].format_map({"drugs": "drugs", "stage": "1 to 3"})


def of_tasks(tasks: np.ndarray) -> BoolArray:
    """Which rules belong to each task, as a row for each task and a column for each rule."""
    places, distinct = pd.factorize(tasks)
    return np.asarray((distinct[:, None] == TASKS)[places], dtype=bool)


def covered(patients: Findings, opened: BoolArray) -> list[Covered]:
    found: list[Covered] = [{} for _ in opened]
    for patient, at in zip(*np.nonzero(opened), strict=True):
        found[patient][RULES[at].topic] = int(RULES[at].urgency), ""
    for rule, places, texts in actions.worded(patients, opened & (actions.URGENCIES[:-1] == Urgency.TODAY)):
        for patient, text in zip(places, texts, strict=True):
            found[patient][rule.topic] = int(rule.urgency), text
    return found


def results_seen(patients: Findings) -> list[dict[str, float]]:
    """What a later extract is compared with: results by their columns, and days counted from 1970."""
    seen = {RESULTS[name].column: patients.value(name) for name in _WATCHED} | {"day": _today(patients)}
    seen |= {f"{test}_day": _day_of(test, patients) for test in ("egfr", "acr", "potassium")}
    rows = pd.DataFrame(seen).to_dict("records")
    return [{name: value for name, value in row.items() if np.isfinite(value)} for row in rows]


def is_worse(patients: Findings, opened: BoolArray, marked: pd.DataFrame, referred: BoolArray) -> BoolArray:
    """Whether each marked action has become worse. `opened` has only the rules of the mark's own task.

    It has if a reason for it is new or more urgent, if it is for today and rests on another result, or if a result
    behind it is markedly worse. One more routine reason is no news about a patient who is `referred` already.
    """
    worse = [
        any(_is_new(now, (then or {}).get(topic), sent or then is None) for topic, now in open_now.items())
        for open_now, then, sent in zip(covered(patients, opened), marked["covers"], referred, strict=True)
    ]
    found, before = np.array(worse, dtype=bool), Findings(_seen(marked), patients.region)
    for name in _WATCHED:
        rests_on_it = opened[:, [name in _behind(rule) for rule in RULES]].any(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            found |= rests_on_it & actions.markedly_worse(name, patients, before)
    return found


def _is_new(now: tuple[int, str], then: tuple[int, str] | None, covers_routine: bool) -> bool:
    urgency, text = then or (Urgency.ROUTINE if covers_routine else Urgency.NONE, "")
    return now[0] > urgency or now[1] not in ("", text)


def _behind(rule: CareRule) -> set[str]:
    """The results that an action rests on. A referral, and an action that names none, rest on eGFR and ACR."""
    shown = {actions.BEHIND[each] for each in rule.shows if each in actions.BEHIND}
    return shown | {"egfr", "acr"} if rule.kind is ActionKind.REFER or not shown else shown


def records_visits(columns: Collection[str]) -> bool:
    """Whether a state with these columns would show a visit to a kidney clinic."""
    return "nephrology_days" in columns


def what_closes(rule: CareRule, patients: Findings, marked: pd.DataFrame, is_open: BoolArray) -> np.ndarray:
    """For marks on one rule that is no referral: the test, drug or code that the data now show, or ""."""
    found = np.full(len(patients), "", dtype=object)
    if rule.kind is ActionKind.TEST:
        # A new result closes the test even if it calls for another.
        test, seen = _TESTS.get(rule.topic, "egfr"), _seen(marked)
        value, was = patients.value(test), Findings(seen, None).value(test)
        tested = (_day_of(test, patients) > seen[f"{test}_day"]) | (np.isfinite(value) & np.isnan(was))
        if not patients.holds("dated").any():
            tested |= np.isfinite(value) & ~np.isclose(value, was)
        claimed = _today(patients) - patients.value(f"{test}_tested_days")
        for at in np.flatnonzero(~is_open & (claimed > seen["day"]) & patients.holds("dated")):
            found[at] = f"a test on {_day_text(claimed[at])}"
        found[tested] = described(test, patients).to_numpy()[tested]
    elif rule.topic in _STARTED:
        flag, drug = _STARTED[rule.topic]
        found[~is_open & patients.holds(flag)] = f"a prescription of {drug}"
    elif rule.kind is ActionKind.DRUG and (rule.drugs or rule.topic in DRUGS):
        drugs = rule.drugs or [rule.topic]
        found[~is_open & patients.holds(" and ".join(f"not {each}" for each in drugs))] = "that the drug has stopped"
    elif rule.name == "code_ckd":
        found[~is_open & patients.holds("ckd_coded")] = "a diagnosis of CKD"
    elif rule.name == "code_dialysis":
        found[~is_open & patients.holds("dialysis and not dialysis_uncoded")] = "a code for dialysis"
    return found


def no_longer_advised(rule: CareRule, patients: Findings) -> np.ndarray:
    """For an action that has gone although nothing shows it done: the result that it rested on, as it is now."""
    said = np.full(len(patients), "that it is no longer advised", dtype=object)
    if name := next((each for each in rule.shows if each in (*RESULTS, "blood_pressure")), None):
        known = np.isfinite(patients.value(name if name in RESULTS else "systolic_bp"))
        said[known] += " (" + described(name, patients).to_numpy()[known] + ")"
    return said


def what_closes_a_referral(patients: Findings, marked: pd.DataFrame) -> np.ndarray:
    found = np.full(len(patients), "", dtype=object)
    found[patients.holds("on_krt")] = "dialysis or a transplant"
    found[patients.holds("under_nephrology")] = "that a kidney team follows them"
    visit, known_through = _day_of("nephrology", patients), _seen(marked)["day"].fillna(_marked_on(marked) - 1)
    for at in np.flatnonzero(visit > known_through):
        found[at] = f"a visit to the kidney clinic on {_day_text(visit[at])}"
    return found


def is_unseen(patients: Findings, marked: pd.DataFrame, complete_through: date | None) -> BoolArray:
    """Whether the data are complete for eight weeks after each referral. They must record visits.

    The weeks count from the day of the mark or, if the data are on a calendar of their own, from their last day then.
    """
    marked_on, data_day = _marked_on(marked), _seen(marked)["day"]
    start = marked_on.mask((marked_on - data_day).abs() > _SAME_CALENDAR_DAYS, data_day).to_numpy()
    end = np.fmin(_today(patients), (complete_through - _EPOCH).days if complete_through else np.nan)
    return np.asarray(end - start >= UNSEEN_DAYS)


def _seen(marked: pd.DataFrame) -> pd.DataFrame:
    columns = [*(RESULTS[name].column for name in _WATCHED), "day", "egfr_day", "acr_day", "potassium_day"]
    return pd.DataFrame([each or {} for each in marked["seen"]], columns=columns, dtype=float)


def _marked_on(marked: pd.DataFrame) -> pd.Series:
    return (marked["created"].reset_index(drop=True) - pd.Timestamp(_EPOCH, tz="UTC")).dt.days.astype(float)


def _today(patients: Findings) -> FloatArray:
    return np.asarray((patients.facts["index_date"] - pd.Timestamp(_EPOCH)).dt.days, dtype=float)


def _day_of(name: str, patients: Findings) -> FloatArray:
    """The day of each patient's newest result, counted from 1970; NaN if it has no date."""
    days = patients.facts.reindex(columns=[f"{name}_days"]).to_numpy(float)[:, 0]
    return np.asarray(_today(patients) - days)


def _day_text(day: float) -> str:
    return day_text(_EPOCH + timedelta(int(day)))

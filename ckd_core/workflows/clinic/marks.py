"""Where each marked action stands today, and a patient's whole history. A mark hides an action, and not the patient."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import copies_of, lineage, open_dataset, require_patient
from ckd_core.care import follow_through
from ckd_core.care.findings import Findings
from ckd_core.care.follow_through import (
    DONE_LASTS_DAYS,
    DONE_TODAY_LASTS_DAYS,
    REFERRAL,
    SEEN_LASTS_DAYS,
    TASKS,
    UNSEEN_DAYS,
    of_tasks,
)
from ckd_core.care.rules import RULES, Urgency
from ckd_core.care.values import day_text
from ckd_core.records.dataset import Dataset
from ckd_core.records.identity import real_ids
from ckd_core.scoring.care import Care, Clinic
from ckd_core.statistics.arrays import BoolArray, IntArray
from ckd_core.workspace import alerts, marks
from ckd_core.workspace.cache import cached
from ckd_core.workspace.marks import EVERY_VERSION, MarkScope
from ckd_core.workspace.marks import Mark as Mark
from ckd_core.workspace.marks import MarkState as MarkState
from ckd_core.workspace.shelf import Artefact

# Marks never change, so they are judged in blocks of these sizes, and a save has only the last few judged again.
_JUDGED_TOGETHER = (10_000, 500)
AWAITED = (MarkState.REFERRED, MarkState.WAITING)
_HIDING = (*AWAITED, MarkState.DONE, MarkState.DECLINED, MarkState.SNOOZED, MarkState.SEEN)
_ROUTINE = np.array([rule.urgency is Urgency.ROUTINE for rule in RULES])
_TODAY = np.array([rule.urgency is Urgency.TODAY for rule in RULES])


class Back(StrEnum):
    """Why an action that a mark hid is on the list again."""

    WORSE = "it is new or worse since"
    ALERT = "there has been an alert since"
    LAPSED = "the mark has run out"
    ASKED = "eight weeks have passed, and these data do not show whether the kidney clinic has seen them"


class Marked(StrEnum):
    """The worklist's filter by mark."""

    NONE = "No mark"
    MINE = "Given to me"
    OVERDUE = "Overdue"
    REFERRED = "Referred"
    GIVEN = "Given to anyone"
    DONE = "Done"
    DECLINED = "Declined"
    SNOOZED = "Snoozed"
    CLOSED = "Closed"


@dataclass(frozen=True, eq=False)
class Marks:
    """`table` has the latest mark on each task, with its patient's `row`, `back`, `hides`, `overdue` and `label`.

    A referral that is still awaited is there too, as not `latest`, if it has been snoozed or given to someone since.
    """

    table: pd.DataFrame
    rows: IntArray
    """The marked patients, in the dataset's order."""
    opened: BoolArray
    passed_over: BoolArray
    """Those patients by `RULES`: what is open, and what of it the list leaves out."""
    last_id: int

    @property
    def waiting(self) -> BoolArray:
        return self.opened & ~self.passed_over

    @property
    def covered(self) -> IntArray:
        """The rows of those who have actions, all of them left out."""
        return self.rows[self.passed_over.any(axis=1) & ~self.waiting.any(axis=1)]

    def passed_over_for(self, rows: IntArray) -> BoolArray:
        found, places = np.zeros((len(rows), len(RULES)), dtype=bool), pd.Index(self.rows).get_indexer(rows)
        found[places >= 0] = self.passed_over[places[places >= 0]]
        return found

    def labels(self, rows: IntArray, beside: Iterable[str] | None = None, named: bool = False) -> list[str]:
        """Such as "Referred; Snoozed", or "" for a patient who has no mark.

        `beside` is the task that each label is shown with. "Done" must not seem to be said of it, if it is of another.
        If `named`, a task that was given to someone says to whom, and by when.
        """
        own, found = self.table[self.table["row"].isin(rows)], dict[int, dict[str, None]]()
        labels = own["label"]
        if beside is not None:
            shown = own["row"].map(dict(zip(rows, beside, strict=True)))
            other = (own["task"] != shown) & ~own["state"].isin([*AWAITED, MarkState.REOPENED])
            stands = own["is_open"] & (own["hides"] | (own["state"] == MarkState.GIVEN))
            labels = labels.mask(other, ("Other: " + labels.str.lower()).where(stands, ""))
            for at in own.index[named & ~other & (own["state"] == MarkState.GIVEN)]:
                labels[at] += f": {own['given_to'][at].partition(' (')[0]}, {day_text(own['due'][at])}"
        for row, label in zip(own["row"], labels, strict=True):
            found.setdefault(row, {})[label] = None
        return ["; ".join(filter(None, found.get(row, ()))) for row in rows]

    def chosen(self, wanted: tuple[Marked, ...], actor: Actor) -> pd.DataFrame:
        """The rows of `table` that any of these filters asks for."""
        table = self.table
        given = table["state"] == MarkState.GIVEN
        mine = table["given_to"] == actor.name if actor.person is None else table["given_to_person"] == actor.person
        by_filter = {
            Marked.MINE: given & mine,
            Marked.OVERDUE: table["overdue"],
            Marked.REFERRED: table["state"].isin([*AWAITED, MarkState.REOPENED]),
            Marked.GIVEN: given,
            Marked.CLOSED: table["state"].isin([MarkState.CLOSED, MarkState.SEEN]),
            Marked.NONE: pd.Series(False, table.index),
        }
        found = [by_filter[each] if each in by_filter else table["state"] == each.lower() for each in wanted]
        return table[np.any(found, axis=0)]

    def rules_of(self, some: pd.DataFrame) -> BoolArray:
        """The marked patients by `RULES`: the open actions that some rows of `table` are about."""
        found, (at, rule) = np.zeros_like(self.opened), np.nonzero(of_tasks(some["task"].to_numpy()))
        found[np.searchsorted(self.rows, some["row"].to_numpy())[at], rule] = True
        return found & self.opened


def marks_of(clinic: Clinic) -> Marks:
    """Of all whom the actor may see."""
    visible, every = clinic.patients.visible, everyones_marks(clinic)
    if (own := visible[every.rows]).all():
        return every
    table = every.table[visible[every.table["row"]]]
    return Marks(table, every.rows[own], every.opened[own], every.passed_over[own], every.last_id)


def everyones_marks(clinic: Clinic) -> Marks:
    """Of every clinic's patients, and of the dead. No page is to show them."""
    database, name = clinic.actor.workspace.database, clinic.dataset.name
    scope, last = scope_of(clinic.actor, clinic.dataset), marks.last_id(database, name)
    return _marks(clinic.care, scope, last, alerts.stamp(database, name) if last else (), date.today())


def history_of(actor: Actor, dataset: Artefact, patient_id: str) -> list[Mark]:
    """Newest first. What a user typed may say anything, even on the demo, so a guest is given none of it."""
    require_patient(actor, dataset, patient_id)
    found = marks.history(actor.workspace.database, scope_of(actor, dataset), patient_id)
    if actor.may(Permission.REVIEW):
        return found
    return [each if each.state in marks.BY_AN_EXTRACT else replace(each, note="", given_to="") for each in found]


def notes_on(clinic: Clinic, patient_ids: pd.Series) -> pd.Series:
    """The team's notes on listed patients, newest first, each with its day and writer. A guest is given none."""
    actor, notes = clinic.actor, dict[str, list[str]]()
    if actor.may(Permission.REVIEW):
        for each in marks.with_notes(actor.workspace.database, scope_of(actor, clinic.dataset)):
            said = f"{day_text(each.created.astimezone())}, {each.actor}: {each.note}"
            notes.setdefault(each.patient_id, []).append(said)
    return patient_ids.map({patient_id: " | ".join(dict.fromkeys(own)) for patient_id, own in notes.items()})


def findings_of(care: Care, rows: IntArray) -> Findings:
    """As `Care.findings`, for rows that may repeat, since a patient can have several marks."""
    distinct, places = np.unique(rows, return_inverse=True)
    return Findings(care.findings(distinct).facts.iloc[places].reset_index(drop=True), care.region)


def scope_of(actor: Actor, dataset: Artefact) -> MarkScope:
    """In another version, a row number is someone else's."""
    open_dataset(actor, dataset)
    only_in = [each.id for each in copies_of(actor, dataset)]
    if _has_real_ids(dataset):
        only_in.append(EVERY_VERSION)
    return MarkScope(dataset.name, tuple(only_in), tuple(each.version for each in lineage(actor, dataset)))


@cached
def _has_real_ids(dataset: Artefact) -> bool:
    return bool(real_ids(Dataset(dataset.folder)).any())


@cached
def _marks(care: Care, scope: MarkScope, last: int, _alerts: tuple[int, ...], today: date) -> Marks:
    ends = [0, *(last - last % size for size in _JUDGED_TOGETHER), last]
    parts = [_judged(care, scope, after, through) for after, through in pairwise(ends)]
    table = _latest(care, pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True))
    back = _why_back(care, table, today)
    overdue = (table["state"] == MarkState.GIVEN) & (table["due"] < pd.Timestamp(today))
    table = table.assign(
        back=back,
        hides=table["latest"] & table["state"].isin(_HIDING) & (back == ""),
        overdue=overdue | (table["latest"] & ((table["state"] == MarkState.REOPENED) | (back == Back.ASKED))),
    )
    rows = np.unique(table["row"].to_numpy(int))
    opened = care.opened(rows)
    found = Marks(table.assign(label=_labels(table)), rows, opened, opened, last)
    return replace(found, passed_over=found.rules_of(table[table["hides"]]))


@cached
def _judged(care: Care, scope: MarkScope, after: int, through: int) -> pd.DataFrame:
    """The marks with these ids, each with its patient's `row`, and whether it `is_open`, `for_today` or `worse`."""
    table = marks.between(care.source.workspace.database, scope, after, through)
    table = table.assign(row=rows_with_ids(care, table["patient_id"]), is_open=False, for_today=False, worse=False)
    table = table[table["row"] >= 0].reset_index(drop=True)
    if len(table):
        rows = table["row"].to_numpy()
        opened = care.opened(rows) & of_tasks(table["task"].to_numpy())
        referred = table["state"].isin([*AWAITED, MarkState.SEEN]).to_numpy()
        table["is_open"], table["for_today"] = opened.any(axis=1), opened[:, _TODAY].any(axis=1)
        table["worse"] = follow_through.is_worse(findings_of(care, rows), opened, table, referred)
    return table


def rows_with_ids(care: Care, ids: pd.Series) -> IntArray:
    """−1 for an id that is not in this version. The few ids are hashed, and not the dataset's many."""
    places, distinct = pd.factorize(ids)
    rows = np.full(len(distinct) + 1, -1)
    if len(distinct):
        found = pc.index_in(care.state["patient_id"].cast(pa.string()), pa.array(distinct, pa.string()))
        rows[np.asarray(found.fill_null(-1))] = np.arange(len(care.state))
    return np.asarray(rows[places])


def _latest(care: Care, every: pd.DataFrame) -> pd.DataFrame:
    """A first release's mark names no task, and stands for each routine one that has no mark of its own."""
    table = every.drop_duplicates(["row", "task"], keep="last").assign(latest=True)
    if len(released := table[table["task"] == ""]):
        at, rule = np.nonzero(care.opened(released["row"].to_numpy()) & _ROUTINE)
        spread = released.iloc[at].assign(task=TASKS[rule], is_open=True)
        urgent = care.column("urgency")[table["row"]] > Urgency.ROUTINE
        table.loc[table["task"] == "", "worse"] = urgent[table["task"] == ""]
        outdated = (table["task"] == "") & table["row"].isin(table["row"][table["version"].notna()])
        table = pd.concat([table[~outdated], spread]).drop_duplicates(["row", "task"])
    referrals = every[(every["task"] == REFERRAL) & ~every["state"].isin([MarkState.SNOOZED, MarkState.GIVEN])]
    referrals = referrals.drop_duplicates("row", keep="last")
    awaited = referrals["state"].isin([*AWAITED, MarkState.REOPENED]) & ~referrals["id"].isin(table["id"])
    if awaited.any():
        table = pd.concat([table, referrals[awaited].assign(latest=False)])
    table = table[table["state"] != MarkState.UNDONE]
    return table.iloc[np.lexsort((table["id"], table["task"] != REFERRAL))].reset_index(drop=True)


def _why_back(care: Care, table: pd.DataFrame, today: date) -> np.ndarray:
    state, released = table["state"], table["version"].isna()
    days = (pd.Timestamp(today, tz="UTC") - table["created"].dt.normalize()).dt.days
    # A mark of the first release hides actions that it never named, so even "not applicable" runs out.
    brief = (state == MarkState.DONE) | (released & (state == MarkState.DECLINED))
    lapsed = (brief & (days > DONE_LASTS_DAYS)) | ((state == MarkState.SEEN) & (days > SEEN_LASTS_DAYS))
    lapsed |= (state == MarkState.DONE) & table["for_today"] & (days > DONE_TODAY_LASTS_DAYS)
    lapsed |= (state == MarkState.SNOOZED) & (table["due"] < pd.Timestamp(today))
    asked = (state == MarkState.REFERRED) & (days >= UNSEEN_DAYS)
    asked &= not follow_through.records_visits(care.state.column_names)
    # An alert of an action is about that action alone. A rise in risk bears on them all.
    alerted = _alerted(care, table, rises_only=True)
    if released.any():
        alerted |= released & _alerted(care, table, rises_only=False)
    why = np.select([table["worse"], alerted, lapsed, asked], [each.value for each in Back], "").astype(object)
    return np.where(state.isin(_HIDING) & table["latest"], why, "")


def _alerted(care: Care, table: pd.DataFrame, rises_only: bool) -> pd.Series:
    source = care.source
    raised = alerts.last_raised(source.workspace.database, source.dataset.name, rises_only) if len(table) else {}
    return pd.to_datetime(table["patient_id"].map(raised), utc=True, format="ISO8601") > table["created"]


def _labels(table: pd.DataFrame) -> pd.Series:
    state = table["state"]
    words = state.replace({MarkState.WAITING: MarkState.REFERRED.value}).map({each: each.label for each in MarkState})
    words = words.astype(object).mask(table["back"] != "", "Back: " + words.astype(str).str.lower())
    words = words.mask(state == MarkState.GIVEN, np.where(table["overdue"], "Overdue", "Given"))
    words = words.mask(table["back"] == Back.ASKED, "Referred: seen yet?")
    words = words.mask(state == MarkState.REOPENED, "Referred: not seen")
    # An action that has opened again since it was closed is a new one.
    return words.mask((state == MarkState.CLOSED) & table["is_open"], "")

"""Mark a patient as reviewed, referred, snoozed or not applicable.

A mark hides the actions that were open when it was made, and not the patient.
"""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import copies_of, open_dataset, require_patient
from ckd_core.care import actions
from ckd_core.care.rules import RULES, Urgency
from ckd_core.errors import Refused
from ckd_core.records.identity import is_real_id, real_ids
from ckd_core.scoring.care import Care, Clinic, open_clinic
from ckd_core.statistics.arrays import IntArray
from ckd_core.workspace import alerts, reviews
from ckd_core.workspace.reviews import EVERY_VERSION, Covered
from ckd_core.workspace.reviews import Review as Review
from ckd_core.workspace.reviews import ReviewState as ReviewState
from ckd_core.workspace.shelf import Artefact

REVIEW_LASTS = timedelta(days=90)


@dataclass(frozen=True, eq=False)
class Marks:
    """Each marked patient's latest mark, by their row in the dataset."""

    states: pd.Series
    covered: IntArray
    """The rows of those whose mark still stands for all that is open."""

    @property
    def labels(self) -> pd.Series:
        return self.states.where(self.states.index.isin(self.covered), "Back: " + self.states.str.lower())


def review_patient(
    actor: Actor, dataset: Artefact, patient_id: str, state: ReviewState, note: str = "", until: date | None = None
) -> Review:
    """`until` is the last day of a snooze; other states have none."""
    actor.require(Permission.REVIEW)
    require_patient(actor, dataset, patient_id)
    if state is not ReviewState.SNOOZED:
        until = None
    elif until is None or until < date.today():
        raise Refused("A snooze needs an end. Choose today or a later date.")
    # In another version, a row number is someone else's.
    lasting = is_real_id(open_dataset(actor, dataset), patient_id)
    clinic = open_clinic(actor, dataset)
    covers = next(iter(_open_now(clinic.care, clinic.patients.rows_of([patient_id]))), {})
    review = Review(state, note.strip(), until, actor.name, datetime.now(UTC), covers)
    with actor.recording(Action.REVIEW, dataset=dataset.name, patient_id=patient_id):
        dataset.require_stored()
        reviews.append(
            actor.workspace.database, dataset.name, EVERY_VERSION if lasting else dataset.id, patient_id, review
        )
    return review


def reviews_of(actor: Actor, dataset: Artefact, patient_id: str) -> list[Review]:
    """Newest first. A note may say anything, even on the demo, so a guest is given none."""
    require_patient(actor, dataset, patient_id)
    found = [review for _, review in reversed(_history(actor, dataset, patient_id))]
    return found if actor.may(Permission.REVIEW) else [replace(review, note="") for review in found]


def marks_of(clinic: Clinic, patient_id: str | None = None) -> Marks:
    """Of all whom the actor may see, or of one."""
    if patient_id is not None:
        require_patient(clinic.actor, clinic.dataset, patient_id)
    patients, latest = clinic.patients, dict(_history(clinic.actor, clinic.dataset, patient_id))
    rows = patients.rows_of(latest) if latest else np.empty(0, dtype=int)
    ids = patients.frame(rows, ["patient_id"])["patient_id"]
    alerted = alerts.last_raised(clinic.actor.workspace.database, clinic.dataset.name) if latest else {}
    standing = [
        not _due(latest[each], alerted.get(each)) and _covers(latest[each], now)
        for each, now in zip(ids, _open_now(clinic.care, rows), strict=True)
    ]
    return Marks(
        pd.Series([latest[each].state.label for each in ids], rows, object), rows[np.array(standing, dtype=bool)]
    )


def _open_now(care: Care, rows: IntArray) -> list[Covered]:
    opened = care.opened(rows)
    found: list[Covered] = [{} for _ in rows]
    for patient, at in zip(*np.nonzero(opened), strict=True):
        found[patient][RULES[at].topic] = int(RULES[at].urgency), ""
    today = opened & (actions.URGENCIES[:-1] == Urgency.TODAY)
    if len(urgent := np.flatnonzero(today.any(axis=1))):
        for rule, places, texts in actions.worded(care.findings(rows[urgent]), today[urgent]):
            for patient, text in zip(urgent[places], texts, strict=True):
                found[patient][rule.topic] = int(rule.urgency), text
    return found


def _covers(review: Review, now: Covered) -> bool:
    """Nothing is new or more urgent, and each action for today is about the very result that was seen."""
    if review.covers is None:
        return all(urgency < Urgency.SOON for urgency, _ in now.values())
    seen = {topic: review.covers.get(topic, (Urgency.NONE, "")) for topic in now}
    return all(urgency <= seen[topic][0] and text in ("", seen[topic][1]) for topic, (urgency, text) in now.items())


def _due(review: Review, alerted: datetime | None) -> bool:
    if alerted and alerted > review.created:
        return True
    if review.until:
        return review.until < date.today()
    return review.state is ReviewState.REVIEWED and datetime.now(UTC) - review.created > REVIEW_LASTS


def _history(actor: Actor, dataset: Artefact, patient_id: str | None = None) -> list[tuple[str, Review]]:
    only_in = [each.id for each in copies_of(actor, dataset)]
    if real_ids(open_dataset(actor, dataset)).any():
        only_in.append(EVERY_VERSION)
    return reviews.history(actor.workspace.database, dataset.name, only_in, patient_id)

"""Mark a patient as reviewed, referred, snoozed or not applicable, and know who is due again."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import compress

import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import among, open_dataset, require_patient
from ckd_core.errors import Refused
from ckd_core.records.identity import is_real_id, real_ids
from ckd_core.workspace import alerts, reviews
from ckd_core.workspace.reviews import EVERY_VERSION
from ckd_core.workspace.reviews import Review as Review
from ckd_core.workspace.reviews import ReviewState as ReviewState
from ckd_core.workspace.shelf import Artefact

REVIEW_LASTS = timedelta(days=90)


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
    review = Review(state, note.strip(), until, actor.name, datetime.now(UTC))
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


def current_reviews(actor: Actor, dataset: Artefact) -> dict[str, ReviewState]:
    """Each patient's latest review, leaving out those who are due again."""
    latest = dict(_history(actor, dataset))
    alerted = alerts.last_raised(actor.workspace.database, dataset.name)
    own = compress(latest.items(), among(actor, dataset, pd.Series(list(latest), dtype=object)))
    return {patient: review.state for patient, review in own if not _due(review, alerted.get(patient))}


def _due(review: Review, alerted: datetime | None) -> bool:
    if alerted and alerted > review.created:
        return True
    if review.until:
        return review.until < date.today()
    return review.state is ReviewState.REVIEWED and datetime.now(UTC) - review.created > REVIEW_LASTS


def _history(actor: Actor, dataset: Artefact, patient_id: str | None = None) -> list[tuple[str, Review]]:
    only_in = [dataset.id, EVERY_VERSION] if real_ids(open_dataset(actor, dataset)).any() else [dataset.id]
    return reviews.history(actor.workspace.database, dataset.name, only_in, patient_id)

"""Today's picture of a dataset, for the home page: who is urgent, what changed, and where care falls short."""

from dataclasses import dataclass

import numpy as np

from ckd_core.access import datasets
from ckd_core.access.actors import Actor, Permission
from ckd_core.care.rules import Urgency
from ckd_core.care.values import day_text
from ckd_core.ingest.cells import counted
from ckd_core.scoring.care import Clinic
from ckd_core.scoring.listing import Ranking
from ckd_core.scoring.quality import CareQuality
from ckd_core.workflows.clinic import worklist
from ckd_core.workflows.clinic.alerts import open_alert_count
from ckd_core.workflows.clinic.worklist import Filters, SortOrder
from ckd_core.workflows.population import care_quality
from ckd_core.workflows.population.care_quality import Gap
from ckd_core.workspace import alerts

_RECENT_DAYS = 7


@dataclass(frozen=True)
class UrgentPatient:
    patient_id: str
    name: str
    """Their id, if they have no name on record."""
    urgency: str
    next_action: str


@dataclass(frozen=True)
class Urgent:
    waiting: dict[Urgency, int]
    """How many patients have each urgency."""
    first: list[UrgentPatient]
    """The top of the worklist, as far as it needs action today or soon. Empty for a role that sees no names."""


@dataclass(frozen=True)
class Changes:
    sentences: list[str]
    open_alerts: int


@dataclass(frozen=True)
class GapCount:
    gap: Gap
    patients: int
    can_be_listed: bool


def who_is_urgent(clinic: Clinic, most: int) -> Urgent:
    """A clinician's counts are the worklist's. Other roles get those of every living patient, marked or not."""
    if not clinic.actor.may(Permission.SEE_PATIENTS):
        urgency = clinic.care.column("urgency")[~clinic.care.column("died")]
        return Urgent({each: int(np.count_nonzero(urgency == each)) for each in Urgency}, [])
    listed = worklist.open_worklist(clinic, Filters(hide_marked=True, urgencies=(Urgency.TODAY, Urgency.SOON)))
    if not len(listed.rows):
        return Urgent(listed.waiting, [])
    rows = worklist.describe_rows(clinic, listed.rows[:most], listed.marks)
    columns = rows.reindex(columns=["patient_id", "name", "urgency", "next_action"]).itertuples(index=False)
    first = [
        UrgentPatient(patient_id, name if isinstance(name, str) and name else patient_id, urgency, action)
        for patient_id, name, urgency, action in columns
    ]
    return Urgent(listed.waiting, first)


def highest_risk_patient(clinic: Clinic) -> str | None:
    """The id of the patient at highest risk whom the actor may see; None if they may see nobody."""
    order = SortOrder.RISK if SortOrder.RISK in worklist.orders(clinic) else None
    rows = worklist.open_worklist(clinic, Filters(order=order)).rows
    return next(iter(worklist.ids_of(clinic, rows[:1])), None)


def count_unscored(clinic: Clinic) -> int:
    """The living to whom the worklist gives no risk, and so no tier."""
    return int(np.count_nonzero(np.isnan(Ranking.of(clinic).risk) & ~clinic.care.column("died")))


def what_changed(clinic: Clinic) -> Changes:
    """Counts of the whole dataset, but for the open alerts, which are the actor's own."""
    actor, dataset = clinic.actor, clinic.dataset
    return Changes([_last_extract(clinic), *_recent_results(clinic)], open_alert_count(actor, dataset))


def largest_gaps(actor: Actor, quality: CareQuality, most: int) -> list[GapCount]:
    """Largest first. A clinician's counts are of the patients whom they can list."""
    lists, found = actor.may(Permission.SEE_PATIENTS), []
    for result in care_quality.results(quality):
        if result.why_not:
            continue
        name = result.measure.name
        by_practice = care_quality.listable(actor, quality, name) if lists else result.gaps
        if patients := int(by_practice.sum()):
            found.append(GapCount(Gap(name), patients, lists))
    return sorted(found, key=lambda each: -each.patients)[:most]


def _last_extract(clinic: Clinic) -> str:
    actor, dataset = clinic.actor, clinic.dataset
    if dataset.version == 1:
        return "This is the first extract. From the next one on, anything new or worse raises an alert."
    day = day_text(dataset.created.astimezone())
    if datasets.restores(dataset):
        return f"On {day} the data were returned to an earlier version."
    raised = alerts.counts_by_version(actor.workspace.database, dataset.name).get(dataset.version, 0)
    whole = "" if actor.clinics is None else " across all clinics"
    return f"The update of {day} raised {counted(raised, 'alert')}{whole}."


def _recent_results(clinic: Clinic) -> list[str]:
    care = clinic.care
    if not (care.source.dated and care.source.common_day) or "egfr_days" not in care.state.column_names:
        return []
    among = clinic.patients.visible if clinic.actor.may(Permission.SEE_PATIENTS) else ~care.column("died")
    tested = int(np.count_nonzero(among & (care.column("egfr_days").astype(float) < _RECENT_DAYS)))
    return [f"{counted(tested, 'patient')} had a new eGFR in the last {_RECENT_DAYS} days of the records."]

"""Alert providers to patients whom new records, and not new cutoffs or a new model, have moved up.

A mailed digest holds counts and a link, and no patient data.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import among, contents, open_dataset, versions
from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.source import Source
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.records.identity import real_ids
from ckd_core.scoring.changes import earlier_risk
from ckd_core.scoring.in_service import current_policy, service_statuses, views_in_service
from ckd_core.scoring.view import View
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.tiers.site_policy import SCOPES, Policy
from ckd_core.tiers.site_policy import UNASSIGNED as UNASSIGNED
from ckd_core.workspace import alerts, mail, settings
from ckd_core.workspace.alerts import Alert as Alert
from ckd_core.workspace.alerts import AlertState as AlertState
from ckd_core.workspace.alerts import Rise
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class Raised:
    """With `why_not`, a version could not be scored, and the next run tries it again."""

    raised: int
    closed: int
    why_not: str | None = None


def alerts_of(actor: Actor, dataset: Artefact) -> list[Alert]:
    """Newest first, and then by risk."""
    if found := _own(actor, dataset):
        actor.record(Action.LIST, "Alerts", dataset.name)
    return found


def open_alert_count(actor: Actor, dataset: Artefact) -> int:
    """Those that are new or seen."""
    open_dataset(actor, dataset)
    if actor.clinics is not None and actor.may(Permission.SEE_PATIENTS):
        return sum(alert.state is not AlertState.DONE for alert in _own(actor, dataset))
    return alerts.open_count(actor.workspace.database, dataset.name)


def mark_alerts(actor: Actor, dataset: Artefact, ids: Sequence[int], state: AlertState) -> None:
    """An alert closed by a death or dialysis stays closed."""
    actor.require(Permission.REVIEW)
    own = [alert for alert in _own(actor, dataset) if alert.id in ids and not alert.closed_because]
    with actor.workspace.database.writing():
        alerts.change(actor.workspace.database, dataset.name, [alert.id for alert in own], state=state)
        for alert in own:
            actor.record(Action.REVIEW, "Marked an alert", dataset.name, alert.patient_id)


def raise_alerts(actor: Actor, dataset: Artefact) -> Raised:
    """Judge, once, each version up to this one against the one before it. The caller holds the update lock."""
    actor.require(Permission.IMPORT)
    if dataset.version == 1 or contents(actor, dataset).shape is Shape.DISCHARGES:
        return Raised(0, 0)
    database, every = actor.workspace.database, versions(actor, dataset.name)
    key = f"alerted-through:{every[0].id}"
    judged = settings.recall(database, key) or 1
    if judged >= dataset.version:
        return Raised(0, 0)
    gone = _gone(open_dataset(actor, dataset)) if _comparable(actor, dataset) else {}
    raised, closed = 0, _close(actor, dataset, gone)
    for before, version in zip(every[judged - 1 :], every[judged : dataset.version], strict=False):
        rises: list[Rise] = []
        if _comparable(actor, before) and _comparable(actor, version):
            try:
                rises = [
                    rise for view in _views(actor, version) for rise in _rises(view) if rise.patient_id not in gone
                ]
            except Refused as refusal:
                if version == dataset:
                    return Raised(raised, closed, f"Version {version.version} could not be scored. {refusal}")
                continue
        with database.writing():
            dataset.require_stored()
            alerts.add(database, dataset.name, version.version, rises)
            settings.remember(database, key, version.version)
        raised += len(rises)
    return Raised(raised, closed)


def _own(actor: Actor, dataset: Artefact) -> list[Alert]:
    every = alerts.listed(actor.workspace.database, dataset.name)
    return list(compress(every, among(actor, dataset, pd.Series([alert.patient_id for alert in every], dtype=object))))


def _comparable(actor: Actor, dataset: Artefact) -> bool:
    return bool(real_ids(open_dataset(actor, dataset)).any())


def _views(actor: Actor, dataset: Artefact) -> list[View]:
    if service_statuses(actor, dataset):
        return views_in_service(actor, dataset)
    raise Refused("No model is in service for it. Choose the KFRE region with ckd site, or use ckd service.")


def _rises(view: View) -> Iterator[Rise]:
    before = earlier_risk(view)
    if before is None:
        return
    # Whoever imports raises alerts for every clinic, and is shown none of them.
    patients, risk = view.scoring.today.frame(["patient_id", "real_id", *SCOPES]), view.today.risk(view.horizon)
    policy = current_policy(view)
    ids = patients["patient_id"]
    earlier_alerts = [
        alert
        for alert in alerts.listed(view.actor.workspace.database, view.dataset.name)
        if alert.question == view.question
    ]
    highest = {alert.patient_id: alert.risk for alert in sorted(earlier_alerts, key=lambda alert: alert.risk)}
    step = _steps(policy, risk, patients)
    in_top_tier = step >= 2 * policy.assign(np.ones(len(risk)), patients)
    risen = np.where(np.isnan(before), in_top_tier, step > _steps(policy, before, patients))
    announced = ids.map(highest).to_numpy(float)
    unannounced = step > _steps(policy, announced, patients)
    providers = patients.get("provider", pd.Series(None, patients.index, object)).fillna(UNASSIGNED)
    tier_before = policy.assign(np.fmax(before, announced), patients)
    names = policy.cutoffs.names
    for row in np.flatnonzero(risen & unannounced & patients["real_id"]):
        # One who both enters a tier and comes near the next is announced for the tier that they have entered.
        tier = int(step[row]) // 2
        reached = bool(tier > tier_before[row])
        yield Rise(
            ids.iloc[row],
            providers.iloc[row],
            view.question,
            names[tier if reached else tier + 1],
            reached,
            float(risk[row]),
            None if np.isnan(before[row]) else float(before[row]),
            view.model.label,
        )


def _steps(policy: Policy, risk: FloatArray, patients: pd.DataFrame) -> IntArray:
    """Two steps to a tier, the second for being near the next, by today's policy. Negative with no risk."""
    return np.asarray(2 * policy.assign(risk, patients) + policy.near_next_tier(risk, patients))


def _gone(dataset: Dataset) -> dict[str, str]:
    """Who has died or is on dialysis, by any record: even one after the complete-through date."""
    held = dataset.contents
    if held.shape is Shape.RECORDS:
        with Source(dataset, held.last_date) as source:
            patients = source.patients
            died, failed = patients["death_date"].notna(), ~np.isnan(onset(source, ["kidney-failure"]))
    else:
        patients = dataset.baseline().reindex(columns=["patient_id", "death", "on_krt", "event"])
        died = patients["death"] == 1
        failed = (patients["on_krt"] == 1) | ((patients["event"] == 1) & (held.outcome == KIDNEY_FAILURE))
    ids = patients["patient_id"]
    return dict.fromkeys(ids[failed], "dialysis or transplant") | dict.fromkeys(ids[died], "died")


def _close(actor: Actor, dataset: Artefact, gone: dict[str, str]) -> int:
    ending = [
        each
        for each in alerts.listed(actor.workspace.database, dataset.name)
        if each.state is not AlertState.DONE and each.patient_id in gone
    ]
    for reason in set(gone.values()):
        ids = [alert.id for alert in ending if gone[alert.patient_id] == reason]
        alerts.change(actor.workspace.database, dataset.name, ids, state=AlertState.DONE, closed_because=reason)
    return len(ending)


@dataclass(frozen=True)
class Deliveries:
    """Alerts behind `failures` and `without_address` stay unmailed, for the next run."""

    sent: int
    failures: tuple[str, ...]
    without_address: tuple[str, ...]


def send_digests(actor: Actor, dataset: Artefact) -> Deliveries | None:
    """One message to each address that has new alerts not yet mailed. None where no server is configured."""
    actor.require(Permission.MANAGE_DATA)
    database, path = actor.workspace.database, actor.workspace.root / mail.SETTINGS_FILE
    if not path.exists():
        return None
    try:
        settings = mail.read_settings(path, actor.workspace.secret())
    except Refused as refusal:
        return Deliveries(0, (str(refusal),), ())
    addresses = {provider.casefold(): address for provider, address in settings.providers.items()}
    waiting: dict[str | None, list[Alert]] = defaultdict(list)
    for alert in alerts.listed(database, dataset.name):
        if alert.state is AlertState.NEW and not alert.mailed:
            waiting[addresses.get(alert.provider.casefold(), settings.others)].append(alert)
    sent, failures = 0, []
    for address, own in waiting.items():
        if address is None:
            continue
        try:
            mail.send(settings, address, *_digest(own, settings.link))
        except (OSError, UnicodeError) as error:
            failures.append(f"The digest for {address} was not delivered ({error}).")
        else:
            alerts.change(database, dataset.name, [alert.id for alert in own], mailed=True)
            sent += 1
    return Deliveries(sent, tuple(failures), tuple(sorted({alert.provider for alert in waiting[None]})))


def _digest(own: Sequence[Alert], link: str) -> tuple[str, str]:
    """Its subject and its text."""
    new, reached = counted(len(own), "new alert"), sum(alert.reached for alert in own)
    counts = f"Reached a higher risk tier: {reached:,}\nCame near one: {len(own) - reached:,}"
    return f"Kidney risk: {new}", f"Your inbox has {new}.\n\n{counts}\n\n{link}\n"

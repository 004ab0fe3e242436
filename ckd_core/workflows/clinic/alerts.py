"""Alert providers to what new records have changed. Both versions are judged by today's rules, model and cutoffs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import compress

import numpy as np
import pandas as pd

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import among, contents, lineage, open_dataset, restores
from ckd_core.care import actions
from ckd_core.care.findings import Findings
from ckd_core.care.rules import ActionKind, Urgency
from ckd_core.errors import Refused
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.dataset import Shape
from ckd_core.records.identity import real_ids
from ckd_core.scoring.care import Care, open_clinic
from ckd_core.scoring.changes import rows_in
from ckd_core.scoring.in_service import current_policy, views_in_service
from ckd_core.scoring.populations import placement_of
from ckd_core.scoring.view import open_view
from ckd_core.statistics.arrays import IntArray
from ckd_core.tiers.policy import percent
from ckd_core.tiers.site_policy import UNASSIGNED as UNASSIGNED
from ckd_core.workflows.clinic.closing import follow_extract
from ckd_core.workspace import alerts, settings
from ckd_core.workspace.alerts import Alert as Alert
from ckd_core.workspace.alerts import AlertState as AlertState
from ckd_core.workspace.alerts import News
from ckd_core.workspace.cohorts import as_frame
from ckd_core.workspace.shelf import Artefact

_REMEMBERED = timedelta(days=365)
_Finder = Callable[[Actor, Artefact, Artefact], Iterator[News]]


@dataclass(frozen=True)
class Raised:
    """With `why_not`, the newest version could not be scored, and the next run looks again for rises in risk."""

    raised: int
    closed: int
    why_not: str | None = None


def alerts_of(actor: Actor, dataset: Artefact) -> list[Alert]:
    """Newest first, and then by urgency and risk. Pass those that reach the screen to `record_shown`."""
    return _own(actor, dataset)


def record_shown(actor: Actor, dataset: Artefact, shown: Sequence[Alert]) -> None:
    actor.record_list(Action.LIST, "Alerts", dataset.name, (alert.patient_id for alert in shown))


def in_words(news: News) -> str:
    if news.risk is None:
        return news.action or ""
    before = "" if news.earlier_risk is None else f"from {percent(news.earlier_risk)} "
    tier = f": {news.tier} tier" if news.reached else ""
    return f"Risk of {news.question} rose {before}to {percent(news.risk)}{tier}"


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
    """Judge, once, each version up to this one against the one before it. The caller holds the update lock.

    Actions are judged first and apart from risks, so that a model that cannot score holds back nothing urgent.
    The marked actions that this version shows done are then closed.
    """
    actor.require(Permission.IMPORT)
    if dataset.version == 1:
        return Raised(0, 0)
    follow_revert(actor, dataset)
    if contents(actor, dataset).shape is Shape.DISCHARGES:
        return Raised(0, 0)
    every, raised, why_not = lineage(actor, dataset), 0, None
    # What has been judged is kept under the first version's id. Where damage has lost that, the alerts show it.
    shown = [] if every[0].is_identified else alerts.counts_by_version(actor.workspace.database, dataset.name)
    for name, find in (("actions-alerted-through", _new_actions), ("alerted-through", _rises)):
        count, refusal = _judge(actor, every, f"{name}:{every[0].id}", max(shown, default=1), find)
        raised, why_not = raised + count, why_not or refusal
    follow_extract(actor, dataset)
    gone = _gone(actor, dataset) if _waiting(actor, dataset) and _comparable(actor, dataset) else {}
    return Raised(raised, _close(actor, dataset, gone), why_not)


def foreseen(actor: Actor, before: Artefact, version: Artefact) -> list[News]:
    """The alerts that a version would raise, were it published after `before`. They are of every clinic."""
    actor.require(Permission.MANAGE_DATA)
    found: dict[str, News] = {}
    for find in (_new_actions, _rises) if _both_current(actor, before, version) else ():
        with suppress(Refused):
            found = {each.patient_id: each for each in find(actor, before, version)} | found
    return list(found.values())


def follow_revert(actor: Actor, dataset: Artefact) -> tuple[int, int]:
    """Leave the alerts as the versions that still count would have. Gives how many are withdrawn, and how many back.

    It is done once for each revert, so the next update finishes one that was cut short.
    """
    actor.require(Permission.IMPORT)
    database, kept = actor.workspace.database, lineage(actor, dataset)
    revert = next(filter(restores, reversed(kept)), None)
    if revert is None or settings.recall(database, key := f"alerts-reverted:{revert.id}"):
        return 0, 0
    comparable = _comparable(actor, dataset)
    gone, on_krt = (_gone(actor, dataset), _on_krt(actor, dataset).to_dict()) if comparable else ({}, {})
    with database.writing():
        dataset.require_stored()
        before = {each.id for each in _waiting(actor, dataset)}
        withdrawn = alerts.keep_only(database, dataset.name, [each.version for each in kept])
        standing = alerts.listed(database, dataset.name)
        newest = {each.patient_id: each.id for each in reversed(standing)}
        # With dialysis or a transplant, it is the newest alert that tells of what is urgent.
        wrongly_closed = [
            each.id
            for each in standing
            if each.closed_because and each.patient_id in on_krt and each.patient_id not in gone
            if not on_krt[each.patient_id] or each.id == newest[each.patient_id]
        ]
        alerts.change(database, dataset.name, wrongly_closed, state=AlertState.NEW, closed_because=None)
        _close(actor, dataset, gone)
        settings.remember(database, key, True)
        return withdrawn, sum(each.id not in before for each in _waiting(actor, dataset))


def _judge(actor: Actor, every: list[Artefact], key: str, judged: int, find: _Finder) -> tuple[int, str | None]:
    """`key` is of the setting that outranks `judged`, the last version not to be judged again."""
    database, dataset, raised = actor.workspace.database, every[-1], 0
    judged = settings.recall(database, key) or judged
    for place, version in enumerate(every):
        if version.version <= judged or restores(version):
            continue
        before = next((each for each in reversed(every[:place]) if not each.damage()), None)
        try:
            found = list(find(actor, before, version)) if before and _both_current(actor, before, version) else []
        except Refused as refusal:
            if version == dataset:
                return raised, f"Version {version.version} could not be scored. {refusal}"
            continue
        gone = _gone(actor, dataset) if found and version != dataset else {}
        found = [each for each in found if each.patient_id not in gone]
        with database.writing():
            dataset.require_stored()
            alerts.add(database, dataset.name, version.version, found)
            settings.remember(database, key, version.version)
        raised += len(found)
    return raised, None


def _own(actor: Actor, dataset: Artefact) -> list[Alert]:
    every = alerts.listed(actor.workspace.database, dataset.name)
    return list(compress(every, among(actor, dataset, pd.Series([alert.patient_id for alert in every], dtype=object))))


def _comparable(actor: Actor, dataset: Artefact) -> bool:
    return bool(real_ids(open_dataset(actor, dataset)).any())


def _both_current(actor: Actor, before: Artefact, version: Artefact) -> bool:
    """A table with outcomes is history."""
    return all(_comparable(actor, each) and not contents(actor, each).outcome for each in (before, version))


def _new_actions(actor: Actor, before: Artefact, version: Artefact) -> Iterator[News]:
    """One for each patient, with the most urgent. Whoever imports raises them for every clinic, and is shown none."""
    now, then = open_clinic(actor, version).care, open_clinic(actor, before).care
    rows = np.flatnonzero(
        ((now.column("urgency") >= Urgency.SOON) | now.column(ActionKind.REFER)) & now.column("real_id")
    )
    earlier, patients = rows_in(now.state, then.state)[rows], now.findings(rows)
    known = earlier >= 0
    was = then.findings(earlier[known]).facts.set_axis(rows[known]).reindex(rows)
    was_open = then.opened(np.maximum(earlier, 0)) & known[:, None]
    news = actions.news(patients, now.opened(rows), Findings(was, then.region), was_open)
    who = _who(now, rows)
    for rule, places, texts in actions.worded(patients, news & (news.cumsum(axis=1) == 1)):
        for place, text in zip(places, texts, strict=True):
            patient_id, provider = who[place]
            yield News(patient_id, provider, rule.urgency.word, text)


def _rises(actor: Actor, before: Artefact, version: Artefact) -> Iterator[News]:
    """A higher tier, or a marked rise in the top one, beyond both the last version and any recent such alert."""
    earlier_alerts = alerts.listed(actor.workspace.database, version.name)
    told = {alert.patient_id for alert in earlier_alerts if alert.version == version.version}
    for view in views_in_service(actor, version):
        try:
            last = open_view(actor, before, view.model.exact_name)
        except Refused:
            continue
        now, then = open_clinic(actor, version).care, open_clinic(actor, before).care
        risk, policy, placement = now.risk(view.scoring, view.horizon), current_policy(view), placement_of(now.state)
        was = np.append(then.risk(last.scoring, view.horizon), np.nan)[rows_in(now.state, then.state)]
        lately = (each for each in reversed(earlier_alerts) if version.created - each.created < _REMEMBERED)
        # Another model's risk is no yardstick for this one's.
        same = view.question, view.model.label
        latest = {each.patient_id: each.risk for each in lately if (each.question, each.model) == same}
        known = np.fmax(was, pd.Series(now.column("patient_id")).map(latest).to_numpy(float))
        tier, tier_known = policy.assign(risk, placement), policy.assign(known, placement)
        in_top = policy.flags(risk, placement)
        # Who had no risk before is news only in the top tier.
        reached = (tier > tier_known) & (in_top | ~np.isnan(known))
        rows = np.flatnonzero((reached | (in_top & actions.markedly_higher(risk, known))) & now.column("real_id"))
        for row, (patient_id, provider) in zip(rows, _who(now, rows), strict=True):
            if patient_id not in told:
                yield News(
                    patient_id,
                    provider,
                    question=view.question,
                    tier=policy.cutoffs.names[tier[row]],
                    reached=True,
                    risk=float(risk[row]),
                    earlier_risk=None if np.isnan(was[row]) else float(was[row]),
                    model=view.model.label,
                )


def _who(care: Care, rows: IntArray) -> list[tuple[str, str]]:
    patients = as_frame(care.state, rows, ["patient_id", "provider"]).reindex(columns=["patient_id", "provider"])
    return [(each, provider if isinstance(provider, str) else UNASSIGNED) for each, provider in patients.to_numpy()]


def _on_krt(actor: Actor, dataset: Artefact) -> pd.Series:
    """By id, whether each of its patients is on dialysis or transplanted."""
    patients = as_frame(open_clinic(actor, dataset).care.state, columns=["patient_id", "on_krt"])
    return patients.reindex(columns=["patient_id", "on_krt"]).set_index("patient_id")["on_krt"] == 1


def _gone(actor: Actor, dataset: Artefact) -> dict[str, str]:
    """Who has died, or is on dialysis or transplanted and has nothing urgent open."""
    care, on_krt = open_clinic(actor, dataset).care, _on_krt(actor, dataset)
    failed = on_krt.to_numpy() & (care.column("urgency") < Urgency.SOON)
    if contents(actor, dataset).outcome == KIDNEY_FAILURE:
        failed |= (open_dataset(actor, dataset).baseline()["event"] == 1).to_numpy()
    ids = on_krt.index
    return dict.fromkeys(ids[failed], "dialysis or transplant") | dict.fromkeys(ids[care.column("died")], "died")


def _waiting(actor: Actor, dataset: Artefact) -> list[Alert]:
    return [each for each in alerts.listed(actor.workspace.database, dataset.name) if each.state is not AlertState.DONE]


def _close(actor: Actor, dataset: Artefact, gone: dict[str, str]) -> int:
    ending = [each for each in _waiting(actor, dataset) if each.patient_id in gone]
    for reason in set(gone.values()):
        ids = [alert.id for alert in ending if gone[alert.patient_id] == reason]
        alerts.change(actor.workspace.database, dataset.name, ids, state=AlertState.DONE, closed_because=reason)
    return len(ending)

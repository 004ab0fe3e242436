"""Who needs attention: the worklist's views, filters, pages and exports."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.access.actors import Action, Permission
from ckd_core.care import actions
from ckd_core.care.rules import ACR_TEST, RULES, ActionKind, Urgency
from ckd_core.clinical.ckdpc import ONSET
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.cohorts.cohort import Cohort
from ckd_core.progress import in_parts
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.dataset import Dataset
from ckd_core.reports.clinic.worklist import (
    ALREADY_CKD,
    FILE_COLUMNS,
    NOT_SEEN,
    listed_patients,
    range_text,
    worklist_file,
)
from ckd_core.reports.downloads import TableFile
from ckd_core.reports.wording import KFRE_IGNORES_DEATH
from ckd_core.scoring.care import Care, Clinic, range_model, scored_rows, views_of, why_unscored, withheld_by
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.listing import Ranking
from ckd_core.scoring.listing import SortOrder as SortOrder
from ckd_core.scoring.sources import PatientSource
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.tiers.site_policy import NOT_SCORED as NOT_SCORED
from ckd_core.workflows.clinic.marks import Marked, Marks, marks_of, notes_on
from ckd_core.workflows.clinic.risks import ranges_in
from ckd_core.workflows.population.care_quality import Gap, gap_patients
from ckd_core.workspace.cache import cached
from ckd_core.workspace.shelf import Artefact

_EXPORTED_AT_ONCE = 250_000
_EXPORTED = (
    *("patient_id", "urgency", "next_action", "kinds", "egfr", "egfr_date", "risk", "tier", "actions"),
    *("name", "provider", "clinic", "age", "egfr_source", "egfr_bound", "egfr_slope", "acr_mg_g", "acr_source"),
    *("g", "a", "stage_confirmed", "not_scored_reason", "review", "predicts", "model", "policy", "as_of"),
    *("risk_low", "risk_high"),
)


class Listed(StrEnum):
    """The worklist's views. One that is named like an `ActionKind` holds the patients with an action of that kind."""

    ALL_ACTIONS = "All actions"
    ASSESS = "Assess"
    REFER = "Refer"
    PLAN = "Plan"
    DRUG = "Drugs"
    TREAT = "Treat"
    TEST = "Test"
    CODE = "Code"
    NEEDS_ACR = "Needs an ACR"
    NO_CKD = "No CKD on record"
    EVERYONE = "Everyone"

    @property
    def usual_order(self) -> SortOrder:
        return SortOrder.NARROWING if self is Listed.NEEDS_ACR else SortOrder.URGENCY


@dataclass(frozen=True)
class Filters:
    """Within one filter any value will do. A search looks at everyone, whatever the view and the filters."""

    listed: Listed = Listed.EVERYONE
    search: str = ""
    order: SortOrder | None = None
    hide_marked: bool = False
    urgencies: tuple[Urgency, ...] = ()
    providers: tuple[str, ...] = ()
    clinics: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()
    stages: tuple[str, ...] = ()
    marks: tuple[Marked, ...] = ()
    gap: Gap | None = None

    @property
    def names_patients(self) -> bool:
        """Whether it asks for patients by a mark or a gap in care, and so for them all, with or without an action."""
        return bool(self.gap or set(self.marks) - {Marked.NONE})

    @property
    def kind(self) -> str | None:
        """The kind or the topic of the actions in view, if they are of one."""
        if self.search:
            return None
        return ACR_TEST if self.listed is Listed.NEEDS_ACR else ActionKind.__members__.get(self.listed.name)


@dataclass(frozen=True, eq=False)
class Worklist:
    rows: IntArray
    """The dataset's patients who are listed, in order."""
    counts: dict[Listed, int]
    """In each view, with the filters applied."""
    waiting: dict[Urgency, int]
    """Of all whom the actor may see, by their most urgent action that no mark hides, whatever the filters."""
    marks: Marks


def open_worklist(clinic: Clinic, filters: Filters) -> Worklist:
    patients, marks, ranking = clinic.patients, marks_of(clinic), Ranking.of(clinic)
    urgency, views = clinic.care.column("urgency"), _views(clinic.care)
    unmarked, left = patients.visible.copy(), urgency.copy()
    unmarked[marks.covered] = False
    left[marks.rows] = actions.URGENCIES[actions.next_rules(marks.waiting)]
    hiding = filters.hide_marked and not filters.names_patients
    if hiding:
        urgency, views = left, _without_marked(views, marks)
    order = filters.order or filters.listed.usual_order
    moved = hiding and order is SortOrder.URGENCY and marks.passed_over.any()
    ranked = ranking.rows_by(urgency) if moved else ranking.rows(order)
    wanted = _filtered(clinic, filters, marks, urgency) & (unmarked if hiding else patients.visible)
    if search := filters.search.strip():
        rows = ranked[patients.matching(search)[ranked]]
        # Someone who types a whole id wants that patient before the others whose ids contain it.
        rows = rows[np.argsort(~np.isin(rows, patients.rows_of([search])), kind="stable")]
    else:
        in_any_view = filters.names_patients and filters.listed is Listed.ALL_ACTIONS
        rows = ranked[(wanted & views[Listed.EVERYONE if in_any_view else filters.listed])[ranked]]
    return Worklist(
        rows,
        {listed: int(np.count_nonzero(members & wanted)) for listed, members in views.items()},
        {each: int(np.count_nonzero(unmarked & (left == each))) for each in Urgency},
        marks if hiding else replace(marks, passed_over=_out_of_focus(clinic, filters, marks)),
    )


def _without_marked(views: dict[Listed, BoolArray], marks: Marks) -> dict[Listed, BoolArray]:
    found, waiting = dict(views), marks.waiting
    for listed in views if marks.passed_over.any() else ():
        if kind := Filters(listed).kind:
            found[listed] = views[listed].copy()
            found[listed][marks.rows] = waiting[:, [kind in (rule.kind, rule.topic) for rule in RULES]].any(axis=1)
    return found


def _out_of_focus(clinic: Clinic, filters: Filters, marks: Marks) -> BoolArray:
    """Under a filter by mark, a row shows the action that has the mark, unless another is urgent and still waits."""
    if not filters.marks:
        return np.zeros_like(marks.opened)
    urgent = marks.waiting & (actions.URGENCIES[:-1] >= Urgency.SOON)
    return np.asarray(marks.opened & ~urgent & ~marks.rules_of(marks.chosen(filters.marks, clinic.actor)))


def choices(source: PatientSource, column: str) -> list[str]:
    """The dataset's providers or clinics."""
    return _choices(source.dataset, column)


def orders(clinic: Clinic) -> list[SortOrder]:
    return Ranking.of(clinic).orders


def tier_names(clinic: Clinic) -> list[str]:
    """By tier number, in which −1 is no tier."""
    return [*(current_policy(clinic.view).cutoffs.names if clinic.view else ()), NOT_SCORED]


def ids_of(clinic: Clinic, rows: IntArray) -> pd.Series:
    """Enough to open a clicked row before the list is described."""
    return clinic.patients.frame(rows, ["patient_id"])["patient_id"]


def describe_rows(clinic: Clinic, rows: IntArray, marks: Marks, kind: str | None = None) -> pd.DataFrame:
    """As `listed_patients`, with `risk, risk_low, risk_high, risk_text, tier, lowest_tier, policy, review, mark`.

    Where `tier_misleads`, the tier is not to be named.
    """
    rows = clinic.patients.among(rows)
    clinic.actor.record_list(Action.LIST, "Worklist", clinic.dataset.name, ids_of(clinic, rows))
    table = _described(clinic, rows, marks, kind).assign(risk_text="")
    table["tier_misleads"] = _tier_misleads(clinic, rows, table)
    named = clinic.actor.may(Permission.REVIEW)
    table["mark"] = np.array(marks.labels(rows, table["task"], named), dtype=object)
    if clinic.view:
        policy, by = current_policy(clinic.view), "" if clinic.view.model.equation else " by KFRE"
        figures = zip(table["risk"], table["risk_low"], table["risk_high"], policy.applied_to(table), strict=True)
        texts = [
            cutoffs.percent(each) if each >= 0 else range_text(least, most, cutoffs) + by if least >= 0 else ""
            for each, least, most, (cutoffs, _) in figures
        ]
        table["risk_text"] = np.array(texts, dtype=object)
    return table


def export_table(clinic: Clinic, listed: Worklist) -> pd.DataFrame:
    """The list as it is filtered, with the columns of `ckd worklist`."""
    table = _in_full(clinic, listed, _EXPORTED)
    if view := clinic.view:
        table["predicts"] = view.question
        table["model"] = f"{view.model.label} (synthetic data)" if clinic.dataset.synthetic else view.model.label
    return pd.DataFrame({name: table[name] for name in _EXPORTED if name in table}, copy=False)


def export_file(clinic: Clinic, listed: Worklist, kind: str | None = None) -> TableFile:
    """The list as the page shows it, with the team's notes. `kind` is that of the actions in view."""
    table, rows, view = _in_full(clinic, listed, FILE_COLUMNS, kind), clinic.patients.among(listed.rows), clinic.view
    mark, marked = np.full(len(rows), "", dtype=object), np.isin(rows, listed.marks.table["row"])
    mark[marked] = listed.marks.labels(rows[marked], table["task"][marked], clinic.actor.may(Permission.REVIEW))
    table["mark"], table["notes"] = mark, notes_on(clinic, table["patient_id"])
    about = [f"Risk is of {view.question}, by {view.model.label}."] if view else []
    if view and view.model.candidate in EQUATIONS:
        about.append(KFRE_IGNORES_DEATH)
    clinic.actor.record_list(Action.EXPORT, "The worklist", clinic.dataset.name, table["patient_id"].to_numpy())
    return worklist_file(table, about)


def _in_full(clinic: Clinic, listed: Worklist, wanted: tuple[str, ...], kind: str | None = None) -> pd.DataFrame:
    """Every row of the list, in its order, with those of the wanted columns that the data have."""
    clinic.actor.require(Permission.EXPORT)
    rows = clinic.patients.among(listed.rows)
    # Patients are far quicker to read in the dataset's order than in the list's.
    parts = []
    for part in in_parts(np.array_split(np.sort(rows), len(rows) // _EXPORTED_AT_ONCE + 1)):
        table = _described(clinic, part, listed.marks, kind)
        if "tier_misleads" in wanted:
            table["tier_misleads"] = _tier_misleads(clinic, part, table)
        parts.append(table.filter(wanted))
    places = np.cumsum(np.bincount(rows))[rows] - 1
    return pd.DataFrame(
        {name: np.concatenate([part[name].to_numpy() for part in parts])[places] for name in parts[0]}, copy=False
    )


def _described(clinic: Clinic, rows: IntArray, marks: Marks, kind: str | None = None) -> pd.DataFrame:
    care, view, risk = clinic.care, clinic.view, Ranking.of(clinic).risk[rows]
    outcome, (low, high) = view.model.outcome if view else KIDNEY_FAILURE, _ranges(clinic, rows, risk)
    reasons, passed_over = model_reasons(clinic, rows), marks.passed_over_for(rows)
    table = listed_patients(care.findings(rows), care.opened(rows), risk, reasons, kind, outcome, passed_over)
    review, marked = np.full(len(rows), "", dtype=object), np.isin(rows, marks.table["row"])
    review[marked] = marks.labels(rows[marked])
    added: dict[str, Any] = {"risk": risk, "risk_low": low, "risk_high": high}
    added |= {"tier": None, "lowest_tier": False, "review": review}
    if view:
        policy = current_policy(view)
        tiers, labels = policy.assign(risk, table), [label for _, label in policy.applied_to(table)]
        added |= {"tier": np.array([*policy.cutoffs.names, None])[tiers], "lowest_tier": tiers == 0, "policy": labels}
    for name, values in added.items():
        table[name] = values
    return table


def _tier_misleads(clinic: Clinic, rows: IntArray, table: pd.DataFrame) -> BoolArray:
    """Where a missing input could change the tier, or it is the lowest and anything is urgent or raised."""
    if clinic.view is None:
        return np.zeros(len(rows), dtype=bool)
    low, high = (current_policy(clinic.view).assign(table[end].to_numpy(), table) for end in ("risk_low", "risk_high"))
    misleads = np.asarray(low != high)
    if (lowest := table["lowest_tier"].to_numpy(bool)).any():
        urgent = clinic.care.column("urgency")[rows[lowest]] >= Urgency.SOON
        misleads[lowest] |= urgent | _other_raised(clinic, rows[lowest], table[lowest])
    return misleads


def _other_raised(clinic: Clinic, rows: IntArray, placement: pd.DataFrame) -> BoolArray:
    raised = np.zeros(len(rows), dtype=bool)
    for view in views_of(clinic)[1:]:
        if not why_unscored(view.scoring):
            risk = clinic.care.risk(view.scoring, view.horizon)[rows]
            most = np.fmax(risk, _ranges(replace(clinic, view=view), rows, risk)[1])
            raised |= current_policy(view).assign(most, placement) > 0
    return raised


def _ranges(clinic: Clinic, rows: IntArray, risk: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The ends of the range of each patient who lacks an input. A trained model borrows KFRE's."""
    view, (low, high) = clinic.view, np.full((2, len(rows)), np.nan)
    model = range_model(view.model, clinic.care.region) if view and not why_unscored(view.scoring) else None
    if not (view and model and view.horizon in model.horizons):
        return low, high
    scored = scored_rows(view.scoring)[rows]
    wanted = (scored >= 0) & ~clinic.care.column("no_risk")[rows]
    # Only the equation for onset gives a number in spite of a missing input.
    if view.model.candidate != ONSET.name:
        wanted &= np.isnan(risk)
    assert model.equation
    inputs = view.today.frame((*model.equation.columns_read, "outside_study"), scored[wanted])
    ranges = ranges_in(Cohort(inputs.reset_index(drop=True)), model, view.horizon)
    low[wanted], high[wanted] = ranges["low"], ranges["high"]
    return low, high


def model_reasons(clinic: Clinic, rows: IntArray) -> np.ndarray:
    """Why the model gives each of these patients no risk; None where it gives one."""
    if clinic.view is None:
        return np.full(len(rows), "No model in service", dtype=object)
    if refusal := why_unscored(clinic.view.scoring):
        return np.full(len(rows), refusal.rstrip("."), dtype=object)
    scored = scored_rows(clinic.view.scoring)[rows]
    reasons = np.full(len(rows), NOT_SEEN, dtype=object)
    reasons[scored >= 0] = clinic.view.today.not_scored(scored[scored >= 0])
    if clinic.view.model.candidate in EQUATIONS:
        reasons[pd.notna(reasons) & (clinic.care.column("egfr")[rows] >= 60)] = "eGFR is 60 or more"
    if "ckd_by_results" in withheld_by(clinic.view.model):
        reasons[clinic.care.column("ckd_by_results")[rows]] = ALREADY_CKD
    return reasons


def _filtered(clinic: Clinic, filters: Filters, marks: Marks, urgency: np.ndarray) -> BoolArray:
    care = clinic.care
    wanted = np.ones(len(care.state), dtype=bool)
    for column, values in (("provider", filters.providers), ("clinic", filters.clinics)):
        if values and column in clinic.placement:
            wanted &= clinic.placement[column].isin(values).to_numpy(bool)
    if filters.urgencies:
        wanted &= np.isin(urgency, filters.urgencies)
    if filters.tiers and clinic.view:
        wanted &= np.isin(tier_names(clinic), filters.tiers)[Ranking.of(clinic).tiers(current_policy(clinic.view))]
    if filters.stages:
        wanted &= np.asarray(pc.is_in(care.found["g"], pa.array(filters.stages)))
    if filters.marks:
        chosen = np.full(len(wanted), Marked.NONE in filters.marks)
        chosen[marks.table["row"][marks.table["label"] != ""]] = False
        chosen[marks.chosen(filters.marks, clinic.actor)["row"]] = True
        wanted &= chosen
    if filters.gap:
        wanted &= gap_patients(clinic, filters.gap)
    return wanted


@cached
def _views(care: Care) -> dict[Listed, BoolArray]:
    needs_acr = np.any(
        [np.asarray(care.found[f"rule:{rule.name}"]) for rule in RULES if rule.topic == ACR_TEST], axis=0
    )
    return {
        Listed.ALL_ACTIONS: care.column("urgency") > Urgency.NONE,
        **{Listed[kind.name]: care.column(kind.value) for kind in ActionKind},
        Listed.NEEDS_ACR: needs_acr,
        Listed.NO_CKD: ~care.column("any_sign_of_ckd") & ~needs_acr,
        Listed.EVERYONE: np.ones(len(needs_acr), dtype=bool),
    }


@cached
def _choices(dataset: Artefact, column: str) -> list[str]:
    return Dataset(dataset.folder).places(column)

"""A dataset as the clinic sees it: every living patient, with their state and actions, worked out once for everyone.

It needs no model. The risks in service, where there are any, are one input to the rules.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import in_clinics
from ckd_core.care import actions
from ckd_core.care.findings import Findings
from ckd_core.care.rules import ACR_TEST, RULES, ActionKind, Urgency
from ckd_core.care.state.carrying import carried_state
from ckd_core.clinical.ckdpc import DECLINE, ONSET
from ckd_core.clinical.egfr import EgfrEquations, equations_of
from ckd_core.clinical.kfre import EQUATIONS, Kfre
from ckd_core.clinical.plausible import plausible
from ckd_core.clinical.ranges import risk_ranges
from ckd_core.clinical.results import MARKERS, numbers
from ckd_core.clinical.units import reports_in_si
from ckd_core.cohorts.source import PARTS_AT_ONCE
from ckd_core.errors import Refused
from ckd_core.models.model import KFRE_HORIZONS, Model, equation_model
from ckd_core.progress import in_parts
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.scoring.catalogue import (
    ModelRef,
    equations_for,
    load_model,
    models_for,
    models_in_service,
    serving_alongside,
)
from ckd_core.scoring.populations import VisiblePatients, placement_of
from ckd_core.scoring.sources import PatientSource, source_of
from ckd_core.scoring.view import Scoring, View, open_view, require_patients
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.studies.horizons import Horizon
from ckd_core.workspace.cache import cached, is_stored, stored
from ckd_core.workspace.cohorts import as_frame, read_table, write_table
from ckd_core.workspace.shelf import Artefact

_ROWS_AT_ONCE = 100_000
_Judged = TypeVar("_Judged")
_WHO = ("patient_id", "name", "provider", "clinic")
_RISKS = tuple(f"{by}_{horizon.key}" for by in ("kfre", "model") for horizon in KFRE_HORIZONS)
_TERMS = ("no_risk", "any_sign_of_ckd", "ckd_by_results")
_NEW_CKD = {"ckd", "ckd-twice", "ckd-by-labs"}
# What stands in for an input that is missing, only to place a patient who has no risk.
_TYPICAL = {"age": 70, "male": 0.5, "egfr": 120}


@dataclass(frozen=True)
class StateSpec:
    source: PatientSource
    equations: EgfrEquations

    @property
    def table(self) -> pa.Table:
        return _state(self)


@dataclass(frozen=True)
class Care:
    """All that decides the actions. Rows are the dataset's patients, the dead included, and name everyone."""

    source: PatientSource
    region: str | None
    in_service: Scoring | None
    """For kidney failure."""
    kfre: Scoring | None
    """The region's four-variable form, by which guidelines refer whatever is in service."""

    @property
    def state(self) -> pa.Table:
        return StateSpec(self.source, equations_of(self.region)).table

    @property
    def found(self) -> pa.Table:
        """`urgency, g, a, placing, kfre_ranged, acr_worth`, the rules' risks, and flags for kinds, rules and terms."""
        return _found(replace(self, in_service=None) if why_unscored(self.in_service) else self)

    def column(self, name: str) -> np.ndarray:
        return _column(self, name)

    def opened(self, rows: IntArray) -> BoolArray:
        """These patients by `RULES`."""
        taken = self.found.select([f"rule:{rule.name}" for rule in RULES]).take(rows)
        return np.array([np.asarray(column) for column in taken.columns]).T

    def findings(self, rows: IntArray) -> Findings:
        return Findings(as_frame(self.state, rows).join(as_frame(self.found, rows, (*_RISKS, "g", "a"))), self.region)

    def risk(self, scoring: Scoring, horizon: Horizon) -> FloatArray:
        withheld = np.any([self.column(term) for term in withheld_by(scoring.model)], axis=0)
        return np.where(withheld, np.nan, _spread(scoring, scoring.today.risk(horizon)))


@dataclass(frozen=True)
class Clinic:
    """From `open_clinic`. `view` is of the model in service whose risks are shown, if there is one."""

    actor: Actor
    care: Care
    view: View | None

    @property
    def dataset(self) -> Artefact:
        return self.care.source.dataset

    @property
    def patients(self) -> VisiblePatients:
        """The living. Refuses an actor who may see none, by their roles at this moment."""
        return self.visible(with_dead=False)

    def visible(self, with_dead: bool) -> VisiblePatients:
        clinics = self.actor.require(Permission.SEE_PATIENTS).clinics
        self.dataset.require_stored()
        return VisiblePatients(self.care.state, _visible(self.care, clinics, with_dead))

    @cached_property
    def placement(self) -> pd.DataFrame:
        return placement_of(self.care.state)

    @property
    def is_history(self) -> bool:
        """Whether the patients are the rows of a table with outcomes, taken as they were at baseline."""
        return self.care.source.care_day is None


def open_clinic(actor: Actor, dataset: Artefact, view: View | None = None) -> Clinic:
    """With no `view`, the risks are those in service for kidney failure, at the longest horizon."""
    require_patients(actor, dataset)
    model = models_in_service(actor, dataset).get(KIDNEY_FAILURE)
    serving = _view(actor, dataset, model.exact_name if model else None)
    scorings = (
        each.scoring if each else None for each in (serving, _view(actor, dataset, equation_of(actor, dataset)))
    )
    return Clinic(actor, Care(source_of(actor, dataset), region_of(actor, dataset), *scorings), view or serving)


def clinic_view(actor: Actor, dataset: Artefact) -> View | None:
    """The risks that the clinic's pages list, at their longest horizon.

    They are of kidney failure or, where no model serves for that, of an outcome that someone has put in service.
    """
    alongside = serving_alongside(actor, dataset)
    model = next((each for each in models_for(actor, dataset) if each.in_service and each.key not in alongside), None)
    return open_view(actor, dataset, model.exact_name) if model else None


def views_of(clinic: Clinic) -> list[View]:
    """The clinic's own view, and then one for each other question whose model in service can score these data."""
    actor, dataset, own = clinic.actor, clinic.dataset, clinic.view
    models = (model for model in models_in_service(actor, dataset).values() if model)
    others = (each for each in models if not own or each.outcome != own.model.outcome)
    views = [view for view in (own, *(_view(actor, dataset, each.exact_name) for each in others)) if view]
    # A model that someone has put in service for a threshold answers in place of the published equation.
    answered = {falls_under(view.model) for view in views if view.model.study} - {None}
    return [view for view in views if view is own or view.model.study or falls_under(view.model) not in answered]


def falls_under(model: ModelRef) -> int | None:
    """The eGFR threshold that the model's outcome is about, if any."""
    if model.outcome == ONSET.outcome:
        return 60
    return model.study.outcome.egfr_falls_under if model.study else None


def withheld_by(model: ModelRef) -> tuple[str, ...]:
    """The terms for the patients to whom the clinic gives no risk by this model, although it may have a number.

    None holds for a child, on dialysis, with a transplant or while results are unstable. A model of new CKD may go by
    codes alone, and so score a patient whose results show it already.
    """
    of_new_ckd = model.study and _NEW_CKD & set(model.study.outcome.any)
    return ("no_risk", "ckd_by_results") if of_new_ckd else ("no_risk",)


def range_model(model: ModelRef, region: str | None) -> Model | None:
    """What gives a range where an input is missing: the model if it is an equation, else the site's KFRE."""
    if model.equation:
        return load_model(model)
    up_to_date = not (model.study and model.study.features.gap_days)
    if region and model.outcome == KIDNEY_FAILURE and up_to_date:
        return equation_model(EQUATIONS[f"kfre-4-{region}"])
    return None


def equation_of(actor: Actor, dataset: Artefact) -> str | None:
    """The name of the dataset's four-variable KFRE, which is shown beside any other model."""
    return next((equation.name for equation in equations_for(actor, dataset)), None)


def region_of(actor: Actor, dataset: Artefact) -> str | None:
    """The site's, or the demo's own."""
    return next((equation.region for equation in equations_for(actor, dataset)), None)


def shows_si_units(actor: Actor, dataset: Artefact) -> bool:
    """Whether figures about its patients are in SI units, as they are outside North America."""
    return reports_in_si(region_of(actor, dataset))


def scored_rows(scoring: Scoring) -> IntArray:
    """Each of the dataset's patients' row among the model's patients of today, or −1."""
    return _scored_rows(scoring)


def why_unscored(scoring: Scoring | None) -> str | None:
    """A refusal that shows only once scoring begins, such as that of a learner that is no longer installed."""
    try:
        _ = scoring and scoring.today
    except Refused as refusal:
        return str(refusal)
    return None


def _view(actor: Actor, dataset: Artefact, model: str | None) -> View | None:
    """A model that cannot score these data must not take the safety rules with it."""
    with suppress(Refused):
        return open_view(actor, dataset, model) if model else None
    return None


def _spread(scoring: Scoring, values: FloatArray) -> FloatArray:
    return np.asarray(np.append(values, np.nan)[scored_rows(scoring)])


@cached
def _scored_rows(scoring: Scoring) -> IntArray:
    today = scoring.today
    if not scoring.source.dated:
        return np.arange(today.size)
    rows = np.full(scoring.source.files.contents.patients, -1)
    rows[np.asarray(today.stored.patients["person"])] = np.arange(today.size)
    return rows


@cached
def _column(care: Care, name: str) -> np.ndarray:
    return np.asarray((care.found if name in care.found.column_names else care.state)[name])


@cached
def _visible(care: Care, clinics: frozenset[str] | None, with_dead: bool) -> BoolArray:
    wanted: BoolArray = ~care.column("died") | with_dead
    return wanted if clinics is None else wanted & in_clinics(placement_of(care.state), clinics)


@stored(write_table, read_table)
def _state(spec: StateSpec) -> pa.Table:
    if (parent := spec.source.parent()) and is_stored(_state, earlier := replace(spec, source=parent.before)):
        with parent.open_if_alike() as source:
            now, before = parent.now, parent.before
            carried = source and carried_state(
                source, now.day, spec.equations, now.late_until, earlier.table, before.day, parent.rows
            )
            if carried is not None:
                return carried
    return spec.source.state(spec.equations)


def _risks(care: Care) -> dict[str, FloatArray]:
    risks = {}
    if care.kfre:
        # Any model's patients of today have KFRE's inputs, unless its study keeps a gap before the index date.
        usable = care.in_service and not care.in_service.study.features.gap_days
        scoring = care.in_service if care.in_service and usable else care.kfre
        found = _kfre(EQUATIONS[care.kfre.model.candidate], scoring)
        risks = {f"kfre_{name}": _spread(scoring, found[name].to_numpy()) for name in found}
    if (serving := care.in_service) and serving != care.kfre:
        for horizon in set(KFRE_HORIZONS) & set(serving.model.horizons):
            risks[f"model_{horizon.key}"] = _spread(serving, serving.today.risk(horizon))
    return risks


def _kfre(equation: Kfre, scoring: Scoring) -> pd.DataFrame:
    """By horizon, and `expected` and `narrowing`. Unlike a model's own, they are for those outside its study too."""
    fed = equation.fed(scoring.today.frame(equation.columns_read))
    inside = ~np.any([np.isnan(numbers(fed, "egfr")), *equation.outside(fed).values()], axis=0)
    inputs = fed[inside].drop(columns=list(MARKERS), errors="ignore")
    ranges = risk_ranges(equation, inputs, KFRE_HORIZONS[-1].months)[["expected", "narrowing"]]
    return ranges.assign(**{each.key: equation.risk(inputs, each.months) for each in KFRE_HORIZONS}).reindex(fed.index)


def judged_in_parts(state: pa.Table, judge: Callable[[pd.DataFrame, slice], _Judged]) -> list[_Judged]:
    """What `judge` makes of each run of patients. It is given their facts, without names, and their rows."""
    held = state.select([each.name for each in state.schema if each.name not in _WHO and each.type != pa.null()])

    def judged(start: int) -> _Judged:
        facts = held.slice(start, _ROWS_AT_ONCE).to_pandas(strings_to_categorical=True, use_threads=False)
        return judge(facts, slice(start, start + len(facts)))

    with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
        parts = [pool.submit(judged, start) for start in range(0, max(len(state), 1), _ROWS_AT_ONCE)]
        return [part.result() for part in in_parts(parts)]


@stored(write_table, read_table)
def _found(care: Care) -> pa.Table:
    state, risks = care.state, _risks(care)

    def found_in(facts: pd.DataFrame, rows: slice) -> pa.Table:
        patients = with_risks(facts, care.region, {name: each[rows] for name, each in risks.items()})
        opened, stages = actions.open_rules(patients), actions.stages(patients)
        columns = {
            "urgency": actions.URGENCIES[actions.next_rules(opened)],
            "placing": _placing(patients),
            "kfre_ranged": ~np.isnan(patients.value("kfre_expected")),
            "acr_worth": _acr_worth(patients, opened),
            **{name: pa.array(stages[name], pa.string()) for name in stages},
            **{name: patients.facts[name] for name in _RISKS if name in risks},
            **{term: patients.holds(term) for term in _TERMS},
            **{kind.value: actions.of_kind(opened, kind) for kind in ActionKind},
            **{f"rule:{rule.name}": opened[:, at] for at, rule in enumerate(RULES)},
        }
        return pa.table(columns)

    return pa.concat_tables(judged_in_parts(state, found_in)).combine_chunks()


def with_risks(state: pd.DataFrame, region: str | None, risks: dict[str, FloatArray]) -> Findings:
    """`risks` are by names such as `kfre_5y` and `model_2y`. Those that cannot hold for a patient are dropped."""
    withheld = Findings(state, region).holds("no_risk")
    facts = state.copy(deep=False)
    for name, risk in risks.items():
        facts[name] = np.where(withheld, np.nan, risk)
    return Findings(facts, region)


def _placing(patients: Findings) -> FloatArray:
    """With no ACR, the risk expected over its range; else KFRE's formula, even outside its population. Never shown."""
    equation = EQUATIONS[f"kfre-4-{patients.region or 'international'}"]
    known = (
        patients.facts.reindex(columns=[*equation.inputs, "diabetes", "under_nephrology"])
        .astype(float)
        .fillna(_TYPICAL)
    )
    no_acr, expected = known["acr_mg_g"].isna().to_numpy(), patients.value("kfre_expected")
    known["acr_mg_g"] = np.where(no_acr, plausible("acr_mg_g", known).values[0], known["acr_mg_g"])
    hazard = np.exp(equation.intercept(KFRE_HORIZONS[-1].months) + equation.terms(known).sum(axis=1))
    return np.select([patients.holds("dialysis"), no_acr & ~np.isnan(expected)], [0, expected], -np.expm1(-hazard))


def _acr_worth(patients: Findings, opened: BoolArray) -> FloatArray:
    """Orders those who need an ACR: an urgent test, then by how much it narrows KFRE, then the risk of a decline.

    Each kind has a band of its own, since risks of different outcomes never share a ranking.
    """
    tests = np.array([rule.topic == ACR_TEST for rule in RULES])
    due, urgent = (opened[:, each].any(axis=1) for each in (tests, tests & (actions.URGENCIES[:-1] >= Urgency.SOON)))
    worth = patients.value("kfre_narrowing") + 1
    ranged = np.isnan(patients.value("acr")) & ~np.isnan(patients.value("egfr"))
    rows = np.flatnonzero(due & np.isnan(worth) & ranged & ~patients.holds("no_risk"))
    inputs = patients.facts.reindex(columns=list(DECLINE.inputs)).iloc[rows].astype(float)
    ranges = risk_ranges(DECLINE, inputs, DECLINE.horizon_months[0])
    worth[rows] = ranges["narrowing"].where(ranges["narrowed_by"] == "acr_mg_g")
    return np.where(urgent, 2, np.nan_to_num(worth))

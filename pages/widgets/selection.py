"""The dataset, model and horizon in use: chosen at the top of every page, and kept between pages."""

from dataclasses import dataclass
from typing import Literal, NoReturn

import streamlit as st

from ckd_core.access import datasets, site
from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact
from ckd_core.clinical.kfre import REGIONS
from ckd_core.errors import Damaged, Refused
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.dataset import Shape
from ckd_core.reports.clinic.worklist import NO_REGION
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.scoring import catalogue
from ckd_core.scoring.care import Clinic, clinic_view, open_clinic
from ckd_core.scoring.in_service import ServiceStatus, service_status
from ckd_core.scoring.preparing import Needed, prepare, prepare_clinic
from ckd_core.scoring.view import View, open_view
from ckd_core.workflows.data.names import DEMO
from ckd_core.workflows.jobs import jobs
from pages.widgets import navigation, place
from pages.widgets.progress import progress_bar, running, watch
from pages.widgets.text import inform, plain, show_error, warn

# A choice is left off the pages on which it would change nothing.
_WITHOUT_DATASET = ("people", "audit", "letter_wording", "rules")
_WITHOUT_MODEL = ("calculator", "quality", "disease_map", "clusters", "site_codes", "upload", "datasets")
# These offer no choice of model or horizon: their risks are those in service.
_CLINIC = ("", "home", "worklist", "patient")


@dataclass(frozen=True)
class PageChoice:
    actor: Actor
    dataset: Artefact | None
    view: View | None
    in_clinic: bool = False


def draw(actor: Actor, page: str) -> None:
    st.session_state.update(st.session_state.pop("wanted", {}))
    if message := st.session_state.pop("announcement", None):
        st.toast(plain(message), icon=":material/check_circle:")
    if page not in ("worklist", "patient"):
        # From any other page the worklist opens on its list, since the alerts alone leave out urgent patients.
        st.session_state["worklist:alerts"] = False
    if page in _WITHOUT_DATASET:
        st.session_state["selection"] = PageChoice(actor, None, None)
        return
    stored = {dataset.name: dataset for dataset in datasets.list_datasets(actor)}
    dataset = view = None
    notices: list[str] = []
    with st.container(horizontal=True, vertical_alignment="bottom", key="selection"):
        if stored:
            opening = site.opening_dataset(actor)
            name = _choose("Dataset", {name: name for name in stored}, "dataset", 170, opening.name if opening else "")
            dataset = stored.get(name)
        if dataset and page not in _WITHOUT_MODEL and not dataset.damage():
            try:
                view = clinic_view(actor, dataset) if page in _CLINIC else _choose_view(actor, dataset, page, notices)
            except Damaged as damage:
                # The pages that need no model must still open.
                show_error(damage)
        if dataset and dataset.synthetic:
            st.badge("Synthetic data", icon=":material/experiment:", color="orange", help=SYNTHETIC)
    for notice in notices:
        warn(notice)
    st.session_state["selection"] = PageChoice(actor, dataset, view, page in _CLINIC)


def select(dataset: str, model: catalogue.ModelRef | None = None) -> None:
    """Take effect at the next run, as a widget cannot be changed once it is drawn. No model reaches the clinic."""
    st.session_state["wanted"] = {"dataset": dataset, f"model:{dataset}": model and model.key}


def current() -> PageChoice:
    selection: PageChoice = st.session_state["selection"]
    return selection


def require(permission: Permission) -> Actor:
    actor = current().actor
    try:
        actor.require(permission)
    except Refused as refusal:
        inform(refusal, "lock")
        navigation.link("home", "Go to the home page")
        st.stop()
    return actor


def require_dataset(even_damaged: bool = False) -> tuple[Actor, Artefact]:
    actor, dataset = current().actor, current().dataset
    if dataset is None and datasets.list_datasets(actor):
        inform(
            "Choose a dataset above. This site has no default one: an administrator can set it on the Datasets page."
        )
        st.stop()
    if dataset is None:
        if building := jobs.latest_job(actor, jobs.JobKind.DEMO, DEMO):
            watch(
                actor,
                building,
                "Building the synthetic demo",
                until=lambda: bool(datasets.list_datasets(actor)),
            )
            if running(building):
                st.stop()
        dead_end("No patients are loaded yet.", "upload", "Upload a cohort")
    if not even_damaged and (damage := dataset.damage()):
        show_error(damage[0])
        navigation.link("datasets", "See its versions")
        st.stop()
    return actor, dataset


def require_patients() -> tuple[Actor, Artefact]:
    actor, dataset = require_dataset()
    if datasets.contents(actor, dataset).shape is Shape.DISCHARGES:
        inform(
            "This dataset holds discharge diagnoses. They make a disease map, but give no risks. For this page, choose "
            "or load a dataset of patients, with their age, sex and kidney results."
        )
        navigation.link("disease_map", "Open the disease map")
        navigation.link("upload", "Upload patients")
        st.stop()
    return actor, dataset


def require_clinic() -> Clinic:
    """It needs no model: without one there are still actions."""
    actor, dataset = require_patients()
    clinic = open_clinic(actor, dataset, current().view)
    with progress_bar() as progress:
        prepare_clinic(clinic, progress)
    return clinic


def say_what_is_lacking(clinic: Clinic) -> None:
    """A model that has been stopped, or a region that nobody has chosen."""
    actor, dataset = clinic.actor, clinic.dataset
    if stopped := _why_stopped(actor, dataset, service_status(actor, dataset, KIDNEY_FAILURE)):
        warn(f"{stopped} The risks below are of {clinic.view.model.outcome}." if clinic.view else stopped)
    if clinic.care.region is None and actor.may(Permission.SET_POLICY):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(NO_REGION, width="content")
            choose_region(actor, "collapsed")
    elif clinic.care.region is None:
        st.caption(f"{NO_REGION} An administrator can choose it.")


def require_view(needed: Needed) -> View:
    actor, dataset = require_patients()
    view, stopped = current().view, _why_stopped(actor, dataset, service_status(actor, dataset, KIDNEY_FAILURE))
    if view:
        if stopped and current().in_clinic:
            warn(f"{stopped} The risks below are of {view.model.outcome}.")
        elif stopped:
            warn(f"{stopped} This page shows {view.model.label}.")
        with progress_bar() as progress:
            prepare(view, needed, progress)
        return view
    if stopped and current().in_clinic:
        warn(f"{stopped} There are no risks or tiers, but the worklist still has its actions.")
        navigation.link("calculator", "Assess one patient with the calculator")
        navigation.link("models", "Put a model in service")
        st.stop()
    lacking = catalogue.kfre_lacks(actor, dataset)
    if not lacking and not actor.may(Permission.SET_POLICY):
        dead_end("An administrator has yet to choose this site's KFRE region.", "datasets", "See the dataset")
    if not lacking:
        st.info("KFRE is calibrated differently in each region. Say once where these patients live.")
        choose_region(actor)
        st.stop()
    why = f"KFRE needs what this dataset lacks: {', '.join(lacking)}."
    offered = {each.key for each in catalogue.models_for(actor, dataset)}
    if offered - catalogue.serving_alongside(actor, dataset):
        dead_end(f"No model is in service for these patients. {why}", "models", "Put a model in service")
    if offered:
        why = f"No model gives these patients a risk of kidney failure yet. {why}"
        if not current().in_clinic:
            why += " For other outcomes, choose one above."
    else:
        why = f"No model can score these patients yet. {why}"
    held = datasets.contents(actor, dataset)
    if held.outcome or held.shape is Shape.RECORDS:
        dead_end(why, "studies", "Train a model on its outcomes")
    dead_end(why, "upload", "Upload a table with those columns")


def _why_stopped(actor: Actor, dataset: Artefact, status: ServiceStatus) -> str | None:
    """Why an outcome that someone has decided on has no risks; None if it has them, or nobody has decided."""
    decision = status.decision
    if decision is None:
        return None
    if status.model:
        lacking = ", ".join(catalogue.lacks(actor, dataset, status.model))
        return f"The model in service for {status.outcome} needs what these data lack: {lacking}." if lacking else None
    if status.damage:
        return status.damage
    if status.deleted:
        return f"The model in service for {status.outcome} has been deleted."
    stopped = f"{decision.actor} stopped it on {decision.created:%d %b %Y}"
    return f"No model is in service for {status.outcome}: {stopped} ({decision.reason})."


def open_patient(clinic: Clinic, patient_id: str) -> NoReturn:
    st.session_state[f"patient:{clinic.dataset.name}"] = patient_id
    navigation.go_to("patient", place.ticket(clinic.actor))


def opened_patient(clinic: Clinic) -> str | None:
    return st.session_state.get(f"patient:{clinic.dataset.name}")


def choose_region(actor: Actor, label: Literal["visible", "collapsed"] = "visible") -> None:
    """For a site that has none yet. The Datasets page changes it, with a reason."""
    if chosen := st.radio(
        "KFRE region", list(REGIONS), None, REGIONS.__getitem__, horizontal=True, label_visibility=label
    ):
        site.set_region(actor, chosen)
        st.rerun()


def dead_end(what_is_missing: str, page: str, way_on: str) -> NoReturn:
    inform(what_is_missing)
    navigation.link(page, way_on)
    st.stop()


def model_label(model: catalogue.ModelRef) -> str:
    if model.in_service:
        return f"{model.label} · in service"
    return f"{model.label} · recommended" if model.recommended else model.label


def _choose_view(actor: Actor, dataset: Artefact, page: str, notices: list[str]) -> View | None:
    """The session keeps a model's key, which, unlike its name, never comes to mean a newer version."""
    models = {each.key: each for each in catalogue.models_for(actor, dataset)}
    key, lost_on = f"model:{dataset.name}", f"lost-model:{dataset.name}"
    is_lost = st.session_state.get(key) not in (None, *models) and f"{key}:options" in st.session_state
    if not models:
        return None
    alongside = catalogue.serving_alongside(actor, dataset)
    opening = next((each for each in models if each not in alongside), "")
    labels = {each: model_label(model) for each, model in models.items()}
    if (model := models.get(_choose("Model", labels, key, 480, opening))) is None:
        return None
    if is_lost:
        st.session_state[lost_on] = page, model.key
    if st.session_state.get(lost_on) == (page, model.key):
        notices.append(f"The model that you were looking at is no longer available. This page shows {model.label}.")
    else:
        st.session_state.pop(lost_on, None)
    horizons = {horizon.label: horizon for horizon in reversed(model.horizons)}
    horizon = horizons[_choose("Horizon", {label: label for label in horizons}, "horizon", 130)]
    if not model.in_service:
        st.badge("Not in service", color="gray", help="The worklist and the alerts do not use this model.")
    return open_view(actor, dataset, model.exact_name, horizon)


def _choose(label: str, options: dict[str, str], key: str, width: int, start: str | None = None) -> str:
    """It starts at `start`, or else the first option. A `start` that is no option leaves it empty, and gives ""."""
    start = next(iter(options)) if start is None else start
    kept = next((each for each in (st.session_state.get(key), start) if each in options), None)
    # The browser holds a choice by its label, and so must be told again when the labels change.
    if st.session_state.get(key) != kept or st.session_state.get(f"{key}:options") != options:
        st.session_state.update({key: kept, f"{key}:options": options})
    chosen = st.selectbox(
        label, list(options), format_func=options.__getitem__, key=key, width=width, persist_state="session"
    )
    return chosen or ""

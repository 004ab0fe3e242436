"""The dataset, model and horizon in use: chosen at the top of every page, and kept between pages."""

from dataclasses import dataclass
from typing import NoReturn

import streamlit as st

from ckd_core.access import datasets
from ckd_core.access import site as region
from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact
from ckd_core.clinical.kfre import REGIONS
from ckd_core.errors import Refused
from ckd_core.records.dataset import Shape
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.scoring import catalogue
from ckd_core.scoring.preparing import Needed, prepare
from ckd_core.scoring.view import View, open_view
from ckd_core.workflows.data.names import DEMO
from ckd_core.workflows.jobs import jobs
from pages.widgets import navigation
from pages.widgets.progress import progress_bar, running, watch
from pages.widgets.text import plain

# A choice is left off the pages on which it would change nothing.
_WITHOUT_DATASET = ("people", "audit")
_WITHOUT_MODEL = ("calculator", "disease_map", "clusters")


@dataclass(frozen=True)
class Selection:
    actor: Actor
    dataset: Artefact | None
    view: View | None


def draw(actor: Actor, page: str) -> None:
    st.session_state.update(st.session_state.pop("wanted", {}))
    if page in _WITHOUT_DATASET:
        st.session_state["selection"] = Selection(actor, None, None)
        return
    stored = {dataset.name: dataset for dataset in datasets.list_datasets(actor)}
    dataset = view = None
    with st.container(horizontal=True, vertical_alignment="bottom", key="selection"):
        if stored:
            dataset = stored[_choose("Dataset", {name: name for name in stored}, "dataset", 170)]
            view = None if page in _WITHOUT_MODEL else _choose_view(actor, dataset)
        if dataset and dataset.synthetic:
            st.badge("Synthetic data", icon=":material/experiment:", color="orange", help=SYNTHETIC)
    st.session_state["selection"] = Selection(actor, dataset, view)


def select(dataset: str, model: str | None = None) -> None:
    """Take effect at the next run, as a widget cannot be changed once it is drawn."""
    st.session_state["wanted"] = {"dataset": dataset, f"model:{dataset}": model}


def current() -> Selection:
    selection: Selection = st.session_state["selection"]
    return selection


def require(permission: Permission) -> Actor:
    actor = current().actor
    try:
        actor.require(permission)
    except Refused as refusal:
        st.info(plain(refusal), icon=":material/lock:")
        navigation.link("home", "Go to the home page")
        st.stop()
    return actor


def require_dataset() -> tuple[Actor, Artefact]:
    actor, dataset = current().actor, current().dataset
    if dataset is None:
        if building := jobs.latest_job(actor, jobs.Kind.DEMO, DEMO):
            watch(
                actor,
                building,
                "Building the synthetic demo",
                until=lambda: bool(datasets.list_datasets(actor)),
            )
            if running(building):
                st.stop()
        dead_end("No patients are loaded yet.", "upload", "Upload a cohort")
    return actor, dataset


def require_patients() -> tuple[Actor, Artefact]:
    actor, dataset = require_dataset()
    if datasets.contents(actor, dataset).shape is Shape.DISCHARGES:
        dead_end(
            "This dataset holds discharge diagnoses. They make a disease map, but give no risks.",
            "disease_map",
            "Open the disease map",
        )
    return actor, dataset


def require_view(needed: Needed) -> View:
    actor, dataset = require_patients()
    if view := current().view:
        with progress_bar() as progress:
            prepare(view, needed, progress)
        return view
    lacking = catalogue.kfre_lacks(actor, dataset)
    if not lacking and not actor.may(Permission.SET_POLICY):
        dead_end("An administrator has yet to choose this site's KFRE region.", "datasets", "See the dataset")
    if not lacking:
        st.info("KFRE is calibrated differently in each region. Say once where these patients live.")
        choose_region(actor)
        st.stop()
    why = f"No model can score these patients yet. KFRE needs what this dataset lacks: {', '.join(lacking)}."
    held = datasets.contents(actor, dataset)
    if held.outcome or held.shape is Shape.RECORDS:
        dead_end(why, "studies", "Train a model on its outcomes")
    dead_end(why, "upload", "Upload a table with those columns")


def open_patient(view: View, patient_id: str) -> NoReturn:
    """The choice belongs to this browser tab alone, and never appears in its address."""
    st.session_state[f"patient:{view.dataset.name}"] = patient_id
    navigation.go_to("patient")


def opened_patient(view: View) -> str:
    patient_id: str | None = st.session_state.get(f"patient:{view.dataset.name}")
    if patient_id is None:
        dead_end("No patient is open. Click one in the worklist.", "worklist", "Open the worklist")
    return patient_id


def choose_region(actor: Actor) -> None:
    now = region.region(actor)
    chosen = st.radio(
        "KFRE region",
        list(REGIONS),
        list(REGIONS).index(now) if now else None,
        REGIONS.__getitem__,
        horizontal=True,
    )
    if chosen and chosen != now:
        region.set_region(actor, chosen)
        st.rerun()


def dead_end(what_is_missing: str, page: str, way_on: str) -> NoReturn:
    st.info(plain(what_is_missing), icon=":material/info:")
    navigation.link(page, way_on)
    st.stop()


def _choose_view(actor: Actor, dataset: Artefact) -> View | None:
    models = {model.name: model for model in catalogue.models_for(actor, dataset)}
    if not models:
        return None
    labels = {
        name: model.label + (" · in service" if model.in_service else " · recommended" * model.recommended)
        for name, model in models.items()
    }
    model = models[_choose("Model", labels, f"model:{dataset.name}", 480)]
    horizons = {horizon.label: horizon for horizon in reversed(model.horizons)}
    horizon = horizons[_choose("Horizon", {label: label for label in horizons}, "horizon", 130)]
    return open_view(actor, dataset.name, model.name, horizon)


def _choose(label: str, options: dict[str, str], key: str, width: int) -> str:
    if st.session_state.get(key) not in options:
        st.session_state[key] = next(iter(options))
    return st.selectbox(
        label, list(options), format_func=options.__getitem__, key=key, width=width, persist_state="session"
    )

"""What the pages about the disease map all need."""

from typing import NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ckd_core.access import datasets
from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.learning import REPLICATES
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.research import disease_maps
from ckd_core.workflows.research.disease_maps import MapView
from pages.widgets import selection
from pages.widgets.progress import running, watch
from pages.widgets.text import plain


def require_map(heading: DeltaGenerator) -> MapView:
    """Draw the controls that the pages share beside the title, and give the map as they set it."""
    actor, dataset = selection.require_dataset()
    if not datasets.contents(actor, dataset).diagnoses:
        selection.dead_end(
            "This dataset has no diagnosis codes, so it has no disease map.", "upload", "Upload a file of diagnoses"
        )
    with heading:
        source = _choose_source(actor, dataset)
    embedding = disease_maps.disease_map(actor, source) or _offer_to_build(actor, source)
    with heading:
        comorbidities = embedding.ckd_comorbidities
        ckd_only = comorbidities is not None and st.toggle(
            "CKD comorbidities only",
            key=f"ckd-only:{dataset.id}",
            persist_state="session",
            help="Cluster only the codes that share a record with a CKD code.",
        )
        k = _choose_k(comorbidities if comorbidities and ckd_only else embedding, f"k:{source}:{ckd_only}")
    return disease_maps.open_map(actor, dataset.name, k, ckd_only=ckd_only, vectors_from=source)


def coverage_note(view: MapView) -> None:
    if view.borrowed:
        covered, source = disease_maps.coverage(view), view.source.dataset_name
        st.caption(
            plain(
                f"The map of '{source}' places {covered.codes_placed:,} of this dataset's {covered.codes:,} codes, "
                f"{covered.share_of_diagnoses:.0%} of its diagnoses. Counts of records are those of '{source}'."
            )
        )


def take_map_to(view: MapView, cohort: Artefact) -> None:
    """Choose that dataset, with this map as it is set."""
    selection.select(cohort.name)
    st.session_state[f"vectors:{cohort.id}"] = view.source.dataset_name
    st.session_state[f"ckd-only:{cohort.id}"] = view.ckd_only


def offer_stability(view: MapView, buttons: DeltaGenerator) -> None:
    """The button, among `buttons`, and its progress here."""
    actor, dataset = view.actor, view.source.dataset_name
    if job := jobs.latest_job(actor, jobs.JobKind.STABILITY, dataset):
        watch(actor, job, "Checking stability")
    about = (
        f"Learns the map {REPLICATES} more times from resampled records, to see which clusters come back. "
        "It takes a few times as long as the map did, and you can leave this page."
    )
    if not running(job) and buttons.button(
        "Check stability",
        type="primary",
        disabled=not actor.may(Permission.TRAIN),
        help=actor.why_not(Permission.TRAIN) or about,
    ):
        jobs.start_stability(actor, dataset)
        st.rerun()


def _choose_source(actor: Actor, dataset: Artefact) -> str:
    options, key = disease_maps.map_sources(actor, dataset), f"vectors:{dataset.id}"
    if len(options) == 1:
        return dataset.name
    if st.session_state.get(key) not in options:
        st.session_state[key] = options[0]
    return st.selectbox("Map learnt from", options, key=key, persist_state="session", width=190)


def _offer_to_build(actor: Actor, dataset: str) -> NoReturn:
    job = jobs.latest_job(actor, jobs.JobKind.EMBED, dataset) or jobs.latest_job(actor, jobs.JobKind.DEMO, dataset)
    if job:
        watch(actor, job, "Building the disease map")
    if not running(job):
        st.write(
            plain(
                f"The disease map of '{dataset}' has not been built. It groups diseases that are recorded in similar "
                "company into clusters. That takes a few minutes, and you can leave this page."
            )
        )
        selection.require(Permission.TRAIN)
        if st.button("Build the disease map", type="primary"):
            jobs.start_disease_map(actor, dataset)
            st.rerun()
    st.stop()


def _choose_k(embedding: Embedding, key: str) -> int:
    low, high = embedding.k_range
    if low == high:
        return low
    return st.slider(
        "Number of clusters", low, high, embedding.default_k, key=f"{key}:{high}", persist_state="session", width=200
    )

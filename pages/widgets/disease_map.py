"""What the pages about the disease map all need."""

from typing import NoReturn

import streamlit as st

from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.stability import REPLICATES
from ckd_core.workflows import datasets, disease_maps, jobs
from ckd_core.workflows.actors import Actor, Permission
from ckd_core.workflows.datasets import Artefact
from ckd_core.workflows.disease_maps import MapView
from pages.widgets import selection
from pages.widgets.progress import running, watch
from pages.widgets.text import plain


def require_map() -> MapView:
    """Draw the controls that the pages share, and give the map as they set it."""
    actor, dataset = selection.require_dataset()
    if not datasets.contents(actor, dataset).diagnoses:
        selection.dead_end(
            "This dataset has no diagnosis codes, so it has no disease map.", "upload", "Upload a file of diagnoses"
        )
    controls = st.container(horizontal=True, vertical_alignment="bottom", gap="medium")
    with controls:
        lender = _choose_vectors(actor, dataset)
    embedding = disease_maps.disease_map(actor, lender) or _offer_to_build(actor, dataset)
    with controls:
        comorbidities = embedding.ckd_comorbidities()
        ckd_only = comorbidities is not None and st.toggle(
            "CKD comorbidities only",
            key=f"ckd-only:{dataset.id}",
            persist_state="session",
            help="Cluster only the codes that share a record with a CKD code.",
        )
        k = _choose_k(comorbidities if comorbidities and ckd_only else embedding, f"k:{dataset.id}:{lender}:{ckd_only}")
    view = disease_maps.open_map(actor, dataset.name, k, ckd_only=ckd_only, vectors_from=lender)
    if lender != dataset.name:
        covered = disease_maps.coverage(view)
        st.caption(
            plain(
                f"This map places {covered.codes_placed:,} of this dataset's {covered.codes:,} codes, "
                f"{covered.share_of_diagnoses:.0%} of its diagnoses. Counts of records are those of {lender}."
            )
        )
    return view


def offer_stability(view: MapView) -> None:
    """The button and its progress; nothing once stability has been checked."""
    if disease_maps.stability(view) is not None:
        return
    actor, dataset = view.actor, view.source.dataset_name
    if job := jobs.latest_job(actor, jobs.Kind.STABILITY, dataset):
        watch(actor, job, "Checking stability")
    allowed = actor.may(Permission.TRAIN)
    about = f"Learns the map {REPLICATES} more times, each with another seed on a resample of the records."
    if not running(job) and st.button(
        "Check stability", disabled=not allowed, help=actor.why_not(Permission.TRAIN) or about
    ):
        jobs.start_stability(actor, dataset)
        st.rerun()


def _choose_vectors(actor: Actor, dataset: Artefact) -> str:
    options, key = [dataset.name, *disease_maps.lenders(actor, dataset)], f"vectors:{dataset.id}"
    if len(options) == 1:
        return dataset.name
    if st.session_state.get(key) not in options:
        st.session_state[key] = dataset.name
    return st.selectbox("Vectors from", options, key=key, persist_state="session", width=200)


def _offer_to_build(actor: Actor, dataset: Artefact) -> NoReturn:
    job = jobs.latest_job(actor, jobs.Kind.EMBED, dataset.name) or jobs.latest_job(actor, jobs.Kind.DEMO, dataset.name)
    if job:
        watch(actor, job, "Building the disease map")
    if not running(job):
        st.write("The map places diseases near those with the same comorbidities. It takes a few minutes to build.")
        selection.require(Permission.TRAIN)
        if st.button("Build the disease map", type="primary"):
            jobs.start_disease_map(actor, dataset.name)
            st.rerun()
    st.stop()


def _choose_k(embedding: Embedding, key: str) -> int:
    low, high = embedding.k_range
    if low == high:
        return low
    return st.slider("Number of clusters", low, high, embedding.default_k, key=key, persist_state="session", width=260)

"""What the Disease map and Clusters pages both need."""

import streamlit as st

from ckd_core.embeddings.embedding import Embedding
from ckd_core.workflows import datasets, disease_maps, jobs
from ckd_core.workflows.actors import Permission
from pages.widgets import selection
from pages.widgets.progress import running, watch


def require_map() -> Embedding:
    actor, dataset = selection.require_dataset()
    if embedding := disease_maps.disease_map(actor, dataset.name):
        return embedding
    if not datasets.contents(actor, dataset).diagnoses:
        selection.dead_end(
            "This dataset has no diagnosis codes, so it has no disease map.",
            "upload",
            "Upload a file of diagnoses",
        )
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


def choose_k(embedding: Embedding) -> int:
    _, dataset = selection.require_dataset()
    low, high = embedding.k_range
    if low == high:
        return low
    return st.slider(
        "Number of clusters",
        low,
        high,
        embedding.default_k,
        key=f"k:{dataset.id}",
        persist_state="session",
        width=260,
    )

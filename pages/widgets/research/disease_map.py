"""What the pages about the disease map all need."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ckd_core.access import datasets
from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact
from ckd_core.embeddings.embedding import Embedding, MapMethod
from ckd_core.reports.downloads import TableFile
from ckd_core.scoring.coded_cohorts import ClusterOutcome
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.research import cluster_outcomes, disease_maps
from ckd_core.workflows.research.disease_maps import MapView
from pages.widgets import place, selection
from pages.widgets.downloads import download
from pages.widgets.progress import running, watch
from pages.widgets.text import plain

CKD_LEFT_OUT = "With CKD comorbidities only, the codes for CKD itself are left out."


def require_map(heading: DeltaGenerator) -> MapView:
    """Draw the controls that the pages share beside the title, and give the map as they set it."""
    actor, dataset = selection.require_dataset()
    if not datasets.contents(actor, dataset).diagnoses:
        selection.dead_end(
            "This dataset has no diagnosis codes. Load discharges, claims or patients with ICD-9 or ICD-10 codes.",
            "upload",
            "Upload a file of diagnoses",
        )
    with heading:
        source = _choose_source(actor, dataset)
        method = _choose_method(actor, source)
    embedding = disease_maps.disease_map(actor, source, method) or _offer_to_build(actor, source, method)
    with heading:
        comorbidities = embedding.ckd_comorbidities
        ckd_only = comorbidities is not None and st.toggle(
            "CKD comorbidities only",
            help="Cluster only the codes that share a record with a CKD code.",
            **kept(f"ckd-only:{source}", False),
        )
        k = _choose_k(comorbidities if comorbidities and ckd_only else embedding, f"k:{source}:{method}:{ckd_only}")
    return disease_maps.open_map(actor, dataset.name, k, ckd_only=ckd_only, vectors_from=source, method=method)


def kept(name: str, default: object, options: Sequence[object] | None = None) -> dict[str, Any]:
    """The arguments that make a control keep its value across pages and reloads, while it is among the `options`.

    Streamlit takes a control on another page for another control, so the value is held apart from it.
    """
    key = f"map-control:{name}"
    value = st.session_state.get(place.MAP_SETTING + name, default)
    st.session_state[key] = value if options is None or value in options else default

    def keep() -> None:
        st.session_state[place.MAP_SETTING + name] = st.session_state[key]

    return {"key": key, "on_change": keep}


def choose_outcome(view: MapView) -> ClusterOutcome | None:
    """Draw the choice of outcome that the pages share, unless there is nothing to test."""
    offered = [each for each, why_not in cluster_outcomes.outcomes(view).items() if not why_not]
    if not offered or view.table.empty:
        return None
    outcome: ClusterOutcome = st.selectbox(
        "Outcome", offered, width=220, **kept(f"outcome:{view.dataset.name}", offered[0], offered)
    )
    return outcome


def coverage_note(view: MapView) -> None:
    if view.borrowed:
        covered, source = disease_maps.coverage(view), view.source.dataset_name
        st.caption(
            plain(
                f"The map of '{source}' places {covered.codes_placed:,} of this dataset's {covered.codes:,} codes, "
                f"{covered.share_of_diagnoses:.0%} of its diagnoses. Counts of records are those of '{source}'."
            )
        )


def download_of_map(view: MapView, label: str, name: str, make: Callable[[], TableFile]) -> None:
    """Offer a table, which says so if its map is another dataset's."""
    note = f"The map, and the counts of records, are those of the dataset '{view.source.dataset_name}'."
    download(view.actor, label, name, lambda: make().with_note(note) if view.borrowed else make())


def take_map_to(view: MapView, cohort: Artefact) -> None:
    """Choose that dataset, with this map as it is set."""
    selection.select(cohort.name)
    st.session_state[f"{place.MAP_SETTING}source:{cohort.name}"] = view.source.dataset_name


def _choose_source(actor: Actor, dataset: Artefact) -> str:
    options, name = disease_maps.map_sources(actor, dataset), f"source:{dataset.name}"
    if len(options) == 1:
        return dataset.name
    # The first option can change when a map is built, and the page should not change under the researcher.
    st.session_state.setdefault(place.MAP_SETTING + name, options[0])
    source: str = st.selectbox("Map learnt from", options, width=140, **kept(name, options[0], options))
    return source


def _choose_method(actor: Actor, source: str) -> MapMethod:
    built = disease_maps.disease_map(actor, source)
    method: MapMethod = st.selectbox(
        "Method",
        list(MapMethod),
        format_func=lambda each: each.label,
        help="Consensus keeps only the groups that appear again and again when the records are resampled. "
        "The paper's method puts every code in a cluster, even one that fits nowhere.",
        width=215,
        **kept(f"method:{source}", built.method if built else MapMethod.CONSENSUS),
    )
    return method


def _offer_to_build(actor: Actor, dataset: str, method: MapMethod) -> NoReturn:
    job = jobs.latest_job(actor, jobs.JobKind.EMBED, dataset) or jobs.latest_job(actor, jobs.JobKind.DEMO, dataset)
    if job:
        watch(actor, job, "Building the disease map")
    if not running(job):
        by = " by this method" if disease_maps.disease_map(actor, dataset) else ""
        st.write(
            plain(
                f"The disease map of '{dataset}' has not been built{by}. It groups diagnoses that are recorded "
                "in similar company. Building it can take a few minutes, and you can leave this page."
            )
        )
        selection.require(Permission.TRAIN)
        if st.button("Build the disease map", type="primary"):
            jobs.start_disease_map(actor, dataset, method)
            st.rerun()
    st.stop()


def _choose_k(embedding: Embedding, name: str) -> int:
    low, high = embedding.k_range
    if low == high:
        return low
    k: int = st.slider(
        "Number of clusters" if embedding.method is MapMethod.PAPER else "Level of detail",
        low,
        high,
        help="Left for fewer, broader clusters; right for more, narrower ones.",
        width=150,
        **kept(f"{name}:{high}", embedding.default_k, range(low, high + 1)),
    )
    return k

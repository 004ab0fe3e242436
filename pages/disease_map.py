"""Diseases as points, near those that are recorded in similar company."""

from functools import partial

import plotly.graph_objects as go
import streamlit as st

from ckd_core.access import datasets
from ckd_core.access.actors import Permission
from ckd_core.charts import map_colours
from ckd_core.charts.disease_map import disease_map
from ckd_core.charts.svg import map_svg
from ckd_core.embeddings.naming import code_labels, dotted_codes
from ckd_core.errors import Refused
from ckd_core.reports.downloads import codes_file
from ckd_core.reports.research import map_words
from ckd_core.reports.research.cluster_findings import NO_STABILITY
from ckd_core.workflows.research.cluster_outcomes import findings
from ckd_core.workflows.research.disease_maps import membership, patient_codes
from pages.widgets import navigation
from pages.widgets.downloads import download_file
from pages.widgets.research.disease_map import (
    CKD_LEFT_OUT,
    choose_outcome,
    coverage_note,
    download_of_map,
    kept,
    require_map,
)
from pages.widgets.text import CHART_CONFIG, fitted, inform, is_narrow, plain, table

HOW_TO_READ = (
    "Each point is a diagnosis code. Codes lie close when they are recorded in similar company; long distances mean "
    "little. Click a point to see its cluster and neighbours, or use the chart's lasso to list a region."
)
COLOUR_BY = ("Cluster", "ICD chapter", "Prevalence", "Hazard ratio")
COLUMNS = {"Records": st.column_config.NumberColumn(format="localized")}

heading = st.container(horizontal=True, vertical_alignment="center", gap="medium")
heading.title("Disease map")
view = require_map(heading)
actor, embedding, codes = view.actor, view.embedding, view.embedding.codes
synthetic = view.source.synthetic
# Rows differ between maps, so each has its own selection.
chosen, lassoed, chart = (f"{what}:{view.source.id}:{view.ckd_only}" for what in ("code", "lasso", "map"))


def take_selection() -> None:
    taken, traces = st.session_state[chart].selection, st.session_state["map-figure"][1].data
    rows = [int(traces[point["curve_number"]].customdata[point["point_index"]]) for point in taken.points]
    st.session_state[lassoed] = sorted(set(rows)) if taken.lasso else []
    if rows and not taken.lasso:
        st.session_state[chosen] = rows[-1]
        st.session_state["code-search"] = ""


def forget_selection() -> None:
    st.session_state.update({chosen: None, lassoed: []})


def clear_search() -> None:
    forget_selection()
    st.session_state["code-search"] = ""


def colouring(colour_by: str) -> map_colours.CodeColouring | None:
    if colour_by == "ICD chapter":
        return map_colours.by_chapter(embedding)
    if colour_by == "Prevalence":
        return map_colours.by_prevalence(embedding)
    if colour_by == "Hazard ratio" and len(view.table):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            outcome = choose_outcome(view)
            with st.spinner("Estimating the clusters' hazard ratios"):
                found = findings(view, outcome)
            if found.setting:
                st.caption("Some estimates differ from 1 by chance. The Clusters page has their intervals.")
                return map_colours.by_hazard_ratio(view.clusters, found.table.hazard_ratio, found.setting.question)
            inform(f"{found.why_no_ratios} Colour shows the clusters instead.")
    return None


def rows_of_patient(patient_id: str) -> list[int]:
    try:
        own = patient_codes(actor, view.dataset, patient_id).drop_duplicates()
    except Refused as refusal:
        inform(str(refusal))
        return []
    rows = embedding.rows_of(own.system, own.code)
    missing = f" Not on it: {', '.join(dotted_codes(own[rows < 0]))}." if (rows < 0).any() else ""
    st.caption(plain(f"{(rows >= 0).sum()} of this patient's {len(own)} codes are on the map, as diamonds.{missing}"))
    return sorted(set(rows[rows >= 0].tolist()))


def list_codes(title: str, rows: list[int]) -> None:
    st.header(title)
    listed = map_words.listed_codes(membership(view).loc[rows])
    st.dataframe(listed, column_config=COLUMNS, hide_index=True, alt=title)


controls = st.container(horizontal=True, vertical_alignment="bottom")
with controls:
    colour_by = st.selectbox("Colour by", COLOUR_BY, width=150, **kept("colour", COLOUR_BY[0]))
    patient_id = ""
    if datasets.contents(actor, view.dataset).patients and actor.may(Permission.SEE_PATIENTS):
        patient_id = st.text_input(
            "Overlay a patient", placeholder="Patient id", key=f"of:{view.dataset.id}", width=140
        )
    search = st.text_input(
        "Search by code or words", key="code-search", on_change=forget_selection, icon=":material/search:", width=200
    )
    matches = embedding.search(search) if search.strip() else codes.iloc[:0]
    if search.strip():
        labels = code_labels(matches).to_dict()
        st.session_state[chosen] = st.selectbox("Matches", labels, format_func=labels.__getitem__) if labels else None
selected = st.session_state.get(chosen)

# One container, so that a message coming or going never moves the chart, which would lose its zoom.
with st.container():
    if search.strip() and not len(matches):
        scope = CKD_LEFT_OUT if view.ckd_only else "Very rare codes are left out."
        inform(f"No code on the map matches. Try fewer words. {scope}")
    if view.table.empty:
        inform(map_words.NO_CLUSTERS)
    if selected is not None:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(plain(map_words.whereabouts(codes.loc[[selected]], view.clusters[selected], view.table)))
            st.button("Clear", icon=":material/close:", type="tertiary", on_click=clear_search)
    colours = colouring(colour_by)
    patient_rows = rows_of_patient(patient_id.strip()) if patient_id.strip() else []

neighbours = codes.iloc[:0] if selected is None else embedding.neighbours(selected)
build = partial(
    disease_map,
    embedding,
    view.k,
    selected,
    list(neighbours.index),
    table=view.table,
    colouring=colours,
    patient=patient_rows,
    synthetic=synthetic,
)
narrow = is_narrow()
# An unchanged figure is neither built nor sent again.
wanted = (view.key, colours and (colours.meaning, colours.shades.tobytes()), selected, patient_rows, narrow)
if st.session_state.get("map-figure", [None])[0] != wanted:
    st.session_state["map-figure"] = (wanted, fitted(build(narrow=narrow)))
figure: go.Figure = st.session_state["map-figure"][1]
st.plotly_chart(
    figure,
    config={**CHART_CONFIG, "modeBarButtons": [["zoom2d", "pan2d", "lasso2d", "resetScale2d"]]},
    key=chart,
    on_select=take_selection,
    selection_mode=("points", "lasso"),
    alt=HOW_TO_READ,
)
st.caption(HOW_TO_READ)
coverage_note(view)

if region := st.session_state.get(lassoed):
    list_codes(f"Codes in the lasso: {len(region):,}", region)
if selected is not None:
    st.header(plain(f"Nearest to {code_labels(codes.loc[[selected]]).iloc[0]}"))
    similarity = {"Similarity (up to 1)": neighbours.similarity.map("{:.2f}".format)}
    nearest = map_words.listed_codes(membership(view).loc[neighbours.index]).assign(**similarity)
    table(nearest.assign(Records=nearest.Records.map("{:,}".format)))
if patient_rows:
    list_codes("This patient's codes", patient_rows)
if not view.table.empty:
    st.header("Clusters on this map")
    st.dataframe(
        map_words.listed_clusters(view.table), column_config=COLUMNS, hide_index=True, height=283, alt="The clusters"
    )
    st.caption(map_words.STABILITY if view.table.stability.notna().any() else NO_STABILITY)

with controls:
    overlaid = patient_id.strip() if patient_rows else None
    download_file(actor, "Figure (SVG)", "disease-map.svg", "image/svg+xml", lambda: map_svg(build()), overlaid)
    if not len(matches):
        navigation.link("clusters", "See the clusters")
with st.container(horizontal=True):
    # word2vec's format has no place for a note, so the name says it.
    vectors_file = "synthetic-disease-vectors.txt" if synthetic else "disease-vectors.txt"
    download_file(actor, "Vectors (word2vec)", vectors_file, "text/plain", embedding.word2vec)
    download_of_map(
        view,
        "Codes by cluster (CSV)",
        "cluster-membership.csv",
        lambda: codes_file(map_words.code_file(membership(view), view.table, synthetic)),
    )

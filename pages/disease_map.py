"""Diseases as points, near those that are recorded alongside the same others."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from ckd_core.access import datasets
from ckd_core.access.actors import Permission
from ckd_core.charts import map_colours
from ckd_core.charts.disease_map import disease_map
from ckd_core.charts.svg import map_svg
from ckd_core.embeddings.embedding import code_label
from ckd_core.errors import Refused
from ckd_core.reports.research.tables import record_counts
from ckd_core.workflows.research.cluster_outcomes import hazard_ratios
from ckd_core.workflows.research.disease_maps import membership, patient_codes
from pages.widgets import navigation
from pages.widgets.disease_map import coverage_note, require_map
from pages.widgets.downloads import download, download_file
from pages.widgets.text import CHART_CONFIG, inform, plain, table

HOW_TO_READ = (
    "Nearby diseases share their comorbidities; distances across the map mean little. "
    "Click one for its neighbours, or take the lasso from the toolbar to list a region."
)

heading = st.container(horizontal=True, vertical_alignment="center", gap="medium")
heading.title("Disease map")
view = require_map(heading)
actor, embedding, codes = view.actor, view.embedding, view.embedding.codes
names = view.table.set_index("cluster")["name"]
# Rows differ between maps, so each has its own selection.
chosen, lassoed, chart = (f"{what}:{view.source.id}:{view.ckd_only}" for what in ("code", "lasso", "map"))


def take_selection() -> None:
    taken = st.session_state[chart].selection
    rows = [point["point_index"] for point in taken.points if point["curve_number"] == 0]
    st.session_state[lassoed] = rows if taken.lasso else []
    if rows and not taken.lasso:
        st.session_state[chosen] = rows[-1]
        st.session_state["code-search"] = ""


def colouring(colour_by: str) -> map_colours.CodeColouring | None:
    if colour_by == "ICD chapter":
        return map_colours.by_chapter(embedding)
    if colour_by == "Prevalence":
        return map_colours.by_prevalence(embedding)
    if colour_by == "Hazard ratio":
        try:
            with st.spinner("Estimating the clusters' hazard ratios"):
                ratios = hazard_ratios(view)
        except Refused as refusal:
            inform(f"{refusal} Colour shows the clusters instead.")
            return None
        st.caption("These are estimates, and some differ from 1 by chance. The Clusters page has their intervals.")
        return map_colours.by_hazard_ratio(view.clusters, ratios.hazard_ratio)
    return None


def rows_of_patient(patient_id: str) -> list[int]:
    try:
        own = patient_codes(actor, view.dataset, patient_id).drop_duplicates()
    except Refused as refusal:
        inform(str(refusal))
        return []
    rows = embedding.rows_of(own.system, own.code)
    missing = f" Not on it: {', '.join(own.code[rows < 0])}." if (rows < 0).any() else ""
    st.caption(plain(f"{(rows >= 0).sum()} of this patient's {len(own)} codes are on the map, as diamonds.{missing}"))
    return sorted(set(rows[rows >= 0].tolist()))


def list_codes(title: str, rows: list[int]) -> None:
    st.header(title)
    listed = membership(view).loc[np.sort(rows), ["code", "description", "cluster_name", "records"]]
    st.dataframe(listed.set_axis(["Code", "Description", "Cluster", "Records"], axis=1), hide_index=True, alt=title)


controls = st.container(horizontal=True, vertical_alignment="bottom")
with controls:
    colour_by = st.selectbox("Colour by", ["Cluster", "ICD chapter", "Prevalence", "Hazard ratio"], width=150)
    patient_id = ""
    if datasets.contents(actor, view.dataset).patients and actor.may(Permission.SEE_PATIENTS):
        patient_id = st.text_input(
            "Overlay a patient", placeholder="Patient id", key=f"of:{view.dataset.id}", width=140
        )
    search = st.text_input("Search by code or words", key="code-search", icon=":material/search:", width=200)
    matches = embedding.search(search) if search.strip() else codes.iloc[:0]
    if len(matches):
        st.session_state[chosen] = st.selectbox(
            "Matches", matches.index, format_func=lambda row: code_label(codes.code[row], codes.description[row])
        )

# One container, so that a message coming or going never moves the chart, which would lose its zoom.
with st.container():
    if search.strip() and not len(matches):
        scope = "CKD itself is not among its comorbidities" if view.ckd_only else "very rare codes are not placed"
        inform(f"No code on the map matches. Try fewer words; {scope}.")
    colours = colouring(colour_by)
    patient_rows = rows_of_patient(patient_id.strip()) if patient_id.strip() else []

selected = st.session_state.get(chosen)
neighbours = codes.iloc[:0] if selected is None else embedding.neighbours(selected)
# An unchanged figure is neither built nor sent again.
wanted = (view.key, colour_by, colours and colours.shades.tobytes(), selected, patient_rows)
if st.session_state.get("map-figure", [None])[0] != wanted:
    built = disease_map(
        embedding, view.k, selected, list(neighbours.index), names=names, colouring=colours, patient=patient_rows
    )
    st.session_state["map-figure"] = (wanted, built)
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
    st.header(plain(f"Nearest to {code_label(codes.code[selected], codes.description[selected])}"))
    table(
        pd.DataFrame(
            {
                "Code": neighbours.code,
                "Description": neighbours.description,
                "Similarity (cosine, up to 1)": neighbours.similarity.map("{:.2f}".format),
                "Records": neighbours.records.map("{:,}".format),
            }
        )
    )
if patient_rows:
    list_codes("This patient's codes", patient_rows)

with controls:
    overlaid = patient_id.strip() if patient_rows else None
    download_file(actor, "Figure (SVG)", "disease-map.svg", "image/svg+xml", lambda: map_svg(figure), overlaid)
    if not len(matches):
        navigation.link("clusters", "Hazard ratios and stability")
with st.container(horizontal=True):
    download_file(actor, "Vectors (word2vec)", "disease-vectors.txt", "text/plain", embedding.word2vec)
    download(actor, "Codes by cluster (CSV)", "cluster-membership.csv", lambda: record_counts(membership(view)))

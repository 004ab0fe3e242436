"""Diseases as points, near those that are recorded alongside the same others."""

import pandas as pd
import streamlit as st

from ckd_core.charts.disease_map import disease_map
from ckd_core.embeddings.embedding import code_label
from pages.widgets import selection
from pages.widgets.disease_map import choose_k, require_map
from pages.widgets.text import CHART_CONFIG, download, plain, table

st.title("Disease map")
embedding = require_map()
actor, dataset = selection.require_dataset()
codes, chosen, chart = embedding.codes, f"code:{dataset.id}", f"map:{dataset.id}"


def take_click() -> None:
    if points := st.session_state[chart].selection.points:
        st.session_state[chosen] = int(points[0]["customdata"][0])
        st.session_state["code-search"] = ""


with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    search = st.text_input("Search by code or words", key="code-search", icon=":material/search:", width=220)
    matches = embedding.search(search) if search.strip() else codes.iloc[:0]
    if len(matches):
        st.session_state[chosen] = st.selectbox(
            "Matches",
            matches.index,
            format_func=lambda row: code_label(codes.code[row], codes.description[row]),
            width=400,
        )
    k = choose_k(embedding)
if search.strip() and not len(matches):
    st.info("No code on the map matches. Try fewer words; very rare codes are not placed.", icon=":material/info:")

selected = st.session_state.get(chosen)
neighbours = codes.iloc[:0] if selected is None else embedding.neighbours(selected)
how_to_read = (
    "Nearby diseases share their comorbidities; distances across the map mean little. Click one for its neighbours."
)
st.plotly_chart(
    disease_map(embedding, k, selected, list(neighbours.index)),
    config={**CHART_CONFIG, "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]]},
    key=chart,
    on_select=take_click,
    selection_mode="points",
    alt=how_to_read,
)
st.caption(how_to_read)

if selected is not None:
    st.subheader(plain(f"Nearest to {code_label(codes.code[selected], codes.description[selected])}"))
    table(
        pd.DataFrame(
            {
                "Code": neighbours.code,
                "Description": neighbours.description,
                "Cosine similarity": neighbours.similarity.map("{:.2f}".format),
                "Records": neighbours.records.map("{:,}".format),
            }
        )
    )
download(actor, "Codes, clusters and vectors", "disease-map.csv", lambda: embedding.table(k))

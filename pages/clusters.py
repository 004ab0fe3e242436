"""Groups of diseases that keep the same company."""

import streamlit as st

from ckd_core.charts.disease_map import k_curve
from pages.widgets.disease_map import choose_k, require_map
from pages.widgets.text import show

COUNT = st.column_config.NumberColumn(format="localized")

st.title("Clusters")
embedding = require_map()
k = choose_k(embedding)
clusters = embedding.cluster_table(k).sort_values("records", ascending=False).set_index("cluster")
st.dataframe(
    clusters.rename(columns={"top_members": "commonest members"}).rename(columns=str.capitalize),
    column_config={"_index": "Cluster", "Records": COUNT, "Name": st.column_config.TextColumn(width=380)},
    height=318,
    alt="The clusters, commonest first",
)

cluster = st.selectbox("Members of", clusters.index, format_func=lambda number: f"{number}. {clusters['name'][number]}")
members = embedding.codes[embedding.clusters(k) == cluster]
st.dataframe(
    members[["code", "description", "chapter", "records"]].rename(columns=str.capitalize),
    column_config={"Records": COUNT},
    hide_index=True,
    alt="The cluster's codes",
)
show(
    k_curve(embedding, k),
    "Lower means tighter, better separated clusters. It keeps falling, so its minimum is no guide.",
)

"""Groups of diseases that keep the same company, and what became of the patients who had them."""

import pandas as pd
import streamlit as st

from ckd_core.charts.curves import Group, curves_by_group
from ckd_core.charts.dendrogram import dendrogram
from ckd_core.charts.disease_map import k_curve
from ckd_core.charts.hazard_ratios import HOW_TO_READ, forest_plot
from ckd_core.charts.theme import GREY, RAISES, patient_count, sentence
from ckd_core.errors import Refused
from ckd_core.evaluation.hazard_ratios import NOT_ESTIMABLE
from ckd_core.reports import cluster_findings, downloads
from ckd_core.reports.wording import decimal, share
from ckd_core.statistics.significance import p_value_text
from ckd_core.workflows import cluster_outcomes, disease_maps
from ckd_core.workflows.actors import Permission
from pages.widgets.disease_map import offer_stability, require_map
from pages.widgets.downloads import download
from pages.widgets.text import Card, cards, open_tab, plain, show

COUNT = st.column_config.NumberColumn(format="localized")
COLUMNS = {
    "name": st.column_config.TextColumn("Name", width=270),
    "codes": st.column_config.NumberColumn("Codes"),
    "records": st.column_config.NumberColumn("Records", format="localized"),
    "prevalence": st.column_config.NumberColumn("Prevalence", format="percent", step=0.001),
    "hazard_ratio": st.column_config.NumberColumn("Hazard ratio", format="%.2f"),
    "interval": st.column_config.TextColumn("95% interval"),
    "q": st.column_config.NumberColumn("q", format="%.3f", help="The p-value, corrected for testing every cluster"),
    "stability": st.column_config.NumberColumn("Stability", format="%.2f", help="1 if it always comes back whole"),
}

st.title("Clusters")
view = require_map()
clusters = view.table.sort_values("records", ascending=False).set_index("cluster")
setting, ratios = None, None
try:
    with st.spinner("Estimating each cluster's hazard ratio", show_time=True):
        setting, ratios = cluster_outcomes.setting(view), cluster_outcomes.hazard_ratios(view)
    clusters = clusters.join(ratios.drop(columns="label")).sort_values("p", kind="stable")
    clusters["interval"] = [
        NOT_ESTIMABLE if pd.isna(low) else f"{low:.2f} to {high:.2f}"
        for low, high in zip(clusters.low, clusters.high, strict=True)
    ]
except Refused as refusal:
    st.info(plain(f"There are no hazard ratios. {refusal}"), icon=":material/info:")
if (stability := disease_maps.stability(view)) is not None:
    clusters["stability"] = stability
st.caption(
    "This page is exploratory: its map is learnt from all records, even those after baseline. To test clusters as "
    "predictors, run the disease-embedding study."
)


def exported_clusters() -> pd.DataFrame:
    if setting is None:
        return downloads.record_counts(clusters.reset_index())
    return downloads.cluster_ratios(clusters.reset_index(), setting.patients, setting.events)


def all_clusters() -> None:
    st.dataframe(
        clusters[[column for column in COLUMNS if column in clusters]],
        column_config={"_index": "Cluster", **COLUMNS},
        placeholder="–",
        height=318,
        alt="The clusters",
    )
    if setting:
        st.caption(plain(f"{setting.description} Hazard ratios are adjusted for {setting.adjusted_for}."))
    download(view.actor, "Download the clusters", "clusters.csv", exported_clusters)
    offer_stability(view)
    if setting and ratios is not None and ratios.hazard_ratio.notna().any():
        title = f"{sentence(setting.outcome)} {setting.horizon.within}, with against without each cluster"
        show(forest_plot(ratios, title, f"{patient_count(setting.patients)}, {setting.events:,} events"), HOW_TO_READ)
    elif setting:
        st.info(f"No cluster's hazard ratio can be estimated from {setting.events:,} events.", icon=":material/info:")
    show(
        k_curve(view.embedding, view.k),
        "Lower means tighter, better separated clusters. It keeps falling, so its minimum is no guide.",
    )
    st.subheader("Methods")
    text = cluster_findings.methods(len(view.clusters), view.embedding.records, view.k, stability is not None)
    if setting:
        question = f"{setting.outcome} {setting.horizon.within}"
        text += f" {setting.description} {cluster_findings.outcome_methods(question, setting.adjusted_for)}"
    st.code(text, language=None, wrap_lines=True)


def choose_cluster() -> int:
    numbers, last = clusters.index.tolist(), st.session_state.get("last-cluster")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        cluster: int = st.selectbox(
            "Cluster",
            numbers,
            numbers.index(last) if last in numbers else 0,
            format_func=lambda number: f"{number}. {clusters['name'][number]}",
            # A box keeps showing its old label after a renaming, so it is made anew.
            key=f"cluster:{hash(view.key)}",
            width=440,
        )
        st.session_state["last-cluster"] = cluster
        key = f"name:{cluster}:{hash(view.key)}"

        def rename() -> None:
            try:
                disease_maps.rename_cluster(view, cluster, st.session_state[key])
            except Refused as refusal:
                st.toast(plain(refusal), icon=":material/error:")

        st.text_input(
            "Name",
            clusters["name"][cluster],
            max_chars=disease_maps.MAX_NAME_CHARACTERS,
            key=key,
            on_change=rename,
            disabled=not view.actor.may(Permission.TRAIN),
            help=view.actor.why_not(Permission.TRAIN) or "Type your own name, or clear it for the automatic one.",
            width=380,
        )
    return cluster


def one_cluster(cluster: int) -> None:
    row = clusters.xs(cluster)
    assert isinstance(row, pd.Series)
    jaccard = row.get("stability")
    figures = [Card("Members", f"{row['codes']:,}", "codes", [f"In {row['records']:,} records"])]
    verdict = cluster_findings.stability_in_words(jaccard)
    if setting:
        among = f"{row['patients']:,} of {patient_count(setting.patients)}"
        figures.append(Card("Prevalence", share(row["prevalence"]), lines=[among, f"Events: {row['events']:,}"]))
        if pd.isna(row["hazard_ratio"]):
            figures.append(Card("Adjusted hazard ratio", "–", lines=[NOT_ESTIMABLE]))
        else:
            lines = [f"95% interval {row['interval']}", f"q: {p_value_text(row['q'])}"]
            figures.append(Card("Adjusted hazard ratio", decimal(row["hazard_ratio"], 2), lines=lines))
        verdict = f"{cluster_findings.association(row, setting.outcome, view.k)} {verdict}"
    cards([*figures, Card("Stability", decimal(jaccard, 2), lines=["Jaccard index, from 0 to 1"])])
    st.write(plain(verdict))
    offer_stability(view)
    if setting and 0 < row["patients"] < setting.patients:
        groups = [Group("Without", "Without the cluster", GREY), Group("With", "With the cluster", RAISES)]
        title = f"{sentence(setting.outcome)} with and without {row['name']}"
        show(
            curves_by_group(groups, cluster_outcomes.curves(view, cluster), setting.horizon, title, competing=True),
            "Unlike the hazard ratio, the curves and their test are neither adjusted nor corrected for many tests.",
        )
    members = view.embedding.codes.loc[view.clusters == cluster, ["system", "code", "description", "records"]]
    st.dataframe(
        members.rename(columns=str.capitalize),
        column_config={"Records": COUNT},
        hide_index=True,
        alt="The cluster's codes",
    )
    download(view.actor, "Download the members", f"cluster-{cluster}.csv", lambda: downloads.record_counts(members))
    if len(members) > 1:
        show(dendrogram(view.embedding, view.k, cluster), "The sooner two codes join, the more alike their company.")


if open_tab(["All clusters", "One cluster"], "clusters") == "All clusters":
    all_clusters()
else:
    one_cluster(choose_cluster())

"""Groups of diseases that are recorded together, and what became of the patients who had them."""

from collections.abc import Callable

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.charts.clusters import HOW_TO_READ, dendrogram, forest_plot
from ckd_core.charts.curves import CurveGroup, curves_by_group, how_to_read
from ckd_core.charts.disease_map import k_curve
from ckd_core.charts.svg import forest_svg
from ckd_core.charts.theme import GREY, RAISES, patient_count, sentence
from ckd_core.embeddings.embedding import MapMethod
from ckd_core.embeddings.naming import dotted_codes
from ckd_core.evaluation.hazard_ratios import NOT_ESTIMABLE
from ckd_core.reports.downloads import clusters_file, codes_file
from ckd_core.reports.research.cluster_findings import answer, not_offered, stability_word, verdict
from ckd_core.reports.wording import decimal, share
from ckd_core.scoring.coded_cohorts import ClusterOutcome
from ckd_core.statistics.significance import p_value_text
from ckd_core.workflows.research import cluster_outcomes, disease_maps
from pages.widgets import navigation
from pages.widgets.downloads import download_file
from pages.widgets.research.disease_map import (
    CKD_LEFT_OUT,
    choose_outcome,
    coverage_note,
    download_of_map,
    require_map,
    take_map_to,
)
from pages.widgets.text import Card, cards, inform, open_tab, plain, refusal_as_toast, show

DEATH_CURVES = "Each line is the share who had died, allowing for those whose follow-up ended first."
NUMBER = st.column_config.NumberColumn
COLUMNS = {
    "name": st.column_config.TextColumn("Name", width=360),
    "codes": NUMBER("Codes", width=55),
    "records": NUMBER("Records"),
    "prevalence": NUMBER("Patients", width=70, help="The share of the cohort with any of its codes at baseline"),
    "hazard_ratio": NUMBER("Hazard ratio", width=95),
    "interval": st.column_config.TextColumn("95% interval", width=105),
    "q": NUMBER("q", width=65, help="The p-value, corrected for testing every cluster. Under 0.05 counts as a link"),
    "stability": NUMBER(
        "Stability", width=130, help="1 if the same codes group together in every resample of the records"
    ),
}
FORMATS = {
    "records": "{:,}".format,
    "prevalence": share,
    "hazard_ratio": "{:.2f}".format,
    "q": p_value_text,
    "stability": lambda jaccard: f"{stability_word(jaccard)}, {jaccard:.2f}",
}

heading = st.container(horizontal=True, vertical_alignment="center", gap="medium")
heading.title("Clusters")
view = require_map(heading)
actor, reasons = view.actor, cluster_outcomes.outcomes(view)
controls = st.container(horizontal=True, vertical_alignment="bottom")
with controls:
    outcome = choose_outcome(view)
with st.spinner("Finding the patients at risk, and each cluster's hazard ratio", show_time=True):
    found = cluster_outcomes.findings(view, outcome)
clusters, setting = found.table, found.setting


def offer_cohorts() -> None:
    inform(f"To test these clusters, load patients with diagnoses and outcomes. {not_offered(reasons)}")
    cohorts = cluster_outcomes.cohorts_for(view)
    with st.container(horizontal=True):
        for cohort in cohorts:
            label = plain(f"Test these clusters in '{cohort.name}'")
            st.button(label, key=f"test-in:{cohort.id}", type="primary", on_click=take_map_to, args=(view, cohort))
        if not cohorts:
            navigation.link("upload", "Upload a cohort with diagnoses and outcomes")


def offer_files() -> None:
    if setting and found.has_ratios:
        about = (found.for_forest_plot(), setting.title, found.subtitle(leaving=True), setting.adjusted_for)
        download_file(actor, "Figure (SVG)", "hazard-ratios.svg", "image/svg+xml", lambda: forest_svg(*about))
    if len(clusters):
        adjusted_for = setting.adjusted_for if setting else ""
        download_of_map(view, "Table (CSV)", "clusters.csv", lambda: clusters_file(found.exported(), adjusted_for))
    download_file(
        actor, "Methods (text)", "methods.txt", "text/plain", lambda: cluster_outcomes.methods_text(view, found)
    )


def all_clusters() -> None:
    # With outcomes, the cohort's patients say more than the map's records, and there is no room for both.
    shown = clusters.filter([column for column in COLUMNS if not (setting and column == "records")])
    shown = shown if found.checked else shown.drop(columns="stability")
    st.dataframe(
        shown.style.format({column: form for column, form in FORMATS.items() if column in shown}, na_rep="–"),
        column_config={"_index": NUMBER("Cluster", width=60), **COLUMNS},
        placeholder="–",
        height=283,
        alt="The clusters",
    )
    if setting:
        st.caption(
            plain(
                f"Adjusted for {setting.adjusted_for}. A link is a lead to confirm elsewhere, and does not show a "
                "cause. Clusters are named for these patients' commonest codes, so names may differ on the disease map."
            )
        )
    if view.ckd_only:
        st.caption(CKD_LEFT_OUT)
    coverage_note(view)
    if setting and found.has_ratios:
        show(forest_plot(found.for_forest_plot(), setting.title, found.subtitle(leaving=False)), HOW_TO_READ)


def list_codes(members: pd.DataFrame, cluster: int) -> None:
    shown = members.assign(code=dotted_codes(members))[["code", "description", "patients" if setting else "records"]]
    if setting:
        shown["share"] = (shown.patients / setting.patients).map(share)
    st.dataframe(
        shown.rename(columns=str.capitalize),
        column_config={
            "Records": NUMBER(format="localized"),
            "Patients": NUMBER(format="localized", help="Those in the cohort who had the code at baseline"),
            "Share": st.column_config.TextColumn("Share of the cohort", alignment="right"),
        },
        hide_index=True,
        alt="The codes",
    )
    download_of_map(
        view, "These codes (CSV)", f"cluster-{cluster}.csv", lambda: codes_file(found.exported_codes(members))
    )


def in_no_cluster() -> None:
    members = cluster_outcomes.members(view, 0, outcome)
    st.write(
        f"Codes in no cluster: {len(members):,} of {len(view.clusters):,}. They belong to no group reliably, "
        "so the hazard ratios leave them out."
    )
    list_codes(members, 0)


def methods() -> None:
    st.code(cluster_outcomes.methods_text(view, found), language=None, wrap_lines=True)
    if view.method is MapMethod.PAPER:
        show(
            k_curve(view.embedding, view.k),
            "Lower means tighter clusters, further apart. Lone codes lower it too, so do not just take the lowest.",
        )


def choose_cluster() -> int:
    numbers, last = clusters.index.tolist(), st.session_state.get("last-cluster")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        cluster: int = st.selectbox(
            "Cluster",
            numbers,
            numbers.index(last) if last in numbers else 0,
            format_func=lambda number: f"{number}. {clusters['name'][number]}",
            # A box keeps showing its old label after a renaming, so it is made anew.
            key=f"cluster:{hash(view.key)}:{outcome}",
            width=440,
        )
        st.session_state["last-cluster"] = cluster
        key = f"name:{cluster}:{hash(view.key)}:{outcome}"

        def rename() -> None:
            with refusal_as_toast():
                disease_maps.rename_cluster(view, cluster, st.session_state[key])

        st.text_input(
            "Name",
            clusters["name"][cluster],
            max_chars=disease_maps.MAX_NAME_CHARACTERS,
            key=key,
            on_change=rename,
            disabled=not actor.may(Permission.TRAIN),
            help=actor.why_not(Permission.TRAIN) or "Type your own name, or clear it for the automatic one.",
            width=380,
        )
    return cluster


def one_cluster(cluster: int) -> None:
    row = clusters.to_dict("index")[cluster]
    members = cluster_outcomes.members(view, cluster, outcome)
    held = f"{(members.patients > 0).sum():,} seen in this cohort" if setting else f"In {row['records']:,} records"
    figures = [Card("Members", f"{row['codes']:,}", "codes", [held])]
    if setting:
        among = f"{row['patients']:,} of {patient_count(setting.patients)}"
        figures.append(Card("Prevalence", share(row["prevalence"]), lines=[among, f"Events: {row['events']:,}"]))
        if pd.isna(row["hazard_ratio"]):
            figures.append(Card("Adjusted hazard ratio", "–", lines=[NOT_ESTIMABLE]))
        else:
            lines = [f"95% interval {row['interval']}", f"q: {p_value_text(row['q'])}"]
            figures.append(Card("Adjusted hazard ratio", decimal(row["hazard_ratio"], 2), lines=lines))
    jaccard = row["stability"] if found.checked else None
    word = "not known" if jaccard is None else stability_word(jaccard)
    cards([*figures, Card("Stability", decimal(jaccard, 2), word, ["1 if the same codes always group together"])])
    st.write(plain(verdict(found, cluster)))
    if setting and 0 < row["patients"] < setting.patients:
        groups = [CurveGroup("Without", "Without the cluster", GREY), CurveGroup("With", "With the cluster", RAISES)]
        title = f"{sentence(setting.outcome)} with and without {row['name']}"
        curves = cluster_outcomes.curves(view, cluster, outcome)
        meaning = DEATH_CURVES if outcome == ClusterOutcome.DEATH else how_to_read(curves.deaths_known)
        show(
            curves_by_group(groups, curves, setting.horizon, title),
            f"{meaning} Go by the hazard ratio: these curves and their p-value allow neither for other differences "
            "between the patients nor for testing many clusters.",
        )
    list_codes(members, cluster)
    if len(members) > 1:
        show(
            dendrogram(view.embedding, view.k, cluster, members.patients if setting else None),
            "The further left two codes join, the more alike are the diagnoses recorded with them.",
        )


with controls:
    offer_files()
if clusters.empty:
    inform(answer(found))
else:
    if outcome and setting is None:
        inform(found.why_no_ratios)
    elif setting is None:
        offer_cohorts()
    else:
        st.caption(plain(f"{sentence(setting.population)}: {setting.size}. {not_offered(reasons)}"))
    st.write(plain(answer(found)))
tabs: dict[str, Callable[[], None]] = {}
if len(clusters):
    tabs = {"All clusters": all_clusters, "One cluster": lambda: one_cluster(choose_cluster())}
if not view.clusters.all():
    tabs["In no cluster"] = in_no_cluster
tabs["Methods"] = methods
tabs[open_tab(list(tabs), "clusters")]()

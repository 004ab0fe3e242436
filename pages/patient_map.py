"""Patients near others with similar diagnoses, and what sets a region apart."""

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.charts.patient_map import patient_scatter
from ckd_core.errors import Refused
from ckd_core.reports.downloads import selection_file
from ckd_core.reports.wording import SYNTHETIC, share
from ckd_core.scoring.preparing import Needed
from ckd_core.workflows.research import patient_maps
from pages.widgets import selection
from pages.widgets.downloads import download
from pages.widgets.research.disease_map import CKD_LEFT_OUT, coverage_note, require_map
from pages.widgets.text import CHART_CONFIG, fitted, inform, plain, table

SHOWN = 8
HOW_TO_READ = (
    "Each point is a patient. Those with similar diagnoses lie close; long distances mean little. "
    "Drag over a region to see what sets it apart."
)

heading = st.container(horizontal=True, vertical_alignment="center", gap="medium")
heading.title("Patient map")
selection.require(Permission.SEE_PSEUDONYMS)
view = selection.require_view(Needed.PAST)
diseases = require_map(heading)
try:
    with st.spinner("Laying out the patients. The first time can take a minute.", show_time=True):
        points = patient_maps.patient_map(view, diseases)
except Refused as refusal:
    selection.dead_end(str(refusal), "disease_map", "Open the disease map")

colourings = {"Risk tier": patient_maps.by_tier, "Outcome": patient_maps.by_outcome}
why_not = view.why_no_past
controls = st.container(horizontal=True, vertical_alignment="bottom")
colour = controls.radio(
    "Colour by", list(colourings), horizontal=True, disabled=bool(why_not), help=plain(why_not or "")
)
# A chart forgets its selection whenever its figure changes, so that is kept here, for as long as the points stand.
kept = f"patient-region:{hash((view.dataset, view.model, diseases.codes))}"
chosen: list[int] = st.session_state.get(kept, [])
chart = f"{kept}:{colour}:{hash(tuple(chosen))}"


def take_selection() -> None:
    st.session_state[kept] = sorted({point["customdata"][0] for point in st.session_state[chart].selection.points})


if chosen:
    controls.button("Clear the selection", on_click=st.session_state.pop, args=(kept, None))
colouring = colourings["Risk tier" if why_not else colour](view, points)
st.plotly_chart(
    fitted(patient_scatter(points.xy, colouring, chosen, SYNTHETIC if view.dataset.synthetic else "")),
    config={**CHART_CONFIG, "modeBarButtons": [["toImage", "select2d", "lasso2d", "zoom2d", "resetScale2d"]]},
    key=chart,
    on_select=take_selection,
    selection_mode=("box", "lasso"),
    alt=HOW_TO_READ,
)
sampled = f" This is a random sample of the {points.with_codes:,} patients who have codes."
left_out = f" Left out: {points.without_codes:,} who had no code on the disease map at baseline."
said = HOW_TO_READ + sampled if points.with_codes > len(points.places) else HOW_TO_READ
st.caption(said + left_out if points.without_codes else said)
if diseases.ckd_only:
    st.caption(CKD_LEFT_OUT)
coverage_note(diseases)

if not chosen:
    st.stop()
try:
    region = patient_maps.region(view, diseases, chosen)
except Refused as refusal:
    inform(refusal)
    st.stop()


def widest_gaps(kind: str, shares: pd.DataFrame) -> None:
    top = shares.head(SHOWN)
    table(pd.DataFrame({kind: top.label, "Selected": top.inside.map(share), "The rest": top.outside.map(share)}))
    download(
        view.actor,
        f"Download every {kind.lower()}",
        f"region-{kind.lower()}.csv",
        lambda: selection_file(region.exported(shares), kind),
    )


st.header("What sets the selection apart")
table(region.profile)
st.caption("The map is drawn from diagnoses, so every region is bound to differ in them. Nothing here is a test.")
left, right = st.columns(2)
with left:
    if len(region.clusters):
        widest_gaps("Cluster", region.clusters)
    else:
        inform("This map has no clusters.")
with right:
    widest_gaps("Diagnosis", region.codes)

"""What drives the model's risks across the cohort."""

import streamlit as st

from ckd_core.charts.drivers import beeswarm, dependence, importance
from ckd_core.scoring.preparing import Needed
from ckd_core.workflows.models.drivers import drivers_of
from pages.widgets import selection
from pages.widgets.text import show
from pages.widgets.tiers import provenance

st.title("Risk drivers")
view = selection.require_view(Needed.PAST)
provenance(view, view.past or view.today)
with st.spinner("Explaining a sample of patients"):
    drivers = drivers_of(view)

left, right = st.columns(2)
with left:
    show(importance(drivers), "A longer bar means that the factor moves risks more, on average.")
if not len(drivers.values):
    right.caption("The charts with a dot for each patient need the role clinician or researcher.")
    st.stop()
with right:
    show(
        beeswarm(drivers),
        "Each dot is a patient; right of zero, the factor raises their risk. Grey is not recorded.",
    )

place = st.selectbox(
    "Look at one factor",
    range(len(drivers.features)),
    format_func=lambda place: drivers.features[place].label,
    width=350,
)
show(
    dependence(drivers, place),
    "Each dot is a patient; above zero, this value raises their risk. These are associations, not causes.",
)

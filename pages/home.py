"""What is loaded, the tiers at a glance, and a way in for each kind of user."""

import streamlit as st

from ckd_core.reports.wording import SYNTHETIC
from ckd_core.workflows import jobs, tiers
from ckd_core.workflows.actors import HOW_TO_GET_IN, Permission
from ckd_core.workflows.names import DEMO
from ckd_core.workflows.preparing import Needed
from pages.widgets import navigation, selection
from pages.widgets.progress import running, watch
from pages.widgets.tiers import not_scored_note, provenance, tier_cards

st.title("Kidney risk at a glance")
view = selection.require_view(Needed.TODAY)
provenance(view, view.listed, per_patient=True)
tier_cards(tiers.listed_tiers(view))
not_scored_note(view.listed)

clinician, administrator, researcher = st.columns(3)
with clinician, st.card("Clinicians"):
    st.write("Who is at highest risk, and why?")
    if view.actor.may(Permission.SEE_PATIENTS):
        navigation.link("worklist", "Open the worklist")
    else:
        st.caption("This needs the role clinician.")
with administrator, st.card("Administrators"):
    st.write("Where should each tier begin?")
    navigation.link("cutoffs", "Move the cutoffs")
with researcher, st.card("Researchers"):
    st.write("Which diseases occur together?")
    navigation.link("disease_map", "Explore the disease map")

if view.dataset.synthetic:
    if view.actor.may(Permission.IMPORT):
        st.info(f"This is the demo. {SYNTHETIC}", icon=":material/experiment:")
        navigation.link("upload", "Upload your own cohort")
    else:
        st.info(f"This is the demo. {SYNTHETIC} To use your own data: {HOW_TO_GET_IN}", icon=":material/lock:")
    if running(building := jobs.latest_job(view.actor, jobs.Kind.DEMO, DEMO)) and building:
        watch(view.actor, building, "The rest of the demo is on its way")

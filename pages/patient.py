"""One patient's risk, tier and the reasons for them."""

import streamlit as st

from ckd_core.charts.theme import sentence, tier_colours
from ckd_core.charts.waterfall import waterfall
from ckd_core.clinical.staging import KDIGO_RISK
from ckd_core.reports import patients as words
from ckd_core.reports.wording import in_people
from ckd_core.workflows import patients, tiers
from pages.widgets import navigation, selection
from pages.widgets.text import Card, cards, plain, show
from pages.widgets.tiers import provenance

heading = st.container(horizontal=True, vertical_alignment="center")
title = heading.empty()
title.title("Patient")
view = selection.require_view()
patient_id = st.session_state.get(f"patient:{view.dataset.name}")
if patient_id is None:
    selection.dead_end("No patient is open. Click one in the worklist.", "worklist", "Open the worklist")

patient = patients.open_patient(view, patient_id)
details = patient.details
title.title(plain(details.get("name") or f"Patient {patient_id}"))
with heading:
    st.markdown(plain(words.identity(details)), width="content")
    navigation.link("worklist", "Back to the worklist")

row = []
for each in patient.risks:
    cutoffs = each.policy.cutoffs
    row.append(
        Card(
            sentence(f"{view.model.outcome} {each.horizon.within}"),
            cutoffs.percent(each.risk),
            f"{cutoffs.names[each.tier]} tier ({cutoffs.ranges[each.tier]})",
            [sentence(in_people(each.risk)), view.model.label],
            tier_colours(len(cutoffs.names))[each.tier],
        )
    )
if stage := words.kdigo_text(details):
    grade = KDIGO_RISK.get((details["g"], details["a"]))
    egfr, acr = words.egfr_text(details), words.acr_text(details)
    lines = [
        f"eGFR {egfr} mL/min/1.73 m²" if egfr else "No eGFR",
        f"ACR in mg/g (mg/mmol): {acr}" if acr else "No ACR",
    ]
    row.append(Card("KDIGO category", stage, f"{grade} risk" if grade else "", lines))
if patient.explanation is None:
    st.warning(
        plain(f"Not scored by {view.model.label}. {details['not_scored_reason']}. This does not mean low risk."),
        icon=":material/warning:",
    )
cards(row)

if patient.explanation:
    show(
        waterfall(patient.explanation, tiers.current_policy(view).cutoffs, view.question),
        "Each bar is a SHAP value: how far one factor moves the model's estimate, not the effect of treating it.",
    )
    provenance(view, view.listed)
if patient.explanation and view.scoring.as_of:
    reason = st.selectbox(
        "The records behind", patient.explanation.contributions[:30], format_func=lambda reason: reason.text
    )
    behind = patients.records_behind(view, patient_id, reason.feature)
    if len(behind):
        st.dataframe(behind, hide_index=True)
    else:
        st.caption("No dated record lies behind this.")

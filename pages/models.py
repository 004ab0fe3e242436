"""Choose the model that answers each question, and watch how it holds up."""

from typing import NoReturn

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.charts.theme import sentence
from ckd_core.reports.models.monitoring import monitoring_section, shift_table
from ckd_core.reports.population.cutoffs import moves_table
from ckd_core.scoring import catalogue
from ckd_core.scoring.in_service import Standing, standings
from ckd_core.scoring.policies import current_policy
from ckd_core.scoring.preparing import Needed
from ckd_core.scoring.view import open_view
from ckd_core.tiers.policy import Cutoffs
from ckd_core.workflows.models import monitoring, recalibration, service
from pages.widgets import selection
from pages.widgets.cutoffs import cutoff_inputs
from pages.widgets.text import Card, cards, open_tab, plain, section, table

st.title("Models in service")
chosen = selection.require_view(Needed.TODAY)
actor, dataset = chosen.actor, chosen.dataset
view = open_view(actor, dataset, chosen.model.name)
serving = standings(actor, dataset)
standing = next(each for each in serving if each.outcome == view.model.outcome)
may_change = actor.may(Permission.SET_POLICY)
why_not = actor.why_not(Permission.SET_POLICY)

# A button acts on what its user last saw, so that it cannot undo a newer change unseen.
subject = f"service:{dataset.name}:{view.model.key}"
policy = current_policy(view)
seen_version, seen_policy = st.session_state.get(subject, (standing.version, policy.version))
st.session_state[subject] = (standing.version, policy.version)


def card(each: Standing) -> Card:
    title, decision = sentence(each.outcome), each.decision
    if decision is None and each.model is None:
        state, note = "None chosen", "No model raises alerts for this question."
    elif decision is None:
        state, note = "In use by default", "Nobody has chosen yet, so this default raises the alerts."
    elif each.model:
        state, note = "In service", f"Since {decision.created:%d %b %Y}: {decision.reason}"
    else:
        state, note = ("Deleted" if each.deleted else "Retired"), "No model raises alerts for this question."
    return Card(title, state, lines=[each.model.label, note] if each.model else [note])


def done(message: str, model: catalogue.Listing | None) -> NoReturn:
    selection.select(dataset.name, model.name if model else None)
    st.session_state["service-changed"] = message
    st.rerun()


def reason() -> str:
    return st.text_input("Reason", key=f"reason:{subject}:{seen_version}", disabled=not may_change, max_chars=500)


cards([card(each) for each in serving])
if message := st.session_state.pop("service-changed", None):
    st.toast(plain(message), icon=":material/check_circle:")
st.caption(plain(f"Below: {view.model.label}, for {view.question}. Choose another model at the top of the page."))
tab = open_tab(["Monitoring", "Put in service", "Retire or roll back", "History"], "service")

if tab == "Monitoring":
    with st.spinner("Checking the extract"):
        checks = monitoring.monitor(view)
    section(monitoring_section(checks))
    cannot = view.judged.why_no_outcomes or actor.why_not(Permission.TRAIN)
    if st.button("Recalibrate to these outcomes", disabled=bool(cannot), help=cannot and plain(cannot)):
        with st.spinner("Recalibrating"):
            made = recalibration.recalibrate(view)
        done(f"Made {made.label}. It is not in service yet.", made)
    st.caption("Recalibrating makes a new version with the same ranking of patients. It changes nothing in service.")
    if checks.from_the_outset:
        with st.expander(f"How today's patients have always differed from {checks.reference}"):
            table(shift_table(checks.from_the_outset))
elif tab == "Put in service" and standing.decision and standing.decision.model == view.model.key:
    st.info("This model is in service. To replace it, choose another at the top of the page.", icon=":material/info:")
elif tab == "Put in service":
    cutoffs = Cutoffs(cutoff_inputs(policy.cutoffs, f"{subject}:{seen_policy}"), policy.cutoffs.names)
    st.write("Who would change tier: each row is a tier now, and each column a tier with this model and these cutoffs.")
    table(moves_table(service.tier_changes(view, cutoffs), "Now", "After"))
    why = reason()
    if st.button("Put this model in service", type="primary", disabled=not may_change, help=why_not):
        service.put_in_service(view, cutoffs, why, seen_version, seen_policy)
        done(f"{view.model.label} is in service.", view.model)
elif tab == "Retire or roll back":
    replaced = standing.decision.replaced if standing.decision else None
    earlier = catalogue.model_with_key(actor, replaced) if replaced else None
    if standing.model:
        st.write(plain(f"Retiring {standing.model.label} stops new alerts for {standing.outcome}."))
    if standing.decision:
        st.write(plain(f"Rolling back returns to {earlier.label + ', with its policy' if earlier else 'no model'}."))
    why = reason()
    with st.container(horizontal=True):
        if st.button("Retire", disabled=not (may_change and (standing.model or standing.deleted)), help=why_not):
            service.retire(actor, dataset, standing.outcome, why, seen_version)
            done(f"No model now alerts for {standing.outcome}.", view.model)
        if st.button("Roll back", disabled=not (may_change and standing.decision), help=why_not):
            service.roll_back(actor, dataset, standing.outcome, why, seen_version)
            done("Rolled back.", earlier or view.model)
elif history := service.service_history(actor, dataset):
    table(
        pd.DataFrame(
            {
                "When": f"{each.created:%d %b %Y, %H:%M} UTC by {each.actor}",
                "Question": each.outcome,
                "Change": f"{each.action}: {each.label}",
                "Cutoffs": each.cutoffs,
                "Reason": each.reason,
            }
            for each in history
        )
    )
else:
    st.info("No model has been put in service or retired for this dataset.", icon=":material/info:")

"""Choose the model that answers each question, and watch how it holds up."""

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.charts.theme import sentence
from ckd_core.errors import Refused
from ckd_core.reports.models.monitoring import monitoring_section, shift_table
from ckd_core.scoring import catalogue
from ckd_core.scoring.in_service import ServiceStatus, service_statuses
from ckd_core.scoring.preparing import Needed
from ckd_core.scoring.view import open_view
from ckd_core.workflows.models import monitoring, recalibration, service
from pages.widgets import selection
from pages.widgets.population.service import done, last_seen, reason_field, service_form
from pages.widgets.text import Card, cards, inform, open_tab, plain, section, show_error, table

st.title("Models in service")
chosen = selection.require_view(Needed.TODAY)
actor, dataset = chosen.actor, chosen.dataset
view = open_view(actor, dataset, chosen.model.exact_name)
statuses = {each.outcome: each for each in service_statuses(actor, dataset)}
statuses.setdefault(view.model.outcome, ServiceStatus(view.model.outcome))


def card(each: ServiceStatus) -> Card:
    title, decision = sentence(each.outcome), each.decision
    if each.damage:
        return Card(title, "Damaged", lines=[each.damage])
    if each.deleted:
        return Card(
            title, "Deleted", lines=["It went with the dataset that it learnt from.", "Put another in service."]
        )
    if each.model is None:
        lines = [f"Since {decision.created:%d %b %Y}: {decision.reason}"] if decision else []
        return Card(title, "Retired" if decision else "None chosen", lines=["The clinic has no such risks.", *lines])
    if each.model.key in catalogue.serving_alongside(actor, dataset):
        return Card(title, "By default", lines=[each.model.label, "Shown, but raises no alerts."])
    if decision is None:
        return Card(title, "By default", lines=[each.model.label, "In service until you choose another."])
    return Card(title, "In service", lines=[each.model.label, f"Since {decision.created:%d %b %Y}: {decision.reason}"])


def retire_or_roll_back(status: ServiceStatus) -> None:
    key, why_not = f"retiring:{dataset.name}:{status.outcome}", actor.why_not(Permission.SET_POLICY)
    seen = last_seen(key, status.version)
    earlier = catalogue.model_with_key(actor, status.decision.replaced) if status.decision else None
    if status.model:
        stops = f"stops the risks, tiers and alerts by {status.model.label}. The worklist keeps its actions."
        st.write(f"**Retire** {plain(stops)}")
    gone = bool(status.decision and status.decision.replaced and not earlier)
    if gone:
        st.write("You cannot roll back: the model before this one is deleted or damaged.")
    elif status.decision:
        st.write(f"**Roll back** returns to {plain(earlier.label) + ', with its cutoffs' if earlier else 'no model'}.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        why = reason_field(key, why_not)
        retiring = st.button("Retire", disabled=bool(why_not) or not (status.model or status.deleted), help=why_not)
        rolling = st.button("Roll back", disabled=bool(why_not) or gone or not status.decision, help=why_not)
    try:
        if retiring:
            service.retire(actor, dataset, status.outcome, why, seen)
            done(dataset, f"No model is now in service for {status.outcome}.", view.model)
        if rolling:
            decision = service.roll_back(actor, dataset, status.outcome, why, seen)
            done(dataset, f"Rolled back. {decision.label} is now in service.", earlier or view.model)
    except Refused as refusal:
        show_error(refusal)


cards([card(each) for each in statuses.values()])
st.caption(plain(f"Below: {view.model.label}, for {view.question}. Choose another model at the top of the page."))
tab = open_tab(["Monitoring", "Put in service", "Retire or roll back", "History"], "service")

if tab == "Monitoring":
    with st.spinner("Checking the latest data"):
        checks = monitoring.monitor(view)
    section(monitoring_section(checks))
    cannot = view.why_no_past or actor.why_not(Permission.TRAIN)
    if st.button("Recalibrate to these outcomes", disabled=bool(cannot), help=cannot and plain(cannot)):
        with st.spinner("Recalibrating"):
            made = recalibration.recalibrate(view)
        done(dataset, f"Made {made.label}. It is not in service yet.", made)
    st.caption("If the risks are too high or too low, this makes a corrected copy. You can then put that in service.")
    if checks.from_the_outset:
        with st.expander(f"How today's patients have always differed from {checks.reference}"):
            table(shift_table(checks.from_the_outset))
elif tab == "Put in service":
    service_form(view)
elif tab == "Retire or roll back":
    # A question whose model was deleted may have none to choose at the top of the page.
    outcome = st.selectbox("Risk of", list(statuses), list(statuses).index(view.model.outcome), sentence, width=320)
    retire_or_roll_back(statuses[outcome])
elif history := service.service_history(actor, dataset):
    table(
        pd.DataFrame(
            {
                "When": f"{each.created:%d %b %Y, %H:%M} UTC by {each.actor}",
                "Risk of": each.outcome,
                "Change": f"{each.action}: {each.label}",
                "Cutoffs": each.cutoffs,
                "Reason": each.reason,
            }
            for each in history
        )
    )
else:
    inform("No model has been put in service or retired for this dataset.")

"""How many cases to expect, how many treatment would prevent, and what each policy would cost."""

import streamlit as st

from ckd_core.charts.theme import sentence
from ckd_core.errors import Refused
from ckd_core.reports.population import board
from ckd_core.scoring.in_service import policy_history
from ckd_core.scoring.preparing import Needed
from ckd_core.workflows.population import planning
from pages.widgets import navigation, selection
from pages.widgets.clinic.treatment import prevention
from pages.widgets.population.budget import compare_costs
from pages.widgets.population.draft import current_draft
from pages.widgets.text import Card, cards, open_tab, plain, section

TREATMENT = "What treatment would prevent"

st.title("Planning")
view = selection.require_view(Needed.TODAY | Needed.PAST)

tab = open_tab(["Forecast", TREATMENT, "Budget and board report"], "planning")
if tab == TREATMENT:
    prevention(view.actor, view.dataset, view)
    st.stop()
if tab != "Forecast":
    draft = current_draft(view)
    policies = {sentence(policy.label): policy for policy in policy_history(view)}
    in_force = next(iter(policies))
    policies = {"Your draft": draft.policy, **policies} if draft.changed else policies
    names = [in_force, *(name for name in policies if name != in_force)]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        first = st.selectbox("Compare", names, width=220)
        second = st.selectbox("With", names, min(1, len(names) - 1), width=220)
        navigation.link("cutoffs", "Draft other cutoffs")
    compare_costs(view, policies[first], policies[second])
    st.stop()

try:
    with st.spinner("Forecasting"):
        outlook = planning.outlook(view)
except Refused as refusal:
    selection.dead_end(str(refusal), "upload", "Upload today's patients")
cards(
    [
        Card(
            f"{sentence(forecast.outcome)} {horizon.within}",
            f"{expected.count:,.0f}",
            "new cases",
            [f"95% interval {expected.low:,} to {expected.high:,}", board.among_whom(forecast)],
        )
        for forecast in outlook.forecasts
        for horizon, cases in forecast.new
        for expected in [cases.total]
    ]
)
forecasts = {sentence(forecast.outcome): forecast for forecast in outlook.forecasts}
with st.container(horizontal=True, gap="large"):
    forecast = outlook.forecasts[0]
    if len(forecasts) > 1:
        forecast = forecasts[st.radio("Outcome", list(forecasts), format_func=plain, horizontal=True)]
    splits = forecast.splits
    split = st.radio("By", splits, horizontal=True) if len(splits) > 1 else splits[0]
section(board.forecast_section(forecast, [split], public=False))
for lacking in outlook.lacking:
    st.caption(plain(lacking))

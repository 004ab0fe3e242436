"""How many cases to expect, and what each policy would cost."""

import streamlit as st

from ckd_core.charts.theme import sentence
from ckd_core.errors import Refused
from ckd_core.planning.budget import LABELS, Assumptions
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports import board
from ckd_core.tiers.policy import Cutoffs, from_percent, to_percent
from ckd_core.workflows import planning, tiers
from ckd_core.workflows.actors import Permission
from ckd_core.workflows.preparing import Needed
from ckd_core.workflows.tiers import Policy
from ckd_core.workflows.view import View
from pages.widgets import selection
from pages.widgets.downloads import download_file
from pages.widgets.text import Card, cards, open_tab, plain, section

TYPED = "Typed cutoffs"


def policy_input(view: View, side: str, start: int) -> Policy | Cutoffs:
    history = {sentence(policy.label): policy for policy in tiers.policy_history(view)}
    key = f"planning:{side}:{view.dataset.name}:{view.model.key}:{view.horizon.key}"
    with st.container(horizontal=True):
        chosen = st.selectbox(f"Policy {side}", [*history, TYPED], start, key=key, persist_state="session")
        if chosen != TYPED:
            return history[chosen]
        now = tiers.current_policy(view).cutoffs.values
        typed = [
            st.number_input(
                f"{side}: {care} from (%)",
                value=to_percent(value),
                step=0.5,
                format="%g",
                key=f"{key}:{care}",
                persist_state="session",
            )
            for care, value in (("tests", now[0]), ("visits", now[-1]))
        ]
    return Cutoffs.of(dict.fromkeys(map(from_percent, typed)))


def assumption_inputs(view: View) -> Assumptions:
    saved, key = planning.assumptions(view), f"assumed:{view.dataset.synthetic}:{view.question}"
    names = [name for name in LABELS if view.model.outcome == KIDNEY_FAILURE or not name.startswith("dialysis")]
    columns = st.columns(2)
    values = {
        name: columns[place % 2].number_input(
            LABELS[name],
            value=float(getattr(saved, name)),
            step=1.0,
            format="%g",
            key=f"{key}:{name}",
            persist_state="session",
        )
        for place, name in enumerate(names)
    }
    currency = columns[0].text_input("Currency", saved.currency, 12, key=f"{key}:currency", persist_state="session")
    assumed = Assumptions(currency.strip(), **values)
    may_save = view.actor.may(Permission.SET_POLICY)
    if st.button("Save assumptions", disabled=not may_save):
        planning.remember_assumptions(view, assumed)
        st.toast("Saved")
    return assumed


st.title("Planning")
view = selection.require_view(Needed.EVERYTHING)
try:
    with st.spinner("Forecasting"):
        outlook = planning.outlook(view)
except Refused as refusal:
    selection.dead_end(str(refusal), "upload", "Upload a cohort")

if open_tab(["Forecast", "Budget and board report"], "planning") == "Forecast":
    cards(
        [
            Card(
                f"{sentence(forecast.outcome)} {horizon.within}",
                f"{expected.count:,.0f}",
                "new cases",
                [f"95% interval {expected.low:,} to {expected.high:,}", f"of {forecast.scored.sum():,} scored"],
            )
            for forecast in outlook.forecasts
            for horizon, chances in forecast.new.items()
            for expected in [board.total(chances)]
        ]
    )
    for lacking in outlook.lacking:
        st.info(plain(lacking), icon=":material/info:")
    forecasts = {sentence(forecast.outcome): forecast for forecast in outlook.forecasts}
    with st.container(horizontal=True, gap="large"):
        forecast = forecasts[st.radio("Outcome", list(forecasts), format_func=plain, horizontal=True)]
        split = st.radio("By", list(forecast.groups), horizontal=True)
    section(board.forecast_section(forecast, [split], public=False))
else:
    results, inputs = st.columns([3, 2], gap="large")
    with inputs:
        first, second = policy_input(view, "A", 0), policy_input(view, "B", 1)
        assumed = assumption_inputs(view)
    with results:
        budgets = [planning.cost_policy(view, policy, assumed) for policy in (first, second)]
        drawn = board.budget_section(view.question, budgets[0], budgets[1], assumed, public=False)
        st.subheader(plain(drawn.title))
        section(drawn)
        for caution in outlook.forecasts[0].cautions:
            st.caption(plain(caution))
        download_file(
            view.actor,
            "Board report",
            "board-report.html",
            "text/html",
            lambda: planning.board_report(view, first, second, assumed),
        )

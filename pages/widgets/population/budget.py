"""Two policies costed side by side, with the assumptions that the costs rest on."""

import math
from typing import Any

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.planning.budget import LABELS, Assumptions, assumptions_used
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.population.board import budget_section
from ckd_core.scoring.view import View
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.population import planning
from pages.widgets.downloads import download_file
from pages.widgets.numbers import number_field
from pages.widgets.text import plain, section


def compare_costs(view: View, first: Policy, second: Policy) -> None:
    results, inputs = st.columns([3, 2], gap="large")
    with inputs:
        assumed = _assumptions(view)
    with results, st.spinner("Working out the costs"):
        budgets = [planning.cost_policy(view, policy, assumed) for policy in (first, second)]
        cautions = planning.budget_cautions(view)
    with results:
        section(budget_section(view.question, budgets[0], budgets[1], public=False))
        st.caption(plain(" ".join(cautions)))
    with inputs, st.container(horizontal=True):
        why_not = view.actor.why_not(Permission.SET_POLICY)
        if st.button("Save assumptions", disabled=not view.actor.may(Permission.SET_POLICY), help=why_not):
            planning.remember_assumptions(view, assumed)
            st.toast("Saved. Everyone now starts from these figures.", icon=":material/check_circle:")
        download_file(
            view.actor,
            "Board report",
            "board-report.html",
            "text/html",
            lambda: planning.board_report(view, first, second, assumed),
        )


def _assumptions(view: View) -> Assumptions:
    saved, key = planning.assumptions(view), f"assumed:{view.dataset.synthetic}:{view.question}"
    names = assumptions_used(view.model.outcome == KIDNEY_FAILURE)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        values: dict[str, Any] = {
            name: number_field(
                LABELS[name],
                getattr(saved, name),
                low=0,
                high=100 if name.endswith("_pct") else math.inf,
                key=f"{key}:{name}",
                width=170,
                kept=True,
                placeholder="Your price" if getattr(Assumptions, name) is None else None,
            )
            for name in names
        }
        currency = st.text_input(
            "Currency", saved.currency, 12, key=f"{key}:currency", width=170, persist_state="session"
        )
    return Assumptions(currency.strip(), **values)

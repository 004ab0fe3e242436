"""Tiers as every page shows them, and the sliders that move their cutoffs."""

import streamlit as st

from ckd_core.care.values import day_text
from ckd_core.charts.curves import curves_by_tier, how_to_read
from ckd_core.charts.theme import sentence, tier_colours
from ckd_core.ingest.cells import counted
from ckd_core.reports.models.equations import CAVEATS, GAPS_FILLED
from ckd_core.reports.wording import DEATHS_UNKNOWN, NO_CURVES, share
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.populations import PastCohort, ScoredPatients
from ckd_core.scoring.view import View
from ckd_core.tiers.policy import Cutoffs, from_percent, to_percent
from ckd_core.tiers.summary import Tier, TierSummary
from pages.widgets.numbers import number_field
from pages.widgets.text import Card, cards, inform, plain, show

UPLOAD_OUTCOMES = "Upload patients with follow-up and outcomes"
# Fine steps where most cutoffs lie, and coarse ones above.
_STEPS = [tenths / 10 for tenths in (*range(1, 20), *range(20, 100, 5), *range(100, 300, 10), *range(300, 1000, 50))]


def cutoff_inputs(start: Cutoffs, key: str) -> tuple[float, ...]:
    """The cutoffs as they now stand. A new `key` starts again from `start`."""
    values = []
    for place, column in enumerate(st.columns(len(start.values), gap="large")):
        typed, slid = f"{key}:typed:{place}", f"{key}:slid:{place}"
        value = st.session_state.setdefault(typed, to_percent(start.values[place]))
        st.session_state[slid] = value
        label = plain(f"{start.names[place + 1]} from")
        with column, st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            st.select_slider(
                label,
                sorted({*_STEPS, value}),
                format_func="{:g}%".format,
                key=slid,
                on_change=_copy,
                args=(slid, typed),
            )
            values.append(number_field(f"{label} (%)", value, key=typed, width=150, kept=True))
    return tuple(map(from_percent, values))


def _copy(source: str, target: str) -> None:
    st.session_state[target] = st.session_state[source]


def provenance(view: View, population: ScoredPatients, per_patient: bool = False, drafted: bool = False) -> None:
    """One line on what the risks are, where they come from and whose they are."""
    if isinstance(population, PastCohort) or view.today.are_history:
        whose = "past patients" + ("" if view.model.is_equation else ", each scored without the model having seen them")
    elif day := view.source.common_day:
        whose = f"patients as of {day_text(day)}"
    else:
        whose = "each patient as of their last contact" if view.source.dated else "today's patients"
    policy = current_policy(view)
    applied = "your draft cutoffs" if drafted else policy.label
    if policy.local and not drafted:
        own = ", ".join(each.name for each in policy.local[:3]) + (", and others" if len(policy.local) > 3 else "")
        applied += f" (own cutoffs for {own})" if per_patient else " (its site-wide cutoffs)"
    line = f"{sentence(view.question)} · {view.model.label} · {applied} · {whose}."
    if isinstance(population, PastCohort) and population.deaths_unknown:
        line += f" {DEATHS_UNKNOWN}"
    elif view.model.is_equation:
        line += f" {CAVEATS[view.model.outcome]}"
    if population.model.fills_gaps:
        line += f" {GAPS_FILLED}"
    st.caption(plain(line))


def tier_cards(summary: TierSummary) -> None:
    colours = tier_colours(len(summary.tiers))
    cards(
        [
            Card(
                f"{tier.name}: {tier.range}",
                f"{tier.patients:,}",
                f"({share(tier.share)} of those scored)",
                _lines(tier, summary),
                colour,
            )
            for tier, colour in zip(summary.tiers, colours, strict=True)
        ]
    )


def _lines(tier: Tier, summary: TierSummary) -> list[str]:
    if not summary.patients:
        return ["No patient has a tier. This does not mean low risk."]
    if not tier.patients:
        return ["Nobody is in this tier."]
    predicted = f"Predicted {share(tier.mean_risk)}"
    if tier.events is None:
        return [f"{predicted} on average"]
    if tier.observed is None:
        return [f"{predicted}; nobody here was followed for {summary.horizon.label}"]
    return [f"{predicted}, observed {share(tier.observed)} ({counted(tier.events, 'event')})"]


def not_scored_note(population: ScoredPatients) -> None:
    reasons = population.not_scored_counts
    if len(reasons):
        why = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.head(4).items())
        more = "; and others" if len(reasons) > 4 else ""
        st.caption(plain(f"Not scored, and in no tier: {reasons.sum():,}. {why}{more}."))


def curves(view: View, summary: TierSummary) -> None:
    if summary.curves is None:
        why = view.why_no_past
        inform(f"There are no curves. {why}" if why else NO_CURVES)
        return
    if not summary.patients:
        return
    show(curves_by_tier(summary, view.model.outcome), how_to_read(summary.curves.deaths_known))

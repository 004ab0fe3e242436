"""What happened to each tier, and who is in it."""

import streamlit as st

from ckd_core.charts.cohort import kdigo_grid
from ckd_core.charts.tiers import risk_distribution
from ckd_core.reports.models import risk_tiers
from ckd_core.scoring.care import shows_si_units
from ckd_core.scoring.preparing import Needed
from ckd_core.workflows.population import cutoffs
from ckd_core.workflows.research import reporting
from pages.widgets import navigation, selection
from pages.widgets.population.tiers import UPLOAD_OUTCOMES, curves, not_scored_note, provenance
from pages.widgets.text import open_tab, section, show, table

ANALYSES = {
    "Lead time": risk_tiers.lead_time,
    "Tiers by share of cases": risk_tiers.ppv_score,
}

st.title("Risk tiers")
view = selection.require_view(Needed.PAST)
provenance(view, view.past or view.today)
summary = cutoffs.preview_tiers(view)

offered = [] if view.why_no_past else list(ANALYSES)
tab = open_tab(["Outcomes", "Spread of risk", "Who is in each tier", *offered], "tiers")
if tab == "Outcomes":
    curves(view, summary)
    if summary.curves is None:
        navigation.link("upload", UPLOAD_OUTCOMES)
    table(risk_tiers.tier_table(summary))
    not_scored_note(view.past or view.today)
elif tab == "Who is in each tier":
    section(reporting.who_is_in_each_tier(view))
elif tab in ANALYSES:
    section(reporting.analyse(view, ANALYSES[tab]))
else:
    spread, grid = st.columns(2)
    if not summary.patients:
        spread.write("No patient has a risk, so there is no spread to show.")
    else:
        with spread:
            show(
                risk_distribution(cutoffs.tier_basis(view), summary.cutoffs),
                "Each bar counts the patients with about that risk.",
            )
    counts = cutoffs.kdigo_grid(view)
    if counts.to_numpy().any():
        with grid:
            show(
                kdigo_grid(counts, shows_si_units(view.actor, view.dataset)),
                "Risk rises down and to the right. One result alone does not confirm CKD.",
            )

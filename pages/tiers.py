"""What happened to each tier."""

import streamlit as st

from ckd_core.charts.kdigo import kdigo_grid
from ckd_core.charts.tiers import risk_distribution
from ckd_core.reports.tiers import tier_table
from ckd_core.workflows import tiers
from pages.widgets import selection
from pages.widgets.text import show, table
from pages.widgets.tiers import curves, not_scored_note, provenance

st.title("Risk tiers")
view = selection.require_view()
provenance(view)
summary = tiers.preview_tiers(view)
curves(view, summary)
table(tier_table(summary))
not_scored_note(view)

spread, grid = st.columns(2)
if summary.patients:
    with spread:
        show(
            risk_distribution(tiers.tier_basis(view), summary.cutoffs),
            "Each bar counts the patients with about that risk.",
        )
counts = tiers.kdigo_grid(view.actor, view.dataset)
if counts.to_numpy().any():
    with grid:
        show(kdigo_grid(counts), "KDIGO's risk rises down and to the right. One result does not establish CKD.")

"""What treatment would prevent: for one patient, and summed by practice."""

import streamlit as st

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import Artefact
from ckd_core.care.assessment import Assessment
from ckd_core.reports.clinic.treatment import treatment_section
from ckd_core.reports.document import Section, Table, Text
from ckd_core.scoring.care import Clinic
from ckd_core.scoring.view import View
from ckd_core.workflows.population.prevention import prevention_section
from pages.widgets.text import plain, section


def treatment_effects(clinic: Clinic, assessment: Assessment) -> None:
    if found := treatment_section(assessment):
        st.header(found.title)
        _with_its_basis(found)


def prevention(actor: Actor, dataset: Artefact, view: View | None = None) -> None:
    with st.spinner("Adding up"):
        found = prevention_section(actor, dataset, view)
    _with_its_basis(found)


def _with_its_basis(found: Section) -> None:
    """Below the table, the first paragraph is a caption and the trials are folded away."""
    end = next((at + 1 for at, part in enumerate(found.parts) if isinstance(part, Table)), 1)
    section(Section(found.title, found.parts[:end]))
    basis = [plain(part.text) for part in found.parts[end:] if isinstance(part, Text)]
    if basis:
        st.caption(basis[0])
    if basis[1:]:
        with st.expander("The trials"):
            st.write("\n\n".join(basis[1:]))

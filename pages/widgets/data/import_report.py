"""What a dataset supports and how far it can be trusted, with what its import read, converted and set aside."""

from collections import defaultdict

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import Artefact, sees_everyone
from ckd_core.ingest.cells import counted
from ckd_core.records.dataset import Shape
from ckd_core.reports.data import quality_sections as sections
from ckd_core.reports.data.quality import NO_CONCERNS, STUDY_CAVEAT, QualityReview, Support, Use, concerns, part
from ckd_core.reports.downloads import set_aside_file
from ckd_core.workflows.data.datasets import set_aside
from ckd_core.workflows.data.quality import review_dataset
from pages.widgets.downloads import download
from pages.widgets.text import Card, cards, open_tab, plain, section, table

VOLUME = "Volume"

_MARKS = {
    Support.YES: ":green-badge[Yes]",
    Support.IN_PART: ":orange-badge[In part]",
    Support.NO: ":gray-badge[No]",
}
_SECTIONS = {
    "Missing": sections.missing_section,
    "Codes": sections.coverage_section,
    VOLUME: sections.volume_section,
}
_LISTED = 200


def import_report(actor: Actor, dataset: Artefact) -> str:
    """Draw the report, and give the name of its open tab."""
    with st.spinner("Checking the data"):
        review = review_dataset(actor, dataset)
    tabs = ["Overview", "Studies and equations", "Rows", "Implausible values", "Missing"]
    if review.quality.coverage:
        tabs.append("Codes")
    if review.contents.shape is Shape.RECORDS:
        tabs.append(VOLUME)
    tab = open_tab([*tabs, "Columns"], "quality")
    if tab == "Overview":
        _overview(review)
    elif tab == "Studies and equations":
        table(sections.uses_table(review))
        st.caption(STUDY_CAVEAT)
    elif tab == "Rows":
        section(sections.rows_section(review))
        _set_aside(actor, dataset, review)
        _files(sections.files_table(review))
    elif tab == "Implausible values":
        section(sections.values_section(review))
        if review.report.values_set_aside:
            _set_aside(actor, dataset, review)
    elif tab == "Columns":
        table(sections.columns_table(review))
    else:
        section(_SECTIONS[tab](review))
    return tab


def _overview(review: QualityReview) -> None:
    cards(_figures(review))
    uses, trust = st.columns([2, 1], gap="medium")
    uses.markdown("**What these data support**")
    uses.markdown("  \n".join(_use_lines(review)))
    if review.contents.shape is Shape.RECORDS:
        uses.caption(STUDY_CAVEAT)
    trust.markdown("**Before you trust them**")
    trust.markdown("\n".join(f"- {plain(concern)}" for concern in concerns(review)) or NO_CONCERNS)
    if review.report.notes:
        st.markdown("**What the import did**")
        st.markdown("\n".join(f"- {plain(note)}" for note in review.report.notes))


def _figures(review: QualityReview) -> list[Card]:
    report, held = review.report, review.contents
    figures = [
        Card("Patients", f"{report.patients:,}") if report.patients else Card("Diagnoses", f"{held.diagnoses:,}")
    ]
    read = f"of {report.rows_read:,} read; {report.rows_set_aside:,} set aside"
    figures.append(Card("Rows kept", part(report.rows_kept, report.rows_read), lines=[read]))
    figures.append(Card("Values left out", f"{report.values_set_aside:,}", lines=["implausible or unreadable"]))
    if review.complete_through and held.first_date:
        gaps = counted(len(review.quality.gaps), "gap") if review.quality.gaps else "no gaps"
        lines = [f"from {held.first_date:%B %Y}; {gaps}", "Later results still reach the worklist"]
        figures.append(Card("Complete through", f"{review.complete_through:%b %Y}", lines=lines))
    return figures


def _use_lines(review: QualityReview) -> list[str]:
    """What is possible comes first. Three or more that lack the same thing share a line."""
    alike: dict[tuple[Support, str], list[Use]] = defaultdict(list)
    for use in sorted(review.uses, key=lambda use: list(Support).index(use.support)):
        alike[use.support, use.brief].append(use)
    lines = []
    for (support, brief), uses in alike.items():
        titles = [use.title for use in uses]
        if support is Support.NO and len(uses) >= 3:
            titles = ["KFRE" if uses[0].name.startswith("kfre") else f"{len(uses)} studies"]
        lines += [f"{_MARKS[support]} {plain(title)} :small[:gray[· {plain(brief)}]]" for title in titles]
    return lines


def _files(files: pd.DataFrame) -> None:
    if len(files) > sections.MOST_ROWS:
        counts = {name: st.column_config.NumberColumn(format="localized") for name in files.columns[1:]}
        st.dataframe(files, hide_index=True, column_config=counts)
    else:
        table(files.map(lambda cell: cell if isinstance(cell, str) else f"{cell:,}"))


def _set_aside(actor: Actor, dataset: Artefact, review: QualityReview) -> None:
    if not sees_everyone(actor):
        st.caption("Only a clinician who sees every clinic can list these rows, since they hold ids and dates.")
    elif count := review.report.rows_set_aside + review.report.values_set_aside:
        download(actor, "Everything set aside", "set-aside.csv", lambda: set_aside_file(set_aside(actor, dataset)))
        if st.toggle(f"Show the first {_LISTED} of {count:,}" if count > _LISTED else "Show them"):
            listed = set_aside(actor, dataset, limit=_LISTED)
            st.dataframe(listed.rename(columns=str.capitalize), hide_index=True, placeholder="")

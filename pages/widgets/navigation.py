"""The pages, and the ways from one to another."""

from pathlib import Path
from typing import NoReturn

import streamlit as st

ROOT = Path(__file__).parents[2]

_SECTIONS = {
    "": {"home": ("Home", "home")},
    "Clinic": {
        "worklist": ("Worklist", "format_list_numbered"),
        "patient": ("Patient", "person"),
        "calculator": ("Calculator", "calculate"),
    },
    "Population": {
        "tiers": ("Risk tiers", "stacked_line_chart"),
        "drivers": ("Risk drivers", "insights"),
        "cutoffs": ("Cutoffs", "tune"),
        "planning": ("Planning", "event_note"),
    },
    "Research": {
        "disease_map": ("Disease map", "scatter_plot"),
        "clusters": ("Clusters", "workspaces"),
        "patient_map": ("Patient map", "bubble_chart"),
        "studies": ("Studies", "science"),
        "performance": ("Performance", "verified"),
    },
    "Data": {"upload": ("Upload", "upload_file"), "datasets": ("Datasets", "database")},
    "Administration": {"models": ("Models in service", "published_with_changes")},
}
_PAGES = {name: entry for pages in _SECTIONS.values() for name, entry in pages.items()}


def menu() -> st.Page:
    """Draw the menu, and give the page that was asked for."""
    return st.navigation(
        {section: [_page(name) for name in pages] for section, pages in _SECTIONS.items()}, expanded=True
    )


def link(name: str, label: str) -> None:
    st.page_link(_page(name), label=label, icon=f":material/{_PAGES[name][1]}:")


def go_to(name: str) -> NoReturn:
    st.switch_page(_page(name))


def _page(name: str) -> st.Page:
    title, icon = _PAGES[name]
    return st.Page(ROOT / "pages" / f"{name}.py", title=title, icon=f":material/{icon}:", default=name == "home")

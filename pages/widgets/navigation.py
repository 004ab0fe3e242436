"""The pages, and the ways from one to another."""

from pathlib import Path
from typing import NoReturn

import streamlit as st

from ckd_core.access.actors import Actor, Role

ROOT = Path(__file__).parents[2]

_SECTIONS = {
    "": {"home": ("Home", "home")},
    "Clinic": {
        "worklist": ("Worklist", "format_list_numbered"),
        "patient": ("Patient", "person"),
        "calculator": ("Calculator", "calculate"),
        "rules": ("Care rules", "rule"),
    },
    "Population": {
        "quality": ("Quality", "fact_check"),
        "tiers": ("Risk tiers", "stacked_line_chart"),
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
    "Data": {
        "upload": ("Upload", "upload_file"),
        "datasets": ("Datasets", "database"),
        "site_codes": ("Site codes", "translate"),
    },
    "Administration": {
        "models": ("Models in service", "published_with_changes"),
        "letter_wording": ("Letter wording", "edit_note"),
        "people": ("People", "group"),
        "audit": ("Audit log", "history"),
    },
}
# Only to keep the menu short. What a page may show is decided by the workflows that it calls.
_PAGES_OF = {
    Role.CLINICIAN: "worklist patient calculator rules quality upload",
    Role.ADMINISTRATOR: "rules quality tiers cutoffs planning studies performance upload datasets models people audit",
    Role.RESEARCHER: "tiers disease_map clusters patient_map studies performance upload datasets",
}
# Letter wording and Site codes are in no menu. Datasets leads to both, and Sign out must fit a screen of 720 pixels.
_PAGES = {name: entry for pages in _SECTIONS.values() for name, entry in pages.items()}


def menu(actor: Actor) -> st.Page:
    """Draw the menu, and give the page that was asked for."""
    offered = _offered_to(actor)
    sections = {section: [_page(name, name in offered) for name in pages] for section, pages in _SECTIONS.items()}
    return st.navigation(sections, position="sidebar" if actor.permissions else "hidden", expanded=True)


def link(name: str, label: str) -> None:
    st.page_link(_page(name), label=label, icon=f":material/{_PAGES[name][1]}:")


def go_to(name: str, query: dict[str, str] | None = None) -> NoReturn:
    st.switch_page(_page(name), query_params=query)


def _offered_to(actor: Actor) -> set[str]:
    """One person alone does every role's work, and has no people to manage."""
    alone = actor.person is None
    pages = {"home"}.union(*(_PAGES_OF[role].split() for role in (Role if alone else actor.roles)))
    if actor.is_guest:
        return pages - {"people", "audit"}
    return pages - {"people"} if alone else pages


def _page(name: str, offered: bool = True) -> st.Page:
    title, icon = _PAGES[name]
    return st.Page(
        ROOT / "pages" / f"{name}.py",
        title=title,
        icon=f":material/{icon}:",
        default=name == "home",
        visibility="visible" if offered else "hidden",
    )

"""Every care rule, threshold and source, for a clinician to review."""

from dataclasses import replace

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.reports.document import Section, Table
from ckd_core.reports.rulebook import HOW_TO_READ, MODEL_LABELLED, rows_mentioning, rulebook
from pages.widgets import selection
from pages.widgets.text import inform, open_tab, plain, section, table


def draw(rules: Section, with_title: bool = False) -> None:
    for part in rules.parts:
        if not isinstance(part, Table):
            section(replace(rules, parts=[part]))
            continue
        if heading := ": ".join(filter(None, [rules.title if with_title else "", part.caption])):
            st.header(plain(heading), anchor=False)
        # Markdown breaks a line only after two spaces.
        table(part.rows.replace("\n", "  \n", regex=True))


st.title("Care rules")
selection.require(Permission.SEE_DEMO)
inform(MODEL_LABELLED)
search = st.text_input("Search the rules", placeholder="A drug, result or source, such as metformin", width=420)
st.caption(plain(HOW_TO_READ))
sections = {each.title: each for each in rulebook()}

if not search.strip():
    draw(sections[open_tab(list(sections), "rules")])
elif found := rows_mentioning(list(sections.values()), search):
    for each in found:
        draw(each, with_title=True)
else:
    inform("No rule mentions that. Try the drug's class, or fewer words.")

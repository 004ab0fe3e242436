"""Type in one patient, and get the same assessment. Nothing is stored."""

import streamlit as st

from ckd_core.access.site import region
from ckd_core.clinical.units import UNITS
from ckd_core.records.baseline import VARIABLES
from ckd_core.reports.clinic.assessment import summary_html
from ckd_core.reports.clinic.trust import trust_section
from ckd_core.scoring import catalogue
from ckd_core.workflows.clinic import patients
from ckd_core.workflows.clinic.patients import TypedValue
from pages.widgets import assessment as parts
from pages.widgets import selection
from pages.widgets.text import open_tab, section, titled
from pages.widgets.trust import QUESTION

EITHER = {"Kidney function": ("egfr", "creatinine_mg_dl"), "Urine test": ("acr_mg_g", "pcr_mg_g")}
entries: dict[str, TypedValue] = {}


def ask(name: str) -> None:
    variable = VARIABLES[name]
    if variable.yes_no:
        options = ("Female", "Male") if name == "male" else ("No", "Yes")
        if answer := st.segmented_control(variable.label, options, key=f"typed:{name}"):
            entries[name] = TypedValue(options.index(answer))
    elif (
        value := st.number_input(
            f"{variable.label} ({variable.unit})", value=None, format="%g", key=f"typed:{name}", width=190
        )
    ) is not None:
        entries[name] = TypedValue(value)


def ask_either(label: str, names: tuple[str, ...]) -> None:
    """The unit is never assumed: ACR's two differ about ninefold."""
    forms = [(name, unit) for name in names for unit in UNITS[name]]
    form = st.selectbox(
        label,
        forms,
        0 if names[0] == "egfr" else None,
        lambda form: f"{VARIABLES[form[0]].label}, {form[1]}",
        placeholder="Choose test and unit",
        width=215,
    )
    value = st.number_input(f"{label} result", value=None, format="%g", key=f"typed:{label}", width=150)
    if form and value is not None:
        entries[form[0]] = TypedValue(value, form[1])
    elif value is not None:
        st.badge("Choose its unit", color="orange")


heading = titled("Calculator")
actor, dataset = selection.current().actor, selection.current().dataset
site = region(actor)
synthetic = bool(dataset and dataset.synthetic)
models = catalogue.models_for_one_patient(actor, synthetic)

with st.container(horizontal=True, vertical_alignment="bottom"):
    model = st.selectbox(
        "Calculate with",
        models,
        0 if site else None,
        lambda model: model.label,
        placeholder="Choose your region's KFRE",
        width=400,
    )
    ask("age")
    ask("male")
with st.container(horizontal=True, vertical_alignment="bottom"):
    for label, names in EITHER.items():
        ask_either(label, names)
asked = {"age", "male", "dipstick", *(name for names in EITHER.values() for name in names)}
needed = [name for name in (model.predictors if model else ()) if name not in asked]
with st.container(horizontal=True, vertical_alignment="bottom"):
    for name in needed:
        ask(name)
with (
    st.expander("Conditions, drugs and other results, for the action plan"),
    st.container(horizontal=True, vertical_alignment="bottom"),
):
    for name in VARIABLES:
        if name not in {*asked, *needed}:
            ask(name)

if model is None or not {"age", "male"} <= set(entries) or not set(entries) & set(EITHER["Kidney function"]):
    st.caption(
        "Give a model, age, sex and kidney function; KFRE also needs a urine test. Nothing that you type is stored."
    )
    st.stop()

equation = model.name if model.is_equation else models[0].name if site else None
assessment, predictions = patients.calculate(actor, model, entries, equation, dataset)
if heading.button("Print summary", icon=":material/print:", type="primary"):
    parts.print_summary(summary_html(assessment, None))
parts.first_screen(assessment)
tab = open_tab(["Why this risk", "Action plan", "What if", QUESTION], "calculator")
if tab == "Why this risk":
    parts.reasons(assessment)
elif tab == "Action plan":
    parts.actions(assessment)
elif tab == QUESTION:
    section(trust_section(model.is_equation, model.synthetic))
else:
    parts.what_if_form(assessment, predictions, 0, "what-if:calculator")

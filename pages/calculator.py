"""Type in one patient, and get the same actions and risks. Nothing is stored."""

import streamlit as st

from ckd_core.access.site import region
from ckd_core.care.rules import DRUGS
from ckd_core.charts.theme import sentence
from ckd_core.clinical.units import UNITS, reports_in_si, unit_in
from ckd_core.records.baseline import VARIABLES, Variable
from ckd_core.reports.clinic.assessment import summary_html
from ckd_core.reports.clinic.trust import trust_section
from ckd_core.scoring import catalogue
from ckd_core.terminology.labs import SMOKING_WORDS
from ckd_core.workflows.clinic.calculator import CONDITIONS, TypedValue, calculate, other_equations
from pages.widgets import selection
from pages.widgets.clinic import assessment as parts
from pages.widgets.clinic.trust import QUESTION
from pages.widgets.numbers import number_field
from pages.widgets.text import open_tab, section, titled

WHY, WHAT_IF = "Why this risk", "What if"
EITHER = {"Kidney function": ("egfr", "creatinine_mg_dl", "cystatin_mg_l"), "Urine test": ("acr_mg_g", "pcr_mg_g")}
ANSWERS = {"male": ("Female", "Male"), "smoking": tuple(map(sentence, SMOKING_WORDS))}
BLACK = Variable("black", "Black (this site uses the race term)", yes_no=True)
entries: dict[str, TypedValue] = {}


def ask(name: str) -> None:
    """A result that has several units starts in the site's. Until the site has a region, none is assumed."""
    variable, key = VARIABLES.get(name, BLACK), f"typed:{name}"
    if variable.yes_no or name in ANSWERS:
        options = ANSWERS.get(name, ("No", "Yes"))
        if answer := st.segmented_control(variable.label, options, key=key):
            entries[name] = TypedValue(options.index(answer))
    elif len(set(UNITS[name].values())) == 1:
        if (value := number_field(f"{variable.label} ({variable.unit})", None, key=key)) is not None:
            entries[name] = TypedValue(value)
    else:
        units = list(UNITS[name])
        with st.container(horizontal=True, vertical_alignment="bottom", gap="xxsmall", width="content"):
            value = number_field(variable.label, None, key=key, width=130)
            start = units.index(unit_in(name, reports_in_si(site))) if site else None
            unit = st.selectbox(
                f"{variable.label} unit", units, start, placeholder="Unit", label_visibility="collapsed", width=115
            )
            _take(name, value, unit)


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
    value = number_field(f"{label} result", None, key=f"typed:{label}", width=150)
    _take(form[0] if form else "", value, form[1] if form else None)


def _take(name: str, value: float | None, unit: str | None) -> None:
    if value is not None and unit:
        entries[name] = TypedValue(value, unit)
    elif value is not None:
        st.badge("Choose its unit", color="orange")


heading = titled("Calculator")
actor, dataset = selection.current().actor, selection.current().dataset
site = region(actor)
models = catalogue.models_for_one_patient(actor, bool(dataset and dataset.synthetic))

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
    ask("potassium")
asked = {"age", "male", "dipstick", "potassium", *(name for names in EITHER.values() for name in names)}
needed = [name for name in (model.predictors if model else ()) if name not in asked]
if needed:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name in needed:
            ask(name)
with st.expander("Add conditions, drugs and other results (optional)"):
    inputs = {name for each in other_equations(actor, model) for name in each.predictors}
    rest = [name for name in (*VARIABLES, *inputs & {BLACK.name}) if name not in {*asked, *needed}]
    st.caption("These narrow the risk of a fall in eGFR. A blank counts as unknown, not as no.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name in filter(inputs.__contains__, rest):
            ask(name)
    st.caption("These complete the action plan.")
    drugs = {
        name: sentence(drug.label) if drug.label.islower() else drug.label
        for name, drug in DRUGS.items()
        if name not in VARIABLES
    }
    with st.container(horizontal=True):
        flags = st.multiselect(
            "Other conditions",
            list(CONDITIONS),
            format_func=CONDITIONS.__getitem__,
            placeholder="None given",
            select_all=False,
        )
        flags += st.multiselect(
            "Other drugs",
            sorted(drugs, key=drugs.__getitem__),
            format_func=drugs.__getitem__,
            placeholder="None given",
            select_all=False,
        )
    entries |= dict.fromkeys(flags, TypedValue(1))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name in rest:
            if name not in inputs:
                ask(name)

if not {"age", "male"} <= set(entries) or not set(entries) & {*EITHER["Kidney function"], "potassium"}:
    st.caption("Enter age, sex and kidney function. Without a urine test you get a range. Nothing is stored.")
    st.stop()

assessment, _ = calculate(actor, model, entries, dataset)
if heading.button("Print summary", icon=":material/print:", type="primary"):
    parts.print_summary(summary_html(assessment, None))
with st.container(gap="xsmall"):
    parts.first_screen(assessment)
tabs = ["Action plan", *([WHY] if any(each.is_given for each in assessment.risks) else [])]
tab = open_tab([*tabs, *([WHAT_IF, QUESTION] if assessment.explained else [])], "calculator")
if tab == WHY:
    parts.reasons(assessment)
elif tab == WHAT_IF and (scored := parts.choose_outcome(assessment)):
    typed_units = {name: entry.unit for name, entry in entries.items() if entry.unit}
    parts.what_if_form(assessment, scored.predictions, "what-if:calculator", typed_units)
elif tab == QUESTION and (scored := parts.choose_outcome(assessment)):
    section(trust_section(scored.is_equation, assessment.synthetic and not scored.is_equation, outcome=scored.outcome))
else:
    parts.actions(assessment)

"""How well each practice tests, codes and treats, and the way from each gap to its patients."""

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.care.values import day_text
from ckd_core.charts.quality import BETTER, WORSE
from ckd_core.reports.downloads import quality_file
from ckd_core.reports.population import quality as report
from ckd_core.scoring.preparing import prepare_quality
from ckd_core.scoring.quality import quality_of
from ckd_core.workflows.population import care_quality
from ckd_core.workflows.population.care_quality import Gap
from pages.widgets import navigation, selection
from pages.widgets.clinic.treatment import prevention
from pages.widgets.clinic.worklist_filters import show_gap
from pages.widgets.downloads import download
from pages.widgets.progress import progress_bar
from pages.widgets.text import inform, open_tab, plain, section, show, titled

TABS = OVERVIEW, PRACTICES, TREND, GROUPS, PREVENTION = (
    "Overview",
    "By practice",
    "Trend",
    "By group",
    "What treatment would prevent",
)
WIDTHS = (4, 2.1, 2.4, 2.9, 2.4)
SHADES = {WORSE: "background-color: #B3261E; color: #FFF", BETTER: "background-color: #0072B2; color: #FFF"}
LIST_ICON = ":material/format_list_numbered:"
UPLOAD_MORE = "Upload the missing records"


def compare(measure: str) -> None:
    st.session_state.update({"quality:measure": measure, "quality:turn": PRACTICES})


def listable(measure: str) -> pd.Series:
    """The worklist holds today's patients, and so cannot list a past quarter's."""
    return pd.Series(dtype=int) if quarter_end else care_quality.listable(actor, quality, measure)


heading = titled("Quality of care")
actor, dataset = selection.require_patients()
quality = quality_of(actor, dataset)
with progress_bar() as progress:
    prepare_quality(quality, progress)
tab = open_tab(TABS, "quality", st.session_state.pop("quality:turn", None))
quarter_end = None
with heading:
    if quality.quarter_ends and tab in (OVERVIEW, PRACTICES):
        quarters = {f"Quarter to {day_text(end)}": end for end in reversed(quality.quarter_ends)}
        quarter_end = quarters.get(
            st.selectbox(
                "Period",
                ["Latest figures", *quarters],
                key=f"quality:period:{dataset.id}",
                label_visibility="collapsed",
                width=220,
                persist_state="session",
            )
        )
    download(
        actor,
        "Download",
        "quality.csv",
        lambda: quality_file(care_quality.quality_table(actor, quality).rows, care_quality.period(quality)),
    )
if quarter_end:
    with progress_bar() as progress:
        prepare_quality(quality, progress, past=True)
measured = care_quality.past_results(quality, quarter_end) if quarter_end else care_quality.results(quality)
results = {each.measure.name: each for each in measured}

if tab == PREVENTION:
    prevention(actor, dataset)
    st.stop()

if tab == OVERVIEW:
    with st.container(gap=None, key="measures"):
        titles = ("Measure", "Patients", "Range of practices", "Practices that stand out", "Missing out")
        for column, title in zip(st.columns(WIDTHS), titles, strict=True):
            column.markdown(f"**{title}**")
        for name, result in results.items():
            if result.why_not:
                label, why = st.columns([WIDTHS[0], sum(WIDTHS[1:])], vertical_alignment="center")
                label.markdown(plain(result.label))
                why.caption(plain(f"Not measured. {result.why_not}"))
                continue
            label, share, spread, chance, gap = st.columns(WIDTHS, vertical_alignment="center")
            label.button(plain(result.label), f"measure:{name}", on_click=compare, args=[name], type="tertiary")
            share.markdown(f"**{plain(result.share)}** of {result.denominator:,}")
            spread.markdown(plain(result.spread))
            if marked := result.beyond_chance:
                chance.badge(marked, color="red" if WORSE.lower() in marked else "blue")
            elif len(result.practices) > 1:
                chance.markdown("None")
            count, listed = int(result.gaps.sum()), int(listable(name).sum())
            words = f"List {count:,}" if listed == count else f"List {listed:,} of {count:,}"
            if not listed:
                gap.markdown(f"{count:,}")
            elif gap.button(words, f"gap:{name}", icon=LIST_ICON, type="tertiary"):
                show_gap(Gap(name))
    period = care_quality.period(quality, quarter_end)
    st.caption(plain(f"{period} Click a measure to compare practices. {report.MODELLED_ON}"))
    with st.container(horizontal=True):
        if not quarter_end and any(each.unsupported for each in measured):
            navigation.link("upload", UPLOAD_MORE)
        if actor.may(Permission.SET_POLICY):
            navigation.link("cutoffs", "Next: fit the referral cutoff to your clinic's places")
    st.stop()

choices = st.container(horizontal=True, vertical_alignment="bottom")
name = choices.selectbox(
    "Measure",
    list(results),
    format_func=lambda name: results[name].label,
    key="quality:measure",
    width=290,
    persist_state="session",
)
result, practice = results[name], None
if len(result.practices) > 1:
    practice = choices.selectbox(
        "Practice",
        list(result.practices.index),
        None,
        placeholder="All practices",
        key=f"quality:practice:{dataset.name}",
        width=260,
        persist_state="session",
    )
by_practice = listable(name)
listed = int(by_practice.get(practice, 0) if practice else by_practice.sum())
if listed and choices.button(f"List the {listed:,} missing out", icon=LIST_ICON):
    show_gap(Gap(name, practice))
st.caption(plain(report.definition(result.measure)))

if result.why_not:
    inform(f"Not measured. {result.why_not}")
    if result.unsupported:
        navigation.link("upload", UPLOAD_MORE)
elif tab == TREND:
    with progress_bar() as progress:
        prepare_quality(quality, progress, past=True)
    section(care_quality.trend(quality, name, practice))
    if not quality.quarter_ends:
        navigation.link("upload", "Upload dated results, diagnoses and prescriptions")
elif tab == GROUPS:
    section(care_quality.by_group(quality, name, practice))
elif len(result.practices) == 1:
    st.write(plain(report.summary_line(result)))
    inform("There is only one practice here. To compare practices, add a clinic column to the table of patients.")
    navigation.link("upload", "Upload the table with that column")
else:
    plot, listing = st.columns([5, 4.6])
    with plot:
        funnel = report.funnel(result, practice)
        show(funnel.figure, funnel.how_to_read)
    table = report.practice_table(result)
    clicked = listing.dataframe(
        table.style.map(lambda verdict: SHADES.get(verdict, ""), subset="Compared").format(
            {"Share": "{:.0f}%", "Of": "{:,}", "Gap": "{:,}"}
        ),
        column_config={"Of": "Patients", "Gap": "Missing out"},
        hide_index=True,
        height=385 if len(table) > 10 else "auto",
        key=f"practices:{dataset.id}:{quality.region}:{name}:{quarter_end}",
        on_select="rerun",
        selection_mode="single-cell",
        alt="Practices, those that are worse beyond chance first",
    )
    if len(by_practice):
        listing.caption("Click a practice to list its patients who are missing out.")
        for row, _ in clicked.selection.cells:
            if (chosen := table["Practice"][row]) in by_practice:
                show_gap(Gap(name, chosen))
            else:
                listing.info(plain(f"Nobody whom you may see is missing out at {chosen}."))

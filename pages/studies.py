"""Train models on the dataset's outcomes, and see which has earned its place."""

import streamlit as st

from ckd_core.charts.theme import sentence
from ckd_core.features.columns import column_label
from ckd_core.reports.performance import HOW_TO_READ, comparison_tables
from ckd_core.reports.wording import NO_CURVES, SYNTHETIC
from ckd_core.studies.horizons import OVERALL, Horizon
from ckd_core.workflows import catalogue, datasets, jobs, training
from ckd_core.workflows.actors import HOW_TO_GET_IN, Permission
from pages.widgets import navigation, selection
from pages.widgets.progress import running, watch
from pages.widgets.text import plain, table

HORIZONS = [Horizon(months) for months in (3, 6, 12, 18, 24, 36, 48, 60, 84, 120)]

st.title("Studies")
actor, dataset = selection.require_patients()
outcome = datasets.contents(actor, dataset).outcome
if outcome is None:
    selection.dead_end(
        "This dataset has no outcomes, so there is nothing to train on. KFRE gives risks without training.",
        "worklist",
        "See the KFRE risks",
    )

runs = catalogue.runs_on(actor, dataset)
job = jobs.latest_job(actor, jobs.Kind.TRAIN, dataset.name)
if job is None and not runs:
    job = jobs.latest_job(actor, jobs.Kind.DEMO, dataset.name)
if job and job.state is jobs.State.DONE and st.session_state.get("training") == job.id:
    del st.session_state["training"]
    selection.select(dataset.name)
    st.rerun()
if job:
    watch(actor, job, "Training", until=lambda: catalogue.runs_on(actor, dataset) != runs)

if runs:
    run = runs[0] if len(runs) == 1 else st.selectbox("Training run", runs, format_func=lambda run: run.name, width=300)
    card = catalogue.card_of(run)
    st.success(plain(card.comparison.reason), icon=":material/verified:")
    for note in card.notes:
        st.warning(plain(note), icon=":material/warning:")
    horizons = card.horizons[::-1]
    for horizon, tab in zip(
        horizons, st.tabs([plain(sentence(f"{outcome} {h.within}")) for h in horizons]), strict=True
    ):
        with tab:
            for compared in comparison_tables(card.comparison, horizon):
                table(compared)
    learnt = f"Five-fold cross-validation on: {', '.join(map(column_label, card.predictors))}."
    st.caption(plain(f"{HOW_TO_READ} {learnt} {SYNTHETIC * run.synthetic}"))
    navigation.link("tiers", "See the tiers")

may_train = actor.may(Permission.TRAIN)
with (
    st.expander("Train again" if runs else plain(f"Train models to predict {outcome}"), expanded=not runs),
    st.form("train", border=False),
):
    st.write(
        "XGBoost, Cox and logistic regression compete on held-out patients, against KFRE and against age and sex alone."
    )
    usual = training.usual_horizons(actor, dataset)
    if usual == (OVERALL,):
        st.caption(NO_CURVES)
        horizons = usual
    else:
        horizons = tuple(
            st.multiselect(
                "Horizons",
                HORIZONS if usual[0] in HORIZONS else [*usual, *HORIZONS],
                usual,
                lambda horizon: horizon.label,
            )
        )
    offered = training.predictors_on_offer(actor, dataset)
    picked = st.multiselect(
        "Predictors",
        offered,
        [each for each in offered if each.default],
        lambda each: each.label + " (may be from after baseline)" * each.looks_like_future,
        help="Use only what was known at baseline. Race and unrecognised columns count only if you pick them.",
    )
    name = st.text_input("Name", dataset.name.replace("/", " "), width=300)
    if st.form_submit_button(
        "Train",
        type="primary",
        disabled=running(job) or not may_train,
        help=None if may_train else HOW_TO_GET_IN,
    ):
        add = tuple(each.column for each in picked)
        leave_out = tuple(each.column for each in offered if each not in picked)
        request = training.TrainingRequest(dataset.name, name, None, horizons, add, leave_out)
        st.session_state["training"] = jobs.start_training(actor, request).id
        st.rerun()

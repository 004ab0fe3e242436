"""The forms that start a training run: for a baseline table, and for a study, which can be changed in it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import streamlit as st

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact, contents
from ckd_core.errors import Refused
from ckd_core.features.blocks.registry import BLOCKS
from ckd_core.features.columns import COLUMN_BLOCKS
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.records.dataset import Shape
from ckd_core.reports.document import Section, marked_synthetic
from ckd_core.reports.models.runs import cohort_in_brief, cohort_section
from ckd_core.reports.wording import NO_CURVES
from ckd_core.scoring import cohorts
from ckd_core.scoring.care import shows_si_units
from ckd_core.studies.files import DEFAULT, PRESETS, edited_from, in_own_words, load_study, parse_study, study_toml
from ckd_core.studies.horizons import OVERALL, Horizon
from ckd_core.studies.questions import any_of, condition_label, condition_labels, question_of
from ckd_core.studies.study import EligibilityRule, Study
from ckd_core.workflows.data.names import offered_name, run_name
from ckd_core.workflows.models import predictors, training
from ckd_core.workflows.models.training import TrainingRequest
from ckd_core.workflows.research import disease_maps
from pages.widgets.downloads import download_file
from pages.widgets.numbers import count_field
from pages.widgets.text import inform, plain, section, warn

_KEPT: Literal["session"] = "session"
"""A half-filled form waits for its user to come back from another page. Its keys start "kept:", to outlast a reload."""


def edited(study: Study, key: str, tables_outcome: str | None) -> Study:
    """Refuses settings that make no study, such as one with no outcome."""
    conditions = condition_labels()

    def several(label: str, options: Mapping[str, str], start: Sequence[str]) -> list[str]:
        labels = {name: condition_label(name) for name in start} | dict(options)
        return st.multiselect(
            label, list(labels), list(start), labels.__getitem__, key=f"{key}:{label}", wrap=True, persist_state=_KEPT
        )

    def rules(label: str, now: tuple[EligibilityRule, ...]) -> list[dict[str, object]]:
        """The study's own rules, by their labels, and any single condition."""
        own = {f"rule {place}": rule for place, rule in enumerate(now)}
        labels = {name: rule.label for name, rule in own.items()}
        others = {name: text for name, text in conditions.items() if text not in labels.values()}
        picked = several(label, labels | others, list(own))
        return [
            own[name].model_dump() if name in own else {"label": conditions[name], "any": [name]} for name in picked
        ]

    population, history = study.population, study.population.history_days
    who, what = st.columns(2)
    with who:
        with st.container(horizontal=True):
            min_age = count_field("Youngest age", population.min_age, 0, 120, key=f"{key}:age", kept=True)
            if not tables_outcome:
                history = count_field("Days of records needed", history, 0, 36_500, key=f"{key}:history", kept=True)
        include = rules("Must have all of", population.include)
        exclude = rules("Must have none of", population.exclude)
    with what:
        outcome, name, limit = list(study.outcome.any), study.outcome.name, study.outcome.egfr_falls_under
        if tables_outcome:
            st.caption(plain(f"The outcome is the table's own: {tables_outcome}."))
            if name != tables_outcome:
                outcome, name, limit = [], tables_outcome, None
        else:
            outcome = several("The outcome is the first of", conditions, outcome)
            if limit:
                st.caption(f"A fall of eGFR under {limit} counts too.")
            # Another outcome must not pass under this one's name, or it would be given its cutoffs and its equation.
            named = ([f"eGFR under {limit}"] if limit else []) + [any_of((each,)) for each in outcome]
            usual = name if set(outcome) == set(study.outcome.any) else " or ".join(named)
            name = st.text_input("The outcome's name", usual, key=f"{key}:name:{usual}", persist_state=_KEPT).strip()
        blocks = several(
            "Features to learn from",
            COLUMN_BLOCKS | {name: block.label for name, block in BLOCKS.items()},
            study.features.blocks,
        )
        learners = several(
            "Models to try", {name: each.label for name, each in LEARNERS.items() if each.available()}, study.learners
        )
    for given, request in (
        (outcome or limit or tables_outcome, "Choose at least one condition as the outcome."),
        (name, "Give the outcome a name."),
        (blocks, "Choose at least one kind of feature."),
        (learners, "Choose at least one model to try."),
    ):
        if not given:
            raise Refused(request)
    changes = {
        "population": {"min_age": min_age, "history_days": history, "include": include, "exclude": exclude},
        "outcome": {"name": name, "any": outcome, "egfr_falls_under": limit, "from_table": not (outcome or limit)},
        "tiers": study.tiers if name == study.outcome.name else (),
        "features": {"blocks": blocks},
        "learners": learners,
    }
    return edited_from(study, study.varied(changes))


_HORIZONS = [Horizon(months) for months in (3, 6, 12, 18, 24, 36, 48, 60, 84, 120)]
_OWN_FILE = "file"
_NO_HORIZON = "Choose at least one horizon."


def table_form(actor: Actor, dataset: Artefact, busy: bool) -> TrainingRequest | None:
    st.write(
        "The model starts from KFRE, where that applies, and learns how your patients differ. It is then tested on "
        "patients whom it has not seen, against KFRE and against age and sex alone."
    )
    key = f"kept:table:{dataset.id}"
    horizons = training.usual_horizons(actor, dataset)
    if horizons == (OVERALL,):
        st.caption(NO_CURVES)
    else:
        horizons = _horizons(horizons, key)
    offered = predictors.predictors_on_offer(actor, dataset)
    picked = st.multiselect(
        "Predictors",
        offered,
        [each for each in offered if each.default],
        lambda each: f"{each.label} (may be from after baseline)" if each.looks_like_future else each.label,
        help="Use only what was known at baseline. Race, deprivation and unknown columns count only if you add them.",
        key=f"{key}:predictors",
        persist_state=_KEPT,
    )
    if not (horizons and picked):
        warn(_NO_HORIZON if picked else "Choose at least one predictor.")
        return None
    add = tuple(each.column for each in picked)
    leave_out = tuple(each.column for each in offered if each not in picked)
    name = _name_and_button(actor, dataset.name.replace("/", "-"), busy, key)
    return None if name is None else TrainingRequest(dataset.name, name, None, horizons, add, leave_out)


def study_form(actor: Actor, dataset: Artefact, busy: bool) -> TrainingRequest | None:
    try:
        return _study_form(actor, dataset, busy)
    except Refused as refusal:
        warn(refusal)
        return None


def _study_form(actor: Actor, dataset: Artefact, busy: bool) -> TrainingRequest | None:
    presets = {name: load_study(name) for name in sorted(PRESETS, key=lambda name: name != DEFAULT)}
    starting, key = partial(cohorts.starting_horizons, actor, dataset), f"kept:study:{dataset.name}"
    with st.spinner("Finding the cohort"):
        usable = next((place for place, study in enumerate(presets.values()) if starting(study)), 0)
    titles = {name: study.title for name, study in presets.items()}
    titles |= {_OWN_FILE: "My own study file"} if actor.may(Permission.IMPORT) else {}
    left, right = st.columns(2)
    chosen = left.selectbox("Study", list(titles), usable, titles.__getitem__, key=key, persist_state=_KEPT)
    study = _uploaded(key) if chosen == _OWN_FILE else presets[chosen]
    if study is None:
        return None
    if arms := [arm for arm in study.arms if not study.varied({"arm": arm}).retrospective]:
        arm = left.selectbox(
            "Variant of the study",
            arms,
            None,
            placeholder="The usual one",
            key=f"{key}:{hash(study)}:arm",
            persist_state=_KEPT,
        )
        study = study.varied({"arm": arm}) if arm else study
    key = f"{key}:{hash(study)}"
    with right:
        with st.spinner("Finding the cohort"):
            usual = starting(study) or study.horizons
        horizons = _horizons(usual, key)
    study, held = in_own_words(study.with_horizons(horizons)), contents(actor, dataset)
    dated, question = held.shape is Shape.RECORDS, st.empty()
    if changing := st.toggle(
        "Change the population, outcome, features or models", key=f"{key}:edit", persist_state=_KEPT
    ):
        study = edited(study, key, None if dated else held.outcome)
    if not horizons:
        raise Refused(_NO_HORIZON)
    question.caption(plain(study.description or question_of(study, dated)))
    with st.spinner("Finding the cohort"):
        sample = cohorts.study_cohort(actor, dataset.name, study)
        cohort = sample.members
    applied = study if dated else edited_from(study, sample.study)
    question.caption(plain(applied.description or question_of(applied, dated)))
    if changing:
        file_name = f"{run_name('my', study.name)}.toml"
        download_file(actor, "Save as a study file", file_name, "application/toml", partial(study_toml, applied))
    for departure in sample.source.departures(study):
        inform(departure)
    if sample.study.horizons != study.horizons:
        st.caption(f"These records are too short for a risk at {study.horizons[-1].label}.")
    si = shows_si_units(actor, dataset)
    if not len(cohort):
        warn("No patient is eligible. Try a shorter horizon, or change the population.")
        results(dataset, cohort_section(sample.cohort, sample.study.horizons, si=si), skip=1)
        return None
    st.write(plain(cohort_in_brief(cohort, sample.study.horizons)))
    if "clusters" in study.features.used:
        study = _with_vectors(actor, dataset, study, key)
    whole = bool(study.experiments) and st.checkbox(
        "Also run the paper's comparisons, which takes several minutes", True, key=f"{key}:whole", persist_state=_KEPT
    )
    name = _name_and_button(actor, offered_name(dataset.name, study), busy, key)
    if st.toggle("Show who is left out, and Table 1", key=f"{key}:table-1", persist_state=_KEPT):
        results(dataset, cohort_section(sample.cohort, sample.study.horizons, si=si), skip=1)
    return None if name is None else TrainingRequest(dataset.name, name, study=study, experiments=whole)


def results(dataset: Artefact, drawn: Section, skip: int = 0) -> None:
    """A section of results on the dataset, which say if it is synthetic."""
    section(marked_synthetic(drawn) if dataset.synthetic else drawn, skip)


def _with_vectors(actor: Actor, dataset: Artefact, study: Study, key: str) -> Study:
    others = disease_maps.lenders(actor, dataset)
    if not others:
        return study
    chosen = st.selectbox(
        "Disease map learnt from",
        others,
        None,
        placeholder="This dataset's earlier records",
        width=360,
        key=f"{key}:vectors",
        persist_state=_KEPT,
    )
    return study.varied({"features": {"clusters": {"vectors": chosen}}}) if chosen else study


def _uploaded(key: str) -> Study | None:
    """Streamlit forgets an upload when its page is left, so the last one is kept here."""
    file, kept = st.file_uploader("Study file (TOML)", type="toml"), f"{key}:file"
    if file:
        st.session_state[kept] = file.getvalue(), file.name
    if kept not in st.session_state:
        return None
    toml, name = st.session_state[kept]
    if not file:
        st.caption(plain(f"Using {name}, which you uploaded earlier."))
    return parse_study(toml, name.removesuffix(".toml"))


def _horizons(usual: tuple[Horizon, ...], key: str) -> tuple[Horizon, ...]:
    options = sorted({*usual, *_HORIZONS})
    return tuple(
        st.multiselect(
            "Horizons",
            options,
            usual,
            lambda horizon: horizon.label,
            help="How far ahead to predict.",
            key=f"{key}:horizons",
            persist_state=_KEPT,
        )
    )


def _name_and_button(actor: Actor, name: str, busy: bool, key: str) -> str | None:
    allowed = actor.may(Permission.TRAIN)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        typed = st.text_input("Name for the models", name, width=320, key=f"{key}:models:{name}", persist_state=_KEPT)
        pressed = st.button("Train", type="primary", disabled=busy or not allowed, help=actor.why_not(Permission.TRAIN))
    return typed if pressed else None

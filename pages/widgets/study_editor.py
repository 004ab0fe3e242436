"""Change a study in a form."""

from collections.abc import Mapping, Sequence

import streamlit as st

from ckd_core.cohorts.conditions import condition_labels
from ckd_core.features.blocks.registry import BLOCKS
from ckd_core.features.columns import COLUMN_BLOCKS
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.studies.study import EligibilityRule, Study


def edited(study: Study, key: str) -> Study:
    """Refuses settings that make no study, such as one with no outcome."""
    conditions = condition_labels()

    def several(label: str, options: Mapping[str, str], start: Sequence[str]) -> list[str]:
        labels = {name: name for name in start} | dict(options)
        return st.multiselect(label, list(labels), list(start), labels.__getitem__, key=f"{key}:{label}", wrap=True)

    def rules(label: str, now: tuple[EligibilityRule, ...]) -> list[dict[str, object]]:
        """The study's own rules, by their labels, and any single condition."""
        own = {f"rule {place}": rule for place, rule in enumerate(now)}
        picked = several(label, {name: rule.label for name, rule in own.items()} | conditions, list(own))
        return [
            own[name].model_dump() if name in own else {"label": conditions[name], "any": [name]} for name in picked
        ]

    population = study.population
    who, what = st.columns(2)
    with who:
        with st.container(horizontal=True):
            min_age = st.number_input("Youngest age", 0, 120, population.min_age, key=f"{key}:age")
            history = st.number_input("Days of history", 0, 36_500, population.history_days, 30, key=f"{key}:history")
        include = rules("Must have all of", population.include)
        exclude = rules("Must have none of", population.exclude)
    with what:
        outcome = several("The outcome is the first of", conditions, study.outcome.any)
        if limit := study.outcome.egfr_falls_under:
            st.caption(f"A fall of eGFR under {limit} counts too.")
        # Another outcome must not pass under this one's name, or it would be given its cutoffs and its equation.
        named = ([f"eGFR under {limit}"] if limit else []) + [conditions.get(name, name) for name in outcome]
        usual = study.outcome.name if set(outcome) == set(study.outcome.any) else " or ".join(named)
        name = st.text_input("The outcome's name", usual, key=f"{key}:name:{usual}")
        blocks = several(
            "Features", COLUMN_BLOCKS | {name: block.label for name, block in BLOCKS.items()}, study.features.blocks
        )
        learners = several(
            "Models to try", {name: each.label for name, each in LEARNERS.items() if each.available()}, study.learners
        )
    return study.varied(
        {
            "population": {"min_age": min_age, "history_days": history, "include": include, "exclude": exclude},
            "outcome": {"name": name.strip(), "any": outcome},
            "tiers": study.tiers if name == study.outcome.name else (),
            "features": {"blocks": blocks},
            "learners": learners,
        }
    )

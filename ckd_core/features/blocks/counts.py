"""Blocks that count coded events, in the look-back or in each part of it: conditions, groups, codes and drugs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ckd_core.cohorts.tallies import tally, within
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.concepts import Concept, family_concepts, set_concept
from ckd_core.features.matrix import Feature, FeatureMatrix, Scale
from ckd_core.records.events import Kind
from ckd_core.terminology.code_sets import CHRONIC_CONDITIONS, DRUG_CLASSES

_KIDNEY_RISKS = ("aki", "proteinuria", "smoking")


def _conditions(context: Context) -> FeatureMatrix:
    """Whether each was ever recorded."""
    names = list(dict.fromkeys([*CHRONIC_CONDITIONS, *_KIDNEY_RISKS]))
    concepts = [set_concept(context.source, name) for name in names]
    found = tally(context.source, (concept.terms for concept in concepts), None)
    features = [
        Feature(f"condition:{name}", concept.label, scale=Scale.FLAG, sparse=True, concept=concept.name)
        for name, concept in zip(names, concepts, strict=True)
    ]
    return FeatureMatrix.from_entries(
        features, len(context.cohort), found["place"], found["concept"], np.ones(len(found))
    )


def count_feature(name: str, concept: Concept, unit: str, context: Context) -> Feature:
    label, days = concept.label[:1].upper() + concept.label[1:], context.settings.lookback_days
    unit = f"{unit}(s) {context.window}"
    return Feature(name, label, unit, Scale.COUNT, sparse=True, concept=concept.name, window_days=days)


def _counts(context: Context, concepts: Sequence[Concept], unit: str, family: str = "") -> FeatureMatrix:
    """Days on which each concept was recorded, so that several codes on one claim count once."""
    days = context.settings.lookback_days
    found = tally(context.source, (concept.terms for concept in concepts), days)
    present, column = np.unique(found["concept"], return_inverse=True)
    features = [
        count_feature(family + concept.name.removeprefix("set") if family else concept.name, concept, unit, context)
        for concept in (concepts[number] for number in present)
    ]
    return FeatureMatrix.from_entries(features, len(context.cohort), found["place"], column, found["days"])


def _ccs(context: Context) -> FeatureMatrix:
    return _counts(context, family_concepts(context.source, "ccs"), "record")


def _codes(context: Context) -> FeatureMatrix:
    concepts = [*family_concepts(context.source, "diagnosis"), *family_concepts(context.source, "procedure")]
    return _counts(context, concepts, "record")


def _drugs(context: Context) -> FeatureMatrix:
    """Classes, and singly the drugs that are in no class."""
    classes = [set_concept(context.source, name) for name in DRUG_CLASSES]
    classed = {term for concept in classes for term in concept.terms}
    others = [concept for concept in family_concepts(context.source, "drug") if classed.isdisjoint(concept.terms)]
    return FeatureMatrix.beside(
        [_counts(context, classes, "prescription", "drug-class"), _counts(context, others, "prescription")]
    )


CONDITIONS = Block("conditions", "Chronic conditions", _conditions, (Kind.DIAGNOSIS, Kind.SUMMARY))
CCS = Block("ccs", "Disease groups (CCS)", _ccs, (Kind.DIAGNOSIS,))
CODES = Block("codes", "Diagnosis and procedure codes", _codes, (Kind.DIAGNOSIS, Kind.PROCEDURE))
DRUGS = Block("drugs", "Drugs", _drugs, (Kind.MEDICATION,))


def _by_period(context: Context, family: str, unit: str) -> FeatureMatrix:
    """Days on which each concept was recorded. A concept that anyone has gets every period."""
    days, periods = context.settings.lookback_days, context.settings.periods
    concepts = family_concepts(context.source, family)
    context.source.load_concepts(concept.terms for concept in concepts)
    found = context.source.query(f"""
        SELECT place, concept, CAST(floor((cutoff - day) * {periods} / {days}) AS INT) AS period,
               CAST(count(DISTINCT day) AS INT) AS days
        FROM facts JOIN concepts USING (term) JOIN cohort USING (person)
        WHERE {within(days)}
        GROUP BY 1, 2, 3""")
    present, series = np.unique(found["concept"], return_inverse=True)
    totals = [count_feature(f"history:{concepts[at].name}", concepts[at], unit, context) for at in present]
    parts = [replace(each, name=f"{each.name}@{period}", period=period) for each in totals for period in range(periods)]
    features = parts if periods > 1 else totals
    columns = series * periods + found["period"].to_numpy()
    return FeatureMatrix.from_entries(features, len(context.cohort), found["place"], columns, found["days"])


DIAGNOSIS_HISTORY = Block(
    "diagnosis-history",
    "Diagnoses over time",
    partial(_by_period, family="diagnosis", unit="record"),
    (Kind.DIAGNOSIS,),
)
DRUG_HISTORY = Block(
    "drug-history", "Drugs over time", partial(_by_period, family="drug", unit="prescription"), (Kind.MEDICATION,)
)

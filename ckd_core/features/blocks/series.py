"""Diagnoses and drugs counted in each part of the look-back: by month, by quarter, or in total."""

from dataclasses import replace
from functools import partial

import numpy as np

from ckd_core.cohorts.tallies import within
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.blocks.counts import count_feature
from ckd_core.features.concepts import family_concepts
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.records.events import Kind


def _build(context: Context, family: str, unit: str) -> FeatureMatrix:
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
    "diagnosis-history", "Diagnoses over time", partial(_build, family="diagnosis", unit="record"), (Kind.DIAGNOSIS,)
)
DRUG_HISTORY = Block(
    "drug-history", "Drugs over time", partial(_build, family="drug", unit="prescription"), (Kind.MEDICATION,)
)

"""Use and cost of care, from encounters and from yearly summaries."""

import numpy as np

from ckd_core.cohorts.tallies import use_of_care
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.concepts import family_concepts
from ckd_core.features.feature import Feature, Scale
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.records.events import Kind

_USE = {
    "outpatient_visits": ("Outpatient care", "visit(s)", "setting:outpatient,nephrology,other"),
    "nephrology_visits": ("Nephrology", "visit(s)", "setting:nephrology"),
    "emergency_visits": ("Emergency care", "visit(s)", "setting:emergency"),
    "admissions": ("Hospital care", "admission(s)", "setting:inpatient"),
    "hospital_days": ("Time in hospital", "day(s)", "setting:inpatient"),
    "prescriptions": ("All drugs", "prescription(s)", "kind:medication"),
    "lab_tests": ("All tests", "result(s)", "kind:lab"),
    "cost": ("Cost of care", "", "kind:encounter,medication"),
}


def _use(context: Context) -> FeatureMatrix:
    days = context.settings.lookback_days
    use = use_of_care(context.source, days).reindex(range(len(context.cohort)), fill_value=0)
    columns = {
        Feature(
            f"use:{name}",
            label,
            f"{unit} {context.window}".strip(),
            Scale.COUNT,
            sparse=True,
            concept=concept,
            window_days=days,
        ): use[name].to_numpy(dtype=float)
        for name, (label, unit, concept) in _USE.items()
    }
    return FeatureMatrix.from_columns(columns, len(context.cohort))


def _summaries(context: Context) -> FeatureMatrix:
    """The amounts in each patient's latest yearly summary."""
    concepts = family_concepts(context.source, "summary")
    context.source.load_concepts(concept.terms for concept in concepts)
    found = context.source.query("""
        SELECT place, concept, value FROM (
            SELECT place, concept, value,
                   row_number() OVER (PARTITION BY place, concept ORDER BY day DESC, value) AS recency
            FROM facts JOIN concepts USING (term) JOIN cohort USING (person) WHERE day <= cutoff AND value IS NOT NULL
        ) AS ranked WHERE recency = 1 AND value <> 0""")
    present, column = np.unique(found["concept"], return_inverse=True)
    features = [
        Feature(
            concept.name, concept.label, "in the latest yearly summary", Scale.COUNT, sparse=True, concept=concept.name
        )
        for concept in (concepts[number] for number in present)
    ]
    return FeatureMatrix.from_entries(features, len(context.cohort), found["place"], column, found["value"])


USE = Block("use", "Visits, stays and cost", _use, (Kind.ENCOUNTER,))
SUMMARIES = Block("summaries", "Yearly summary costs", _summaries, (Kind.SUMMARY,))

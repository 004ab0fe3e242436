"""The course of a patient's diseases: when each condition was coded, and how often kidney events are."""

import numpy as np

from ckd_core.cohorts.tallies import tally
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.blocks.rates import RECENT_DAYS, by_concept, rate_feature, rates_and_trends
from ckd_core.features.concepts import set_concept
from ckd_core.features.feature import Feature, Scale
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.records.events import Kind
from ckd_core.terminology.code_sets import CHRONIC_CONDITIONS, code_set

_WINDOWS = (("3m", "in the past 3 months", 91), ("1y", "in the past year", 365), ("ever", "ever", None))
COUNTED = (
    *("aki", "ckd", "ckd-related", "unspecified-kidney-failure", "proteinuria", "haematuria"),
    *("hypertensive-crisis", "hypertension", "hypotension", "renal-artery-stenosis", "heart-failure"),
    *("electrolyte-disorder", "hyperkalaemia", "low-potassium", "low-sodium", "low-bicarbonate", "low-calcium"),
    *("fluid-retention", "dehydration", "high-parathyroid-hormone", "low-vitamin-d", "high-uric-acid"),
    *("anaemia", "diabetes", "ketoacidosis", "urinary-infection", "urinary-obstruction", "kidney-stone"),
    *("urinalysis", "acr-test", "creatinine-test", "kidney-biopsy", "kidney-ultrasound", "transfusion"),
)
_STAGES = (1, 2, 3, 4, 5)


def _condition_windows(context: Context) -> FeatureMatrix:
    concepts = [set_concept(context.source, name) for name in CHRONIC_CONDITIONS]
    parts = []
    # The longest window comes first, so that it is the one kept of two that say the same.
    for key, words, days in _WINDOWS[::-1] if context.source.dated else _WINDOWS[-1:]:
        found = tally(context.source, (concept.terms for concept in concepts), days)
        features = [
            Feature(
                f"condition:{name}:{key}",
                f"{concept.label}, {words}",
                scale=Scale.FLAG,
                sparse=True,
                concept=concept.name,
                window_days=days,
            )
            for name, concept in zip(CHRONIC_CONDITIONS, concepts, strict=True)
        ]
        entries = found["place"], found["concept"], np.ones(len(found))
        parts.append(FeatureMatrix.from_entries(features, len(context.cohort), *entries))
    return FeatureMatrix.beside(parts)


def _highest_stage(context: Context) -> FeatureMatrix:
    found = tally(context.source, (set_concept(context.source, f"ckd-stage-{n}").terms for n in _STAGES), None)
    highest = ((by_concept(context, found, "days", len(_STAGES)) > 0).T * _STAGES).max(axis=1)
    feature = Feature("highest-stage", "Highest CKD stage coded", concept="set:ckd")
    return FeatureMatrix.from_columns({feature: np.where(highest > 0, highest, np.nan)}, len(context.cohort))


def _kidney_events(context: Context) -> FeatureMatrix:
    """Days with a record, so that several codes on one claim count once."""
    rates = [rate_feature(f"events:{name}", code_set(name).label, "record(s)", f"set:{name}") for name in COUNTED]
    recent = f"count(DISTINCT CASE WHEN day > cutoff - {RECENT_DAYS} THEN day END)"
    return FeatureMatrix.beside(
        [_highest_stage(context), rates_and_trends(context, rates, "count(DISTINCT day)", recent)]
    )


CONDITION_WINDOWS = Block(
    "condition-windows", "Chronic conditions, recent and ever", _condition_windows, (Kind.DIAGNOSIS, Kind.SUMMARY)
)
KIDNEY_EVENTS = Block(
    "kidney-events", "Kidney events a year, and highest stage", _kidney_events, (Kind.DIAGNOSIS, Kind.PROCEDURE)
)

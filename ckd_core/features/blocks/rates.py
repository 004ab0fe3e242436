"""Amounts per year of observed time and their trends, and the course of each patient's diseases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ckd_core.cohorts.tallies import tally
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.concepts import set_concept, terms_of
from ckd_core.features.matrix import Feature, FeatureMatrix, Scale
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import DAYS_PER_YEAR
from ckd_core.terminology.code_sets import CHRONIC_CONDITIONS, code_set

RECENT_DAYS = 182
LEAST_DAYS = 90
"""No rate is over less time than this, or one visit in a first week would be 52 a year."""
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


@dataclass(frozen=True)
class Observed:
    """Each patient's observed days: in all, and among the last `RECENT_DAYS`."""

    days: FloatArray
    recent_days: FloatArray

    def per_year(self, amounts: FloatArray) -> FloatArray:
        return _per_year(amounts, self.days)

    def trend(self, amounts: FloatArray, recent: FloatArray) -> FloatArray:
        """The recent rate less the earlier one, or 0 with too little earlier time to compare."""
        earlier_days = self.days - self.recent_days
        change = _per_year(recent, self.recent_days) - _per_year(amounts - recent, earlier_days)
        return np.where(earlier_days >= LEAST_DAYS, change.round(4), 0.0)


def _per_year(amounts: FloatArray, days: FloatArray) -> FloatArray:
    return np.asarray(DAYS_PER_YEAR * amounts / np.maximum(days, LEAST_DAYS))


def observed_time(context: Context) -> Observed:
    """From the first record or enrolment to the cutoff, both included, less any gaps between enrolments."""
    places = range(len(context.cohort))
    spans = context.source.query("""
        SELECT place, max(cutoff - day) + 1 AS days
        FROM facts JOIN cohort USING (person) WHERE day <= cutoff GROUP BY place""")
    gaps = context.source.query(f"""
        SELECT place, CAST(sum(day - reached - 1) AS DOUBLE) AS days,
               CAST(sum(greatest(day - greatest(reached, cutoff - {RECENT_DAYS}) - 1, 0)) AS DOUBLE) AS recent
        FROM (
            SELECT place, day, cutoff, max(coalesce(end_day, cutoff)) OVER (
                PARTITION BY place ORDER BY day ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached
            FROM facts JOIN cohort USING (person) WHERE kind = 'enrollment' AND day <= cutoff
        ) AS enrolled WHERE day > reached GROUP BY place""")
    days = spans.set_index("place")["days"].reindex(places, fill_value=0).to_numpy(dtype=float)
    away = gaps.set_index("place").reindex(places, fill_value=0)
    return Observed(days - away["days"].to_numpy(), np.minimum(days, RECENT_DAYS) - away["recent"].to_numpy())


def rate_feature(name: str, label: str, unit: str, concept: str) -> Feature:
    return Feature(name, label, f"{unit} a year".strip(), Scale.COUNT, sparse=True, concept=concept)


def load_concepts_of(context: Context, features: Sequence[Feature]) -> None:
    context.source.load_concepts(terms_of(context.source, feature.concept) for feature in features)


def by_concept(context: Context, found: pd.DataFrame, column: str, concepts: int) -> FloatArray:
    """A column of a table with `place` and `concept`, as a row of patients for each concept."""
    amounts = np.zeros((concepts, len(context.cohort)))
    amounts[found["concept"], found["place"]] = found[column]
    return amounts


def rates_and_trends(
    context: Context, rates: Sequence[Feature], amount: str, recent: str, where: str = "day <= cutoff"
) -> FeatureMatrix:
    """`amount` and `recent` are SQL totals over a patient's facts of one feature's concept."""
    if not context.source.dated:
        return FeatureMatrix.from_columns({}, len(context.cohort))
    observed = observed_time(context)
    load_concepts_of(context, rates)
    found = context.source.query(f"""
        SELECT place, concept, CAST({amount} AS DOUBLE) AS amount, CAST({recent} AS DOUBLE) AS recent
        FROM facts JOIN concepts USING (term) JOIN cohort USING (person)
        WHERE {where} GROUP BY place, concept""")
    amounts, recents = (by_concept(context, found, column, len(rates)) for column in ("amount", "recent"))
    columns = {}
    for rate, total, lately in zip(rates, amounts, recents, strict=True):
        trend = replace(rate, name=f"{rate.name}:trend", label=f"{rate.label}, trend", scale=Scale.CHANGE)
        # Refunds can outweigh a patient's costs.
        columns[rate] = observed.per_year(np.maximum(total, 0))
        columns[trend] = observed.trend(total, lately)
    return FeatureMatrix.from_columns(columns, len(context.cohort))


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

"""Amounts per year of observed time and their trends, among them those of kidney events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ckd_core.cohorts.tallies import COUNTING, by_concept, tally
from ckd_core.features.blocks.block import Context
from ckd_core.features.concepts import set_concept, terms_of
from ckd_core.features.matrix import Feature, FeatureMatrix, Scale
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import DAYS_PER_YEAR

RECENT_DAYS = 182
LEAST_DAYS = 90
"""No rate is over less time than this, or one visit in a first week would be 52 a year."""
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
    spans = context.source.query(f"""
        SELECT place, max(cutoff - day) + 1 AS days
        FROM facts JOIN {COUNTING} USING (person) WHERE day <= cutoff GROUP BY place""")
    gaps = context.source.query(f"""
        SELECT place, CAST(sum(day - reached - 1) AS DOUBLE) AS days,
               CAST(sum(greatest(day - greatest(reached, cutoff - {RECENT_DAYS}) - 1, 0)) AS DOUBLE) AS recent
        FROM (
            SELECT place, day, cutoff, max(coalesce(end_day, cutoff)) OVER (
                PARTITION BY place ORDER BY day ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached
            FROM facts JOIN {COUNTING} USING (person) WHERE kind = 'enrollment' AND day <= cutoff
        ) AS enrolled WHERE day > reached GROUP BY place""")
    days = spans.set_index("place")["days"].reindex(places, fill_value=0).to_numpy(dtype=float)
    away = gaps.set_index("place").reindex(places, fill_value=0)
    return Observed(days - away["days"].to_numpy(), np.minimum(days, RECENT_DAYS) - away["recent"].to_numpy())


def rate_feature(name: str, label: str, unit: str, concept: str) -> Feature:
    return Feature(name, label, f"{unit} a year".strip(), Scale.COUNT, sparse=True, concept=concept)


def load_concepts_of(context: Context, features: Sequence[Feature]) -> None:
    context.source.load_concepts(terms_of(context.source, feature.concept) for feature in features)


def rates_and_trends(
    context: Context, rates: Sequence[Feature], amount: str, recent: str, where: str = "day <= cutoff"
) -> FeatureMatrix:
    """`amount` and `recent` are SQL totals over a patient's facts of one feature's concept."""
    if not context.source.dated:
        return context.matrix({})
    observed = observed_time(context)
    load_concepts_of(context, rates)
    found = context.source.query(f"""
        SELECT place, concept, CAST({amount} AS DOUBLE) AS amount, CAST({recent} AS DOUBLE) AS recent
        FROM facts JOIN concepts USING (term) JOIN {COUNTING} USING (person)
        WHERE {where} GROUP BY place, concept""")
    amounts, recents = (by_concept(found, name, len(rates), len(context.cohort)) for name in ("amount", "recent"))
    columns = {}
    for rate, total, lately in zip(rates, amounts, recents, strict=True):
        trend = replace(rate, name=f"{rate.name}:trend", label=f"{rate.label}, trend", scale=Scale.CHANGE)
        # Refunds can outweigh a patient's costs.
        columns[rate] = observed.per_year(np.maximum(total, 0))
        columns[trend] = observed.trend(total, lately)
    return context.matrix(columns)


def _highest_stage(context: Context) -> FeatureMatrix:
    found = tally(context.source, (set_concept(context.source, f"ckd-stage-{n}").terms for n in _STAGES), None)
    highest = ((by_concept(found, "days", len(_STAGES), len(context.cohort)) > 0).T * _STAGES).max(axis=1)
    feature = Feature("highest-stage", "Highest CKD stage coded", concept="set:ckd")
    return context.matrix({feature: np.where(highest > 0, highest, np.nan)})


def kidney_events(context: Context) -> FeatureMatrix:
    """Days with a record, so that several codes on one claim count once."""
    book = context.source.code_book
    rates = [rate_feature(f"events:{name}", book.code_set(name).label, "record(s)", f"set:{name}") for name in COUNTED]
    recent = f"count(DISTINCT CASE WHEN day > cutoff - {RECENT_DAYS} THEN day END)"
    return FeatureMatrix.beside(
        [_highest_stage(context), rates_and_trends(context, rates, "count(DISTINCT day)", recent)]
    )

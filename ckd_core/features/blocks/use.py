"""Use and cost of care and drugs: in the look-back, in the latest yearly summary, and per year of observed time."""

import numpy as np

from ckd_core.cohorts.tallies import COUNTING, USUAL_SUPPLY_DAYS, by_concept, use_of_care
from ckd_core.features.blocks.block import Context
from ckd_core.features.blocks.rates import RECENT_DAYS, load_concepts_of, observed_time, rate_feature, rates_and_trends
from ckd_core.features.concepts import family_concepts
from ckd_core.features.matrix import Feature, FeatureMatrix, Scale
from ckd_core.studies.horizons import DAYS_PER_YEAR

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
_COSTS = {
    "all": ("Cost of all care", "kind:encounter,medication,lab,procedure"),
    "inpatient": ("Cost of hospital stays", "setting:inpatient"),
    "emergency": ("Cost of emergency care", "setting:emergency"),
    "outpatient": ("Cost of outpatient care", "setting:outpatient,nephrology,other"),
    "nephrology": ("Cost of nephrology", "setting:nephrology"),
    "drugs": ("Cost of drugs", "kind:medication"),
}
_EPISODES = {
    "all": ("Visits and stays", "episode(s)", "kind:encounter"),
    "inpatient": ("Hospital care", "admission(s)", "setting:inpatient"),
    "emergency": ("Emergency care", "visit(s)", "setting:emergency"),
    "outpatient": ("Outpatient care", "visit(s)", "setting:outpatient,nephrology,other"),
    "nephrology": ("Nephrology", "visit(s)", "setting:nephrology"),
}
_END = "coalesce(end_day, day)"
_EARLIER = f"cutoff - {RECENT_DAYS}"


def in_lookback(context: Context) -> FeatureMatrix:
    days = context.settings.lookback_days
    use = use_of_care(context.source, days).reindex(range(len(context.cohort)), fill_value=0)
    columns = {}
    for name, (label, unit, concept) in _USE.items():
        in_window = f"{unit} {context.window}".strip()
        feature = Feature(f"use:{name}", label, in_window, Scale.COUNT, sparse=True, concept=concept, window_days=days)
        columns[feature] = use[name].to_numpy(dtype=float)
    return context.matrix(columns)


def summaries(context: Context) -> FeatureMatrix:
    """The amounts in each patient's latest yearly summary."""
    concepts = family_concepts(context.source, "summary")
    context.source.load_concepts(concept.terms for concept in concepts)
    found = context.source.query(f"""
        SELECT place, concept, value FROM (
            SELECT place, concept, value,
                   row_number() OVER (PARTITION BY place, concept ORDER BY day DESC, value) AS recency
            FROM facts JOIN concepts USING (term) JOIN {COUNTING} USING (person)
            WHERE day <= cutoff AND value IS NOT NULL
        ) AS ranked WHERE recency = 1 AND value <> 0""")
    unit = "in the latest yearly summary"
    features = [Feature(each.name, each.label, unit, Scale.COUNT, sparse=True, concept=each.name) for each in concepts]
    return context.recorded(features, found, "value")


def drug_use(context: Context) -> FeatureMatrix:
    """A fill covers its own day and the rest of its supply; a day that two fills cover counts once."""
    book = context.source.code_book
    labels = {name: book.code_set(name).label for name in book.drug_classes}
    fills = [rate_feature(f"fills:{name}", label, "prescription(s)", f"set:{name}") for name, label in labels.items()]
    covers = [
        rate_feature(f"covered:{name}", f"{label}, supply", "day(s)", f"set:{name}") for name, label in labels.items()
    ]
    observed = observed_time(context)
    load_concepts_of(context, fills)
    found = context.source.query(f"""
        WITH fills AS (
            SELECT place, concept, day,
                   max(least(day + coalesce(value, {USUAL_SUPPLY_DAYS}), cutoff + 1)) AS runs_out
            FROM facts JOIN concepts USING (term) JOIN {COUNTING} USING (person)
            WHERE day <= cutoff GROUP BY place, concept, day
        ), following_on AS (
            SELECT place, concept, day, runs_out, max(runs_out) OVER (
                PARTITION BY place, concept ORDER BY day ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached
            FROM fills
        )
        SELECT place, concept, count(*) AS fills,
               sum(greatest(runs_out - greatest(day, coalesce(reached, day)), 0)) AS covered
        FROM following_on GROUP BY place, concept""")
    filled, covered = (
        observed.per_year(by_concept(found, name, len(fills), len(context.cohort))) for name in ("fills", "covered")
    )
    # A supply can run on through a gap in enrolment, which is not observed time.
    columns = dict(zip([*fills, *covers], [*filled, *np.minimum(covered, DAYS_PER_YEAR)], strict=True))
    return context.matrix(columns)


def costs(context: Context) -> FeatureMatrix:
    """A stay's cost falls on the day it ends, so one still under way has none yet."""
    return rates_and_trends(
        context,
        [rate_feature(f"cost:{name}", label, "", concept) for name, (label, concept) in _COSTS.items()],
        "round(sum(cost), 2)",
        f"round(sum(CASE WHEN {_END} > {_EARLIER} THEN cost ELSE 0 END), 2)",
        f"cost IS NOT NULL AND day <= cutoff AND {_END} <= cutoff",
    )


def episodes(context: Context) -> FeatureMatrix:
    counts = [rate_feature(f"episodes:{name}", *words) for name, words in _EPISODES.items()]
    stays = [rate_feature("episodes:hospital-days", "Time in hospital", "day(s)", "setting:inpatient")]
    left = f"least({_END}, cutoff)"
    return FeatureMatrix.beside(
        [
            rates_and_trends(context, counts, "count(*)", f"count(CASE WHEN day > {_EARLIER} THEN 1 END)"),
            rates_and_trends(
                context, stays, f"sum({left} - day)", f"sum(greatest({left} - greatest(day, {_EARLIER}), 0))"
            ),
        ]
    )

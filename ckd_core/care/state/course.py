"""How each patient's results have run: what came before the newest, for how long they have been abnormal, and decline.

Every span is counted back from the patient's newest result, so the passing of time alone changes nothing here.
"""

import pandas as pd

from ckd_core.care.state.unsettled import BASELINE_DAYS, RECENT_DAYS
from ckd_core.clinical.egfr import EgfrEquations
from ckd_core.cohorts.conditions import ALBUMINURIA_LIMIT, SUSTAINED_DAYS, egfrs_by
from ckd_core.cohorts.source import Source
from ckd_core.features.history import SLOPE_DAYS
from ckd_core.studies.horizons import DAYS_PER_YEAR

FALL_YEAR_DAYS = 395
"""Twelve months, and a yearly test that is a month late."""
CREATININE_NOISE = 0.06
NOISE = round(1.2 * CREATININE_NOISE, 6)
"""The standard deviation of ln(eGFR) in a steady patient: creatinine's, to CKD-EPI's power of 1.2."""
FEWEST_RESULTS = 3
STANDARD_ERRORS = 3
STAYS_BELOW = 0.9
CONFIRMED_DAYS = 14
NEW_DAYS = 30
_FAILING = 20
"""The eGFR from which KDIGO plans a transplant."""
NO_DAY = -(10**6)


def egfr_course(source: Source, equations: EgfrEquations, with_decline: bool = True) -> pd.DataFrame:
    """The course of each patient's eGFR, indexed by `place`. The table `courses` says whose series to read, and how.

    Its columns are `place, person, newest_day, by_cystatin, visit_day, injury_from, injury_to, graft_day`. A series is
    of outpatient results by one equation, without those of an injury that has passed, or of kidneys that a graft
    has replaced. A graft may be coded years late, so only an eGFR that was failing before it and not after shows that.
    """
    series = f"""
        WITH samples AS (
            SELECT person, day, min(CASE WHEN origin = 'creatinine' THEN value END) AS from_creatinine,
                min(CASE WHEN origin = 'cystatin' THEN value END) AS from_cystatin,
                min(CASE WHEN origin = 'supplied' THEN value END) AS supplied,
                coalesce(max(CASE WHEN origin = 'supplied' THEN bound END), max(bound)) AS bound
            FROM (
                SELECT person, day, value, bound, inpatient, 'supplied' AS origin FROM results
                WHERE measure = 'egfr' AND source <> 'creatinine'
                UNION ALL SELECT person, day, value, bound, inpatient, 'creatinine'
                FROM {egfrs_by(equations.creatinine)}
                UNION ALL SELECT person, day, value, bound, inpatient, 'cystatin'
                FROM {egfrs_by(equations.cystatin)}
            ) AS egfrs WHERE NOT inpatient AND person IN (SELECT person FROM courses) GROUP BY person, day
        ), grafts AS (
            SELECT place, failing_day FROM (
                SELECT place, max(CASE WHEN day <= graft_day AND value < {_FAILING} THEN day END) AS failing_day,
                    max(CASE WHEN day > graft_day THEN value END) AS best_since
                FROM results JOIN courses USING (person)
                WHERE graft_day > {NO_DAY} AND measure = 'egfr' AND NOT inpatient AND day <= newest_day GROUP BY place
            ) AS grafted WHERE best_since >= {_FAILING}
        ), series AS (
            SELECT * FROM (
                SELECT place, day, bound, newest_day, visit_day, newest_day - day AS ago,
                    day > injury_to AS since_injury, from_creatinine IS NULL AS without_creatinine,
                    CAST(day - newest_day AS DOUBLE) / {DAYS_PER_YEAR} AS years,
                    CASE WHEN by_cystatin THEN from_cystatin ELSE coalesce(supplied, from_creatinine) END AS value
                FROM samples JOIN courses USING (person) LEFT JOIN grafts USING (place)
                WHERE day <= newest_day AND day NOT BETWEEN injury_from AND injury_to
                    AND day > coalesce(failing_day, {NO_DAY})
            ) AS estimated WHERE value IS NOT NULL
        )"""
    rest = "SELECT * FROM summary"
    if with_decline:
        rest = f", {_falls()} {rest} LEFT JOIN falls USING (place)"
    return source.query(f"{series}, {_summary(with_decline)} {rest}").set_index("place").astype(float)


def _summary(with_slope: bool) -> str:
    """SQL that sums up each series: the usual level, how long eGFR has been low, and its least-squares slope.

    The usual level, `egfr_before`, is found as NHS England's algorithm finds a baseline, but is never above every
    recent result. The slope's error uses the patient's own scatter, or `NOISE` if that is larger.
    """
    exact = f"CASE WHEN bound = 0 AND ago <= {SLOPE_DAYS} THEN value END"
    fitted = f"CASE WHEN bound = 0 AND ago <= {SLOPE_DAYS} THEN years END"
    enough = f"regr_count({exact}, years) >= {FEWEST_RESULTS} AND max({fitted}) - min({fitted}) >= 0.99"
    scatter = (
        f"(regr_syy({exact}, years) - power(regr_slope({exact}, years), 2) * regr_sxx({exact}, years)) "
        f"/ (regr_count({exact}, years) - 2)"
    )
    low = "(value < 60 AND bound <= 0 OR value = 60 AND bound < 0)"
    slope = f""",
        CASE WHEN {enough} THEN regr_slope({exact}, years) END AS egfr_slope,
        CASE WHEN {enough} THEN
            sqrt(greatest({scatter}, power({NOISE} * avg({exact}), 2)) / regr_sxx({exact}, years))
        END AS egfr_slope_error"""
    return f"""marked AS (
            SELECT *, min(CASE WHEN ago >= {SUSTAINED_DAYS} THEN ago END) OVER (PARTITION BY place) AS settled_ago,
                min(CASE WHEN NOT {low} THEN ago END) OVER (PARTITION BY place) AS normal_ago
            FROM series
        ), summary AS (SELECT place,
            least(
                greatest(
                    median(CASE WHEN ago BETWEEN {RECENT_DAYS + 1} AND {BASELINE_DAYS} THEN value END),
                    max(CASE WHEN ago BETWEEN 1 AND {RECENT_DAYS} THEN value END)
                ),
                max(CASE WHEN ago BETWEEN 1 AND coalesce(settled_ago, ago) THEN value END)
            ) AS egfr_before,
            max(CASE WHEN since_injury AND ago BETWEEN 1 AND coalesce(settled_ago, ago) THEN value END) AS egfr_lately,
            max(CASE WHEN without_creatinine AND ago BETWEEN 1 AND 365 THEN 1 ELSE 0 END) AS creatinine_lacking,
            min(CASE WHEN ago > 0 THEN ago END) AS egfr_gap,
            min(CASE WHEN ago > {NEW_DAYS} THEN value END) AS egfr_lowest_before,
            max(CASE WHEN ago < coalesce(normal_ago, ago + 1) THEN ago END) - min(ago) AS egfr_low_for,
            coalesce(
                arg_max(value, CASE WHEN day <= visit_day THEN day END),
                arg_min(value, CASE WHEN day > visit_day THEN day END)
            ) AS egfr_at_visit{slope if with_slope else ""}
        FROM marked GROUP BY place)"""


def _falls() -> str:
    """A fall is sustained if the results split into earlier ones and two or more later ones, all 10% lower.

    It is beyond noise if that step, or the trend of all the results, is three standard errors at `NOISE`. The
    baseline is the geometric mean of the earlier results, at the split where it is highest.
    """
    every, so_far = "(PARTITION BY place, span)", "(PARTITION BY place, span ORDER BY day)"
    later = "(PARTITION BY place, span ORDER BY day ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)"
    return f"""fallen AS (
            SELECT place FROM (
                SELECT place, count(*) AS tests, arg_max(value, day) AS latest, max(value) AS highest
                FROM series WHERE ago <= {SLOPE_DAYS} GROUP BY place
            ) AS tested WHERE tests >= {FEWEST_RESULTS} AND latest <= {STAYS_BELOW} * highest
        ), spans AS (
            SELECT *, {FALL_YEAR_DAYS} AS span FROM series JOIN fallen USING (place) WHERE ago <= {FALL_YEAR_DAYS}
            UNION ALL
            SELECT *, {SLOPE_DAYS} AS span FROM series JOIN fallen USING (place) WHERE ago <= {SLOPE_DAYS}
        ), splits AS (
            SELECT place, span, avg(ln(value)) OVER {so_far} AS before, count(*) OVER {so_far} AS earlier,
                avg(years) OVER {so_far} AS years, count(*) OVER {every} AS results,
                avg(ln(value)) OVER {every} AS overall,
                max(CASE WHEN bound > 0 THEN 1000 ELSE value END) OVER {later} AS highest_since,
                max(day) OVER {every} - lead(day) OVER {so_far} AS lasted,
                max(day) OVER {every} - min(day) OVER {every} AS watched,
                arg_max(value, day) OVER {every} AS newest,
                -regr_slope(ln(value), years) OVER {every} * sqrt(regr_sxx(ln(value), years) OVER {every}) AS trend
            FROM spans
        ), sustained AS (
            SELECT place, span, exp(before) AS baseline, newest, years FROM splits
            WHERE lasted >= {CONFIRMED_DAYS} AND watched >= {SUSTAINED_DAYS}
                AND highest_since <= {STAYS_BELOW} * exp(before)
                AND greatest(trend, (before - overall) * sqrt(earlier * results / nullif(results - earlier, 0)))
                    >= {STANDARD_ERRORS * NOISE}
        ), falls AS (SELECT place,
            max(CASE WHEN span = {FALL_YEAR_DAYS} THEN baseline END) AS egfr_baseline_1y,
            max(CASE WHEN span = {SLOPE_DAYS} THEN baseline END) AS egfr_baseline_3y,
            max(CASE WHEN span = {FALL_YEAR_DAYS} THEN (baseline - newest) / greatest(-years, 0.5) END)
                AS egfr_loss_a_year,
            max(newest) AS egfr_sustained
        FROM sustained GROUP BY place)"""


def earlier_results(source: Source) -> pd.DataFrame:
    """By `place` of the table `cohort`: the potassium and ACR before the newest, and how long ACR has been raised."""
    raised = f"value >= {ALBUMINURIA_LIMIT} AND bound >= 0"
    return (
        source.query(f"""
        WITH tests AS (
            SELECT place, measure, day, value, inpatient, max(day) OVER (PARTITION BY place, measure) AS last_day,
                max(CASE WHEN NOT ({raised}) THEN day END) OVER (PARTITION BY place, measure) AS normal_day
            FROM results JOIN cohort USING (person)
            WHERE day <= cutoff AND source <> 'dipstick' AND (
                measure = 'acr_mg_g'
                OR measure = 'potassium'
                    AND person IN (SELECT person FROM results WHERE measure = 'potassium' AND value > 5)
            )
        )
        SELECT place,
            arg_max(value, CASE WHEN measure = 'potassium' AND day < last_day THEN day + value / 1e3 END)
                AS potassium_before,
            arg_max(value, CASE WHEN measure = 'acr_mg_g' AND day < last_day THEN day + value / 1e6 END)
                AS acr_before_mg_g,
            max(CASE WHEN measure = 'acr_mg_g' AND day > coalesce(normal_day, day - 1) THEN last_day - day END)
                AS acr_raised_for
        FROM tests GROUP BY place""")
        .set_index("place")
        .astype(float)
    )

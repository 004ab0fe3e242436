"""Find the patients whose creatinine is no guide to their usual function: an acute injury, or uncoded dialysis.

Each query reads the table `cohort(place, person, cutoff)`, and gives rows by `place`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from ckd_core.clinical.units import UMOL_L_PER_MG_DL
from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.conditions import SUSTAINED_DAYS
from ckd_core.cohorts.source import Source, day_numbers
from ckd_core.cohorts.tallies import load_cohort
from ckd_core.statistics.arrays import BoolArray, FloatArray

INJURED = "Results are unstable: creatinine shows an acute kidney injury"
PROBABLY_ON_DIALYSIS = "Probably on dialysis: results come from a dialysis unit"

# NHS England's algorithm: each stage's ratio to the baseline, its two limits in µmol/L, and how far back it looks.
STAGE_1, STAGE_2, STAGE_3 = 1.5, 2, 3
SUDDEN_RISE, VERY_HIGH = 26, 354
SUDDEN_DAYS, RECENT_DAYS, BASELINE_DAYS = 2, 7, 365
PLATEAU = 1.2
"""A creatinine within this ratio of the lowest of the past 90 days, and of the one before those, is chronic."""
UNIT_SPAN_DAYS = 14
OFF_DIALYSIS_EGFR = 15
_RECOVERY_DAYS = 30


def _lowest(days: int) -> str:
    return f"min(umol) OVER (PARTITION BY place ORDER BY day RANGE BETWEEN {days} PRECEDING AND 1 PRECEDING)"


# NHS England's algorithm. Only results that vary need windows, and only one that has risen needs the median's join.
_WARNINGS = f"""
    WITH creatinine AS (
        SELECT place, day, round(max(value) * {UMOL_L_PER_MG_DL}, 4) AS umol FROM results JOIN cohort USING (person)
        WHERE measure = 'creatinine_mg_dl' AND day <= cutoff GROUP BY place, day
    ), varied AS (
        SELECT place FROM creatinine GROUP BY place
        HAVING max(umol) > {STAGE_1 - 0.01} * min(umol) OR max(umol) - min(umol) > {SUDDEN_RISE - 1}
    ), lows AS (
        SELECT place, day, umol, {_lowest(BASELINE_DAYS)} AS year_low, {_lowest(RECENT_DAYS)} AS week_low,
            {_lowest(SUDDEN_DAYS)} AS two_day_low
        FROM creatinine JOIN varied USING (place)
    ), compared AS (
        SELECT risen.place, risen.day, risen.umol, two_day_low,
            least(week_low, median(CASE WHEN risen.day - earlier.day > {RECENT_DAYS} THEN earlier.umol END))
                AS reference,
            min(CASE WHEN risen.day - earlier.day < {SUSTAINED_DAYS} THEN earlier.umol END) AS lately,
            arg_max(earlier.umol, CASE WHEN risen.day - earlier.day >= {SUSTAINED_DAYS} THEN earlier.day END) AS before
        FROM (
            SELECT * FROM lows WHERE round(umol / year_low, 6) >= {STAGE_1} OR umol - two_day_low > {SUDDEN_RISE}
        ) AS risen
        JOIN creatinine AS earlier ON earlier.place = risen.place
            AND risen.day - earlier.day BETWEEN 1 AND {BASELINE_DAYS}
        GROUP BY risen.place, risen.day, risen.umol, week_low, two_day_low
    ), staged AS (
        SELECT place, day, umol, reference, umol < {PLATEAU} * least(before, lately) AND before IS NOT NULL AS plateau,
            CASE WHEN round(umol / reference, 6) >= {STAGE_3} THEN 3
                WHEN round(umol / reference, 6) >= {STAGE_1} AND umol > {VERY_HIGH} THEN 3
                WHEN round(umol / reference, 6) >= {STAGE_2} THEN 2
                WHEN round(umol / reference, 6) >= {STAGE_1} OR round(umol - two_day_low, 4) > {SUDDEN_RISE} THEN 1
            END AS stage,
            round(umol - two_day_low, 4) > {SUDDEN_RISE} AS sudden
        FROM compared
    )"""


def injury_warnings(source: Source) -> pd.DataFrame:
    """`place, day, stage` for every creatinine to which NHS England's algorithm gives a warning stage."""
    return source.query(f"{_WARNINGS} SELECT place, day, stage FROM staged WHERE stage > 0 ORDER BY place, day")


def last_injuries(source: Source) -> pd.DataFrame:
    """Each patient's last episode: the warnings of the 90 days up to their last one.

    A level that has held for 90 days is chronic, although the year's median may still lag behind it. The injury is
    `open` while the newest creatinine has a warning or, within 90 days of the first, is still 1.5 times the baseline.
    It has relapsed if the newest is 1.5 times the lowest since the peak, which the first injury's results can hide.
    """
    found = source.query(f"""{_WARNINGS}, warnings AS (
            SELECT *, max(day) OVER (PARTITION BY place) AS last_day FROM staged
            WHERE stage > 0 AND (sudden OR NOT plateau)
        ), episodes AS (
            SELECT place, min(day) AS first_day, max(day) AS last_day, max(stage) AS peak_stage,
                arg_max(stage, day) AS last_stage, max(umol) AS peak, arg_min(reference, day) AS baseline,
                arg_max(day, umol - day / 1e9) AS peak_day
            FROM warnings WHERE last_day - day <= {SUSTAINED_DAYS} GROUP BY place
        )
        SELECT place, first_day, last_day, peak_stage, last_stage, peak, baseline,
            max(day) AS newest_day, arg_max(umol, day) AS newest,
            min(CASE WHEN day > peak_day THEN umol END) AS trough
        FROM episodes JOIN creatinine USING (place)
        GROUP BY place, first_day, last_day, peak_stage, last_stage, peak, baseline""")
    found = found.set_index("place").astype(float)
    warned = found["newest_day"] == found["last_day"]
    raised = (found["newest"] / found["baseline"]).round(6) >= STAGE_1
    is_open = warned | (raised & (found["newest_day"] - found["first_day"] <= SUSTAINED_DAYS))
    relapsed = is_open & ((found["newest"] / found["trough"]).round(6) >= STAGE_1)
    return found.assign(
        open=is_open,
        stage=found["last_stage"].where(warned, relapsed.astype(float)),
        rising=(found["newest"] >= found["peak"]) | relapsed,
    )


def at_a_dialysis_unit(source: Source) -> pd.Index:
    """The patients seen at a dialysis unit two weeks apart, unless their eGFR was never under 15 or has recovered."""
    return pd.Index(
        source.query(f"""
            WITH seen AS (
                SELECT place, person, cutoff, max(day) AS last_day FROM facts JOIN cohort USING (person)
                WHERE setting = 'dialysis' AND day <= cutoff
                GROUP BY place, person, cutoff HAVING max(day) - min(day) >= {UNIT_SPAN_DAYS}
            )
            SELECT place FROM seen
            LEFT JOIN results ON results.person = seen.person AND measure = 'egfr' AND day <= cutoff
            GROUP BY place HAVING coalesce(min(value), 0) < {OFF_DIALYSIS_EGFR}
                AND coalesce(max(CASE WHEN day > last_day + {_RECOVERY_DAYS} THEN value END), 0)
                    < {OFF_DIALYSIS_EGFR}""")["place"]
    )


def egfr_between(source: Source, among: BoolArray, from_days: FloatArray, to_days: FloatArray) -> FloatArray:
    """The last eGFR that is under `from_days` and over `to_days` old. NaN if there is none, or for other patients."""
    values, places = np.full(len(among), np.nan), np.flatnonzero(among)
    if len(places):
        spans = {"place": places, "from_days": from_days[places], "to_days": to_days[places]}
        source.load("egfr_spans", pd.DataFrame(spans).astype(np.int32))
        found = source.query("""
            SELECT place, arg_max(value, day - value / 1e6) AS value
            FROM results JOIN cohort USING (person) JOIN egfr_spans USING (place)
            WHERE measure = 'egfr' AND cutoff - day < from_days AND cutoff - day > to_days GROUP BY place""")
        values[found["place"].to_numpy(int)] = found["value"]
    return values


def without_unsettled(source: Source, cohort: Cohort) -> Cohort:
    """Today's patients, with a reason for those to whom KFRE, which is for steady function, does not apply."""
    patients = cohort.patients
    load_cohort(source, patients["person"].to_numpy(), day_numbers(patients["index_date"]))
    reasons, injuries = np.full(len(cohort), None, dtype=object), last_injuries(source)
    reasons[injuries.index[injuries["open"]]] = INJURED
    reasons[at_a_dialysis_unit(source)] = PROBABLY_ON_DIALYSIS
    reasons[cohort.died] = None
    return replace(cohort, patients=patients.assign(unusable_reason=reasons))

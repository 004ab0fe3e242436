"""What the care rules and the worklist need to know beyond a snapshot, as of each patient's index date."""

from itertools import combinations

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.snapshot import RESULT_AGE_DAYS
from ckd_core.cohorts.source import Source, day_numbers
from ckd_core.cohorts.tallies import REFILL_GRACE_DAYS, USUAL_SUPPLY_DAYS, by_concept, load_cohort, within
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import FloatArray

_EVER = np.inf
# Each column's code sets, and for how many days a code counts.
CODED: dict[str, tuple[tuple[str, ...], float]] = {
    "ckd_coded": (("ckd", "ckd-related", "esrd"), _EVER),
    "recent_aki": (("aki",), 90),
    "earlier_aki": (("aki",), _EVER),
    "hospice": (("hospice",), 365),
    "pregnancy": (("pregnancy",), 280),
    "hypotension": (("hypotension",), 90),
    "hyperkalaemia": (("hyperkalaemia",), 365),
    "active_liver_disease": (("active-liver-disease",), 365),
    "type_1_diabetes": (("type-1-diabetes",), _EVER),
    "ketoacidosis": (("ketoacidosis",), _EVER),
    "angioedema": (("angioedema",), _EVER),
    "renal_artery_stenosis": (("renal-artery-stenosis",), _EVER),
    "polycystic_kidney_disease": (("polycystic-kidney-disease",), _EVER),
    "myopathy": (("myopathy",), _EVER),
    "adrenal_insufficiency": (("adrenal-insufficiency",), _EVER),
    "drug_allergy": (("drug-allergy",), _EVER),
    "coronary_disease": (("coronary-disease",), _EVER),
    "ischaemic_stroke": (("ischaemic-stroke",), _EVER),
}
_RAS_BLOCKERS = ("ace_inhibitor", "arb", "renin_inhibitor")
DRUGS = (*_RAS_BLOCKERS, "steroidal_mra", "strong_cyp3a4_inhibitor")
# The claim for each test, and the results that show it.
_TESTS = {
    "egfr_tested": ("creatinine-test", ("egfr", "creatinine_mg_dl")),
    "acr_tested": ("acr-test", ("acr_mg_g", "pcr_mg_g")),
}
_SLOPE_RESULTS = 3
_SLOPE_SPAN_DAYS = 365


def care_facts(source: Source, cohort: Cohort) -> pd.DataFrame:
    """Columns to join to `cohort.patients`. One is present only if the dataset has the records that it comes from."""
    people, index_days = cohort.patients["person"].to_numpy(), day_numbers(cohort.patients["index_date"])
    load_cohort(source, people, index_days)
    kinds, measures = source.contents.kinds, source.contents.measures
    places = pd.RangeIndex(len(cohort))
    columns = _last_tests(source, places)
    if kinds.get(Kind.DIAGNOSIS):
        days = _days_since(source, [sets for sets, _ in CODED.values()], len(cohort))
        columns |= {name: (days[n] < lasts).astype(float) for n, (name, (_, lasts)) in enumerate(CODED.items())}
    if kinds.get(Kind.MEDICATION):
        # Drugs are unknown for the same patients as in the snapshot.
        unknown = np.isnan(cohort.column("acei_arb"))
        columns |= {name: np.where(unknown, np.nan, taken) for name, taken in _drugs(source, len(cohort)).items()}
    if measures.get("egfr"):
        columns["egfr_slope"] = _egfr_slopes(source).reindex(places).to_numpy(dtype=float)
    if measures.get("egfr") or measures.get("acr_mg_g"):
        columns["ckd_by_labs"] = (onset(source, ["ckd-by-labs"])[people] <= index_days).astype(float)
    return pd.DataFrame(columns, index=cohort.patients.index)


def _days_since(source: Source, concepts: list[tuple[str, ...]], patients: int) -> FloatArray:
    """Concepts by patients; NaN if never recorded."""
    source.load_concepts(np.flatnonzero(source.members(*sets)) for sets in concepts)
    found = source.query(f"""
        SELECT place, concept, min(cutoff - day) AS days
        FROM facts JOIN concepts USING (term) JOIN cohort USING (person)
        WHERE {within(None)} GROUP BY place, concept""")
    return by_concept(found, "days", len(concepts), patients, np.nan)


def _last_tests(source: Source, places: pd.RangeIndex) -> dict[str, np.ndarray]:
    """A test counts wherever it was done, and with or without a result. A dipstick is no ACR test."""
    columns = {}
    for column, (claim, measures) in _TESTS.items():
        claimed = np.flatnonzero(source.members(claim))
        if not len(claimed) and not any(source.contents.measures.get(measure) for measure in measures):
            continue
        source.load_concepts([claimed])
        last = source.query(f"""
            SELECT place, max(day) AS last_day FROM (
                SELECT person, day FROM facts JOIN concepts USING (term)
                UNION ALL
                SELECT person, day FROM results
                WHERE measure IN ('{"', '".join(measures)}') AND coalesce(source, '') <> 'dipstick'
            ) AS tests JOIN cohort USING (person)
            WHERE {within(None)} GROUP BY place""").set_index("place")["last_day"]
        columns[column] = pd.to_datetime(last, unit="D").reindex(places).to_numpy()
    return columns


def _drugs(source: Source, patients: int) -> dict[str, np.ndarray]:
    """In use while a supply lasts and for a while after, as in the snapshot."""
    source.load_concepts(np.flatnonzero(source.members(name.replace("_", "-"))) for name in DRUGS)
    days_left = f"day + coalesce(value, {USUAL_SUPPLY_DAYS}) - cutoff"
    found = source.query(f"""
        SELECT place, concept, min(day) AS first_day, max(day) AS last_day, max({days_left}) AS days_left
        FROM facts JOIN concepts USING (term) JOIN cohort USING (person)
        WHERE {within(None)} AND {days_left} > -{REFILL_GRACE_DAYS} GROUP BY place, concept""")
    first, last, left = (
        by_concept(found, column, len(DRUGS), patients, np.nan) for column in ("first_day", "last_day", "days_left")
    )
    # A drug that ran out, and was not refilled once the other began, was replaced rather than combined.
    combined = np.zeros(patients, dtype=bool)
    for one, other in combinations(range(len(_RAS_BLOCKERS)), 2):
        combined |= (left[one] > 0) & (left[other] > 0)
        combined |= (last[one] >= first[other]) & (last[other] >= first[one])
    return {**dict(zip(DRUGS, ~np.isnan(left), strict=True)), "ras_combined": combined}


def _egfr_slopes(source: Source) -> pd.Series:
    """The least-squares slope per year, by `place`."""
    slopes = source.query(f"""
        SELECT place, round((avg(t * value) - avg(t) * avg(value)) / nullif(var_pop(t), 0), 6) AS slope FROM (
            SELECT place, day, value, CAST(day - cutoff AS DOUBLE) / 365.25 AS t
            FROM results JOIN cohort USING (person)
            WHERE measure = 'egfr' AND bound = 0 AND NOT inpatient AND {within(RESULT_AGE_DAYS)}
        ) AS exact GROUP BY place
        HAVING count(DISTINCT day) >= {_SLOPE_RESULTS} AND max(day) - min(day) >= {_SLOPE_SPAN_DAYS}""")
    return slopes.set_index("place")["slope"]

"""The newest results, and the codes, drugs and visits on record. Each query reads the table `cohort`."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, combinations

import numpy as np
import pandas as pd

from ckd_core.care.rules import CODED, DRUGS, RESULTS
from ckd_core.care.state.course import NO_DAY
from ckd_core.cohorts.records import ENROLLMENT_GAP_DAYS
from ckd_core.cohorts.risk_factors import (
    HEART_SETS,
    TREATMENT_SETS,
    class_flags,
    classes_shown,
    coded_ever,
    conditions_shown,
    identifiable_drugs,
    smoking,
)
from ckd_core.cohorts.snapshot import RESULT_AGE_DAYS
from ckd_core.cohorts.source import Source, day_number
from ckd_core.cohorts.tallies import USUAL_SUPPLY_DAYS, drugs_taken
from ckd_core.records.events import Kind, System
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.terminology.drugs import ListedDrugs, is_known_atc, is_known_drug

Columns = dict[str, np.ndarray]
STANDS_FOR = "stands_for"
"""The number of days until a result, a code or a prescription grows too old to count. It may be infinite."""

_DETAILS = {
    "egfr": ("bound", "source", "inpatient"),
    "acr": ("bound", "source", "given_unit"),
    "creatinine": ("given_unit",),
    "potassium": ("bound",),
}
# DuckDB's arg_max passes over a NULL, and would give an older result's unit.
_TEXTS = {"given_unit": "coalesce(given_unit, '')"}
_OF_EQUATIONS = ("bmi", "hba1c_pct")
_RAS_BLOCKERS = ("ace_inhibitor", "arb", "renin_inhibitor")
REFILL_DAYS = 21
_STARTS = {"ras_start": (*_RAS_BLOCKERS, "steroidal_mra", "finerenone"), "sglt2_start": ("sglt2_inhibitor",)}
# The claim for each test, and the results that show it.
_TESTS = {
    "egfr_tested": ("creatinine-test", ("egfr", "creatinine_mg_dl", "cystatin_mg_l")),
    "acr_tested": ("acr-test", ("acr_mg_g", "pcr_mg_g")),
}


def joined(*parts: Columns) -> Columns:
    """Merge the parts' columns. A row stays valid only until the first of its parts grows too old."""
    spans = [part[STANDS_FOR] for part in parts if STANDS_FOR in part]
    columns = {name: values for part in parts for name, values in part.items()}
    return columns | ({STANDS_FOR: np.min(spans, axis=0).astype(np.float32)} if spans else {})


def outline(source: Source) -> tuple[object, ...]:
    """All that a patient's state takes from the rest of the dataset."""
    held = source.contents
    smoking_coded = source.members("never-smoked", "former-smoker", "smoking").any()
    shown = classes_shown(source), conditions_shown(source), _names_drugs(source), smoking_coded
    return set(held.measures), set(held.kinds), held.unrecorded, held.own_calendars, source.first_prescribed, shown


def newest_results(source: Source, people: IntArray, today: FloatArray, in_full: bool = True) -> Columns:
    """Each result's column and `NAME_days`, in hospital or out. Of two on one day, the worse.

    An ACR that was estimated from a dipstick gives way to any other of the two years before it. A person's rows must
    be together and in order of day: each reads only the results since the row before.
    """
    turns = pd.Series(people).groupby(people).cumcount().to_numpy()
    since = np.where(turns > 0, np.roll(today, 1), NO_DAY)
    stretches = {"place": np.arange(len(people)), "person": people, "since": since, "cutoff": today}
    source.load("stretches", pd.DataFrame(stretches).astype(np.int32))
    results = {name: each for name, each in RESULTS.items() if source.contents.measures.get(each.column)}
    of_equations = [name for name in _OF_EQUATIONS if in_full and source.contents.measures.get(name)]
    plain = {each.column: each.worse for name, each in results.items() if name not in _DETAILS}
    detailed = {each.column: each.worse for name, each in results.items() if name in _DETAILS}
    newest = _newest(source, dict.fromkeys(of_equations, 0) | plain, (), turns)
    newest |= _newest(source, detailed, dict.fromkeys(chain(*_DETAILS.values())), turns)
    columns: Columns = {}
    spans: list[Columns] = []
    for name, result in results.items():
        found = newest[result.column]
        columns |= {result.column: found("value"), f"{name}_days": (today - found("day")).astype(np.float32)}
        columns |= {f"{name}_{each}": found(each) for each in _DETAILS.get(name, ())}
    for name in (name for name in of_equations if name not in columns):
        left = newest[name]("day") + RESULT_AGE_DAYS - today
        columns[name] = np.where(left > 0, newest[name]("value"), np.nan)
        spans.append({STANDS_FOR: np.where(left > 0, left, np.inf)})
    return joined(columns, *spans)


def _newest(
    source: Source, worse: dict[str, int], details: Iterable[str], turns: IntArray
) -> dict[str, Callable[[str], np.ndarray]]:
    """For each measure, a function that gives the `value`, the `day` or a detail of each row's newest result."""
    if not worse:
        return {}
    tests = {"measure": list(worse), "concept": range(len(worse)), "worse": list(worse.values())}
    source.load("wanted", pd.DataFrame(tests))
    picked = ", ".join(f"arg_max({_TEXTS.get(each, each)}, standing) AS {each}" for each in ("value", "day", *details))
    found = source.query(f"""
        SELECT concept, place, max(standing) AS standing, {picked} FROM (
            SELECT *,
                day + worse * value / 1e6 - CASE WHEN source = 'dipstick' THEN {RESULT_AGE_DAYS} ELSE 0 END AS standing
            FROM results JOIN wanted USING (measure)
        ) AS ranked JOIN stretches USING (person)
        WHERE day > since AND day <= cutoff GROUP BY concept, place""")
    # The last row is for those who have no result.
    parts = {name: np.append(found[name], np.array(None if found[name].dtype == object else np.nan)) for name in found}
    best = np.full((len(worse), len(turns)), -1)
    best[found["concept"], found["place"]] = np.arange(len(found))
    for turn in range(1, turns.max(initial=0) + 1):
        rows = np.flatnonzero(turns == turn)
        own, before = best[:, rows], best[:, rows - 1]
        best[:, rows] = np.where((own < 0) | (parts["standing"][before] >= parts["standing"][own]), before, own)
    return {measure: partial(lambda rows, part: parts[part][rows], best[at]) for at, measure in enumerate(worse)}


def codes(source: Source, patients: int) -> Columns:
    """A flag for each of `CODED`, and for those that ask, the days since it was last and first recorded."""
    source.load_concepts(np.flatnonzero(source.members(*each.sets)) for each in CODED.values())
    found = source.query("""
        SELECT concept, place, CAST(min(cutoff - day) AS INT) AS days, CAST(max(cutoff - day) AS INT) AS first_days
        FROM facts JOIN concepts USING (term) JOIN cohort USING (person)
        WHERE kind IN ('diagnosis', 'procedure', 'summary') AND day <= cutoff GROUP BY concept, place""")
    columns, stands_for = {}, np.full(patients, np.inf, dtype=np.float32)
    for (name, coded), rows in zip(CODED.items(), _by_concept(found, len(CODED)), strict=True):
        if name in source.contents.unrecorded:
            continue
        days = _spread(rows, "days", patients)
        columns[name] = np.isfinite(days) & (days <= coded.counts_for_days)
        if np.isfinite(coded.counts_for_days):
            stands_for = np.minimum(stands_for, np.where(columns[name], coded.counts_for_days + 1 - days, np.inf))
        if coded.dated:
            columns |= {f"{name}_days": days, f"{name}_first_days": _spread(rows, "first_days", patients)}
    return columns | {STANDS_FOR: stands_for}


def risk_factors(source: Source, patients: int, races: Columns) -> Columns:
    """The inputs of the CKD-PC equations that the care rules have no term for, and `insulin`."""
    columns: Columns = {**smoking(source, patients), **races}
    if source.contents.kinds.get(Kind.DIAGNOSIS):
        columns |= coded_ever(source, [name for name in conditions_shown(source) if name in HEART_SETS], patients)
    if classes := classes_shown(source):
        members = (np.flatnonzero(source.members(TREATMENT_SETS[name])) for name in classes)
        found = drugs_taken(source, [(terms, USUAL_SUPPLY_DAYS) for terms in members])
        for name, rows in zip(classes, _by_concept(found, len(classes)), strict=True):
            columns[name] = _among(rows, patients)
        columns[STANDS_FOR] = _soonest(found, patients)
    return columns


def _names_drugs(source: Source) -> bool:
    return bool((identifiable_drugs(source) & ~class_flags(source)).any())


def drugs(source: Source, patients: int, with_starts: bool = True) -> Columns:
    """A flag for each of `DRUGS`. Whoever has no prescription takes nothing, if the data name drugs for anyone.

    `drugs_unread` says who takes a drug that is not known at all, and `unread_drug` is the name or code of one.
    """
    terms = source.terms
    medication = (terms["kind"] == Kind.MEDICATION).to_numpy()
    if not _names_drugs(source):
        return {}
    members = {name: np.flatnonzero(source.members(name.replace("_", "-"))) for name in DRUGS}
    found = drugs_taken(source, [(members[name], drug.usual_days) for name, drug in DRUGS.items()])
    taken = dict(zip(DRUGS, _by_concept(found, len(DRUGS)), strict=True))
    columns, stands_for = {name: _among(rows, patients) for name, rows in taken.items()}, _soonest(found, patients)
    columns["acei_arb"] = columns["ace_inhibitor"] | columns["arb"]
    # A drug that was not refilled once the other began was replaced, if it has run out or the other has been refilled.
    columns["ras_combined"] = np.zeros(patients, dtype=bool)
    for one, other in combinations(_RAS_BLOCKERS, 2):
        both = taken[one].merge(taken[other], on="place")
        running = (both["days_left_x"] > 0) & (both["days_left_y"] > 0)
        for old, new in ("xy", "yx"):
            is_standing = both[f"days_left_{old}"] >= USUAL_SUPPLY_DAYS
            running &= (
                is_standing
                | (both[f"last_day_{new}"] - both[f"first_day_{new}"] < REFILL_DAYS)
                | (both[f"last_day_{old}"] >= both[f"first_day_{new}"])
            )
        refilled = (both["last_day_x"] >= both["first_day_y"]) & (both["last_day_y"] >= both["first_day_x"])
        columns["ras_combined"][both["place"][running | refilled]] = True
        # That turns on the days of supply that are left.
        stands_for[both["place"]] = 1
    unclassed = np.setdiff1d(np.flatnonzero(medication), np.concatenate(list(members.values())))
    starts = _starts(source, members, patients) if with_starts else {}
    return joined(columns | starts | {STANDS_FOR: stands_for}, _unread(source, terms.iloc[unclassed], patients))


def _unread(source: Source, unclassed: pd.DataFrame, patients: int) -> Columns:
    atc = unclassed["code"].where(unclassed["system"] == System.ATC, unclassed["atc"].fillna(""))
    known = [is_known_drug(name) or is_known_atc(code) for name, code in zip(unclassed["name"], atc, strict=True)]
    unknown = unclassed[~np.array(known, dtype=bool)]
    names = np.full(patients, None, dtype=object)
    found = drugs_taken(source, [(unknown["term"], USUAL_SUPPLY_DAYS)])
    words = unknown["name"].where(unknown["name"] != "", "code " + unknown["code"]).set_axis(unknown["term"])
    names[found["place"].to_numpy(int)] = words.reindex(found["term"]).to_numpy(object)
    return {"drugs_unread": pd.notna(names), "unread_drug": names, STANDS_FOR: _soonest(found, patients)}


def listed_drugs(lists: pd.Series) -> Columns:
    """The flags of `DRUGS`, from a cell for each patient such as "Ramipril 10 mg; metformin (stopped)"."""
    listed = ListedDrugs(lists)
    columns: Columns = {name: listed.takes(name.replace("_", "-")) for name in DRUGS}
    columns["acei_arb"] = columns["ace_inhibitor"] | columns["arb"]
    columns["ras_combined"] = np.sum([columns[name] for name in _RAS_BLOCKERS], axis=0) > 1
    unread = listed.unread()
    return columns | {"drugs_unread": pd.notna(unread), "unread_drug": unread}


def _starts(source: Source, members: dict[str, IntArray], patients: int) -> Columns:
    """The days since the last of these drugs was begun. In a file's first 90 days, a prescription may be a repeat."""
    names = [(start, name) for start, group in _STARTS.items() for name in group]
    source.load_concepts(members[name] for _, name in names)
    found = source.query(f"""
        SELECT concept, place, CAST(max(cutoff - day) AS INT) AS days
        FROM facts JOIN concepts USING (term) JOIN cohort USING (person)
        WHERE kind = 'medication' AND day <= cutoff GROUP BY concept, place
        HAVING min(day) > {source.first_prescribed + USUAL_SUPPLY_DAYS:.0f}""")
    columns: Columns = {}
    for (start, _), rows in zip(names, _by_concept(found, len(names)), strict=True):
        columns[f"{start}_days"] = np.minimum(columns.get(f"{start}_days", np.inf), _spread(rows, "days", patients))
    return columns


def contacts(source: Source, patients: int) -> Columns:
    """The days since each test and each visit to a kidney clinic, and whose enrolment has ended.

    A test counts with or without a result, but a dipstick is no ACR. A test is left out if the data cannot show it.
    """
    columns: Columns = {}
    kinds = source.contents.kinds
    if source.contents.measures or kinds.get(Kind.PROCEDURE):
        source.load_concepts(np.flatnonzero(source.members(claim)) for claim, _ in _TESTS.values())
        by_results = " ".join(f"WHEN measure IN {each} THEN {at}" for at, (_, each) in enumerate(_TESTS.values()))
        found = source.query(f"""
            SELECT concept, place, CAST(min(cutoff - day) AS INT) AS days,
                CAST(min(CASE WHEN NOT inpatient THEN cutoff - day END) AS INT) AS outpatient_days
            FROM (
                SELECT person, day, concept, coalesce(setting IN ('inpatient', 'emergency'), FALSE) AS inpatient
                FROM facts JOIN concepts USING (term) WHERE kind = 'procedure'
                UNION ALL
                SELECT person, day, CASE {by_results} END AS concept, inpatient FROM results WHERE source <> 'dipstick'
            ) AS tests JOIN cohort USING (person)
            WHERE concept IS NOT NULL AND day <= cutoff GROUP BY concept, place""")
        tested = dict(zip(_TESTS, _by_concept(found, len(_TESTS)), strict=True))
        columns |= {f"{name}_days": _spread(rows, "days", patients) for name, rows in tested.items()}
        columns["outpatient_egfr_days"] = _spread(tested["egfr_tested"], "outpatient_days", patients)
    visits = source.query("""
        SELECT place, CAST(min(cutoff - day) AS INT) AS days FROM facts JOIN cohort USING (person)
        WHERE setting = 'nephrology' AND day <= cutoff GROUP BY place""")
    columns["nephrology_days"] = _spread(visits, "days", patients)
    return columns | ({"left": have_left(source, patients)} if kinds.get(Kind.ENROLLMENT) else {})


def have_left(source: Source, patients: int) -> BoolArray:
    """Whether each patient's enrolment has ended."""
    ended = source.query(f"""
        SELECT place FROM facts JOIN cohort USING (person)
        WHERE kind = 'enrollment' AND day <= cutoff GROUP BY place, cutoff
        HAVING max(coalesce(end_day, cutoff))
            < least(cutoff, {day_number(source.complete_through)}) - {ENROLLMENT_GAP_DAYS}""")
    return _among(ended, patients)


def replacement_start(source: Source, from_days: FloatArray) -> Columns:
    """The days since dialysis or a transplant began, and for how long a kidney clinic and the plan had known them.

    It began with its first record from `from_days` on, which is NaN for a patient who has no kidney failure.
    """
    places = np.flatnonzero(~np.isnan(from_days))
    source.load("failures", pd.DataFrame({"place": places, "from_day": from_days[places]}).astype(np.int32))
    source.load_concepts([np.flatnonzero(source.members(*CODED["dialysed"].sets, *CODED["transplant"].sets))])
    found = source.query("""
        SELECT place, cutoff - began AS krt_days, greatest(began - coalesce(seen, began), 0) AS nephrology_before_krt,
            began - enrolled AS enrolled_before_krt
        FROM (
            SELECT place, cutoff,
                min(CASE WHEN day >= from_day AND (setting = 'dialysis' OR concept = 0) THEN day END) AS began,
                min(CASE WHEN setting = 'nephrology' THEN day END) AS seen,
                min(CASE WHEN kind = 'enrollment' THEN day END) AS enrolled
            FROM facts JOIN (SELECT * FROM cohort JOIN failures USING (place)) AS failed USING (person)
            LEFT JOIN concepts USING (term) WHERE day <= cutoff GROUP BY place, cutoff
        ) AS firsts WHERE began IS NOT NULL""")
    return {name: _spread(found, name, len(from_days)) for name in found.columns.drop("place")}


def _by_concept(found: pd.DataFrame, concepts: int) -> list[pd.DataFrame]:
    rows = found.groupby("concept").indices
    return [found.iloc[rows.get(concept, [])] for concept in range(concepts)]


def _among(rows: pd.DataFrame, patients: int) -> BoolArray:
    found = np.zeros(patients, dtype=bool)
    found[rows["place"].to_numpy(int)] = True
    return found


def _soonest(taken: pd.DataFrame, patients: int) -> np.ndarray:
    days = np.full(patients, np.inf, dtype=np.float32)
    np.fmin.at(days, taken["place"].to_numpy(int), np.ceil(taken[STANDS_FOR].to_numpy(float)).astype(np.float32))
    return days


def _spread(rows: pd.DataFrame, column: str, patients: int) -> np.ndarray:
    """A number of days for every patient, which is infinite for one who has no row."""
    days = np.full(patients, np.inf, dtype=np.float32)
    days[rows["place"].to_numpy(int)] = rows[column].fillna(np.inf)
    return days

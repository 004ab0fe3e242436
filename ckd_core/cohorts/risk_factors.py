"""Conditions, drug classes, smoking and race as numbers, from codes, lists and words."""

import re

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers
from ckd_core.cohorts.source import Source
from ckd_core.cohorts.tallies import by_concept, load_cohort, tally
from ckd_core.records.baseline import VARIABLES
from ckd_core.records.dataset import Dataset
from ckd_core.records.deprivation import with_deprivation
from ckd_core.records.events import Kind, System
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.terminology.drugs import ListedDrugs
from ckd_core.terminology.labs import CURRENT, FORMER, NEVER

HEART_SETS = {"coronary_disease": "coronary-disease", "atrial_fibrillation": "atrial-fibrillation"}
SETS_BEHIND = {
    "diabetes": "diabetes",
    "hypertension": "hypertension",
    "heart_failure": "heart-failure",
    "cardiovascular_disease": "cardiovascular-disease",
    **HEART_SETS,
}
TREATMENT_SETS = {"bp_drug": "blood-pressure-drug", "oral_diabetes_drug": "oral-diabetes-drug", "insulin": "insulin"}

_IN_A_CLASS = {
    "bp_drug": (
        *("acei_arb", "renin_inhibitor", "beta_blocker", "calcium_channel_blocker", "alpha_blocker", "thiazide"),
        *("loop_diuretic", "steroidal_mra", "potassium_sparing_diuretic", "other_antihypertensive"),
    ),
    "oral_diabetes_drug": (
        *("metformin", "sglt2_inhibitor", "sulfonylurea", "glibenclamide", "dpp4_inhibitor", "sitagliptin"),
    ),
}
_BLACK = re.compile(r"(?<!non.)(?<!non)(?<!not )black|african.american|afro|^african$|^caribbean$")
_NOT_BLACK = re.compile(r"black|white|caucasian|asian|indian|pakistani|bangladeshi|chinese|native|pacific|arab")


def black(patients: pd.DataFrame) -> dict[str, FloatArray]:
    """The column `black`, where there is a `race`. A code, "other" or an ethnicity alone leaves it unknown."""
    if "race" not in patients:
        return {}
    places, races = pd.factorize(patients["race"])
    flags = [1 if _BLACK.search(race) else 0 if _NOT_BLACK.search(race) else np.nan for race in map(str.lower, races)]
    return {"black": np.array([*flags, np.nan], dtype=float)[places]}


def smoking(source: Source, patients: int) -> dict[str, FloatArray]:
    """The column `smoking` for `cohort`, where the data speak of it: the latest code or answer, however old.

    With no record it is unknown. "Never" after a record of smoking is "former".
    """
    former = source.members("former-smoker")
    by_status = (source.members("never-smoked"), former, source.members("smoking") & ~former)
    answered = source.contents.measures.get("smoking")
    if not (answered or np.any(by_status)):
        return {}
    source.load_concepts(map(np.flatnonzero, by_status))
    records = "SELECT person, day, concept FROM facts JOIN concepts USING (term) WHERE kind = 'diagnosis'"
    if answered:
        records += " UNION ALL SELECT person, day, CAST(value AS INT) FROM results WHERE measure = 'smoking'"
    found = source.query(f"""
        SELECT place, concept, max(day) AS day FROM ({records}) AS said JOIN cohort USING (person)
        WHERE day <= cutoff GROUP BY place, concept""")
    last = by_concept(found, "day", len(by_status), patients, -np.inf)
    ever = np.isfinite(last)
    cases = [ever[CURRENT] & (last[CURRENT] == last.max(axis=0)), ever[CURRENT] | ever[FORMER], ever[NEVER]]
    return {"smoking": np.select(cases, [CURRENT, FORMER, NEVER], np.nan)}


def coded_ever(source: Source, names: list[str], patients: int) -> dict[str, FloatArray]:
    """These flags of `SETS_BEHIND`, for `cohort`."""
    found = tally(source, (np.flatnonzero(source.members(SETS_BEHIND[name])) for name in names), None)
    return dict(zip(names, np.minimum(by_concept(found, "days", len(names), patients), 1), strict=True))


def identifiable_drugs(source: Source) -> BoolArray:
    """Which terms are drugs with a name or an ATC code."""
    terms = source.terms
    named = (terms["name"] != "") | (terms["atc"].fillna("") != "") | (terms["system"] == System.ATC)
    return np.asarray((terms["kind"] == Kind.MEDICATION) & named)


def class_flags(source: Source) -> BoolArray:
    """Which terms are a long table's flags for `TREATMENT_SETS`. They do not show that no other drug is taken."""
    return np.asarray(source.terms["name"].isin([VARIABLES[name].label for name in TREATMENT_SETS]))


def classes_shown(source: Source) -> list[str]:
    """Those of `TREATMENT_SETS` that the records can rule out. A long table may have only some flags."""
    names = set(source.terms["name"][identifiable_drugs(source)])
    has_prescriptions = names - {variable.label for variable in VARIABLES.values()}
    return [name for name in TREATMENT_SETS if has_prescriptions or VARIABLES[name].label in names]


def conditions_shown(source: Source) -> list[str]:
    """Those of `SETS_BEHIND` that the records can rule out. A long table may have only some flags."""
    unrecorded = set(source.contents.unrecorded)
    if "cardiovascular_disease" in unrecorded:
        unrecorded |= {name for name, code_set in HEART_SETS.items() if not source.members(code_set).any()}
    return [name for name in SETS_BEHIND if name not in unrecorded]


def table_with_risk_factors(dataset: Dataset) -> pd.DataFrame:
    """A baseline table, with what its diagnosis codes, drug lists, race and deprivation add to its own columns."""
    table = with_deprivation(dataset.baseline(), dataset.contents)
    found = black(table)
    if dataset.contents.diagnoses:
        with Source(dataset, None) as source:
            load_cohort(source, np.arange(len(table)), np.zeros(len(table)))
            found |= coded_ever(source, list(SETS_BEHIND), len(table))
            for name, status in smoking(source, len(table)).items():
                table[name] = np.where(np.isnan(numbers(table, name)), status, numbers(table, name))
    if "drug_list" in table:
        listed = ListedDrugs(table["drug_list"])
        # A blank list may not have been filled in, and a drug that is not known could be of any class.
        otherwise = np.where(table["drug_list"].notna() & pd.isna(listed.unread()), 0, np.nan)
        found |= {name: np.where(listed.takes(code_set), 1, otherwise) for name, code_set in TREATMENT_SETS.items()}
    for name, flag in found.items():
        # A column that models learn from by default stays as it was given.
        if name not in table or VARIABLES[name].by_choice:
            table[name] = np.fmax(numbers(table, name), flag)
    return with_implied_classes(table)


def with_implied_classes(table: pd.DataFrame) -> pd.DataFrame:
    """A yes to one drug is a yes to its class. A no leaves the class as it was, since there are other drugs."""
    for name, members in _IN_A_CLASS.items():
        if (takes := np.any([numbers(table, member) == 1 for member in members], axis=0)).any():
            table[name] = np.where(takes, 1, numbers(table, name))
    return table

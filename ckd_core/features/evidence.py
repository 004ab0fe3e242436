"""The dated records behind one patient's feature."""

import numpy as np
import pandas as pd

from ckd_core.clinical.egfr import CREATININE_EQUATIONS, CYSTATIN_2012, CkdEpi
from ckd_core.clinical.units import Conversion
from ckd_core.cohorts.conditions import egfrs_by
from ckd_core.cohorts.snapshot import DRUG_FLAGS, RESULT_AGE_DAYS, SETS_BEHIND
from ckd_core.cohorts.source import Source, date_of
from ckd_core.cohorts.tallies import complete_days
from ckd_core.features.concepts import terms_of
from ckd_core.features.matrix import Feature, Scale, figure
from ckd_core.terminology.codes import describe
from ckd_core.terminology.labs import LABS, lab_of

COLUMNS = ["Date", "Record", "Value", "Setting"]
_SIGNS = {0: "", 1: ">", -1: "<"}
# As the `labs` block reads them. Every other summary of a test is of its outpatient results.
_RESULTS_READ = {"abnormal": "abnormal", "slope": "NOT inpatient AND bound = 0"}


def records_behind(source: Source, person: int, cutoff_day: int, feature: Feature, si: bool = False) -> pd.DataFrame:
    """Newest first; empty for a feature such as age, which rests on no event."""
    if equation := CREATININE_EQUATIONS.get(feature.concept):
        return _egfrs_fed(source, person, cutoff_day, equation)
    if feature.name in LABS:
        return _results(source, person, cutoff_day, feature.name, RESULT_AGE_DAYS, "last", si=si)
    if feature.concept.startswith("lab:"):
        measure, summary = feature.concept.removeprefix("lab:"), feature.name.rpartition(":")[2]
        return _results(source, person, cutoff_day, measure, feature.window_days, summary, si=si)
    if not (feature.concept or feature.name in SETS_BEHIND or feature.name in DRUG_FLAGS):
        return pd.DataFrame(columns=COLUMNS)
    if feature.window_days or feature.scale in (Scale.COUNT, Scale.CHANGE, Scale.VECTOR):
        cutoff_day = int(complete_days(source, np.array([cutoff_day]))[0])
    facts = facts_of(source, person, cutoff_day)
    ends = facts["end_day"].fillna(facts["day"])
    if feature.window_days:
        facts = facts[ends > cutoff_day - feature.window_days]
    if feature.name.startswith("cost:"):
        facts = facts[facts["term"].isin(_terms(source, feature))]
    if feature.name.startswith(("use:cost", "cost:")):
        costed = facts["kind"].isin(["encounter", "medication", "lab", "procedure"]) & (facts["cost"].fillna(0) != 0)
        facts = facts[costed & (ends[facts.index] <= cutoff_day)]
        return describe_facts(source, facts).assign(Value=[f"{cost:,.2f}" for cost in facts["cost"]])
    facts = facts[facts["term"].isin(_terms(source, feature))]
    if feature.concept.startswith("summary:"):
        facts = facts.dropna(subset="value").sort_values(["day", "value"], ascending=[False, True]).head(1)
    return describe_facts(source, facts)


def facts_of(source: Source, person: int, last_day: int) -> pd.DataFrame:
    """One patient's `facts` with each test's `unit` and `bound`, newest first."""
    table = """(
        SELECT *, date - DATE '1970-01-01' AS day, end_date - DATE '1970-01-01' AS end_day FROM events)"""
    facts = source.query(f"""
        SELECT day, CAST(end_day AS DOUBLE) AS end_day, kind, term, value, unit, setting, cost
        FROM {table if source.dated else "(SELECT *, '' AS unit FROM facts)"}
        WHERE person = {int(person)} AND day <= {int(last_day)} ORDER BY day DESC, term, value""")
    return facts.assign(bound=_bounds(source, person, facts))


def describe_facts(source: Source, facts: pd.DataFrame) -> pd.DataFrame:
    """Rows of `facts_of`, in words."""
    words = {term.term: _words(term) for term in source.terms.iloc[facts["term"].unique()].itertuples()}
    flags = set(source.terms["term"][source.terms["system"] == "CCW"])
    rows = [
        (date_of(fact.day), words[fact.term], "" if fact.term in flags else _amount(fact), fact.setting)
        for fact in facts.fillna({"unit": "", "setting": ""}).itertuples()
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _bounds(source: Source, person: int, facts: pd.DataFrame) -> list[int]:
    """An event keeps only the number of a result typed like ">60"; the day's measurement keeps the sign."""
    tests = source.terms.iloc[facts["term"][facts["kind"] == "lab"].unique()]
    if tests.empty:
        return [0] * len(facts)
    measures = {term.term: lab_of(term.system, term.code, term.name) for term in tests.itertuples()}
    found = source.query(f"SELECT * FROM results WHERE person = {int(person)} AND bound <> 0 AND source = 'measured'")
    bounds = {(row.day, row.measure, row.inpatient): row.bound for row in found.itertuples()}
    return [
        bounds.get((fact.day, measures.get(fact.term), fact.setting in ("inpatient", "emergency")), 0)
        for fact in facts.itertuples()
    ]


def _terms(source: Source, feature: Feature) -> list[int]:
    if feature.name in SETS_BEHIND or feature.name in DRUG_FLAGS:
        sets = DRUG_FLAGS.get(feature.name) or (SETS_BEHIND[feature.name],)
        return list(np.flatnonzero(source.members(*sets)))
    return list(terms_of(source, feature.concept))


def _egfrs_fed(source: Source, person: int, cutoff_day: int, equation: CkdEpi) -> pd.DataFrame:
    """As in `Kfre.fed`: those supplied and those from creatinine, else those from cystatin C."""
    columns = "SELECT person, day, measure, inpatient"
    usual = f"""(
        {columns}, results.bound, source,
            CASE WHEN source = 'creatinine' THEN computed.value ELSE results.value END AS value
        FROM results LEFT JOIN {egfrs_by(equation)} USING (person, day, measure, inpatient)) AS fed"""
    by_cystatin = (
        f"({columns}, bound, 'cystatin C' AS source, value FROM {egfrs_by(CYSTATIN_2012)} WHERE value > 0) AS fed"
    )
    found = _results(source, person, cutoff_day, "egfr", RESULT_AGE_DAYS, "last", usual)
    return found if len(found) else _results(source, person, cutoff_day, "egfr", RESULT_AGE_DAYS, "last", by_cystatin)


def _results(
    source: Source,
    person: int,
    cutoff_day: int,
    measure: str,
    days: int | None,
    summary: str,
    table: str = "results",
    si: bool = False,
) -> pd.DataFrame:
    lab = LABS[measure]
    stored = Feature(lab.name, lab.label, lab.unit)
    shown, conversion = stored.in_si_units() if si else (stored, Conversion())
    results = source.query(f"""
        SELECT * FROM {table}
        WHERE person = {int(person)} AND measure = '{lab.name}' AND {_RESULTS_READ.get(summary, "NOT inpatient")}
          AND day <= {int(cutoff_day)} {f"AND day > {int(cutoff_day) - days}" if days else ""}
        ORDER BY day DESC, inpatient""")
    rows = [
        (
            date_of(result.day),
            lab.label + ("" if result.source == "measured" else f", from {result.source.replace('pcr', 'PCR')}"),
            f"{_SIGNS[result.bound]}{figure(float(conversion.undo(result.value)))} {shown.unit}",
            "hospital" if result.inpatient else "",
        )
        for result in results.itertuples()
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _words(term: pd.Series) -> str:
    if term.kind == "encounter":
        return {"INPATIENT": "Admission", "OTHER": "Visit"}.get(term.code, f"{term.code.capitalize()} visit")
    words: str = term.name or describe(term.system, term.code)
    if term.kind in ("diagnosis", "procedure") and term.code and words != term.code:
        return f"{words} ({term.code})"
    return words


def _amount(fact: pd.Series) -> str:
    if pd.isna(fact.value):
        return ""
    if fact.kind == "lab":
        return f"{_SIGNS[fact.bound]}{fact.value:,.6g} {fact.unit}".strip()
    return figure(fact.value) + (" days' supply" if fact.kind == "medication" else "")

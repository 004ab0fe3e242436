"""The dated records behind one patient's feature."""

import pandas as pd

from ckd_core.cohorts.snapshot import RESULT_AGE_DAYS, SETS_BEHIND
from ckd_core.cohorts.source import Source, date_of
from ckd_core.features.concepts import terms_of
from ckd_core.features.feature import Feature, figure
from ckd_core.terminology.codes import describe
from ckd_core.terminology.labs import LABS

COLUMNS = ["Date", "Record", "Value", "Setting"]


def records_behind(source: Source, person: int, cutoff_day: int, feature: Feature) -> pd.DataFrame:
    """Newest first; empty for a feature such as age, which rests on no event."""
    concept, days = feature.concept, feature.window_days
    if feature.name in LABS:
        concept, days = f"lab:{feature.name}", RESULT_AGE_DAYS
    elif feature.name in SETS_BEHIND:
        concept = f"set:{SETS_BEHIND[feature.name]}"
    if not concept:
        return pd.DataFrame(columns=COLUMNS)
    window = f"person = {int(person)} AND day <= {int(cutoff_day)}"
    if days:
        window += f" AND {'day' if concept.startswith('lab:') else 'coalesce(end_day, day)'} > {int(cutoff_day) - days}"
    if concept.startswith("lab:"):
        lab = LABS[concept.removeprefix("lab:")]
        results = source.query(f"SELECT * FROM results WHERE {window} AND measure = '{lab.name}' ORDER BY day DESC")
        rows = [
            (
                date_of(result.day),
                lab.label + ("" if result.source == "measured" else f", from {result.source.replace('pcr', 'PCR')}"),
                f"{['', '>', '<'][result.bound]}{figure(result.value)} {lab.unit}",
                "hospital" if result.inpatient else "",
            )
            for result in results.itertuples()
        ]
        return pd.DataFrame(rows, columns=COLUMNS)
    source.load_concepts([terms_of(source, concept)])
    facts = source.query(f"SELECT * FROM facts JOIN concepts USING (term) WHERE {window} ORDER BY day DESC, term")
    return describe_facts(source, facts)


def describe_facts(source: Source, facts: pd.DataFrame) -> pd.DataFrame:
    """Rows of `facts`, in words."""
    rows = []
    for fact, term in zip(facts.itertuples(), source.terms.iloc[facts["term"]].itertuples(), strict=True):
        words = term.name or describe(term.system, term.code)
        if term.kind == "encounter":
            words = {"INPATIENT": "Admission", "OTHER": "Visit"}.get(term.code, f"{term.code.capitalize()} visit")
        elif term.kind in ("diagnosis", "procedure") and words != term.code and term.code:
            words = f"{words} ({term.code})"
        amount = "" if pd.isna(fact.value) else figure(fact.value) + " days' supply" * (term.kind == "medication")
        rows.append((date_of(fact.day), words, amount, fact.setting or ""))
    return pd.DataFrame(rows, columns=COLUMNS)

"""The tables that pages offer for download, in the screen's words and units. Commands keep their own columns."""

from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.care.quality import MEASURES
from ckd_core.care.values import day_text
from ckd_core.charts.theme import sentence
from ckd_core.clinical.units import UNITS, unit_in
from ckd_core.embeddings.naming import dotted_codes
from ckd_core.records.baseline import OLDEST_SHOWN_AGE, VARIABLES
from ckd_core.reports.disclosure import HIDDEN, SMALL
from ckd_core.reports.population.quality import MODELLED_ON, measure_label
from ckd_core.reports.research.map_words import STABILITY
from ckd_core.reports.spreadsheet import csv_bytes
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.reports.workbook import ABOUT, excel_bytes
from ckd_core.studies.horizons import Horizon

_SMALL_COUNTS = f"{HIDDEN} hides a count of 1 to {SMALL} people, or a figure that would reveal one."
_CODES = {
    "system": "Code system",
    "merged_codes": "Codes counted with it",
    "chapter": "ICD chapter",
    "cluster_name": "Cluster name",
}
_CLUSTERS = {
    "top_members": "Commonest codes",
    "prevalence": "Share of patients (%)",
    "low": "95% interval, from",
    "high": "95% interval, to",
    "interval": "95% interval",
    "p": "p",
    "q": "q",
}
_COHORT = {
    "male": "Sex (1 male, 0 female)",
    "smoking": "Smoking status (0 never, 1 former, 2 current)",
    "dipstick": "Dipstick protein (0 negative, 1 trace, 2 for 1+, 3 for 2+, 4 for more)",
    "index_year": "Year follow-up began",
    "followup_months": "Follow-up (months)",
    "death": "Died first",
}


@dataclass(frozen=True, eq=False)
class TableFile:
    """Rows under the headers that a user reads, and sentences that say what the figures mean and whence they come."""

    rows: pd.DataFrame
    notes: Sequence[str] = ()

    def with_note(self, note: str) -> "TableFile":
        return replace(self, notes=[note, *self.notes])

    def csv(self) -> bytes:
        """Without the byte-order mark, Excel garbles accents. The notes are a last column, so it stays one table."""
        about, notes = np.full(len(self.rows), "", dtype=object), self.notes
        if count := min(len(notes), len(about)):
            about[:count] = [*notes[: count - 1], " ".join(notes[count - 1 :])]
        rows = self.rows.copy(deep=False)
        rows[ABOUT] = about
        return BOM_UTF8 + csv_bytes(rows)

    def excel(self) -> bytes:
        return excel_bytes(self.rows, self.notes)


def table_file(rows: pd.DataFrame, headers: Mapping[str, str] | None = None, *notes: str) -> TableFile:
    """A column with no header of its own has its name as words. One whose header ends in (%) is given as fractions."""
    named = rows.rename(columns=lambda name: (headers or {}).get(name) or sentence(name.replace("_", " ")))
    for header in named.columns[named.columns.str.endswith("(%)")]:
        named[header] = _as_percent(named[header])
    return TableFile(named, notes)


def source_note(dataset: str, version: int, synthetic: bool) -> str:
    said = f"From the dataset '{dataset}', version {version}. Downloaded on {day_text(date.today())}."
    return f"{said} {SYNTHETIC}" if synthetic else said


def _as_percent(fractions: pd.Series) -> pd.Series:
    """Rounded down, so that no risk seems to reach a cutoff that it is under. The mark of a hidden count stays."""
    figures = np.floor(pd.to_numeric(fractions, errors="coerce") * 1e5 + 1e-7) / 1e3
    return figures.astype(object).mask(fractions == HIDDEN, HIDDEN) if fractions.dtype == object else figures


def quality_file(rows: pd.DataFrame, period: str) -> TableFile:
    """From `quality_table`."""
    counts = rows[["numerator", "denominator"]].apply(pd.to_numeric, errors="coerce")
    labels = {name: measure_label(each) for name, each in MEASURES.items()}
    table = rows.assign(measure=rows["measure"].map(labels))
    table.insert(table.columns.get_loc("numerator"), "share", counts["numerator"] / counts["denominator"])
    headers = {"clinic": "Practice", "period_end": "As of", "share": "Share (%)", "numerator": "Patients"}
    among = (f"{each.label}: of {each.among}." for name, each in MEASURES.items() if name in set(rows["measure"]))
    return table_file(table, headers | {"denominator": "Of"}, period, MODELLED_ON, *among)


def clusters_file(rows: pd.DataFrame, adjusted_for: str = "") -> TableFile:
    notes = [STABILITY, _SMALL_COUNTS]
    if adjusted_for:
        notes += [
            f"Hazard ratios are adjusted for {adjusted_for}. They are leads to confirm elsewhere, not causes.",
            "q is the p-value, corrected for testing every cluster. Under 0.05 counts as a link.",
        ]
    return table_file(rows, _CLUSTERS, *notes)


def codes_file(rows: pd.DataFrame) -> TableFile:
    notes = ["Open the codes as text, or a spreadsheet takes some for numbers and drops their zeros."]
    if "cluster" in rows:
        notes += ["Cluster 0 holds the codes that are in no cluster.", STABILITY]
    return table_file(rows.assign(code=dotted_codes(rows)), _CODES, *notes, _SMALL_COUNTS)


def selection_file(rows: pd.DataFrame, kind: str) -> TableFile:
    """For the patients who were selected on the patient map. `kind` is what each row is."""
    headers = {"label": kind, "inside": "Selected (%)", "outside": "The rest (%)"}
    said = f"The share of patients with each {kind.lower()}, among those selected on the patient map and the rest."
    return table_file(rows, headers, said, _SMALL_COUNTS)


def set_aside_file(rows: pd.DataFrame) -> TableFile:
    return table_file(rows, None, "The rows and values that the import did not use. Line is the line of your file.")


def cohort_file(rows: pd.DataFrame, outcome: str, model: str, horizons: Sequence[Horizon], si: bool) -> TableFile:
    """From `pseudonymised_cohort`. Results are in SI units, or else in those of North America."""
    risks = {f"risk_{each.key}": f"Risk {each.within}".strip() + " (%)" for each in horizons}
    flags = {name: each.label for name, each in VARIABLES.items() if name not in UNITS}
    units = {name: unit_in(name, si) for name in VARIABLES if name in UNITS and name in rows and name not in _COHORT}
    table = table_file(
        rows.drop(columns=list(units)),
        flags | _COHORT | risks | {"event": sentence(outcome)},
        f"Risk is of {outcome}, by {model}. For a yes or no, 1 is yes. An empty cell is unknown.",
        f"Ages over {OLDEST_SHOWN_AGE} are given as {OLDEST_SHOWN_AGE}.",
    )
    for at, (name, unit) in enumerate(units.items(), 1):
        table.rows.insert(
            at, f"{VARIABLES[name].label} ({unit})", UNITS[name][unit].undo(rows[name].to_numpy()).round(4)
        )
    return table

"""A patient's details, marks, notes and next stages, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ckd_core.care.assessment import Assessment
from ckd_core.care.values import day_text
from ckd_core.charts.patient import stage_grid
from ckd_core.explain.changes import NextStages
from ckd_core.reports.document import Chart, Section, Text
from ckd_core.reports.wording import SYNTHETIC

_NEXT_STAGES = "Next stages"


def identity(patient: pd.Series) -> str:
    """Who the patient is, in a line: id, age, sex, provider and clinic, so far as they are known."""
    known = patient.dropna()
    parts = [
        known["patient_id"] and f"Id {known['patient_id']}",
        f"{int(known['age'])} years" if "age" in known else "",
        {1: "Male", 0: "Female"}.get(known.get("male")),
        *(known.get(column) for column in ("provider", "clinic")),
    ]
    return " · ".join(filter(None, parts))


def next_stages_section(stages: NextStages, assessment: Assessment) -> Section:
    """It takes the assessment that it is shown with, so that no question has two answers."""
    found, answered = assessment.agreeing(stages), assessment.stages_answered
    if found.why_none or np.isnan(found.risks).all():
        why = found.why_none or "Too few patients like this one reached a lower stage"
        said = f"The models of '{found.source}' give no risks here. {why}. This does not mean low risk."
        return Section(_NEXT_STAGES, (Text(said),))
    how = (
        f"Each cell is the chance that the eGFR falls under that level by that time, from '{found.source}'. "
        "Each has its own model, so the cells are adjusted to agree with one another and with the risks above."
    )
    if np.isnan(found.risks).any():
        how += " A dash marks a cell with too few events to learn from."
    if found.synthetic:
        how += f" {SYNTHETIC}"
    written = {cell: each.cutoffs.percent(each.risk) for cell, each in answered.items()}
    return Section(_NEXT_STAGES, (Chart(stage_grid(found, written), how),))


def history_table(history: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """From the fields of each mark."""
    rows = [
        (day_text(each["created"].astimezone()), _action(each), what_happened(each), each["note"], each["actor"])
        for each in history
    ]
    return pd.DataFrame(rows, columns=["Date", "Action", "What happened", "Note", "By"])


def what_happened(mark: Mapping[str, Any]) -> str:
    state, due = mark["state"], None if pd.isna(mark["due"]) else day_text(mark["due"])
    if state == "given":
        return f"Given to {mark['given_to'] or 'a colleague'}, due {due}"
    if pd.isna(mark["version"]) and state in ("done", "declined"):
        return "Reviewed" if state == "done" else "Not applicable"
    words = {"seen": "Seen by the kidney clinic", "undone": "Mark undone", "snoozed": f"Snoozed until {due}"}
    return words.get(state, str(state).capitalize())


def _action(mark: Mapping[str, Any]) -> str:
    if mark["action"] or mark["state"] == "note":
        return str(mark["action"])
    return "Refer to nephrology" if mark["task"] else "Every routine action"

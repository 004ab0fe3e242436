"""The worklist in words: as a table to export, and as the page lays it out."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.care import actions
from ckd_core.care.findings import Findings
from ckd_core.care.follow_through import TASKS
from ckd_core.care.rules import RULES, ActionKind, Urgency
from ckd_core.care.values import dates_of, day_text, result_text
from ckd_core.clinical.units import UNITS, unit_in
from ckd_core.ingest.cells import counted
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.downloads import TableFile, table_file
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.tiers.policy import Cutoffs

NOT_THE_LABORATORY = "This list does not replace the laboratory's own calls about urgent results."
NO_REGION = "This site has no region yet, so there is no KFRE, and referral is not checked in full."
STALE_DAYS = 7
ALREADY_CKD = "Results already show an eGFR under 60, or CKD"
NOT_SEEN = "Not enrolled, or not seen for two years"
_WHY_NO_RISK = {"Dialysis or transplant": "on_krt", "Unstable results": "unstable", "Under 18": "child"}
_WHY_NO_RISK_OF_FAILURE = {
    "No CKD on record": "unless any_sign_of_ckd",
    "No eGFR for 2 years": "egfr_days >= 730",
    "Needs an ACR": "egfr < 60 and unless acr_days < 730",
    "Needs an eGFR": "missing egfr",
}
_IN_BRIEF = {ALREADY_CKD: "Already has CKD", NOT_SEEN: "Left, or not seen lately"}
_LONGEST_REASON = 24
_ACR_UNITS = {si: unit_in("acr_mg_g", si) for si in (True, False)}
_FILE_HEADERS = {
    "patient_id": "Id",
    "name": "Name",
    "urgency": "When",
    "age": "Age",
    "next_action": "Next action",
    "egfr": "eGFR",
    "egfr_date": "eGFR date",
    **{unit: f"ACR ({unit})" for unit in _ACR_UNITS.values()},
    "risk": "Risk (%)",
    "tier": "Tier",
    "risk_low": "Risk range, from (%)",
    "risk_high": "Risk range, to (%)",
    "not_scored_reason": "Why the risk is not estimated",
    "mark": "Mark",
    "notes": "Notes",
    "actions": "All actions",
    "provider": "Provider",
    "clinic": "Clinic",
    "g": "eGFR stage",
    "a": "ACR stage",
    "stage_confirmed": "Stage confirmed",
    "egfr_slope": "eGFR change a year",
    "acr_source": "ACR source",
    "policy": "Cutoffs used",
    "as_of": "As of",
}
FILE_COLUMNS = (*_FILE_HEADERS, "task", "tier_misleads", "egfr_bound", "acr_mg_g", "acr_bound", "in_si_units")
"""What `worklist_file` needs of each patient."""
_FILE_NOTES = (
    "An empty risk does not mean low risk. Where a result is missing, a range is given.",
    "When: Today, Soon (within two weeks) or Routine.",
    "The lowest tier is not named while anything is urgent, or the risk of another outcome may be raised.",
    "eGFR is in mL/min/1.73 m². eGFR and ACR are the newest results on record.",
    f"Actions are suggestions from guidelines. {NOT_THE_LABORATORY}",
)


def why_no_risk(patients: Findings, by_model: np.ndarray, outcome: str = KIDNEY_FAILURE) -> np.ndarray:
    """For patients who have none: what a clinician would say, else the model's own reason."""
    said = _WHY_NO_RISK | (_WHY_NO_RISK_OF_FAILURE if outcome == KIDNEY_FAILURE else {})
    first = np.select([patients.holds(each) for each in said.values()], range(len(said)), -1)
    reasons = np.where(first < 0, by_model, np.array(list(said), dtype=object)[first])
    return np.where(patients.holds("unusable"), patients.facts.get("unusable_reason", ""), reasons)


def plain_reason(reason: str) -> str:
    """A study's rule, as it is put to a clinician."""
    return reason.replace("Outside the study, which needs: ", "The model is only for patients with: ")


def range_text(low: float, high: float, cutoffs: Cutoffs) -> str:
    least, most = cutoffs.percent(low), cutoffs.percent(high)
    return f"about {most}" if least == most else f"{least} to {most}"


def listed_patients(
    patients: Findings,
    opened: BoolArray,
    risk: FloatArray,
    model_reasons: np.ndarray,
    kind: str | None,
    outcome: str = KIDNEY_FAILURE,
    passed_over: BoolArray | None = None,
) -> pd.DataFrame:
    """Their state, with the columns of `ckd worklist` that need no model, `egfr_text` and `others`, a count of actions.

    With a `kind`, the next action is the first of that kind or topic, unless another is urgent, and more so.
    One that is `passed_over` is neither next nor counted, unless they all are. `task` is that of the next action.
    """
    waiting = opened if passed_over is None else opened & ~passed_over
    waiting = np.where(waiting.any(axis=1, keepdims=True), waiting, opened)
    first = actions.next_rules(waiting)
    urgency = actions.URGENCIES[first]
    if kind:
        own = actions.next_rules(waiting & [kind in (rule.kind, rule.topic) for rule in RULES])
        first = np.where((own >= 0) & ((actions.URGENCIES[own] == urgency) | (urgency < Urgency.SOON)), own, first)
    following, every, kinds = (np.full(len(patients), "", dtype=object) for _ in range(3))
    for rule, rows, texts in actions.worded(patients, opened):
        is_next = first[rows] == RULES.index(rule)
        following[rows[is_next]] = texts[is_next]
        _append(every, rows, texts.to_numpy(), "; ")
    for each in ActionKind:
        _append(kinds, np.flatnonzero(actions.of_kind(opened, each)), each.value, ";")
    facts = patients.facts
    table = facts.assign(
        urgency=np.array([each.word for each in Urgency], dtype=object)[urgency],
        next_action=following,
        actions=every,
        task=np.array([*TASKS, ""], dtype=object)[first],
        others=np.maximum(waiting.sum(axis=1) - 1, 0),
        kinds=kinds,
        egfr=np.floor(facts["egfr"].round(6) * 10 + 1e-6) / 10,
        egfr_text=result_text("egfr", patients),
        egfr_bound=_signs(facts["egfr_typed"]),
        in_si_units=patients.in_si_units,
        egfr_date=_dates(dates_of("egfr", patients)),
        stage_confirmed=patients.holds("ckd_confirmed") & facts["g"].notna(),
        not_scored_reason=pd.Series(why_no_risk(patients, model_reasons, outcome), facts.index).where(np.isnan(risk)),
        as_of=_dates(facts["index_date"]),
    )
    if "acr_typed" in table:
        table["acr_bound"] = _signs(table["acr_typed"])
    if "acr_typed" in table and table["acr_typed"].notna().any():
        # `acr_mg_g` holds the limit of a result such as "<3", which must not pass for a measurement.
        table["acr_source"] = ("reported as " + result_text("acr", patients)).where(
            table["acr_typed"].notna(), table["acr_source"]
        )
    for name, decimals in (("egfr_slope", 1), ("acr_mg_g", 2)):
        if name in table:
            table[name] = table[name].round(decimals)
    return table


def _signs(typed: pd.Series) -> pd.Series:
    """The < or > of each result that was reported as a limit."""
    signs = {each: each and each.lstrip()[0] for each in typed.dropna().unique()}
    return typed.astype(object).map(signs.get)


def _append(lists: np.ndarray, rows: IntArray, texts: np.ndarray | str, joined_by: str) -> None:
    begun = rows[lists[rows] != ""]
    lists[begun] += joined_by
    lists[rows] += texts


def _dates(times: pd.Series) -> np.ndarray:
    """As `date`s, of which there is one for each distinct day."""
    places, distinct = pd.factorize(times, use_na_sentinel=False)
    return np.asarray(distinct.date[places])


def worklist_table(patients: pd.DataFrame) -> pd.DataFrame:
    """From `describe_rows`. A column that is empty for them all is left out."""
    tiers = patients["tier"].mask(patients["tier_misleads"], "").fillna("")
    texts = patients.reindex(columns=["name", "age"])
    table = pd.DataFrame(
        {
            "When": patients["urgency"].replace(Urgency.NONE.word, "").str.capitalize(),
            "Id": patients["patient_id"],
            "Name": texts["name"].astype(object).map(lambda name: name if isinstance(name, str) else ""),
            "Age": texts["age"].map(lambda age: "" if pd.isna(age) else str(int(age))),
            "Next action": patients["next_action"]
            + patients["others"].map(lambda count: f"  (+{count})" if count else ""),
            "eGFR": patients["egfr_text"],
            "Risk": (patients["risk_text"] + " " + tiers)
            .str.strip()
            .where(patients["risk_text"] != "", patients["not_scored_reason"].map(_in_brief)),
            "Mark": patients["mark"],
        }
    )
    return table.loc[:, (table != "").any() | table.columns.isin(["When", "Next action"])]


def _in_brief(reason: object) -> str:
    """Short enough for the Risk column. The patient's page and the downloads give it in full."""
    said = _IN_BRIEF.get(reason, reason) if isinstance(reason, str) else ""
    return said if len(said) <= _LONGEST_REASON else "Not estimated"


def worklist_file(patients: pd.DataFrame, about_risk: Sequence[str]) -> TableFile:
    """From their `FILE_COLUMNS`. Each ACR is in the unit that the patient's page gives it in."""
    table, urgency = patients.copy(deep=False), patients["urgency"]
    table["tier"] = patients["tier"].mask(patients["tier_misleads"])
    table["urgency"] = urgency.map({each.word: each.word.capitalize() for each in Urgency if each is not Urgency.NONE})
    table["stage_confirmed"] = patients["stage_confirmed"].map({True: "Yes", False: "No"}).where(patients["g"].notna())
    table["egfr"] = _with_signs(patients["egfr"], patients["egfr_bound"])
    if "age" in patients:
        table["age"] = np.floor(patients["age"].astype(float)).astype("Int64")
    for si, unit in _ACR_UNITS.items():
        if "acr_mg_g" in patients and (own := patients["in_si_units"] == si).any():
            acr = pd.Series(UNITS["acr_mg_g"][unit].undo(patients["acr_mg_g"].to_numpy(float)).round(2), table.index)
            table[unit] = _with_signs(acr, patients.get("acr_bound")).where(own)
    return table_file(table.filter(_FILE_HEADERS), _FILE_HEADERS, *about_risk, *_FILE_NOTES)


def _with_signs(values: pd.Series, signs: pd.Series | None) -> pd.Series:
    """Numbers, but for text such as "<3", which must not pass for a measurement."""
    if signs is None or not (limits := signs.notna() & values.notna()).any():
        return values
    return values.astype(object).mask(limits, signs[limits] + values[limits].map("{:g}".format))


def data_age(newest: date | None, imported: date, is_history: bool) -> tuple[str, bool]:
    """How old the data are, and whether that is too old to go by. `newest` is None unless patients share a calendar."""
    if is_history:
        return "Past patients, as they were when follow-up began. Those who died are left out.", False
    days = (date.today() - (newest or imported)).days
    ago = "today" if days <= 0 else f"{counted(days, 'day')} ago"
    return f"{'Records run to' if newest else 'Loaded on'} {day_text(newest or imported)}, {ago}.", days > STALE_DAYS

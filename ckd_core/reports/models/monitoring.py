"""What the checks of an extract found, in plain words."""

import pandas as pd

from ckd_core.evaluation.drift import Checks, Shift
from ckd_core.evaluation.performance import Agreement, Matured
from ckd_core.reports.document import Note, Part, Section, Table, Text
from ckd_core.tiers.policy import percent

_MOST_NAMED = 4


def data_verdict(checks: Checks) -> str:
    subjects = list(dict.fromkeys(shift.subject for shift in checks.alarms))
    if not subjects:
        return "No new shift in inputs: results, missing values and risks look as they did before."
    more = f" and {len(subjects) - _MOST_NAMED} more" if len(subjects) > _MOST_NAMED else ""
    return f"Shifted: {', '.join(subjects[:_MOST_NAMED])}{more}. Check the extract and its units before acting on it."


def outcome_verdict(checks: Checks) -> str:
    judged = [each for each in checks.outcomes if each.verdict is not Agreement.TOO_FEW]
    if not judged:
        return "Too few outcomes are known yet to check the risks."
    verdicts = (f"{each.verdict} {each.horizon.within} (observed/expected {_ratio(each)})." for each in judged)
    return " ".join(verdicts) + (" Consider recalibrating." if checks.miscalibrated else "")


def monitoring_section(checks: Checks) -> Section:
    parts: list[Part] = [(Note if checks.alarms else Text)(data_verdict(checks))]
    for caption, found in (
        ("Recent results, against earlier ones", checks.recent_results),
        ("Against the previous extract", checks.since_previous),
        (f"Against {checks.reference}", checks.drifted),
    ):
        if found:
            parts.append(Table(shift_table(found), caption))
    parts.append((Note if checks.miscalibrated else Text)(outcome_verdict(checks)))
    if checks.outcomes:
        parts.append(Table(pd.DataFrame(map(_outcome_row, checks.outcomes))))
    return Section("Monitoring", parts)


def shift_table(found: tuple[Shift, ...]) -> pd.DataFrame:
    rows = [(each.subject, each.measure, each.before, each.now) for each in found]
    return pd.DataFrame(rows, columns=["What", "Measure", "Before", "Now"])


def _outcome_row(each: Matured) -> dict[str, str]:
    return {
        "Horizon": each.horizon.label,
        "Patients": f"{each.patients:,}" + (f", as of {each.index_date:%d %b %Y}" if each.index_date else ""),
        "Events": f"{each.events:,}",
        "Observed": percent(each.observed),
        "Expected": percent(each.expected),
        "Ratio (95% interval)": _ratio(each) + (" ({:.2f} to {:.2f})".format(*each.interval) if each.interval else ""),
        "Verdict": each.verdict,
    }


def _ratio(each: Matured) -> str:
    return f"{each.observed / each.expected:.2f}"

"""What closing the treatment gaps would prevent, by practice. With `public`, small counts are hidden."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from ckd_core.planning.prevention import Prevented, Prevention
from ckd_core.reports.clinic.treatment import evidence_line, follow_up_line, to_treat
from ckd_core.reports.disclosure import HIDDEN, LEFT_OUT, SMALL, Gate, any_small, hidden_parts
from ckd_core.reports.document import Part, Section, Table, Text
from ckd_core.reports.wording import SYNTHETIC

TITLE = "What closing the treatment gaps would prevent"
_METHOD = (
    "A patient counts if the care rules advise an ACE inhibitor or ARB, an SGLT2 inhibitor or finerenone, and they "
    "could have joined that drug's trial. Each counts once, for the drug that would help most, and is assumed to take "
    "it. The intervals show only how sure the trials were, not chance or any error in the risks."
)


def withheld(found: Prevention, gate: Gate, forecast_for: pd.Series) -> set[str | None]:
    """The practices whose patients may not be counted in a file. None stands for all of them together.

    The gate follows `found.benefits.rows`. `forecast_for` counts each practice's patients in the forecast, which the
    file also shows: those of them who are not to be treated must not be few either.
    """
    parts = found.by_practice
    treated = found.total.patients
    if treated and (any_small(forecast_for.sum() - treated) or not gate.sizes(gate.everyone)):
        return {None, *parts}
    counts = pd.Series([each.patients for each in parts.values()], list(parts), dtype=int)
    small = hidden_parts(counts) | hidden_parts(forecast_for.reindex(counts.index, fill_value=0) - counts)
    groups = {name: np.asarray(found.practices == name) for name, hide in zip(parts, small, strict=True) if not hide}
    if groups and not gate.sizes(*groups.values()):
        groups = {
            name: each for name, each in sorted(groups.items(), key=lambda pair: -pair[1].sum()) if gate.sizes(each)
        }
    return {name for name in parts if name not in groups}


def prevention_section(found: Prevention, synthetic: bool, public: bool, hidden: Collection[str | None]) -> Section:
    if None in hidden:
        return Section(TITLE, [Text(LEFT_OUT)])
    parts: list[Part] = [Text(_headline(found, public) + _uncounted(found, public))]
    if found.total.patients:
        parts.append(_without_empty(_table(found, public, hidden)))
    method = [
        _METHOD,
        f"Risks are by {found.model}{', lowered for the risk of dying first' if found.allows_for_death else ''}.",
    ]
    method.append(follow_up_line((each, found.horizon) for each in found.benefits.results))
    if found.is_history:
        method.append("These are past patients, as they were at baseline.")
    if synthetic and not public:
        method.append(SYNTHETIC)
    evidence = (Text(evidence_line(each, found.horizon)) for each in found.benefits.results)
    return Section(TITLE, [*parts, Text(" ".join(filter(None, method))), *evidence])


def is_few(cases: float) -> bool:
    """Whether a file must hide this many expected cases."""
    return cases > 0 and round(cases) <= SMALL


def prevented_text(each: Prevented, public: bool) -> str:
    """In a file, an interval that starts among the small counts shows only its upper end."""
    if public and is_few(each.low):
        return f"{_cases(each.cases)} (up to {_cases(each.high)})"
    return f"{_cases(each.cases)} ({_cases(each.low)} to {_cases(each.high)})"


def _cases(count: float) -> str:
    return f"{count:,.0f}" if count >= SMALL else "<0.1" if 0 < count < 0.05 else f"{count:.1f}"


def _headline(found: Prevention, public: bool) -> str:
    total, what = found.total, f"cases of {found.outcome} {found.horizon.within}"
    if not total.patients:
        return "Nobody who has a treatment gap has a risk and fits a trial, so there is nothing to estimate."
    treating = f"Treating {total.patients:,} patient{'' if total.patients == 1 else 's'} would prevent"
    if public and is_few(total.cases):
        return f"{treating} {SMALL} or fewer {what}."
    return (
        f"{treating} about {prevented_text(total, public)} {what}: one for every "
        f"{to_treat(total.needed_to_treat[0])} treated."
    )


def _uncounted(found: Prevention, public: bool) -> str:
    if not found.uncounted or not found.total.patients:
        return ""
    # An exact count would give the number of patients who have a gap, and so perhaps a hidden one.
    who = "others" if public else f"{found.uncounted:,} more"
    return f" That leaves out {who} who lack a treatment and may benefit too, but have no risk or fit no trial."


def _table(found: Prevention, public: bool, hidden: Collection[str | None]) -> pd.DataFrame:
    practices = found.by_practice
    # A file's order would rank the figures that it hides.
    names = list(practices) if public else sorted(practices, key=lambda name: -practices[name].cases)
    rows = [_row("All", found.total, public, False, public and is_few(found.total.cases))]
    few = _few_cases(practices, hidden) if public else set()
    return pd.DataFrame([*rows, *(_row(name, practices[name], public, name in hidden, name in few) for name in names)])


def _without_empty(rows: pd.DataFrame) -> Table:
    """A row or column in which every figure is hidden says nothing."""
    shown = rows.iloc[:, 1:] != HIDDEN
    kept = rows.loc[shown.any(axis=1), [True, *shown.any()]]
    return Table(kept, "" if kept.shape == rows.shape else "Figures that would reveal a small count are left out")


def _few_cases(practices: Mapping[str, Prevented], hidden: Collection[str | None]) -> set[str]:
    """The practices whose cases a file hides: enough of them that what is left of the total is not few either."""
    few = {name for name, each in practices.items() if name in hidden or is_few(each.cases)}
    for name in sorted(practices, key=lambda name: practices[name].cases):
        if is_few(sum(practices[each].cases for each in few)):
            few.add(name)
    return few


def _row(name: str, each: Prevented, public: bool, hide_patients: bool, hide_cases: bool) -> dict[str, str]:
    needed, fewest, most = map(to_treat, each.needed_to_treat)
    interval = f"from {fewest}" if public and is_few(each.low) else f"{fewest} to {most}"
    row = {"Practice": name, "Patients to treat": HIDDEN if hide_patients else f"{each.patients:,}"}
    if not public:
        row["Cases if untreated"] = _cases(each.expected)
    return row | {
        "Cases prevented (95% interval)": HIDDEN if hide_cases else prevented_text(each, public),
        "Number needed to treat": HIDDEN if hide_cases else f"{needed} ({interval})",
    }

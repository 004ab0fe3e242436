"""One patient on one printed page, to go with a referral."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from ckd_core.charts.trajectory import g_bands
from ckd_core.features.history import History
from ckd_core.reports.document import filled

_REASONS_SHOWN = 6
_LEFT, _RIGHT, _TOP, _BOTTOM = 22, 332, 4, 126


@dataclass(frozen=True)
class Referral:
    """Every text is plain. A part that is empty is left off the page."""

    name: str
    identity: str
    as_of: date | None
    synthetic: bool
    risks: tuple[str, ...]
    provenance: str
    stage: str
    data_notes: tuple[str, ...]
    reasons: tuple[tuple[str, float], ...]
    """Each one's text and its contribution to the risk. The six largest are shown."""
    actions: tuple[tuple[str, str, str], ...]
    """Each one's title, advice with the patient's values, and source."""
    history: History | None
    note: str


def referral_html(referral: Referral) -> str:
    """One file that makes no request. Its type shrinks to fit A4 and Letter; no advice or note is ever cut.

    Text too long to fit legibly runs on to a second page.
    """
    reasons = sorted((each for each in referral.reasons if abs(each[1]) > 0), key=lambda each: -abs(each[1]))
    return filled(
        "referral.html",
        referral=referral,
        reasons=[(text, size > 0, abs(size / reasons[0][1])) for text, size in reasons[:_REASONS_SHOWN]],
        trend=_trend(referral.history) if referral.history else None,
    )


def _trend(history: History) -> dict[str, Any] | None:
    """The eGFR results, in the drawing's coordinates."""
    results = history.results_of("egfr")
    if results.empty:
        return None
    first = min(results["date"].iloc[0], history.until - timedelta(365))
    days, top = (history.until - first).days, max(105, results["value"].max() + 8)

    def x(day: date) -> float:
        return round(_LEFT + 6 + (_RIGHT - _LEFT - 12) * float((day - first).days / days), 1)

    def y(egfr: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * float(egfr / top), 1)

    points = [(x(row.date), y(row.value), row.bound, row.inpatient) for row in results.itertuples()]
    ticks = [first + timedelta(days * third // 3) for third in range(4)]
    return {
        "left": _LEFT,
        "right": _RIGHT,
        "bands": [(name, low, y(high), y(low), shade) for name, low, high, shade in g_bands(top)],
        "points": points,
        "line": " ".join(f"{across},{down}" for across, down, bound, inpatient in points if not (bound or inpatient)),
        "ticks": [(x(day), f"{day:%b %Y}") for day in ticks],
        "aki": [x(day) for day in history.aki if day >= first],
        "any_hospital": results["inpatient"].any(),
        "any_bound": results["bound"].any(),
    }

"""Features that foretell the outcome too well to have been known beforehand."""

import numpy as np

from ckd_core.features.feature import Feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

LEAST_PATIENTS = 20
MOST_AUC = 0.98
_NEARLY_ALL, _HALF, _FEW, _HARDLY_ANY = 0.9, 0.5, 0.1, 0.02
RULE = (
    f"A feature is suspect if its value alone has an AUC of {MOST_AUC} or more, either way round; or if being "
    f"recorded, or being other than zero, or the reverse, marks out at least {_HALF:.0%} of patients with the outcome "
    f"and at most {_HARDLY_ANY:.0%} of the others, or at least {_NEARLY_ALL:.0%} and at most {_FEW:.0%}. "
    f"It takes {LEAST_PATIENTS} patients with the outcome and {LEAST_PATIENTS} without."
)


def suspected_leaks(matrix: FeatureMatrix, rows: IntArray, events: BoolArray) -> list[tuple[Feature, str]]:
    """Each feature that meets `RULE`, and why. `rows` are patients whose outcome is known, and `events` are theirs."""
    matrix = matrix.totals
    columns = matrix.values[rows].tocsc()
    found = []
    for place, feature in enumerate(matrix.features):
        entries = slice(columns.indptr[place], columns.indptr[place + 1])
        values = np.full(len(rows), 0.0 if feature.sparse else np.nan)
        values[columns.indices[entries]] = columns.data[entries]
        known = ~np.isnan(values)
        words = ("Recorded", "Not recorded") if feature.sparse else ("Other than zero", "Zero")
        if why := (
            _by_split(known, events, ("Recorded", "Not recorded"))
            or _by_split(values[known] != 0, events[known], words)
            or _by_value(values[known], events[known])
        ):
            found.append((feature, why))
    return found


def _enough(events: BoolArray) -> bool:
    return bool(min(events.sum(), (~events).sum()) >= LEAST_PATIENTS)


def _by_split(marked: BoolArray, events: BoolArray, words: tuple[str, str]) -> str:
    if not _enough(events):
        return ""
    for side, word in zip((marked, ~marked), words, strict=True):
        cases, others = side[events].mean(), side[~events].mean()
        if (cases >= _HALF and others <= _HARDLY_ANY) or (cases >= _NEARLY_ALL and others <= _FEW):
            return f"{word} for {cases:.0%} of patients with the outcome and {others:.1%} of the others"
    return ""


def _by_value(values: FloatArray, events: BoolArray) -> str:
    if not _enough(events):
        return ""
    others, cases = np.sort(values[~events]), values[events]
    below = np.searchsorted(others, cases, "left") + np.searchsorted(others, cases, "right")
    auc = 0.5 + abs(below.mean() / (2 * len(others)) - 0.5)
    return f"Its value alone separates the outcome, with an AUC of {auc:.3f}" if auc >= MOST_AUC else ""

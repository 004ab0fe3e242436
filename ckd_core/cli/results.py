"""Training runs as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from ckd_core.access.datasets import Artefact
from ckd_core.evaluation.comparison import LaterPeriod, Result
from ckd_core.evaluation.performance import Performance
from ckd_core.reports.disclosure import any_small
from ckd_core.reports.models.runs import exported_notes
from ckd_core.scoring.catalogue import RunCard

_ROUNDED = {"auc": 3, "ipa": 3, "log_loss": 4, "observed_over_expected": 2}


def run_json(run: Artefact, card: RunCard, exported: bool = False) -> dict[str, object]:
    """With `exported`, it goes beside a report whose small counts are hidden, and must not give them away."""
    comparison = card.comparison
    notes = exported_notes(card.notes, card.notes_without_counts, card.study) if exported else card.notes
    reported = comparison.results if exported else None
    return {
        "model": run.name,
        "version": run.version,
        "learner": card.chosen,
        "recommended": comparison.recommended,
        "reason": comparison.worded(exported),
        "predictors": card.predictors,
        "candidates": _by_candidate(comparison.results, reported),
        "beside_equations": _by_candidate(comparison.beside_equations, reported),
        "later_period": later_json(card.later, exported),
        "notes": notes,
        "synthetic": run.synthetic,
    }


def later_json(later: LaterPeriod | None, exported: bool = False) -> dict[str, object] | None:
    if later is None:
        return None
    candidates = _by_candidate(later.results, () if exported else None)
    return {"index_date": later.index_date, "candidates": candidates, "cautions": later.cautions}


def _by_candidate(results: Sequence[Result], reported: Sequence[Result] | None) -> dict[str, dict[str, object]]:
    """For an export, the first of `reported`, if any, is of the patients whom the report counts before all others."""
    nested: dict[str, dict[str, object]] = {}
    for result in results:
        figures = asdict(result.performance) if reported is None else _exported(result.performance, reported)
        nested.setdefault(result.candidate, {})[result.horizon.key] = figures
    return nested


def _exported(figures: Performance, reported: Sequence[Result]) -> dict[str, object]:
    """Counts of any other patients could be subtracted from the report's, and an unrounded rate gives its counts."""
    everyone, exact = reported[0].performance.n if reported else 0, asdict(figures)
    counts = np.array([0, everyone, *(each.performance.events for each in reported if each.performance.n == everyone)])
    if figures.n == everyone and not any_small(counts[:, None] - counts):
        return exact
    rounded = {name: round(exact[name], places) for name, places in _ROUNDED.items() if exact[name] is not None}
    return dict.fromkeys(exact) | ({} if any_small(figures.events, figures.n - figures.events) else rounded)

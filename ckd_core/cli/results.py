"""Training runs as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from ckd_core.access.datasets import Artefact
from ckd_core.evaluation.comparison import Result
from ckd_core.evaluation.validation import LaterPeriod
from ckd_core.reports.models.run_sections import without_numbers
from ckd_core.reports.suppression import any_small
from ckd_core.scoring.catalogue import Card


def run_json(run: Artefact, card: Card, exported: bool = False) -> dict[str, object]:
    """With `exported`, it goes beside a report whose small counts are hidden, and must not give them away."""
    comparison = card.comparison
    guarded = (*comparison.results, *comparison.beside_equations) if exported else ()
    reason, *notes = (without_numbers(text) if exported else text for text in (comparison.reason, *card.notes))
    return {
        "model": run.name,
        "version": run.version,
        "learner": card.chosen,
        "recommended": comparison.recommended,
        "reason": reason,
        "predictors": card.predictors,
        "candidates": _by_candidate(comparison.results, guarded),
        "beside_equations": _by_candidate(comparison.beside_equations, guarded),
        "later_period": later_json(card.later, exported),
        "notes": notes,
        "synthetic": run.synthetic,
    }


def later_json(later: LaterPeriod | None, exported: bool = False) -> dict[str, object] | None:
    if later is None:
        return None
    candidates = _by_candidate(later.results, later.results if exported else ())
    return {"index_date": later.index_date, "candidates": candidates, "cautions": later.cautions}


def _by_candidate(results: Sequence[Result], guarded: Sequence[Result]) -> dict[str, dict[str, object]]:
    """Among the `guarded`, a result with a small count has no figures, and a small difference hides all counts."""
    counts = np.array([_counts(each) for each in guarded]).reshape(-1, 3)
    subtractable = any_small(counts[:, None] - counts)
    nested: dict[str, dict[str, object]] = {}
    for result in results:
        figures = asdict(result.performance)
        if guarded and any_small(_counts(result)):
            figures = dict.fromkeys(figures)
        elif subtractable:
            figures |= {"n": None, "events": None}
        nested.setdefault(result.candidate, {})[result.horizon.key] = figures
    return nested


def _counts(result: Result) -> tuple[int, int, int]:
    patients, events = result.performance.n, result.performance.events
    return patients, events, patients - events

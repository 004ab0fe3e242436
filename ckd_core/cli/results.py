"""Training runs as JSON."""

from collections.abc import Sequence

from ckd_core.evaluation.comparison import Result
from ckd_core.evaluation.validation import LaterPeriod
from ckd_core.workflows.catalogue import Card
from ckd_core.workflows.datasets import Artefact


def run_json(run: Artefact, card: Card) -> dict[str, object]:
    comparison = card.comparison
    return {
        "model": run.name,
        "version": run.version,
        "learner": card.chosen,
        "recommended": comparison.recommended,
        "reason": comparison.reason,
        "predictors": card.predictors,
        "candidates": _by_candidate(comparison.results),
        "beside_equations": _by_candidate(comparison.beside_equations),
        "later_period": later_json(card.later),
        "notes": card.notes,
        "synthetic": run.synthetic,
    }


def later_json(later: LaterPeriod | None) -> dict[str, object] | None:
    if later is None:
        return None
    return {"index_date": later.index_date, "candidates": _by_candidate(later.results), "cautions": later.cautions}


def _by_candidate(results: Sequence[Result]) -> dict[str, dict[str, object]]:
    nested: dict[str, dict[str, object]] = {}
    for result in results:
        nested.setdefault(result.candidate, {})[result.horizon.key] = result.performance
    return nested

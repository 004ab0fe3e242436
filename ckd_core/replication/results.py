"""What running one of a study's variants gives, and what every layout of an experiment says about it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ckd_core.errors import Refused, TooFewEvents
from ckd_core.evaluation.classification import Tested
from ckd_core.features.matrix import Feature
from ckd_core.reports.disclosure import Disclosure
from ckd_core.reports.document import Note, Section, Text
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.statistics.metrics import auc
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Cell, Experiment

TOO_FEW_EVENTS = "too few events"
MEASURES = {"accuracy": "Accuracy", "auc": "AUC"}
NOT_RUN = "Not everything could be run. The reasons may hold small counts, so see them inside the product."

WriteUp = Callable[[Disclosure], Iterable[Section]]
"""Results that are worked out, and can be worded for the pages or for a file."""


@dataclass(frozen=True, eq=False)
class Selection:
    """One run of Boruta, which several variants may share."""

    offered: tuple[Feature, ...]
    picked: tuple[Feature, ...]


@dataclass(frozen=True, eq=False)
class CellResult:
    """`by_fold` has a column for each of `MEASURES`, and `majority`. A cell that could not be run says why instead."""

    cell: Cell
    features: int = 0
    patients: int = 0
    events: int = 0
    by_fold: pd.DataFrame | None = None
    why_not: Refused | None = None
    by_horizon: Mapping[Horizon, Tested] = field(default_factory=dict)
    """In place of `by_fold`, where one share of the patients was tested."""
    selection: Selection | None = None

    @property
    def tested(self) -> Tested | None:
        """At the longest horizon."""
        return self.by_horizon[max(self.by_horizon)] if self.by_horizon else None

    @property
    def why_not_in_brief(self) -> str:
        return TOO_FEW_EVENTS if isinstance(self.why_not, TooFewEvents) else "not run"


def cautions(results: Sequence[CellResult], exported: bool) -> list[Note]:
    """That a design is retrospective, and why the variants that could not be run could not."""
    labels: dict[str, list[str]] = {}
    for each in results:
        if each.why_not:
            labels.setdefault(str(each.why_not), []).append(each.cell.label)
    reasons = [f"{first}{f' and {len(rest)} more' if rest else ''}: {why}" for why, (first, *rest) in labels.items()]
    notes = [RETROSPECTIVE] if any(each.cell.study.retrospective for each in results) else []
    return list(map(Note, notes + ([NOT_RUN] if exported and reasons else reasons)))


def split_method(experiment: Experiment) -> Text:
    return Text(
        f"Each was tuned and calibrated by {experiment.folds}-fold cross-validation on the rest of its patients, "
        f"and tested once on {experiment.test_share:.0%} of them."
    )


def measure_folds(risk: FloatArray, follow_up: FollowUp, folds: IntArray, horizon: Horizon) -> pd.DataFrame:
    """Accuracy calls a risk of one half or more a case. `majority` is the accuracy of always giving one answer."""
    event, weights = follow_up.event_by(horizon.days), censoring_weights(follow_up, horizon.days)
    usual = np.average(event, weights=weights) > 0.5
    measured = {}
    for fold in np.unique(folds):
        own = folds == fold
        measured[fold] = {
            "accuracy": np.average((risk[own] >= 0.5) == event[own], weights=weights[own]),
            "majority": np.average(event[own] == usual, weights=weights[own]),
            "auc": auc(risk[own], follow_up[own], horizon.days),
        }
    return pd.DataFrame.from_dict(measured, orient="index")


def paired_p_value(first: FloatArray, second: FloatArray) -> float:
    """A two-sided paired t-test over folds, with Nadeau and Bengio's allowance for their shared training patients."""
    differences = (first - second)[~np.isnan(first - second)]
    folds = len(differences)
    if folds < 2:
        return math.nan
    variance = differences.var(ddof=1) * (1 / folds + 1 / (folds - 1))
    if not variance:
        return float(not differences.any())
    return float(2 * stdtr(folds - 1, -abs(differences.mean()) / math.sqrt(variance)))

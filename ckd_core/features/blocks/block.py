"""What every feature block is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.source import Source
from ckd_core.embeddings.embedding import Embedding
from ckd_core.features.matrix import Feature, FeatureMatrix
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.study import Features


@dataclass(frozen=True)
class Context:
    """The source has the cohort loaded as in `load_cohort`; no query may look past `cutoff`."""

    source: Source
    cohort: Cohort
    settings: Features
    learnt_by: Callable[[str], Path]
    """The folder that the named block's `learn` filled, when the model was trained."""

    @property
    def window(self) -> str:
        """The look-back, as it ends a label: "in the past year"."""
        days = self.settings.lookback_days
        years = round(days / 365)
        if not self.source.dated:
            return "at baseline"
        if years and abs(days - 365.25 * years) < 2:
            return "in the past year" if years == 1 else f"in the past {years} years"
        return f"in the past {days} days"

    def matrix(self, columns: dict[Feature, FloatArray]) -> FeatureMatrix:
        return FeatureMatrix.from_columns(columns, len(self.cohort))

    def recorded(self, features: Sequence[Feature], found: pd.DataFrame, column: str) -> FeatureMatrix:
        """From a feature for each concept, and rows with `place` and `concept`. One that nobody has is left out."""
        present, places = np.unique(found["concept"], return_inverse=True)
        kept = [features[number] for number in present]
        return FeatureMatrix.from_entries(kept, len(self.cohort), found["place"], places, found[column])


@dataclass(frozen=True)
class Learning:
    """For what a block learns once for a run, without outcomes. The training cohort is loaded, as in `Context`."""

    source: Source
    settings: Features
    disease_vectors: Callable[[], Embedding]


@dataclass(frozen=True)
class Block:
    name: str
    label: str
    build: Callable[[Context], FeatureMatrix]
    kinds: tuple[str, ...] = ()
    """The kinds of event that it reads."""
    learn: Callable[[Learning, Path], None] | None = None
    """Of the study's settings it is told only `gap_days`, `clusters` and `ignored_codes`, so arms share its work."""

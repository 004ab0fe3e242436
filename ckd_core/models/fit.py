"""One fitted score with its calibrator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from ckd_core.features.feature import Feature
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.models.calibrator import Calibrator
from ckd_core.models.learners.learner import Learner, Scorer
from ckd_core.statistics.arrays import FloatArray, IntArray

_ROWS_AT_ONCE = 20_000
MOST_DENSE_FEATURES = 2_000
"""A series with more parts than this is never made dense, so only a learner of sequences can read it."""
_STORED = TypeAdapter(tuple[tuple[Feature, ...], Calibrator])


def too_wide(features: Sequence[Feature]) -> bool:
    return sum(feature.period is not None for feature in features) > MOST_DENSE_FEATURES


def in_batches(matrix: FeatureMatrix, rows: IntArray, features: Sequence[Feature]) -> Iterator[FloatArray]:
    values = matrix.compact if too_wide(features) else matrix.dense
    return (values(batch, features) for batch in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1))


@dataclass(frozen=True, eq=False)
class Fit:
    features: tuple[Feature, ...]
    scorer: Scorer
    calibrator: Calibrator

    def risks(self, matrix: FeatureMatrix, rows: IntArray) -> FloatArray:
        """The given patients' risks, one column for each horizon."""
        return self.calibrator.risks(self.scores(matrix, rows))

    def scores(self, matrix: FeatureMatrix, rows: IntArray) -> FloatArray:
        return np.concatenate([self.scorer.score(values) for values in in_batches(matrix, rows, self.features)])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "fit.json").write_bytes(_STORED.dump_json((self.features, self.calibrator)))
        self.scorer.save(folder)

    @classmethod
    def load(cls, folder: Path, learner: Learner) -> "Fit":
        features, calibrator = _STORED.validate_json((folder / "fit.json").read_bytes())
        return cls(features, _Stored(folder, learner), calibrator)


@dataclass(frozen=True)
class _Stored:
    """A scorer that is read at first use: a page of kept risks need not wait for its library to load."""

    folder: Path
    learner: Learner

    def score(self, values: FloatArray) -> FloatArray:
        return self._scorer.score(values)

    def contributions(self, values: FloatArray) -> FloatArray:
        return self._scorer.contributions(values)

    def save(self, folder: Path) -> None:
        self._scorer.save(folder)

    @cached_property
    def _scorer(self) -> Scorer:
        return self.learner.load(self.folder)

"""What drives the risks across a whole cohort, from the SHAP values of a sample."""

from dataclasses import dataclass, replace

import numpy as np

from ckd_core.errors import Refused
from ckd_core.explain.contributions import Contributions, contributions_in_fold, fold_vectors, sample_rows
from ckd_core.features.feature import Feature, Scale
from ckd_core.models.calibrator import Link
from ckd_core.models.predictions import Predictions
from ckd_core.records.baseline import EXTRA_PREFIX, OLDEST_SHOWN_AGE
from ckd_core.statistics.arrays import FloatArray

SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Drivers:
    """Features, most important first, with each sampled patient's value and contribution."""

    features: tuple[Feature, ...]
    values: FloatArray
    contributions: FloatArray
    link: Link
    importance: FloatArray
    patients: int

    def anonymised(self) -> "Drivers":
        """Without the greatest ages, or the values of unrecognised columns, which could be anything."""
        values = self.values.copy()
        for place, feature in enumerate(self.features):
            if feature.name.startswith(EXTRA_PREFIX) and feature.scale is not Scale.FLAG:
                values[:, place] = np.nan
            elif feature.name == "age":
                values[:, place] = np.floor(values[:, place].clip(max=OLDEST_SHOWN_AGE))
        return replace(self, values=values)

    def in_aggregate(self) -> "Drivers":
        return replace(self, values=self.values[:0], contributions=self.contributions[:0])


def cohort_drivers(predictions: Predictions) -> Drivers:
    rows = sample_rows(predictions.scored, SAMPLE)
    if not len(rows):
        raise Refused("No patient here has a risk from this model, so there is nothing to explain.")
    folds = predictions.folds[rows]
    rows_by_fold = {int(fold): rows[folds == fold] for fold in np.unique(folds)}
    parts = [contributions_in_fold(predictions, members, fold) for fold, members in rows_by_fold.items()]
    # Each fold screens its own features; one that a fold left out contributes nothing there.
    features = list(dict.fromkeys(feature for part in parts for feature in part.features))
    places, blocks = {feature: place for place, feature in enumerate(features)}, []
    for part in parts:
        blocks.append(np.zeros((len(part.values), len(features))))
        blocks[-1][:, [places[feature] for feature in part.features]] = part.contributions
    values = predictions.matrix.totals.dense(np.concatenate(list(rows_by_fold.values())), features)
    found = fold_vectors(Contributions(tuple(features), values, np.vstack(blocks)))
    importance, link = np.abs(found.contributions).mean(axis=0), predictions.model.final.calibrator.link
    order = np.argsort(-importance, kind="stable")
    ranked = tuple(found.features[place] for place in order)
    return Drivers(ranked, found.values[:, order], found.contributions[:, order], link, importance[order], len(rows))

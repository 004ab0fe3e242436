"""A vector's coordinates mean nothing singly, so each vector is explained as one feature."""

from dataclasses import replace

import numpy as np

from ckd_core.explain.contributions import Contributions
from ckd_core.features.feature import Scale


def fold_vectors(found: Contributions) -> Contributions:
    """A vector's contribution is the sum of its coordinates', and its value is its length."""
    groups = np.array([each.group if each.scale is Scale.VECTOR else "" for each in found.features], dtype=object)
    single = np.flatnonzero(groups == "")
    features = [found.features[place] for place in single]
    values, contributions = [found.values[:, single]], [found.contributions[:, single]]
    for group in dict.fromkeys(filter(None, groups)):
        places = np.flatnonzero(groups == group)
        features.append(replace(found.features[places[0]], label=group, unit="strength"))
        values.append(np.linalg.norm(found.values[:, places], axis=1, keepdims=True))
        contributions.append(found.contributions[:, places].sum(axis=1, keepdims=True))
    return Contributions(tuple(features), np.hstack(values), np.hstack(contributions))

"""Which features trees find useful: LightGBM's gain, and Boruta's test of it against chance."""

import numpy as np
from scipy.special import bdtr, bdtrc

from ckd_core.statistics.arrays import BoolArray, FloatArray

LIGHTGBM_FIXED = {"objective": "binary", "num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}
"""One thread, since the runner trains several fits at once."""

_BOOSTING = {"learning_rate": 0.1, "num_leaves": 8, "min_data_in_leaf": 20}
_FOREST = {"boosting": "rf", "bagging_fraction": 0.632, "bagging_freq": 1, "max_depth": 5, "max_bin": 31}
_TREES, _MOST_RUNS, _LEVEL = 60, 40, 0.01


def gains(values: FloatArray, events: BoolArray, seed: int) -> FloatArray:
    """Each column's share of the gain in a boosted model. `values` may be sparse."""
    gain = _gain(values, events, {**_BOOSTING, "seed": seed}, rounds=100)
    return gain / (gain.sum() or 1)


def boruta(values: FloatArray, events: BoolArray, seed: int) -> BoolArray:
    """Which columns matter more to a random forest than the best of their shuffled copies (Kursa and Rudnicki 2010).

    A column is confirmed or rejected by a binomial test of how often it does, with Bonferroni's correction.
    One still undecided at the end is kept if it did so in most runs.
    """
    random, count = np.random.default_rng(seed), values.shape[1]
    hits, confirmed, rejected = np.zeros(count, dtype=int), np.zeros(count, dtype=bool), np.zeros(count, dtype=bool)
    for run in range(1, _MOST_RUNS + 1):
        # Every column keeps its copy, since with few copies the best of them is easy to beat by chance.
        both = np.hstack([values[:, ~rejected], random.permuted(values, axis=0)])
        settings = {**_FOREST, "feature_fraction_bynode": both.shape[1] ** -0.5, "seed": seed + run}
        real, shuffled = np.split(_gain(both, events, settings, _TREES), [-count])
        hits[~rejected] += real > shuffled.max()
        confirmed |= ~rejected & (bdtrc(hits - 1, run, 0.5) < _LEVEL / count)
        rejected |= ~confirmed & (bdtr(hits, run, 0.5) < _LEVEL / count)
        if (confirmed | rejected).all():
            break
    return np.asarray(confirmed | (~rejected & (hits > run / 2)))


def _gain(values: FloatArray, events: BoolArray, settings: dict[str, object], rounds: int) -> FloatArray:
    import lightgbm

    booster = lightgbm.train(LIGHTGBM_FIXED | settings, lightgbm.Dataset(values, events.astype(float)), rounds)
    return np.asarray(booster.feature_importance("gain"), dtype=float)

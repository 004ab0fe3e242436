"""Every learner, by the name that commands and studies use."""

from collections.abc import Collection, Iterable
from functools import partial

from ckd_core.errors import Refused
from ckd_core.models.learners import (
    additive,
    cat_boost,
    chained_logistic,
    dense_network,
    forest,
    light_gbm,
    linear,
    local,
)
from ckd_core.models.learners import boosted_trees as trees
from ckd_core.models.learners import sequence_network as sequences
from ckd_core.models.learners.learner import Learner
from ckd_core.records.baseline import KIDNEY_FAILURE

_xgboost_learner = partial(Learner, learns_sparsely=True)


def _sequence_learner(kind: str, label: str) -> Learner:
    fit, load = partial(sequences.fit, kind=kind), partial(sequences.load, kind=kind)
    return Learner(kind, label, fit, load, reads_sequences=True)


FROM_KFRE = Learner("from-kfre", "Local model from KFRE", local.fit_from_kfre, local.load, from_equation=True)
AVERAGED = Learner("averaged", "Local model", local.fit_averaged, local.load)
_LEARNERS = (
    FROM_KFRE,
    AVERAGED,
    Learner("logistic", "Logistic regression", additive.fit_logistic, additive.load),
    Learner("cox", "Cox regression", additive.fit_cox, additive.load, needs_times=True),
    _xgboost_learner("xgboost", "XGBoost", trees.fit, trees.TreeScorer.load),
    Learner("lasso", "Lasso logistic regression", linear.fit_lasso, linear.load_linear),
    Learner("ridge", "Ridge logistic regression", linear.fit_ridge, linear.load_linear),
    Learner("chained-logistic", "Imputed logistic regression", chained_logistic.fit, chained_logistic.load),
    Learner("chained-ridge", "Imputed ridge regression", chained_logistic.fit_ridge, chained_logistic.load),
    _xgboost_learner("weighted-xgboost", "Class-weighted XGBoost", trees.fit_weighted, trees.WeightedScorer.load),
    Learner("lightgbm", "LightGBM", light_gbm.fit, light_gbm.load),
    _xgboost_learner("random-forest", "Random forest", forest.fit, forest.ForestScorer.load),
    _xgboost_learner("decision-tree", "Decision tree", forest.fit_one_tree, forest.ForestScorer.load),
    Learner("catboost", "CatBoost", cat_boost.fit, cat_boost.load, available=cat_boost.available),
    Learner("dense-network", "Dense neural network", dense_network.fit, dense_network.load),
    _sequence_learner("cnn", "Convolutional network"),
    _sequence_learner("bilstm", "Bidirectional LSTM"),
)
LEARNERS = {learner.name: learner for learner in _LEARNERS}


def suited(learners: Iterable[Learner], outcome: str | None, predictors: Collection[str]) -> tuple[Learner, ...]:
    """The learners, with `AVERAGED` in place of `FROM_KFRE` unless the outcome and the predictors are KFRE's."""
    applies = outcome == KIDNEY_FAILURE and local.has_kfre_inputs(predictors)
    return tuple(dict.fromkeys(AVERAGED if each.from_equation and not applies else each for each in learners))


def learner_named(name: str) -> Learner:
    if name not in LEARNERS:
        raise Refused(f"There is no learner called '{name}'. Choose from: {', '.join(LEARNERS)}.")
    return LEARNERS[name]

"""Every learner, by the name that commands and studies use."""

from ckd_core.errors import Refused
from ckd_core.models.learners.additive import COX, LOGISTIC
from ckd_core.models.learners.boosted_trees import WEIGHTED_XGBOOST, XGBOOST
from ckd_core.models.learners.cat_boost import CATBOOST
from ckd_core.models.learners.chained_logistic import CHAINED_LOGISTIC, CHAINED_RIDGE
from ckd_core.models.learners.dense_network import DENSE_NETWORK
from ckd_core.models.learners.forest import DECISION_TREE, RANDOM_FOREST
from ckd_core.models.learners.learner import Learner
from ckd_core.models.learners.light_gbm import LIGHTGBM
from ckd_core.models.learners.linear import LASSO, RIDGE
from ckd_core.models.learners.sequence_network import BILSTM, CNN

LEARNERS = {
    learner.name: learner
    for learner in (
        LOGISTIC,
        COX,
        XGBOOST,
        LASSO,
        RIDGE,
        CHAINED_LOGISTIC,
        CHAINED_RIDGE,
        WEIGHTED_XGBOOST,
        LIGHTGBM,
        RANDOM_FOREST,
        DECISION_TREE,
        CATBOOST,
        DENSE_NETWORK,
        CNN,
        BILSTM,
    )
}
USUAL = (LOGISTIC, COX, XGBOOST)
"""Those that compete on a baseline table."""


def learner_named(name: str) -> Learner:
    if name not in LEARNERS:
        raise Refused(f"There is no learner called '{name}'. Choose from: {', '.join(LEARNERS)}.")
    return LEARNERS[name]

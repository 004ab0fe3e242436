"""Ridge-penalised logistic regression with splines, weighted for censoring."""

import numpy as np

from ckd_core.models.learners.additive import AdditiveScorer, Design, load_additive
from ckd_core.models.learners.learner import Examples, Learner

# Scaled by the events, so that the smaller fits which calibrate a fit are shrunk as much as it is.
_PENALTIES_PER_EVENT = (3.0, 0.5, 0.1, 0.03, 0.01, 0.003)


def _fit(examples: Examples) -> list[AdditiveScorer]:
    from sklearn.linear_model import LogisticRegression

    design, weights = Design(examples), examples.weights
    if not design.columns.size:
        return [design.scorer(np.empty(0))] * len(_PENALTIES_PER_EVENT)
    known = weights > 0
    columns, events = design.columns[known], examples.events[known]
    regression = LogisticRegression(solver="newton-cholesky", warm_start=True)
    scorers = []
    for penalty in _PENALTIES_PER_EVENT:
        regression.set_params(C=1 / (penalty * events.sum())).fit(columns, events, sample_weight=weights[known])
        scorers.append(design.scorer(regression.coef_[0], float(regression.intercept_[0])))
    return scorers


LOGISTIC = Learner("logistic", "Logistic regression", _fit, load_additive)

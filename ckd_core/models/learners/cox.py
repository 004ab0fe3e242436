"""Ridge-penalised cause-specific Cox regression with splines."""

import threading
import warnings

import numpy as np
import pandas as pd

from ckd_core.errors import Refused
from ckd_core.models.learners.additive import AdditiveScorer, Design, load_additive
from ckd_core.models.learners.learner import Examples, Learner

# Catching warnings changes the whole process, so fits take turns.
LIFELINES_LOCK = threading.Lock()


def _fit(examples: Examples) -> list[AdditiveScorer]:
    from lifelines import CoxPHFitter
    from sklearn.linear_model import LogisticRegression

    design, events, days = Design(examples), examples.events, examples.follow_up.days
    if not design.columns.size:
        return [design.scorer(np.empty(0))]
    # Only the order of times matters. Moving each to the last event time at or before it keeps every risk
    # set as it was, and spares lifelines a step for each distinct censoring time.
    order = np.searchsorted(np.unique(days[events]), days, side="right")
    table = pd.DataFrame(design.columns).add_prefix("x").assign(event=events, order=order, weight=examples.stands_for)
    # A prior under which the features together explain a log-hazard variance of 2.
    precision = len(examples.features) / 2
    # lifelines has no line search, and from zero its first step overshoots when events are rare.
    regression = LogisticRegression(C=1 / precision, solver="newton-cholesky")
    start = regression.fit(design.columns, events, sample_weight=examples.stands_for).coef_[0]
    # It standardises the columns and multiplies its penalty by the number of rows; both are undone here.
    spread = design.columns.std(axis=0, ddof=1)
    cox = CoxPHFitter(penalizer=precision / spread**2 / len(table))
    with LIFELINES_LOCK, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cox.fit(
            table, "order", "event", weights_col="weight", initial_point=start * spread, fit_options={"step_size": 0.5}
        )
    if any("failed to converge" in str(warning.message) for warning in caught):
        raise Refused("Cox regression did not converge. Leave out a predictor, or choose another learner.")
    return [design.scorer(cox.params_.to_numpy(), float(np.log(cox.baseline_cumulative_hazard_.iloc[-1, 0])))]


COX = Learner("cox", "Cox regression", _fit, load_additive, needs_times=True)

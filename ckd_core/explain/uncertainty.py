"""How far one patient's risk could reasonably be from the figure shown."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ckd_core.models.predictions import Predictions
from ckd_core.studies.horizons import Horizon

# KDIGO 2024, practice points 2.1.3 and 2.1.5: larger changes than these exceed the expected variability.
_REPEAT_RATIOS = {"egfr": 1.2, "acr_mg_g": 2.0}


@dataclass(frozen=True)
class RiskRange:
    low: float
    high: float
    meaning: str


def risk_range(predictions: Predictions, row: int, horizon: Horizon) -> RiskRange:
    """For a trained model, a 95% jackknife interval from its folds' fits.

    An equation publishes no covariances, so its range is how far repeating the two tests could move it.
    """
    model, rows, column = predictions.model, np.array([row]), predictions.model.horizons.index(horizon)
    link = model.final.calibrator.link
    if model.is_equation:
        fit = model.final
        values = predictions.matrix.dense(rows, fit.features)
        repeated = values * [_REPEAT_RATIOS.get(feature.name, 1.0) for feature in fit.features]
        margin = np.linalg.norm(fit.scorer.contributions(repeated) - fit.scorer.contributions(values))
        margin = margin * fit.calibrator.slope
        meaning = "if eGFR and ACR were repeated"
    else:
        estimates = link.linear(np.array([fit.risks(predictions.matrix, rows)[0, column] for fit in model.fold_fits]))
        # With so few fits the spread is itself uncertain: 1.96 standard errors would cover only 88%.
        degrees = len(estimates) - 1
        margin = stdtrit(degrees, 0.975) * np.sqrt(degrees * estimates.var())
        meaning = "95% interval"
    low, high = link.risk(
        link.linear(np.minimum(predictions.risks[rows, column], 1 - 1e-12)) + np.array([-margin, margin])
    )
    return RiskRange(float(low), float(high), meaning)

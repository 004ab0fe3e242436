"""What flagging the highest risks would catch. Censoring weights allow for the lost, and death is a non-event."""

import math
from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import FloatArray
from ckd_core.statistics.follow_up import FollowUp, weighted_outcomes


@dataclass(frozen=True)
class Rates:
    """How well one cutoff sorts patients. A rate is NaN where there is nobody to divide by.

    `sensitivity` is the share of cases who are flagged, and `specificity` the share of the others who are not. `ppv` is
    the share of the flagged who are cases, and `npv` the share of the unflagged who are not. `f1` is the harmonic mean
    of sensitivity and PPV.
    """

    sensitivity: float
    specificity: float
    ppv: float
    npv: float
    f1: float


@dataclass(frozen=True, eq=False)
class Flagging:
    """Running totals at or above each cutoff, from nobody (an infinite cutoff) to everyone."""

    cutoff: FloatArray
    patients: FloatArray
    cases: FloatArray
    others: FloatArray

    @classmethod
    def of(cls, risk: FloatArray, follow_up: FollowUp, horizon_days: float) -> "Flagging":
        event, weights = weighted_outcomes(follow_up, horizon_days)
        falling, position = np.unique(-risk, return_inverse=True)
        kinds = (np.ones(len(risk)), weights * event, weights * ~event)
        totals = (np.cumsum(np.append(0.0, np.bincount(position, each))) for each in kinds)
        return cls(np.append(np.inf, -falling), *totals)

    @property
    def precision(self) -> FloatArray:
        """The share of those flagged at each cutoff who are cases. 0 until someone with a known outcome is flagged."""
        return self.cases / np.maximum(self.cases + self.others, np.finfo(float).tiny)

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve: Σ (rise in sensitivity) × precision.

        It is summed in steps, since straight lines between the points would overstate it.
        """
        return _ratio(float(np.diff(self.cases) @ self.precision[1:]), self.cases[-1])

    def cutoff_catching(self, sensitivity: float) -> float:
        """The highest cutoff with at least this sensitivity; NaN without cases."""
        if not self.cases[-1] > 0:
            return math.nan
        # Rounding must not cost an exact 7 in 10 its place.
        return float(self.cutoff[np.searchsorted(self.cases / self.cases[-1], sensitivity - 1e-9)])

    def youden_cutoff(self) -> float:
        """The cutoff with the greatest Youden's J: sensitivity + specificity − 1. NaN without both outcomes."""
        if not (self.cases[-1] > 0 and self.others[-1] > 0):
            return math.nan
        return float(self.cutoff[1:][np.argmax((self.cases / self.cases[-1] - self.others / self.others[-1])[1:])])

    def at(self, cutoff: float) -> Rates:
        place = int(np.sum(self.cutoff >= cutoff)) - 1
        caught, alarms = self.cases[place], self.others[place]
        missed, cleared = self.cases[-1] - caught, self.others[-1] - alarms
        return Rates(
            sensitivity=_ratio(caught, caught + missed),
            specificity=_ratio(cleared, cleared + alarms),
            ppv=_ratio(caught, caught + alarms),
            npv=_ratio(cleared, cleared + missed),
            f1=_ratio(2 * caught, 2 * caught + alarms + missed),
        )

    def cutoff_of_top(self, share: float) -> float:
        """The highest cutoff that flags at least this share of patients. Equal risks stay together."""
        return float(self.cutoff[np.searchsorted(self.patients, share * self.patients[-1] - 1e-9)])

    def net_benefit(self, thresholds: FloatArray) -> FloatArray:
        """Cases found per patient at each threshold, after a penalty for the false alarms.

        Net benefit = (true positives − false positives × t / (1 − t)) / patients, at a threshold t (Vickers and Elkin
        2006). Flagging nobody gives 0.
        """
        place = np.searchsorted(-self.cutoff, -thresholds, side="right") - 1
        return np.asarray((self.cases[place] - self.others[place] * thresholds / (1 - thresholds)) / self.patients[-1])


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else math.nan

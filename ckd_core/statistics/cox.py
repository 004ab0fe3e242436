"""Cox regression with Efron's correction for ties (Efron 1977), for many models of the same patients.

The model is hazard(t) = baseline hazard(t) × exp(Σ β × x), so exp(β) is a variable's hazard ratio.

lifelines steps through the event times in Python, which takes minutes for a model of each of hundreds of clusters. Here
the patients are sorted once, and each of Newton's steps is a few sums over them all.
"""

from dataclasses import dataclass

import numpy as np

from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

_MOST_STEPS = 100
# Twice the log likelihood that a further step would gain.
_SETTLED = 1e-9


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Who was still being followed at each event time.

    A design to fit has a row for each variable, and a column for each of `patients`, in that order.
    """

    patients: IntArray
    """Those who were followed to the first event, in the order in which they left."""
    starts: IntArray
    """For each event time, the first column of the patients for whom it was the last that they reached."""
    events: IntArray
    """The columns with an event."""
    time: IntArray
    """Each event's time, as a place in `starts`."""
    tied_share: FloatArray
    """Efron's correction: 0, 1/d, 2/d, ... for d events at one time."""

    @classmethod
    def of(cls, days: FloatArray, event: BoolArray) -> "RiskSets":
        times, tied = np.unique(days[event], return_counts=True)
        last = np.searchsorted(times, days, side="right") - 1
        patients = np.argsort(last, kind="stable")[(last < 0).sum() :]
        events = np.flatnonzero(event[patients])
        time = last[patients[events]]
        tied_share = (np.arange(len(events)) - np.searchsorted(time, time)) / tied[time]
        return cls(patients, np.searchsorted(last[patients], np.arange(len(times))), events, time, tied_share)

    def fit(self, design: FloatArray, start: FloatArray | None = None) -> tuple[FloatArray, FloatArray]:
        """Each variable's log hazard ratio and its standard error; NaN if the fit does not converge.

        Newton's method maximises the partial likelihood. The errors come from the inverse of the observed information.
        """
        beta = np.zeros(len(design)) if start is None else start
        best, step = -np.inf, np.zeros(len(design))
        for _ in range(_MOST_STEPS):
            with np.errstate(all="ignore"):
                likelihood, score, information = self._derivatives(design, beta + step)
            # A rare, strong variable makes a full step overshoot. The margin allows for rounding in a long sum.
            if not (np.isfinite(information).all() and likelihood >= best - 1e-12 * abs(best)):
                step = step / 2
                continue
            try:
                covariance = np.linalg.inv(information)
            except np.linalg.LinAlgError:
                break
            beta, best, step = beta + step, likelihood, covariance @ score
            if abs(score @ step) < _SETTLED:
                variance = np.diag(covariance)
                return beta + step, np.sqrt(np.where(variance > 0, variance, np.nan))
            # No hazard ratio changes more than e² times for each standard deviation in one step.
            step = step / max(1, np.abs(step).max() / 2)
        return np.full(len(design), np.nan), np.full(len(design), np.nan)

    def _derivatives(self, design: FloatArray, beta: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """The log partial likelihood, its gradient, and the observed information."""
        log_hazard = beta @ design
        log_hazard -= log_hazard.max()
        hazard = np.exp(log_hazard)
        total = self._at_risk(hazard)
        weighted = design * hazard
        means = self._at_risk(weighted) / total
        # The cumulative baseline hazard that each patient met; less for one whose own event was among tied ones.
        met = np.repeat(np.cumsum(np.bincount(self.time, 1 / total)), np.diff(self.starts, append=len(hazard)))
        met[self.events] -= np.bincount(self.time, self.tied_share / total)[self.time]
        weighted *= met
        return (
            float(log_hazard[self.events].sum() - np.log(total).sum()),
            design[:, self.events].sum(axis=1) - means.sum(axis=1),
            weighted @ design.T - means @ means.T,
        )

    def _at_risk(self, values: FloatArray) -> FloatArray:
        """For each event, the sum over the patients at risk of it."""
        leaving = np.add.reduceat(values, self.starts, axis=-1)
        staying = np.cumsum(leaving[..., ::-1], axis=-1)[..., ::-1]
        first_tied = np.flatnonzero(self.tied_share == 0)
        tied = np.add.reduceat(values.take(self.events, axis=-1), first_tied, axis=-1)
        return np.asarray(staying.take(self.time, axis=-1) - self.tied_share * tied.take(self.time, axis=-1))

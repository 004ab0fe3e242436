"""Cutoffs worth tabulating for a cohort."""

import numpy as np

from ckd_core.tiers.summary import TierBasis

_WANTED, _ENOUGH = 8, 6
_LEAST_FLAGGED = 10
# The roundest first. In hundred-thousandths, so that each is exactly the fraction that its percentage means.
_LADDERS = (
    (*(step * 10**power for power in range(4) for step in (1, 2, 5)), 10_000, 20_000, 30_000, 50_000, 70_000),
    tuple(step * 10**power for power in range(5) for step in range(1, 10)),
    tuple(step * 10**power for power in range(4) for step in range(10, 100)),
)


def usual_cutoffs(basis: TierBasis) -> tuple[float, ...]:
    """Up to eight round, rising values that span the risks. Each flags different patients, and at least ten."""
    if basis.patients <= _LEAST_FLAGGED:
        return ()
    risk = np.sort(basis.risk)
    # Far below the mean risk, a cutoff is one that nobody would choose.
    lowest = max(risk[len(risk) // 10], risk.mean() / 10)
    found = []
    for ladder in _LADDERS:
        steps = np.array(ladder) / 100_000
        steps = steps[(steps > lowest) & (steps <= risk[-_LEAST_FLAGGED])]
        found.append(steps[np.unique(np.searchsorted(risk, steps), return_index=True)[1]])
    steps = max(found, key=lambda each: min(len(each), _ENOUGH))
    return tuple(steps[np.linspace(0, len(steps) - 1, min(len(steps), _WANTED)).round().astype(int)].tolist())

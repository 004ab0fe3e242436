"""Tier figures as tables of text."""

from collections.abc import Sequence

import pandas as pd

from ckd_core.reports.wording import decimal, share
from ckd_core.tiers.policy import exact_percent
from ckd_core.tiers.summary import Threshold, TierSummary


def tier_table(summary: TierSummary) -> pd.DataFrame:
    rows = []
    for tier in summary.tiers:
        row = {
            "Tier": tier.name,
            "Risk": tier.range,
            "Patients": f"{tier.patients:,}",
            "Mean predicted": share(tier.mean_risk),
        }
        if tier.events is not None:
            interval = f" ({share(tier.observed_low)} to {share(tier.observed_high)})" * (tier.observed_low is not None)
            row["Events"] = f"{tier.events:,}"
            row["Observed (95% interval)"] = share(tier.observed) + interval
            row["Relative to cohort"] = (
                "–"
                if tier.relative_risk is None
                else f"{decimal(tier.relative_risk, 2 if tier.relative_risk < 1 else 1)} ×"
            )
        rows.append(row)
    return pd.DataFrame(rows)


def threshold_table(thresholds: Sequence[Threshold]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Flag at": f"{exact_percent(threshold.cutoff)} or more",
            "Patients flagged": f"{threshold.flagged:,}",
            "Sensitivity": _accuracy(threshold.sensitivity),
            "Specificity": _accuracy(threshold.specificity),
            "PPV": _accuracy(threshold.ppv),
            "NPV": _accuracy(threshold.npv),
        }
        for threshold in thresholds
    )


def _accuracy(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"

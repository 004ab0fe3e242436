"""Tier figures as tables of text."""

from collections.abc import Sequence
from dataclasses import astuple

import pandas as pd

from ckd_core.reports.wording import decimal, share
from ckd_core.tiers.policy import exact_percent
from ckd_core.tiers.ppv_score import PpvTier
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
            row["Events"] = f"{tier.events:,}"
            row["Observed (95% interval)"] = _with_interval(tier.observed, tier.observed_low, tier.observed_high)
            row["Relative to cohort"] = _times(tier.relative_risk)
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


def ppv_tier_table(tiers: Sequence[PpvTier]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Tier": tier.name,
            "Share of cases at or above": tier.range,
            "Begins at a risk of": share(tier.begins_at),
            "Patients": f"{tier.patients:,}",
            "Events": f"{tier.events:,}",
            "Observed (95% interval)": _with_interval(*astuple(tier.observed)) if tier.observed else "–",
            "Relative to cohort": _times(tier.relative_risk),
        }
        for tier in tiers
    )


def _with_interval(risk: float | None, low: float | None, high: float | None) -> str:
    return share(risk) + f" ({share(low)} to {share(high)})" * (low is not None)


def _times(ratio: float | None) -> str:
    return "–" if ratio is None else f"{decimal(ratio, 2 if ratio < 1 else 1)} ×"


def _accuracy(value: float | None) -> str:
    if value is None:
        return "–"
    return ">99.9%" if 0.9995 <= value < 1 else "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"

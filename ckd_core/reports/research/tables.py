"""The research pages' tables. In those that leave the product the groups overlap, so no row follows from others."""

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.hazard_ratios import NOT_ESTIMABLE
from ckd_core.reports.disclosure import masked, small_in_any
from ckd_core.reports.wording import decimal, share
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.curves import Timeline, risk_at
from ckd_core.studies.horizons import Horizon


def without_reasons(ratios: pd.DataFrame) -> pd.DataFrame:
    """A hazard ratio's note counts missing values, or says how few the events were."""
    return ratios.drop(columns="why_not").assign(note=ratios.hazard_ratio.isna().map({True: NOT_ESTIMABLE, False: ""}))


def record_counts(table: pd.DataFrame) -> pd.DataFrame:
    """For codes or clusters, by their `records`."""
    return masked(table, small_in_any(table.records), ["records"])


def region_shares(shares: pd.DataFrame, inside: int, outside: int) -> pd.DataFrame:
    """For a table from `contrast`. Its order, by the gap between the shares, would bound those that are hidden."""
    here, there = (shares.inside * inside).round(), (shares.outside * outside).round()
    hide = small_in_any(here, inside - here, there, outside - there)
    return masked(shares, hide, shares.columns.drop("label")).sort_values("label")


def cluster_ratios(table: pd.DataFrame, patients: int, events: int) -> pd.DataFrame:
    """For clusters joined to their hazard ratios, in a cohort with so many patients and events."""
    free = table.patients - table.events
    hide = small_in_any(table.events, free, events - table.events, patients - events - free)
    return masked(record_counts(without_reasons(table)), hide, ["patients", "prevalence", "events"])


def region_profile(
    cohort: Cohort, risk: FloatArray, diagnoses: IntArray, inside: BoolArray, question: str | None, horizon: Horizon
) -> pd.DataFrame:
    """Each argument has a row for each point. With a `question`, the cohort was followed for it."""

    def profile(side: BoolArray) -> dict[str, str]:
        columns = cohort.column("age"), cohort.column("male"), risk
        age, male, scored = (pd.Series(values[side]).dropna() for values in columns)
        found = {
            "Patients": f"{side.sum():,}",
            "Median age, years": decimal(age.median() if len(age) else None, 0),
            "Men": share(male.mean() if len(male) else None),
            "Median number of diagnoses": decimal(float(np.median(diagnoses[side])), 0),
            "Mean predicted risk, of those scored": share(scored.mean() if len(scored) else None),
        }
        if question and cohort.follow_up is not None:
            seen = risk_at(Timeline.of(cohort.follow_up[side & cohort.followed]).count_all(), horizon.days)
            found[f"Observed {question} (95% interval)"] = (
                f"{share(seen.risk)} ({share(seen.low)} to {share(seen.high)})" if seen else share(None)
            )
        return found

    return (
        pd.DataFrame({"Selected": profile(inside), "The rest": profile(~inside)}).rename_axis("Measure").reset_index()
    )

"""The research pages' tables as they leave the product. Their groups overlap, so no row follows from the others."""

import pandas as pd

from ckd_core.evaluation.hazard_ratios import NOT_ESTIMABLE
from ckd_core.reports.suppression import masked, small_in_any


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

"""Performance figures as tables of text."""

from collections.abc import Mapping

import pandas as pd

from ckd_core.evaluation.comparison import Comparison, candidate_label
from ckd_core.evaluation.performance import Performance
from ckd_core.reports.wording import decimal
from ckd_core.studies.horizons import Horizon

HOW_TO_READ = (
    "AUC is how well patients are ranked: 0.5 is chance and 1 is perfect. IPA is the share of prediction "
    "error removed, and log loss the error itself. Observed / expected near 1 means that risks are the right size."
)


def performance_table(heading: str, rows: Mapping[str, Performance]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            heading: name,
            "Patients": f"{figures.n:,}",
            "Events": f"{figures.events:,}",
            "AUC": decimal(figures.auc, 3),
            "IPA": decimal(figures.ipa, 3),
            "Log loss": decimal(figures.log_loss, 4),
            "Observed / expected": decimal(figures.observed_over_expected, 2),
        }
        for name, figures in rows.items()
    )


def comparison_tables(comparison: Comparison, horizon: Horizon) -> list[pd.DataFrame]:
    """One table, or two where the equations can score only some of the patients."""
    everyone, beside = (
        {
            candidate_label(each.candidate)
            + " (recommended)" * (each.candidate == comparison.recommended): each.performance
            for each in results
            if each.horizon == horizon
        }
        for results in (comparison.results, comparison.beside_equations)
    )
    if everyone.items() <= beside.items() or len(beside) <= len(everyone):
        return [performance_table("Model", max(everyone, beside, key=len))]
    return [performance_table("On those KFRE can score", beside), performance_table("On everyone", everyone)]

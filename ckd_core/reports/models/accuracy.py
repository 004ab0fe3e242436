"""For whom a model is right and wrong, as tables of text."""

from collections.abc import Sequence

import pandas as pd

from ckd_core.evaluation.errors import ErrorBreakdown
from ckd_core.evaluation.subgroups import SubgroupResult
from ckd_core.reports.wording import share


def subgroup_table(results: Sequence[SubgroupResult]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Subgroup": each.name,
            "Patients": f"{each.n:,}",
            "Events": f"{each.events:,}",
            "AUC (95% interval)": each.auc.text(3) if each.auc else each.why_not,
            "Observed / expected (95% interval)": (
                each.observed_over_expected.text(2) if each.observed_over_expected else each.why_not
            ),
        }
        for each in results
    )


def outcome_table(errors: ErrorBreakdown) -> pd.DataFrame:
    """The two-by-two table, with a third column if anyone was lost."""
    table = pd.DataFrame(
        {
            "Patients": ["Flagged", "Not flagged"],
            "Had the outcome": [f"{errors.true_positives:,}", f"{errors.false_negatives:,}"],
            "Did not": [f"{errors.false_positives:,}", f"{errors.true_negatives:,}"],
        }
    )
    if errors.lost_flagged or errors.lost_not_flagged:
        table["Lost earlier"] = [f"{errors.lost_flagged:,}", f"{errors.lost_not_flagged:,}"]
    return table


def error_table(errors: ErrorBreakdown) -> pd.DataFrame:
    kinds = {"False positives": errors.false_positive_groups, "False negatives": errors.false_negative_groups}
    return pd.DataFrame(
        {"Error": kind, "Group": group.label, "Patients": f"{group.patients:,}", "Share": share(group.share)}
        for kind, groups in kinds.items()
        for group in groups
    )

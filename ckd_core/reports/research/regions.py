"""A region of the patient map, beside the rest."""

import numpy as np
import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.reports.wording import decimal, share
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.curves import Timeline, risk_at
from ckd_core.studies.horizons import Horizon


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

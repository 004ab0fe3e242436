"""Who a cutoff gets wrong, in clinical groups (after Figure 5 of Hao 2017)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ckd_core.clinical.results import numbers, possible_range
from ckd_core.clinical.staging import kdigo_categories
from ckd_core.evaluation.subgroups import OLDER_YEARS
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.statistics.follow_up import FollowUp, Status
from ckd_core.studies.horizons import Horizon

_OBESE_BMI, _LOW_EGFR = 30, 60


@dataclass(frozen=True)
class ErrorGroup:
    label: str
    patients: int
    share: float
    members: BoolArray = field(compare=False, repr=False)


@dataclass(frozen=True)
class ErrorBreakdown:
    """Plain counts, which with the lost add up to the cohort. A patient is in the first group that fits."""

    cutoff: float
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    lost_flagged: int
    lost_not_flagged: int
    false_positives_who_died: int
    false_positive_groups: tuple[ErrorGroup, ...]
    false_negative_groups: tuple[ErrorGroup, ...]


def error_breakdown(
    patients: pd.DataFrame, risk: FloatArray, follow_up: FollowUp, horizon: Horizon, cutoff: float
) -> ErrorBreakdown:
    """A patient lost before the horizon is neither right nor wrong. One who died first did not have the outcome."""
    flagged, event, lost = risk >= cutoff, follow_up.event_by(horizon.days), follow_up.lost_before(horizon.days)
    false_positive, false_negative = flagged & ~event & ~lost, ~flagged & event
    died = (follow_up.status == Status.DEATH) & (follow_up.days <= horizon.days)
    alarm_rules, miss_rules = _rules(patients)
    return ErrorBreakdown(
        cutoff=cutoff,
        true_positives=int((flagged & event).sum()),
        false_positives=int(false_positive.sum()),
        false_negatives=int(false_negative.sum()),
        true_negatives=int((~flagged & ~event & ~lost).sum()),
        lost_flagged=int((flagged & lost).sum()),
        lost_not_flagged=int((~flagged & lost).sum()),
        false_positives_who_died=int((false_positive & died).sum()),
        false_positive_groups=_groups(false_positive, alarm_rules),
        false_negative_groups=_groups(false_negative, miss_rules),
    )


def _rules(patients: pd.DataFrame) -> tuple[dict[str, BoolArray], dict[str, BoolArray]]:
    """The groups for false positives and for false negatives. A label names only what the data record."""

    def reaching(limit: float, *columns: str) -> BoolArray | None:
        values = np.array([numbers(patients, column) for column in columns])
        return None if np.isnan(values).all() else np.asarray((values >= limit).any(axis=0))

    kidney = reaching(1, "ckd_stage")
    if reaching(0, "egfr", "acr_mg_g") is not None:
        low_egfr = possible_range(patients, "egfr", "egfr_typed")[1] < _LOW_EGFR
        albuminuria = kdigo_categories(patients)["a"].isin(["A2", "A3"]).to_numpy()
        kidney = low_egfr | albuminuria | (numbers(patients, "ckd_stage") >= 1)
    usual = {"diabetes": reaching(1, "diabetes"), "hypertension": reaching(1, "hypertension")}
    signs = {"signs of kidney disease": kidney}
    others = {
        "heart disease": reaching(1, "heart_failure", "cardiovascular_disease"),
        "obesity": reaching(_OBESE_BMI, "bmi"),
    }
    drugs = {"drugs for diabetes or blood pressure": reaching(1, "acei_arb", "sglt2_inhibitor", "metformin")}
    older = _any_of({f"aged {OLDER_YEARS} or more": reaching(OLDER_YEARS, "age")})
    younger = {f"aged under {OLDER_YEARS}": numbers(patients, "age") < OLDER_YEARS} if older else {}
    lacking = {f"no {label} on record": ~rows for label, rows in (_any_of(usual) | _any_of(signs)).items()}
    return older | _any_of(usual) | _any_of(signs | others) | _any_of(drugs), younger | lacking


def _any_of(findings: Mapping[str, BoolArray | None]) -> dict[str, BoolArray]:
    """One rule, or none if the data record none of the findings."""
    recorded = {name: rows for name, rows in findings.items() if rows is not None}
    if not recorded:
        return {}
    *first, last = recorded
    return {f"{', '.join(first)} or {last}" if first else last: np.any(list(recorded.values()), axis=0)}


def _groups(errors: BoolArray, rules: Mapping[str, BoolArray]) -> tuple[ErrorGroup, ...]:
    total = int(errors.sum())
    if not total or not rules:
        return ()
    first_fit = np.select(list(rules.values()), list(range(len(rules))), len(rules))
    first, *later = rules
    labels = [first[0].upper() + first[1:], *(f"Of the rest: {label}" for label in later), "All others"]
    groups = {label: errors & (first_fit == place) for place, label in enumerate(labels)}
    return tuple(ErrorGroup(label, int(rows.sum()), int(rows.sum()) / total, rows) for label, rows in groups.items())

"""What the guideline rules find in each of today's patients, worked out once for the whole population."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.care import flags
from ckd_core.care.findings import RULES
from ckd_core.care.plan import gaps
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.clinical.results import numbers
from ckd_core.clinical.staging import kdigo_categories
from ckd_core.models.model import KFRE_HORIZONS, Predictions
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.scoring.catalogue import ModelRef, equations_for
from ckd_core.scoring.cohorts import CohortSpec
from ckd_core.scoring.populations import ScoredPatients
from ckd_core.scoring.sources import PatientSource
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import BoolArray, IntArray
from ckd_core.workspace.cache import stored
from ckd_core.workspace.cohorts import as_frame, as_table, read_table, write_table

_STAGED_AND_RISKS = ("g", "a", *(f"kidney_failure_{horizon.key}" for horizon in KFRE_HORIZONS))
_FLAGS = (flags.rapid_decline, flags.undiagnosed, flags.needs_screening)


@dataclass(frozen=True)
class CareFindings:
    scoring: Scoring
    equation: str | None
    """The site's four-variable KFRE, which is shown beside any other model."""

    @property
    def source(self) -> PatientSource:
        return self.scoring.source

    @property
    def table(self) -> pa.Table:
        return _findings(self)

    def holds(self, finding: str) -> BoolArray:
        """`died`, `under_nephrology`, `meets_criterion`, `may_be_referred`, or a flag that the data can raise."""
        return np.asarray(self.table[finding])

    def can_raise(self, flag: flags.Flag) -> bool:
        return flag.__name__ in self.table.column_names

    def in_stages(self, stages: tuple[str, ...]) -> BoolArray:
        return np.asarray(pc.is_in(self.table["g"].cast(pa.string()), pa.array(stages)))

    def gaps(self, rows: IntArray | None = None, rules: tuple[str, ...] = tuple(RULES)) -> pd.DataFrame:
        """Whether each rule's action is open."""
        return as_frame(self.table, rows, (f"gap:{rule}" for rule in rules)).set_axis(list(rules), axis=1)

    def joined(self, patients: pd.DataFrame) -> pd.DataFrame:
        """Rows of the cohort, with all else that the rules read of them, and `g` and `a`."""
        found = as_frame(self.table, patients.index.to_numpy(), _STAGED_AND_RISKS)
        return _with_facts(self.scoring, patients).join(found)


def findings(view: View) -> CareFindings:
    return CareFindings(view.scoring, equation_beside(view))


def equation_beside(view: View) -> str | None:
    return next((equation.name for equation in equations_for(view.actor, view.dataset)), None)


def with_risks(
    patients: pd.DataFrame, scores: Predictions | ScoredPatients, model: ModelRef, equation: str | None
) -> pd.DataFrame:
    """Add the risks that referral thresholds apply to: the model's where it gives them, else KFRE's."""
    risks = {}
    for horizon in KFRE_HORIZONS:
        by_equation = EQUATIONS[equation].risk(patients, horizon.months) if equation else None
        risk = pd.Series(by_equation, patients.index, float)
        if model.outcome == KIDNEY_FAILURE and horizon in model.horizons:
            risk = pd.Series(scores.risk(horizon), patients.index).fillna(risk)
        risks[f"kidney_failure_{horizon.key}"] = risk
    return patients.assign(**risks)


def _with_facts(scoring: Scoring, patients: pd.DataFrame) -> pd.DataFrame:
    facts = as_frame(_facts(scoring.todays_cohort.rules), patients.index.to_numpy())
    return patients.drop(columns=facts.columns, errors="ignore").join(facts)


@stored(write_table, read_table)
def _facts(cohort: CohortSpec) -> pa.Table:
    return as_table(cohort.source.care_facts(cohort.table.cohort()))


@stored(write_table, read_table)
def _findings(spec: CareFindings) -> pa.Table:
    today, on = spec.scoring.today, spec.source.care_day
    cohort = today.stored.cohort()
    facts = with_risks(_with_facts(spec.scoring, cohort.patients), today, today.model, spec.equation)
    found = facts.filter(_STAGED_AND_RISKS).join(kdigo_categories(facts))
    found = found.join((gaps(facts, on) & ~cohort.died[:, None]).add_prefix("gap:"))
    return as_table(
        found.assign(
            died=cohort.died,
            under_nephrology=numbers(facts, "under_nephrology") == 1,
            meets_criterion=flags.meets_referral_criterion(facts, on),
            may_be_referred=flags.suggested(facts),
            **{flag.__name__: flag(facts, on) for flag in _FLAGS if flags.possible(flag, facts)},
        )
    )

"""Whose risk a trial's result applies to, and the cases that treating them would prevent."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ckd_core.care.actions import CRITERIA_READ
from ckd_core.care.assessment import Assessment, OutcomeRisk
from ckd_core.care.findings import Findings
from ckd_core.care.rules import RULES, ActionKind
from ckd_core.clinical.treatments import TRIAL_RESULTS, TrialResult
from ckd_core.planning.mortality import Mortality
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.studies.horizons import FIVE_YEARS, OVERALL, Horizon

GAP_RULES = tuple(dict.fromkeys(each.drug.rule for each in TRIAL_RESULTS if each.drug.rule))
"""The care rules that advise a drug for which there is a trial."""
_WORDS = (word for each in TRIAL_RESULTS for word in re.findall(r"[a-z]\w+", " ".join(each.eligible)))
ELIGIBILITY_READS = tuple(dict.fromkeys([*CRITERIA_READ, *_WORDS]))
"""Holds every column of the state that decides who would have been eligible."""
_HOLD_EVERY_TREATMENT = set.intersection(*(set(rule.held_by) for rule in RULES if rule.kind is ActionKind.TREAT))


def applicable(
    patients: Findings, outcome: str, is_open: Mapping[str, BoolArray]
) -> Iterator[tuple[TrialResult, BoolArray]]:
    """Each result for this outcome, with the patients whom it applies to. For one drug, a patient has at most one.

    `is_open` says for whom each of `GAP_RULES` is open: they are not on the drug, and nothing holds it back.
    """
    settled: dict[str, BoolArray] = {}
    for result in TRIAL_RESULTS:
        if result.outcome != outcome:
            continue
        drug = result.drug
        offered = (
            is_open[drug.rule] if drug.rule else patients.holds(*drug.when) & ~patients.holds(*_HOLD_EVERY_TREATMENT)
        )
        taken = settled.setdefault(drug.label, np.zeros(len(patients), dtype=bool))
        applies = offered & patients.holds(*result.eligible) & ~taken
        taken |= applies
        yield result, applies


@dataclass(frozen=True, eq=False)
class TreatmentEffect:
    """One drug's effect on one patient's risk. `untreated` is that risk, or the two ends of its range."""

    result: TrialResult
    risk: OutcomeRisk
    horizon: Horizon
    untreated: FloatArray

    @property
    def treated(self) -> FloatArray:
        return np.asarray(self.result.treated(self.untreated)[0])

    @property
    def interval(self) -> tuple[float, float]:
        _, low, high = self.result.treated(self.untreated)
        return float(low[0]), float(high[-1])


def effects_for(assessment: Assessment) -> list[TreatmentEffect]:
    """What each drug that this patient could start would do, alone, to the risk that their page shows.

    Where the model in service gives no risk of kidney failure, that is KFRE's.
    """
    opened = {action.rule.name for action in assessment.plan.open}
    is_open, effects = {rule: np.array([rule in opened]) for rule in GAP_RULES}, []
    for risk in assessment.risks:
        if risk.scored:
            horizon, untreated = risk.scored.horizon, [risk.scored.chosen.risk]
        elif risk.ranged:
            horizon, untreated = risk.ranged.horizon, [risk.ranged.low, risk.ranged.high]
        elif risk.outcome == KIDNEY_FAILURE and not assessment.holds("missing kfre_5y"):
            horizon, untreated = FIVE_YEARS, [assessment.facts["kfre_5y"]]
        else:
            continue
        effects += [
            TreatmentEffect(result, risk, horizon, np.array(untreated))
            for result, applies in applicable(assessment.patient, risk.outcome, is_open)
            if applies[0] and horizon != OVERALL
        ]
    return effects


@dataclass(frozen=True)
class Prevented:
    """Of `patients` to treat: the cases expected without treatment, and those prevented, with a 95% interval."""

    patients: int = 0
    expected: float = 0
    cases: float = 0
    low: float = 0
    high: float = 0

    @property
    def needed_to_treat(self) -> tuple[float, float, float]:
        """Patients to treat for each case prevented, with its interval. Infinite where nothing is prevented."""
        best, low, high = (self.patients / each if each > 0 else math.inf for each in (self.cases, self.high, self.low))
        return best, low, high


@dataclass(frozen=True, eq=False)
class Benefits:
    """The cases expected and prevented for each patient who lacks a drug that a trial supports.

    `rows` say who the patients are, and order the other arrays.
    """

    rows: IntArray
    expected: FloatArray
    prevented: FloatArray
    """In three rows: the estimate, and the lower and upper ends of its interval."""
    results: tuple[TrialResult, ...]
    """Those that anyone is counted by."""

    def among(self, chosen: BoolArray) -> Prevented:
        return self.by_group(chosen.astype(np.intp), 2)[1]

    def by_group(self, group: IntArray, groups: int) -> list[Prevented]:
        """Each group's totals. `group` numbers the patients from 0.

        The interval takes every ratio at its limit at once, which holds however the trials' errors are related.
        """
        sums = (np.bincount(group, values, groups).tolist() for values in (self.expected, *self.prevented))
        return list(map(Prevented, np.bincount(group, minlength=groups).tolist(), *sums))


def benefits(
    patients: Findings,
    applying: Sequence[tuple[TrialResult, BoolArray]],
    risks: Mapping[Horizon, FloatArray],
    mortality: Mortality | None,
) -> Benefits:
    """What treatment would prevent for each patient by the last horizon of `risks`: untreated risk − treated risk.

    A patient counts once, by the one drug that would prevent most.

    A ratio acts on the risk as the model gives it. Death competes afterwards, with and without the drug alike. `rows`
    are the labels of the patients' index.
    """
    horizon, traits = list(risks)[-1], patients.facts.filter(["age", "male", "egfr"])
    gains = [np.where(applies, risks[horizon] - each.treated(risks[horizon])[0], 0) for each, applies in applying]
    best = np.argmax([np.zeros(len(patients)), *np.nan_to_num(gains)], axis=0) - 1
    kept = best >= 0
    best, traits, untreated = best[kept], traits[kept], {each: risk[kept] for each, risk in risks.items()}
    treated = {each: np.zeros((3, len(best))) for each in risks}
    for at in np.unique(best):
        for each, risk in untreated.items():
            treated[each][:, best == at] = applying[at][0].treated(risk[best == at])
    before_death = _at_horizon(mortality, traits, horizon)
    expected = before_death(untreated)
    prevented = [expected - before_death({each: risk[row] for each, risk in treated.items()}) for row in (0, 2, 1)]
    return Benefits(
        traits.index.to_numpy(np.intp), expected, np.array(prevented), tuple(applying[at][0] for at in np.unique(best))
    )


def _at_horizon(
    mortality: Mortality | None, traits: pd.DataFrame, horizon: Horizon
) -> Callable[[Mapping[Horizon, FloatArray]], FloatArray]:
    return lambda risks: (mortality.before_death(risks, traits) if mortality else risks)[horizon]


@dataclass(frozen=True, eq=False)
class Prevention:
    """What closing a dataset's treatment gaps would prevent. `practices` has one for each of `benefits.rows`."""

    outcome: str
    horizon: Horizon
    model: str
    benefits: Benefits
    practices: "pd.Categorical | None"
    uncounted: int
    """Patients who have a gap, but no risk or no trial that they would have been eligible for."""
    allows_for_death: bool
    is_history: bool = False
    """Whether these are past patients, taken as they were at baseline."""

    @property
    def total(self) -> Prevented:
        return self.benefits.among(np.ones(len(self.benefits.rows), dtype=bool))

    @property
    def by_practice(self) -> dict[str, Prevented]:
        if self.practices is None:
            return {}
        names = self.practices.categories
        return dict(zip(names, self.benefits.by_group(self.practices.codes.astype(np.intp), len(names)), strict=True))

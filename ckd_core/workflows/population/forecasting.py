"""Work out each patient's prospects by one model, allowing for death, and store what they add up to."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from ckd_core.clinical.equations import CKD_PC
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.clinical.results import numbers
from ckd_core.errors import Refused
from ckd_core.planning.forecast import (
    ASSUMED_ERROR,
    Chances,
    Forecast,
    Level,
    Prospects,
    groups_of,
    measured_level,
)
from ckd_core.planning.mortality import LocalDeaths, Mortality, life_table, local_deaths
from ckd_core.planning.prevalence import alive_with, has_condition, lives_until
from ckd_core.reports.population import board
from ckd_core.scoring.populations import PastCohort, ScoredPatients
from ckd_core.scoring.ranges import Estimates, estimates
from ckd_core.scoring.view import Scoring
from ckd_core.statistics.arrays import BoolArray, FloatArray
from ckd_core.studies.horizons import Horizon
from ckd_core.workspace.cache import cached, stored, stored_json
from ckd_core.workspace.cohorts import read_table, write_table

_FORECAST = TypeAdapter(Forecast)


@cached
def forecast_by(scoring: Scoring, region: str | None) -> Forecast:
    return _FORECAST.validate_json(_stored(scoring, region).schema.metadata[b"forecast"])


def new_cases(scoring: Scoring, region: str | None, horizon: Horizon) -> FloatArray:
    """The chance of each of today's patients; 0 for one who is not `counted`."""
    return np.asarray(_stored(scoring, region)[horizon.key])


def counted(scoring: Scoring) -> BoolArray:
    """Those of today's patients who have a risk, or would have one but for a missing input."""
    return scoring.today.scored | estimates(scoring).lacking


@stored(write_table, read_table)
def _stored(scoring: Scoring, region: str | None) -> pa.Table:
    found = prospects(scoring, region)
    chances = {horizon.key: each.values for horizon, each in found.new.items()}
    return pa.table(chances, metadata={"forecast": _FORECAST.dump_json(found.added_up())})


def prospects(scoring: Scoring, region: str | None) -> Prospects:
    today, estimated, past = scoring.today, estimates(scoring), past_of(scoring)
    mortality = mortality_of(scoring, region)
    levels, of_estimates = _levels(scoring, past, mortality)
    new = {
        horizon: Chances.of(risk, _error(levels[horizon])).less_sure_of(
            estimated.lacking, _error(of_estimates[horizon])
        )
        for horizon, risk in _risks(today, estimated, mortality).items()
    }
    basis, cautions = board.grounds(levels)
    if mortality:
        (basis if mortality.local else cautions).append(board.allowance_for_death(mortality))
    else:
        basis.append("Risks allow for dying first, as far as the model's own data recorded deaths.")
    has_it, prevalent, why_not = _prevalence(scoring, new)
    return Prospects(
        scoring.model.outcome,
        scoring.model.label,
        groups_of(today.frame(["region", "clinic", "age"])),
        counted(scoring),
        has_it,
        new,
        prevalent,
        tuple(basis),
        tuple(cautions),
        tuple(why_not),
        estimated.lacking,
    )


def _prevalence(
    scoring: Scoring, new: dict[Horizon, Chances]
) -> tuple[BoolArray | None, dict[Horizon, Chances], list[str]]:
    if scoring.model.candidate in CKD_PC:
        return None, {}, ["No forecast of prevalence: this outcome is a fall from today's eGFR, not a lasting state."]
    day, complete = scoring.source.common_day, scoring.source.complete_day
    if day is None or complete is None:
        return None, {}, ["No forecast of prevalence: it needs dated records with deaths, on a common calendar."]
    patients, prevalent, why_not = scoring.today.frame(["person", "age"]), {}, []
    with scoring.source.open() as source:
        has_it = has_condition(source, scoring.study, day)[patients["person"].to_numpy()]
        for horizon, chances in new.items():
            try:
                past = lives_until(source, scoring.study, complete, horizon)
                prevalent[horizon] = alive_with(chances, has_it, numbers(patients, "age"), past, horizon.days)
            except Refused as refusal:
                why_not.append(f"No forecast of prevalence in {horizon.label}: {refusal}.")
    return has_it, prevalent, why_not


def _risks(population: ScoredPatients, estimated: Estimates, mortality: Mortality | None) -> dict[Horizon, FloatArray]:
    """NaN for those who are not counted."""
    risks = {each: np.fmin(population.risk(each), estimated.expected[each]) for each in population.model.horizons}
    return mortality.before_death(risks, population.frame(TRAITS)) if mortality else risks


def _levels(
    scoring: Scoring, past: PastCohort | None, mortality: Mortality | None
) -> tuple[dict[Horizon, Level | None], dict[Horizon, Level | None]]:
    """In all past patients who would have been counted, and in those of them who lacked an input."""
    if past is None:
        return dict.fromkeys(scoring.model.horizons), dict.fromkeys(scoring.model.horizons)
    estimated = estimates(scoring, past=True)
    # Where deaths are unknown the observed risk ignores them too, so like is compared with like.
    risks = _risks(past, estimated, None if past.deaths_unknown else mortality)

    def among(patients: BoolArray) -> dict[Horizon, Level | None]:
        rows = followed(past, patients)
        return {each: measured_level(risk[rows], past.follow_up[rows], each.days) for each, risk in risks.items()}

    return among(past.scored | estimated.lacking), among(estimated.lacking)


def _error(level: Level | None) -> float:
    return level.log_odds_error if level else ASSUMED_ERROR


TRAITS = ("age", "male", "egfr")


def mortality_of(scoring: Scoring, region: str | None) -> Mortality | None:
    """None for a model that allows for death itself."""
    if not (scoring.model.is_equation and scoring.model.candidate in EQUATIONS):
        return None
    region = region or EQUATIONS[scoring.model.candidate].region
    return Mortality(life_table(region), _local_deaths(scoring, region))


@stored_json
def _local_deaths(scoring: Scoring, region: str | None) -> LocalDeaths | None:
    if (past := past_of(scoring)) is None:
        return None
    rows = np.flatnonzero(followed(past, past.scored | estimates(scoring, past=True).lacking))
    return local_deaths(life_table(region), past.frame(TRAITS, rows), past.follow_up[rows], scoring.model.horizons[-1])


def past_of(scoring: Scoring) -> PastCohort | None:
    with suppress(Refused):
        return scoring.past
    return None


def followed(past: PastCohort, among: BoolArray) -> BoolArray:
    return np.asarray(among & ~np.isnan(past.follow_up.days))

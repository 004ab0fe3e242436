"""Whether a cohort has enough outcomes, and enough follow-up, to learn from."""

from collections.abc import Sequence

from ckd_core.errors import Refused, TooFewEvents
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import FIVE_YEARS, OVERALL, TWO_YEARS, Horizon

LEAST_EVENTS = 20
LEAST_EVENTS_FROM_AN_EQUATION = 10
LEAST_EVENTS_AT_EARLIER_HORIZON = 5
LEAST_EVENT_FREE = 20

_SHORTER = tuple(Horizon(months) for months in (12, 6, 3, 1))


def default_horizons(follow_up: FollowUp) -> tuple[Horizon, ...]:
    """Two and five years, or whichever the follow-up supports; if neither, the longest shorter one that it does."""
    if not follow_up.timed:
        return (OVERALL,)
    reached = [horizon for horizon in (TWO_YEARS, FIVE_YEARS) if reaches(follow_up, horizon)]
    if not reached:
        return (next((horizon for horizon in _SHORTER if reaches(follow_up, horizon)), TWO_YEARS),)
    *earlier, longest = reached
    return (*(h for h in earlier if _events(follow_up, h) >= LEAST_EVENTS_AT_EARLIER_HORIZON), longest)


def within_reach(follow_up: FollowUp, horizons: tuple[Horizon, ...]) -> tuple[Horizon, ...]:
    """The horizons to which enough patients were followed; if none, the shortest."""
    return tuple(each for each in horizons if reaches(follow_up, each)) or horizons[:1]


def too_early(follow_up: FollowUp, horizons: Sequence[Horizon]) -> list[Horizon]:
    """The horizons before the longest that have too few events for a risk."""
    return [each for each in horizons[:-1] if _events(follow_up, each) < LEAST_EVENTS_AT_EARLIER_HORIZON]


def require_enough(follow_up: FollowUp, horizons: Sequence[Horizon], outcome: str, least: int = LEAST_EVENTS) -> None:
    """Refuse, with the count and the way forward, unless a model can be learnt at every horizon."""
    if not follow_up.timed and tuple(horizons) != (OVERALL,):
        raise Refused("This table has a yes/no outcome and no follow-up times, so it has no horizons.")
    if follow_up.timed and OVERALL in horizons:
        raise Refused("This table has follow-up times, so choose a horizon such as 2y.")
    longest = horizons[-1]
    if (events := _events(follow_up, longest)) < least:
        equation = " The Kidney Failure Risk Equation (KFRE) needs no training: use that instead."
        raise TooFewEvents(
            f"Too few events to learn from: {events} of {len(follow_up):,} patients had {outcome} "
            f"{longest.within}, and at least {least} are needed." + (equation if outcome == KIDNEY_FAILURE else "")
        )
    if not reaches(follow_up, longest):
        raise Refused(
            f"Fewer than {LEAST_EVENT_FREE} patients are known to be free of {outcome} {longest.within}."
            + (" Choose a shorter horizon." if follow_up.timed else " A model needs both kinds of patient.")
        )
    if early := too_early(follow_up, horizons):
        raise TooFewEvents(
            f"Too few events {early[0].within} to give a risk there: {_events(follow_up, early[0])}, where at least "
            f"{LEAST_EVENTS_AT_EARLIER_HORIZON} are needed. Leave that horizon out."
        )


def _events(follow_up: FollowUp, horizon: Horizon) -> int:
    return int(follow_up.event_by(horizon.days).sum())


def reaches(follow_up: FollowUp, horizon: Horizon) -> bool:
    """Whether enough patients were seen to be free of the outcome at the horizon."""
    event_free = follow_up.followed_to(horizon.days) & ~follow_up.event_by(horizon.days)
    return bool(event_free.sum() >= LEAST_EVENT_FREE)

"""The evidence for a draft's cutoffs, and the history of policies, as tables of text."""

import math
from collections.abc import Callable, Sequence

import pandas as pd

from ckd_core.tiers.consequences import Consequences, Range
from ckd_core.tiers.goals import Demand
from ckd_core.tiers.policy import Cutoffs, exact_percent
from ckd_core.tiers.site_policy import Policy

HOW_TO_READ = (
    "Brackets hold 95% intervals, and counts allow for those lost to follow-up. Sensitivity is the share of cases "
    "flagged, specificity the share of others not flagged, and PPV the share of those flagged who were cases. Net "
    "benefit is cases found, less false alarms weighted by the cutoff's odds; above 0 beats flagging nobody."
)


def consequences_table(found: Sequence[Consequences]) -> pd.DataFrame:
    whole, share = "{:,.0f}".format, "{:.1%}".format
    return pd.DataFrame(
        {
            f"Flag at {exact_percent(each.cutoff)} or more": {
                "Patients flagged": f"{each.flagged:,}",
                "Cases caught": ranged(each.caught, whole),
                "Cases missed": ranged(each.missed, whole),
                "False alarms": ranged(each.false_alarms, whole),
                "Sensitivity": ranged(each.sensitivity, share),
                "Specificity": ranged(each.specificity, share),
                "PPV": ranged(each.ppv, share),
                "Reviewed for each case found": ranged(each.needed_to_review, "{:,.1f}".format),
                "Net benefit, per 1,000 patients": ranged(
                    each.net_benefit and each.net_benefit.times(1000), "{:,.1f}".format
                ),
            }
            for each in found
        }
    ).reset_index(names="In the past cohort")


def ranged(found: Range | None, written: Callable[[float], str]) -> str:
    return "–" if found is None else f"{written(found.value)} ({written(found.low)} to {written(found.high)})"


def clearing_time(demand: Demand, places_a_month: float) -> str:
    months = demand.months_to_clear(places_a_month)
    return "Never" if math.isinf(months) else f"{months:.1f} months"


def policy_in_words(policy: Policy) -> str:
    def tiers(cutoffs: Cutoffs) -> str:
        return ", ".join(
            f"{name} from {exact_percent(value)}" for name, value in zip(cutoffs.names[1:], cutoffs.values, strict=True)
        )

    own = (f"{each.name}: {tiers(Cutoffs(each.values, policy.cutoffs.names))}" for each in policy.local)
    return ". ".join([tiers(policy.cutoffs), *own])


def history_table(history: Sequence[Policy]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Version": policy.label.capitalize(),
            "Cutoffs": policy_in_words(policy),
            "Reason": policy.reason,
            "Published": f"{policy.created:%d %b %Y, %H:%M} UTC by {policy.actor}" if policy.created else "",
        }
        for policy in history
    )


def moves_table(moves: pd.DataFrame, before: str, after: str) -> pd.DataFrame:
    return moves.map("{:,}".format).add_prefix(f"{after}: ").reset_index(names=before)

"""The evidence for a draft's cutoffs, and the history of policies, in words and tables."""

import math
from collections.abc import Callable, Sequence

import pandas as pd

from ckd_core.evaluation import characteristics
from ckd_core.reports.document import Note, Part, Section, Table, Text
from ckd_core.reports.wording import share
from ckd_core.tiers.consequences import Consequences, Fairness, Misses, Range
from ckd_core.tiers.goals import Demand
from ckd_core.tiers.policy import Cutoffs, exact_percent
from ckd_core.tiers.site_policy import Policy

_HOW_TO_READ = (
    "A case is a past patient who had the outcome. Sensitivity is the share of cases who were flagged. Specificity is "
    "the share of other patients who were not. PPV is the share of those flagged who were cases. A net benefit above 0 "
    "means that the cases caught outweigh the false alarms. Brackets hold 95% intervals. Counts allow for patients "
    "who were lost to follow-up."
)


def consequences_section(found: Sequence[Consequences]) -> Section:
    return Section("Caught and missed", [Table(_consequences_table(found)), Text(_HOW_TO_READ)])


def misses_section(misses: Misses) -> Section:
    said = "No past case was seen below the top tier."
    if misses.below_cutoff:
        said = (
            f"Missed cases on record: {misses.below_cutoff:,}. The estimate above also allows for patients who were "
            f"lost to follow-up. By eGFR or ACR, the guideline would still have referred "
            f"{misses.by_guideline or 'none'} of those on record."
        )
    if misses.not_scored:
        said += f" Cases that no cutoff could catch, having no risk score: {misses.not_scored:,}."
    parts: list[Part] = [Text(said)]
    if misses.profile is not None:
        parts.append(Table(misses.profile, f"Who they were. {characteristics.HOW_TO_READ}"))
    elif misses.below_cutoff:
        parts.append(Text("The missed or the caught are too few to describe."))
    return Section("Whom it misses", parts)


def fairness_section(found: Fairness, cutoffs: Cutoffs, why_no_outcomes: str | None) -> Section:
    if not found.groups:
        return Section("Fairness", [Text("These data record no age, sex, race or deprivation.")])
    unknown = "No outcomes" if why_no_outcomes else "Too few cases"
    rows = pd.DataFrame(
        {
            "Group": each.name,
            "Past cases caught (95% interval)": _ranged(each.sensitivity, "{:.0%}".format, unknown),
            "Patients scored": f"{each.patients:,}",
            f"Share in the {cutoffs.names[-1]} tier": share(each.flagged),
        }
        for each in (found.everyone, *found.groups)
    )
    reading = (
        "Look for a group whose cases are caught less often than everyone's. A group with higher risks has more "
        "patients in the top tier, which is not in itself unfair. Cases caught are by the whole site's cutoff."
    )
    return Section("Fairness", [_verdict(found, why_no_outcomes), Table(rows), Text(reading)])


def _verdict(found: Fairness, why_no_outcomes: str | None) -> Part:
    overall, unjudged = found.everyone.sensitivity, len(found.unjudged)
    if overall is None or unjudged == len(found.groups):
        return Text(f"Fairness cannot be judged. {why_no_outcomes or 'There are too few past cases.'}")
    rest = f" Too few cases to tell for {unjudged} of the {len(found.groups)} groups." if unjudged else ""
    if worse := "; ".join(each.name for each in found.served_worse):
        return Note(f"Caught clearly less often than everyone's {overall.value:.0%}: {worse}.{rest}")
    return Text(f"No group's cases are caught clearly less often than everyone's {overall.value:.0%}.{rest}")


def _consequences_table(found: Sequence[Consequences]) -> pd.DataFrame:
    whole, tenths = "{:,.0f}".format, "{:.1%}".format
    return pd.DataFrame(
        {
            f"Flag at {exact_percent(each.cutoff)} or more": {
                "Patients flagged": f"{each.flagged:,}",
                "Cases caught": _ranged(each.caught, whole),
                "Cases missed": _ranged(each.missed, whole),
                "False alarms": _ranged(each.false_alarms, whole),
                "Sensitivity": _ranged(each.sensitivity, tenths),
                "Specificity": _ranged(each.specificity, tenths),
                "PPV": _ranged(each.ppv, tenths),
                "Flagged for each case caught": _ranged(each.needed_to_review, "{:,.1f}".format),
                "Net benefit, per 1,000 patients": _ranged(
                    each.net_benefit and each.net_benefit.times(1000), "{:,.1f}".format
                ),
            }
            for each in found
        }
    ).reset_index(names="In the past cohort")


def _ranged(found: Range | None, written: Callable[[float], str], unknown: str = "–") -> str:
    return unknown if found is None else f"{written(found.value)} ({written(found.low)} to {written(found.high)})"


def clearing_time(demand: Demand, places_a_month: float) -> str:
    months = demand.months_to_clear(places_a_month)
    return "Never" if math.isinf(months) else f"{months:.1f} months"


def history_table(history: Sequence[Policy]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Version": policy.label.capitalize(),
            "Cutoffs": policy.in_words,
            "Reason": policy.reason,
            "Published": f"{policy.created:%d %b %Y, %H:%M} UTC by {policy.actor}" if policy.created else "",
        }
        for policy in history
    )


def moves_table(moves: pd.DataFrame, before: str, after: str) -> pd.DataFrame:
    return moves.map("{:,}".format).add_prefix(f"{after}: ").reset_index(names=before)

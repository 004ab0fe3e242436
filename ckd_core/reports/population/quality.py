"""The measures of quality in words and tables, for the page, the command and the board report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.care.quality import DENOMINATOR_ONLY, NUMERATOR, QualityMeasure, Standings
from ckd_core.charts import quality as charts
from ckd_core.charts.quality import BETTER, MOST_NAMED, WORSE, verdicts
from ckd_core.reports.disclosure import HIDDEN, SMALL, Gate, hidden_parts, masked, small_in_any
from ckd_core.reports.document import Chart, Part, Section, Table, Text
from ckd_core.statistics.arrays import BoolArray

MODELLED_ON = (
    "These measures follow the worklist's rules. They resemble official indicators, but are not for official returns."
)
_NOBODY = "No patient in these data counts for it."
_CHANCE = (
    "A practice is called worse or better only if chance would put it that far out at most twice in 1,000 times "
    "(the 99.8% limits). The cause may be its patients or its record keeping, as well as its care."
)
_ROUNDED_TO = 5
_ROUNDED = f"Rounded to {_ROUNDED_TO}; {HIDDEN} hides a small count"


@dataclass(frozen=True, eq=False)
class MeasureResult:
    """On one day. `practices` has a `numerator` and a `denominator` for each, and no rows if there is a `why_not`."""

    measure: QualityMeasure
    practices: pd.DataFrame
    unsupported: str | None

    @property
    def why_not(self) -> str | None:
        return self.unsupported or (None if len(self.practices) else _NOBODY)

    @property
    def numerator(self) -> int:
        return int(self.practices["numerator"].sum())

    @property
    def denominator(self) -> int:
        return int(self.practices["denominator"].sum())

    @property
    def gaps(self) -> pd.Series:
        """How many of each practice's patients have care that falls short."""
        met = self.practices["numerator"]
        return met if self.measure.lower_is_better else self.practices["denominator"] - met

    @property
    def label(self) -> str:
        return measure_label(self.measure)

    @property
    def share(self) -> str:
        return percent(self.numerator, self.denominator)

    @property
    def spread(self) -> str:
        """From the lowest practice to the highest. The smallest are left out, as any share is likely for them."""
        large = self.practices[self.practices["denominator"] > SMALL]
        if len(large) < 2:
            return ""
        ordered = large.iloc[(large["numerator"] / large["denominator"]).argsort()]
        return " to ".join(dict.fromkeys(percent(*ordered.iloc[at]) for at in (0, -1)))

    @property
    def beyond_chance(self) -> str:
        """Such as "2 worse, 1 better"; empty if no practice is either."""
        found = verdicts(self.measure, self.practices).value_counts()
        return ", ".join(f"{found[each]:,} {each.lower()}" for each in (WORSE, BETTER) if each in found)


def measure_label(measure: QualityMeasure) -> str:
    return measure.label + (" (lower is better)" if measure.lower_is_better else "")


def percent(numerator: int, denominator: int) -> str:
    """Only everyone is 100%, and only nobody is 0%."""
    text = f"{numerator / denominator:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text) if 0 < numerator < denominator else text


def definition(measure: QualityMeasure) -> str:
    return f"Counted among {measure.among}. Modelled on {measure.modelled_on}."


def period_text(day: date | None, dated: bool, region: str | None) -> str:
    """When the figures are of, and what they rest on."""
    when = f"As of {day.day} {day:%b %Y}." if day else "As of each patient's last contact."
    if not dated:
        when = when if day else "As at baseline."
        when += " A result with no date counts as recent, so testing may be overstated."
    return when if region else f"{when} With no region set, only what NICE and KDIGO both advise counts."


def incomplete_text(complete_day: date) -> str:
    day = f"{complete_day.day} {complete_day:%b %Y}"
    return f"Records after {day} seem incomplete, so the latest testing and treatment may be understated."


def summary_line(result: MeasureResult) -> str:
    """For a terminal."""
    if result.why_not:
        return f"{result.label}: not measured. {result.why_not}"
    parts = [
        f"{result.label}: {result.share} of {result.denominator:,}",
        result.spread and f"practices {result.spread}",
        result.beyond_chance and f"beyond chance: {result.beyond_chance}",
    ]
    return "; ".join(filter(None, parts)) + "."


def practice_table(result: MeasureResult) -> pd.DataFrame:
    """Those that are worse beyond chance come first, and then the largest gaps. `Share` is in per cent."""
    counts, found = result.practices, verdicts(result.measure, result.practices)
    table = pd.DataFrame(
        {
            "Practice": counts.index,
            "Share": 100 * counts["numerator"] / counts["denominator"],
            "Of": counts["denominator"],
            "Gap": result.gaps,
            "Compared": found,
        }
    )
    return table.iloc[np.lexsort((-table["Gap"], found != WORSE))].reset_index(drop=True)


def funnel(result: MeasureResult, chosen: str | None) -> Chart:
    return Chart(charts.funnel_chart(result.measure, result.practices, chosen), f"Each point is a practice. {_CHANCE}")


def trend(measure: QualityMeasure, rows: pd.DataFrame, practice: str | None) -> Chart:
    """`rows` are the measure's, by `clinic` and `period_end`."""

    def totals(these: pd.DataFrame) -> pd.DataFrame:
        return these.groupby("period_end")[["numerator", "denominator"]].sum()

    own = {practice: totals(rows[rows["clinic"] == practice])} if practice else {}
    return Chart(
        charts.trend_chart(measure, totals(rows), own),
        "Each point is the share on that day, with its 95% interval. A patient who has moved counts at the practice "
        "that they have now.",
    )


def groups(measure: QualityMeasure, splits: Mapping[str, pd.DataFrame]) -> Chart:
    return Chart(
        charts.groups_chart(measure, splits),
        "Each bar is a 95% interval, and the dotted line is everyone's share. Groups may also differ in other ways, "
        "such as age or practice.",
    )


def without_small_counts(rows: pd.DataFrame) -> pd.DataFrame:
    """Measures and quarters share most of their patients, so exact counts would give the few in which they differ."""
    exact = pd.DataFrame({"met": rows["numerator"], "unmet": rows["denominator"] - rows["numerator"]})
    rounded = (exact / _ROUNDED_TO).round().astype(int) * _ROUNDED_TO
    hide = small_in_any(*exact.T.to_numpy(), *rounded.T.to_numpy())
    # The board report has the totals, so no practice is hidden alone.
    for places in rows.groupby(["measure", "period_end"], dropna=False).indices.values():
        for counts in exact.T.to_numpy():
            hide[places] |= hidden_parts(counts[places])
    rows = rows.assign(numerator=rounded["met"], denominator=rounded.sum(axis=1), note=_ROUNDED)
    return masked(rows, hide, ["numerator", "denominator"])


def _band(numerator: int, denominator: int) -> str:
    """A share to within ten points, where that spans more than a small count of patients."""
    if denominator <= 10 * (SMALL + 1):
        return HIDDEN
    low = min(10 * numerator // denominator, 9) * 10
    return {0: "Under 10%", 90: "90% or more"}.get(low, f"{low}% to {low + 9}%")


def board_section(
    results: Sequence[MeasureResult],
    standings: Mapping[str, Standings],
    practices: pd.Categorical,
    gate: Gate,
    period: str,
    elsewhere: Sequence[BoolArray],
) -> Section:
    """`standings` and `practices` are of the gate's patients. Totals ask first, then the largest practices.

    Each of `elsewhere` marks patients whom another section counts, in all and by practice, without asking the gate.
    """
    measured = [each for each in results if not each.why_not]

    def cell(result: MeasureResult, practice: str | None = None) -> str:
        found = standings[result.measure.name]
        among = practices == practice if practice else gate.everyone
        met, unmet = (found == NUMERATOR) & among, (found == DENOMINATOR_ONLY) & among
        if not (size := int(met.sum() + unmet.sum())):
            return "Nobody"
        return f"{percent(int(met.sum()), size)} of {size:,}" if gate.sizes(met, unmet) else HIDDEN

    parts: list[Part] = [Text(f"{period} {MODELLED_ON}")]
    if measured:
        sizes = pd.concat([each.practices["denominator"] for each in measured], axis=1).sum(axis=1)
        largest = sizes.nlargest(MOST_NAMED).index
        for counted in elsewhere:
            for group in (counted, *(counted & (practices == name) for name in largest)):
                gate.sizes(group)
        totals = {each.measure.name: cell(each) for each in measured}
        shown = [each for each in measured if totals[each.measure.name] != HIDDEN]
        table = pd.DataFrame(
            {
                "Measure": [each.label for each in measured],
                "Share": [
                    totals[each.measure.name] if each in shown else _band(each.numerator, each.denominator)
                    for each in measured
                ],
                "Definition": [definition(each.measure) for each in measured],
            }
        )
        if len(sizes) > 1:
            table.insert(2, "Worse beyond chance", [_worse(each) if each in shown else HIDDEN for each in measured])
        banded = len(shown) < (table["Share"] != HIDDEN).sum()
        parts.append(Table(table, "A range stands for a share that would reveal a small count" if banded else ""))
        if len(sizes) > 1:
            parts.append(Text(_CHANCE))
        if len(sizes) > 1 and shown:
            cells = {each.label: [cell(each, name) for name in largest] for each in shown}
            caption = (
                "By practice"
                if len(largest) == len(sizes)
                else f"The {len(largest)} largest of {len(sizes):,} practices"
            )
            parts.append(Table(pd.DataFrame({"Practice": largest, **cells}), caption))
    parts += [Text(summary_line(each)) for each in results if each.why_not]
    return Section("Quality of care", parts)


def _worse(result: MeasureResult) -> str:
    """A practice with few patients is not named, since its place would tell how many of them are in the gap."""
    table = practice_table(result)
    worse = table[table["Compared"] == WORSE]
    names = list(worse["Practice"][worse["Of"] > SMALL][:MOST_NAMED])
    if len(worse) > len(names):
        names.append("others" if names else "Only practices with few patients")
    return ", ".join(names) or "None"

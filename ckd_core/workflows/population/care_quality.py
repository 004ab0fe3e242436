"""Quality of care: each measure by practice and quarter, and the patients who are in its gaps.

Counts cover every practice for every role, as on the other population pages. Only the worklist names anyone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import in_clinics
from ckd_core.care.quality import MEASURES, NOT_COUNTED
from ckd_core.evaluation.subgroups import NOT_RECORDED
from ckd_core.reports.disclosure import SMALL, Disclosure
from ckd_core.reports.document import Part, Section, Text
from ckd_core.reports.population import quality as report
from ckd_core.reports.population.quality import MeasureResult
from ckd_core.scoring.care import Clinic
from ckd_core.scoring.quality import ONE_PRACTICE, PRACTICE, SPLITS, CareQuality, quality_of
from ckd_core.statistics.arrays import BoolArray
from ckd_core.workflows.site.audit import Export
from ckd_core.workspace.cache import cached
from ckd_core.workspace.cohorts import as_frame
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class Gap:
    """The living patients whose care falls short of a measure today, at one practice or at all."""

    measure: str
    practice: str | None = None

    @property
    def label(self) -> str:
        place = {None: "", ONE_PRACTICE: "", NOT_RECORDED: ", with no practice"}.get(
            self.practice, f", at {self.practice}"
        )
        return MEASURES[self.measure].gap + place


def gap_patients(clinic: Clinic, gap: Gap) -> BoolArray:
    """Over the dataset's rows. The worklist keeps those whom its user may see."""
    quality = CareQuality(clinic.care.source, clinic.care.region)
    found = _living_in_gap(quality, gap.measure)
    return found if gap.practice is None else found & (quality.groups(PRACTICE) == gap.practice)


def listable(actor: Actor, quality: CareQuality, measure: str) -> pd.Series:
    """By practice, how many patients of its gap the actor can open on the worklist. It has no zeros."""
    if not actor.may(Permission.SEE_PATIENTS):
        return pd.Series(dtype=int)
    counts = _living_gaps(quality, measure)
    if actor.clinics is None:
        return counts
    counts = counts.drop([NOT_RECORDED, ONE_PRACTICE], errors="ignore")
    return counts[in_clinics(pd.DataFrame({"clinic": counts.index}), actor.clinics)]


def results(quality: CareQuality) -> list[MeasureResult]:
    return [MeasureResult(each, quality.counts(name), quality.why_unsupported(name)) for name, each in MEASURES.items()]


def past_results(quality: CareQuality, quarter_end: date) -> list[MeasureResult]:
    """As `results` were on one of `quality.quarter_ends`."""
    rows = quality.by_quarter()
    rows = rows[rows["period_end"] == quarter_end].set_index("clinic")
    return [
        MeasureResult(
            each,
            rows.loc[rows["measure"] == name, ["numerator", "denominator"]],
            quality.why_unsupported(name, quarter_end),
        )
        for name, each in MEASURES.items()
    ]


def period(quality: CareQuality, quarter_end: date | None = None) -> str:
    if quarter_end:
        return report.period_text(quarter_end, quality.source.dated, quality.region)
    return " ".join([report.period_text(quality.day, quality.source.dated, quality.region), *_incomplete(quality)])


def trend(quality: CareQuality, measure: str, practice: str | None) -> Section:
    """With the reason for any quarters that are left out."""
    if not quality.quarter_ends:
        lacking = "share no calendar" if quality.source.dated else "have one row each, with no history"
        return Section("Trend", [Text(f"A trend needs dated records. These patients {lacking}.")])
    rows = quality.by_quarter()
    rows = rows[rows["measure"] == measure]
    parts: list[Part] = []
    if rows["period_end"].nunique() > 1:
        parts += [*map(Text, _incomplete(quality)), report.trend(MEASURES[measure], rows, practice)]
    left_out = [(end, why) for end in quality.quarter_ends if (why := quality.why_unsupported(measure, end))]
    if left_out:
        parts.append(Text(f"Quarters up to {left_out[-1][0]:%B %Y} are not measured. {left_out[-1][1]}"))
    return Section("Trend", parts or [Text("No patient counted for it in any earlier quarter.")])


def by_group(quality: CareQuality, measure: str, practice: str | None) -> Section:
    """By age, sex, race and deprivation, or which of those the data lack."""
    among = None if practice is None else quality.groups(PRACTICE) == practice
    splits = {split: quality.counts(measure, split, among) for split in SPLITS}
    known = {split: counts for split, counts in splits.items() if len(counts.index.difference([NOT_RECORDED]))}
    parts: list[Part] = [report.groups(MEASURES[measure], known)] if known else []
    if absent := [split.lower() for split in SPLITS if split not in known]:
        parts.append(Text(f"These patients have no {' or '.join(absent)} on record. Add it to the table of patients."))
    return Section("By group", parts)


def quality_table(actor: Actor, quality: CareQuality) -> Export:
    """Small counts are hidden, and the others rounded, for anyone who could not list those patients by name."""
    rows = quality.by_quarter()
    if not actor.may(Permission.SEE_PATIENTS) or actor.clinics is not None:
        rows = report.without_small_counts(rows)
    return Export(rows, "Quality of care", quality.source.dataset.name)


def quality_sections(
    actor: Actor, dataset: Artefact, disclosure: Disclosure, elsewhere: Sequence[BoolArray] = ()
) -> list[Section]:
    """For the board report, whose other sections count the patients in each of `elsewhere`, over the dataset's rows."""
    quality = quality_of(actor, dataset)
    wanted = np.any([quality.standings(name) != NOT_COUNTED for name in MEASURES], axis=0)
    # Of those whom no measure counts, all that matters is whether each practice has more than a few of each kind.
    kinds = pd.DataFrame(dict(enumerate([quality.groups(PRACTICE).codes, *elsewhere])))[~wanted]
    wanted[kinds.groupby(list(kinds)).head(SMALL + 1).index] = True
    rows = np.flatnonzero(wanted)
    gate = disclosure.among(as_frame(quality.state, rows, ["patient_id"]))
    standings = {name: quality.standings(name)[rows] for name in MEASURES}
    practices, counted = quality.groups(PRACTICE)[rows], [each[rows] for each in elsewhere]
    return [report.board_section(results(quality), standings, practices, gate, period(quality), counted)]


def _incomplete(quality: CareQuality) -> list[str]:
    complete = quality.source.complete_day
    return [report.incomplete_text(complete)] if complete and complete != quality.day else []


def _living_in_gap(quality: CareQuality, measure: str) -> BoolArray:
    return np.asarray((quality.standings(measure) == MEASURES[measure].in_gap) & ~np.asarray(quality.state["died"]))


@cached
def _living_gaps(quality: CareQuality, measure: str) -> pd.Series:
    return quality.counts(measure, among=_living_in_gap(quality, measure))["denominator"]

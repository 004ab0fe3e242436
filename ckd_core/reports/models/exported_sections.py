"""The analyses of a model's risks as they leave the product: the pages' sections, less what reveals a small count.

They are screened together, because several divide the same patients by risk and could be subtracted from each other.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ckd_core.charts.coarse_curves import coarse_curves
from ckd_core.charts.subgroups import forest
from ckd_core.evaluation.errors import error_breakdown
from ckd_core.evaluation.subgroups import by_subgroup
from ckd_core.reports.document import Chart, Note, Part, Section, Table, Text
from ckd_core.reports.models import sections
from ckd_core.reports.models.accuracy import error_table
from ckd_core.reports.models.evidence import Evidence
from ckd_core.reports.population.tiers import threshold_table
from ckd_core.reports.suppression import LEFT_OUT, any_small, hidden_parts, hidden_rows, masked, screened
from ckd_core.statistics.arrays import BoolArray, IntArray
from ckd_core.statistics.curves import Counts, Estimate, risk_at
from ckd_core.tiers.ppv_score import ppv_mapping, ppv_tiers
from ckd_core.tiers.summary import by_cutoff, summarise
from ckd_core.tiers.usual_cutoffs import usual_cutoffs

_NO_CHART = "A chart whose steps or bars could show single patients is left out of this file."
_CURVE_POINTS = 10


def analyses(evidence: Evidence) -> list[Section]:
    if evidence.follow_up is None or any_small(_bands(evidence, [])):
        return [Section("Accuracy and tiers", (Note(LEFT_OUT),))]
    shares, shown = _ppv_score(evidence, None)
    return [
        _subgroups(evidence),
        _tier_outcomes(evidence),
        shares,
        _accuracy_by_cutoff(evidence, shown),
        _tier_profiles(evidence),
        _errors(evidence),
        _lead_time(evidence),
    ]


def later_analyses(evidence: Evidence, earlier: Evidence) -> list[Section]:
    if evidence.follow_up is None or any_small(_bands(evidence, []), _bands(earlier, [])):
        return [Section("Accuracy and tiers", (Note(LEFT_OUT),))]
    return [_subgroups(evidence), _tier_outcomes(evidence), _ppv_score(evidence, earlier)[0]]


def _subgroups(evidence: Evidence) -> Section:
    section = sections.subgroups(evidence)
    *parts, table = section.parts
    if evidence.follow_up is None or not isinstance(table, Table):
        return section
    results = by_subgroup(evidence.patients, evidence.risk, evidence.follow_up, evidence.horizon)
    counts = np.array([(each.events, each.n - each.events) for each in results])
    families = np.array([each.family for each in results])
    hide = np.zeros(len(results), dtype=bool)
    for family in set(families):
        hide[families == family] = hidden_rows(counts[families == family])
    if parts:
        finding, chart, _ = parts
        assert isinstance(chart, Chart)
        shown = [each for each, hidden in zip(results, hide, strict=True) if not hidden]
        parts = [finding, replace(chart, figure=forest(shown, evidence.outcome, evidence.horizon)), Text(_NO_CHART)]
    return Section(section.title, (*parts, replace(table, rows=masked(table.rows, hide, table.rows.columns[1:]))))


def _tier_outcomes(evidence: Evidence) -> Section:
    section = sections.tier_outcomes(evidence)
    table, *rest = section.parts
    if not isinstance(table, Table):
        return section
    hide, sizes = _hidden_tiers(evidence), _bands(evidence, evidence.cutoffs.values).sum(axis=1)
    rows = masked(table.rows, hidden_parts(sizes), ["Patients", "Mean predicted"])
    parts: list[Part] = [replace(table, rows=masked(rows, hide, rows.columns[4:]))]
    if curves := summarise(evidence.basis, evidence.cutoffs).curves:
        tiers = zip(evidence.cutoffs.names, curves.counts, hide, strict=True)
        points = {name: _points(counts, evidence) for name, counts, hidden in tiers if counts.patients and not hidden}
        reading = (
            "Points are far enough apart to hide single outcomes; bars are 95% intervals. Hidden tiers are not drawn."
        )
        parts += [Chart(coarse_curves(points, evidence.outcome), reading)] if points else [Text(_NO_CHART)]
    tests = "The log-rank test compares the tiers' rates; the Kruskal-Wallis test ranks patients by days to outcome."
    parts += [
        Table(part.rows, tests) if isinstance(part, Table) else part for part in rest if not isinstance(part, Chart)
    ]
    return Section(section.title, parts)


def _points(counts: Counts, evidence: Evidence) -> dict[float, Estimate]:
    """Estimates up to the horizon, with no small number of outcomes between any two."""
    points, before, total = {}, 0, counts.events_by(evidence.horizon.days)
    for day in np.linspace(0, evidence.horizon.days, _CURVE_POINTS + 1)[1:].tolist():
        events = counts.events_by(day)
        if not any_small(events - before, total - events) and (estimate := risk_at(counts, day)):
            points[day], before = estimate, events
    return points


def _ppv_score(evidence: Evidence, learnt_on: Evidence | None) -> tuple[Section, list[float]]:
    """With the risks at which it divides the patients."""
    section, mapping = sections.ppv_score(evidence, learnt_on), ppv_mapping((learnt_on or evidence).basis)
    if mapping is None:
        return _left_out(section), []
    cuts = [tier.begins_at for tier in ppv_tiers(evidence.basis, mapping) if tier.begins_at]
    if any_small(_bands(evidence, cuts)) or not all(_may_cut(evidence, cut, cuts) for cut in cuts):
        return _left_out(section), []
    return _without_charts(section), cuts


def _accuracy_by_cutoff(evidence: Evidence, elsewhere: Sequence[float]) -> Section:
    section = sections.accuracy_by_cutoff(evidence)
    if not isinstance(table := section.parts[0], Table):
        return section
    cutoffs, kept = sorted({*usual_cutoffs(evidence.basis), *evidence.cutoffs.values}), list[float]()
    for cutoff in cutoffs:
        if _may_cut(evidence, cutoff, [*elsewhere, *kept]):
            kept.append(cutoff)
    rows = threshold_table(by_cutoff(evidence.basis, cutoffs))
    rows = masked(rows, ~np.isin(cutoffs, kept), rows.columns[1:])
    return Section(section.title, (replace(table, rows=rows),))


def _tier_profiles(evidence: Evidence) -> Section:
    section = sections.tier_profiles(evidence, screened)
    return _left_out(section) if any_small(_bands(evidence, evidence.cutoffs.values).sum(axis=1)) else section


def _errors(evidence: Evidence) -> Section:
    assert evidence.follow_up is not None
    section, cutoff = sections.errors(evidence), evidence.cutoffs.values[-1]
    found = error_breakdown(evidence.patients, evidence.risk, evidence.follow_up, evidence.horizon, cutoff)
    alarms, died = found.false_positives, found.false_positives_who_died
    cells = [found.true_positives, found.false_negatives, found.true_negatives, found.lost_flagged]
    if _hidden_tiers(evidence)[-1] or any_small(cells, found.lost_not_flagged, alarms, died, alarms - died):
        return _left_out(section)
    kinds = (found.false_positive_groups, found.false_negative_groups)
    hide = np.concatenate([hidden_parts([group.patients for group in groups]) for groups in kinds])
    if not hide.any():
        return section
    *parts, _, table = section.parts
    assert isinstance(table, Table)
    return Section(
        section.title, (*parts, replace(table, rows=masked(error_table(found), hide, ["Patients", "Share"])))
    )


def _lead_time(evidence: Evidence) -> Section:
    section = sections.lead_time(evidence)
    if _hidden_tiers(evidence)[-1]:
        return _left_out(section)
    # The share flagged early is a second count of the same outcomes.
    parts = [
        Text(part.text.split(" Of the outcomes, ")[0]) if isinstance(part, Text) else part for part in section.parts
    ]
    return _without_charts(Section(section.title, parts))


def _bands(evidence: Evidence, cuts: Sequence[float]) -> IntArray:
    """Patients with the outcome and without, in a row for each band of risk between rising cuts."""
    assert evidence.follow_up is not None
    band, had = np.searchsorted(cuts, evidence.risk, side="right"), evidence.follow_up.event_by(evidence.horizon.days)
    return np.column_stack([np.bincount(band[rows], minlength=len(cuts) + 1) for rows in (had, ~had)])


def _hidden_tiers(evidence: Evidence) -> BoolArray:
    return hidden_rows(_bands(evidence, evidence.cutoffs.values), in_order=True)


def _may_cut(evidence: Evidence, cut: float, others: Sequence[float]) -> bool:
    """Whether counts at each side of a risk can be shown beside those for the tiers and for other cuts."""
    own = evidence.cutoffs.values
    cuts = sorted({*own, *others, cut})
    bands, place = _bands(evidence, cuts), cuts.index(cut)
    if any_small(bands[place : place + 2], bands[: place + 1].sum(axis=0), bands[place + 1 :].sum(axis=0)):
        return False
    # A cut that divides the outcomes just as a tier's edge does gives the sums of the tiers at each side.
    tiers, hide = _bands(evidence, own), _hidden_tiers(evidence)
    below = bands[: place + 1].sum(axis=0)
    return not any(
        hide[:edge].any() and hide[edge:].any() and (tiers[:edge].sum(axis=0) == below).any()
        for edge in range(1, len(tiers))
    )


def _without_charts(section: Section) -> Section:
    return Section(section.title, [Text(_NO_CHART) if isinstance(part, Chart) else part for part in section.parts])


def _left_out(section: Section) -> Section:
    return Section(section.title, (Note(LEFT_OUT),))

"""The parts of a study's report that describe its cohorts: hazard ratios, and importance by sex."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from ckd_core.errors import Refused
from ckd_core.evaluation.hazard_ratios import hazard_ratios
from ckd_core.features.columns import levels_of, study_predictors
from ckd_core.features.screening import gains
from ckd_core.models.predictions import all_features
from ckd_core.models.sufficiency import require_enough
from ckd_core.replication.association_sections import comorbidities_section, hazard_ratio_section, importance_section
from ckd_core.replication.experiment_sections import NOT_RUN
from ckd_core.replication.experiments import Versions
from ckd_core.reports.document import Note, Section
from ckd_core.reports.wording import RETROSPECTIVE
from ckd_core.scoring.coded_cohorts import baseline_codes
from ckd_core.scoring.cohorts import past_sample
from ckd_core.scoring.sources import Records
from ckd_core.studies.study import Study


def association_sections(records: Records, study: Study, seed: int) -> Iterator[Versions]:
    """Models of whole cohorts. They describe associations, and score nobody."""
    for title, overrides in study.importance_by_sex.items():
        yield _of_variant(partial(_importance_by_sex, seed=seed), records, study.varied(overrides), title)
    for title, overrides in study.hazard_ratios.items():
        yield _of_variant(_hazard_ratios, records, study.varied(overrides), title)
    if study.hazard_ratios:
        sample = past_sample(records, study)
        given = sample.cohort, baseline_codes(sample, 0), study.horizons[-1]
        yield comorbidities_section(*given), comorbidities_section(*given, exported=True)


def _hazard_ratios(records: Records, study: Study, title: str) -> Versions:
    sample = past_sample(records, study)
    cohort, columns = sample.cohort, study_predictors(sample.cohort, study.features)
    matrix = all_features(cohort, columns, levels_of(cohort, columns), sample.events)
    values = matrix.dense(np.arange(len(cohort)), matrix.features)
    complete = cohort.followed & ~np.isnan(values).any(axis=1)
    assert cohort.follow_up is not None
    labels = [{"male": "Male sex", "age": "Age, each year"}.get(each.name, each.label) for each in matrix.features]
    table = hazard_ratios(values[complete], labels, cohort.follow_up[complete], study.horizons[-1].days)
    return hazard_ratio_section(title, table), hazard_ratio_section(title, table, exported=True)


def _importance_by_sex(records: Records, study: Study, title: str, seed: int) -> Versions:
    sample, horizon = past_sample(records, study), study.horizons[-1]
    cohort, columns = sample.cohort, study_predictors(sample.cohort, study.features)
    matrix = all_features(cohort, columns, levels_of(cohort, columns), sample.events).totals
    assert cohort.follow_up is not None
    known, events = ~cohort.follow_up.lost_before(horizon.days), cohort.follow_up.event_by(horizon.days)
    shares, sizes = {}, {}
    for sex, male in (("Women", 0), ("Men", 1)):
        rows = np.flatnonzero(known & (cohort.column("male") == male))
        require_enough(cohort.follow_up[rows], [horizon], f"{study.outcome.name} ({sex.lower()})")
        shares[sex], sizes[sex] = gains(matrix.compact(rows, matrix.features), events[rows], seed), len(rows)
    section = importance_section(title, pd.DataFrame(shares, [each.label for each in matrix.features]), sizes)
    return section, section


def _of_variant(
    analysis: Callable[[Records, Study, str], Versions], records: Records, variant: Study, title: str
) -> Versions:
    try:
        exact, exported = analysis(records, variant, title)
    except Refused as refusal:
        exact, exported = Section(title, (Note(str(refusal)),)), Section(title, (Note(NOT_RUN),))
    notes = [Note(RETROSPECTIVE)] * bool(variant.retrospective)
    return Section(title, (*notes, *exact.parts)), Section(title, (*notes, *exported.parts))

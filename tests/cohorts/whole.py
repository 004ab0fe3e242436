"""Whole cohorts in memory. The product writes the same batches to its cache instead."""

from ckd_core.cohorts.cohort import joined
from ckd_core.cohorts.records import described, eligible, present


def past_cohort(source, study):
    return joined(described(source, eligible(source, study), study))


def todays_cohort(source, study, as_of, is_newest=False):
    return joined(described(source, present(source, study, as_of, is_newest), study))

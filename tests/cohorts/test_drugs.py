from datetime import timedelta

import numpy as np
import pyarrow.parquet as pq

from ckd_core.cohorts.source import day_number
from ckd_core.cohorts.tallies import drugs_taken, load_cohort
from tests.cohorts.test_portable_sql import CheckedSource
from tests.record_tables import INDEX, Medication, day, imported


def taken(dataset, on=None, **usual_days):
    """For each patient and drug taken, the days left. A drug is a word of its name."""
    on = on or dataset.contents.last_date
    with CheckedSource(dataset, on) as source:
        ids, names = source.patients["patient_id"], source.terms["name"].str.lower()
        load_cohort(source, np.arange(len(ids)), np.full(len(ids), day_number(on)))
        found = drugs_taken(source, [(np.flatnonzero(names.str.contains(n)), days) for n, days in usual_days.items()])
    return {(ids[row.place], list(usual_days)[row.concept]): row.days_left for row in found.itertuples()}


def test_a_drug_counts_while_its_supply_lasts_and_for_the_usual_supply_after(tmp_path):
    rows = [
        Medication("late", day(-179), "ramipril"),
        Medication("lapsed", day(-180), "ramipril"),
        Medication("own-supply", day(-200), "ramipril", 365),
        Medication("course", day(-20), "trimethoprim", 7),
        Medication("old-course", day(-21), "trimethoprim", 7),
        Medication("not-yet", day(1), "ramipril"),
    ]
    dataset = imported(tmp_path, rows)
    assert taken(dataset, INDEX, ramipril=90, trimethoprim=14) == {
        ("late", "ramipril"): -89,
        ("own-supply", "ramipril"): 165,
        ("course", "trimethoprim"): -13,
    }
    assert taken(dataset, INDEX - timedelta(999), ramipril=90) == taken(dataset, INDEX, unheard=90) == {}


def test_a_dataset_of_an_earlier_release_goes_by_the_supply(tmp_path):
    dataset = imported(tmp_path, [Medication("A", day(-10), "ramipril", 28)])
    pq.write_table(pq.read_table(dataset.events_path).drop_columns(["stop_date", "standing"]), dataset.events_path)
    assert taken(dataset, INDEX, ramipril=90) == {("A", "ramipril"): 18}

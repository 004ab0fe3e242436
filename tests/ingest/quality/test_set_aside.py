import pandas as pd

from ckd_core.ingest.quality.measuring import LeftOut, SetAsideCount, measure_quality
from ckd_core.ingest.report import SET_ASIDE_COLUMNS, read_set_aside, set_aside_path
from ckd_core.reports.data.quality import left_out_as

TABLE = "patient_id,age,egfr\na,60,30\nb,700,40\nc,50,Smith\na,60,30\nb,700,40\n"


def rewrite(dataset, change):
    change(pd.read_parquet(set_aside_path(dataset))).to_parquet(set_aside_path(dataset))


def test_repeats_and_implausible_values_are_known_whatever_their_wording(imported):
    dataset = imported(TABLE).dataset
    rewrite(dataset, lambda listed: listed.assign(reason="Reworded"))
    quality = measure_quality(dataset)
    assert quality.reasons == (SetAsideCount("Repeats an earlier row", 2),)
    assert [(each.column, each.implausible) for each in quality.values_left_out] == [("age", True), ("egfr", False)]


def test_the_list_that_users_get_has_only_the_documented_columns(imported):
    assert list(read_set_aside(imported(TABLE).dataset)) == ["file", "line", "column", "value", "reason"]


def test_a_list_stored_without_flags_is_not_said_to_hold_nothing_implausible(imported):
    dataset = imported(TABLE).dataset
    rewrite(dataset, lambda listed: listed[SET_ASIDE_COLUMNS])
    quality = measure_quality(dataset)
    assert quality.reasons == (SetAsideCount("Repeats line 2", 1), SetAsideCount("Repeats line 3", 1))
    assert left_out_as(quality) == {
        "implausible, unreadable or unusable": [
            LeftOut("age", "Outside 0 to 120 years", 1, "700", None),
            LeftOut("egfr", "Not a number", 1, "Smith", None),
        ]
    }

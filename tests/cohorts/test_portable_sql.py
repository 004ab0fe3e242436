from pathlib import Path

import pandas as pd
import pytest
import sqlglot

from ckd_core.cohorts.source import _VIEWS, Source
from ckd_core.features.blocks.block import Context
from ckd_core.features.blocks.registry import BLOCKS, event_features
from tests.cohorts.messy import END, STUDIES, WORLDS
from tests.cohorts.whole import past_cohort


def carried(sql, read, write):
    (statement,) = sqlglot.transpile(sql, read=read, write=write, unsupported_level=sqlglot.ErrorLevel.RAISE)
    unknown = [call.name for call in sqlglot.parse_one(sql, read=read).find_all(sqlglot.exp.Anonymous)]
    assert not unknown, "sqlglot passes on a function that it does not know"
    return statement


class CheckedSource(Source):
    """Runs each query twice: as written, and after a trip to Spark's dialect and back."""

    checked = 0

    def query(self, sql):
        given = super().query(sql)
        returned = super().query(carried(carried(sql, "duckdb", "spark"), "spark", "duckdb"))
        pd.testing.assert_frame_equal(*(_in_order(table) for table in (given, returned)), obj=sql)
        self.checked += 1
        return given


def _in_order(table):
    return table.sort_values(list(table), ignore_index=True)


@pytest.mark.parametrize(
    ("world", "study"), [(WORLDS[0], STUDIES[1]), (WORLDS[1], STUDIES[2])], ids=["enrolment", "no-enrolment"]
)
def test_every_query_goes_to_spark_and_back_with_the_same_result(case, study):
    with CheckedSource(case.dataset, END) as source:
        for sql in _VIEWS.values():
            source.query(sql)
        cohort = past_cohort(source, study)
        event_features(source, cohort, study.features)
        BLOCKS["summaries"].build(Context(source, cohort, study.features, Path))
    assert source.checked > 25

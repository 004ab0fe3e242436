from dataclasses import replace

import pandas as pd

from ckd_core.cohorts.source import Source
from tests.cohorts.test_portable_sql import CheckedSource, carried
from tests.record_tables import INDEX, Lab, egfr, imported

ROWS = [
    *(egfr("pair", 0, value) for value in (34, 28)),
    Lab("pair", INDEX, "Phosphate", 4, "mg/dL"),
    egfr("pair", -9, 31),
    *(egfr("with a bound", 0, value) for value in (20, "<15")),
]


class Defined(Source):
    """Keeps the definition of each view, and runs nothing."""

    def __init__(self, dataset):
        self.views = {}
        super().__init__(dataset, INDEX, self)

    def define(self, name, sql):
        self.views[name] = sql


def test_a_stored_mean_of_two_egfrs_is_read_as_the_lower(tmp_path):
    dataset = imported(tmp_path, ROWS)
    assert "events" not in Defined(dataset).views["results"]

    stored = pd.read_parquet(dataset.measurements_path, dtype_backend="pyarrow")
    stored.loc[(stored.person == 0) & (stored.measure == "egfr"), "value"] = 31
    stored.loc[stored.person == 1, ["value", "bound"]] = [20, 0]
    stored.to_parquet(dataset.measurements_path)
    dataset.write_contents(replace(dataset.contents, egfrs_averaged=True))
    with CheckedSource(dataset, INDEX) as source:
        found = source.query("SELECT value FROM results ORDER BY person, day, measure")
        source.load_concepts([])
        assert source.query("SELECT value FROM results ORDER BY person, day, measure").equals(found)
        source.query(carried(carried(Defined(dataset).views["results"], "duckdb", "spark"), "spark", "duckdb"))
    assert found["value"].tolist() == [31, 28, 4, 20]

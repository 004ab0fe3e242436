import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ckd_core.records.dataset import Dataset
from ckd_core.records.events import EVENTS


@pytest.fixture(scope="session")
def dataset_of(tmp_path_factory):
    """Write a dataset from rows of events, which are ICD-9 diagnoses unless they say otherwise."""

    def write(rows):
        dataset = Dataset(tmp_path_factory.mktemp("dataset"))
        rows = [{"kind": "diagnosis", "system": "ICD9CM"} | row for row in rows]
        pq.write_table(pa.Table.from_pylist(rows, schema=EVENTS), dataset.events_path)
        return dataset

    return write


@pytest.fixture(scope="session")
def discharges_of(dataset_of):
    """Write a dataset from records, each a list of codes."""
    return lambda records: dataset_of(
        {"encounter_id": str(encounter), "code": code, "position": position}
        for encounter, codes in enumerate(records)
        for position, code in enumerate(codes, start=1)
    )


@pytest.fixture(scope="session")
def planted_records():
    """Records of four codes from one of six families and one from anywhere. Code n is of family n % 6."""
    random = np.random.default_rng(1)
    drawn = (
        [*(6 * random.choice(12, 4, replace=False) + random.integers(6)), random.integers(72)] for _ in range(1000)
    )
    return [[str(5800 + number) for number in numbers] for numbers in drawn]

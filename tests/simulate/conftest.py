import pytest

from ckd_core.records.dataset import connect
from ckd_core.simulate.population import write_population


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    """The default demo's folder of records; its truth is in the folder `truth` beside it."""
    root = tmp_path_factory.mktemp("demo")
    write_population(root / "records", 20_000, truth=root / "truth")
    return root / "records"


@pytest.fixture(scope="package")
def query(demo):
    """Run SQL on the demo, where each file is a table."""
    connection = connect()
    for path in demo.iterdir():
        types = {"code": "VARCHAR"} if path.stem in ("diagnoses", "procedures") else {}
        connection.read_csv(str(path), dtype=types).create(path.stem)
    for path in (demo.parent / "truth").iterdir():
        connection.read_parquet(str(path)).create(path.stem)
    yield lambda sql: connection.execute(sql).df()
    connection.close()

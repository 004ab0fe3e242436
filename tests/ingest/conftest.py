from dataclasses import dataclass
from itertools import count

import pytest

from ckd_core.ingest.importing import import_files, propose
from ckd_core.ingest.proposal import Answers
from ckd_core.ingest.report import ImportReport, read_set_aside
from ckd_core.records.dataset import Dataset


@dataclass
class Imported:
    dataset: Dataset
    report: ImportReport

    @property
    def table(self):
        return self.dataset.baseline()

    @property
    def notes(self):
        return " ".join(self.report.notes)

    @property
    def set_aside(self):
        return list(read_set_aside(self.dataset).drop(columns="file").itertuples(index=False, name=None))

    def __getitem__(self, column):
        """A stored column, with None for missing."""
        values = self.table[column].astype(object)
        return values.where(values.notna(), None).tolist()

    def events(self, columns):
        """Dated records come in the order of each patient's life."""
        in_life = "ORDER BY e.person, e.date, e.position, e.source_file, e.source_row, e.term"
        order = in_life if self.dataset.patients_path.exists() else ""
        return self.query(f"SELECT {columns} FROM events AS e {order}")

    def query(self, sql):
        with self.dataset.connect() as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture
def saved(tmp_path):
    """Save texts or bytes as files; paths pass through."""
    numbers = count(1)

    def save(content):
        if not isinstance(content, str | bytes):
            return content
        path = tmp_path / f"file{next(numbers)}.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return lambda *contents: [save(content) for content in contents]


@pytest.fixture
def proposed(saved):
    return lambda *contents, roles=None, **choices: propose(saved(*contents), Answers(roles or {}, choices))


@pytest.fixture
def imported(saved, tmp_path_factory):
    def run(*contents, roles=None, outcome=None, **choices):
        folder = tmp_path_factory.mktemp("dataset")
        report = import_files(saved(*contents), Answers(roles or {}, choices, outcome), folder)
        assert all(file.rows_read == file.rows_kept + file.rows_set_aside for file in report.files)
        return Imported(Dataset(folder), report)

    return run

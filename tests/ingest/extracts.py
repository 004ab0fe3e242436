"""A dataset that takes extracts one after another, with its answers, as the workflows hand them over."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from ckd_core.ingest.importing import import_files
from ckd_core.ingest.proposal import Answers
from ckd_core.ingest.report import read_answers
from ckd_core.records.dataset import Dataset, Shape
from tests.ingest.conftest import Imported


@dataclass
class Series:
    root: Path
    versions: list[Imported] = field(default_factory=list)

    def __post_init__(self):
        self.root = Path(mkdtemp(dir=self.root))

    def take(self, *extracts, roles=None, **choices):
        """Each extract is a dict of files' names and texts. Several are imported together."""
        paths = [Path(mkdtemp(dir=self.root.parent)) for _ in extracts]
        for path, files in zip(paths, extracts, strict=True):
            for name, text in files.items():
                (path / (name if "." in name else f"{name}.csv")).write_text(text)
        last = self.versions[-1].dataset if self.versions else None
        earlier = last if last and last.contents.shape is Shape.RECORDS else None
        folder = Path(mkdtemp(dir=self.root))
        report = import_files(
            paths, Answers(roles or {}, choices, kept=read_answers(last) if last else {}), folder, earlier=earlier
        )
        assert all(file.rows_read == file.rows_kept + file.rows_set_aside for file in report.files)
        self.versions.append(Imported(Dataset(folder), report))
        return self.versions[-1]


def roles_in(version):
    return {column.header: column.role for column in version.report.columns}


def with_column(text, header, value, first=True):
    head, *rows = text.splitlines()
    cells = [(header, head), *((value, row) for row in rows)]
    return "".join(",".join(pair if first else pair[::-1]) + "\n" for pair in cells)

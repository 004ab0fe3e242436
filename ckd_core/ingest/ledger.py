"""What one reading of some files asks, notes and sets aside, and the DuckDB in which it works."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ckd_core.ingest.cells import first_few, is_missing
from ckd_core.ingest.proposal import Answers, CodeQuestion, Question, kept_under
from ckd_core.progress import Progress, silent
from ckd_core.records.dataset import Dataset

LINE_BITS = 40
"""A row's id holds its line in these low bits, and above them its file's number, counted from 1."""
CORRECTED = "Corrected by this extract"
"""Why an earlier extract's value is listed, although nothing is wrong with this one."""
GROUPED_REASON = "if(is_repeat, 'Repeats an earlier row', reason)"
"""SQL for why a row was set aside, without the line that would make every repeat a reason of its own."""
REASON_COUNTS = f"""
    SELECT {GROUPED_REASON} AS why, count(*) FROM set_aside WHERE "column" = '' GROUP BY why ORDER BY 2 DESC, why"""


@dataclass(frozen=True)
class Column:
    """A table's column in the role that it is read in."""

    relation: str
    field: str
    header: str
    role: str
    chosen: bool = False
    """Whether the user gave the role, rather than the header."""
    narrowed: str = ""
    """SQL for the part of each cell that is to be read, if not all of it."""

    @property
    def sql(self) -> str:
        return self.narrowed or self.field

    @property
    def place(self) -> tuple[str, str]:
        return self.relation, self.field


class ImportLog:
    """Readers write here as they go, so that a proposal and an import are the same reading."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        scratch: Path,
        answers: Answers,
        progress: Progress = silent,
        earlier: Dataset | None = None,
    ) -> None:
        self.connection = connection
        self.scratch = scratch
        """A private folder for temporary files."""
        self._on_disk: dict[str, str] = {}
        """The query behind each file's relation that is a view of Parquet in `scratch`."""
        self._numbers = count()
        self.answers = answers
        self.kept = {header: dict(answers) for header, answers in answers.kept.items()}
        """The dataset's answers, with those of this reading. A column that is absent this time keeps its own."""
        self.unitless_headers: dict[str, str] = {}
        """In a long table, the column of each test that has one to itself and states no unit."""
        self.progress = progress
        self.earlier = earlier
        """The records that these files add to, if any."""
        self.needs_all_rows = False
        """Whether a sample of the rows may hide a question."""
        self.questions: dict[str, Question] = {}
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.unquoted: dict[str, str] = {}
        """For each note that quotes cells, the same without them."""
        self.column_notes: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.missing: dict[tuple[str, str], int] = {}
        self.rows_read: dict[str, int] = {}
        self.folders: dict[str, str] = {}
        """For each of those tables, the folder or archive that it lies in."""
        self.ignored: set[str] = set()
        """The tables in `rows_read` that have no rows, and were given to no reader."""
        self.without_errors: set[str] = set()
        """Those in which no cell starts as a spreadsheet's error does."""
        # A reason is worded for people. What code needs to know of it is in the two flags.
        self.execute("""
            CREATE TABLE set_aside (file TEXT, line BIGINT, "column" TEXT DEFAULT '', value TEXT, reason TEXT,
                is_repeat BOOLEAN DEFAULT false, implausible BOOLEAN DEFAULT false)""")

    def execute(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Run SQL. Users' text goes in `parameters`, never in `sql`."""
        return self.connection.execute(sql, parameters).fetchall()

    def create(self, name: str, rows: pa.Table) -> None:
        """Copy some rows into a table, which DuckDB plans joins with better than with a registered one."""
        self.connection.register("incoming", rows)
        self.execute(f"CREATE OR REPLACE TABLE {name} AS FROM incoming")
        self.connection.unregister("incoming")

    def tabulate(self, table: str, rows: Iterable[Sequence[object]], /, **columns: pa.DataType) -> None:
        """Make a table from Python's values. Each keyword names a column and gives its type."""
        listed = list(rows)
        cells = [[row[at] for row in listed] for at in range(len(columns))]
        self.create(table, pa.table(cells, schema=pa.schema(columns)))

    def write_parquet(self, sql: str, path: Path, schema: pa.Schema) -> None:
        """Store what a query selects, under the names and types of a schema."""
        with pq.ParquetWriter(path, schema) as writer:
            for batch in self.connection.sql(sql).to_arrow_reader():
                writer.write_batch(batch.rename_columns(schema.names).cast(schema))

    def store(self, sql: str, path: Path) -> None:
        """Store what a query selects as compactly as Parquet can, for rows that are seldom read and kept for good."""
        options = "COMPRESSION zstd, COMPRESSION_LEVEL 1, PARQUET_VERSION V2, WRITE_BLOOM_FILTER false"
        self.execute(f"COPY ({sql}) TO ? (FORMAT parquet, {options})", str(path))

    def open_on_disk(self, relation: str, path: Path) -> None:
        """Make a file's relation from Parquet. There its texts take a twentieth of the room, and are read sooner."""
        self._define(relation, from_parquet(path))

    def bring_into_memory(self, relation: str) -> None:
        """Make it a table, which SQL can update."""
        if sql := self._on_disk.pop(relation, None):
            self.execute(f"DROP VIEW {relation}; CREATE TABLE {relation} AS {sql}")

    def update(self, relation: str, changes: str, *parameters: object) -> None:
        """Change cells of a file's relation. `changes` is what follows SET."""
        self.bring_into_memory(relation)
        self.execute(f"UPDATE {relation} SET {changes}", *parameters)

    def redefine(self, relation: str, sql: str) -> None:
        """Replace a file's relation with a query on it."""
        if relation in self._on_disk:
            self._define(relation, f"FROM (WITH {relation} AS NOT MATERIALIZED ({self._on_disk[relation]}) {sql})")
        else:
            self.execute(f"CREATE OR REPLACE TABLE {relation} AS {sql}")

    def append(self, relation: str, sql: str) -> None:
        if relation in self._on_disk:
            path = self.scratch / f"appended_{next(self._numbers)}.parquet"
            self.execute(f"COPY ({sql}) TO ? (FORMAT parquet)", str(path))
            self._define(relation, f"{self._on_disk[relation]} UNION ALL {from_parquet(path)}")
        else:
            self.execute(f"INSERT INTO {relation} {sql}")

    def delete(self, relation: str, ids_sql: str) -> None:
        if relation not in self._on_disk:
            self.execute(f"DELETE FROM {relation} WHERE id IN ({ids_sql})")
        else:
            gone = f"gone_{next(self._numbers)}"
            self.execute(f"CREATE TABLE {gone} AS {ids_sql}")
            self.redefine(relation, f"FROM {relation} ANTI JOIN {gone} USING (id)")

    def empty(self, relations: Sequence[str]) -> None:
        drops = (f"DROP {'VIEW' if self._on_disk.pop(each, None) else 'TABLE'} {each}" for each in relations)
        self.execute("; ".join([*drops, *(f"CREATE TABLE {each} (id BIGINT)" for each in relations)]))

    def _define(self, relation: str, sql: str) -> None:
        self._on_disk[relation] = sql
        self.execute(f"CREATE OR REPLACE VIEW {relation} AS {sql}")

    def add_file(self, name: str) -> str:
        """Start a table's account, under a name that no other has."""
        if name in self.rows_read:
            name = f"{name} ({len(self.rows_read) + 1})"
        self.rows_read[name] = 0
        return name

    def ask(self, key: str, text: str, options: Mapping[str, str], header: str = "") -> str | None:
        """Put a question, about the column with any `header`, and give its answer if it is one of these options."""
        choice = self.answers.choice(key, header)
        answer = choice if choice in options else None
        self.pose(Question(key, text, dict(options), answer, header))
        return answer

    def pose(self, question: Question) -> None:
        """List a question, and keep any answer that it has."""
        if question.answer:
            self.keep(question.key, question.header, question.answer)
        # Two columns can raise the same key, and the answer kept for one does not settle the other.
        listed = self.questions.get(question.key)
        if not listed or listed.answer or (listed.header == question.header and isinstance(question, CodeQuestion)):
            self.questions[question.key] = question

    def keep(self, key: str, header: str, answer: str) -> None:
        self.kept.setdefault(kept_under(key, header), {})[key] = answer

    def note(self, text: str, column: Column | None = None, quoting: Sequence[str] = ()) -> None:
        """Say in the report, and beside the column, what was done.

        Cells that were not understood may hold anything, even a name. They go in `quoting`, to end the sentence.
        """
        whole = f"{text}: {first_few(quoting)}." if quoting else text
        note, unquoted = (
            f'Column "{column.header}": {said[0].lower()}{said[1:]}' if column else said for said in (whole, f"{text}.")
        )
        self.notes.append(note)
        if quoting:
            self.unquoted[note] = unquoted
        if column:
            self.column_notes[column.place].append(whole)

    def set_aside_line(self, file: str, line: int, value: str, reason: str) -> None:
        """List a row that never enters its table."""
        self.execute("INSERT INTO set_aside (file, line, value, reason) VALUES (?, ?, ?, ?)", file, line, value, reason)

    def set_aside_rows(self, relation: str, reasons_sql: str, shown: Column | None) -> None:
        """Take rows out of a table. `reasons_sql` selects their `id`, `reason` and, for repeats, `is_repeat`."""
        value = f"coalesce({shown.field}, '')" if shown else "''"
        if self.execute(f"CREATE OR REPLACE TABLE leaving AS {reasons_sql}") == [(0,)]:
            return
        if self.execute(
            f"INSERT INTO set_aside BY NAME SELECT file, line, {value} AS value, leaving.* EXCLUDE (id) "
            f"FROM {relation} JOIN leaving USING (id)"
        ) != [(0,)]:
            self.delete(relation, "SELECT id FROM leaving")

    def set_aside_cells(self, column: Column, row_ids: Iterable[int], reason: str, implausible: bool = False) -> None:
        """List the values that a column has in some rows. The caller leaves them out."""
        self._list(column, "id", pa.array(row_ids, pa.int64()), reason, implausible)

    def set_aside_texts(self, column: Column, texts: Iterable[str], reason: str) -> None:
        """List every cell of a column that holds one of these texts. The caller leaves them out."""
        self._list(column, column.sql, pa.array(texts, pa.string()), reason, implausible=False)

    def _list(self, column: Column, key: str, wanted: pa.Array, reason: str, implausible: bool) -> None:
        if len(wanted):
            self.connection.register("wanted", pa.table({"wanted": wanted}))
            self.execute(
                f"INSERT INTO set_aside SELECT file, line, ?, coalesce({column.field}, ''), ?, false, ? "
                f"FROM {column.relation} WHERE {key} IN (SELECT wanted FROM wanted)",
                column.header,
                reason,
                implausible,
            )

    def texts(self, column: Column) -> list[str]:
        """A column's distinct texts, in file order."""
        return list(self.text_array(column).to_pylist())

    def text_array(self, column: Column) -> pa.Array:
        """The same, for those who need no Python object for each."""
        distinct = self.connection.sql(f"SELECT {column.sql} FROM {column.relation} GROUP BY 1 ORDER BY min(id)")
        return distinct.to_arrow_table()[0].combine_chunks().drop_null()

    def texts_unlike(self, column: Column, pattern: str, where: str = "true") -> list[str]:
        """Those of `texts` that do not match a pattern. The others may be too many for Python."""
        # As an aggregate, the text is matched once, and not for each of its rows.
        rows = self.execute(
            f"SELECT {column.field} FROM {column.relation} WHERE {where} GROUP BY 1 "
            f"HAVING NOT regexp_full_match(any_value({column.field}), ?) ORDER BY min(id)",
            pattern,
        )
        return [text for (text,) in rows]

    def has_values(self, column: Column) -> bool:
        """Whether any cell is neither blank nor marked as missing."""
        return not all(map(is_missing, self.sample(column, 1))) or not all(map(is_missing, self.texts(column)))

    def sample(self, column: Column, size: int = 200) -> list[str]:
        """A column's first cells that are not blank."""
        # A view that has lost rows is a join, which keeps no order of itself.
        order = "ORDER BY id" if "ANTI JOIN" in self._on_disk.get(column.relation, "") else ""
        filled = f"SELECT {column.field} FROM {column.relation} WHERE {column.field} NOT NULL"
        return [text for (text,) in self.execute(f"{filled} {order} LIMIT {size}")]


def from_parquet(path: Path) -> str:
    """SQL for a file's rows, for a view or a stream, which can take no parameter."""
    escaped = glob.escape(str(path)).replace("'", "''")
    return f"FROM read_parquet('{escaped}', hive_partitioning = false)"


def place_of(column: Column, text: str, ledger: ImportLog) -> str:
    """`line 7 of labs.csv`, for the first cell of the column that holds the text."""
    ((place,),) = ledger.execute(
        f"SELECT arg_min('line ' || line || ' of ' || file, id) FROM {column.relation} WHERE {column.sql} = ?", text
    )
    return str(place)

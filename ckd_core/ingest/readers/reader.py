"""What every reader shares: how it picks its table from several, and the rows that none can use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ckd_core.ingest.columns.matching import Matched, settle_rivals
from ckd_core.ingest.files.tables import stack
from ckd_core.ingest.ledger import ImportLog
from ckd_core.records.dataset import Contents, Dataset, Shape


@dataclass(frozen=True)
class Reading:
    """Tables read as far as the answers allow. Questions, problems and notes are in the ledger."""

    tables: tuple[Matched, ...]
    """The tables used, with their columns' final roles."""
    write: Callable[[Dataset], Contents]
    """Store the tables. Called only when no question or problem is left."""
    outcome: str | None = None


@dataclass(frozen=True)
class Reader:
    """One layout of files. `importing.READERS` lists them."""

    shape: Shape
    fits: Callable[[Sequence[Matched]], bool]
    read: Callable[[Sequence[Matched], ImportLog], Reading]


def pick_table(candidates: Sequence[Matched], key: str, holding: str, ledger: ImportLog) -> Matched:
    """Files with the same columns are parts of one table. Between sheets, or unlike files, the user picks."""
    picked = list(candidates)
    alike = len({frozenset(matched.table.headers) for matched in picked}) == 1
    if len(picked) > 1 and (not alike or any(matched.table.tab for matched in picked)):
        tabs = [matched.table.tab for matched in picked]
        # A sheet's own name stays the same when next month's workbook has another.
        names = tabs if all(tabs) and len(set(tabs)) == len(tabs) else [m.table.name for m in picked]
        choices = {name: [matched] for name, matched in zip(names, picked, strict=True)}
        options = {name: name for name in names}
        if alike and "all" not in choices:
            choices["all"], options["all"] = picked, "All of them, one under another"
        picked = choices[ledger.ask(key, f"Which table holds {holding}?", options) or names[0]]
    stack([matched.table for matched in picked], ledger)
    return settle_rivals(picked[0], ledger)


def stack_alike(parts: Sequence[Matched], ledger: ImportLog) -> list[Matched]:
    """One table for each set of headers, holding the rows of all the parts that have them."""
    alike: dict[frozenset[str], list[Matched]] = {}
    for matched in parts:
        alike.setdefault(frozenset(matched.table.headers), []).append(matched)
    for group in alike.values():
        stack([matched.table for matched in group], ledger)
    return [group[0] for group in alike.values()]


def set_aside_misshapen(matched: Matched, ledger: ImportLog) -> None:
    """Take out rows whose cells may have slid into the wrong columns."""
    table = matched.table
    ledger.set_aside_rows(
        table.relation,
        f"SELECT id, 'Has ' || cells || ' cells where the header has {table.width}' AS reason "
        f"FROM {table.relation} WHERE cells NOT BETWEEN {fewest_cells(matched)} AND {table.width}",
        matched.first("encounter_id") or matched.first("patient_id"),
    )


def fewest_cells(matched: Matched) -> int:
    """A row may stop where its codes do; stopping earlier, it has lost a cell."""
    return max((at for at, c in enumerate(matched.columns, start=1) if c.role != "code"), default=0)


def set_aside_repeats(matched: Matched, ledger: ImportLog) -> None:
    """Keep one of each set of identical rows."""
    relation = matched.table.relation
    cells = ", ".join(column.field for column in matched.columns)
    ledger.set_aside_rows(
        relation,
        "SELECT id, 'Repeats line ' || earliest.line || if(earliest.file = file, '', ' of ' || earliest.file)"
        f" AS reason, true AS is_repeat FROM (SELECT id, file, min({{'id': id, 'line': line, 'file': file}}) "
        f"OVER (PARTITION BY {cells}) AS earliest FROM {relation}) WHERE id > earliest.id",
        matched.first("encounter_id") or matched.first("patient_id"),
    )

"""What a reader is, and how it picks its table from several."""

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

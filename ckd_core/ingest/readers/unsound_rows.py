"""Rows that no reader can use: misshapen or repeated."""

from ckd_core.ingest.columns.matching import Matched
from ckd_core.ingest.ledger import ImportLog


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
        f" AS reason FROM (SELECT id, file, min({{'id': id, 'line': line, 'file': file}}) "
        f"OVER (PARTITION BY {cells}) AS earliest FROM {relation}) WHERE id > earliest.id",
        matched.first("encounter_id") or matched.first("patient_id"),
    )

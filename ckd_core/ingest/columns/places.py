"""Where a cell is. A refusal names that, and never the cell: a scheduler may mail it, and any cell may be a name."""

from ckd_core.ingest.ledger import Column, ImportLog


def place_of(column: Column, text: str, ledger: ImportLog) -> str:
    """`line 7 of labs.csv`, for the first cell of the column that holds the text."""
    ((place,),) = ledger.execute(
        f"SELECT arg_min('line ' || line || ' of ' || file, id) FROM {column.relation} WHERE {column.sql} = ?", text
    )
    return str(place)
